/* A client's connection on its way to the master. No byte that the client has written is dropped while a
 * broker may yet read it, since some of them may be fire-and-forget sends. */
#include "broker/gateway/internal.h"

#define UNSENT_MAX (256 * KIB)   /* in each direction */
#define BUFFERED_MAX (128 * MIB) /* of all tunnels; past it each has one read under way */

enum {
    OPENING_MAX = 8, /* a crowd must not push the slave's own connections out of the master's port */
    GREETING_DEADLINE_MS = 10000,
    LAST_ANSWERS_MS = 100, /* of a master that hands over, which may still be on their way */
    HANGING_UP_MS = 200,   /* after which a client that has not noticed the end is reset */
    QUIET_MS = 500,
    LAST_WORDS_MAX_MS = 30000,  /* without progress, once the master has said all */
    LAST_INPUT_MAX_MS = 600000, /* for a former master to come back and read it */
};

struct tunnel {
    struct list node;
    struct port *port;
    struct gateway *gateway;
    struct conn *client;     /* NULL once it has gone */
    struct channel *opening; /* until the master has agreed */
    struct conn *master;     /* from then on */
    size_t buffered_bytes;
    uint64_t age_ms;         /* since it was accepted, and anew since it was cut */
    struct silence progress; /* of the client */
    struct silence answers;  /* of the master, once the client has been given all earlier ones */
    bool has_spoken;
    bool is_put_off; /* until the next tick */
    bool is_cut;     /* the client is to go elsewhere */
    bool client_is_told;
    bool client_was_cut_off;
    bool master_is_told;
    bool master_has_ended;
};

static void count_buffered(struct tunnel *tunnel, size_t bytes)
{
    tunnel->gateway->buffered_bytes += bytes - tunnel->buffered_bytes;
    tunnel->buffered_bytes = bytes;
}

static void stop_opening(struct tunnel *tunnel)
{
    if (tunnel->opening == NULL)
        return;
    channel_close(tunnel->opening);
    tunnel->opening = NULL;
    tunnel->gateway->opening_count--;
    gateway_wake(tunnel->gateway);
}

static void tunnel_free(struct tunnel *tunnel)
{
    stop_opening(tunnel);
    if (tunnel->client != NULL)
        conn_close(tunnel->client);
    if (tunnel->master != NULL)
        conn_close(tunnel->master);
    count_buffered(tunnel, 0);
    tunnel->gateway->tunnel_count--;
    list_remove(&tunnel->node);
    free(tunnel);
}

static void tell_client(struct tunnel *tunnel)
{
    if (tunnel->client != NULL && !tunnel->client_is_told)
        conn_end_output(tunnel->client, tunnel->port->spec.kind == PORT_FOR_CLIENTS);
    tunnel->client_is_told = true;
}

/* An open tunnel. */

static void set_paused(struct conn *conn, bool is_paused)
{
    if (is_paused)
        conn_pause(conn);
    else
        conn_resume(conn);
}

static bool is_backed_up(const struct tunnel *tunnel, size_t unsent, size_t limit)
{
    return unsent >= limit || (unsent > 0 && tunnel->gateway->buffered_bytes >= BUFFERED_MAX);
}

/* Passes back-pressure and the ends of both streams on. It may free the tunnel. */
static void balance(void *arg)
{
    struct tunnel *tunnel = arg;
    size_t upward = conn_unsent(tunnel->master);
    size_t downward = tunnel->client != NULL ? conn_unsent(tunnel->client) : 0;
    count_buffered(tunnel, upward + downward);
    set_paused(tunnel->master, is_backed_up(tunnel, downward, UNSENT_MAX));
    if (tunnel->master_has_ended && downward == 0)
        tell_client(tunnel);
    /* A client that is blocked in a write cannot go elsewhere. */
    if (tunnel->client != NULL) {
        set_paused(tunnel->client, is_backed_up(tunnel, upward, tunnel->is_cut ? BUFFERED_MAX : UNSENT_MAX));
    } else if (upward == 0 && tunnel->master_has_ended) {
        tunnel_free(tunnel);
    } else if (upward == 0 && !tunnel->master_is_told) {
        conn_end_output(tunnel->master, false);
        tunnel->master_is_told = true;
    }
}

static void add_output(struct conn *conn, struct bytes data)
{
    put_bytes(chain_extend(conn_output(conn), data.size), data.data, data.size);
}

