/* Which groups hold which queues and streams. A group's catalog is what its newest master has sent, and stays
 * while the group has no master. Results are valid until the loop goes on. */
#pragma once

#include "nameserver/groups.h"

enum {
    HOLDINGS_MAX = 2000000,          /* pairs of a group and a destination */
    HOLDINGS_PER_GROUP_MAX = 400000, /* room for two catalogs, while one replaces the other */
};

struct holder {
    const struct group *group;
    uint32_t partitions; /* of a stream */
};

/* The listed groups that hold it, oldest first. All listed groups are in `groups->listed`. */
size_t catalog_holders(const struct groups *groups, Cluster__Kind kind, const char *name,
                       struct holder out[GROUPS_MAX]);

/* The known groups that have that name and hold that destination. Either may be NULL. */
size_t catalog_select(const struct groups *groups, const char *name, const Cluster__Destination *destination,
                      struct holder out[GROUPS_MAX]);

int catalog_check(const Cluster__Destination *destination, struct error *err);

/* Takes a part of a registered broker's catalog. `upload` belongs to its connection and begins as 0.
 * ERR_LIMIT: some items were left out, and the group counts as one whose catalog is not known. */
int catalog_apply(struct groups *groups, const Cluster__Broker *broker, uint64_t *upload,
                  const Cluster__Catalog *part, struct error *err);
void catalog_drop(struct groups *groups, struct group *group);

/* A destination that some group holds or somebody watches. */
struct place {
    UT_hash_handle by_key;
    struct list holdings;
    struct list watches;
    char key[]; /* the kind as one byte, then the name */
};

/* NULL if there is none. */
struct place *place_find(const struct groups *groups, Cluster__Kind kind, const char *name);
/* Adds it if it is new. The destination has passed catalog_check. */
struct place *place_get(struct groups *groups, const Cluster__Destination *destination);
/* Frees it if it is neither held nor watched. */
void place_release(struct groups *groups, struct place *place);
