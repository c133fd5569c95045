/* Shared by the journal's files. */
#pragma once

#include "broker/store/journal.h"
#include "broker/store/segment.h"

enum {
    SPARES_MAX = 8
};

/* What the writer's thread has to do. The loop leaves it alone while `busy`. */
struct journal_write {
    struct job job;
    bool busy;
    bool roll; /* begin `segment` first */
    uint64_t spare;
    struct segment segment;
    uint64_t offset;
    struct stripe stripe;
    size_t batch_capacity;
    size_t size;
    size_t blank; /* zeros behind the stripe */
    int rc;
    struct error err;
};

struct cached_batch {
    struct blob *blob;
    uint64_t bytes_before; /* journal->appended_bytes when it came */
};

struct journal {
    struct journal_setup setup;
    char folder[DISK_PATH_MAX];
    struct journal_inspection *inspection; /* set if the folder is only looked at */
    struct epochs epochs;
    uint64_t last;
    uint64_t submitted; /* handed to the writer */
    uint64_t synced;
    uint64_t commit;
    uint64_t appended_bytes;
    uint64_t written_bytes;

    struct segment *segments; /* by sequence */
    size_t segment_count;
    size_t segment_capacity;
    uint64_t spares[SPARES_MAX];
    size_t spare_count;
    uint64_t abandoned_through; /* the sequence of the newest segment that was found damaged */

    /* The newest batches, as a ring; among them all that are not synced. */
    struct cached_batch *cache;
    size_t cache_capacity; /* a power of two */
    uint64_t cache_first;  /* position */
    struct list readers;

    struct task start_write;
    struct journal_write write;
    struct file *file;  /* the writer's */
    uint8_t *scratch;   /* the writer's */
    uint64_t offset;    /* of the next stripe in the newest segment */
    uint64_t touched;   /* how much of that segment's file has ever been written */
    bool has_given_way; /* start_write, since it last ran */
    bool must_roll;
    bool must_write;    /* even with no batch to write */
    bool needs_closing; /* by an empty stripe */
    bool wrote_since_tick;
    uint64_t full_since_ms; /* when a write first found no space, or 0 */
    bool waits_for_tick;
};

/* Fills in the segments, spares, epochs, `last` and `commit` from the folder. */
int journal_recover(struct journal *journal, uint64_t checkpoint, struct error *err);

/* The index of the segment that holds a position, or segment_count if none does. */
size_t journal_find_segment(const struct journal *journal, uint64_t position);
/* The last position that counts in that segment, as later ones override it. UINT64_MAX for the newest. */
uint64_t journal_segment_end(const struct journal *journal, size_t index);

/* NULL if the batch has left the cache. */
struct blob *journal_cached(const struct journal *journal, uint64_t position);
void journal_shrink_cache(struct journal *journal);
/* The lowest position that a reader has yet to take; UINT64_MAX without readers. */
uint64_t journal_slowest_reader(const struct journal *journal);