static size_t on_client_data(void *arg, struct bytes data)
{
    struct tunnel *tunnel = arg;
    add_output(tunnel->master, data);
    balance(tunnel);
    return data.size;
}

static size_t on_master_data(void *arg, struct bytes data)
{
    struct tunnel *tunnel = arg;
    if (tunnel->client != NULL && !tunnel->client_is_told) {
        add_output(tunnel->client, data);
        balance(tunnel);
    }
    return data.size;
}

static void on_client_end(void *arg, const char *reason)
{
    struct tunnel *tunnel = arg;
    (void)reason;
    conn_close(tunnel->client);
    tunnel->client = NULL;
    balance(tunnel);
}

static void on_master_input_end(void *arg)
{
    struct tunnel *tunnel = arg;
    tunnel->master_has_ended = true;
    tunnel->progress.quiet_ms = 0;
    balance(tunnel);
}

static void on_end(void *tunnel, const char *reason)
{
    (void)reason;
    tunnel_free(tunnel);
}

static void begin_piping(struct tunnel *tunnel)
{
    static const struct conn_handler client_handler = {on_client_data, balance, on_client_end};
    static const struct conn_handler master_handler = {on_master_data, balance, on_end};
    tunnel->master = channel_detach(tunnel->opening);
    tunnel->opening = NULL;
    tunnel->gateway->opening_count--;
    conn_hand_over(tunnel->master, &master_handler, tunnel);
    conn_allow_half_close(tunnel->master, on_master_input_end);
    conn_make_patient(tunnel->master);
    conn_hand_over(tunnel->client, &client_handler, tunnel);
    conn_read_to_end(tunnel->client);
    conn_resume(tunnel->client);
    gateway_wake(tunnel->gateway);
}

/* Before that. The client's input stays unused in its connection. */

static void refuse(struct tunnel *tunnel)
{
    const char *refusal = tunnel->port->spec.refusal;
    if (refusal != NULL && !tunnel->client_is_told)
        add_output(tunnel->client, bytes_of_text(refusal));
    tunnel_free(tunnel);
}

static void hold(struct tunnel *tunnel)
{
    stop_opening(tunnel);
    list_move_to_end(&tunnel->gateway->held, &tunnel->node);
}

/* No master has come in time. What the client has sent unasked waits for one all the same. */
static void abandon(struct tunnel *tunnel)
{
    if (!tunnel->port->spec.sends_ungreeted) {
        refuse(tunnel);
        return;
    }
    if (tunnel->opening != NULL)
        hold(tunnel);
    tell_client(tunnel);
}

static int on_opened(void *arg, const struct frame *frame, struct error *err)
{
    struct tunnel *tunnel = arg;
    const Gateway__Opened *answer = frame->header;
    if (frame->type != GATEWAY__TYPE__OPENED)
        return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
    if (answer->refusal[0] == '\0') {
        begin_piping(tunnel);
        return 0;
    }
    if (gateway_may_complain(tunnel->gateway))
        log_warning("closing the connection from %s: %s", conn_peer(tunnel->client), answer->refusal);
    refuse(tunnel);
    return 0;
}

static void on_opening_end(void *arg, bool is_malformed, const char *reason)
{
    struct tunnel *tunnel = arg;
    (void)is_malformed;
    (void)reason;
    tunnel->is_put_off = true;
    hold(tunnel);
}

static void begin_opening(struct tunnel *tunnel)
{
    static const struct channel_handler handler = {.on_frame = on_opened, .on_end = on_opening_end};
    struct gateway *gateway = tunnel->gateway;
    const struct socket *socket = conn_socket(tunnel->client);
    char name[PEER_NAME_MAX + 1];
    Gateway__Open request = GATEWAY__OPEN__INIT;
    request.watch = gateway->watch->id;
    request.port = (char *)tunnel->port->spec.name;
    request.peer = (char *)socket_peer(socket);
    request.encrypted = socket_is_encrypted(socket);
    request.certificate_name = socket_peer_name(socket, name) ? name : "";
    request.abandoned = tunnel->client_is_told;
    tunnel->opening = gateway_call(gateway, &gateway->watch->address, &handler, tunnel);
    channel_send(tunnel->opening, GATEWAY__TYPE__OPEN, &request, NULL);
    gateway->opening_count++;
    list_move_to_end(&gateway->tunnels, &tunnel->node);
}

