/* Big-endian integers in byte arrays, and a reader that checks bounds. */
#pragma once

#include "common/check.h"

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrowed bytes. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_of_text(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

/* Each returns the place after what it wrote. The caller provides the room. */
static inline uint8_t *put_u8(uint8_t *out, uint8_t value)
{
    *out = value;
    return out + 1;
}

static inline uint8_t *put_bytes(uint8_t *out, const void *data, size_t size)
{
    if (size > 0)
        memcpy(out, data, size);
    return out + size;
}

static inline uint8_t *put_u16(uint8_t *out, uint16_t value)
{
    value = htobe16(value);
    return put_bytes(out, &value, sizeof value);
}

static inline uint8_t *put_u32(uint8_t *out, uint32_t value)
{
    value = htobe32(value);
    return put_bytes(out, &value, sizeof value);
}

static inline uint8_t *put_u64(uint8_t *out, uint64_t value)
{
    value = htobe64(value);
    return put_bytes(out, &value, sizeof value);
}

/* The lowest `size` bytes of the value. */
INLINED uint8_t *put_integer(uint8_t *out, uint64_t value, size_t size)
{
    if (__builtin_constant_p(size) && size > 0)
        return put_bytes(out, &(uint64_t){htobe64(value << (64 - 8 * size))}, size);
    for (size_t i = size; i > 0; i--, value >>= 8)
        out[i - 1] = (uint8_t)value;
    return out + size;
}

/* Reading past the end yields zeros and sets `overrun`, so a caller checks once, after its last field. */
struct cursor {
    const uint8_t *data;
    size_t left;
    bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.data = data, .left = size};
}

/* NULL on overrun. */
INLINED const uint8_t *cursor_take(struct cursor *cursor, size_t size)
{
    if (__builtin_expect(cursor->overrun || size > cursor->left, false)) {
        cursor->overrun = true;
        return NULL;
    }
    const uint8_t *taken = cursor->data;
    cursor->data += size;
    cursor->left -= size;
    return taken;
}

INLINED uint64_t cursor_integer(struct cursor *cursor, size_t size)
{
    const uint8_t *data = cursor_take(cursor, size);
    uint64_t value = 0;
    if (data == NULL)
        return 0;
    if (__builtin_constant_p(size) && size > 0) { /* one load, and not one for each byte */
        memcpy(&value, data, size);
        return be64toh(value) >> (64 - 8 * size);
    }
    for (size_t i = 0; i < size; i++)
        value = value << 8 | data[i];
    return value;
}

INLINED uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_integer(cursor, 1);
}

INLINED uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_integer(cursor, 2);
}

INLINED uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_integer(cursor, 4);
}

INLINED uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_integer(cursor, 8);
}

/* Bytes behind their count, which takes `width` bytes. None on overrun. */
INLINED struct bytes cursor_sized(struct cursor *cursor, size_t width)
{
    size_t size = cursor_integer(cursor, width);
    const uint8_t *data = cursor_take(cursor, size);
    return (struct bytes){data, data != NULL ? size : 0};
}

static inline bool bytes_begin_with(struct bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

/* Orders like memcmp; a prefix comes first. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared == 0 ? 0 : memcmp(a.data, b.data, shared);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool text_begins_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* FNV-1a: the same in every process, and so no defence against chosen collisions. */
static inline uint64_t bytes_hash(struct bytes bytes)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ bytes.data[i]) * 0x100000001b3;
    return hash;
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size &&
           (a.size == 0 || (a.data[0] == b.data[0] && memcmp(a.data, b.data, a.size) == 0));
}

/* For a search among names, most of which differ at once. */
static inline bool text_equal(const char *a, const char *b)
{
    return a[0] == b[0] && strcmp(a, b) == 0;
}

#define DECIMAL_SIZE (sizeof "18446744073709551615")

/* What printf would take five times as long for. The text ends where `space` does. */
static inline struct bytes decimal_of(uint64_t number, char space[DECIMAL_SIZE])
{
    char *end = space + DECIMAL_SIZE - 1;
    char *at = end;
    *end = '\0';
    do
        *--at = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return (struct bytes){(const uint8_t *)at, (size_t)(end - at)};
}
