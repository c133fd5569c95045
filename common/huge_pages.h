/* Filling fresh memory takes longer for its page faults than for its bytes, unless the pages are huge. */
#pragma once

#include "common/check.h"

#include <stdint.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * MIB)
#define HUGE_PAGES_FROM (8 * MIB) /* allocators keep such blocks apart from all smaller ones */

/* For a block that has just been allocated, or NULL. Returns it. */
static inline void *in_huge_pages_if_large(void *memory, size_t size)
{
    if (memory != NULL && size >= HUGE_PAGES_FROM) {
        size_t skipped = -(uintptr_t)memory % HUGE_PAGE_SIZE;
        madvise((uint8_t *)memory + skipped, (size - skipped) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE,
                MADV_HUGEPAGE);
    }
    return memory;
}
