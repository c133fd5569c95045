/* A keeper stands in for both the arbiter and the slave: one outside party holds the lock that makes a broker
 * the master, and the copy from which the next master goes on. The brokers never talk to each other. */
#pragma once

#include "replication/applier.h"
#include "replication/nameserver_client.h"
#include "replication/role.h"

/* All is borrowed. */
struct keeper_setup {
    struct store *store;
    const struct applier *applier;
    const struct role *role;
    const struct group_hints *hints;
    uint64_t disk_timeout_ms;
};

/* The replica reads these fields. The keeper changes them, and then defers the store's `changed` task. */
struct keeper {
    const struct keeper_ops *ops;
    Cluster__Keeper kind;
    struct keeper_view view;
    uint64_t history_id; /* with a granted epoch, like the next */
    uint64_t founded_ms;
    uint64_t seen_epoch; /* of the master that a standby follows; 0 if it follows none */
    bool is_level;       /* a standby that could take over at once */
    uint64_t lag_bytes;
};

struct keeper_ops {
    /* Called whenever the store has moved. */
    void (*advance)(struct keeper *keeper);
    void (*tick)(struct keeper *keeper, uint64_t elapsed_ms);
    /* Corrects the role's own report. */
    void (*describe)(const struct keeper *keeper, struct role_report *report);
    /* Optional: an operator's order to give the keeper this broker's data. */
    int (*adopt)(struct keeper *keeper, struct error *err);
    void (*close)(struct keeper *keeper);
};
