/* A hash table by a number, for what there is one of for each message. It costs a third of what table.h does,
 * in time and in memory, and has no order. A zeroed one is empty and ready. */
#pragma once

#include "common/check.h"
#include "common/table.h"

/* Inside the item. */
struct id_node {
    struct id_node *next;
    uint64_t id;
};

struct id_table {
    struct id_node **buckets;
    size_t bucket_count; /* 0, or a power of two */
    size_t count;
};

/* Several may have one id. */
void id_table_add(struct id_table *table, struct id_node *node, uint64_t id);
/* The items are the caller's. */
void id_table_release(struct id_table *table);

/* To empty it: gives any item, or NULL. `*from` starts as 0, and nothing may be added meanwhile. */
struct id_node *id_table_any(const struct id_table *table, size_t *from);

static inline struct id_node **id_table_bucket(const struct id_table *table, uint64_t id)
{
    return &table->buckets[table_hash_id(id) & (table->bucket_count - 1)];
}

/* The first with that id from `node` on, which may be NULL. */
static inline struct id_node *id_node_seek(struct id_node *node, uint64_t id)
{
    while (node != NULL && node->id != id)
        node = node->next;
    return node;
}

static inline struct id_node *id_table_find(const struct id_table *table, uint64_t id)
{
    return table->count > 0 ? id_node_seek(*id_table_bucket(table, id), id) : NULL;
}

static inline void id_table_remove(struct id_table *table, struct id_node *node)
{
    struct id_node **link = id_table_bucket(table, node->id);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    table->count--;
}
