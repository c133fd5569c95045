#include "broker/protocols/amqp/declarations.h"

#include "common/text.h"

#define DELAYED_TYPE "x-delayed-message"

static const char *const overflows[] = {"drop-head", "reject-publish", "reject-publish-dlx", NULL};
static const char *const queue_types[] = {"classic", "quorum", NULL};
static const char *const exchange_types[ROUTER_TYPES] = {[ROUTER_DIRECT] = "direct",
                                                         [ROUTER_FANOUT] = "fanout",
                                                         [ROUTER_TOPIC] = "topic",
                                                         [ROUTER_HEADERS] = "headers"};

static const struct {
    const char *name;
    struct router_traits traits;
} standard[] = {
    {"amq.direct", {ROUTER_DIRECT, .is_durable = true}},
    {"amq.fanout", {ROUTER_FANOUT, .is_durable = true}},
    {TOPIC_ROUTER_NAME, {ROUTER_TOPIC, .is_durable = true}},
    {"amq.headers", {ROUTER_HEADERS, .is_durable = true}},
    {"amq.match", {ROUTER_HEADERS, .is_durable = true}},
};

static const struct {
    const char *name;
    size_t offset;
    int64_t least;
    int64_t most;
} numbers[] = {
    {"x-message-ttl", offsetof(struct queue_traits, message_ttl_ms), 0, INT64_MAX},
    {"x-expires", offsetof(struct queue_traits, idle_limit_ms), 1, INT64_MAX},
    {"x-max-length", offsetof(struct queue_traits, max_length), 0, INT64_MAX},
    {"x-max-length-bytes", offsetof(struct queue_traits, max_bytes), 0, INT64_MAX},
    {"x-delivery-limit", offsetof(struct queue_traits, delivery_limit), INT64_MIN, INT32_MAX},
    {"x-max-priority", offsetof(struct queue_traits, max_priority), 0, UINT8_MAX},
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

static uint64_t *number_in(const struct queue_traits *traits, size_t index)
{
    return (uint64_t *)((const char *)traits + numbers[index].offset);
}

static int read_numbers(struct queue_traits *traits, struct bytes table, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct value value = table_find(table, numbers[i].name).value;
        if (value.type == VALUE_NULL)
            continue;
        if (value.type != VALUE_INTEGER || value.integer < numbers[i].least ||
            value.integer > numbers[i].most)
            return report_invalid(
                numbers[i].name, value.type != VALUE_INTEGER ? "it must be an integer" : "it is out of range",
                err);
        *number_in(traits, i) = value.integer < 0 ? DELIVERY_LIMIT_NONE : (uint64_t)value.integer;
    }
    return 0;
}

static int read_texts(struct queue_declaration *declaration, struct bytes table, struct error *err)
{
    struct queue_traits *traits = &declaration->traits;
    size_t overflow = 0;
    size_t type = 0;
    int rc = read_choice(table, "x-overflow", overflows, &overflow, err);
    if (rc == 0)
        rc = read_choice(table, "x-queue-type", queue_types, &type, err);
    if (rc == 0)
        rc = read_text(table, "x-dead-letter-exchange", declaration->dead_letter_exchange,
                       &traits->dead_letter_router, err);
    if (rc == 0)
        rc = read_text(table, "x-dead-letter-routing-key", declaration->dead_letter_key,
                       &traits->dead_letter_key, err);
    traits->overflow = (enum overflow)overflow;
    traits->is_quorum = type == 1;
    declaration->has_type = table_find(table, "x-queue-type").value.type != VALUE_NULL;
    return rc;
}

int queue_declaration_read(struct queue_declaration *declaration, struct bytes table, struct error *err)
{
    struct queue_traits *traits = &declaration->traits;
    struct value single = table_find(table, "x-single-active-consumer").value;
    traits->has_one_active_consumer = single.type == VALUE_FLAG && single.flag;
    if (single.type != VALUE_FLAG && single.type != VALUE_NULL)
        return report_invalid("x-single-active-consumer", "it must be a boolean", err);
    int rc = read_numbers(traits, table, err);
    if (rc == 0)
        rc = read_texts(declaration, table, err);
    if (rc == 0 && traits->dead_letter_key != NULL && traits->dead_letter_router == NULL)
        return report_invalid("x-dead-letter-routing-key", "it needs x-dead-letter-exchange", err);
    if (rc == 0 && traits->is_quorum &&
        (!traits->is_durable || traits->is_exclusive || traits->is_auto_delete))
        return report_invalid("x-queue-type",
                              "a quorum queue must be durable, and neither exclusive nor auto-delete", err);
    return rc;
}

static bool texts_differ(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a != b : strcmp(a, b) != 0;
}

static bool is_no_limit(const struct queue_traits *traits, size_t index)
{
    return number_in(traits, index) == &traits->delivery_limit &&
           traits->delivery_limit == DELIVERY_LIMIT_NONE;
}

/* Format 1 has stored a delivery limit of -1 as an absent one. */
static uint64_t comparable_number(const struct queue_traits *traits, size_t index)
{
    return is_no_limit(traits, index) ? TRAIT_UNSET : *number_in(traits, index);
}

