/* A broker's part in its group: the role machine, joined to the store, the name servers and a mode.
 * It moves opaque batches and knows nothing about queues. Call it only from the loop's thread. */
#pragma once

#include "replication/mode.h"

struct replica;

/* Borrows all that it is given. */
int replica_open(struct replica **replica, struct store *store, const struct replica_config *config,
                 const struct applier *applier, struct error *err);
/* Accepts NULL. */
void replica_close(struct replica *replica);

/* Call it from the store's `changed` task. It moves the commit point, and calls the applier's `unload` and
 * `load` when it steps down or installs a snapshot. A master raises the store's format here, and its caller
 * must then journal the rise. */
void replica_advance(struct replica *replica);
/* Call it after appending batches or changing `is_serving`, which the name servers are told. */
void replica_publish(struct replica *replica, bool is_serving);
/* What a serving master tells the name servers that it holds; replica_publish sends it. NULL without any. */
struct catalog_feed *replica_catalog_feed(struct replica *replica);
/* Whether a serving master's group drains. When it does not, the group is no longer retired either. */
void replica_set_draining(struct replica *replica, bool is_draining);
void replica_tick(struct replica *replica, uint64_t elapsed_ms);

/* As role_order. */
int replica_order(struct replica *replica, enum role_order order, struct error *err);
/* An operator's order to raise the data format without waiting for brokers that are away. It ends as the
 * role's orders do. */
int replica_order_rise(struct replica *replica, struct error *err);
/* Whether a hand-over could succeed now; else why not. */
int replica_check_hand_over(const struct replica *replica, struct error *err);
/* Takes over what was learnt of the group's brokers while this one waited for a shared store. */
void replica_recall_peers(struct replica *replica, const struct peer_formats *seen);
/* The broker that serves if this one does not. It is valid until the loop goes on. */
struct master_hint replica_other_master(const struct replica *replica);
/* For reading, and for hand-overs. */
struct role *replica_role(struct replica *replica);

/* For monitoring. The pointers are valid until the loop goes on. */
struct replica_facts {
    const char *role;                 /* master, slave or waiting */
    const struct role_report *report; /* with the progress of a catch-up */
    const struct group_record *record;
    uint64_t epoch;
    bool is_in_sync;
    enum data_format data_format;
    const char *upgrade_wait;       /* what a master's rise to the newest format waits for; else empty */
    uint64_t lag_bytes;             /* sent to the follower, and not yet on its disk */
    bool reaches[ADDRESS_LIST_MAX]; /* each name server */
};

struct replica_facts replica_inspect(const struct replica *replica);
/* Fills in the fields on the data format, which borrow from the replica. */
void replica_describe_format(const struct replica *replica, Cluster__Broker *broker);

struct backpressure {
    bool holds_producers; /* so that a follower can catch up */
    bool slave_is_behind; /* the one that commits wait for confirms batches faster than it applies them */
    bool slave_is_low_on_space;
};

struct backpressure replica_backpressure(const struct replica *replica);
