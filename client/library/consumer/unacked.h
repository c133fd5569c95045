/* The messages that the application has received through one subscription and not settled, oldest first.
 * Each has a receipt, which only ever rises. The caller bounds their number. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct unacked_entry {
    uint64_t receipt;
    uint64_t id;
    bool removed;
};

/* A zeroed one is empty. Entries from `first` to `end` are in use, but some of them may be removed. */
struct unacked {
    struct unacked_entry *entries;
    size_t first;
    size_t end;
    size_t capacity;
    size_t count; /* not removed */
};

/* The receipt must be above all earlier ones. False if memory runs out. */
bool unacked_add(struct unacked *unacked, uint64_t receipt, uint64_t id);

/* The index of the first entry with a higher receipt, or `end`. */
size_t unacked_after(const struct unacked *unacked, uint64_t receipt);

/* Leaves other entries' indexes as they are. */
void unacked_remove(struct unacked *unacked, size_t index);

/* Writes the `count` ids, and returns the place after them. */
uint64_t *unacked_copy_ids(const struct unacked *unacked, uint64_t *out);

void unacked_clear(struct unacked *unacked);
