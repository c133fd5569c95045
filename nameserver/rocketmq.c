#include "nameserver/rocketmq.h"

#include "common/json.h"
#include "nameserver/catalog.h"
#include "proto/rocketmq.h"

enum {
    GET_ROUTE = 105,
    MAY_READ = 4,
    MAY_WRITE = 2,
    MAY_INHERIT = 1,

    CLIENTS_MAX = 16384, /* past it the one that has been silent longest is closed */
    REQUEST_SIZE_MAX = 8 * 1024,
    UNSENT_MAX = 64 * 1024, /* past this a connection's requests wait */
    IDLE_MS = 120000,
    LEARNING_MS = 15000, /* after the start, in which a group may yet send its catalog */
};

struct client {
    struct list node;
    struct rocketmq_routes *routes;
    struct conn *conn;
    uint64_t heard_ms;
};

static void client_close(struct client *client)
{
    client->routes->count--;
    list_remove(&client->node);
    conn_close(client->conn);
    free(client);
}

/* A group between two masters keeps its last address. Without its queues, a producer that picks one by a key
 * would pick another, and the key's messages would lose their order. */
static void add_holder(json_t *route, struct holder holder, int more_rights)
{
    const struct group *group = holder.group;
    char text[ADDRESS_TEXT_MAX];
    if (group->rocketmq.port == 0)
        return;
    json_array_append_new(json_object_get(route, "brokerDatas"),
                          json_pack("{ss ss s{so}}", "cluster", "TandemQ", "brokerName", group->name,
                                    "brokerAddrs", "0",
                                    json_of_text(address_format(text, &group->rocketmq))));
    json_array_append_new(json_object_get(route, "queueDatas"),
                          json_pack("{ss si si si si}", "brokerName", group->name, "readQueueNums",
                                    (int)holder.partitions, "writeQueueNums", (int)holder.partitions, "perm",
                                    MAY_READ | (group->status.is_draining ? 0 : MAY_WRITE) | more_rights,
                                    "topicSysFlag", 0));
}

static json_t *find_route(const struct groups *groups, const char *topic)
{
    struct holder holders[GROUPS_MAX];
    json_t *route = json_pack("{s[] s[] s{}}", "brokerDatas", "queueDatas", "filterServerTable");
    bool is_default = strcmp(topic, ROCKETMQ_DEFAULT_TOPIC) == 0;
    for (size_t i = 0; is_default && i < groups->listed_count; i++)
        if (!groups->listed[i]->status.is_draining)
            add_holder(route, (struct holder){groups->listed[i], ROCKETMQ_DEFAULT_QUEUES}, MAY_INHERIT);
    size_t count = is_default ? 0 : catalog_holders(groups, CLUSTER__KIND__STREAM, topic, holders);
    for (size_t i = 0; i < count; i++)
        add_holder(route, holders[i], 0);
    return route;
}

/* After an error a client keeps the route that it has, which is better than a part of one. */
static bool is_learning(const struct rocketmq_routes *routes)
{
    for (size_t i = 0; routes->awake_ms < LEARNING_MS && i < routes->groups->listed_count; i++)
        if (!routes->groups->listed[i]->status.has_catalog)
            return true;
    return false;
}

static enum rocketmq_result look_up(const struct rocketmq_routes *routes,
                                    const struct rocketmq_frame *request, struct chain *body,
                                    struct error *err)
{
    char topic[ROCKETMQ_TOPIC_MAX + 1];
    if (request->head.code != GET_ROUTE)
        return error_set(err, ROCKETMQ_UNKNOWN_REQUEST, "request type %d is not supported",
                         request->head.code);
    if (!rocketmq_text(request, "topic", topic, sizeof topic))
        return error_set(err, ROCKETMQ_NO_TOPIC, "a topic is 1 to %d bytes of text", ROCKETMQ_TOPIC_MAX);
    if (is_learning(routes))
        return error_set(err, ROCKETMQ_ERROR, "the name server has just started, and lacks a group's topics");
    json_t *route = find_route(routes->groups, topic);
    if (json_array_size(json_object_get(route, "queueDatas")) == 0) {
        json_decref(route);
        return error_set(err, ROCKETMQ_NO_TOPIC, "no group with a RocketMQ port has the topic %s", topic);
    }
    rocketmq_add_json(body, route);
    return ROCKETMQ_OK;
}

static void answer(struct client *client, const struct rocketmq_frame *request)
{
    struct chain body = {0};
    struct error err;
    client->heard_ms = client->routes->awake_ms;
    list_move_to_end(&client->routes->clients, &client->node);
    if (request->head.flags & (ROCKETMQ_IS_RESPONSE | ROCKETMQ_IS_ONE_WAY))
        return;
    enum rocketmq_result result = look_up(client->routes, request, &body, &err);
    rocketmq_write(conn_output(client->conn),
                   &(struct rocketmq_output){rocketmq_response_to(request->head, result),
                                             result != ROCKETMQ_OK ? err.text : NULL, .body = &body});
}

static size_t on_data(void *arg, struct bytes data)
{
    struct client *client = arg;
    struct rocketmq_frame frame;
    struct error err;
    size_t used = 0;
    int rc = 0;
    while (rc == 0 && conn_unsent(client->conn) <= UNSENT_MAX) {
        rc =
            rocketmq_read(&frame, (struct bytes){data.data + used, data.size - used}, REQUEST_SIZE_MAX, &err);
        if (rc == 0)
            answer(client, &frame);
        used += rc == 0 ? frame.size : 0;
        rocketmq_release(&frame);
    }
    if (rc == 0) {
        conn_pause(client->conn);
    } else if (rc != ERR_BUSY) {
        if (log_limit_allows(&client->routes->complaints, loop_now_ms(client->routes->loop)))
            log_warning("closing the connection from %s: %s", conn_peer(client->conn), err.text);
        client_close(client);
    }
    return used;
}

static void on_sent(void *client)
{
    conn_resume(((struct client *)client)->conn);
}

static void on_end(void *client, const char *reason)
{
    (void)reason;
    client_close(client);
}

void rocketmq_routes_add(struct rocketmq_routes *routes, struct conn *conn)
{
    static const struct conn_handler handler = {on_data, on_sent, on_end};
    struct client *client = NEW(struct client);
    if (routes->count == CLIENTS_MAX)
        client_close(CONTAINER_OF(routes->clients.next, struct client, node));
    *client = (struct client){.routes = routes, .conn = conn, .heard_ms = routes->awake_ms};
    routes->count++;
    list_append(&routes->clients, &client->node);
    conn_hand_over(conn, &handler, client);
}

void rocketmq_routes_tick(struct rocketmq_routes *routes, uint64_t elapsed_ms)
{
    routes->awake_ms += elapsed_ms;
    LIST_FOR_ITEMS (struct client, client, &routes->clients, node) {
        if (routes->awake_ms - client->heard_ms < IDLE_MS)
            break;
        client_close(client);
    }
}

void rocketmq_routes_init(struct rocketmq_routes *routes, struct loop *loop, const struct groups *groups)
{
    *routes = (struct rocketmq_routes){.loop = loop, .groups = groups};
    list_init(&routes->clients);
}

void rocketmq_routes_close(struct rocketmq_routes *routes)
{
    LIST_FOR_ITEMS (struct client, each, &routes->clients, node)
        client_close(each);
}
