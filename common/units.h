/* Counts, sizes and durations as people write them. */
#pragma once

#include "common/error.h"

#include <stdint.h>

enum {
    UNITS_TEXT_MAX = 32
};

int units_parse_count(const char *text, uint64_t *count, struct error *err);

/* "4096", "64MiB", "64 MB", "1.5g". K, M, G and T are powers of 1024 however they are spelled. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);

/* "250ms", "1.5s", "2 min", "1h". Only zero may go without a unit. */
int units_parse_duration(const char *text, uint64_t *milliseconds, struct error *err);

/* Returns `out`. */
const char *units_format_count(char out[UNITS_TEXT_MAX], uint64_t count);
/* Exact, in the largest unit that divides the value. Both return `out`. */
const char *units_format_size(char out[UNITS_TEXT_MAX], uint64_t bytes);
const char *units_format_duration(char out[UNITS_TEXT_MAX], uint64_t milliseconds);
/* Rounded down, to the largest unit of which it has two. */
const char *units_format_age(char out[UNITS_TEXT_MAX], uint64_t milliseconds);
