/* The master's side of watches and tunnels. */
#include "broker/gateway/internal.h"

#include "common/text.h"

#define SALVAGE_OVERHEAD (4 * MIB) /* of a lot, beside its last message */
#define UNSENT_MAX (4 * MIB)

enum {
    STRANGERS_MAX = 64, /* past it the oldest is dropped */
    WATCHERS_MAX = 64,
    STRANGER_DEADLINE_MS = 5000,
    ANNOUNCE_EVERY_MS = 10000,
};

struct caller {
    struct list node;
    struct gateway *gateway;
    struct channel *channel;
    uint64_t watch; /* 0 while it is a stranger */
    uint64_t told_epoch;
    uint64_t since_told_ms;
    struct silence silence;
    struct lot_progress progress;
};

static void forget(struct caller *caller)
{
    caller->gateway->stranger_count -= caller->watch == 0;
    list_remove(&caller->node);
    free(caller);
}

static void hang_up(struct caller *caller, const char *reason)
{
    struct host *host = caller->gateway->config.host;
    if (reason != NULL && gateway_may_complain(caller->gateway))
        log_warning("closing the gateway's connection from %s: %s", conn_peer(channel_conn(caller->channel)),
                    reason);
    if (caller->watch != 0 && host->core != NULL)
        host_dismiss_passed_on(host, caller->watch);
    channel_close(caller->channel);
    forget(caller);
}

/* Without a secret anybody can call, and could then pose as any user. */
static bool may_speak_for_clients(const struct gateway *gateway)
{
    return gateway->config.secrets->count > 0 || !host_wants_logins(gateway->config.host);
}

static void tell_state(struct caller *caller)
{
    Gateway__State state = GATEWAY__STATE__INIT;
    state.epoch = caller->told_epoch;
    caller->since_told_ms = 0;
    if (conn_unsent(channel_conn(caller->channel)) < UNSENT_MAX)
        channel_send(caller->channel, GATEWAY__TYPE__STATE, &state, NULL);
}

static int on_watch(struct caller *caller, const Gateway__Watch *request, struct error *err)
{
    struct gateway *gateway = caller->gateway;
    size_t count = 0;
    if (caller->watch != 0)
        return 0;
    LIST_FOR_EACH (node, &gateway->watchers)
        count++;
    if (request->id == 0 || strcmp(request->group, gateway->config.group) != 0)
        return error_set(err, ERR_INVALID, "the two brokers are of different groups");
    if (count == WATCHERS_MAX)
        return error_set(err, ERR_LIMIT, "%d brokers pass clients on, which is the limit", WATCHERS_MAX);
    caller->watch = request->id;
    gateway->stranger_count--;
    list_move_to_end(&gateway->watchers, &caller->node);
    channel_allow_body(caller->channel, MESSAGE_SIZE_CEILING + SALVAGE_OVERHEAD);
    gateway_wake(gateway);
    return 0;
}

static bool is_watching(const struct gateway *gateway, uint64_t watch)
{
    LIST_FOR_ITEMS (struct caller, each, &gateway->watchers, node)
        if (each->watch == watch)
            return true;
    return false;
}

static void open_tunnel(struct caller *caller, const struct port *port, const Gateway__Open *request)
{
    struct conn *conn = channel_detach(caller->channel);
    struct origin origin = {conn_peer(conn), request->encrypted, ""};
    if (may_speak_for_clients(caller->gateway))
        origin = (struct origin){request->peer, request->encrypted, request->certificate_name};
    conn_speak_for(conn, &origin);
    if (port->spec.needs_reset)
        conn_reset_on_close(conn);
    forget(caller);
    port->spec.adopt(port->spec.arg, conn, (struct arrival){request->watch, request->abandoned});
}

static int on_open(struct caller *caller, const Gateway__Open *request, struct error *err)
{
    struct gateway *gateway = caller->gateway;
    const struct port *port = ports_find(gateway, request->port);
    Gateway__Opened answer = GATEWAY__OPENED__INIT;
    bool is_known = port != NULL && port->spec.number != 0 && port->spec.kind != PORT_FOR_BROKERS;
    if (!text_is_printable(request->peer, ADDRESS_TEXT_MAX - 1) ||
        strlen(request->certificate_name) > PEER_NAME_MAX)
        return error_set(err, ERR_INVALID, "a client's address or name is malformed");
    if (!gateway_serves(gateway) || !is_watching(gateway, request->watch)) {
        hang_up(caller, NULL);
        return 0;
    }
    if (!is_known || (request->abandoned && !port->spec.sends_ungreeted))
        answer.refusal = "the master has that port switched off";
    channel_send(caller->channel, GATEWAY__TYPE__OPENED, &answer, NULL);
    if (answer.refusal[0] != '\0')
        hang_up(caller, NULL);
    else
        open_tunnel(caller, port, request);
    return 0;
}

