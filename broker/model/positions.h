/* A set of positions in a name. Position n is in front of its nth word, counted from 0. */
#pragma once

#include "common/bytes.h"
#include "proto/limits.h"

enum {
    POSITION_MAX = DESTINATION_NAME_MAX + 1, /* the end of a name that has only empty words */
    POSITION_LIMBS = POSITION_MAX / 64 + 1,
};

struct positions {
    uint64_t limbs[POSITION_LIMBS];
};

static inline void positions_add(struct positions *set, size_t position)
{
    set->limbs[position / 64] |= 1ULL << position % 64;
}

static inline bool positions_have(struct positions set, size_t position)
{
    return (set.limbs[position / 64] >> position % 64 & 1) != 0;
}

static inline bool positions_are_empty(struct positions set)
{
    uint64_t any = 0;
    for (size_t i = 0; i < POSITION_LIMBS; i++)
        any |= set.limbs[i];
    return any == 0;
}

static inline struct positions positions_below(size_t end)
{
    struct positions set;
    for (size_t i = 0; i < POSITION_LIMBS; i++)
        set.limbs[i] = i < end / 64 ? UINT64_MAX : i == end / 64 ? (1ULL << end % 64) - 1 : 0;
    return set;
}

/* The next position of each that is in both sets. */
static inline struct positions positions_after(struct positions a, struct positions b)
{
    uint64_t carry = 0;
    for (size_t i = 0; i < POSITION_LIMBS; i++) {
        uint64_t both = a.limbs[i] & b.limbs[i];
        a.limbs[i] = both << 1 | carry;
        carry = both >> 63;
    }
    return a;
}

/* All from the set's first up to `last`. */
static inline struct positions positions_onward(struct positions set, size_t last)
{
    struct positions onward = positions_below(last + 1);
    for (size_t i = 0; i < POSITION_LIMBS; i++) {
        onward.limbs[i] &= set.limbs[i] | (0 - set.limbs[i]);
        if (set.limbs[i] != 0)
            break;
    }
    return onward;
}
