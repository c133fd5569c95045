/* Allocation for the servers. These abort when memory runs out, so callers check their limits first.
 * Release with free(). */
#pragma once

#include <stdlib.h>

void *memory_allocate(size_t size) __attribute__((returns_nonnull, malloc));
void *memory_zeroed(size_t size) __attribute__((returns_nonnull, malloc));
void *memory_aligned(size_t alignment, size_t size) __attribute__((returns_nonnull, malloc));
/* In huge pages if the system has them, which makes a direct write one piece instead of hundreds. The size is
 * a multiple of 2 MiB. */
void *memory_contiguous(size_t size);
void *memory_resize(void *memory, size_t size) __attribute__((returns_nonnull));
void *memory_copy(const void *data, size_t size) __attribute__((returns_nonnull, malloc));
char *memory_copy_text(const char *text) __attribute__((returns_nonnull, malloc));

/* Returns the array, moved if need be, with room for at least `needed` items. */
void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
    __attribute__((returns_nonnull));

#define NEW(type) ((type *)memory_zeroed(sizeof(type)))
#define GROW(items, capacity, needed) ((items) = memory_grow(items, &(capacity), needed, sizeof *(items)))
