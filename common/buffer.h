/* Owned bytes: a growing buffer, and a reference-counted blob. */
#pragma once

#include "common/bytes.h"

/* A zeroed buffer is empty and ready. Its owner bounds it. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Makes room for `size` more bytes and returns the place for them, without counting them. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
/* As buffer_reserve, and counts them. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Frees the bytes and leaves the buffer empty. */
void buffer_release(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

/* Counts are not atomic: one thread at a time owns a blob's references, and others may read it meanwhile. */
struct blob {
    uint32_t references;
    uint32_t loans; /* those of them by which it counts in a tally */
    size_t size;    /* its owner may lessen it */
    uint8_t *data;
    void (*destroy)(struct blob *blob); /* frees it; NULL if the bytes follow this struct */
};

struct blob *blob_new(size_t size);
struct blob *blob_copy(struct bytes bytes);

static inline struct blob *blob_ref(struct blob *blob)
{
    blob->references++;
    return blob;
}

/* For the one below. */
void blob_free(struct blob *blob);

/* Accepts NULL. */
static inline void blob_unref(struct blob *blob)
{
    if (blob != NULL && --blob->references == 0)
        blob_free(blob);
}

/* However many loans a blob has, its size is in the tally once. All of them must name the same tally. */
void blob_begin_loan(struct blob *blob, size_t *tally);
void blob_end_loan(struct blob *blob, size_t *tally);

static inline struct bytes blob_bytes(const struct blob *blob)
{
    return (struct bytes){blob->data, blob->size};
}
