/* Shared by socket.c, handshake.c and listener.c. */
#pragma once

#include "common/os/internal.h"
#include "common/tls.h"

#include <netdb.h>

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
};

struct socket *socket_new(struct loop *loop, int descriptor, const struct address *peer);
/* What the loop waits for, whatever the owner wants. */
void socket_wait_for(struct socket *socket, int events);
/* It never opened. The owner's next read or write says why. */
void socket_fail(struct socket *socket, const struct error *err);

void descriptor_enable(int descriptor, int level, int option);
int address_look_up(const struct address *address, int flags, struct addrinfo **found, struct error *err);

/* For a socket that is connected. Each opens it at once, unless the loop uses TLS for its kind. */
void handshake_as_caller(struct socket *socket, const char *host);
void handshake_as_callee(struct socket *socket);
/* Its descriptor is ready. */
void handshake_advance(struct socket *socket);
