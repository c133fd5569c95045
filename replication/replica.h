/* A broker's part in its group: the role machine, joined to the store, the name servers and the link.
 * It moves opaque batches and knows nothing about queues. Call it only from the loop's thread. */
#pragma once

#include "replication/keeper.h"

struct replica;

/* At most one of the two is set. The program supplies them, as the simulator could not run them. */
struct replica_outside {
    struct arbiter *(*open_arbiter)(const void *config, const struct arbiter_setup *setup);
    struct keeper *(*open_keeper)(const void *config, const struct keeper_setup *setup);
    const void *config;
};

struct replica_config {
    const char *name;
    const char *group;
    struct address listen;                  /* for replication */
    struct address advertised;              /* the same, as the peer reaches it */
    uint16_t client_port;                   /* as clients reach it, on the advertised host */
    uint16_t openwire_port;                 /* likewise */
    uint16_t rocketmq_port;                 /* likewise */
    uint16_t http_port;                     /* likewise */
    const struct address_list *nameservers; /* none: the broker runs alone, or with its keeper */
    struct replica_outside outside;
    const struct cluster_secrets *secrets;
    uint64_t min_copies;
    uint64_t register_interval_ms;
    uint64_t slave_timeout_ms;
    uint64_t master_timeout_ms;
    uint64_t disk_timeout_ms;
};

/* Fills in what the configuration says. `address` holds text for it. */
void replica_describe_config(const struct replica_config *config, Cluster__Broker *broker,
                             char address[ADDRESS_TEXT_MAX]);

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
/* What a serving master tells the name servers that it holds; replica_publish sends it. NULL when alone. */
struct catalog_feed *replica_catalog_feed(struct replica *replica);
/* Whether a serving master's group drains. When it does not, the group is no longer retired either. */
void replica_set_draining(struct replica *replica, bool is_draining);
void replica_tick(struct replica *replica, uint64_t elapsed_ms);

/* As role_order. */
int replica_order(struct replica *replica, enum role_order order, struct error *err);
/* An operator's order to raise the data format without waiting for brokers that are away. It ends as the
 * role's orders do. */
int replica_order_rise(struct replica *replica, struct error *err);
/* Takes over what was learnt of the group's brokers while this one waited for a shared store. */
void replica_recall_peers(struct replica *replica, const struct peer_formats *seen);
/* For reading, and for hand-overs. */
struct role *replica_role(struct replica *replica);
/* The role's report, with the progress of a catch-up. */
const struct role_report *replica_report(const struct replica *replica);

/* For monitoring. The pointers are valid until the loop goes on. */
struct replica_facts {
    const char *role; /* master, slave or waiting */
    const struct role_report *report;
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

bool replica_reaches_arbiter(const struct replica *replica);
bool replica_holds_producers(const struct replica *replica);
/* The slave that commits wait for confirms batches faster than it applies them. */
bool replica_slave_is_behind(const struct replica *replica);
/* The slave that commits wait for is short of disk space. */
bool replica_slave_is_low_on_space(const struct replica *replica);
