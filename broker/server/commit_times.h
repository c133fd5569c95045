/* How long batches take to commit. One at a time is timed. A zeroed one is ready. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    COMMIT_BUCKETS = 15
};

struct commit_times {
    uint64_t buckets[COMMIT_BUCKETS]; /* those above the last are only in `count` */
    uint64_t count;
    uint64_t sum_us;
    uint64_t position; /* of the batch that is being timed, or 0 */
    uint64_t began_us;
    uint64_t seen; /* batches up to here were written too long ago to be timed */
};

static inline uint64_t commit_bucket_us(size_t index)
{
    return (uint64_t)250 << index;
}

static inline void commit_times_add(struct commit_times *times, uint64_t took_us)
{
    size_t index = 0;
    while (index < COMMIT_BUCKETS && took_us > commit_bucket_us(index))
        index++;
    if (index < COMMIT_BUCKETS)
        times->buckets[index]++;
    times->count++;
    times->sum_us += took_us;
}
