#include "broker/protocols/amqp/declarations.h"

#include "broker/model/conventions.h"
#include "broker/session/destinations.h"
#include "common/text.h"

#define DELAYED_TYPE "x-delayed-message"

static const char *const overflows[] = {"drop-head", "reject-publish", "reject-publish-dlx", NULL};
static const char *const queue_types[] = {"classic", "quorum", NULL};
static const char *const exchange_types[EXCHANGE_TYPES] = {[EXCHANGE_DIRECT] = "direct",
                                                           [EXCHANGE_FANOUT] = "fanout",
                                                           [EXCHANGE_TOPIC] = "topic",
                                                           [EXCHANGE_HEADERS] = "headers"};

static const struct {
    const char *name;
    struct exchange_settings settings;
} standard[] = {
    {"amq.direct", {EXCHANGE_DIRECT, .is_durable = true}},
    {"amq.fanout", {EXCHANGE_FANOUT, .is_durable = true}},
    {TOPIC_EXCHANGE_NAME, {EXCHANGE_TOPIC, .is_durable = true}},
    {"amq.headers", {EXCHANGE_HEADERS, .is_durable = true}},
    {"amq.match", {EXCHANGE_HEADERS, .is_durable = true}},
};

static const struct {
    const char *name;
    size_t offset;
    int64_t least;
    int64_t most;
} numbers[] = {
    {"x-message-ttl", offsetof(struct queue_settings, message_ttl_ms), 0, INT64_MAX},
    {"x-expires", offsetof(struct queue_settings, idle_limit_ms), 1, INT64_MAX},
    {"x-max-length", offsetof(struct queue_settings, waiting.messages), 0, INT64_MAX},
    {"x-max-length-bytes", offsetof(struct queue_settings, waiting.bytes), 0, INT64_MAX},
    {"x-delivery-limit", offsetof(struct queue_settings, delivery_limit), INT64_MIN, INT32_MAX},
    {"x-max-priority", offsetof(struct queue_settings, max_priority), 0, UINT8_MAX},
};

static int report_invalid(const char *argument, const char *why, struct error *err)
{
    return error_set(err, REPLY_PRECONDITION_FAILED, "invalid arg '%s': %s", argument, why);
}

/* `*text` is NULL if the table lacks it. */
static int read_text(struct bytes table, const char *name, short_text space, const char **text,
                     struct error *err)
{
    struct value value = table_find(table, name).value;
    *text = NULL;
    if (value.type == VALUE_NULL)
        return 0;
    if (value.type != VALUE_TEXT || value.bytes.size > SHORT_TEXT_MAX ||
        memchr(value.bytes.data, 0, value.bytes.size) != NULL)
        return report_invalid(name, "it must be a string of at most 255 bytes", err);
    *put_bytes((uint8_t *)space, value.bytes.data, value.bytes.size) = '\0';
    *text = space;
    return 0;
}

/* The index of the word that the argument is; 0 if it is absent. */
static int read_choice(struct bytes table, const char *name, const char *const *words, size_t *choice,
                       struct error *err)
{
    short_text space;
    const char *text;
    int rc = read_text(table, name, space, &text, err);
    for (*choice = 0; rc == 0 && text != NULL && strcmp(words[*choice], text) != 0;)
        if (words[++*choice] == NULL)
            rc = error_set(err, REPLY_PRECONDITION_FAILED, "invalid arg '%s': '%s' is not supported", name,
                           text);
    return rc;
}

static uint64_t *number_in(const struct queue_settings *settings, size_t index)
{
    return (uint64_t *)((const char *)settings + numbers[index].offset);
}

static bool is_delivery_limit(size_t index)
{
    return numbers[index].offset == offsetof(struct queue_settings, delivery_limit);
}

static int read_numbers(struct queue_settings *settings, struct bytes table, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct value value = table_find(table, numbers[i].name).value;
        if (value.type == VALUE_NULL)
            continue;
        if (value.type != VALUE_INTEGER)
            return report_invalid(numbers[i].name, "it must be an integer", err);
        if (value.integer < numbers[i].least || value.integer > numbers[i].most)
            return report_invalid(numbers[i].name, "it is out of range", err);
        *number_in(settings, i) = (uint64_t)value.integer;
        if (is_delivery_limit(i)) /* which counts returns here, and deliveries there */
            settings->delivery_limit =
                value.integer < 0 || value.integer == INT32_MAX ? 0 : (uint64_t)value.integer + 1;
    }
    return 0;
}

