/* Reading a store's checkpoint and journal again and again, at a bounded rate, so that damage is found while
 * the other copy can still repair it. Call it only from the loop's thread. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

struct store;

/* What each broker of a pair tells the other of its copy. The numbers are those on the wire. */
enum copy_state {
    COPY_UNKNOWN,  /* no link, or a release that does not scrub */
    COPY_SOUND,    /* no damage is known */
    COPY_DAMAGED,  /* in the checkpoint */
    COPY_VERIFIED, /* read whole and found sound since it heard that the other is damaged */
};

/* The counts are since the process started. */
struct scrub_report {
    uint64_t passes;
    uint64_t percent;       /* of the pass in progress; 100 between two */
    uint64_t pass_ended_ms; /* since 1970; 0 before the first has */
    uint64_t bytes;
    uint64_t findings;
    uint64_t repairs;
    bool is_damaged;      /* until a repair, or a pass that finds nothing */
    struct error finding; /* the latest */
};

enum copy_state scrub_own_copy(const struct store *store);
/* Forgets what is more than a second or two old. */
enum copy_state scrub_peer_copy(const struct store *store);
/* Takes any number that a peer may send. */
void scrub_hear_peer(struct store *store, uint32_t copy_state);
