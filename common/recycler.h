/* Small blocks that come and go with every message. A thread that has asked for it keeps those that it frees
 * and takes them again, at a tenth of the allocator's cost. They are ordinary blocks, so any thread may free
 * one. */
#pragma once

#include "common/check.h"
#include "common/memory.h"

#define RECYCLED_BYTES_MAX (8 * MIB)

enum {
    RECYCLED_SIZE_MAX = 256,
    RECYCLED_SIZE_STEP = 16,
    CACHE_LINE_SIZE = 64,
};

struct recycled {
    struct recycled *next;
};

struct recycler {
    struct recycled *by_size[RECYCLED_SIZE_MAX / RECYCLED_SIZE_STEP + 1];
    size_t room; /* in steps */
};

extern _Thread_local struct recycler recycler;

/* Frees what the thread keeps, and lets it keep that many bytes from here on. At first it keeps none. */
void recycler_reset(size_t bytes);

static inline size_t recycler_steps(size_t size)
{
    return (size + RECYCLED_SIZE_STEP - 1) / RECYCLED_SIZE_STEP;
}

/* The size must not be 0. */
static inline void *recycler_take(size_t size)
{
    if (size > RECYCLED_SIZE_MAX)
        return memory_allocate(size);
    size_t steps = recycler_steps(size);
    struct recycled *block = recycler.by_size[steps];
    if (block == NULL)
        return memory_allocate(steps * RECYCLED_SIZE_STEP);
    recycler.by_size[steps] = block->next;
    recycler.room += steps;
    for (size_t at = 0; block->next != NULL && at < size;
         at += CACHE_LINE_SIZE) /* it was freed thousands of messages ago */
        __builtin_prefetch((char *)block->next + at, 1);
    return block;
}

/* For one that was taken with that size, or a larger one. */
static inline void recycler_give(void *memory, size_t size)
{
    size_t steps = recycler_steps(size);
    if (size > RECYCLED_SIZE_MAX || steps > recycler.room) {
        free(memory);
        return;
    }
    struct recycled *block = memory;
    block->next = recycler.by_size[steps];
    recycler.by_size[steps] = block;
    recycler.room -= steps;
}