static void give_to_own_port(struct tunnel *tunnel)
{
    const struct port_spec *spec = &tunnel->port->spec;
    struct conn *conn = tunnel->client;
    struct arrival arrival = {.is_abandoned = tunnel->client_is_told};
    tunnel->client = NULL;
    tunnel_free(tunnel);
    conn_resume(conn);
    spec->adopt(spec->arg, conn, arrival);
}

void tunnels_release(struct gateway *gateway)
{
    bool serves = gateway_serves(gateway);
    LIST_FOR_ITEMS (struct tunnel, tunnel, &gateway->held, node) {
        if (serves)
            give_to_own_port(tunnel);
        else if (gateway->opening_count == OPENING_MAX || !watch_finds_master(gateway))
            break;
        else if (tunnel->has_spoken && !tunnel->is_put_off)
            begin_opening(tunnel);
    }
}

/* The client speaks first in every protocol, and only then are its address and its certificate known. One
 * that hangs up is forgotten, unless it may have sent messages; so that one is not read any further. */
static size_t on_first_bytes(void *arg, struct bytes data)
{
    struct tunnel *tunnel = arg;
    tunnel->has_spoken = true;
    count_buffered(tunnel, data.size);
    gateway_wake(tunnel->gateway);
    if (data.size > UNSENT_MAX && tunnel->gateway->buffered_bytes > BUFFERED_MAX)
        refuse(tunnel);
    else if (tunnel->port->spec.sends_ungreeted || data.size >= UNSENT_MAX)
        conn_pause(tunnel->client);
    return 0;
}

/* A tunnel has two descriptors. */
static bool make_room(struct gateway *gateway)
{
    if (2 * gateway->tunnel_count < gateway->config.max_connections)
        return true;
    LIST_FOR_ITEMS (struct tunnel, tunnel, &gateway->held, node) {
        if (!tunnel->has_spoken || tunnel->client_is_told) {
            tunnel_free(tunnel);
            return true;
        }
    }
    return false;
}

void tunnel_new(struct port *port, struct conn *client, bool is_abandoned)
{
    static const struct conn_handler handler = {on_first_bytes, NULL, on_end};
    struct gateway *gateway = port->gateway;
    bool has_room = make_room(gateway);
    struct tunnel *tunnel = NEW(struct tunnel);
    *tunnel = (struct tunnel){.port = port, .gateway = gateway, .client = client};
    list_append(&gateway->held, &tunnel->node);
    gateway->tunnel_count++;
    conn_hand_over(client, &handler, tunnel);
    conn_make_patient(client);
    conn_resume(client);
    gateway_wake(gateway);
    if (!has_room && gateway_may_complain(gateway))
        log_warning("closing the connection from %s: %zu are passed on, which is the limit",
                    conn_peer(client), gateway->tunnel_count - 1);
    if (!has_room)
        refuse(tunnel);
    else if (is_abandoned)
        abandon(tunnel);
}

void tunnels_cut(struct gateway *gateway)
{
    LIST_FOR_ITEMS (struct tunnel, tunnel, &gateway->tunnels, node) {
        if (tunnel->opening != NULL) {
            hold(tunnel);
        } else if (!tunnel->is_cut) {
            tunnel->is_cut = true;
            tunnel->age_ms = 0;
            balance(tunnel);
        }
    }
}

/* What a client writes while it is cut off comes with TCP's next try, so that one is left to hang up by
 * itself. */
static void reset_client(struct tunnel *tunnel)
{
    struct conn *client = tunnel->client;
    tunnel->client_was_cut_off |= !socket_is_acknowledged(conn_socket(client));
    if (!tunnel->client_was_cut_off && conn_read_rest(client)) {
        conn_reset_on_close(client);
        on_client_end(tunnel, "");
    }
}

/* The master has not answered what such a client waits for. One that is sending could lose a send by it. */
static bool is_reset_at_once(const struct tunnel *tunnel)
{
    return tunnel->port->spec.needs_reset && tunnel->client != NULL && !tunnel->client_was_cut_off &&
           tunnel->progress.quiet_ms >= QUIET_MS;
}

/* A tunnel does not know whether deliveries count as acknowledged. But a client that gets more than it writes
 * may have such, and it reads, so it notices the end without a reset. */
