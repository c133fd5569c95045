#include "common/chain.h"

#include "common/check.h"
#include "common/memory.h"

#define CHUNK_LEAST 512
#define CHUNK_MOST CHAIN_COUNTS_ABOVE

struct slice {
    struct slice *next;
    struct blob *blob;
    size_t start;
    size_t end;
    bool may_grow; /* the blob's bytes past `end` are this slice's to fill */
    /* Of one that is in pieces, `start` and `end` count from the first of those, and with the separators. */
    uint32_t piece_size;
    size_t pieces_at; /* in the blob, whose bytes may move */
    uint8_t separator[CHAIN_SEPARATOR_SIZE];
};

static bool is_loan(const struct chain *chain, const struct slice *slice)
{
    return slice->blob->size > CHAIN_COUNTS_ABOVE && chain->tally != NULL;
}

static void add_slice(struct chain *chain, struct slice model)
{
    struct slice *slice = memory_copy(&model, sizeof model);
    if (chain->last != NULL)
        chain->last->next = slice;
    else
        chain->first = slice;
    chain->last = slice;
    chain->size += slice->end - slice->start;
    if (is_loan(chain, slice)) {
        blob_begin_loan(slice->blob, chain->tally);
        chain->loans++;
    }
}

/* Chunks double while small writes keep coming, and start small again after a shared blob. */
static OUT_OF_LINE void add_chunk(struct chain *chain, size_t size)
{
    const struct slice *last = chain->last;
    size_t chunk = last != NULL && last->may_grow ? MINIMUM(2 * last->blob->size, CHUNK_MOST) : CHUNK_LEAST;
    add_slice(chain, (struct slice){.blob = blob_new(MAXIMUM(size, chunk)), .may_grow = true});
}

uint8_t *chain_extend(struct chain *chain, size_t size)
{
    const struct slice *last = chain->last;
    if (last == NULL || !last->may_grow || last->blob->size - last->end < size)
        add_chunk(chain, size);
    chain->last->end += size;
    chain->size += size;
    return chain->last->blob->data + chain->last->end - size;
}

void chain_retract(struct chain *chain, size_t size)
{
    ASSERT(size < chain->last->end - chain->last->start);
    chain->last->end -= size;
    chain->size -= size;
}

void chain_add_part(struct chain *chain, struct blob *blob, struct bytes part)
{
    if (part.size >= CHAIN_SHARES_FROM) {
        size_t start = (size_t)(part.data - blob->data);
        ASSERT(start <= blob->size && part.size <= blob->size - start);
        add_slice(chain, (struct slice){.blob = blob_ref(blob), .start = start, .end = start + part.size});
    } else if (part.size > 0) {
        put_bytes(chain_extend(chain, part.size), part.data, part.size);
    }
}

void chain_add_blob(struct chain *chain, struct blob *blob)
{
    chain_add_part(chain, blob, blob_bytes(blob));
}

void chain_add_pieces(struct chain *chain, struct blob *blob, struct bytes part, size_t piece_size,
                      const uint8_t separator[CHAIN_SEPARATOR_SIZE])
{
    ASSERT(part.size > 0 && part.size % piece_size == 0 && piece_size <= UINT32_MAX);
    struct slice slice = {.blob = blob_ref(blob),
                          .end = part.size + part.size / piece_size * CHAIN_SEPARATOR_SIZE,
                          .piece_size = (uint32_t)piece_size,
                          .pieces_at = (size_t)(part.data - blob->data)};
    memcpy(slice.separator, separator, CHAIN_SEPARATOR_SIZE);
    add_slice(chain, slice);
}

void chain_move(struct chain *to, struct chain *from, size_t size)
{
    ASSERT(size <= from->size);
    while (size > 0) {
        struct slice moved = *from->first;
        moved.next = NULL;
        moved.end = MINIMUM(moved.end, moved.start + size);
        moved.may_grow = false;
        blob_ref(moved.blob);
        add_slice(to, moved);
        chain_drop(from, moved.end - moved.start);
        size -= moved.end - moved.start;
    }
}

/* The slice's bytes from `at` on, as far as they lie together. */
static struct iovec run_at(const struct slice *slice, size_t at)
{
    if (slice->piece_size == 0)
        return (struct iovec){slice->blob->data + at, slice->end - at};
    size_t period = (size_t)slice->piece_size + CHAIN_SEPARATOR_SIZE;
    size_t within = at % period;
    bool is_in_piece = within < slice->piece_size;
    const uint8_t *data =
        is_in_piece ? slice->blob->data + slice->pieces_at + at / period * slice->piece_size + within
                    : slice->separator + (within - slice->piece_size);
    return (struct iovec){(void *)data,
                          MINIMUM((is_in_piece ? slice->piece_size : period) - within, slice->end - at)};
}

size_t chain_peek(const struct chain *chain, struct iovec *vectors, size_t capacity)
{
    size_t count = 0;
    for (const struct slice *slice = chain->first; slice != NULL && count < capacity; slice = slice->next)
        for (size_t at = slice->start; at < slice->end && count < capacity; at += vectors[count++].iov_len)
            vectors[count] = run_at(slice, at);
    return count;
}

void chain_drop(struct chain *chain, size_t size)
{
    ASSERT(size <= chain->size);
    chain->size -= size;
    while (chain->first != NULL && size >= chain->first->end - chain->first->start) {
        struct slice *slice = chain->first;
        size -= slice->end - slice->start;
        chain->first = slice->next;
        if (is_loan(chain, slice)) {
            blob_end_loan(slice->blob, chain->tally);
            chain->loans--;
        }
        blob_unref(slice->blob);
        free(slice);
    }
    if (chain->first != NULL)
        chain->first->start += size;
    else
        chain->last = NULL;
}