static int read_texts(struct queue_declaration *declaration, struct bytes table, struct error *err)
{
    struct queue_settings *settings = &declaration->settings;
    size_t overflow = 0;
    size_t type = 0;
    if (read_choice(table, "x-overflow", overflows, &overflow, err) != 0 ||
        read_choice(table, "x-queue-type", queue_types, &type, err) != 0 ||
        read_text(table, "x-dead-letter-exchange", declaration->dead_letter_exchange,
                  &settings->dead_letter_exchange, err) != 0)
        return REPLY_PRECONDITION_FAILED;
    settings->waiting.overflow = (enum overflow)overflow;
    settings->is_quorum = type == 1;
    declaration->has_type = table_find(table, "x-queue-type").value.type != VALUE_NULL;
    return read_text(table, "x-dead-letter-routing-key", declaration->dead_letter_key,
                     &settings->dead_letter_key, err);
}

int queue_declaration_read(struct queue_declaration *declaration, struct bytes table, struct error *err)
{
    struct queue_settings *settings = &declaration->settings;
    struct value single = table_find(table, "x-single-active-consumer").value;
    settings->has_one_active_consumer = single.type == VALUE_FLAG && single.flag;
    if (single.type != VALUE_FLAG && single.type != VALUE_NULL)
        return report_invalid("x-single-active-consumer", "it must be a boolean", err);
    int rc = read_numbers(settings, table, err);
    if (rc == 0)
        rc = read_texts(declaration, table, err);
    if (rc == 0 && settings->dead_letter_key != NULL && settings->dead_letter_exchange == NULL)
        return report_invalid("x-dead-letter-routing-key", "it needs x-dead-letter-exchange", err);
    if (rc == 0 && settings->is_quorum &&
        (!settings->is_durable || settings->is_exclusive || settings->is_auto_delete))
        return report_invalid("x-queue-type",
                              "a quorum queue must be durable, and neither exclusive nor auto-delete", err);
    return rc;
}

static bool texts_differ(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a != b : strcmp(a, b) != 0;
}

/* Format 1 has stored a delivery limit of -1 as an absent one. */
static uint64_t comparable_number(const struct queue_settings *settings, size_t index)
{
    return is_delivery_limit(index) && settings->delivery_limit == 0 ? UNSET : *number_in(settings, index);
}

