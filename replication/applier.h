/* What replication needs of whatever applies the journal, and what every follower does with it. */
#pragma once

#include "broker/store/snapshot.h"

struct conn;

struct applier {
    /* Forget all state, and stop using the journal and the checkpoint. */
    void (*unload)(void *arg);
    /* Build the state again from the store. */
    void (*load)(void *arg);
    /* True while it does not keep up with the batches, and while it can take no more. */
    bool (*is_behind)(void *arg);
    bool (*is_full)(void *arg);
    /* Adds what the state holds to a registration, which may borrow from it until the loop's next turn. */
    void (*describe)(void *arg, Cluster__Broker *registration);
    /* Takes over a connection to the replication port that speaks the gateway's protocol. */
    void (*adopt_gateway)(void *arg, struct conn *conn);
    void *arg;
};

/* True while a follower must take no more batches. */
bool applier_is_full(const struct applier *applier, const struct store *store);
/* Puts a complete snapshot in the place of the store's contents, and closes it. After ERR_NO_SPACE the
 * store is as it was. */
int applier_install(const struct applier *applier, struct store *store, struct snapshot_sink *snapshot,
                    struct error *err);
/* Call it before storing batches or rows of that format, as a peer gives it. ERR_INVALID: this release does
 * not know it, so they must be neither stored nor confirmed. */
int follower_take_format(struct store *store, uint64_t format, struct error *err);
/* Cuts what the journal has after that position. */
void follower_cut_journal(struct store *store, uint64_t position);
