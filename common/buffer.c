#include "common/buffer.h"

#include "common/recycler.h"

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->data == NULL || size > buffer->capacity - buffer->size)
        GROW(buffer->data, buffer->capacity, buffer->size + size);
    return buffer->data + buffer->size;
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    uint8_t *place = buffer_reserve(buffer, size);
    buffer->size += size;
    return place;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    put_bytes(buffer_extend(buffer, size), data, size);
}

void buffer_release(struct buffer *buffer)
{
    if (buffer->data != NULL) /* free(NULL) takes the allocator's slow path */
        free(buffer->data);
    *buffer = (struct buffer){0};
}

struct blob *blob_new(size_t size)
{
    struct blob *blob = recycler_take(sizeof *blob + size);
    *blob = (struct blob){.references = 1, .size = size, .data = (uint8_t *)(blob + 1)};
    return blob;
}

struct blob *blob_copy(struct bytes bytes)
{
    struct blob *blob = blob_new(bytes.size);
    put_bytes(blob->data, bytes.data, bytes.size);
    return blob;
}

void blob_free(struct blob *blob)
{
    if (blob->destroy != NULL)
        blob->destroy(blob);
    else
        recycler_give(blob, sizeof *blob + blob->size);
}

void blob_begin_loan(struct blob *blob, size_t *tally)
{
    if (blob->loans++ == 0)
        *tally += blob->size;
}

void blob_end_loan(struct blob *blob, size_t *tally)
{
    if (--blob->loans == 0)
        *tally -= blob->size;
}
