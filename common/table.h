/* Hash tables: uthash, with hashes that clients cannot steer. Items are visited in the order they came. */
#pragma once

#include "common/memory.h"

#include <stdint.h>

#define uthash_malloc(size) memory_allocate(size)
#include <uthash.h>

/* SipHash, keyed once for the process. */
unsigned table_hash_bytes(const void *key, size_t size);

/* For ids that the broker hands out in order: neighbours stay neighbours, which suits the cache. Series that
 * differ in their upper half begin far apart. */
static inline unsigned table_hash_id(uint64_t id)
{
    return (unsigned)(id + (id >> 7) + (id >> 15) + ((id >> 32) * 0x9e3779b97f4a7c15 >> 32));
}

/* uthash lets even chains grow to ten items, and each step along one misses the cache. */
void table_grow(UT_hash_table *table);
static inline void table_keep_sparse(UT_hash_table *table)
{
    if (table->num_items > table->num_buckets)
        table_grow(table);
}

/* `handle` names the item's UT_hash_handle. The key must live as long as the item is in the table. */
#define TABLE_ADD(handle, head, key, size, item)                                \
    do {                                                                        \
        unsigned table_hash = table_hash_bytes(key, size);                      \
        HASH_ADD_KEYPTR_BYHASHVALUE(handle, head, key, size, table_hash, item); \
    } while (0)

#define TABLE_FIND(handle, head, key, size, found)                         \
    do {                                                                   \
        unsigned table_hash = table_hash_bytes(key, size);                 \
        HASH_FIND_BYHASHVALUE(handle, head, key, size, table_hash, found); \
    } while (0)

/* The same for a uint64_t field or variable. */
#define TABLE_ADD_ID(handle, head, id, item)                                                         \
    do {                                                                                             \
        HASH_ADD_KEYPTR_BYHASHVALUE(handle, head, &(id), sizeof(uint64_t), table_hash_id(id), item); \
        table_keep_sparse((head)->handle.tbl);                                                       \
    } while (0)
#define TABLE_FIND_ID(handle, head, id, found) \
    HASH_FIND_BYHASHVALUE(handle, head, &(id), sizeof(uint64_t), table_hash_id(id), found)
