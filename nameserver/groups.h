/* What a name server knows: for each group its registered brokers and its catalog, in memory, and its
 * acceptor, on disk. */
#pragma once

#include "common/folder.h"
#include "common/loop.h"
#include "common/table.h"
#include "proto/acceptor.h"
#include "proto/limits.h"

enum {
    REGISTRATIONS_MAX = 800,
    BROKERS_PER_GROUP_MAX = 16,
};

/* What decides where clients go. It follows from the rest, by groups_review. */
struct group_status {
    uint64_t founded_ms;
    bool is_listed; /* founded, and not removed */
    bool is_retired;
    bool is_serving;
    bool is_draining; /* as its last serving master said */
    bool has_catalog; /* a whole one, though perhaps of a master that is gone */
};

/* A group's part of the catalog; catalog.c keeps it. */
struct group_catalog {
    struct list holdings; /* those named longest ago first */
    size_t count;
    uint64_t history_id;
    uint64_t epoch;
    uint64_t upload; /* the newest; no other may change it */
    bool is_whole;
    bool has_overflowed; /* during this upload */
};

struct group {
    UT_hash_handle by_name;
    char name[LABEL_MAX + 1];
    struct acceptor acceptor;
    struct acceptor saved;                           /* as it was last written or read */
    Cluster__Broker *brokers[BROKERS_PER_GROUP_MAX]; /* borrowed from those who registered them */
    size_t broker_count;
    struct group_status status;
    struct address rocketmq; /* of the serving master, or the last one; no port if there has been none */
    struct group_catalog catalog;
};

struct place;

/* Told of changes, from inside the call that makes them. */
struct groups_observer {
    void (*on_layout)(void *arg);
    /* NULL: every route. */
    void (*on_route)(void *arg, struct place *place);
    void *arg;
};

struct groups {
    char *folder;
    struct file *lock;
    uint64_t store_id;
    struct group *table;
    size_t broker_count;
    char default_name[LABEL_MAX + 1]; /* empty: the oldest */
    struct group *listed[GROUPS_MAX]; /* oldest first */
    size_t listed_count;
    uint64_t latest_founded_ms;
    struct place *places;
    size_t holding_count;
    uint64_t uploads;
    struct groups_observer observer;
};

/* Locks the data folder and reads it. On failure there is nothing to close. */
int groups_open(struct groups *groups, struct loop *loop, const char *folder, struct error *err);
void groups_close(struct groups *groups);

struct group *groups_find(const struct groups *groups, const char *name);
/* Adds the group if it is new. */
int groups_get(struct groups *groups, const char *name, struct group **group, struct error *err);

/* Blocks until the group's acceptor is durable. After ERR_NO_SPACE it is as it was last saved. After ERR_IO
 * the disk's contents are unknown. */
int groups_save(struct groups *groups, struct group *group, struct error *err);

/* Keeps a copy of the record that a master has from another arbiter than the name servers. Blocking. ERR_IO:
 * the disk has failed. */
int groups_mirror(struct groups *groups, const Cluster__Broker *master, struct error *err);

/* Gives up the group's record if the broker knows of an adoption that has overruled it. Blocking, like the
 * last. */
int groups_learn_adoption(struct groups *groups, const Cluster__Broker *broker, struct error *err);

int groups_add_broker(struct groups *groups, Cluster__Broker *broker, struct error *err);
void groups_remove_broker(struct groups *groups, const Cluster__Broker *broker);

/* Call it after a change to the group's brokers, record or catalog. It may free the group. Accepts NULL. */
void groups_review(struct groups *groups, struct group *group);

/* Where topics live. NULL if there is none, or the one that is named is not listed. */
const struct group *groups_default(const struct groups *groups);

/* The registered broker in that role with the highest epoch, or NULL. Accepts NULL. */
const Cluster__Broker *group_newest(const struct group *group, Cluster__Role role);
/* The registered master, unless the record shows a later epoch. */
const Cluster__Broker *group_master(const struct group *group);
/* Whether it has a broker, or is listed. */
bool group_is_known(const struct group *group);
bool group_is_older(const struct group *a, const struct group *b);
/* The one address of its group, or else its own. */
const char *broker_host_for_clients(const Cluster__Broker *broker);
