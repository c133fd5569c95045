/* socket.h as TCP behaves: a stream is in order and loses nothing, but a cut holds it up for any time, and
 * what was written before a close still arrives afterwards. Beyond TCP, messages to and from name servers may
 * come twice. */
#include "common/buffer.h"
#include "common/socket.h"
#include "proto/frame.h"
#include "tests/sim/world.h"

enum {
    WINDOW = 24 * 1024,
    RETRANSMIT = 150 * MS,
};

enum packet_kind {
    PACKET_OPEN,
    PACKET_DATA,
    PACKET_END,
    PACKET_RESET,
};

struct packet {
    struct list node;
    enum packet_kind kind;
    uint64_t stamp;
    size_t size;
    size_t taken;
    uint8_t data[];
};

struct socket {
    struct list node;
    struct machine *machine;
    struct loop *loop; /* NULL before it is accepted, and once it is closed */
    struct socket *peer;
    uint16_t port; /* of the listener */
    struct list outgoing;
    struct list incoming;
    size_t unread; /* by the peer */
    struct packet *echo;
    bool is_sending;
    bool is_notifying;
    bool is_reset;
    bool is_link; /* between a master and its follower */
    bool is_passed_on;
    bool resets_on_close;
    bool wants_read;
    bool wants_write;
    socket_ready_fn *ready;
    void *arg;
};

struct listener {
    struct list node;
    struct loop *loop;
    uint16_t port;
    listener_accept_fn *accept;
    void *arg;
};

static struct list sockets = {&sockets, &sockets};
static struct list listeners = {&listeners, &listeners};
static uint64_t write_stamp;
static uint64_t read_stamp;

static bool is_readable(const struct socket *socket)
{
    return socket->wants_read && (socket->is_reset || !list_is_empty(&socket->incoming));
}

static bool is_writable(const struct socket *socket)
{
    return socket->wants_write && (socket->is_reset || socket->unread < WINDOW);
}

static void notify(struct socket *socket);

static void on_ready(void *arg)
{
    struct socket *socket = arg;
    socket->is_notifying = false;
    if (socket->loop != NULL && (is_readable(socket) || is_writable(socket)))
        socket->ready(socket->arg, is_readable(socket), is_writable(socket));
    notify(socket);
}

static void notify(struct socket *socket)
{
    if (socket->loop == NULL || socket->is_notifying || !(is_readable(socket) || is_writable(socket)))
        return;
    socket->is_notifying = true;
    world_schedule(random_between(1, 30), socket->loop, on_ready, socket);
}

static void transmit(void *arg);

static void plan_transmission(struct socket *socket, uint64_t after)
{
    if (socket->is_sending || list_is_empty(&socket->outgoing))
        return;
    socket->is_sending = true;
    world_schedule(after, NULL, transmit, socket);
}

static struct packet *send_packet(struct socket *socket, enum packet_kind kind, size_t size)
{
    struct packet *packet = memory_allocate(sizeof *packet + size);
    *packet = (struct packet){.kind = kind, .stamp = ++write_stamp, .size = size};
    list_append(&socket->outgoing, &packet->node);
    socket->unread += size;
    plan_transmission(socket, random_delay(world.network_latency));
    return packet;
}

static void on_accept(void *arg)
{
    struct socket *socket = arg;
    LIST_FOR_ITEMS (struct listener, listener, &listeners, node) {
        if (listener->loop == socket->loop && listener->port == socket->port) {
            listener->accept(listener->arg, socket);
            return;
        }
    }
}

static void arrive(struct socket *socket, struct packet *packet)
{
    LIST_FOR_ITEMS (const struct listener, listener, &listeners, node) {
        if (packet->kind == PACKET_OPEN && listener->loop->machine == socket->machine &&
            listener->port == socket->port) {
            socket->loop = listener->loop;
            list_append(&sockets, &socket->node);
            world_schedule(1, socket->loop, on_accept, socket);
        }
    }
    if (socket->loop == NULL && packet->kind < PACKET_END)
        send_packet(socket, PACKET_RESET, 0);
    socket->is_reset |= packet->kind == PACKET_RESET;
    if (socket->loop != NULL && (packet->kind == PACKET_DATA || packet->kind == PACKET_END))
        list_append(&socket->incoming, &packet->node);
    else
        free(packet);
    notify(socket);
}

