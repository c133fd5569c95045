#include "nameserver/nameserver.h"

#include "common/log.h"
#include "nameserver/catalog.h"
#include "nameserver/redirect.h"
#include "nameserver/rocketmq.h"
#include "nameserver/watch.h"
#include "proto/channel.h"
#include "proto/openwire.h"
#include "proto/pack.h"

#include <inttypes.h>

enum {
    CONNECTIONS_MAX = 16384,
    SWEEP_MS = 100,
    GREETING_DEADLINE_MS = 10000,
    IDLE_MS = 60000,  /* for a connection that has not registered */
    SURPLUS_MS = 200, /* for a watcher that there is no room for */
    TTL_MAX_MS = 3600000,
    REQUEST_SIZE_MAX = 8 * 1024 + FRAME_PREFIX_SIZE,
    ROCKETMQ_ENCODING_AT = 4, /* behind the length: 0 for JSON, 1 for binary */
    UNSENT_MAX = 64 * 1024,   /* past this a connection's requests wait */
};

struct nameserver {
    struct loop *loop;
    const struct cluster_secrets *secrets;
    struct groups groups;
    struct redirects redirects;
    struct rocketmq_routes rocketmq;
    struct watches watches;
    struct listener *listener;
    struct timer *sweep;
    struct list connections;
    size_t connection_count;
    uint64_t awake_ms; /* counts only time in which we ran, so that a pause of our own expires nobody */
    struct log_limit complaints;
    void (*adopt_http)(void *arg, struct conn *conn);
    void *http_arg;
};

/* A connection from a broker or a client. */
struct connection {
    struct list node;
    struct nameserver *server;
    struct conn *conn;
    struct channel *channel; /* NULL until its first bytes have shown its protocol */
    uint64_t expires_ms;
    Cluster__Broker *broker; /* what it has registered */
    uint64_t upload;
    struct watcher *watcher;
};

static void withdraw(struct connection *connection, const char *reason)
{
    if (connection->broker == NULL)
        return;
    if (reason != NULL)
        log_info("broker %s of group %s is gone: %s", connection->broker->name, connection->broker->group,
                 reason);
    struct groups *groups = &connection->server->groups;
    groups_remove_broker(groups, connection->broker);
    groups_review(groups, groups_find(groups, connection->broker->group));
    cluster__broker__free_unpacked(connection->broker, NULL);
    connection->broker = NULL;
}

static void connection_free(struct connection *connection)
{
    list_remove(&connection->node);
    connection->server->connection_count--;
    free(connection);
}

static void connection_close(struct connection *connection, const char *reason)
{
    withdraw(connection, reason);
    watcher_free(connection->watcher);
    if (connection->channel != NULL)
        channel_close(connection->channel);
    else
        conn_close(connection->conn);
    connection_free(connection);
}

/* A broker that has reconnected must not be listed twice. */
static void close_predecessor(struct connection *connection, const Cluster__Broker *broker)
{
    LIST_FOR_ITEMS (struct connection, other, &connection->server->connections, node)
        if (other->broker != NULL && other->broker->store_id == broker->store_id &&
            strcmp(other->broker->replication_address, broker->replication_address) == 0)
            connection_close(other, NULL);
}

/* The group is reviewed only afterwards, so that watchers never see it without this broker. */
static int replace_broker(struct connection *connection, const Cluster__Broker *broker, struct error *err)
{
    struct groups *groups = &connection->server->groups;
    struct blob *packed = pack_to_blob(broker);
    Cluster__Broker *copy = cluster__broker__unpack(NULL, packed->size, packed->data);
    blob_unref(packed);
    ASSERT(copy != NULL);
    if (connection->broker != NULL && strcmp(connection->broker->group, broker->group) != 0)
        withdraw(connection, NULL);
    if (connection->broker != NULL) {
        groups_remove_broker(groups, connection->broker);
        cluster__broker__free_unpacked(connection->broker, NULL);
    }
    int rc = groups_add_broker(groups, copy, err);
    connection->broker = rc == 0 ? copy : NULL;
    if (rc != 0)
        cluster__broker__free_unpacked(copy, NULL);
    groups_review(groups, groups_find(groups, broker->group));
    return rc;
}

