#include "client/cli/bench/histogram.h"

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS
};

void histogram_add(struct histogram *histogram, uint64_t value)
{
    unsigned shift = value < STEPS ? 0 : (unsigned)(63 - __builtin_clzll(value) - HISTOGRAM_STEP_BITS);
    histogram->buckets[(uint64_t)shift * STEPS + (value >> shift)]++;
    histogram->count++;
}

void histogram_merge(struct histogram *histogram, const struct histogram *other)
{
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        histogram->buckets[bucket] += other->buckets[bucket];
    histogram->count += other->count;
}

static uint64_t highest_in(unsigned bucket)
{
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return (((uint64_t)bucket - (uint64_t)shift * STEPS + 1) << shift) - 1;
}

uint64_t histogram_quantile(const struct histogram *histogram, unsigned per_mille)
{
    uint64_t wanted = (histogram->count * per_mille + 999) / 1000;
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen >= wanted)
            return highest_in(bucket);
    }
    return 0;
}
