/* Declaring, purging and deleting queues. */
#include "broker/model/conventions.h"
#include "broker/protocols/amqp/connection.h"
#include "broker/session/destinations.h"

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

int amqp_report_missing(const struct amqp_channel *channel, const char *what, const char *name,
                        struct error *err)
{
    return error_set(err, REPLY_NOT_FOUND, "no %s '%s' in vhost '%s'", what, name, vhost_on(channel));
}

int amqp_report_inequivalent(const struct amqp_channel *channel, const char *what, const char *name,
                             const char *argument, struct error *err)
{
    return error_set(err, REPLY_PRECONDITION_FAILED, "inequivalent arg '%s' for %s '%s' in vhost '%s'",
                     argument, what, name, vhost_on(channel));
}

static int report_locked(const struct amqp_channel *channel, const char *name, struct error *err)
{
    return error_set(err, REPLY_RESOURCE_LOCKED,
                     "cannot obtain exclusive access to locked queue '%s' in vhost '%s'", name,
                     vhost_on(channel));
}

int amqp_find_queue(struct amqp_channel *channel, const char **name, struct queue_facts *facts,
                    struct error *err)
{
    if ((*name)[0] == '\0' && channel->last_queue == NULL)
        return error_set(err, REPLY_NOT_FOUND, "no previously declared queue");
    *name = (*name)[0] != '\0' ? *name : channel->last_queue;
    if (session_check_queue(amqp_session(channel), queue_on(channel, *name), err) != 0)
        return REPLY_ACCESS_REFUSED;
    if (!session_inspect_queue(amqp_session(channel), queue_on(channel, *name), facts))
        return amqp_report_missing(channel, "queue", *name, err);
    return facts->owner == NULL || facts->owner == &amqp_session(channel)->owner
               ? 0
               : report_locked(channel, *name, err);
}

static int declare(struct amqp_channel *channel, const char *name, const struct method *method,
                   struct queue_facts *facts, struct error *err)
{
    struct queue_declaration declaration = {.settings = QUEUE_SETTINGS_UNSET};
    struct queue_settings *settings = &declaration.settings;
    settings->is_durable = method_has(method, DECLARE_DURABLE);
    settings->is_exclusive = method_has(method, DECLARE_EXCLUSIVE);
    settings->is_auto_delete = method_has(method, DECLARE_AUTO_DELETE);
    int rc = queue_declaration_read(&declaration, method->data[0], err);
    if (rc != 0)
        return rc;
    if (session_check_queue(amqp_session(channel), queue_on(channel, name), err) != 0)
        return REPLY_ACCESS_REFUSED;
    if (session_inspect_queue(amqp_session(channel), queue_on(channel, name), facts)) {
        /* A site may have had quorum queues by default, so that its programs name no type. */
        settings->is_quorum |= !declaration.has_type && facts->declared != NULL && facts->declared->is_quorum;
        const char *difference = queue_settings_differ(settings, facts->declared);
        if (facts->owner != (settings->is_exclusive ? &amqp_session(channel)->owner : NULL))
            return report_locked(channel, name, err);
        if (difference != NULL)
            return amqp_report_inequivalent(channel, "queue", name, difference, err);
    }
    return amqp_reply_code(
        session_declare_queue(amqp_session(channel), queue_on(channel, name), settings, err));
}

/* Clients ask for these to learn whether direct replies work, and whether the one who waits for a reply is
 * there. */
static int inspect_reply_queue(struct amqp_channel *channel, const char *name, struct queue_facts *facts,
                               struct error *err)
{
    bool exists = strcmp(name, DIRECT_REPLY_NAME) == 0 ||
                  session_inspect_queue(amqp_session(channel), queue_on(channel, name), facts);
    *facts = (struct queue_facts){.consumers = 1};
    return exists ? 0 : amqp_report_missing(channel, "queue", name, err);
}

int amqp_on_queue_declare(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    struct queue_facts facts = {0};
    short_text made;
    bool is_private = false;
    int rc;
    if (text_begins_with(name, DIRECT_REPLY_NAME)) {
        rc = inspect_reply_queue(channel, name, &facts, err);
    } else if (method_has(method, DECLARE_PASSIVE)) {
        rc = amqp_find_queue(channel, &name, &facts, err);
    } else if (text_begins_with(name, "amq.")) {
        rc = error_set(err, REPLY_ACCESS_REFUSED, "queue name '%s' contains reserved prefix 'amq.*'", name);
    } else {
        name = name[0] != '\0' ? name : amqp_make_name(channel->connection, made, MADE_UP_QUEUE_PREFIX);
        rc = declare(channel, name, method, &facts, err);
        is_private = method_has(method, DECLARE_EXCLUSIVE);
    }
    if (rc != 0)
        return rc;
    session_renew_queue(amqp_session(channel), queue_on(channel, name));
    char *last = memory_copy_text(name);
    free(channel->last_queue);
    channel->last_queue = last;
    return amqp_reply_about(
        channel, is_private,
        &(struct method){QUEUE_DECLARE_OK, {facts.waiting, facts.consumers}, .texts = {last}},
        method_has(method, DECLARE_NO_WAIT));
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
                         vhost_on(channel), is_in_use ? "in use" : "not empty");
    if (session_remove_queue(amqp_session(channel), queue_on(channel, name), err) != 0)
        return REPLY_ACCESS_REFUSED;
    amqp_reply_about(channel, facts.owner != NULL,
                     &(struct method){QUEUE_DELETE_OK, .numbers = {facts.waiting}},
                     method_has(method, DELETE_NO_WAIT));
    amqp_tidy(channel->connection);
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
        if (session_purge_queue(amqp_session(channel), queue_on(channel, name), err) != 0)
            return REPLY_ACCESS_REFUSED;
        facts.is_purging = facts.waiting > 0;
    }
    channel->is_purging = facts.is_purging;
    if (channel->is_purging)
        return client_wait(&channel->connection->client);
    return amqp_reply(channel, &(struct method){QUEUE_PURGE_OK, .numbers = {channel->purged}},
                      method_has(method, 0));
}
