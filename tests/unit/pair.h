/* Two cores, a master and a slave, over checkpoints in memory. Every batch commits as it is made. A payload
 * is text: its first byte is the property `letter`. */
#pragma once

#include "broker/core/core.h"

enum {
    TINY_CACHE = 64 /* bytes, with which a checkpoint pages out all that it can */
};

struct node {
    struct core *core;
    struct changeset rows; /* the checkpoint, sorted */
    size_t checkpoint;     /* the number of batches that it stands for */
    struct changeset sealed;
    size_t sealed_at;
    bool is_sealed;
    struct page *page; /* read, and not yet handed back */
};

struct pair {
    struct node master;
    struct node slave;
    size_t cache_bytes;
    uint64_t now_ms;
    struct policy policy;     /* of every destination */
    struct changeset batches; /* the values; NULL opens an epoch */
    bool is_awake;
    uint64_t longest_dispatch; /* in work */
};

extern struct pair pair;

void pair_open(size_t cache_bytes);
void pair_close(void);

/* One dispatch, and its batch. */
void pair_dispatch(void);
/* Ends the master's batch, and keeps it from the slave. */
struct blob *pair_take_records(void);
/* Each takes a checkpoint, or a page, one step further, and returns whether there was one. */
bool node_step_checkpoint(struct node *node, bool may_begin);
bool node_step_page(struct node *node);

/* Runs until nothing more happens without input. */
void pair_settle(void);
/* Puts all into both checkpoints, which evicts what the cache has no room for. */
void pair_checkpoint(void);
void pair_pass_time(uint64_t elapsed_ms);

/* The slave takes over; the master starts again from its checkpoint, as the slave. Records that are not yet
 * in a batch are lost. Consumers must be closed. */
void pair_fail_over(void);

/* The rows of the checkpoint whose keys begin with one of these letters. */
size_t node_count_rows(const struct node *node, const char *kinds);
