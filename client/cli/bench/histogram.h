/* Percentiles of any number of values in fixed memory, to within 1%. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 7, /* each power of two is cut into this many bits' worth of buckets */
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

/* A zeroed one is empty. */
struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t count;
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* Adds all values of `other`. */
void histogram_merge(struct histogram *histogram, const struct histogram *other);

/* The value that `per_mille` thousandths of them do not exceed; 0 if there are none. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned per_mille);
