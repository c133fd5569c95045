/* The checkpoint's keys. Rows under a capital letter are read at start; the others are paged. Payloads
 * come last, so that new ones overlap nothing in the store. */
#pragma once

#include "common/changeset.h"

enum row_kind {
    ROW_CORE = 'C',
    ROW_PRODUCER = 'P',       /* id */
    ROW_QUEUE = 'Q',          /* id */
    ROW_EXCHANGE = 'R',       /* id */
    ROW_BINDING = 'S',        /* id */
    ROW_STEP = 'T',           /* transaction, index */
    ROW_USER = 'U',           /* id */
    ROW_STREAM = 'V',         /* id */
    ROW_CONSUMER_GROUP = 'W', /* id */
    ROW_BRANCH = 'X',         /* transaction */
    ROW_REFERENCES = 'c',     /* message id */
    ROW_EXPIRY = 'd',         /* time, sequence */
    ROW_ENTRY = 'e',          /* queue, rank, sequence */
    ROW_ITEM = 'i',           /* stream, partition, offset */
    ROW_PAYLOAD = 'm',        /* message id */
};

static inline struct key key_of(enum row_kind kind, uint64_t id)
{
    struct key key = {.size = 1 + 8};
    put_u64(put_u8(key.data, (uint8_t)kind), id);
    return key;
}

static inline struct key key_of_pair(enum row_kind kind, uint64_t first, uint64_t second)
{
    struct key key = key_of(kind, first);
    put_u64(key.data + key.size, second);
    key.size += 8;
    return key;
}

static inline struct key key_of_entry(uint64_t queue, uint8_t rank, uint64_t sequence)
{
    struct key key = key_of(ROW_ENTRY, queue);
    put_u64(put_u8(key.data + key.size, rank), sequence);
    key.size += 1 + 8;
    return key;
}

static inline struct key key_of_item(uint64_t stream, uint32_t partition, uint64_t offset)
{
    struct key key = key_of(ROW_ITEM, stream);
    put_u64(put_u16(key.data + key.size, (uint16_t)partition), offset);
    key.size += 2 + 8;
    return key;
}

static inline uint64_t key_first_number(const struct key *key)
{
    struct cursor cursor = cursor_over(key->data + 1, 8);
    return cursor_u64(&cursor);
}

/* Of an entry or an expiry; an item's offset. */
static inline uint64_t key_sequence(const struct key *key)
{
    struct cursor cursor = cursor_over(key->data + key->size - 8, 8);
    return cursor_u64(&cursor);
}
