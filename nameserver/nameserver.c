#include "nameserver/nameserver.h"

#include "common/log.h"
#include "nameserver/groups.h"
#include "nameserver/redirect.h"
#include "proto/channel.h"
#include "proto/openwire.h"
#include "proto/pack.h"

#include <inttypes.h>

enum {
    VISITORS_MAX = 16384,
    SWEEP_MS = 100,
    GREETING_DEADLINE_MS = 10000,
    IDLE_MS = 60000, /* for a connection that has not registered */
    TTL_MAX_MS = 3600000,
    REQUEST_SIZE_MAX = 8 * 1024 + FRAME_PREFIX_SIZE,
    UNSENT_MAX = 64 * 1024, /* past this a connection's requests wait */
};

struct nameserver {
    struct loop *loop;
    const struct cluster_secrets *secrets;
    struct groups groups;
    struct redirects redirects;
    struct listener *listener;
    struct timer *sweep;
    struct list visitors;
    size_t visitor_count;
    uint64_t awake_ms; /* counts only time in which we ran, so that a pause of our own expires nobody */
    struct log_limit complaints;
    void (*adopt_http)(void *arg, struct conn *conn);
    void *http_arg;
};

/* A connection from a broker or a client. */
struct visitor {
    struct list node;
    struct nameserver *server;
    struct conn *conn;
    struct channel *channel; /* NULL until its first bytes have shown its protocol */
    uint64_t expires_ms;
    Cluster__Broker *broker; /* what it has registered */
};

static void withdraw(struct visitor *visitor, const char *reason)
{
    if (visitor->broker == NULL)
        return;
    if (reason != NULL)
        log_info("broker %s of group %s is gone: %s", visitor->broker->name, visitor->broker->group, reason);
    groups_remove_broker(&visitor->server->groups, visitor->broker);
    cluster__broker__free_unpacked(visitor->broker, NULL);
    visitor->broker = NULL;
}

static void visitor_free(struct visitor *visitor)
{
    list_remove(&visitor->node);
    visitor->server->visitor_count--;
    free(visitor);
}

static void visitor_close(struct visitor *visitor, const char *reason)
{
    withdraw(visitor, reason);
    if (visitor->channel != NULL)
        channel_close(visitor->channel);
    else
        conn_close(visitor->conn);
    visitor_free(visitor);
}

/* A broker that has reconnected must not be listed twice. */
static void close_predecessor(struct visitor *visitor, const Cluster__Broker *broker)
{
    LIST_FOR_EACH (node, &visitor->server->visitors) {
        struct visitor *other = CONTAINER_OF(node, struct visitor, node);
        if (other->broker != NULL && other->broker->store_id == broker->store_id &&
            strcmp(other->broker->replication_address, broker->replication_address) == 0)
            visitor_close(other, NULL);
    }
}