static void answer_registration(struct connection *connection, bool wants_peers)
{
    const struct groups *groups = &connection->server->groups;
    const struct group *group = groups_find(groups, connection->broker->group);
    Cluster__Member members[BROKERS_PER_GROUP_MAX];
    Cluster__Member *peers[BROKERS_PER_GROUP_MAX];
    Cluster__Registered answer = CLUSTER__REGISTERED__INIT;
    answer.store_id = groups->store_id;
    answer.record_version = group->acceptor.record.version;
    answer.record_epoch = group->acceptor.record.epoch;
    answer.latest_founded_ms = groups->latest_founded_ms;
    answer.peers = peers;
    for (size_t i = 0; wants_peers && i < group->broker_count; i++) {
        const Cluster__Broker *other = group->brokers[i];
        if (other->store_id == connection->broker->store_id)
            continue;
        Cluster__Member *peer = peers[answer.n_peers++] = &members[i];
        cluster__member__init(peer);
        peer->store_id = other->store_id;
        peer->name = other->name;
        peer->replication_address = other->replication_address;
        answer.peer_has_data |= other->has_data;
    }
    channel_send(connection->channel, CLUSTER__TYPE__REGISTERED, &answer, NULL);
}

static int on_register(struct connection *connection, const Cluster__Register *request, struct error *err)
{
    struct nameserver *server = connection->server;
    const Cluster__Broker *broker = request->broker;
    struct member member;
    if (broker == NULL || request->ttl_ms == 0 || request->ttl_ms > TTL_MAX_MS)
        return error_set(err, ERR_INVALID,
                         "a registration lacks a broker, or a time to live of at most an hour");
    int rc = member_decode(&member, broker->store_id, broker->name, broker->replication_address, err);
    if (rc == 0)
        rc = groups_mirror(&server->groups, broker, err);
    if (rc == 0)
        rc = groups_learn_adoption(&server->groups, broker, err);
    if (rc == ERR_IO)
        loop_abort(server->loop, err, false);
    if (rc != 0)
        return rc;
    if (connection->broker == NULL)
        close_predecessor(connection, broker);
    bool is_news = connection->broker == NULL || strcmp(connection->broker->state, broker->state) != 0;
    rc = replace_broker(connection, broker, err);
    if (rc != 0)
        return rc;
    connection->expires_ms = server->awake_ms + request->ttl_ms;
    if (is_news && log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
        log_info("broker %s of group %s: %s, epoch %" PRIu64, broker->name, broker->group, broker->state,
                 broker->epoch);
    answer_registration(connection, request->wants_peers);
    redirects_retry(&server->redirects);
    return 0;
}

static int refuse_registration(struct connection *connection, struct error *err)
{
    Cluster__Registered answer = CLUSTER__REGISTERED__INIT;
    answer.refusal = err->text;
    channel_send(connection->channel, CLUSTER__TYPE__REGISTERED, &answer, NULL);
    return ERR_INVALID;
}

struct group_wire {
    Cluster__Group group;
    struct group_record_wire record;
};

static int on_query(struct connection *connection, const Cluster__Query *query, struct error *err)
{
    const struct groups *groups = &connection->server->groups;
    if (query->destination != NULL && catalog_check(query->destination, err) != 0)
        return ERR_INVALID;
    struct holder found[GROUPS_MAX];
    Cluster__Group *list[GROUPS_MAX];
    Cluster__Routes answer = CLUSTER__ROUTES__INIT;
    answer.store_id = groups->store_id;
    answer.n_groups =
        catalog_select(groups, query->group[0] != '\0' ? query->group : NULL, query->destination, found);
    answer.groups = list;
    struct group_wire *wires = memory_allocate(answer.n_groups * sizeof *wires);
    for (size_t i = 0; i < answer.n_groups; i++) {
        const struct group *group = found[i].group;
        Cluster__Group *wire = list[i] = &wires[i].group;
        cluster__group__init(wire);
        wire->name = (char *)group->name;
        wire->n_brokers = group->broker_count;
        wire->brokers = (Cluster__Broker **)group->brokers;
        wire->record = group_record_encode(&group->acceptor.record, &wires[i].record);
        wire->is_default = group == groups_default(groups);
        wire->draining = group->status.is_draining;
        wire->partitions = found[i].partitions;
    }
    channel_send(connection->channel, CLUSTER__TYPE__ROUTES, &answer, NULL);
    free(wires);
    return 0;
}

static int on_catalog(struct connection *connection, const Cluster__Catalog *request, struct error *err)
{
    struct nameserver *server = connection->server;
    if (connection->broker == NULL)
        return error_set(err, ERR_INVALID, "a catalog came before a registration");
    int rc = catalog_apply(&server->groups, connection->broker, &connection->upload, request, err);
    /* The connection also carries votes, so a full catalog must not end it. */
    if (rc == ERR_LIMIT && log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
        log_warning("%s", err->text);
    if (rc != 0 && rc != ERR_LIMIT)
        return rc;
    Cluster__Cataloged answer = CLUSTER__CATALOGED__INIT;
    channel_send(connection->channel, CLUSTER__TYPE__CATALOGED, &answer, NULL);
    return 0;
}

static int on_watch(struct connection *connection, const Cluster__Watch *request, struct error *err)
{
    struct nameserver *server = connection->server;
    int rc = watches_apply(&server->watches, &connection->watcher, connection->channel, request, err);
    if (!watcher_is_surplus(connection->watcher))
        return rc;
    connection->expires_ms = MINIMUM(connection->expires_ms, server->awake_ms + SURPLUS_MS);
    if (log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
        log_warning("routes are not pushed to %s: the limits are %zu clients and %d routes",
                    conn_peer(channel_conn(connection->channel)), server->watches.watcher_limit, WATCHES_MAX);
    return rc;
}

/* `record` is NULL for a Prepare. */
static int vote(struct connection *connection, const char *group_name, Cluster__Ballot *wire_ballot,
                const struct group_record *record, struct error *err)
{
    struct nameserver *server = connection->server;
    struct ballot ballot = ballot_decode(wire_ballot);
    struct group *group;
    if (ballot.counter == 0 || ballot.counter > BALLOT_COUNTER_MAX)
        return error_set(err, ERR_INVALID, "a ballot is missing or out of range");
    int rc = groups_get(&server->groups, group_name, &group, err);
    if (rc != 0)
        return rc;
    Cluster__Vote answer = CLUSTER__VOTE__INIT;
    answer.granted = record != NULL ? acceptor_accept(&group->acceptor, ballot, record)
                                    : acceptor_prepare(&group->acceptor, ballot);
    /* After a failed sync we cannot tell what the disk holds, so we must not answer from memory. */
    rc = answer.granted ? groups_save(&server->groups, group, err) : 0;
    if (rc == ERR_IO)
        loop_abort(server->loop, err, false);
    if (rc != 0)
        return rc;
    struct acceptor_wire wire;
    answer.store_id = server->groups.store_id;
    answer.ballot = wire_ballot;
    answer.for_accept = record != NULL;
    answer.acceptor = acceptor_encode(&group->acceptor, &wire);
    answer.n_brokers = record != NULL ? 0 : group->broker_count;
    answer.brokers = group->brokers;
    channel_send(connection->channel, CLUSTER__TYPE__VOTE, &answer, NULL);
    groups_review(&server->groups, group);
    return 0;
}

static int on_accept(struct connection *connection, const Cluster__Accept *request, struct error *err)
{
    struct group_record record;
    if (request->record == NULL)
        return error_set(err, ERR_INVALID, "an Accept lacks its record");
    int rc = group_record_decode(&record, request->record, err);
    return rc != 0 ? rc : vote(connection, request->group, request->ballot, &record, err);
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct connection *connection = arg;
    const Cluster__Prepare *prepare = frame->header;
    if (conn_unsent(channel_conn(connection->channel)) > UNSENT_MAX)
        return ERR_BUSY;
    bool is_public = frame->type == CLUSTER__TYPE__QUERY || frame->type == CLUSTER__TYPE__WATCH;
    if (!is_public && channel_check_proof(connection->channel, err) != 0)
        return ERR_DENIED;
    if (connection->broker == NULL && !watcher_is_surplus(connection->watcher))
        connection->expires_ms = connection->server->awake_ms + IDLE_MS;
    switch (frame->type) {
    case CLUSTER__TYPE__REGISTER:
        return on_register(connection, frame->header, err) != 0 ? refuse_registration(connection, err) : 0;
    case CLUSTER__TYPE__UNREGISTER:
        withdraw(connection, "it unregistered");
        return 0;
    case CLUSTER__TYPE__QUERY:
        return on_query(connection, frame->header, err);
    case CLUSTER__TYPE__CATALOG:
        return on_catalog(connection, frame->header, err);
    case CLUSTER__TYPE__WATCH:
        return on_watch(connection, frame->header, err);
    case CLUSTER__TYPE__PREPARE:
        return vote(connection, prepare->group, prepare->ballot, NULL, err);
    case CLUSTER__TYPE__ACCEPT:
        return on_accept(connection, frame->header, err);
    default:
        return error_set(err, ERR_INVALID, "frame type %u is not a request", frame->type);
    }
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    struct connection *connection = arg;
    struct nameserver *server = connection->server;
    if (is_malformed && log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
        log_warning("closing the connection from %s: %s", conn_peer(channel_conn(connection->channel)),
                    reason);
    connection_close(connection, reason);
}

static void on_lull(void *arg, size_t needed)
{
    if (needed > REQUEST_SIZE_MAX)
        on_end(arg, true, "a frame claims more bytes than any request has");
}

static void on_sent(void *arg)
{
    struct connection *connection = arg;
    conn_resume(channel_conn(connection->channel));
    watcher_resume(connection->watcher);
}

/* OpenWire's greeting passes this too, but read as RocketMQ its header would be longer than its frame. */
static bool may_be_rocketmq(struct bytes data)
{
    return data.data[0] == 0 && (data.size <= ROCKETMQ_ENCODING_AT || data.data[ROCKETMQ_ENCODING_AT] <= 1);
}

static size_t on_first_bytes(void *arg, struct bytes data)
{
    static const struct channel_handler handler = {on_frame, on_lull, on_sent, on_end};
    struct connection *connection = arg;
    struct nameserver *server = connection->server;
    if (data.data[0] >= 'A' && data.data[0] <= 'Z' && server->adopt_http != NULL) {
        server->adopt_http(server->http_arg, connection->conn);
        connection_free(connection);
    } else if (openwire_may_be_greeting(data)) {
        if (data.size < OPENWIRE_GREETING_PREFIX_SIZE)
            return 0;
        redirects_add(&server->redirects, connection->conn);
        connection_free(connection);
    } else if (may_be_rocketmq(data)) {
        if (data.size <= ROCKETMQ_ENCODING_AT)
            return 0;
        rocketmq_routes_add(&server->rocketmq, connection->conn);
        connection_free(connection);
    } else {
        connection->channel =
            channel_adopt(server->loop, connection->conn, &cluster_protocol, &handler, connection);
        channel_expect_proof(connection->channel, server->secrets);
    }
    return 0;
}

static void on_early_end(void *arg, const char *reason)
{
    connection_close(arg, reason);
}

static void on_connection(void *arg, struct socket *socket)
{
    static const struct conn_handler handler = {on_first_bytes, NULL, on_early_end};
    struct nameserver *server = arg;
    if (nameserver_connections(server) >= CONNECTIONS_MAX) {
        if (log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
            log_warning("refusing %s: the limit is %d connections", socket_peer(socket), CONNECTIONS_MAX);
        socket_close(socket);
        return;
    }
    struct connection *connection = NEW(struct connection);
    connection->server = server;
    connection->expires_ms = server->awake_ms + GREETING_DEADLINE_MS;
    connection->conn = conn_new(server->loop, socket, &handler, connection);
    list_append(&server->connections, &connection->node);
    server->connection_count++;
}

static void sweep(void *arg)
{
    struct nameserver *server = arg;
    server->awake_ms += SWEEP_MS;
    LIST_FOR_ITEMS (struct connection, connection, &server->connections, node)
        if (server->awake_ms > connection->expires_ms)
            connection_close(connection, "its registration expired");
    redirects_tick(&server->redirects, SWEEP_MS);
    rocketmq_routes_tick(&server->rocketmq, SWEEP_MS);
    timer_start(server->sweep, SWEEP_MS);
}

int nameserver_open(struct nameserver **result, struct loop *loop, const struct address *address,
                    const char *folder, const struct cluster_secrets *secrets, struct error *err)
{
    struct nameserver *server = NEW(struct nameserver);
    server->loop = loop;
    server->secrets = secrets;
    list_init(&server->connections);
    redirects_init(&server->redirects, loop, &server->groups);
    rocketmq_routes_init(&server->rocketmq, loop, &server->groups);
    int rc = groups_open(&server->groups, loop, folder, err);
    if (rc != 0) {
        free(server);
        return rc;
    }
    watches_init(&server->watches, loop, &server->groups);
    rc = listener_open(&server->listener, loop, address, on_connection, server, err);
    if (rc != 0) {
        nameserver_close(server);
        return rc;
    }
    server->sweep = timer_new(loop, sweep, server);
    timer_start(server->sweep, SWEEP_MS);
    char text[ADDRESS_TEXT_MAX];
    log_info("name server %016" PRIx64 " is listening on %s", server->groups.store_id,
             address_format(text, address));
    *result = server;
    return 0;
}

void nameserver_configure(struct nameserver *server, const char *default_group, uint64_t descriptor_limit)
{
    TEXT_COPY(server->groups.default_name, default_group);
    server->watches.watcher_limit = MINIMUM(descriptor_limit / 2, (uint64_t)WATCHERS_MAX);
}

void nameserver_pass_on_http(struct nameserver *server, void (*adopt)(void *arg, struct conn *conn),
                             void *arg)
{
    server->adopt_http = adopt;
    server->http_arg = arg;
}

const struct groups *nameserver_groups(const struct nameserver *server)
{
    return &server->groups;
}

size_t nameserver_connections(const struct nameserver *server)
{
    return server->connection_count + server->redirects.count;
}

void nameserver_close(struct nameserver *server)
{
    rocketmq_routes_close(&server->rocketmq);
    redirects_close(&server->redirects);
    LIST_FOR_ITEMS (struct connection, each, &server->connections, node)
        connection_close(each, NULL);
    watches_close(&server->watches);
    timer_free(server->sweep);
    listener_close(server->listener);
    groups_close(&server->groups);
    free(server);
}
