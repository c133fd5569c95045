/* A replication mode says who decides which broker is the master, and where the second copy is. The replica
 * drives every mode through this one interface. docs/modes.md compares them.
 *
 *     mode            arbiter              second copy
 *     standalone.c    the folder's lock    none
 *     pair.c          the name servers     a slave
 *     etcd.c          etcd                 a slave
 *     database.c      PostgreSQL's row     the database
 *     shared.c        the folder's lock    the storage's own
 *
 * A mode reports to the role, and then defers the store's `changed` task. */
#pragma once

#include "replication/applier.h"
#include "replication/nameserver_client.h"
#include "replication/role.h"

/* What the broker is, as its mode sees it. */
struct mode_status {
    enum role_state state; /* a standby that follows through the storage counts as a slave */
    uint64_t epoch;
    bool is_in_sync;
    bool is_new_group; /* the next epoch is its first */
    bool reaches_arbiter;
    uint64_t lag_bytes; /* on their way to the second copy */
};

/* The first five are optional. */
struct mode_ops {
    /* Whenever the store has moved, before the role steps. */
    void (*advance)(struct mode *mode);
    /* The mode's part of what the role asks for. The replica appends an epoch's first batch afterwards. */
    void (*carry_out)(struct mode *mode, enum role_action action);
    /* On a master: sends what has been appended on its way to the second copy. */
    void (*replicate)(struct mode *mode);
    void (*tick)(struct mode *mode, uint64_t elapsed_ms);
    /* In place of role_order. */
    int (*order)(struct mode *mode, enum role_order order, struct error *err);
    struct mode_status (*status)(const struct mode *mode);
    /* Corrects the role's own report. */
    void (*describe)(const struct mode *mode, struct role_report *report);
    void (*close)(struct mode *mode);
};

/* Each mode's struct has one. */
struct mode {
    /* From the replica. */
    const struct replica_config *config;
    struct store *store;
    const struct applier *applier;
    struct role *role;
    struct nameserver_client *nameservers;

    const struct mode_ops *ops;
    struct sender *sender; /* of the link to a follower, while there is one */
    bool is_report_old;    /* set it to have the log told before the next tick */
};

/* Copies `base`, and starts the role. */
void mode_init(struct mode *mode, const struct mode *base, const struct mode_ops *ops,
               Cluster__Keeper arbiter, enum second_copy second_copy);
/* Lets the role open that epoch. Name servers list the group by the record that this makes. */
void mode_take_lock(struct mode *mode, uint64_t history_id, uint64_t epoch, uint64_t founded_ms);
/* Brings the parts of the role's view that the store decides up to date. */
void view_store(struct role_view *view, const struct store *store);
/* Has the replica advance soon. */
void mode_wake(const struct mode *mode);

/* A broker without name servers or a second copy. */
mode_open_fn standalone_open;
/* The store must have been opened as a shared one. Only real processes have it. */
mode_open_fn shared_open;