static int on_salvage(struct caller *caller, const struct frame *frame, struct error *err)
{
    const Gateway__Salvage *request = frame->header;
    struct gateway *gateway = caller->gateway;
    struct host *host = gateway->config.host;
    struct lot lot = {
        request->sender, request->first, {request->position, request->epoch, request->nonce}, frame->body};
    if (!gateway_serves(gateway) || caller->told_epoch == 0 || caller->progress.barrier != 0)
        return ERR_BUSY;
    return lot_store(host, host->core, &lot, may_speak_for_clients(gateway), &caller->progress, err);
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct caller *caller = arg;
    if (channel_check_proof(caller->channel, err) != 0)
        return ERR_DENIED;
    if (frame->type == GATEWAY__TYPE__WATCH)
        return on_watch(caller, frame->header, err);
    if (frame->type == GATEWAY__TYPE__OPEN && caller->watch == 0)
        return on_open(caller, frame->header, err);
    if (frame->type == GATEWAY__TYPE__SALVAGE && caller->watch != 0)
        return on_salvage(caller, frame, err);
    return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
}

static void on_end(void *caller, bool is_malformed, const char *reason)
{
    hang_up(caller, is_malformed ? reason : NULL);
}

void gateway_adopt_caller(struct gateway *gateway, struct conn *conn)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    if (gateway->stranger_count == STRANGERS_MAX)
        hang_up(LIST_FIRST(struct caller, &gateway->strangers, node), "too many connections are waiting");
    struct caller *caller = NEW(struct caller);
    caller->gateway = gateway;
    caller->channel = channel_adopt(gateway->loop, conn, &gateway_protocol, &handler, caller);
    channel_expect_proof(caller->channel, gateway->config.secrets);
    list_append(&gateway->strangers, &caller->node);
    gateway->stranger_count++;
}

static void answer_salvage(struct caller *caller)
{
    Gateway__Salvaged answer = GATEWAY__SALVAGED__INIT;
    answer.stored = caller->progress.counts.stored;
    answer.refused = caller->progress.counts.refused;
    channel_send(caller->channel, GATEWAY__TYPE__SALVAGED, &answer, NULL);
    caller->progress = (struct lot_progress){0};
}

void watchers_advance(struct gateway *gateway)
{
    const struct host *host = gateway->config.host;
    LIST_FOR_ITEMS (struct caller, caller, &gateway->watchers, node) {
        if (caller->told_epoch != 0 && (host->core == NULL || host->epoch != caller->told_epoch)) {
            hang_up(caller, NULL);
            continue;
        }
        if (caller->told_epoch == 0 && gateway_serves(gateway)) {
            caller->told_epoch = host->epoch;
            tell_state(caller);
            floating_announce(gateway);
        }
        if (caller->progress.barrier != 0 && caller->progress.barrier <= host->commit)
            answer_salvage(caller);
        conn_resume(channel_conn(caller->channel));
    }
}

void watchers_send_clients(struct gateway *gateway, struct bytes ends, bool replaces)
{
    Gateway__Clients clients = GATEWAY__CLIENTS__INIT;
    clients.replaces = replaces;
    clients.ends = (ProtobufCBinaryData){ends.size, (uint8_t *)ends.data};
    LIST_FOR_ITEMS (struct caller, each, &gateway->watchers, node)
        if (conn_unsent(channel_conn(each->channel)) < UNSENT_MAX)
            channel_send(each->channel, GATEWAY__TYPE__CLIENTS, &clients, NULL);
}

static void tick_watcher(struct caller *caller, uint64_t elapsed_ms)
{
    const struct conn *conn = channel_conn(caller->channel);
    uint64_t quiet_ms = silence_tick(&caller->silence, conn_bytes_read(conn), elapsed_ms);
    caller->silence.quiet_ms = conn_is_paused(conn) ? 0 : quiet_ms;
    caller->since_told_ms += elapsed_ms;
    if (quiet_ms >= caller->gateway->config.master_timeout_ms + HOLD_MS)
        hang_up(caller, "it is silent");
    else if (caller->since_told_ms >= GATEWAY_HEARTBEAT_MS / 2)
        tell_state(caller);
}

void watchers_tick(struct gateway *gateway, uint64_t elapsed_ms)
{
    LIST_FOR_ITEMS (struct caller, caller, &gateway->strangers, node)
        if (silence_tick(&caller->silence, 0, elapsed_ms) >= STRANGER_DEADLINE_MS)
            hang_up(caller, "it did not say what it wants");
    LIST_FOR_ITEMS (struct caller, each, &gateway->watchers, node)
        tick_watcher(each, elapsed_ms);
    gateway->since_clients_ms += elapsed_ms;
    if (gateway->since_clients_ms >= ANNOUNCE_EVERY_MS && gateway_serves(gateway))
        floating_announce(gateway);
}

void callers_close(struct gateway *gateway)
{
    list_splice(&gateway->strangers, &gateway->watchers);
    LIST_FOR_ITEMS (struct caller, each, &gateway->strangers, node)
        hang_up(each, NULL);
}