const char *queue_traits_differ(const struct queue_traits *given, const struct queue_traits *declared)
{
    struct queue_traits plain = QUEUE_TRAITS_UNSET;
    plain.is_durable = given->is_durable;
    plain.is_quorum = given->is_quorum;
    const struct queue_traits *current = declared != NULL ? declared : &plain;
    const struct {
        const char *name;
        bool differs;
    } others[] = {
        {"durable", given->is_durable != current->is_durable && !given->is_exclusive},
        {"auto_delete", given->is_auto_delete != current->is_auto_delete},
        {"x-queue-type", given->is_quorum != current->is_quorum},
        {"x-overflow", given->overflow != current->overflow},
        {"x-single-active-consumer", given->has_one_active_consumer != current->has_one_active_consumer},
        {"x-dead-letter-exchange", texts_differ(given->dead_letter_router, current->dead_letter_router)},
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

void queue_declaration_write(struct buffer *table, const struct queue_traits *traits)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (*number_in(traits, i) != TRAIT_UNSET)
            field_add_long(table, numbers[i].name, 'l',
                           is_no_limit(traits, i) ? UINT64_MAX : *number_in(traits, i));
    add_text_if_any(table, "x-overflow",
                    traits->overflow != OVERFLOW_DROP_OLDEST ? overflows[traits->overflow] : NULL);
    add_text_if_any(table, "x-queue-type", traits->is_quorum ? queue_types[1] : NULL);
    add_text_if_any(table, "x-dead-letter-exchange", traits->dead_letter_router);
    add_text_if_any(table, "x-dead-letter-routing-key", traits->dead_letter_key);
    if (traits->has_one_active_consumer)
        field_add(table, "x-single-active-consumer", (struct value){VALUE_FLAG, .flag = true});
}

/* ROUTER_TYPES if there is no such type. */
static enum router_type type_named(const char *name)
{
    enum router_type type = 0;
    while (type < ROUTER_TYPES && (name == NULL || strcmp(exchange_types[type], name) != 0))
        type++;
    return type;
}

int exchange_declaration_read(struct exchange_declaration *declaration, const char *given_type,
                              struct bytes table, struct error *err)
{
    struct router_traits *traits = &declaration->traits;
    const char *type = given_type;
    short_text inner;
    traits->is_delayed = strcmp(type, DELAYED_TYPE) == 0;
    int rc = traits->is_delayed ? read_text(table, "x-delayed-type", inner, &type, err) : 0;
    traits->type = type_named(type);
    if (rc == 0 && traits->type == ROUTER_TYPES)
        return traits->is_delayed
                   ? error_set(err, REPLY_PRECONDITION_FAILED,
                               "invalid arg 'x-delayed-type': it must name an exchange type")
                   : error_set(err, REPLY_PRECONDITION_FAILED, "unknown exchange type '%s'", given_type);
    if (rc == 0)
        rc = read_text(table, "alternate-exchange", declaration->alternate, &traits->alternate, err);
    /* The default exchange is no alternate. */
    if (traits->alternate != NULL && traits->alternate[0] == '\0')
        traits->alternate = NULL;
    return rc;
}

const char *router_traits_differ(const struct router_traits *a, const struct router_traits *b)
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

const char *exchange_declaration_write(struct buffer *table, const struct router_traits *traits)
{
    add_text_if_any(table, "alternate-exchange", traits->alternate);
    add_text_if_any(table, "x-delayed-type", traits->is_delayed ? exchange_types[traits->type] : NULL);
    return traits->is_delayed ? DELAYED_TYPE : exchange_types[traits->type];
}

static int read_match(struct link_spec *spec, bool *counts_x, struct bytes table, struct error *err)
{
    static const char *const modes[] = {"all", "any", "all-with-x", "any-with-x"};
    short_text space;
    const char *text;
    int rc = read_text(table, "x-match", space, &text, err);
    for (size_t i = 0; rc == 0 && i < COUNT_OF(modes); i++) {
        spec->needs_any = i % 2 == 1;
        *counts_x = i >= 2;
        if (text == NULL || strcmp(text, modes[i]) == 0)
            return 0;
    }
    return error_set(err, REPLY_PRECONDITION_FAILED,
                     "Invalid x-match field value; expected all, any, all-with-x, or any-with-x");
}

int binding_conditions_read(struct link_spec *spec, struct binding_conditions *conditions, struct bytes table,
                            const struct router_traits *source, struct error *err)
{
    struct cursor cursor = cursor_over(table.data, table.size);
    bool counts_x = false;
    int rc = source != NULL && source->type == ROUTER_HEADERS ? read_match(spec, &counts_x, table, err) : 0;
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

const struct router_traits *standard_exchange(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(standard); i++)
        if (strcmp(standard[i].name, name) == 0)
            return &standard[i].traits;
    return NULL;
}

int standard_exchanges_declare(struct core *core, const char *space, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(standard); i++)
        rc = router_declare(core, NULL, (struct place){space, standard[i].name}, &standard[i].traits, err);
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
