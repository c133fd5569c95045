/* Where a checkpoint holds deleted and replaced rows. The keys are divided into zones of about one compaction
 * step. Each has an upper bound of its dead bytes, which writes raise and a measurement makes exact, so
 * nothing need be known of what rows mean, and nothing is stored. No I/O. */
#pragma once

#include "broker/store/kv.h"

enum {
    ZONES_MAX = 16384
};

/* What is known of the rows between two keys. */
struct usage {
    uint64_t bytes; /* on disk */
    uint64_t dead_bytes;
    uint64_t largest_row;
    struct key top;        /* no live row has this key or a higher one */
    uint64_t smallest_row; /* of the live ones; 0 if there are none, or nothing is known */
    uint64_t sure_bytes;   /* those of the dead bytes that are no guess */
};

/* How little a compaction must win. */
enum urgency {
    URGENCY_NONE, /* rows may still be going, so a zone is left until nearly all of it is dead */
    URGENCY_DUE,
    URGENCY_LOW_ON_SPACE,
};

struct zone {
    struct key from; /* it ends where the next begins */
    struct usage usage;
    bool may_count_twice; /* the next write may be in `usage` already */
    bool has_failed;
};

struct dead_space {
    uint64_t step_bytes;
    struct key end;
    struct zone *zones;
    size_t count;
    size_t capacity;
    bool is_measuring;
    struct key measured_from;
    struct usage written_meanwhile;
};

/* The beginning of the zone that dead_space_choose gave, or all of it. */
struct measurement {
    struct key_range range;
    struct usage usage;
    uint64_t rest_bytes; /* of the zone, after the range */
    bool has_failed;
};

/* At first all of the store's `bytes` may be dead. */
void dead_space_init(struct dead_space *space, const struct key_range *keys, uint64_t bytes,
                     uint64_t step_bytes);
void dead_space_release(struct dead_space *space);

/* The size that zones should have, which is more than a step only in a store with too many of them. */
uint64_t dead_space_zone_bytes(const struct dead_space *space);
/* An upper bound for the whole store. */
uint64_t dead_space_bytes(const struct dead_space *space);

/* Call it after each write, with the sorted set. */
void dead_space_note_write(struct dead_space *space, const struct changeset *set);

/* Whether compacting those rows would win enough for what it rewrites. */
bool dead_space_is_worth_compacting(const struct usage *usage, uint64_t step_bytes, enum urgency urgency);

/* Whether the store has more dead space than it may keep. */
bool dead_space_is_excessive(const struct dead_space *space);

/* Gives the zone to measure next, unless the store has little dead space.
 * dead_space_note_measurement must follow before the next choice. */
bool dead_space_choose(struct dead_space *space, enum urgency urgency, struct key_range *zone);
/* Of that zone, as it was chosen. */
struct usage dead_space_chosen_usage(const struct dead_space *space);
/* A zone whose compaction failed is passed over until dead_space_retry.
 * `is_writing`: a write has begun of which dead_space_note_write has yet to hear. */
void dead_space_note_measurement(struct dead_space *space, const struct measurement *measurement,
                                 bool is_writing);
void dead_space_retry(struct dead_space *space);
