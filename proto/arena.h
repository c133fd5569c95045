/* Memory for what is decoded, which all dies at the next reset. It never aborts for lack of memory. */
#pragma once

#include "common/bytes.h"

enum {
    ARENA_INLINE_SIZE = 1024,
    ARENA_ALIGNMENT = 16,
};

/* A zeroed one is ready for use. */
struct arena {
    struct arena_block *blocks;
    size_t inline_used;
    size_t total;
    _Alignas(ARENA_ALIGNMENT) uint8_t inline_space[ARENA_INLINE_SIZE];
};

/* Readies an arena without clearing its inline space. */
static inline void arena_init(struct arena *arena)
{
    arena->blocks = NULL;
    arena->inline_used = 0;
    arena->total = 0;
}

/* For the two below. */
void arena_free_blocks(struct arena *arena);
void *arena_allocate_in_block(struct arena *arena, size_t size);

/* Frees what the arena holds; it can be used again. */
static inline void arena_reset(struct arena *arena)
{
    if (arena->blocks != NULL)
        arena_free_blocks(arena);
    arena_init(arena);
}

static inline size_t arena_round_up(size_t size)
{
    return (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
}

/* NULL if it would take the arena past 16 MiB. */
static inline void *arena_allocate(struct arena *arena, size_t size)
{
    if (size > ARENA_INLINE_SIZE - arena->inline_used)
        return arena_allocate_in_block(arena, size);
    void *place = arena->inline_space + arena->inline_used;
    arena->inline_used += arena_round_up(size);
    return place;
}

/* With a NUL behind it; NULL as for arena_allocate. */
static inline char *arena_copy_text(struct arena *arena, struct bytes text)
{
    char *copy = arena_allocate(arena, text.size + 1);
    if (copy != NULL)
        *put_bytes((uint8_t *)copy, text.data, text.size) = '\0';
    return copy;
}
