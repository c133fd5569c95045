/* When a master may raise its group's data format. No I/O. docs/deployment.md gives the rule for operators.
 */
#pragma once

#include "proto/data_format.h"
#include "replication/role.h"

enum {
    PEER_FORMATS_MAX = 32 /* twice as many as a name server lists of one group */
};

/* Another broker of the group. Those of a shared store have no store id of their own, so it goes by its name
 * and the address of its client port. */
struct peer_format {
    char name[LABEL_MAX + 1];
    struct address address;
    uint32_t newest; /* that its release knows */
    bool is_away;
};

/* A zeroed one is empty. */
struct peer_formats {
    struct peer_format items[PEER_FORMATS_MAX];
    size_t count;
    bool is_current; /* some name server answers */
};

bool peer_format_is_same_broker(const struct peer_format *a, const struct peer_format *b);

/* Adds a registered broker to a list. Of two entries for one broker, the older release counts. */
void peer_formats_add(struct peer_formats *list, const struct peer_format *peer);

/* Brings all that was ever `seen` up to date with who is `registered` now. A broker of an older release that
 * has left is remembered until it returns, or one that was not seen before joins in its place. */
void peer_formats_update(struct peer_formats *seen, const struct peer_formats *registered);

/* What a master knows beside that. */
struct upgrade_view {
    enum second_copy second_copy;
    bool is_founding; /* it opens the first epoch of a new group */
    bool is_ordered;  /* an operator says that no broker of an older release will come back */
    bool has_nameservers;
    const char *follower; /* its name, or NULL */
    uint32_t follower_newest;
    bool follower_is_in_sync;
};

/* Whether the format may rise to the newest now. If not, `wait` says what for. */
bool upgrade_may_raise(const struct upgrade_view *view, const struct peer_formats *seen, struct error *wait);
