/* Turns a host into socket addresses without blocking the caller. */
#pragma once

#include "common/address.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    LOOKUP_TARGETS_MAX = 4
};

struct lookup {
    int failure; /* getaddrinfo's */
    size_t count;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } targets[LOOKUP_TARGETS_MAX];
};

/* False if the host is a name, which needs lookup_start. */
bool lookup_numeric(struct lookup *lookup, const struct address *address);

/* Asks on another thread. `*descriptor` becomes readable when lookup_finish may be called. The caller
 * closes it, and may do so at any time. */
int lookup_start(const struct address *address, int *descriptor, struct error *err);
int lookup_finish(struct lookup *lookup, int descriptor, struct error *err);
