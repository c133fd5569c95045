#include "proto/arena.h"

#include "common/check.h"

#include <stdlib.h>

#define ARENA_LIMIT (16 * MIB)
#define ARENA_BLOCK_SIZE (16 * KIB)

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    _Alignas(ARENA_ALIGNMENT) uint8_t space[];
};

void *arena_allocate_in_block(struct arena *arena, size_t size)
{
    if (size > ARENA_LIMIT)
        return NULL;
    size = arena_round_up(size);
    struct arena_block *block = arena->blocks;
    if (block == NULL || size > block->capacity - block->used) {
        size_t capacity = MAXIMUM(size, ARENA_BLOCK_SIZE);
        block = arena->total + capacity > ARENA_LIMIT ? NULL : malloc(sizeof *block + capacity);
        if (block == NULL)
            return NULL;
        *block = (struct arena_block){.next = arena->blocks, .capacity = capacity};
        arena->blocks = block;
        arena->total += capacity;
    }
    block->used += size;
    return block->space + block->used - size;
}

void arena_free_blocks(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
