/* Who is in which producer or consumer group, as heartbeats say. Consumers divide the queues themselves, from
 * the list of their group's members. */
#include "broker/protocols/rocketmq/connection.h"
#include "broker/session/transaction.h"
#include "common/json.h"
#include "common/text.h"

#include <stdio.h>

enum side {
    SIDE_PRODUCER = 'P',
    SIDE_CONSUMER = 'C',
};

struct client_group {
    UT_hash_handle by_key;
    struct list members;
    char key[1 + sizeof(group_name)]; /* the side, then the name */
};

struct membership {
    struct list in_group;
    UT_hash_handle by_group; /* in its connection */
    struct client_group *group;
    struct rocketmq_connection *connection;
    group_name client_id;
    struct topic_subscription *subscriptions; /* by topic */
    size_t subscription_count;
    size_t bytes;
};

static struct client_group *find_group(const struct rocketmq_server *server, enum side side, const char *name)
{
    char key[1 + sizeof(group_name)];
    snprintf(key, sizeof key, "%c%s", side, name);
    return TABLE_FIND_TEXT(by_key, server->groups, key);
}

static struct membership *find_own(const struct rocketmq_connection *connection, enum side side,
                                   const char *name)
{
    uintptr_t key = (uintptr_t)find_group(server_of(connection), side, name);
    return TABLE_FIND(by_group, connection->memberships, &key, sizeof key);
}

/* One that does not read its output finds out by its own timer. */
static void announce_change(struct client_group *group)
{
    struct rocketmq_item item = {"consumerGroup", group->key + 1, 0};
    if (group->key[0] != SIDE_CONSUMER)
        return;
    LIST_FOR_ITEMS (struct membership, member, &group->members, in_group)
        if (client_has_room(&member->connection->client))
            rocketmq_tell(member->connection, REQUEST_CONSUMERS_CHANGED,
                          (struct rocketmq_output){.items = &item, .item_count = 1});
}

static void free_subscriptions(struct topic_subscription *subscriptions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(subscriptions[i].topic);
        free(subscriptions[i].filter);
    }
    free(subscriptions);
}

static void leave(struct membership *member)
{
    struct rocketmq_server *server = server_of(member->connection);
    struct client_group *group = member->group;
    server->membership_bytes -= member->bytes;
    list_remove(&member->in_group);
    HASH_DELETE(by_group, member->connection->memberships, member);
    free_subscriptions(member->subscriptions, member->subscription_count);
    free(member);
    announce_change(group);
    if (list_is_empty(&group->members)) {
        HASH_DELETE(by_key, server->groups, group);
        free(group);
    }
}

void groups_leave_all(struct rocketmq_connection *connection)
{
    TABLE_FOR_EACH (struct membership, each, connection->memberships, by_group)
        leave(each);
}

static int take_bytes(struct rocketmq_server *server, size_t old_bytes, size_t bytes, struct error *err)
{
    if (server->membership_bytes - old_bytes + bytes > MEMBERSHIP_BYTES_MAX)
        return error_set(err, ERR_LIMIT, "the subscriptions of all RocketMQ clients can take %d MiB",
                         MEMBERSHIP_BYTES_MAX >> 20);
    server->membership_bytes += bytes - old_bytes;
    return 0;
}

static int join(struct membership **result, struct rocketmq_connection *connection, enum side side,
                const char *name, const char *client_id, struct error *err)
{
    struct rocketmq_server *server = server_of(connection);
    size_t bytes = sizeof(struct membership) + sizeof(struct client_group);
    if (!text_is_printable(name, SUBSCRIPTION_NAME_MAX))
        return error_set(err, ERR_INVALID, "a group's name is 1 to %d bytes of text", SUBSCRIPTION_NAME_MAX);
    *result = find_own(connection, side, name);
    if (*result != NULL)
        return 0;
    if (HASH_CNT(by_group, connection->memberships) == MEMBERSHIPS_MAX)
        return error_set(err, ERR_LIMIT, "a connection can be in %d groups", MEMBERSHIPS_MAX);
    if (take_bytes(server, 0, bytes, err) != 0)
        return ERR_LIMIT;
    struct client_group *group = find_group(server, side, name);
    if (group == NULL) {
        group = NEW(struct client_group);
        snprintf(group->key, sizeof group->key, "%c%s", side, name);
        list_init(&group->members);
        TABLE_ADD(by_key, server->groups, group->key, strlen(group->key), group);
    }
    struct membership *member = *result = NEW(struct membership);
    *member = (struct membership){.group = group, .connection = connection, .bytes = bytes};
    TEXT_COPY(member->client_id, client_id);
    list_append(&group->members, &member->in_group);
    TABLE_ADD(by_group, connection->memberships, &member->group, sizeof(uintptr_t), member);
    announce_change(group);
    return 0;
}

