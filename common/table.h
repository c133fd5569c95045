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

/* The same for a uint64_t field or variable. */
#define TABLE_ADD_ID(handle, head, id, item)                                                         \
    do {                                                                                             \
        HASH_ADD_KEYPTR_BYHASHVALUE(handle, head, &(id), sizeof(uint64_t), table_hash_id(id), item); \
        table_keep_sparse((head)->handle.tbl);                                                       \
    } while (0)

/* Each gives the item, or NULL. */
#define TABLE_FIND_HASHED(handle, head, key, size, hash)                              \
    ({                                                                                \
        __typeof__(&*(head)) table_item;                                              \
        size_t table_size = (size);                                                   \
        unsigned table_hash = (hash);                                                 \
        HASH_FIND_BYHASHVALUE(handle, head, key, table_size, table_hash, table_item); \
        table_item;                                                                   \
    })
#define TABLE_FIND(handle, head, key, size) \
    TABLE_FIND_HASHED(handle, head, key, size, table_hash_bytes(key, table_size))
#define TABLE_FIND_TEXT(handle, head, text) TABLE_FIND(handle, head, text, strlen(text))
#define TABLE_FIND_ID(handle, head, id) \
    TABLE_FIND_HASHED(handle, head, &(id), sizeof(uint64_t), table_hash_id(id))

/* The body may remove `item`, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a name cannot have them. */
#define TABLE_FOR_EACH(type, item, head, handle)                                                       \
    for (type *item = (head), *item##_after; item != NULL && (item##_after = item->handle.next, true); \
         item = item##_after)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The static analyzer cannot know which items a table has, and imagines faults in each removal. */
#ifdef __clang_analyzer__
void *table_without(void *head, void *item);
#undef HASH_DELETE
#define HASH_DELETE(handle, head, item) ((head) = table_without(head, item))
#endif
