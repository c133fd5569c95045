/* The cluster at one moment: all name servers' answers merged, or what brokers say when they are greeted. */
#pragma once

#include "client/cluster/probe.h"
#include "client/cluster/target.h"
#include "proto/cluster.pb-c.h"

enum {
    VIEW_WAIT_MS = 1000,   /* for a server that may be frozen */
    VIEW_BROKERS_MAX = 32, /* of one group; any more are left out */
};

struct group_view {
    const char *name;
    const Cluster__Broker *brokers[VIEW_BROKERS_MAX]; /* by name */
    size_t broker_count;
    const Cluster__Record *record; /* the newest; NULL if none is known */
    const Cluster__Broker *master; /* or NULL */
    const Cluster__Broker *slave;  /* or NULL */
    bool in_sync;
    bool is_default;
    bool is_draining;
    bool is_retired;
    uint64_t epoch;
};

struct view {
    bool direct;                                 /* brokers were asked, so roles are all that is known */
    struct probe sources[ADDRESS_LIST_MAX];      /* own the memory that the groups point to */
    Cluster__Broker described[ADDRESS_LIST_MAX]; /* if `direct` */
    struct arena arena;                          /* of their bridges */
    size_t source_count;
    struct group_view *groups; /* by name; bounded by the size of a Routes frame */
    size_t group_count;
};

/* Fails if nobody answers, or a broker refuses the login. Call view_free whatever the result. */
int view_take(struct view *view, const struct target *target, uint64_t timeout_ms, struct error *err);
void view_free(struct view *view);

/* For a view that has not exactly one group. Returns an error. */
int view_explain_groups(const struct view *view, const struct target *target, struct error *err);

/* NULL if there is none. */
const struct group_view *view_find_group(const struct view *view, const char *name);
/* The group for new destinations: the default one, or else any that is not draining. `except` may be NULL. */
const struct group_view *view_find_home(const struct view *view, const char *except);

static inline bool view_takes_work(const struct group_view *group)
{
    return !group->is_draining && !group->is_retired;
}

/* Accepts NULL. */
static inline bool view_is_served(const struct group_view *group)
{
    return group != NULL && group->master != NULL && group->master->serving;
}

/* What a name server answered, or NULL. */
const Cluster__Routes *view_routes(const struct view *view, size_t source);

struct address view_address_of(const Cluster__Broker *broker);