int groups_add_producer(struct rocketmq_connection *connection, const char *group, struct error *err)
{
    struct membership *member;
    return join(&member, connection, SIDE_PRODUCER, group, "", err);
}

struct rocketmq_connection *groups_pick_producer(struct rocketmq_server *server, const char *name,
                                                 struct bytes xid)
{
    struct client_group *group = find_group(server, SIDE_PRODUCER, name);
    if (group == NULL)
        return NULL;
    LIST_FOR_ITEMS (struct membership, member, &group->members, in_group) {
        if (session_check_branch(&member->connection->client.session, xid, ERROR_IGNORED) == 0) {
            list_move_to_end(&group->members, &member->in_group);
            return member->connection;
        }
    }
    return NULL;
}

static int compare_topics(const void *a, const void *b)
{
    return strcmp(((const struct topic_subscription *)a)->topic,
                  ((const struct topic_subscription *)b)->topic);
}

const struct topic_subscription *groups_subscription(const struct rocketmq_connection *connection,
                                                     const char *group, const char *topic)
{
    const struct membership *member = find_own(connection, SIDE_CONSUMER, group);
    struct topic_subscription wanted = {.topic = (char *)topic};
    return member == NULL || member->subscription_count == 0
               ? NULL
               : bsearch(&wanted, member->subscriptions, member->subscription_count, sizeof wanted,
                         compare_topics);
}

static int translate(char **filter, const json_t *subscription, struct error *err)
{
    return filter_translate(filter, bytes_of_text(json_text_at(subscription, "expressionType", "")),
                            bytes_of_text(json_text_at(subscription, "subString", "*")), err);
}

/* A consumer without the right to its retry topic still works: it retries by itself. */
static int admit_topic(struct rocketmq_connection *connection, const char *group, const char *topic,
                       struct error *err)
{
    topic_name retry;
    struct stream *stream;
    if (!topic_of_group(retry, RETRY_PREFIX, group) || strcmp(topic, retry) != 0)
        return user_check(connection->client.session.user, RIGHT_READ,
                          (struct destination){KIND_STREAM, "", topic}, err);
    session_open_stream(&stream, &connection->client.session, RIGHT_READ, topic, 1, err);
    return 0;
}

static int add_consumer(struct rocketmq_connection *connection, const char *client_id, const json_t *consumer,
                        struct error *err)
{
    const char *group = json_text_at(consumer, "groupName", "");
    const json_t *given = json_object_get(consumer, "subscriptionDataSet");
    struct topic_subscription *all = memory_allocate(json_array_size(given) * sizeof *all);
    struct membership *member = NULL;
    size_t bytes = sizeof *member + sizeof(struct client_group);
    size_t count = 0;
    int rc = 0;
    while (rc == 0 && count < json_array_size(given)) {
        const json_t *one = json_array_get(given, count);
        struct topic_subscription *added = &all[count++];
        *added = (struct topic_subscription){
            .topic = memory_copy_text(json_text_at(one, "topic", "")),
            .is_broadcast = strcmp(json_text_at(consumer, "messageModel", ""), "BROADCASTING") == 0};
        rc = request_json_number(one, "subVersion", &added->version)
                 ? admit_topic(connection, group, added->topic, err)
                 : error_set(err, ERR_INVALID, "subVersion must be a whole number");
        rc = rc != 0 ? rc : translate(&added->filter, one, err);
        bytes += rc == 0 ? sizeof *added + strlen(added->topic) + strlen(added->filter) : 0;
    }
    rc = rc != 0 ? rc : join(&member, connection, SIDE_CONSUMER, group, client_id, err);
    rc = rc != 0 ? rc : take_bytes(server_of(connection), member->bytes, bytes, err);
    if (rc != 0) {
        free_subscriptions(all, count);
        return rc;
    }
    if (strcmp(connection->departed, group) == 0)
        connection->departed[0] = '\0';
    qsort(all, count, sizeof *all, compare_topics);
    free_subscriptions(member->subscriptions, member->subscription_count);
    member->subscriptions = all;
    member->subscription_count = count;
    member->bytes = bytes;
    return 0;
}

