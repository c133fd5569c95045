/* The core's other side: what the broker does to feed it, journal it, checkpoint it and page for it. */
#pragma once

#include "broker/core/core.h"
#include "common/changeset.h"

/* `cache_bytes` bounds the checkpointed messages that stay in memory. */
struct core *core_new(size_t cache_bytes);
/* Consumers, transactions and producers must be closed. Accepts NULL. */
void core_free(struct core *core);

/* Recovery: pass each checkpoint row in [CORE_RESTORE_FROM, CORE_RESTORE_TO), in order, then finish. */
#define CORE_RESTORE_FROM ((struct key){1, {'A'}})
#define CORE_RESTORE_TO ((struct key){1, {'a'}})
int core_restore_row(struct core *core, struct bytes key, struct bytes value, struct error *err);
void core_finish_restore(struct core *core);

/* Applies a committed batch's records. After an error the core is unusable. */
int core_replay(struct core *core, struct bytes records, struct error *err);

/* A new master begins: open transactions are aborted, and what may have been delivered is flagged. */
void core_begin_epoch(struct core *core);
/* The second half of that, for when consumers were sent away through no fault of their own. */
void core_flag_delivered(struct core *core);

/* From here on the core makes records, for the batches after `position`. It calls `wake` whenever it has work
 * for core_dispatch, core_take_records or core_next_page. */
void core_start_serving(struct core *core, uint64_t position, void (*wake)(void *arg), void *arg);

/* While `reason` is not NULL, sends fail with ERR_NO_SPACE and this text, which is borrowed. */
void core_refuse_sends(struct core *core, const char *reason);

/* Hands waiting messages to consumers that have room. */
void core_dispatch(struct core *core);

bool core_has_records(const struct core *core);
size_t core_record_bytes(const struct core *core);
/* Ends the next batch and gives its records, which are valid until core_drop_records. */
struct bytes core_take_records(struct core *core);
void core_drop_records(struct core *core);

/* The memory that only a checkpoint can free. */
size_t core_dirty_bytes(const struct core *core);

/* Gives all changes since the last seal. Only between batches, and only when core_may_seal. */
bool core_may_seal(const struct core *core);
void core_seal_checkpoint(struct core *core, struct changeset *set);
void core_checkpoint_written(struct core *core);

/* A read of the checkpoint. Whoever serves it fills `rows`, and touches nothing else. */
struct page {
    /* If `max_rows` is not 0: add up to that many rows with from <= key < to. */
    struct key from;
    struct key to;
    size_t max_rows;
    /* Otherwise it lists keys: set each one's value, if the key exists. */
    struct changeset rows;
};

/* NULL if nothing is wanted, or a page is out already. */
struct page *core_next_page(struct core *core);
/* ERR_DAMAGED: the rows are not what they must be. */
int core_page_loaded(struct core *core, struct error *err);

struct core_totals {
    uint64_t messages; /* waiting or unacknowledged */
    uint64_t bytes;    /* of their payloads, and of staged ones */
};

struct core_totals core_totals(const struct core *core);
