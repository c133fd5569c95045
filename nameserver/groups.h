/* What a name server knows: for each group its registered brokers, in memory, and its acceptor, on disk. */
#pragma once

#include "common/folder.h"
#include "common/loop.h"
#include "common/table.h"
#include "proto/acceptor.h"

enum {
    GROUPS_MAX = 1000,
    REGISTRATIONS_MAX = 800,
    BROKERS_PER_GROUP_MAX = 16,
};

struct group {
    UT_hash_handle by_name;
    char name[LABEL_MAX + 1];
    struct acceptor acceptor;
    Cluster__Broker *brokers[BROKERS_PER_GROUP_MAX]; /* borrowed from those who registered them */
    size_t broker_count;
};

struct groups {
    char *folder;
    struct file *lock;
    uint64_t store_id;
    struct group *table;
    size_t broker_count;
};

/* Claims the data folder and reads it. On failure there is nothing to close. */
int groups_open(struct groups *groups, struct loop *loop, const char *folder, struct error *err);
void groups_close(struct groups *groups);

struct group *groups_find(struct groups *groups, const char *name);
/* Adds the group if it is new. */
int groups_get(struct groups *groups, const char *name, struct group **group, struct error *err);

/* Blocks until the group's acceptor is durable. */
int groups_save(struct groups *groups, const struct group *group, struct error *err);

int groups_add_broker(struct groups *groups, Cluster__Broker *broker, struct error *err);
void groups_remove_broker(struct groups *groups, const Cluster__Broker *broker);

/* The registered broker in that role with the highest epoch, or NULL. Accepts NULL. */
const Cluster__Broker *group_newest(const struct group *group, Cluster__Role role);
/* Whether it has a broker or a record. */
bool group_is_known(const struct group *group);
