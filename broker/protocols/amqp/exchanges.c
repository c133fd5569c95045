/* Declaring and deleting exchanges, and binding to them. */
#include "broker/protocols/amqp/session.h"

#define DELAYED_TYPE "x-delayed-message"

enum {
    DECLARE_PASSIVE,
    DECLARE_DURABLE,
    DECLARE_AUTO_DELETE,
    DECLARE_INTERNAL,
    DECLARE_NO_WAIT,
};

enum {
    DELETE_IF_UNUSED,
    DELETE_NO_WAIT,
};

int amqp_declare_standard_exchanges(struct amqp_connection *connection, struct error *err)
{
    static const struct {
        const char *name;
        enum router_type type;
    } standard[] = {
        {"amq.direct", ROUTER_DIRECT},   {"amq.fanout", ROUTER_FANOUT}, {TOPIC_ROUTER_NAME, ROUTER_TOPIC},
        {"amq.headers", ROUTER_HEADERS}, {"amq.match", ROUTER_HEADERS},
    };
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(standard); i++)
        rc = router_declare(amqp_core(connection), (struct place){connection->space, standard[i].name},
                            &(struct router_traits){standard[i].type, .is_durable = true}, err);
    return rc;
}

static int refuse_default(struct error *err)
{
    return error_set(err, REPLY_ACCESS_REFUSED, "operation not permitted on the default exchange");
}

static bool is_reserved(const char *name)
{
    return strncmp(name, "amq.", strlen("amq.")) == 0;
}

/* ROUTER_TYPES if there is no such type. */
static enum router_type type_named(const char *name)
{
    static const char *const names[ROUTER_TYPES] = {[ROUTER_DIRECT] = "direct",
                                                    [ROUTER_FANOUT] = "fanout",
                                                    [ROUTER_TOPIC] = "topic",
                                                    [ROUTER_HEADERS] = "headers"};
    enum router_type type = 0;
    while (type < ROUTER_TYPES && (name == NULL || strcmp(names[type], name) != 0))
        type++;
    return type;
}

static int read_traits(struct router_traits *traits, short_text alternate, const struct method *method,
                       struct error *err)
{
    const char *type = method->texts[1];
    short_text inner;
    *traits = (struct router_traits){
        .is_durable = method_has(method, DECLARE_DURABLE),
        .is_auto_delete = method_has(method, DECLARE_AUTO_DELETE),
        .is_internal = method_has(method, DECLARE_INTERNAL),
        .is_delayed = strcmp(type, DELAYED_TYPE) == 0,
    };
    int rc = traits->is_delayed
                 ? amqp_read_text_argument(method->data[0], "x-delayed-type", inner, &type, err)
                 : 0;
    traits->type = type_named(type);
    if (rc == 0 && traits->type == ROUTER_TYPES)
        return traits->is_delayed
                   ? error_set(err, REPLY_PRECONDITION_FAILED,
                               "invalid arg 'x-delayed-type': it must name an exchange type")
                   : error_set(err, REPLY_COMMAND_INVALID, "unknown exchange type '%s'", method->texts[1]);
    if (rc == 0)
        rc = amqp_read_text_argument(method->data[0], "alternate-exchange", alternate, &traits->alternate,
                                     err);
    /* The default exchange is no alternate. */
    if (traits->alternate != NULL && traits->alternate[0] == '\0')
        traits->alternate = NULL;
    return rc;
}

static const char *find_difference(const struct router_traits *a, const struct router_traits *b)
{
    if (a->type != b->type || a->is_delayed != b->is_delayed)
        return "type";
    if (a->is_durable != b->is_durable)
        return "durable";
    if (a->is_auto_delete != b->is_auto_delete)
        return "auto_delete";
    if (a->is_internal != b->is_internal)
        return "internal";
    bool differs = a->alternate == NULL || b->alternate == NULL ? a->alternate != b->alternate
                                                                : strcmp(a->alternate, b->alternate) != 0;
    return differs ? "alternate-exchange" : NULL;
}

static int declare(struct amqp_channel *channel, const struct method *method,
                   const struct router_traits *current, struct error *err)
{
    const char *name = method->texts[0];
    struct router_traits traits;
    short_text alternate;
    int rc = read_traits(&traits, alternate, method, err);
    if (rc != 0)
        return rc;
    const char *difference = current != NULL ? find_difference(&traits, current) : NULL;
    if (difference != NULL)
        return amqp_report_inequivalent(channel, "exchange", name, difference, err);
    if (current == NULL && is_reserved(name))
        return error_set(err, REPLY_ACCESS_REFUSED, "exchange name '%s' contains reserved prefix 'amq.*'",
                         name);
    return router_declare(amqp_core(channel->connection), place_on(channel, name), &traits, err) == 0
               ? 0
               : REPLY_PRECONDITION_FAILED;
}

