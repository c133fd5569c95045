/* Changes to a key-value store, gathered to be written at once. Its owner bounds it by `bytes`. */
#pragma once

#include "common/buffer.h"

enum {
    KEY_SIZE_MAX = 31
};

struct key {
    uint8_t size;
    uint8_t data[KEY_SIZE_MAX];
};

struct change {
    struct key key;
    struct blob *value; /* NULL deletes the key */
    uint32_t order;
    bool is_new; /* the store has never had the key, so this ends no row */
};

/* A zeroed one is empty and ready. */
struct changeset {
    struct change *changes;
    size_t count;
    size_t capacity;
    size_t bytes; /* of memory held */
};

static inline struct bytes key_bytes(const struct key *key)
{
    return (struct bytes){key->data, key->size};
}

/* Whether they differ in nothing but their last u64. */
static inline bool key_is_beside(const struct key *a, const struct key *b)
{
    return a->size == b->size && a->size >= sizeof(uint64_t) &&
           memcmp(a->data, b->data, a->size - sizeof(uint64_t)) == 0;
}

/* Adds a change, taking over the caller's reference to `value`. */
void changeset_add(struct changeset *set, struct key key, struct blob *value);

/* The same for a key that is new. */
void changeset_insert(struct changeset *set, struct key key, struct blob *value);

/* Sorts by key, and for one key by age. It touches no reference, so a worker may do it. */
void changeset_sort(struct changeset *set);

/* In a sorted set: true if a later change replaces this one. */
bool changeset_is_replaced(const struct changeset *set, size_t index);

/* Leaves the set empty. */
void changeset_release(struct changeset *set);
