/* Shared by the files of common/os. */
#pragma once

#include "common/clock.h"
#include "common/log.h"
#include "common/os/os.h"
#include "common/tcp.h"

#include <ev.h>
#include <pthread.h>

struct signal_watch {
    ev_signal watcher;
    callback_fn *run;
    void *arg;
};

struct loop {
    struct ev_loop *ev;
    struct loop *owner; /* of a loop that thread.h made; else NULL */
    char **argv;
    struct list tasks;
    struct list lines[TASK_LINES];
    struct list overdue; /* tasks of sockets that were ready in a turn that had run too long */
    ev_prepare before_sleep;
    ev_check after_sleep;
    uint64_t turn_began_ms;
    ev_idle stay_awake;
    struct signal_watch signals[3];
    size_t signal_count;
    struct loop_tls tls;
    struct log_limit complaints;
    struct worker *resolver; /* made at the first host name */
    size_t lookups;          /* that it has yet to finish */
};

/* A guest loop, on that one of libev's backends. */
struct loop *loop_new_on(unsigned backend);

/* A turn is bounded, so that timers and urgent sockets are served however much the clients ask for. */
bool loop_turn_is_over(const struct loop *loop);

struct socket {
    ev_io watcher;
    struct loop *loop;
    int descriptor;        /* -1 while there is none */
    int wanted;            /* libev's event bits */
    struct dial *dial;     /* until it is connected */
    bool is_shaking_hands; /* or, if it was accepted, waiting to see whether the peer will */
    bool is_accepted;
    bool is_patient;
    struct tls *tls;       /* NULL: plain */
    struct error *failure; /* of the dial or the handshake */
    struct task report_failure;
    struct task overdue;
    socket_ready_fn *ready;
    void *arg;
    char *peer;
    char *origin_name; /* NULL unless it speaks for a client */
    bool origin_is_encrypted;
    struct proxy_header *proxy_header; /* while it is being read */
};

struct socket *socket_new(struct loop *loop, int descriptor, const struct address *peer);
/* What the loop waits for, whatever the owner wants. */
void socket_wait_for(struct socket *socket, int events);
/* It never opened. The owner's next read or write says why. */
void socket_fail(struct socket *socket, const struct error *err);
void socket_drop_descriptor(struct socket *socket);

/* The descriptor of a socket that has a dial is ready. */
void dial_advance(struct socket *socket);
/* Its socket is being closed. */
void dial_abandon(struct dial *dial);
int address_look_up(const struct address *address, int flags, struct addrinfo **found, struct error *err);

/* False for another family than IPv4 and IPv6. */
bool sockaddr_read(const struct sockaddr_storage *from, struct ip *ip, uint16_t *port);
void socket_set_peer(struct socket *socket, const struct address *peer);

/* For a socket that is connected. Each opens it at once, unless the loop uses TLS for its kind. */
void handshake_as_caller(struct socket *socket, const char *host);
void handshake_as_callee(struct socket *socket, bool is_from_proxy);
/* Its descriptor is ready. */
void handshake_advance(struct socket *socket);
