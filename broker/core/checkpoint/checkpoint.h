/* What is in memory and what is in the checkpoint: rows, pages and payloads. */
#pragma once

#include "common/changeset.h"

struct checkpoint;

/* Once `*bytes`, which is borrowed, has reached the limit, a large payload is delivered only if it is on loan
 * already, or small beside a reserve of a third more. The caller counts there what consumers have yet to
 * read, and tells when that may have shrunk. */
void checkpoint_limit_output(struct checkpoint *checkpoint, const size_t *bytes, size_t limit);

/* The memory that only a checkpoint can free. */
size_t checkpoint_dirty_bytes(const struct checkpoint *checkpoint);
/* Of the messages that have come since the last checkpoint. */
size_t checkpoint_largest_payload(const struct checkpoint *checkpoint);

/* A read of the checkpoint. Whoever serves it fills `rows`, and touches nothing else. */
struct page {
    /* If `max_rows` is not 0: add up to that many rows with from <= key < to. */
    struct key from;
    struct key to;
    size_t max_rows;
    size_t max_bytes; /* optional: and no more once they take this much */
    /* Otherwise it lists keys: set each one's value, if the key exists. */
    struct changeset rows;
};

struct core_totals {
    uint64_t messages; /* waiting or unacknowledged */
    uint64_t bytes;    /* of their payloads, and of staged ones */
    uint64_t arrived;  /* these two count from when it was loaded */
    uint64_t departed;
    uint64_t stream_messages;
    uint64_t stream_bytes;
};
