/* Declaring and deleting exchanges, and binding to them. */
#include "broker/protocols/amqp/connection.h"
#include "broker/session/destinations.h"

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

static int refuse_default(struct error *err)
{
    return error_set(err, REPLY_ACCESS_REFUSED, "operation not permitted on the default exchange");
}

static int declare(struct amqp_channel *channel, const struct method *method,
                   const struct exchange_settings *current, struct error *err)
{
    const char *name = method->texts[0];
    struct exchange_declaration declaration = {0};
    declaration.settings.is_durable = method_has(method, DECLARE_DURABLE);
    declaration.settings.is_auto_delete = method_has(method, DECLARE_AUTO_DELETE);
    declaration.settings.is_internal = method_has(method, DECLARE_INTERNAL);
    int rc = exchange_declaration_read(&declaration, method->texts[1], method->data[0], err);
    if (rc != 0)
        return rc;
    const char *difference =
        current != NULL ? exchange_settings_differ(&declaration.settings, current) : NULL;
    if (difference != NULL)
        return amqp_report_inequivalent(channel, "exchange", name, difference, err);
    if (current == NULL && text_begins_with(name, "amq."))
        return error_set(err, REPLY_ACCESS_REFUSED, "exchange name '%s' contains reserved prefix 'amq.*'",
                         name);
    return amqp_reply_code(session_declare_exchange(amqp_session(channel), exchange_on(channel, name),
                                                    &declaration.settings, err));
}

int amqp_on_exchange_declare(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    const struct exchange_settings *current =
        session_inspect_exchange(amqp_session(channel), exchange_on(channel, name));
    int rc = 0;
    if (name[0] == '\0')
        rc = refuse_default(err);
    else if (standard_exchange(name) == NULL &&
             user_check(amqp_session(channel)->user, RIGHT_ANY, exchange_on(channel, name), err) != 0)
        rc = REPLY_ACCESS_REFUSED;
    else if (!method_has(method, DECLARE_PASSIVE))
        rc = declare(channel, method, current, err);
    else if (current == NULL)
        rc = amqp_report_missing(channel, "exchange", name, err);
    if (rc != 0)
        return rc;
    return amqp_reply(channel, &(struct method){.id = EXCHANGE_DECLARE_OK},
                      method_has(method, DECLARE_NO_WAIT));
}

int amqp_on_exchange_delete(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    if (name[0] == '\0')
        return refuse_default(err);
    if (text_begins_with(name, "amq."))
        return error_set(err, REPLY_ACCESS_REFUSED, "deletion of system exchange '%s' not allowed", name);
    int rc = session_remove_exchange(amqp_session(channel), exchange_on(channel, name),
                                     method_has(method, DELETE_IF_UNUSED), err);
    if (rc == ERR_DENIED)
        return REPLY_ACCESS_REFUSED;
    if (rc != 0)
        return error_set(err, REPLY_PRECONDITION_FAILED, "exchange '%s' in vhost '%s' in use", name,
                         vhost_on(channel));
    return amqp_reply(channel, &(struct method){.id = EXCHANGE_DELETE_OK},
                      method_has(method, DELETE_NO_WAIT));
}

/* Refuses another's queue, and with `must_exist` an end that is missing. */
static int check_ends(struct amqp_channel *channel, struct binding_spec *spec, bool must_exist,
                      struct queue_facts *facts, struct error *err)
{
    bool names_nothing = spec->target[0] == '\0' && spec->key[0] == '\0';
    int rc = 0;
    if (spec->exchange.name[0] == '\0' || (spec->leads_to_exchange && spec->target[0] == '\0'))
        return refuse_default(err);
    if (!spec->leads_to_exchange)
        rc = amqp_find_queue(channel, &spec->target, facts, err);
    else if (session_inspect_exchange(amqp_session(channel), exchange_on(channel, spec->target)) == NULL)
        rc = amqp_report_missing(channel, "exchange", spec->target, err);
    if (rc == 0 && session_inspect_exchange(amqp_session(channel), spec->exchange) == NULL)
        rc = amqp_report_missing(channel, "exchange", spec->exchange.name, err);
    spec->key = names_nothing ? spec->target : spec->key;
    return rc == REPLY_NOT_FOUND && !must_exist ? 0 : rc;
}

int amqp_on_binding(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    bool binds = method->id == QUEUE_BIND || method->id == EXCHANGE_BIND;
    struct binding_conditions conditions;
    struct binding_spec spec = {
        .exchange = exchange_on(channel, method->texts[1]),
        .target = method->texts[0],
        .leads_to_exchange = method->id == EXCHANGE_BIND || method->id == EXCHANGE_UNBIND,
        .key = method->texts[2],
    };
    struct queue_facts facts = {0};
    int rc = check_ends(channel, &spec, binds, &facts, err);
    if (rc == 0)
        rc = binding_conditions_read(&spec, &conditions, method->data[0],
                                     session_inspect_exchange(amqp_session(channel), spec.exchange), err);
    if (rc != 0)
        return rc;
    rc = session_set_binding(amqp_session(channel), &spec, binds, err);
    if (rc != 0)
        return amqp_reply_code(rc);
    enum method_id answer = method->id == EXCHANGE_UNBIND ? EXCHANGE_UNBIND_OK : method->id + 1;
    /* An exchange may go with its last binding. */
    return amqp_reply_about(channel, binds && facts.owner != NULL, &(struct method){.id = answer},
                            method_has(method, 0));
}
