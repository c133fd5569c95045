/* The modes with a master and a slave. They differ only in who keeps the group record. */
#pragma once

#include "replication/receiver.h"
#include "replication/replication_server.h"

struct pair;

struct arbiter_ops {
    Cluster__Keeper kind;
    uint64_t probe_every_ms; /* a read, so that its loss shows before it is needed; 0: never */
    /* One request at a time. pair_on_outcome follows exactly once, later, within a few seconds. */
    void (*ask)(struct pair *pair, struct arbiter_request *request);
    bool (*is_reachable)(const struct pair *pair);
    /* Frees the pair, and reports nothing more. */
    void (*close)(struct pair *pair);
};

struct pair {
    struct mode mode;
    const struct arbiter_ops *arbiter;
    uint64_t unasked_ms;
    struct liveness *liveness;
    struct replication_server *server;
    struct receiver *receiver; /* while there is a contact */
};

/* With the name servers as arbiter. */
mode_open_fn pair_open;

/* For another arbiter, around a zeroed `pair`. After a failure there is nothing to close. */
int pair_init(struct pair *pair, const struct mode *base, const struct arbiter_ops *arbiter,
              struct error *err);
void pair_on_outcome(void *pair, const struct arbiter_outcome *outcome);
