/* What starts and stops with a master's service: a protocol, or a bridge. */
#pragma once

#include "broker/session/host.h"

struct client_ops;
struct conn;

/* Each gets the service's `arg`. */
struct service_ops {
    const char *option;              /* that sets the port, for messages */
    const struct client_ops *client; /* NULL for one that only follows the host's role */
    callback_fn *on_start;           /* optional: the host has got its core */
    callback_fn *on_stop;            /* optional: the clients are dismissed, and the core is about to go */
    callback_fn *release;            /* frees the protocol's server, and the service with it */
    bool is_always_open;             /* it takes connections in any role */
    bool needs_reset;     /* its clients fail their waiting requests only at a reset, not at an end */
    bool sends_ungreeted; /* its clients may send messages before they have heard anything */
};

/* It lives inside the protocol's server. */
struct service {
    struct list node;
    struct host *host;
    const struct service_ops *ops;
    void *arg;
    struct address address; /* port 0: none. The gateway listens there */
};

/* The host owns the service. `address` may be NULL. */
void service_add(struct service *service, struct host *host, const struct address *address,
                 const struct service_ops *ops, void *arg);

/* How a connection has come. A zeroed one is direct. */
struct arrival {
    uint64_t watch;    /* of the broker that passes it on */
    bool is_abandoned; /* its client has been told that it is over, so it only lingers */
};

/* Gives a service a client's connection. */
void service_adopt(void *service, struct conn *conn, struct arrival arrival);

void services_start(struct host *host);
void services_stop(struct host *host);
/* They must be stopped, and the host's clients closed. */
void services_close(struct host *host);
