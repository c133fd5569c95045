/* Big-endian fields, for drivers that write their frames themselves. */
#pragma once

#include "common/buffer.h"

static inline void add_integer(struct buffer *out, uint64_t value, size_t size)
{
    put_integer(buffer_extend(out, size), value, size);
}

/* Bytes behind their count, which takes `width` bytes. */
static inline void add_sized(struct buffer *out, struct bytes bytes, size_t width)
{
    add_integer(out, bytes.size, width);
    buffer_append(out, bytes.data, bytes.size);
}

#define LITERAL(text) ((struct bytes){(const uint8_t *)(text), sizeof(text) - 1})
