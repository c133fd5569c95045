/* What starts and stops with a master's service: a protocol's port, or a bridge. A closed port refuses TCP,
 * which is what makes a stock client try its next address. */
#pragma once

#include "broker/session/host.h"
#include "common/socket.h"

struct client_ops;

/* Each gets the service's `arg`. */
struct service_ops {
    const char *option;              /* that sets the port, for messages */
    const struct client_ops *client; /* NULL for one that only follows the host's role */
    bool is_always_open;             /* it listens in any role */
    callback_fn *on_start;           /* optional: the host has got its core */
    callback_fn *on_stop;            /* optional: the clients are dismissed, and the core is about to go */
    callback_fn *release;            /* frees the protocol's server, and the service with it */
};

/* It lives inside the protocol's server. */
struct service {
    struct list node;
    struct host *host;
    const struct service_ops *ops;
    void *arg;
    struct address address;
    struct listener *listener;
    struct timer *retry;
};

/* Checks that the address is free, but does not listen yet. The host owns the service in any case. */
int service_open(struct service *service, struct host *host, const struct address *address,
                 const struct service_ops *ops, void *arg, struct error *err);

/* The same without a port. */
void service_add(struct service *service, struct host *host, const struct service_ops *ops, void *arg);

/* A port that has been taken meanwhile is logged and tried again. */
void services_start(struct host *host);
void services_stop(struct host *host);
/* The host's clients must have been dismissed. */
void services_close(struct host *host);
