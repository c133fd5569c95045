/* Memory for messages, used again and again. With malloc alone, each burst would go back to the kernel and be
 * faulted in anew, at a page fault for every few messages. Any thread may call these. */
#pragma once

#include <stddef.h>

struct pool;

/* NULL if memory runs out. */
struct pool *pool_new(void);

/* Blocks that are still in use stay valid; the last of them frees the pool. Accepts NULL. */
void pool_close(struct pool *pool);

/* Frees the blocks that are not in use. */
void pool_trim(struct pool *pool);

/* As malloc. `pool` may be NULL. */
void *pool_take(struct pool *pool, size_t size);

/* As free, for what pool_take returned. */
void pool_give(void *memory);
