#include "common/buffer.h"

#include "common/memory.h"

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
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
    free(buffer->data);
    *buffer = (struct buffer){0};
}

struct blob *blob_new(size_t size)
{
    struct blob *blob = memory_allocate(sizeof *blob + size);
    blob->references = 1;
    blob->loans = 0;
    blob->size = size;
    return blob;
}

struct blob *blob_copy(struct bytes bytes)
{
    struct blob *blob = blob_new(bytes.size);
    put_bytes(blob->data, bytes.data, bytes.size);
    return blob;
}

struct blob *blob_ref(struct blob *blob)
{
    blob->references++;
    return blob;
}

void blob_unref(struct blob *blob)
{
    if (blob != NULL && --blob->references == 0)
        free(blob);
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
