/* Declaring, purging and deleting queues. */
#include "broker/protocols/amqp/session.h"

enum {
    DECLARE_PASSIVE,
    DECLARE_DURABLE,
    DECLARE_EXCLUSIVE,
    DECLARE_AUTO_DELETE,
    DECLARE_NO_WAIT,
};

enum {
    DELETE_IF_UNUSED,
    DELETE_IF_EMPTY,
    DELETE_NO_WAIT,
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
    {"x-delivery-limit", offsetof(struct queue_traits, delivery_limit), -1,
     INT32_MAX}, /* -1 is TRAIT_UNSET */
    {"x-max-priority", offsetof(struct queue_traits, max_priority), 0, UINT8_MAX},
};

/* Traits, and the texts that they point to. */
struct declaration {
    struct queue_traits traits;
    short_text dead_letter_exchange;
    short_text dead_letter_key;
};

int amqp_report_missing(const struct amqp_channel *channel, const char *what, const char *name,
                        struct error *err)
{
    return error_set(err, REPLY_NOT_FOUND, "no %s '%s' in vhost '%s'", what, name,
                     channel->connection->virtual_host);
}

int amqp_report_inequivalent(const struct amqp_channel *channel, const char *what, const char *name,
                             const char *argument, struct error *err)
{
    return error_set(err, REPLY_PRECONDITION_FAILED, "inequivalent arg '%s' for %s '%s' in vhost '%s'",
                     argument, what, name, channel->connection->virtual_host);
}

static int report_locked(const struct amqp_channel *channel, const char *name, struct error *err)
{
    return error_set(err, REPLY_RESOURCE_LOCKED,
                     "cannot obtain exclusive access to locked queue '%s' in vhost '%s'", name,
                     channel->connection->virtual_host);
}

static int report_invalid(const char *argument, const char *why, struct error *err)
{
    return error_set(err, REPLY_PRECONDITION_FAILED, "invalid arg '%s': %s", argument, why);
}

int amqp_find_queue(struct amqp_channel *channel, const char **name, struct queue_facts *facts,
                    struct error *err)
{
    if ((*name)[0] == '\0' && channel->last_queue == NULL)
        return error_set(err, REPLY_NOT_FOUND, "no previously declared queue");
    *name = (*name)[0] != '\0' ? *name : channel->last_queue;
    if (!queue_inspect(amqp_core(channel->connection), place_on(channel, *name), facts))
        return amqp_report_missing(channel, "queue", *name, err);
    return facts->owner == NULL || facts->owner == &channel->connection->owner
               ? 0
               : report_locked(channel, *name, err);
}

int amqp_read_text_argument(struct bytes table, const char *name, short_text space, const char **text,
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
    int rc = amqp_read_text_argument(table, name, space, &text, err);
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
        *number_in(traits, i) = (uint64_t)value.integer;
    }
    return 0;
}

static int read_texts(struct declaration *declaration, struct bytes table, struct error *err)
{
    static const char *const overflows[] = {"drop-head", "reject-publish", "reject-publish-dlx", NULL};
    static const char *const types[] = {"classic", "quorum", NULL};
    struct queue_traits *traits = &declaration->traits;
    size_t overflow = 0;
    size_t type = 0;
    int rc = read_choice(table, "x-overflow", overflows, &overflow, err);
    if (rc == 0)
        rc = read_choice(table, "x-queue-type", types, &type, err);
    if (rc == 0)
        rc = amqp_read_text_argument(table, "x-dead-letter-exchange", declaration->dead_letter_exchange,
                                     &traits->dead_letter_router, err);
    if (rc == 0)
        rc = amqp_read_text_argument(table, "x-dead-letter-routing-key", declaration->dead_letter_key,
                                     &traits->dead_letter_key, err);
    traits->overflow = (enum overflow)overflow;
    traits->is_quorum = type == 1;
    return rc;
}

static int read_declaration(struct declaration *declaration, const struct method *method, struct error *err)
{
    struct queue_traits *traits = &declaration->traits;
    struct value single = table_find(method->data[0], "x-single-active-consumer").value;
    *traits = QUEUE_TRAITS_UNSET;
    traits->is_durable = method_has(method, DECLARE_DURABLE);
    traits->is_exclusive = method_has(method, DECLARE_EXCLUSIVE);
    traits->is_auto_delete = method_has(method, DECLARE_AUTO_DELETE);
    traits->has_one_active_consumer = single.type == VALUE_FLAG && single.flag;
    if (single.type != VALUE_FLAG && single.type != VALUE_NULL)
        return report_invalid("x-single-active-consumer", "it must be a boolean", err);
    int rc = read_numbers(traits, method->data[0], err);
    if (rc == 0)
        rc = read_texts(declaration, method->data[0], err);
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

/* The first argument that differs, or NULL. A queue that another protocol created is as durable as anyone
 * likes. */
static const char *find_difference(const struct queue_traits *given, const struct queue_traits *declared)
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
        if (*number_in(given, i) != *number_in(current, i))
            return numbers[i].name;
    return NULL;
}

