/* Turns a host into socket addresses without blocking the caller. */
#pragma once

#include "common/address.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    LOOKUP_TARGETS_MAX = 4
};

struct host_lookup {
    int failure; /* getaddrinfo's */
    size_t count;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } targets[LOOKUP_TARGETS_MAX];
};

/* False if the host is a name, which needs host_lookup_start. */
bool host_lookup_numeric(struct host_lookup *lookup, const struct address *address);

/* Asks on another thread. `*descriptor` becomes readable when host_lookup_finish may be called. The caller
 * closes it, and may do so at any time. */
int host_lookup_start(const struct address *address, int *descriptor, struct error *err);
int host_lookup_finish(struct host_lookup *lookup, int descriptor, struct error *err);
