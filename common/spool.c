#include "common/spool.h"

#include "common/list.h"
#include "common/recycler.h"

#define BLOCK_SIZE (4 * KIB)
#define PREFETCH_DISTANCE 256 /* the disk and the link have had the buffer last */
#define BUFFER_SIZE_LEAST (16 * KIB)

/* In parts of a buffer. Anything smaller is copied. */
enum {
    LARGE_BATCH_PARTS = 16,
    LARGE_PART_PARTS = 8192,
};

/* The spool has one of its references, and its parts have none. */
struct spool_buffer {
    struct blob blob;
    size_t memory_size;
    struct list parts;
};

struct part {
    struct blob blob;
    struct list node;    /* among a buffer's parts, until it moves */
    struct blob *holder; /* in place of that: the batch, of which it is at least half */
};

struct spool {
    size_t buffer_size;
    struct spool_buffer *buffers[SPOOL_BUFFERS_MAX]; /* in the order in which they were last opened */
    size_t count;
    struct blob
        *space; /* a buffer's, or any other blob if the batch has outgrown that; its size is the room */
    size_t size;
    bool is_idle; /* since the last tidying */
};

static void move_out(struct part *part)
{
    list_remove(&part->node);
    part->blob.data = memory_copy(part->blob.data, part->blob.size);
}

static void vacate(struct spool_buffer *buffer)
{
    LIST_FOR_ITEMS (struct part, part, &buffer->parts, node)
        move_out(part);
}

static void destroy_buffer(struct blob *blob)
{
    vacate(CONTAINER_OF(blob, struct spool_buffer, blob));
    free(blob_first_block(blob));
    free(CONTAINER_OF(blob, struct spool_buffer, blob));
}

static void destroy_part(struct blob *blob)
{
    struct part *part = CONTAINER_OF(blob, struct part, blob);
    if (part->holder == NULL && !list_is_linked(&part->node))
        free(blob->data);
    list_remove(&part->node);
    blob_unref(part->holder);
    recycler_give(part, sizeof *part);
}

static struct spool_buffer *buffer_of(struct blob *blob)
{
    return blob->destroy == destroy_buffer ? CONTAINER_OF(blob, struct spool_buffer, blob) : NULL;
}

uint8_t *blob_first_block(const struct blob *batch)
{
    return batch->destroy == destroy_buffer ? batch->data - SPOOL_HEADROOM : NULL;
}

struct blob *blob_part(struct blob *batch, struct bytes bytes)
{
    struct spool_buffer *buffer = batch != NULL ? buffer_of(batch) : NULL;
    if (batch == NULL || bytes.size < (buffer != NULL ? buffer->memory_size / LARGE_PART_PARTS
                                                      : MAXIMUM(batch->size / 2, BLOCK_SIZE)))
        return blob_copy(bytes);
    struct part *part = recycler_take(sizeof *part);
    *part = (struct part){{1, 0, bytes.size, (uint8_t *)bytes.data, destroy_part}, {0}, NULL};
    if (buffer != NULL)
        list_insert_before(&buffer->parts, &part->node);
    else
        part->holder = blob_ref(batch);
    return &part->blob;
}

struct blob *blob_pin(struct blob *blob)
{
    if (blob->destroy == destroy_part && list_is_linked(&CONTAINER_OF(blob, struct part, blob)->node))
        move_out(CONTAINER_OF(blob, struct part, blob));
    return blob;
}

static struct spool_buffer *buffer_new(size_t size)
{
    struct spool_buffer *buffer = NEW(struct spool_buffer);
    uint8_t *memory =
        size == SPOOL_BUFFER_SIZE_MAX ? memory_contiguous(size) : memory_aligned(BLOCK_SIZE, size);
    buffer->blob = (struct blob){1, 0, 0, memory + SPOOL_HEADROOM, destroy_buffer};
    buffer->memory_size = size;
    list_init(&buffer->parts);
    return buffer;
}

