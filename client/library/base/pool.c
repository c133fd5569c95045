#include "client/library/base/pool.h"

#include "common/huge_pages.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#define POOLED_SIZE_MAX (128 * KIB)
#ifdef __SANITIZE_ADDRESS__
#define SPARE_BYTES_MAX 0 /* so that a use after pool_give is found */
#else
#define SPARE_BYTES_MAX (16 * MIB)
#endif

struct block {
    union {
        struct pool *pool;  /* in use; NULL if it belongs to none */
        struct block *next; /* spare */
    };
    size_t size;
    _Alignas(16) char memory[];
};

struct pool {
    pthread_mutex_t lock;
    struct block *spares;
    size_t spare_bytes;
    size_t references; /* the owner's, and one for each block in use */
    bool closed;
};

struct pool *pool_new(void)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool == NULL)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pool->references = 1;
    return pool;
}

static void free_spares(struct pool *pool)
{
    while (pool->spares != NULL) {
        struct block *block = pool->spares;
        pool->spares = block->next;
        free(block);
    }
    pool->spare_bytes = 0;
}

static void unref_and_unlock(struct pool *pool)
{
    bool is_last = --pool->references == 0;
    pthread_mutex_unlock(&pool->lock);
    if (is_last) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

void pool_close(struct pool *pool)
{
    if (pool == NULL)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    free_spares(pool);
    unref_and_unlock(pool);
}

void pool_trim(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    free_spares(pool);
    pthread_mutex_unlock(&pool->lock);
}

static struct block *block_new(size_t size)
{
    struct block *block = in_huge_pages_if_large(malloc(sizeof *block + size), size);
    if (block != NULL)
        *block = (struct block){.size = size};
    return block;
}

/* Only the newest spare is tried. One that does not fit is freed, so the pool follows a change of sizes. */
static struct block *take_block(struct pool *pool, size_t size)
{
    struct block *block = pool->spares;
    if (block != NULL) {
        pool->spares = block->next;
        pool->spare_bytes -= block->size;
    }
    if (block == NULL || block->size < size || block->size > 2 * size) {
        free(block);
        block = block_new(size);
    }
    if (block != NULL) {
        block->pool = pool;
        pool->references++;
    }
    return block;
}

void *pool_take(struct pool *pool, size_t size)
{
    struct block *block = NULL;
    if (pool == NULL || size > POOLED_SIZE_MAX) {
        block = block_new(size);
    } else {
        pthread_mutex_lock(&pool->lock);
        block = take_block(pool, size);
        pthread_mutex_unlock(&pool->lock);
    }
    return block != NULL ? block->memory : NULL;
}

void pool_give(void *memory)
{
    struct block *block = CONTAINER_OF(memory, struct block, memory);
    struct pool *pool = block->pool;
    if (pool == NULL) {
        free(block);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    if (pool->closed || pool->spare_bytes + block->size > SPARE_BYTES_MAX) {
        free(block);
    } else {
        block->next = pool->spares;
        pool->spares = block;
        pool->spare_bytes += block->size;
    }
    unref_and_unlock(pool);
}
