/* Which consumers and producers a JMS session has, so that closing it costs no look at the others. */
#include "broker/protocols/openwire/connection.h"

struct jms_session {
    UT_hash_handle by_id;
    int64_t id;
    struct list members[SESSION_SIDES];
};

static struct jms_session *find(const struct connection *connection, int64_t id)
{
    return TABLE_FIND(by_id, connection->sessions, &id, sizeof id);
}

void jms_session_join(struct connection *connection, int64_t id, enum session_side side, struct list *node)
{
    struct jms_session *session = find(connection, id);
    if (session == NULL) {
        session = NEW(struct jms_session);
        session->id = id;
        list_init(&session->members[SESSION_CONSUMERS]);
        list_init(&session->members[SESSION_PRODUCERS]);
        TABLE_ADD(by_id, connection->sessions, &session->id, sizeof session->id, session);
    }
    list_append(&session->members[side], node);
}

void jms_session_leave(struct connection *connection, int64_t id, struct list *node)
{
    struct jms_session *session = find(connection, id);
    ASSERT(session != NULL);
    list_remove(node);
    if (!list_is_empty(&session->members[SESSION_CONSUMERS]) ||
        !list_is_empty(&session->members[SESSION_PRODUCERS]))
        return;
    HASH_DELETE(by_id, connection->sessions, session);
    free(session);
}

struct list *jms_session_next(const struct connection *connection, int64_t id, enum session_side side,
                              const struct list *node)
{
    struct jms_session *session = find(connection, id);
    if (session == NULL)
        return NULL;
    struct list *next = (node != NULL ? node : &session->members[side])->next;
    return next != &session->members[side] ? next : NULL;
}
