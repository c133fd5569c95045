/* All that a broker knows, as parts in layers, and what the broker does to feed it, journal it, checkpoint it
 * and page for it. It has no sockets, files or clocks.
 *
 * A change takes effect at once and becomes a journal record. Nothing may reach a client, be it an answer or
 * a delivery, before the commit point has passed core_barrier() as it was when that output was made. */
#pragma once

#include "broker/core/base/base.h"
#include "broker/core/checkpoint/checkpoint.h"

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

/* Each part uses only those before it. What one must tell a later one goes up as an event. */
struct core {
    struct base *base;
    struct checkpoint *checkpoint;
    struct accounts *accounts;
    struct producers *producers;
    struct queues *queues;
    struct streams *streams;
    struct exchanges *exchanges;
    struct dispatcher *dispatcher;
    struct transactions *transactions;
    struct router *router;

    bool is_draining; /* see core_set_draining */
    unsigned page_turn;
    uint64_t since_sweep_ms;
    struct laggard laggards[LAGGARDS_MAX]; /* those with the most bytes, worst first, as of a second ago */
    size_t laggard_count;
};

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
/* The same for the first of them, until core_work has reached `work_end`. The rest stay in `*records`.
 * Messages may keep parts of `batch`, which they lie in; it may be NULL. */
int core_replay_some(struct core *core, struct blob *batch, struct bytes *records, uint64_t work_end,
                     struct error *err);

/* A new master begins: transactions that are not prepared are aborted, and what may have been delivered is
 * flagged. */
void core_begin_epoch(struct core *core, uint64_t number, uint64_t nonce);
/* The second half of that, for when consumers were sent away through no fault of their own. */
void core_flag_delivered(struct core *core);

/* From here on the core makes records, for the batches after `position`. */
void core_start_serving(struct core *core, uint64_t position, const struct core_env *env);

/* Call it on a serving core as often as delays and expiry are to be precise. */
void core_tick(struct core *core, uint64_t elapsed_ms);

/* While `reason` is not NULL, sends fail with ERR_NO_SPACE and this text, which is borrowed. */
void core_refuse_sends(struct core *core, const char *reason);

/* Hands waiting messages to consumers that have room and, unless congested, does a bounded share of its own
 * work. Returns whether to call it again once the loop has had a turn. */
bool core_dispatch(struct core *core, bool is_congested);

/* The journal position that all changes so far will have reached. Asking tells that somebody waits for it.
 * Changes that nobody waits for, or only patiently, may linger for a moment to share a sync with the next. */
uint64_t core_barrier(struct core *core);
uint64_t core_patient_barrier(const struct core *core);

/* Moves the barrier past now, so that only a broker that is still the master can reach it. Call it for each
 * new connection: a deposed master that does not know it yet would otherwise tell a client, from its outdated
 * state, that a message is gone or a commit did not happen. */
void core_fence(struct core *core);

bool core_has_records(const struct core *core);
bool core_records_are_awaited(const struct core *core);
size_t core_record_bytes(const struct core *core);
/* The payload that was last journalled since core_record_bytes gave that, or NULL. It need not be copied. */
struct blob *core_share_payload(const struct core *core, size_t record_bytes);
/* Ends the next batch. Its records lie behind RECORDS_HEADROOM bytes, which are the caller's to fill. */
struct blob *core_take_records(struct core *core);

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

/* NULL if nothing is wanted, or a page is out already. */
struct page *core_next_page(struct core *core);
/* ERR_DAMAGED: the rows are not what they must be. */
int core_page_loaded(struct core *core, struct error *err);
/* In its place, if the rows cannot be read. Whatever needs them goes on waiting, and may ask again. */
void core_page_failed(struct core *core);

/* For deliveries that checkpoint_limit_output holds up: call the first when the output may have shrunk. */
void core_note_output_room(struct core *core);
bool core_awaits_output_room(const struct core *core);

struct core_totals core_totals(const struct core *core);

/* The visitor must not call the core. */
void catalog_visit(struct core *core, void (*visit)(void *arg, struct listing listing), void *arg);

/* There is one of each, which is borrowed; NULL removes it. */
void catalog_watch(struct core *core, const struct catalog_watcher *watcher);
void core_observe(struct core *core, const struct core_observer *observer);

/* A journalled flag, which tells producers that have a choice to send elsewhere. The core itself refuses
 * nothing for it. */
void core_set_draining(struct core *core, bool is_draining);

/* All that the core has done or been charged for. */
uint64_t core_work(const struct core *core);
/* For work that is done on its behalf. */
void core_charge(struct core *core, uint64_t work);
/* What may be done in one go. It is less than WORK_SHARE_MAX under a small memory limit. */
uint64_t core_work_share(const struct core *core);
