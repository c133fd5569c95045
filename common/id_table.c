#include "common/id_table.h"

enum {
    BUCKETS_LEAST = 16,
    BUCKETS_KEPT = 16384, /* however few items are left, because a window of messages fills and empties */
    SHRINKS_BELOW_PART = 16,
};

static void link_node(struct id_table *table, struct id_node *node)
{
    struct id_node **bucket = id_table_bucket(table, node->id);
    node->next = *bucket;
    *bucket = node;
}

static OUT_OF_LINE void resize(struct id_table *table, size_t bucket_count)
{
    struct id_table old = *table;
    table->buckets = (struct id_node **)memory_zeroed(bucket_count * sizeof(void *));
    table->bucket_count = bucket_count;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct id_node *node = old.buckets[i], *next; node != NULL; node = next) {
            next = node->next;
            link_node(table, node);
        }
    }
    id_table_release(&old);
}

void id_table_add(struct id_table *table, struct id_node *node, uint64_t id)
{
    if (table->count >= table->bucket_count)
        resize(table, table->count > 0 ? 2 * table->bucket_count : BUCKETS_LEAST);
    else if (table->bucket_count > BUCKETS_KEPT && table->count < table->bucket_count / SHRINKS_BELOW_PART)
        resize(table, table->bucket_count / 2);
    node->id = id;
    link_node(table, node);
    table->count++;
}

struct id_node *id_table_any(const struct id_table *table, size_t *from)
{
    if (table->count == 0)
        return NULL;
    while (table->buckets[*from] == NULL)
        ++*from;
    return table->buckets[*from];
}

void id_table_release(struct id_table *table)
{
    free((void *)table->buckets);
    *table = (struct id_table){0};
}