/* One group's fault keeps the client from none of the others. */
enum rocketmq_result rocketmq_on_heartbeat(struct rocketmq_connection *connection,
                                           const struct rocketmq_frame *request, struct error *err)
{
    json_t *body;
    if (request_json(request, &body, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    const char *client_id = json_text_at(body, "clientID", "");
    const json_t *producers = json_object_get(body, "producerDataSet");
    const json_t *consumers = json_object_get(body, "consumerDataSet");
    bool has_id = text_is_printable(client_id, SUBSCRIPTION_NAME_MAX);
    int rc = has_id
                 ? 0
                 : error_set(err, ERR_INVALID, "a client id is 1 to %d bytes of text", SUBSCRIPTION_NAME_MAX);
    for (size_t i = 0; has_id && i < MINIMUM(json_array_size(consumers), (size_t)MEMBERSHIPS_MAX + 1); i++) {
        struct error failure;
        int one = add_consumer(connection, client_id, json_array_get(consumers, i), &failure);
        rc = one != 0 ? error_set(err, one, "%s", failure.text) : rc;
    }
    for (size_t i = 0; has_id && i < MINIMUM(json_array_size(producers), (size_t)MEMBERSHIPS_MAX + 1); i++) {
        int one =
            groups_add_producer(connection, json_text_at(json_array_get(producers, i), "groupName", ""), err);
        rc = one != 0 ? one : rc;
    }
    json_decref(body);
    return rocketmq_result_of(rc);
}

/* A 5.x client unlocks its queues first, but one of its timers renews the locks until it has shut down. */
static void unregister(struct rocketmq_connection *connection, enum side side, const char *group)
{
    struct membership *member = find_own(connection, side, group);
    if (member == NULL)
        return;
    if (side == SIDE_CONSUMER)
        TEXT_COPY(connection->departed, group);
    for (size_t i = 0; i < member->subscription_count; i++)
        unlock_topic(connection, member->subscriptions[i].topic, group, member->client_id);
    leave(member);
}

enum rocketmq_result rocketmq_on_unregister(struct rocketmq_connection *connection,
                                            const struct rocketmq_frame *request, struct error *err)
{
    (void)err;
    group_name group;
    if (rocketmq_text(request, "producerGroup", group, sizeof group))
        unregister(connection, SIDE_PRODUCER, group);
    if (rocketmq_text(request, "consumerGroup", group, sizeof group))
        unregister(connection, SIDE_CONSUMER, group);
    return ROCKETMQ_OK;
}

/* A client that is missing from the list drops its queues, and after an error it keeps them. So one that has
 * yet to send this master a heartbeat gets the error. */
enum rocketmq_result rocketmq_on_list_consumers(struct rocketmq_connection *connection,
                                                const struct rocketmq_frame *request, struct error *err)
{
    group_name group;
    if (request_text(request, "consumerGroup", group, sizeof group, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    const struct membership *own = find_own(connection, SIDE_CONSUMER, group);
    if (own == NULL)
        return error_set(err, ROCKETMQ_ERROR, "no heartbeat has come for the group %s on this connection",
                         group);
    json_t *seen = json_object(); /* a client that has reconnected may have two connections */
    json_t *ids = json_array();
    LIST_FOR_ITEMS (struct membership, member, &own->group->members, in_group) {
        const char *id = member->client_id;
        if (json_object_get(seen, id) == NULL)
            json_array_append_new(ids, json_string(id));
        json_object_set_new(seen, id, json_true());
    }
    json_decref(seen);
    struct chain body = {0};
    rocketmq_add_json(&body, json_pack("{so}", "consumerIdList", ids));
    return rocketmq_answer(connection, request->head, ROCKETMQ_OK, (struct rocketmq_output){.body = &body});
}

enum rocketmq_result rocketmq_on_check_filter(struct rocketmq_connection *connection,
                                              const struct rocketmq_frame *request, struct error *err)
{
    (void)connection;
    json_t *body;
    char *filter = NULL;
    struct selector *selector = NULL;
    if (request_json(request, &body, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    int rc = translate(&filter, json_object_get(body, "subscriptionData"), err);
    rc = rc != 0 ? rc : filter_compile(&selector, filter, err);
    selector_free(selector);
    free(filter);
    json_decref(body);
    return rocketmq_result_of(rc);
}
