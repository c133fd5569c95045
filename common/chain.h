/* Bytes waiting to be sent, as slices of blobs, so that large payloads are shared rather than copied.
 * A zeroed chain is empty and ready. Its owner bounds it. */
#pragma once

#include "common/buffer.h"

#include <sys/uio.h>

#define CHAIN_SHARES_FROM (4 * KIB)   /* fewer bytes are copied */
#define CHAIN_COUNTS_ABOVE (64 * KIB) /* for the tally */

enum {
    CHAIN_SEPARATOR_SIZE = 8
};

struct chain {
    struct slice *first;
    struct slice *last;
    size_t size;
    size_t *tally; /* optional, and set while it is empty: its large blobs are on loan to it */
    size_t loans;
};

/* Adds `size` contiguous bytes, which the caller fills at once. */
uint8_t *chain_extend(struct chain *chain, size_t size);

/* Takes back the last `size` of those, but not all, before anything else is done to the chain. */
void chain_retract(struct chain *chain, size_t size);

/* Adds a blob's bytes: by a reference of its own if they are many, else by copying. */
void chain_add_blob(struct chain *chain, struct blob *blob);
/* The same for a part of them. */
void chain_add_part(struct chain *chain, struct blob *blob, struct bytes part);

/* Adds a part that is a whole number of pieces, with the separator behind each. However many they are, that
 * takes no memory for each. */
void chain_add_pieces(struct chain *chain, struct blob *blob, struct bytes part, size_t piece_size,
                      const uint8_t separator[CHAIN_SEPARATOR_SIZE]);

/* Moves the first `size` bytes of `from` to the end of `to`. */
void chain_move(struct chain *to, struct chain *from, size_t size);

/* Describes the first bytes, and returns how many of the `capacity` vectors it filled. */
size_t chain_peek(const struct chain *chain, struct iovec *vectors, size_t capacity);

/* Forgets the first `size` bytes. An empty chain holds no memory. */
void chain_drop(struct chain *chain, size_t size);