static void transmit(void *arg)
{
    struct socket *socket = arg;
    const struct machine *target = socket->peer->machine;
    socket->is_sending = false;
    if (socket->machine->cut_until[target->index] > world.now || target->off_until > world.now ||
        (socket->is_link && socket->machine->link_cut_until > world.now)) {
        /* The kernel gives up on a closed socket's bytes at some point. */
        if (socket->loop != NULL || !one_in(12))
            plan_transmission(socket, random_between(RETRANSMIT / 2, 2 * (uint64_t)RETRANSMIT));
        return;
    }
    for (struct list *node; (node = list_pop(&socket->outgoing)) != NULL;) {
        arrive(socket->peer, CONTAINER_OF(node, struct packet, node));
        if (one_in(4))
            break;
    }
    plan_transmission(socket, random_delay(world.network_latency));
}

static void release_socket(void *arg)
{
    struct socket *socket = arg;
    list_remove(&socket->node);
    for (struct list *node;
         (node = list_pop(&socket->outgoing)) != NULL || (node = list_pop(&socket->incoming)) != NULL;)
        free(CONTAINER_OF(node, struct packet, node));
    free(socket->echo);
}

static struct socket *socket_new(struct machine *machine, uint16_t port)
{
    struct socket *socket = WORLD_NEW(struct socket, release_socket);
    socket->machine = machine;
    socket->port = port;
    list_init(&socket->outgoing);
    list_init(&socket->incoming);
    return socket;
}

struct socket *socket_connect(struct loop *loop, const struct address *address)
{
    struct machine *target = world.machines;
    while (strcmp(target->name, address->host) != 0)
        ASSERT(++target < world.machines + MACHINES_MAX);
    struct socket *socket = socket_new(loop->machine, address->port);
    socket->loop = loop;
    socket->peer = socket_new(target, address->port);
    socket->peer->peer = socket;
    list_append(&sockets, &socket->node);
    send_packet(socket, PACKET_OPEN, 0);
    return socket;
}

void socket_watch(struct socket *socket, socket_ready_fn *ready, void *arg)
{
    socket->ready = ready;
    socket->arg = arg;
}

/* A simulated turn takes no time. */
void socket_make_patient(struct socket *socket)
{
    (void)socket;
}

void socket_move(struct socket *socket, struct loop *loop)
{
    socket_want(socket, false, false);
    socket->loop = loop;
}

void socket_want(struct socket *socket, bool read, bool write)
{
    socket->wants_read = read;
    socket->wants_write = write;
    notify(socket);
}

int socket_read(struct socket *socket, void *data, size_t capacity, size_t *done, struct error *err)
{
    *done = 0;
    if (list_is_empty(&socket->incoming))
        return socket->is_reset ? error_set(err, ERR_IO, "connection refused or reset") : 0;
    struct packet *packet = CONTAINER_OF(socket->incoming.next, struct packet, node);
    if (packet->kind == PACKET_END)
        return error_set(err, ERR_NOT_FOUND, "the peer closed the connection");
    *done = MINIMUM(capacity, packet->size - packet->taken);
    if (one_in(16))
        *done = random_between(1, *done);
    memcpy(data, packet->data + packet->taken, *done);
    read_stamp = packet->stamp;
    packet->taken += *done;
    socket->peer->unread -= *done;
    notify(socket->peer);
    if (packet->taken == packet->size) {
        list_remove(&packet->node);
        free(packet);
    }
    return 0;
}

/* These writes are whole frames, so one can be repeated between two others. The first has the preamble. */
static void repeat_old_message(struct socket *socket, const struct packet *packet)
{
    if (socket->echo != NULL && one_in(8))
        memcpy(send_packet(socket, PACKET_DATA, socket->echo->size)->data, socket->echo->data,
               socket->echo->size);
    if (packet->data[0] != 0x89 && one_in(4)) {
        free(socket->echo);
        socket->echo = memory_copy(packet, sizeof *packet + packet->size);
    }
}