static bool has_reader(const struct tunnel *tunnel)
{
    const struct conn *client = tunnel->client;
    const struct port_spec *spec = &tunnel->port->spec;
    return client != NULL && spec->kind == PORT_FOR_CLIENTS && !spec->needs_reset &&
           conn_bytes_sent(client) + conn_unsent(client) > conn_bytes_read(client);
}

static void let_reader_finish(struct tunnel *tunnel)
{
    if (tunnel->answers.quiet_ms < LAST_ANSWERS_MS)
        return;
    if (!tunnel->gateway->is_stopping || tunnel->progress.quiet_ms < READER_QUIET_MS)
        tell_client(tunnel);
    else if (conn_read_rest(tunnel->client))
        on_client_end(tunnel, "");
}

static void tick_cut(struct tunnel *tunnel)
{
    uint64_t told_at_ms = LAST_ANSWERS_MS + tunnel->port->spec.answer_ms;
    bool is_to_be_told = tunnel->age_ms >= told_at_ms && !tunnel->client_is_told;
    if (tunnel->age_ms >= LAST_INPUT_MAX_MS) {
        tunnel_free(tunnel);
    } else if (tunnel->age_ms >= told_at_ms && has_reader(tunnel)) {
        let_reader_finish(tunnel);
    } else if (is_to_be_told && !is_reset_at_once(tunnel)) {
        tell_client(tunnel);
        balance(tunnel);
    } else if (is_to_be_told || (tunnel->age_ms >= told_at_ms + HANGING_UP_MS && tunnel->client != NULL)) {
        reset_client(tunnel);
    }
}

static void tick_open(struct tunnel *tunnel, uint64_t elapsed_ms)
{
    const struct conn *client = tunnel->client;
    silence_tick(&tunnel->answers, conn_bytes_read(tunnel->master), elapsed_ms);
    if (client != NULL)
        silence_tick(&tunnel->progress, conn_bytes_sent(client) + conn_bytes_read(client), elapsed_ms);
    if (client != NULL && conn_unsent(client) > 0)
        tunnel->answers.quiet_ms = 0;
    if (tunnel->is_cut)
        tick_cut(tunnel);
    else if (client != NULL && tunnel->master_has_ended && tunnel->progress.quiet_ms >= LAST_WORDS_MAX_MS)
        tunnel_free(tunnel);
}

static void tick_unopened(struct tunnel *tunnel)
{
    const struct gateway *gateway = tunnel->gateway;
    bool is_hopeless = !gateway_can_pass_on(gateway, true) || tunnel->age_ms >= GREETING_DEADLINE_MS;
    tunnel->is_put_off = false;
    if (tunnel->age_ms >= (tunnel->has_spoken ? LAST_INPUT_MAX_MS : GREETING_DEADLINE_MS))
        tunnel_free(tunnel);
    else if (is_hopeless && !tunnel->client_is_told)
        abandon(tunnel);
}

void tunnels_tick(struct gateway *gateway, uint64_t elapsed_ms)
{
    struct list *lists[] = {&gateway->held, &gateway->tunnels};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_FOR_ITEMS (struct tunnel, tunnel, lists[i], node) {
            tunnel->age_ms += elapsed_ms;
            if (tunnel->master != NULL)
                tick_open(tunnel, elapsed_ms);
            else
                tick_unopened(tunnel);
        }
    }
}

bool tunnels_have_input(const struct gateway *gateway)
{
    LIST_FOR_ITEMS (struct tunnel, each, &gateway->tunnels, node)
        if (each->client != NULL || conn_unsent(each->master) > 0)
            return true;
    LIST_FOR_ITEMS (struct tunnel, each, &gateway->held, node)
        if (each->has_spoken)
            return true;
    return false;
}

bool gateway_has_readers(const struct gateway *gateway)
{
    LIST_FOR_ITEMS (struct tunnel, each, &gateway->tunnels, node)
        if (has_reader(each))
            return true;
    return false;
}

void tunnels_close(struct gateway *gateway, const struct port *port)
{
    struct list *lists[] = {&gateway->held, &gateway->tunnels};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        LIST_FOR_ITEMS (struct tunnel, each, lists[i], node)
            if (port == NULL || each->port == port)
                tunnel_free(each);
}
