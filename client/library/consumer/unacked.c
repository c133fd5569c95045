#include "client/library/consumer/consumer.h"

#include <stdlib.h>

enum {
    HELD_CAPACITY_LEAST = 64
};

/* Leaves at least half the array free, so adding takes constant time on average. */
static bool make_room(struct unacked *unacked)
{
    size_t kept = 0;
    for (size_t i = unacked->first; i < unacked->end; i++)
        if (!unacked->entries[i].removed)
            unacked->entries[kept++] = unacked->entries[i];
    unacked->first = 0;
    unacked->end = kept;
    if (2 * kept < unacked->capacity)
        return true;
    size_t capacity = MAXIMUM(2 * unacked->capacity, (size_t)HELD_CAPACITY_LEAST);
    struct unacked_entry *entries = realloc(unacked->entries, capacity * sizeof *entries);
    if (entries == NULL)
        return false;
    unacked->entries = entries;
    unacked->capacity = capacity;
    return true;
}

bool unacked_add(struct unacked *unacked, uint64_t receipt, uint64_t id)
{
    if (unacked->end == unacked->capacity && !make_room(unacked))
        return false;
    unacked->entries[unacked->end++] = (struct unacked_entry){.receipt = receipt, .id = id};
    unacked->count++;
    return true;
}

size_t unacked_after(const struct unacked *unacked, uint64_t receipt)
{
    size_t low = unacked->first;
    size_t high = unacked->end;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (unacked->entries[middle].receipt <= receipt)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void unacked_remove(struct unacked *unacked, size_t index)
{
    ASSERT(index >= unacked->first && index < unacked->end && !unacked->entries[index].removed);
    unacked->entries[index].removed = true;
    unacked->count--;
    while (unacked->first < unacked->end && unacked->entries[unacked->first].removed)
        unacked->first++;
}

uint64_t *unacked_copy_ids(const struct unacked *unacked, uint64_t *out)
{
    for (size_t i = unacked->first; i < unacked->end; i++)
        if (!unacked->entries[i].removed)
            *out++ = unacked->entries[i].id;
    return out;
}

void unacked_clear(struct unacked *unacked)
{
    free(unacked->entries);
    *unacked = (struct unacked){0};
}