int socket_write(struct socket *socket, const struct iovec *vectors, size_t count, size_t *done,
                 struct error *err)
{
    *done = 0;
    if (socket->is_reset)
        return error_set(err, ERR_IO, "connection refused or reset");
    if (socket->unread >= WINDOW)
        return 0;
    for (size_t i = 0; i < count; i++)
        *done += vectors[i].iov_len;
    if (socket->port != PORT_NAMESERVER)
        *done = MINIMUM(*done, WINDOW - socket->unread);
    struct packet *packet = send_packet(socket, PACKET_DATA, *done);
    for (size_t i = 0, used = 0; used < *done; used += vectors[i++].iov_len)
        memcpy(packet->data + used, vectors[i].iov_base, MINIMUM(vectors[i].iov_len, *done - used));
    socket->is_link |= socket->port == PORT_REPLICATION && *done >= PREAMBLE_SIZE &&
                       preamble_names(packet->data, &replication_protocol);
    if (socket->port == PORT_NAMESERVER && world.is_rough)
        repeat_old_message(socket, packet);
    return 0;
}

bool socket_is_encrypted(const struct socket *socket)
{
    (void)socket;
    return false;
}

bool socket_peer_name(const struct socket *socket, char name[PEER_NAME_MAX + 1])
{
    (void)socket;
    name[0] = '\0';
    return false;
}

const char *socket_peer(const struct socket *socket)
{
    return socket->peer->machine->name;
}

void socket_speak_for(struct socket *socket, const struct origin *origin)
{
    (void)origin;
    socket->is_passed_on = true;
}

bool socket_is_passed_on(const struct socket *socket)
{
    return socket->is_passed_on;
}

/* No address floats here. */
bool socket_ends(const struct socket *socket, struct tcp_ends *ends)
{
    (void)socket;
    (void)ends;
    return false;
}

bool socket_tickle(const struct tcp_ends *ends)
{
    (void)ends;
    return false;
}

bool socket_is_acknowledged(const struct socket *socket)
{
    return list_is_empty(&socket->outgoing);
}

void socket_reset_on_close(struct socket *socket)
{
    socket->resets_on_close = true;
}

void socket_end_output(struct socket *socket, bool is_abrupt)
{
    (void)is_abrupt;
    send_packet(socket, PACKET_END, 0);
}

void socket_close(struct socket *socket)
{
    socket->loop = NULL;
    list_remove(&socket->node);
    send_packet(socket,
                list_is_empty(&socket->incoming) && !socket->resets_on_close ? PACKET_END : PACKET_RESET, 0);
}

int listener_open(struct listener **result, struct loop *loop, const struct address *address,
                  listener_accept_fn *accept, void *arg, struct error *err)
{
    (void)err;
    *result = WORLD_NEW(struct listener, NULL);
    **result = (struct listener){.loop = loop, .port = address->port, .accept = accept, .arg = arg};
    list_append(&listeners, &(*result)->node);
    return 0;
}

int listener_open_with(struct listener **result, struct loop *loop, const struct address *address,
                       struct listener_options options, listener_accept_fn *accept, void *arg,
                       struct error *err)
{
    (void)options;
    return listener_open(result, loop, address, accept, arg, err);
}

void listener_close(struct listener *listener)
{
    if (listener != NULL)
        list_remove(&listener->node);
}

void network_drop_process(struct machine *machine, bool silently)
{
    LIST_FOR_EACH (node, &listeners)
        if (CONTAINER_OF(node, struct listener, node)->loop->machine == machine)
            list_remove(node);
    LIST_FOR_ITEMS (struct socket, socket, &sockets, node) {
        if (socket->machine != machine)
            continue;
        socket_close(socket);
        if (silently)
            list_init(&socket->outgoing);
    }
}

void network_reset_between(const struct machine *a, const struct machine *b)
{
    LIST_FOR_ITEMS (struct socket, socket, &sockets, node) {
        if ((socket->machine == a && socket->peer->machine == b) ||
            (socket->machine == b && socket->peer->machine == a)) {
            socket->is_reset = true;
            notify(socket);
        }
    }
}

uint64_t network_read_stamp(void)
{
    return read_stamp;
}
