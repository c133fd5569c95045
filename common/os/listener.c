#include "common/memory.h"
#include "common/os/internal.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_TURN = 64,
    ACCEPT_PAUSE_MS = 200,
    SPARED_DESCRIPTORS = 64,
};

struct listener {
    ev_io watcher;
    struct loop *loop;
    struct timer *pause;
    listener_accept_fn *accept;
    void *arg;
};

static void resume_accepting(void *arg)
{
    struct listener *listener = arg;
    ev_io_start(listener->loop->ev, &listener->watcher);
}

/* A server that cannot open a file ends, so callers do not get the last descriptors. Each new one is the
 * lowest that is free. */
static bool is_spared(int descriptor)
{
    uint64_t limit = loop_descriptor_limit();
    return (uint64_t)descriptor >= limit - MINIMUM(limit / 8, (uint64_t)SPARED_DESCRIPTORS);
}

static bool accept_one(struct listener *listener)
{
    struct sockaddr_storage source;
    socklen_t size = sizeof source;
    int descriptor =
        accept4(listener->watcher.fd, (struct sockaddr *)&source, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            struct error err;
            error_from_errno(&err, "cannot accept connections for now");
            log_warning("%s", err.text);
            ev_io_stop(listener->loop->ev, &listener->watcher);
            timer_start(listener->pause, ACCEPT_PAUSE_MS);
        }
        return false;
    }
    if (is_spared(descriptor)) {
        if (log_limit_allows(&listener->loop->complaints, clock_ms()))
            log_warning("refusing a connection: the limit on open files is nearly reached");
        close(descriptor);
        return true;
    }
    struct address peer = {.host = "unknown"};
    char port[8] = "0";
    getnameinfo((struct sockaddr *)&source, size, peer.host, sizeof peer.host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    peer.port = (uint16_t)strtoul(port, NULL, 10);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct socket *socket = socket_new(listener->loop, descriptor, &peer);
    handshake_as_callee(socket);
    listener->accept(listener->arg, socket);
    return true;
}

static void on_acceptable(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev;
    (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(CONTAINER_OF(watcher, struct listener, watcher));
         i++) {
    }
}

int listener_open(struct listener **listener, struct loop *loop, const struct address *address,
                  listener_accept_fn *accept, void *arg, struct error *err)
{
    char text[ADDRESS_TEXT_MAX];
    struct addrinfo *found;
    int rc = address_look_up(address, AI_PASSIVE, &found, err);
    if (rc != 0)
        return rc;
    int descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0)
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (descriptor < 0 || bind(descriptor, found->ai_addr, found->ai_addrlen) != 0 ||
        listen(descriptor, SOMAXCONN) != 0)
        rc = error_from_errno(err, "cannot listen on %s", address_format(text, address));
    freeaddrinfo(found);
    if (rc != 0) {
        if (descriptor >= 0)
            close(descriptor);
        return rc;
    }
    *listener = NEW(struct listener);
    **listener = (struct listener){.loop = loop, .accept = accept, .arg = arg};
    (*listener)->pause = timer_new(loop, resume_accepting, *listener);
    ev_io_init(&(*listener)->watcher, on_acceptable, descriptor, EV_READ);
    resume_accepting(*listener);
    return 0;
}

void listener_close(struct listener *listener)
{
    if (listener == NULL)
        return;
    ev_io_stop(listener->loop->ev, &listener->watcher);
    close(listener->watcher.fd);
    timer_free(listener->pause);
    free(listener);
}
