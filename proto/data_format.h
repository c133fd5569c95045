/* The versions of what a group of brokers stores and replicates. docs/storage.md says what each adds. */
#pragma once

#include <stdint.h>

enum data_format {
    DATA_FORMAT_1 = 1,
    DATA_FORMAT_2 = 2,
    DATA_FORMAT_NEWEST = DATA_FORMAT_2,
};

/* For a field that gives a format, which release 0.1.0 leaves at 0. */
static inline uint32_t format_or_first(uint32_t format)
{
    return format != 0 ? format : DATA_FORMAT_1;
}
