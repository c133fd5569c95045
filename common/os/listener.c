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
    const struct network_list *proxies;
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
    struct sockaddr_storage source = {0};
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
    struct ip ip;
    uint16_t port;
    sockaddr_read(&source, &ip, &port);
    struct address peer = ip_with_port(ip, port);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct socket *socket = socket_new(listener->loop, descriptor, &peer);
    handshake_as_callee(socket, listener->proxies != NULL && network_list_has(listener->proxies, ip));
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

static void set_flag(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

/* Gives a descriptor, or -1 with errno. */
static int listen_at(const struct addrinfo *place, bool is_floating)
{
    int descriptor = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    set_flag(descriptor, SOL_SOCKET, SO_REUSEADDR, true);
    set_flag(descriptor, IPPROTO_IP, IP_FREEBIND, is_floating);
    if (place->ai_family == AF_INET6)
        set_flag(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, false);
    if (bind(descriptor, place->ai_addr, place->ai_addrlen) != 0 || listen(descriptor, SOMAXCONN) != 0) {
        int number = errno;
        close(descriptor);
        errno = number;
        return -1;
    }
    /* For socket_tickle. It comes after the bind, so a second server on this port is still refused. */
    if (is_floating)
        set_flag(descriptor, SOL_SOCKET, SO_REUSEPORT, true);
    return descriptor;
}

int listener_open(struct listener **listener, struct loop *loop, const struct address *address,
                  listener_accept_fn *accept, void *arg, struct error *err)
{
    return listener_open_with(listener, loop, address, (struct listener_options){0}, accept, arg, err);
}

/* "::" stands for every address, also on a machine without IPv6. */
static struct address usable(const struct address *address)
{
    if (!address_is_wildcard(address->host))
        return *address;
    int trial = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0)
        return errno == EAFNOSUPPORT ? address_of("0.0.0.0", address->port) : *address;
    close(trial);
    return *address;
}

int listener_open_with(struct listener **listener, struct loop *loop, const struct address *address,
                       struct listener_options options, listener_accept_fn *accept, void *arg,
                       struct error *err)
{
    char text[ADDRESS_TEXT_MAX];
    struct address place = usable(address);
    struct addrinfo *found;
    int rc = address_look_up(&place, AI_PASSIVE, &found, err);
    if (rc != 0)
        return rc;
    int descriptor = listen_at(found, options.is_floating);
    if (descriptor < 0)
        rc = error_from_errno(err, "cannot listen on %s", address_format(text, address));
    freeaddrinfo(found);
    if (rc != 0)
        return rc;
    *listener = NEW(struct listener);
    **listener = (struct listener){.loop = loop, .proxies = options.proxies, .accept = accept, .arg = arg};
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
