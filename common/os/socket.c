#include "common/memory.h"
#include "common/os/internal.h"
#include "common/text.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    UNREAD_DISCARD_MAX = 1 << 20,
};

void socket_wait_for(struct socket *socket, int events)
{
    if (ev_is_active(&socket->watcher) && (socket->watcher.events & (EV_READ | EV_WRITE)) == events)
        return;
    ev_io_stop(socket->loop->ev, &socket->watcher);
    if (events == 0)
        return;
    ev_io_set(&socket->watcher, socket->descriptor, events);
    ev_io_start(socket->loop->ev, &socket->watcher);
}

void socket_drop_descriptor(struct socket *socket)
{
    socket_wait_for(socket, 0);
    if (socket->descriptor >= 0)
        close(socket->descriptor);
    socket->descriptor = -1;
}

void socket_fail(struct socket *socket, const struct error *err)
{
    socket->failure = NEW(struct error);
    *socket->failure = *err;
    socket_wait_for(socket, 0);
    loop_defer(socket->loop, &socket->report_failure);
}

static bool is_open(const struct socket *socket)
{
    return socket->dial == NULL && !socket->is_shaking_hands && socket->failure == NULL;
}

static void serve(struct socket *socket, int events)
{
    if (socket->is_shaking_hands)
        handshake_advance(socket);
    else
        socket->ready(socket->arg, (events & EV_READ) != 0, (events & EV_WRITE) != 0);
}

static void on_io(struct ev_loop *ev, ev_io *watcher, int events)
{
    struct socket *socket = CONTAINER_OF(watcher, struct socket, watcher);
    (void)ev;
    if (socket->dial != NULL)
        dial_advance(socket);
    else if (socket->is_patient && (list_is_linked(&socket->overdue.node) || loop_turn_is_over(socket->loop)))
        list_append(&socket->loop->overdue, &socket->overdue.node);
    else
        serve(socket, events);
}

static void serve_overdue(void *arg)
{
    struct socket *socket = arg;
    serve(socket, socket->wanted);
}

static void report_failure(void *arg)
{
    struct socket *socket = arg;
    socket->ready(socket->arg, true, true);
}

void socket_set_peer(struct socket *socket, const struct address *peer)
{
    char text[ADDRESS_TEXT_MAX];
    free(socket->peer);
    socket->peer = memory_copy_text(address_format(text, peer));
}

struct socket *socket_new(struct loop *loop, int descriptor, const struct address *peer)
{
    struct socket *socket = NEW(struct socket);
    socket->loop = loop;
    socket->descriptor = descriptor;
    socket_set_peer(socket, peer);
    socket->report_failure = (struct task){.run = report_failure, .arg = socket};
    socket->overdue = (struct task){.run = serve_overdue, .arg = socket};
    ev_init(&socket->watcher, on_io);
    return socket;
}

struct socket *socket_adopt(struct loop *loop, int descriptor)
{
    return socket_new(loop, descriptor, &(struct address){"local", 0});
}

void socket_watch(struct socket *socket, socket_ready_fn *ready, void *arg)
{
    socket->ready = ready;
    socket->arg = arg;
}

void socket_make_patient(struct socket *socket)
{
    socket->is_patient = true;
}

void socket_want(struct socket *socket, bool read, bool write)
{
    socket->wanted = (read ? EV_READ : 0) | (write ? EV_WRITE : 0);
    if (is_open(socket))
        socket_wait_for(socket, socket->wanted);
}

void socket_move(struct socket *socket, struct loop *loop)
{
    ASSERT(is_open(socket) && !socket->is_patient);
    socket_want(socket, false, false);
    socket->loop = loop;
}

static int until_open(const struct socket *socket, size_t *done, struct error *err)
{
    *done = 0;
    return socket->failure != NULL ? error_set(err, ERR_IO, "%s", socket->failure->text) : 0;
}

int socket_read(struct socket *socket, void *data, size_t capacity, size_t *done, struct error *err)
{
    return is_open(socket) ? tcp_read(socket->descriptor, socket->tls, data, capacity, done, err)
                           : until_open(socket, done, err);
}

int socket_write(struct socket *socket, const struct iovec *vectors, size_t count, size_t *done,
                 struct error *err)
{
    return is_open(socket) ? tcp_write(socket->descriptor, socket->tls, vectors, count, done, err)
                           : until_open(socket, done, err);
}

void socket_end_output(struct socket *socket, bool is_abrupt)
{
    if (socket->tls != NULL && is_open(socket))
        tls_end_output(socket->tls, !is_abrupt);
    shutdown(socket->descriptor, SHUT_WR);
}

bool socket_is_encrypted(const struct socket *socket)
{
    return socket_is_passed_on(socket) ? socket->origin_is_encrypted : socket->tls != NULL;
}

bool socket_peer_name(const struct socket *socket, char name[PEER_NAME_MAX + 1])
{
    _Static_assert((int)PEER_NAME_MAX == (int)TLS_NAME_MAX, "any name fits");
    if (socket_is_passed_on(socket)) {
        text_copy(name, PEER_NAME_MAX + 1, socket->origin_name);
        return name[0] != '\0';
    }
    return socket->tls != NULL && is_open(socket) && tls_peer_name(socket->tls, name);
}

const char *socket_peer(const struct socket *socket)
{
    return socket->peer;
}

void socket_speak_for(struct socket *socket, const struct origin *origin)
{
    char *peer = memory_copy_text(origin->peer);
    free(socket->peer);
    free(socket->origin_name);
    socket->peer = peer;
    socket->origin_name = memory_copy_text(origin->name);
    socket->origin_is_encrypted = origin->is_encrypted;
}

bool socket_is_passed_on(const struct socket *socket)
{
    return socket->origin_name != NULL;
}

void socket_reset_on_close(struct socket *socket)
{
    setsockopt(socket->descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
}

bool socket_is_acknowledged(const struct socket *socket)
{
    int bytes = 0;
    return ioctl(socket->descriptor, SIOCOUTQ, &bytes) != 0 || bytes == 0;
}

void socket_close(struct socket *socket)
{
    if (socket->tls != NULL && is_open(socket))
        tls_end_output(socket->tls, true);
    tls_free(socket->tls);
    /* Closing over unread input resets the stream, which can discard our last words on their way. */
    if (socket->dial == NULL)
        recv(socket->descriptor, NULL, UNREAD_DISCARD_MAX, MSG_TRUNC);
    else
        dial_abandon(socket->dial);
    socket_drop_descriptor(socket);
    task_cancel(&socket->report_failure);
    task_cancel(&socket->overdue);
    free(socket->failure);
    free(socket->peer);
    free(socket->origin_name);
    free(socket->proxy_header);
    free(socket);
}
