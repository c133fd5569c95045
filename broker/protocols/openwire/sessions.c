/* Consumers and producers, by id and by JMS session, so that closing one of those costs no look at the
 * others. */
#include "broker/protocols/openwire/connection.h"

struct jms_session {
    UT_hash_handle by_id;
    int64_t id;
    struct list members[MEMBER_KINDS];
};

static struct jms_session *find(const struct connection *connection, int64_t id)
{
    return TABLE_FIND(by_id, connection->sessions, &id, sizeof id);
}

void *member_find(const struct connection *connection, enum member_kind kind, const struct wire_id *id)
{
    struct member_key key = member_key_of(id);
    struct jms_member *first = connection->members[kind];
    if (id->type == TYPE_NULL || first == NULL)
        return NULL;
    /* Most connections have one, and then no hash is needed. */
    return memcmp(&first->key, &key, sizeof key) == 0 ? first : TABLE_FIND(by_key, first, &key, sizeof key);
}

void *member_next(const struct connection *connection, enum member_kind kind, const struct wire_id *id,
                  const struct jms_member *member)
{
    if (id->type == TYPE_CONNECTION_ID)
        return member != NULL ? member->by_key.next : connection->members[kind];
    if (id->type != TYPE_SESSION_ID)
        return member != NULL ? NULL : member_find(connection, kind, id);
    const struct jms_session *session = find(connection, id->session);
    if (session == NULL)
        return NULL;
    struct list *next = (member != NULL ? &member->in_session : &session->members[kind])->next;
    return list_item(&session->members[kind], next, offsetof(struct jms_member, in_session));
}

bool member_is_new(struct connection *connection, enum member_kind kind, const struct wire_command *command,
                   const struct wire_id *id)
{
    const char *name = kind == MEMBER_CONSUMER ? "consumer" : "producer";
    if (bytes_compare(id->connection, connection->id) != 0)
        connection_refuse(connection, command, EXCEPTION_ILLEGAL_STATE, "the %s is of another connection",
                          name);
    else if (member_find(connection, kind, id) != NULL)
        connection_confirm(connection, command);
    else if (HASH_CNT(by_key, connection->members[kind]) >= CONNECTION_OBJECTS_MAX)
        connection_refuse(connection, command, EXCEPTION_RESOURCE, "a connection can have %d %ss",
                          CONNECTION_OBJECTS_MAX, name);
    else
        return true;
    return false;
}

void member_add(struct connection *connection, enum member_kind kind, struct jms_member *member,
                const struct wire_id *id)
{
    struct jms_session *session = find(connection, id->session);
    if (session == NULL) {
        session = NEW(struct jms_session);
        session->id = id->session;
        list_init(&session->members[MEMBER_CONSUMER]);
        list_init(&session->members[MEMBER_PRODUCER]);
        TABLE_ADD(by_id, connection->sessions, &session->id, sizeof session->id, session);
    }
    member->key = member_key_of(id);
    TABLE_ADD(by_key, connection->members[kind], &member->key, sizeof member->key, member);
    list_append(&session->members[kind], &member->in_session);
}

void member_remove(struct connection *connection, enum member_kind kind, struct jms_member *member,
                   bool quietly)
{
    struct jms_session *session = find(connection, member->key.session);
    ASSERT(session != NULL);
    presence_end(server_of(connection), &member->presence, quietly);
    HASH_DELETE(by_key, connection->members[kind], member);
    list_remove(&member->in_session);
    free(member);
    if (!list_is_empty(&session->members[MEMBER_CONSUMER]) ||
        !list_is_empty(&session->members[MEMBER_PRODUCER]))
        return;
    HASH_DELETE(by_id, connection->sessions, session);
    free(session);
}
