/* Bytes waiting to be sent, as slices of blobs, so that large payloads are shared rather than copied.
 * A zeroed chain is empty and ready. Its owner bounds it. */
#pragma once

#include "common/buffer.h"

#include <sys/uio.h>

struct chain {
    struct slice *first;
    struct slice *last;
    size_t size;
};

/* Adds `size` contiguous bytes, which the caller fills at once. */
uint8_t *chain_extend(struct chain *chain, size_t size);

/* Takes back the last `size` of those, but not all, before anything else is done to the chain. */
void chain_retract(struct chain *chain, size_t size);

/* Adds a blob's bytes: by a reference of its own if they are many, else by copying. */
void chain_add_blob(struct chain *chain, struct blob *blob);
/* The same for a part of them. */
void chain_add_part(struct chain *chain, struct blob *blob, struct bytes part);

/* Moves the first `size` bytes of `from` to the end of `to`. */
void chain_move(struct chain *to, struct chain *from, size_t size);

/* Describes the first bytes, and returns how many of the `capacity` vectors it filled. */
size_t chain_peek(const struct chain *chain, struct iovec *vectors, size_t capacity);

/* Forgets the first `size` bytes. An empty chain holds no memory. */
void chain_drop(struct chain *chain, size_t size);