static struct spool_buffer *take_out(struct spool *spool, size_t index)
{
    struct spool_buffer *buffer = spool->buffers[index];
    for (spool->count--; index < spool->count; index++)
        spool->buffers[index] = spool->buffers[index + 1];
    return buffer;
}

/* The count if there is none. */
static size_t oldest_unused(const struct spool *spool)
{
    size_t index = 0;
    while (index < spool->count && spool->buffers[index]->blob.references > 1)
        index++;
    return index;
}

/* The newest that is empty, which is the warmest; else a new one; else the oldest that only parts hold. */
static struct spool_buffer *find_buffer(struct spool *spool)
{
    for (size_t i = spool->count; i > 0; i--)
        if (spool->buffers[i - 1]->blob.references == 1 && list_is_empty(&spool->buffers[i - 1]->parts))
            return take_out(spool, i - 1);
    if (spool->count < SPOOL_BUFFERS_MAX)
        return buffer_new(spool->buffer_size);
    return oldest_unused(spool) < spool->count ? take_out(spool, oldest_unused(spool)) : NULL;
}

/* NULL if all are in use. */
static OUT_OF_LINE struct blob *open_buffer(struct spool *spool)
{
    struct spool_buffer *buffer = find_buffer(spool);
    if (buffer == NULL)
        return NULL;
    vacate(buffer);
    buffer->blob.size = spool->buffer_size - SPOOL_HEADROOM;
    spool->buffers[spool->count++] = buffer;
    return blob_ref(&buffer->blob);
}

struct spool *spool_new(size_t buffer_size)
{
    struct spool *spool = NEW(struct spool);
    spool->buffer_size =
        MAXIMUM(MINIMUM(buffer_size, SPOOL_BUFFER_SIZE_MAX), BUFFER_SIZE_LEAST) / BLOCK_SIZE * BLOCK_SIZE;
    return spool;
}

void spool_free(struct spool *spool)
{
    if (spool == NULL)
        return;
    blob_unref(spool->space);
    while (spool->count > 0)
        blob_unref(&spool->buffers[--spool->count]->blob);
    free(spool);
}

static OUT_OF_LINE void outgrow(struct spool *spool, size_t size)
{
    struct blob *larger = blob_new(2 * spool->size + size + spool->buffer_size / 2);
    if (spool->space != NULL)
        put_bytes(larger->data, spool->space->data, spool->size);
    blob_unref(spool->space);
    spool->space = larger;
}

uint8_t *spool_reserve(struct spool *spool, size_t size)
{
    if (spool->count == 0)
        spool->space = open_buffer(spool);
    if (spool->space == NULL || size > spool->space->size - spool->size)
        outgrow(spool, size);
    __builtin_prefetch(spool->space->data + spool->size + size + PREFETCH_DISTANCE, 1);
    return spool->space->data + spool->size;
}

void spool_advance(struct spool *spool, size_t size)
{
    spool->size += size;
}

size_t spool_size(const struct spool *spool)
{
    return spool->size;
}

struct blob *spool_space(const struct spool *spool)
{
    return spool->space;
}

struct blob *spool_cut(struct spool *spool)
{
    ASSERT(spool->size > 0);
    struct blob *space = spool->space;
    struct spool_buffer *buffer = buffer_of(space);
    struct bytes batch = {space->data, spool->size};
    bool is_large = batch.size >= (buffer != NULL ? spool->buffer_size / LARGE_BATCH_PARTS : space->size / 2);
    struct blob *next = is_large || buffer == NULL ? open_buffer(spool) : NULL;
    spool->size = 0;
    spool->is_idle &= !is_large;
    if (buffer != NULL && next == NULL) {
        vacate(buffer);
        return blob_copy(batch);
    }
    spool->space = next;
    space->size = batch.size;
    if (is_large)
        return space;
    struct blob *copy = blob_copy(batch);
    blob_unref(space);
    return copy;
}

void spool_tidy(struct spool *spool)
{
    if (spool->is_idle && spool->count > 1 && oldest_unused(spool) < spool->count)
        blob_unref(&take_out(spool, oldest_unused(spool))->blob);
    spool->is_idle = true;
}
