#include "common/changeset.h"

#include "common/memory.h"

void changeset_add(struct changeset *set, struct key key, struct blob *value)
{
    GROW(set->changes, set->capacity, set->count + 1);
    set->changes[set->count] = (struct change){.key = key, .value = value, .order = (uint32_t)set->count};
    set->count++;
    set->bytes += sizeof(struct change) + (value != NULL ? sizeof *value + value->size : 0);
}

void changeset_insert(struct changeset *set, struct key key, struct blob *value)
{
    changeset_add(set, key, value);
    set->changes[set->count - 1].is_new = true;
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left;
    const struct change *b = right;
    int order = bytes_compare(key_bytes(&a->key), key_bytes(&b->key));
    return order != 0 ? order : (a->order > b->order) - (a->order < b->order);
}

void changeset_sort(struct changeset *set)
{
    if (set->count > 1)
        qsort(set->changes, set->count, sizeof *set->changes, compare_changes);
}

bool changeset_is_replaced(const struct changeset *set, size_t index)
{
    return index + 1 < set->count &&
           bytes_compare(key_bytes(&set->changes[index].key), key_bytes(&set->changes[index + 1].key)) == 0;
}

void changeset_release(struct changeset *set)
{
    for (size_t i = 0; i < set->count; i++)
        blob_unref(set->changes[i].value);
    free(set->changes);
    *set = (struct changeset){0};
}
