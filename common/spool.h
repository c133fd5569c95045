/* Where batches gather. A large batch is written once, and then the disk, the link and the messages in it all
 * use those bytes. The buffers are few and are used again and again, so they stay in the caches. */
#pragma once

#include "common/buffer.h"

enum {
    SPOOL_BUFFERS_MAX = 16,
    SPOOL_HEADROOM = 32,
};

#define SPOOL_BUFFER_SIZE_MAX (2 * MIB) /* one huge page */

struct spool;

/* The size is that of each buffer, and is brought within reason. */
struct spool *spool_new(size_t buffer_size);
/* What it has handed out stays valid. Accepts NULL. */
void spool_free(struct spool *spool);

/* Makes room for `size` more bytes of the open batch, and returns the place for them. What the batch has so
 * far may move. */
uint8_t *spool_reserve(struct spool *spool, size_t size);
/* Counts that many of them. */
void spool_advance(struct spool *spool, size_t size);
size_t spool_size(const struct spool *spool);
/* For blob_part: what the open batch lies in, until the next reserve or cut. */
struct blob *spool_space(const struct spool *spool);

/* Ends the open batch, which must not be empty. It may move parts. */
struct blob *spool_cut(struct spool *spool);
/* Call it a few times a second, to give back the memory of an idle spool. It may move parts. */
void spool_tidy(struct spool *spool);

/* If not NULL, the batch lies SPOOL_HEADROOM behind this block boundary. Those bytes, and the rest of its
 * last block, are for whoever writes it to a disk. */
uint8_t *blob_first_block(const struct blob *batch);

/* A blob for some bytes of a batch, which copies them only if they are few, or `batch` is NULL. So that
 * it does not hold a whole buffer for long, its bytes may move later: keep the blob, never a pointer into it.
 */
struct blob *blob_part(struct blob *batch, struct bytes bytes);
/* Moves it now if it ever would, so that another thread can read it. The old bytes last until a spool may
 * move parts. Accepts any blob. */
struct blob *blob_pin(struct blob *blob);
