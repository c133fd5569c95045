#include "common/memory.h"

#include "common/bytes.h"
#include "common/check.h"
#include "common/huge_pages.h"

#include <stdio.h>
#include <sys/mman.h>

static void *checked(void *memory, size_t size)
{
    if (memory == NULL) {
        fprintf(stderr, "out of memory allocating %zu bytes\n", size);
        abort();
    }
    return memory;
}

void *memory_allocate(size_t size)
{
    return in_huge_pages_if_large(checked(malloc(MAXIMUM(size, 1)), size), size);
}

void *memory_zeroed(size_t size)
{
    return checked(calloc(1, MAXIMUM(size, 1)), size);
}

void *memory_aligned(size_t alignment, size_t size)
{
    return checked(aligned_alloc(alignment, size), size);
}

void *memory_contiguous(size_t size)
{
    void *memory = memory_aligned(HUGE_PAGE_SIZE, size);
    madvise(memory, size, MADV_HUGEPAGE); /* only a wish */
    return memory;
}

void *memory_resize(void *memory, size_t size)
{
    return in_huge_pages_if_large(checked(realloc(memory, MAXIMUM(size, 1)), size), size);
}

void *memory_copy(const void *data, size_t size)
{
    uint8_t *copy = memory_allocate(size);
    put_bytes(copy, data, size);
    return copy;
}

char *memory_copy_text(const char *text)
{
    return memory_copy(text, strlen(text) + 1);
}

void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items != NULL && needed <= *capacity)
        return items;
    *capacity = MAXIMUM(needed, *capacity * 2);
    return memory_resize(items, *capacity * item_size);
}
