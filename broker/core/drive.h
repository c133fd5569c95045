/* The core's other side: what the broker does to feed it, journal it, checkpoint it and page for it. */
#pragma once

#include "broker/core/core.h"
#include "broker/core/settings.h"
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
/* The same for the first of them, until core_work has reached `work_end`. It leaves the rest in `*records`.
 */
int core_replay_some(struct core *core, struct bytes *records, uint64_t work_end, struct error *err);

/* A new master begins: transactions that are not prepared are aborted, and what may have been delivered is
 * flagged. */
void core_begin_epoch(struct core *core, uint64_t number, uint64_t nonce);
/* The second half of that, for when consumers were sent away through no fault of their own. */
void core_flag_delivered(struct core *core);

/* What a serving core asks of its surroundings. Whatever the answers lead to is journalled. */
struct core_env {
    /* There is work for core_dispatch, core_take_records or core_next_page. */
    void (*wake)(void *arg);
    uint64_t (*wall_ms)(void *arg);
    void *arg;
    struct policy_source policies;
    const struct format *const *formats; /* by payload_format */
};

/* From here on the core makes records, for the batches after `position`. */
void core_start_serving(struct core *core, uint64_t position, const struct core_env *env);

/* Call it on a serving core as often as delays and expiry are to be precise. */
void core_tick(struct core *core, uint64_t elapsed_ms);

/* While `reason` is not NULL, sends fail with ERR_NO_SPACE and this text, which is borrowed. */
void core_refuse_sends(struct core *core, const char *reason);

/* Hands waiting messages to consumers that have room and, unless congested, does a bounded share of its own
 * work. Returns whether to call it again once the loop has had a turn. */
bool core_dispatch(struct core *core, bool is_congested);

bool core_has_records(const struct core *core);
bool core_records_are_awaited(const struct core *core);
size_t core_record_bytes(const struct core *core);
/* Ends the next batch and gives its records, which are valid until core_drop_records. */
struct bytes core_take_records(struct core *core);
void core_drop_records(struct core *core);

/* The memory that only a checkpoint can free. */
size_t core_dirty_bytes(const struct core *core);

/* Gives all changes since the last seal. Only between batches, and only when core_may_seal. The core adds to
 * the set, in core_tend_memory and with the help of pages, until core_checkpoint_is_complete. */
bool core_may_seal(const struct core *core);
void core_seal_checkpoint(struct core *core, struct changeset *set);
bool core_checkpoint_is_complete(const struct core *core);
void core_checkpoint_written(struct core *core);

/* Does a share of sealing, and of letting go what is written. Returns whether to call it again. */
bool core_tend_memory(struct core *core);
/* True while a change costs twice as much, because what it touches must be sealed first. */
bool core_is_sealing(const struct core *core);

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

/* NULL if nothing is wanted, or a page is out already. */
struct page *core_next_page(struct core *core);
/* ERR_DAMAGED: the rows are not what they must be. */
int core_page_loaded(struct core *core, struct error *err);
/* In its place, if the rows cannot be read. Whatever needs them goes on waiting, and may ask again. */
void core_page_failed(struct core *core);

struct core_totals {
    uint64_t messages; /* waiting or unacknowledged */
    uint64_t bytes;    /* of their payloads, and of staged ones */
    uint64_t arrived;  /* these two count from when it was loaded */
    uint64_t departed;
    uint64_t stream_messages;
    uint64_t stream_bytes;
};

struct core_totals core_totals(const struct core *core);

enum {
    LAGGARDS_MAX = 3,
    LAGGARD_FROM = 1000, /* waiting messages */
    LAGGARD_TEXT_MAX = 128,
};

/* A subscription that is far behind, or has lost messages by that. */
struct laggard {
    char subscriber[LAGGARD_TEXT_MAX];
    char topic[LAGGARD_TEXT_MAX];
    uint64_t messages;
    uint64_t bytes;
    uint64_t dropped; /* under this master */
};

/* Those with the most bytes, worst first, as of a second ago. */
const struct laggard *core_laggards(const struct core *core, size_t *count);