int amqp_on_exchange_declare(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    const struct router_traits *current =
        router_inspect(amqp_core(channel->connection), place_on(channel, name));
    int rc = 0;
    if (name[0] == '\0')
        rc = refuse_default(err);
    else if (!method_has(method, DECLARE_PASSIVE))
        rc = declare(channel, method, current, err);
    else if (current == NULL)
        rc = amqp_report_missing(channel, "exchange", name, err);
    if (rc == 0)
        amqp_reply(channel, &(struct method){.id = EXCHANGE_DECLARE_OK}, method_has(method, DECLARE_NO_WAIT));
    return rc;
}

int amqp_on_exchange_delete(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    if (name[0] == '\0')
        return refuse_default(err);
    if (is_reserved(name))
        return error_set(err, REPLY_ACCESS_REFUSED, "deletion of system exchange '%s' not allowed", name);
    if (router_remove(amqp_core(channel->connection), place_on(channel, name),
                      method_has(method, DELETE_IF_UNUSED), err) != 0)
        return error_set(err, REPLY_PRECONDITION_FAILED, "exchange '%s' in vhost '%s' in use", name,
                         channel->connection->virtual_host);
    amqp_reply(channel, &(struct method){.id = EXCHANGE_DELETE_OK}, method_has(method, DELETE_NO_WAIT));
    return 0;
}

struct conditions {
    struct condition at[CONDITIONS_MAX];
    short_text names[CONDITIONS_MAX];
};

static int read_match(struct link_spec *spec, bool *counts_x, struct bytes table, struct error *err)
{
    static const char *const modes[] = {"all", "any", "all-with-x", "any-with-x"};
    short_text space;
    const char *text;
    int rc = amqp_read_text_argument(table, "x-match", space, &text, err);
    for (size_t i = 0; rc == 0 && i < COUNT_OF(modes); i++) {
        spec->needs_any = i % 2 == 1;
        *counts_x = i >= 2;
        if (text == NULL || strcmp(text, modes[i]) == 0)
            return 0;
    }
    return error_set(err, REPLY_PRECONDITION_FAILED,
                     "Invalid x-match field value; expected all, any, all-with-x, or any-with-x");
}

static int read_conditions(struct link_spec *spec, struct conditions *conditions, struct bytes table,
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

/* Refuses another's queue, and with `must_exist` an end that is missing. */
static int check_ends(struct amqp_channel *channel, struct link_spec *spec, bool must_exist,
                      struct error *err)
{
    struct core *core = amqp_core(channel->connection);
    struct queue_facts facts;
    bool names_nothing = spec->target[0] == '\0' && spec->key[0] == '\0';
    int rc = 0;
    if (spec->router.name[0] == '\0' || (spec->leads_to_router && spec->target[0] == '\0'))
        return refuse_default(err);
    if (!spec->leads_to_router)
        rc = amqp_find_queue(channel, &spec->target, &facts, err);
    else if (router_inspect(core, place_on(channel, spec->target)) == NULL)
        rc = amqp_report_missing(channel, "exchange", spec->target, err);
    if (rc == 0 && router_inspect(core, spec->router) == NULL)
        rc = amqp_report_missing(channel, "exchange", spec->router.name, err);
    spec->key = names_nothing ? spec->target : spec->key;
    return rc == REPLY_NOT_FOUND && !must_exist ? 0 : rc;
}

int amqp_on_binding(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    struct core *core = amqp_core(channel->connection);
    bool binds = method->id == QUEUE_BIND || method->id == EXCHANGE_BIND;
    struct conditions conditions;
    struct link_spec spec = {
        .router = place_on(channel, method->texts[1]),
        .target = method->texts[0],
        .leads_to_router = method->id == EXCHANGE_BIND || method->id == EXCHANGE_UNBIND,
        .key = method->texts[2],
    };
    int rc = check_ends(channel, &spec, binds, err);
    if (rc == 0)
        rc = read_conditions(&spec, &conditions, method->data[0], router_inspect(core, spec.router), err);
    if (rc != 0)
        return rc;
    if (!binds)
        link_remove(core, &spec);
    else if (link_add(core, &spec, err) != 0)
        return REPLY_PRECONDITION_FAILED;
    enum method_id answer = method->id == EXCHANGE_UNBIND ? EXCHANGE_UNBIND_OK : method->id + 1;
    amqp_reply(channel, &(struct method){.id = answer}, method_has(method, 0));
    return 0;
}
