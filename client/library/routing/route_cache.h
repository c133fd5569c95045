/* What a client knows of the cluster: its groups, and which of them hold the destinations in use. A name
 * server's word on a group that it does not see serving counts for less than what was known before. All
 * functions need the client's lock. */
#pragma once

#include "client/library/connection/connection.h"
#include "client/library/message/destination.h"

enum {
    ROUTE_BUCKETS = 1024
};

/* A zeroed one is empty. */
struct group_set {
    struct broker_group **at;
    size_t count;
};

/* Where a destination's sends go; balancer.c keeps it. */
struct balance {
    struct group_set targets;
    uint64_t edition; /* of the route cache, when they were worked out */
    size_t turn;
    struct group_set earlier; /* the targets of the sends up to `barrier`; empty: they may be anywhere */
    uint64_t barrier;         /* a request's number; 0 once those have their outcomes */
};

struct route {
    struct route *next;  /* in its bucket */
    struct list by_use;  /* the longest unused first; not linked while it has consumers */
    struct list unasked; /* linked while the name server is yet to be asked */
    struct list unknown; /* linked until it can be used */
    Native__Kind kind;
    uint64_t asked_ms;
    bool is_answered;
    bool is_overdue;
    uint64_t version; /* rises with each answer */
    size_t consumer_count;
    struct group_set holders;
    struct balance balance;
    char name[];
};

struct route_cache {
    struct broker_group *groups[GROUPS_MAX]; /* oldest first */
    size_t group_count;
    struct broker_group *default_group;
    bool has_layout;
    bool is_layout_overdue;
    uint64_t begun_ms; /* when the layout was first asked for; 0 until then */
    uint64_t edition;  /* rises with each change */
    struct route *buckets[ROUTE_BUCKETS];
    size_t route_count; /* at most WATCHED_ROUTES_MAX */
    struct list by_use;
    struct list unasked;
    struct list unknown;
    uint64_t unsure_since_ms; /* 0 unless the name server lacks some group's catalog */
};

void route_cache_init(struct route_cache *cache);
void route_cache_release(struct route_cache *cache);

/* The same in every process and version, so that all producers send a key to one group. */
uint64_t route_cache_hash(const char *text, uint64_t seed);

/* Adds it if it is new. NULL if it cannot. */
struct broker_group *route_cache_group(struct route_cache *cache, const char *name);
/* Where first use creates a destination. NULL if that is not known. */
struct broker_group *route_cache_home(const struct route_cache *cache);

bool group_set_has(const struct group_set *set, const struct broker_group *group);
/* Copies the groups. False, and no change, if memory runs out. */
bool group_set_assign(struct group_set *set, struct broker_group *const *groups, size_t count);

/* NULL if it is not there. */
struct route *route_cache_use(struct route_cache *cache, struct destination destination);
/* Has it asked for. There must be room. NULL if memory runs out. */
struct route *route_cache_add(struct route_cache *cache, struct destination destination, uint64_t now_ms);
void route_cache_remove(struct route_cache *cache, struct route *route);
void route_pin(struct route *route);
void route_unpin(struct route_cache *cache, struct route *route);

static inline bool route_is_known(const struct route *route)
{
    return !list_is_linked(&route->unknown);
}

/* For the watch. */

void route_cache_take_layout(struct route_cache *cache, const Cluster__Layout *layout);
/* False if memory runs out. */
bool route_cache_take_route(struct route_cache *cache, const Cluster__Route *answer, uint64_t now_ms);
/* Ends the waits for the layout and for routes that have lasted long enough. */
void route_cache_tick(struct route_cache *cache, uint64_t now_ms, uint64_t timeout_ms);
/* For a new connection. */
void route_cache_ask_again(struct route_cache *cache);