static int on_register(struct visitor *visitor, const Cluster__Register *request, struct error *err)
{
    struct nameserver *server = visitor->server;
    const Cluster__Broker *broker = request->broker;
    struct member member;
    if (broker == NULL || request->ttl_ms == 0 || request->ttl_ms > TTL_MAX_MS)
        return error_set(err, ERR_INVALID,
                         "a registration lacks a broker, or a time to live of at most an hour");
    int rc = member_decode(&member, broker->store_id, broker->name, broker->replication_address, err);
    if (rc != 0)
        return rc;
    if (visitor->broker == NULL)
        close_predecessor(visitor, broker);
    bool is_news = visitor->broker == NULL || strcmp(visitor->broker->state, broker->state) != 0;
    withdraw(visitor, NULL);
    struct blob *packed = pack_to_blob(broker);
    Cluster__Broker *copy = cluster__broker__unpack(NULL, packed->size, packed->data);
    blob_unref(packed);
    ASSERT(copy != NULL);
    rc = groups_add_broker(&server->groups, copy, err);
    if (rc != 0) {
        cluster__broker__free_unpacked(copy, NULL);
        return rc;
    }
    visitor->broker = copy;
    visitor->expires_ms = server->awake_ms + request->ttl_ms;
    if (is_news && log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
        log_info("broker %s of group %s: %s, epoch %" PRIu64, broker->name, broker->group, broker->state,
                 broker->epoch);
    Cluster__Registered answer = CLUSTER__REGISTERED__INIT;
    answer.store_id = server->groups.store_id;
    answer.record_version = groups_find(&server->groups, broker->group)->acceptor.record.version;
    channel_send(visitor->channel, CLUSTER__TYPE__REGISTERED, &answer, NULL);
    redirects_retry(&server->redirects);
    return 0;
}

static void on_query(struct visitor *visitor, const Cluster__Query *query)
{
    struct groups *groups = &visitor->server->groups;
    bool all = query->group[0] == '\0';
    size_t most = all ? HASH_CNT(by_name, groups->table) : 1;
    struct route {
        Cluster__Group group;
        struct group_record_wire record;
    } *routes = memory_allocate(most * sizeof *routes);
    Cluster__Routes answer = CLUSTER__ROUTES__INIT;
    answer.store_id = groups->store_id;
    answer.groups = memory_allocate(most * sizeof(void *));
    struct group *group = all ? groups->table : groups_find(groups, query->group);
    for (; group != NULL; group = all ? group->by_name.next : NULL) {
        if (!group_is_known(group))
            continue;
        struct route *route = &routes[answer.n_groups];
        cluster__group__init(&route->group);
        route->group.name = group->name;
        route->group.n_brokers = group->broker_count;
        route->group.brokers = group->brokers;
        route->group.record = group_record_encode(&group->acceptor.record, &route->record);
        answer.groups[answer.n_groups++] = &route->group;
    }
    channel_send(visitor->channel, CLUSTER__TYPE__ROUTES, &answer, NULL);
    free(answer.groups);
    free(routes);
}

/* `record` is NULL for a Prepare. */
static int vote(struct visitor *visitor, const char *group_name, Cluster__Ballot *wire_ballot,
                const struct group_record *record, struct error *err)
{
    struct nameserver *server = visitor->server;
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
    if (answer.granted && groups_save(&server->groups, group, err) != 0)
        loop_abort(server->loop, err, false);
    struct acceptor_wire wire;
    answer.store_id = server->groups.store_id;
    answer.ballot = wire_ballot;
    answer.for_accept = record != NULL;
    answer.acceptor = acceptor_encode(&group->acceptor, &wire);
    answer.n_brokers = record != NULL ? 0 : group->broker_count;
    answer.brokers = group->brokers;
    channel_send(visitor->channel, CLUSTER__TYPE__VOTE, &answer, NULL);
    return 0;
}

static int on_accept(struct visitor *visitor, const Cluster__Accept *request, struct error *err)
{
    struct group_record record;
    if (request->record == NULL)
        return error_set(err, ERR_INVALID, "an Accept lacks its record");
    int rc = group_record_decode(&record, request->record, err);
    return rc != 0 ? rc : vote(visitor, request->group, request->ballot, &record, err);
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct visitor *visitor = arg;
    const Cluster__Prepare *prepare = frame->header;
    if (conn_unsent(channel_conn(visitor->channel)) > UNSENT_MAX)
        return ERR_BUSY;
    if (frame->type != CLUSTER__TYPE__QUERY && channel_check_proof(visitor->channel, err) != 0)
        return ERR_DENIED;
    if (visitor->broker == NULL)
        visitor->expires_ms = visitor->server->awake_ms + IDLE_MS;
    switch (frame->type) {
    case CLUSTER__TYPE__REGISTER:
        return on_register(visitor, frame->header, err);
    case CLUSTER__TYPE__UNREGISTER:
        withdraw(visitor, "it unregistered");
        return 0;
    case CLUSTER__TYPE__QUERY:
        on_query(visitor, frame->header);
        return 0;
    case CLUSTER__TYPE__PREPARE:
        return vote(visitor, prepare->group, prepare->ballot, NULL, err);
    case CLUSTER__TYPE__ACCEPT:
        return on_accept(visitor, frame->header, err);
    default:
        return error_set(err, ERR_INVALID, "frame type %u is not a request", frame->type);
    }
}

static void on_end(void *arg, enum channel_end end, const char *reason)
{
    struct visitor *visitor = arg;
    struct nameserver *server = visitor->server;
    if (end >= CHANNEL_MALFORMED && log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
        log_warning("closing the connection from %s: %s", conn_peer(channel_conn(visitor->channel)), reason);
    visitor_close(visitor, reason);
}

static void on_lull(void *arg, size_t needed)
{
    if (needed > REQUEST_SIZE_MAX)
        on_end(arg, CHANNEL_OVERSIZED, "a frame claims more bytes than any request has");
}

static void on_sent(void *arg)
{
    struct visitor *visitor = arg;
    conn_resume(channel_conn(visitor->channel));
}

static size_t on_first_bytes(void *arg, struct bytes data)
{
    static const struct channel_handler handler = {on_frame, on_lull, on_sent, on_end};
    struct visitor *visitor = arg;
    struct nameserver *server = visitor->server;
    if (data.data[0] >= 'A' && data.data[0] <= 'Z' && server->adopt_http != NULL) {
        server->adopt_http(server->http_arg, visitor->conn);
        visitor_free(visitor);
    } else if (!openwire_may_be_greeting(data)) {
        visitor->channel = channel_adopt(server->loop, visitor->conn, &cluster_protocol, &handler, visitor);
        channel_expect_proof(visitor->channel, server->secrets);
    } else if (data.size >= OPENWIRE_GREETING_PREFIX_SIZE) {
        redirects_add(&server->redirects, visitor->conn);
        visitor_free(visitor);
    }
    return 0;
}

static void on_early_end(void *arg, bool orderly, const char *reason)
{
    (void)orderly;
    visitor_close(arg, reason);
}

static void on_connection(void *arg, struct socket *socket)
{
    static const struct conn_handler handler = {on_first_bytes, NULL, on_early_end};
    struct nameserver *server = arg;
    if (nameserver_connections(server) >= VISITORS_MAX) {
        if (log_limit_allows(&server->complaints, loop_now_ms(server->loop)))
            log_warning("refusing %s: the limit is %d connections", socket_peer(socket), VISITORS_MAX);
        socket_close(socket);
        return;
    }
    struct visitor *visitor = NEW(struct visitor);
    visitor->server = server;
    visitor->expires_ms = server->awake_ms + GREETING_DEADLINE_MS;
    visitor->conn = conn_new(server->loop, socket, &handler, visitor);
    list_append(&server->visitors, &visitor->node);
    server->visitor_count++;
}

static void sweep(void *arg)
{
    struct nameserver *server = arg;
    server->awake_ms += SWEEP_MS;
    LIST_FOR_EACH (node, &server->visitors) {
        struct visitor *visitor = CONTAINER_OF(node, struct visitor, node);
        if (server->awake_ms > visitor->expires_ms)
            visitor_close(visitor, "its registration expired");
    }
    redirects_tick(&server->redirects, SWEEP_MS);
    timer_start(server->sweep, SWEEP_MS);
}

int nameserver_open(struct nameserver **result, struct loop *loop, const struct address *address,
                    const char *folder, const struct cluster_secrets *secrets, struct error *err)
{
    struct nameserver *server = NEW(struct nameserver);
    server->loop = loop;
    server->secrets = secrets;
    list_init(&server->visitors);
    redirects_init(&server->redirects, loop, &server->groups);
    int rc = groups_open(&server->groups, loop, folder, err);
    if (rc != 0) {
        free(server);
        return rc;
    }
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

void nameserver_set_openwire_group(struct nameserver *server, const char *group)
{
    TEXT_COPY(server->redirects.group, group);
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
    return server->visitor_count + server->redirects.count;
}

void nameserver_close(struct nameserver *server)
{
    redirects_close(&server->redirects);
    LIST_FOR_EACH (node, &server->visitors)
        visitor_close(CONTAINER_OF(node, struct visitor, node), NULL);
    timer_free(server->sweep);
    listener_close(server->listener);
    groups_close(&server->groups);
    free(server);
}
