#include "common/chain.h"

#include "common/check.h"
#include "common/memory.h"

#define SHARE_FROM (4 * KIB)
#define CHUNK_LEAST 512
#define CHUNK_MOST (64 * KIB)

struct slice {
    struct slice *next;
    struct blob *blob;
    size_t start;
    size_t end;
    bool may_grow; /* the blob's bytes past `end` are this slice's to fill */
};

static void add_slice(struct chain *chain, struct slice model)
{
    struct slice *slice = memory_copy(&model, sizeof model);
    if (chain->last != NULL)
        chain->last->next = slice;
    else
        chain->first = slice;
    chain->last = slice;
    chain->size += slice->end - slice->start;
}

uint8_t *chain_extend(struct chain *chain, size_t size)
{
    const struct slice *last = chain->last;
    if (last == NULL || !last->may_grow || last->blob->size - last->end < size) {
        /* Chunks double while small writes keep coming, and start small again after a shared blob. */
        size_t chunk =
            last != NULL && last->may_grow ? MINIMUM(2 * last->blob->size, CHUNK_MOST) : CHUNK_LEAST;
        add_slice(chain, (struct slice){.blob = blob_new(MAXIMUM(size, chunk)), .may_grow = true});
    }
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
    if (part.size >= SHARE_FROM) {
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

void chain_move(struct chain *to, struct chain *from, size_t size)
{
    ASSERT(size <= from->size);
    while (size > 0) {
        const struct slice *slice = from->first;
        size_t part = MINIMUM(size, slice->end - slice->start);
        add_slice(to, (struct slice){
                          .blob = blob_ref(slice->blob), .start = slice->start, .end = slice->start + part});
        chain_drop(from, part);
        size -= part;
    }
}

size_t chain_peek(const struct chain *chain, struct iovec *vectors, size_t capacity)
{
    size_t count = 0;
    for (const struct slice *slice = chain->first; slice != NULL && count < capacity; slice = slice->next)
        vectors[count++] = (struct iovec){slice->blob->data + slice->start, slice->end - slice->start};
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
        blob_unref(slice->blob);
        free(slice);
    }
    if (chain->first != NULL)
        chain->first->start += size;
    else
        chain->last = NULL;
}
