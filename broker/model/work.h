/* All work on the loop is counted in one unit: about what it takes to look at one entry, try one binding or
 * copy 512 bytes. Whoever has used up a share gives way. It is a count and not a time, so a broker that is
 * short of CPU divides it in the same way, and a simulated run can be replayed. */
#pragma once

#include "common/bytes.h"
#include "common/check.h"

enum {
    WORK_SHARE_MAX = 8192, /* a few milliseconds */
    WORK_PER_RECORD = 2,
    WORK_PER_ENTRY = 2,   /* to make, seal or remove one */
    WORK_PER_BINDING = 4, /* to add or remove one */
};

static inline uint64_t work_to_copy(size_t bytes)
{
    return bytes / 512;
}

/* For bytes that are parsed or compared. */
static inline uint64_t work_to_search(size_t bytes)
{
    return bytes / 128;
}

/* Some steps cannot be divided, such as one message for many queues. A commit needs several turns of the
 * loop, and must not find such a step in each of them. So a pause of about a quarter its length follows. */
static inline uint64_t work_rest_ms(uint64_t work)
{
    static const uint64_t per_ms = 2ULL * WORK_SHARE_MAX;
    static const uint64_t longest_ms = 25;
    return work < 4 * per_ms ? 0 : MINIMUM(work / per_ms, longest_ms);
}