static int declare(struct amqp_channel *channel, const char *name, const struct method *method,
                   struct queue_facts *facts, struct error *err)
{
    struct amqp_connection *connection = channel->connection;
    struct declaration declaration;
    const struct queue_traits *traits = &declaration.traits;
    int rc = read_declaration(&declaration, method, err);
    if (rc != 0)
        return rc;
    if (queue_inspect(amqp_core(connection), place_on(channel, name), facts)) {
        const char *difference = find_difference(traits, facts->traits);
        if (facts->owner != (traits->is_exclusive ? &connection->owner : NULL))
            return report_locked(channel, name, err);
        if (difference != NULL)
            return amqp_report_inequivalent(channel, "queue", name, difference, err);
    }
    rc = queue_declare(amqp_core(connection), place_on(channel, name), traits, &connection->owner, err);
    return rc == 0 ? 0 : REPLY_PRECONDITION_FAILED;
}

/* Clients ask for these to learn whether direct replies work, and whether the one who waits for a reply is
 * there. */
static int inspect_reply_queue(struct amqp_channel *channel, const char *name, struct queue_facts *facts,
                               struct error *err)
{
    bool exists = strcmp(name, DIRECT_REPLY_NAME) == 0 ||
                  queue_inspect(amqp_core(channel->connection), place_on(channel, name), facts);
    *facts = (struct queue_facts){.consumers = 1};
    return exists ? 0 : amqp_report_missing(channel, "queue", name, err);
}

int amqp_on_queue_declare(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    struct queue_facts facts = {0};
    short_text made;
    int rc;
    if (strncmp(name, DIRECT_REPLY_NAME, strlen(DIRECT_REPLY_NAME)) == 0) {
        rc = inspect_reply_queue(channel, name, &facts, err);
    } else if (method_has(method, DECLARE_PASSIVE)) {
        rc = amqp_find_queue(channel, &name, &facts, err);
    } else if (strncmp(name, "amq.", strlen("amq.")) == 0) {
        rc = error_set(err, REPLY_ACCESS_REFUSED, "queue name '%s' contains reserved prefix 'amq.*'", name);
    } else {
        name = name[0] != '\0' ? name : amqp_make_name(channel->connection, made, "amq.gen-");
        rc = declare(channel, name, method, &facts, err);
    }
    if (rc != 0)
        return rc;
    char *last = memory_copy_text(name);
    free(channel->last_queue);
    channel->last_queue = last;
    amqp_reply(channel, &(struct method){QUEUE_DECLARE_OK, {facts.waiting, facts.consumers}, .texts = {last}},
               method_has(method, DECLARE_NO_WAIT));
    return 0;
}

int amqp_on_queue_delete(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    struct queue_facts facts = {0};
    int rc = amqp_find_queue(channel, &name, &facts, err);
    if (rc != 0 && (rc != REPLY_NOT_FOUND || name[0] == '\0'))
        return rc;
    bool is_in_use = method_has(method, DELETE_IF_UNUSED) && facts.consumers > 0;
    if (is_in_use || (method_has(method, DELETE_IF_EMPTY) && facts.waiting > 0))
        return error_set(err, REPLY_PRECONDITION_FAILED, "queue '%s' in vhost '%s' %s", name,
                         channel->connection->virtual_host, is_in_use ? "in use" : "not empty");
    queue_remove(amqp_core(channel->connection), place_on(channel, name));
    amqp_reply(channel, &(struct method){QUEUE_DELETE_OK, .numbers = {facts.waiting}},
               method_has(method, DELETE_NO_WAIT));
    return 0;
}

/* The frame is offered again until the messages are gone. */
int amqp_on_queue_purge(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    struct queue_facts facts;
    int rc = amqp_find_queue(channel, &name, &facts, err);
    if (rc != 0)
        return rc;
    if (!channel->is_purging) {
        channel->purged = facts.waiting;
        queue_purge(amqp_core(channel->connection), place_on(channel, name));
        facts.is_purging = facts.waiting > 0;
    }
    channel->is_purging = facts.is_purging;
    if (channel->is_purging)
        return client_wait_for_page(&channel->connection->client);
    amqp_reply(channel, &(struct method){QUEUE_PURGE_OK, .numbers = {channel->purged}},
               method_has(method, 0));
    return 0;
}
