/* Which command ids a connection has seen.
 *
 * After a reconnect a failover client repeats its open transactions, with their old command ids and without
 * their acknowledgements. An id that is missing from a transaction's span may have been one of those. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    REPLAY_RUNS_MAX = 4096, /* past it the lower half is forgotten, and counts as missing */
};

/* A zeroed one is empty. */
struct replay {
    struct id_run {
        uint32_t first;
        uint32_t last;
    } * runs; /* in order, and never touching */
    size_t count;
    size_t capacity;
};

void replay_note(struct replay *replay, uint32_t id);
bool replay_has_all(const struct replay *replay, uint32_t first, uint32_t last);
void replay_release(struct replay *replay);