const char *queue_settings_differ(const struct queue_settings *given, const struct queue_settings *declared)
{
    struct queue_settings plain = QUEUE_SETTINGS_UNSET;
    plain.is_durable = given->is_durable;
    plain.is_quorum = given->is_quorum;
    const struct queue_settings *current = declared != NULL ? declared : &plain;
    const struct {
        const char *name;
        bool differs;
    } others[] = {
        {"durable", given->is_durable != current->is_durable && !given->is_exclusive},
        {"auto_delete", given->is_auto_delete != current->is_auto_delete},
        {"x-queue-type", given->is_quorum != current->is_quorum},
        {"x-overflow", given->waiting.overflow != current->waiting.overflow},
        {"x-single-active-consumer", given->has_one_active_consumer != current->has_one_active_consumer},
        {"x-dead-letter-exchange", texts_differ(given->dead_letter_exchange, current->dead_letter_exchange)},
        {"x-dead-letter-routing-key", texts_differ(given->dead_letter_key, current->dead_letter_key)},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (others[i].differs)
            return others[i].name;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (comparable_number(given, i) != comparable_number(current, i))
            return numbers[i].name;
    return NULL;
}

bool declaration_knows_argument(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (strcmp(numbers[i].name, name) == 0)
            return true;
    return text_list_has("x-overflow,x-queue-type,x-dead-letter-exchange,x-dead-letter-routing-key,"
                         "x-single-active-consumer,alternate-exchange,x-delayed-type",
                         name);
}

static void add_text_if_any(struct buffer *table, const char *name, const char *text)
{
    if (text != NULL)
        field_add_text(table, name, text);
}

void queue_declaration_write(struct buffer *table, const struct queue_settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (*number_in(settings, i) != UNSET)
            field_add_long(table, numbers[i].name, 'l', *number_in(settings, i) - is_delivery_limit(i));
    if (settings->waiting.overflow != OVERFLOW_DROP_OLDEST)
        field_add_text(table, "x-overflow", overflows[settings->waiting.overflow]);
    add_text_if_any(table, "x-queue-type", settings->is_quorum ? queue_types[1] : NULL);
    add_text_if_any(table, "x-dead-letter-exchange", settings->dead_letter_exchange);
    add_text_if_any(table, "x-dead-letter-routing-key", settings->dead_letter_key);
    if (settings->has_one_active_consumer)
        field_add(table, "x-single-active-consumer", (struct value){VALUE_FLAG, .flag = true});
}

/* EXCHANGE_TYPES if there is no such type. */
static enum exchange_type type_named(const char *name)
{
    enum exchange_type type = 0;
    while (type < EXCHANGE_TYPES && (name == NULL || strcmp(exchange_types[type], name) != 0))
        type++;
    return type;
}

int exchange_declaration_read(struct exchange_declaration *declaration, const char *given_type,
                              struct bytes table, struct error *err)
{
    struct exchange_settings *settings = &declaration->settings;
    const char *type = given_type;
    short_text inner;
    settings->is_delayed = strcmp(type, DELAYED_TYPE) == 0;
    int rc = settings->is_delayed ? read_text(table, "x-delayed-type", inner, &type, err) : 0;
    settings->type = type_named(type);
    if (rc == 0 && settings->type == EXCHANGE_TYPES)
        return settings->is_delayed
                   ? report_invalid("x-delayed-type", "it must name an exchange type", err)
                   : error_set(err, REPLY_PRECONDITION_FAILED, "unknown exchange type '%s'", given_type);
    if (rc == 0)
        rc = read_text(table, "alternate-exchange", declaration->alternate, &settings->alternate, err);
    /* The default exchange is no alternate. */
    if (settings->alternate != NULL && settings->alternate[0] == '\0')
        settings->alternate = NULL;
    return rc;
}

const char *exchange_settings_differ(const struct exchange_settings *a, const struct exchange_settings *b)
{
    if (a->type != b->type || a->is_delayed != b->is_delayed)
        return "type";
    if (a->is_durable != b->is_durable)
        return "durable";
    if (a->is_auto_delete != b->is_auto_delete)
        return "auto_delete";
    if (a->is_internal != b->is_internal)
        return "internal";
    return texts_differ(a->alternate, b->alternate) ? "alternate-exchange" : NULL;
}

const char *exchange_declaration_write(struct buffer *table, const struct exchange_settings *settings)
{
    add_text_if_any(table, "alternate-exchange", settings->alternate);
    add_text_if_any(table, "x-delayed-type", settings->is_delayed ? exchange_types[settings->type] : NULL);
    return settings->is_delayed ? DELAYED_TYPE : exchange_types[settings->type];
}

static int read_match(struct binding_spec *spec, bool *counts_x, struct bytes table, struct error *err)
{
    static const char *const modes[] = {"all", "any", "all-with-x", "any-with-x", NULL};
    size_t mode;
    if (read_choice(table, "x-match", modes, &mode, err) != 0)
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         "Invalid x-match field value; expected all, any, all-with-x, or any-with-x");
    spec->needs_any = mode % 2 == 1;
    *counts_x = mode >= 2;
    return 0;
}

int binding_conditions_read(struct binding_spec *spec, struct binding_conditions *conditions,
                            struct bytes table, const struct exchange_settings *source, struct error *err)
{
    struct cursor cursor = cursor_over(table.data, table.size);
    bool counts_x = false;
    int rc = source != NULL && source->type == EXCHANGE_HEADERS ? read_match(spec, &counts_x, table, err) : 0;
    spec->conditions = conditions->at;
    for (struct field field; rc == 0 && table_next(&cursor, &field); spec->condition_count++) {
        if (spec->condition_count == CONDITIONS_MAX)
            return error_set(err, REPLY_PRECONDITION_FAILED, "a binding can have %d arguments",
                             CONDITIONS_MAX);
        char *name = conditions->names[spec->condition_count];
        *put_bytes((uint8_t *)name, field.name.data, field.name.size) = '\0';
        bool is_ignored = counts_x ? strcmp(name, "x-match") == 0 : strncmp(name, "x-", 2) == 0;
        conditions->at[spec->condition_count] = (struct condition){name, field.value, is_ignored};
    }
    return rc;
}

const struct exchange_settings *standard_exchange(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(standard); i++)
        if (strcmp(standard[i].name, name) == 0)
            return &standard[i].settings;
    return NULL;
}

int standard_exchanges_declare(struct host *host, const char *vhost, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(standard); i++)
        rc = session_declare_exchange(&host->session,
                                      (struct destination){KIND_EXCHANGE, vhost, standard[i].name},
                                      &standard[i].settings, err);
    return rc;
}

int vhost_check(const char *vhost, const char *listed, struct error *err)
{
    if (strcmp(vhost, "/") == 0 || (text_is_printable(vhost, SHORT_TEXT_MAX) &&
                                    (text_list_has(listed, vhost) || text_list_has(listed, "*"))))
        return 0;
    return error_set(err, REPLY_NOT_ALLOWED,
                     "vhost %.255s not found; the broker's --amqp-virtual-hosts lists them", vhost);
}
