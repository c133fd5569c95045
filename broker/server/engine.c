#include "broker/server/engine.h"

#include "broker/model/work.h"
#include "broker/server/page.h"
#include "common/log.h"
#include "common/memory.h"

#include <inttypes.h>

/* The share of the memory limit for checkpointed messages that are kept at hand. The clients' output has as
 * much. */
#define CACHE_SHARE 4

/* None of the following would gain from a limit above this, and a takeover would take longer. */
#define WORKING_MEMORY_MAX (256 * MIB)
#define UNWRITTEN_SHARE 2    /* changes that wait for a checkpoint, or are being written */
#define CHECKPOINT_SHARE 8   /* that many start a checkpoint */
#define LULL_SHARE 512       /* and fewer than that are a lull */
#define UNCOMMITTED_SHARE 32 /* batches on their way to the disks; less than a consumer may have */
#define BATCH_SHARE 256      /* records that make a batch although a write is in flight */
#define RESERVE_SHARE 4      /* on top of the first and of the third, for clients that ask for little */

enum {
    CHECKPOINT_SEGMENTS = 4, /* journal that starts a checkpoint, and so bounds a restart's replay */
    CHECKPOINT_AGE_MS = 5000,
    /* Messages that are only passing through would be written for nothing. So a checkpoint comes early if
     * there is a lull, and shortly before it is due the master makes one, by holding its busy producers. */
    LULL_SEGMENTS = 2,
    PAUSE_SEGMENTS = 3,
    PAUSE_MS = 25,
    REPLAY_REPORT_MS = 1000,
    LAG_SHARES = 32, /* for which a replay may go on without catching up; a takeover waits for it */
    LINGER_MS = 2,   /* of records that nobody waits for */
};

struct engine {
    struct store *store;
    struct core *core;
    struct engine_config config;
    uint64_t working_memory;
    struct journal_reader *reader; /* NULL once the core is the author */
    struct blob *batch;            /* that is being replayed, or NULL */
    struct bytes records;          /* what is left of it */
    struct timer *next_step;
    bool is_resting; /* until `next_step` */
    struct timer *linger;
    bool is_lingering;
    uint64_t position; /* of the last batch that the core has applied or made */
    uint64_t replay_ms;
    uint64_t lag_work;        /* of replaying, since it has last caught up */
    uint64_t journal_at_ease; /* its size when the replay was last not congested */
    bool allows_maintenance;

    struct changeset sealed; /* waits for the commit point */
    uint64_t sealed_position;
    size_t sealed_bytes;
    bool is_sealed;
    bool is_writing;
    enum {
        PAUSE_AHEAD,
        PAUSE_ON,
        PAUSE_OVER
    } pause_state; /* before the next checkpoint */
    struct timer *pause;
    uint64_t since_checkpoint_ms;
    uint64_t journal_at_checkpoint;

    struct job page_job;
    struct page *page;
    int page_rc;
    struct error page_err;
    bool has_unreadable_page; /* the core hears of it at the next tick, as it may ask again at once */
};

static void wake(void *arg)
{
    struct engine *engine = arg;
    loop_defer(engine->store->loop, engine->store->changed);
}

static void end_rest(void *arg)
{
    struct engine *engine = arg;
    engine->is_resting = false;
    wake(engine);
}

static void end_lingering(void *arg)
{
    struct engine *engine = arg;
    core_barrier(engine->core);
}

static void end_pause(void *arg)
{
    struct engine *engine = arg;
    engine->pause_state = PAUSE_OVER;
    wake(engine);
}

static void read_page(void *arg)
{
    struct engine *engine = arg;
    engine->page_rc = page_read(engine->store->kv, engine->page, &engine->page_err);
}

static void finish_page(void *arg)
{
    struct engine *engine = arg;
    engine->has_unreadable_page =
        engine->page_rc != 0 && engine_is_author(engine) &&
        store_outlives_failed_read(engine->store, engine->page_rc, &engine->page_err);
    if (engine->has_unreadable_page)
        return;
    int rc = engine->page_rc != 0 ? engine->page_rc : core_page_loaded(engine->core, &engine->page_err);
    if (rc != 0)
        store_fail(engine->store, rc, &engine->page_err);
    wake(engine);
}

static int restore(struct engine *engine, struct error *err)
{
    struct kv_scan *scan = kv_scan_open(engine->store->kv, &CORE_RESTORE_FROM, &CORE_RESTORE_TO);
    int rc = 0;
    while (rc == 0) {
        struct bytes key;
        struct bytes value;
        rc = kv_scan_next(scan, &key, &value, err);
        if (rc == 0)
            rc = core_restore_row(engine->core, key, value, err);
    }
    kv_scan_close(scan);
    core_finish_restore(engine->core);
    return rc == ERR_NOT_FOUND ? 0 : rc;
}

struct engine *engine_open(struct store *store, const struct engine_config *config)
{
    struct engine *engine = NEW(struct engine);
    struct error err;
    engine->store = store;
    engine->config = *config;
    engine->working_memory = MINIMUM(config->memory_limit, WORKING_MEMORY_MAX);
    engine->core = core_new(config->memory_limit / CACHE_SHARE);
    engine->position = store->checkpoint;
    engine->reader = journal_reader_open(store->journal, store->checkpoint + 1);
    engine->next_step = timer_new(store->loop, end_rest, engine);
    engine->pause = timer_new(store->loop, end_pause, engine);
    engine->linger = timer_new(store->loop, end_lingering, engine);
    engine->journal_at_checkpoint = journal_written_bytes(store->journal);
    engine->page_job = (struct job){.run = read_page, .done = finish_page, .arg = engine};
    int rc = restore(engine, &err);
    if (rc != 0)
        store_fail(store, rc, &err);
    wake(engine);
    return engine;
}

void engine_close(struct engine *engine)
{
    if (engine == NULL)
        return;
    store_dismiss_backup(engine->store);
    worker_drain(engine->store->reader);
    store_settle_checkpoint(engine->store);
    journal_reader_close(engine->reader);
    blob_unref(engine->batch);
    changeset_release(&engine->sealed);
    timer_free(engine->next_step);
    timer_free(engine->linger);
    timer_free(engine->pause);
    core_free(engine->core);
    free(engine);
}

struct core *engine_core(const struct engine *engine)
{
    return engine->core;
}

static size_t unwritten_bytes(const struct engine *engine)
{
    return checkpoint_dirty_bytes(engine->core->checkpoint) + engine->sealed_bytes;
}

static bool is_out_of_memory(const struct engine *engine)
{
    return unwritten_bytes(engine) >= engine->working_memory / UNWRITTEN_SHARE;
}

static uint64_t safe_position(const struct engine *engine)
{
    return MINIMUM(journal_commit(engine->store->journal), journal_synced(engine->store->journal));
}

static uint64_t segments_since_checkpoint(const struct engine *engine)
{
    const struct store *store = engine->store;
    return (journal_written_bytes(store->journal) - engine->journal_at_checkpoint) /
           store->config.segment_size;
}

/* A message that is large enough to start a checkpoint by itself must have the same chance to be consumed
 * first, while the next one comes in. */
static size_t most_dirty_bytes(const struct engine *engine)
{
    return MINIMUM(engine->working_memory / CHECKPOINT_SHARE +
                       2 * checkpoint_largest_payload(engine->core->checkpoint),
                   engine->working_memory / UNWRITTEN_SHARE);
}

static bool wants_checkpoint(const struct engine *engine)
{
    const struct store *store = engine->store;
    size_t dirty_bytes = checkpoint_dirty_bytes(engine->core->checkpoint);
    uint64_t segments = store->is_low_on_space                              ? 1
                        : dirty_bytes < engine->working_memory / LULL_SHARE ? LULL_SEGMENTS
                                                                            : CHECKPOINT_SEGMENTS;
    return engine->position > store->checkpoint &&
           (dirty_bytes >= most_dirty_bytes(engine) || segments_since_checkpoint(engine) >= segments ||
            engine->since_checkpoint_ms >= CHECKPOINT_AGE_MS ||
            (store_backup_awaits_checkpoint(store) && engine->position >= store->backup->position));
}

static void finish_checkpoint(struct engine *engine)
{
    if (!engine->is_writing || engine->store->is_writing_checkpoint)
        return;
    engine->is_writing = false;
    engine->sealed_bytes = 0;
    core_checkpoint_written(engine->core);
}

static void start_checkpoint(struct engine *engine)
{
    if (!engine->is_sealed && !engine->is_writing && engine->batch == NULL && core_may_seal(engine->core) &&
        wants_checkpoint(engine)) {
        engine->sealed_bytes = checkpoint_dirty_bytes(engine->core->checkpoint);
        core_seal_checkpoint(engine->core, &engine->sealed);
        engine->is_sealed = true;
        engine->sealed_position = engine->position;
        wake(engine);
        engine->since_checkpoint_ms = 0;
        engine->pause_state = PAUSE_AHEAD;
        timer_stop(engine->pause);
        engine->journal_at_checkpoint = journal_written_bytes(engine->store->journal);
    }
    if (engine->is_sealed && safe_position(engine) >= engine->sealed_position &&
        core_checkpoint_is_complete(engine->core)) {
        engine->is_sealed = false;
        engine->is_writing = true;
        store_write_checkpoint(engine->store, engine->sealed_position, &engine->sealed);
    }
}

/* False if there is none yet. */
static bool begin_batch(struct engine *engine)
{
    struct error err;
    int rc = journal_reader_next(engine->reader, safe_position(engine), &engine->batch, &err);
    if (rc == ERR_BUSY)
        return false;
    if (rc != 0)
        store_fail(engine->store, rc, &err);
    struct batch batch = batch_of(blob_bytes(engine->batch));
    engine->records = batch.records;
    if (batch.records.size == 0)
        core_begin_epoch(engine->core, batch.epoch, batch.nonce);
    return true;
}

/* Returns whether its share is used up. A checkpoint begins only between batches, so one that is begun is
 * finished whatever the memory. */
static bool replay(struct engine *engine)
{
    struct core *core = engine->core;
    struct error err;
    for (uint64_t work_end = core_work(core) + core_work_share(core); core_work(core) < work_end;) {
        if (engine->batch == NULL &&
            (is_out_of_memory(engine) || core_is_sealing(core) || !begin_batch(engine)))
            return false;
        int rc = core_replay_some(core, engine->batch, &engine->records, work_end, &err);
        if (rc != 0)
            store_fail(engine->store,
                       error_wrap(&err, rc, "cannot apply batch %" PRIu64, engine->position + 1), &err);
        if (engine->records.size == 0) {
            blob_unref(engine->batch);
            engine->batch = NULL;
            engine->position++;
            start_checkpoint(engine);
        }
    }
    return true;
}

static void append_batch(struct engine *engine)
{
    struct journal *journal = engine->store->journal;
    struct epoch epoch = epochs_newest(journal_epochs(journal));
    _Static_assert((int)RECORDS_HEADROOM == (int)BATCH_HEADER_SIZE, "the header goes there");
    struct blob *blob = core_take_records(engine->core);
    batch_seal(blob, &(struct batch){++engine->position, epoch.number, epoch.nonce, {0}});
    struct error err;
    ASSERT(journal_append(journal, blob, &err) == 0);
    blob_unref(blob);
    timer_stop(engine->linger);
    engine->is_lingering = false;
}

static void journal_records(struct engine *engine)
{
    const struct journal *journal = engine->store->journal;
    if (!core_has_records(engine->core))
        return;
    /* Records gather while a write is in flight, so batches grow with the load. An acknowledgement that began
     * a write of its own would make the next send wait for two. */
    bool is_awaited = core_records_are_awaited(engine->core);
    if ((is_awaited && journal_synced(journal) == journal_last(journal)) ||
        core_record_bytes(engine->core) >= engine->working_memory / BATCH_SHARE) {
        append_batch(engine);
    } else if (!is_awaited && !engine->is_lingering) {
        engine->is_lingering = true;
        timer_start(engine->linger, LINGER_MS);
    }
}

static void start_page(struct engine *engine)
{
    struct page *page = core_next_page(engine->core);
    if (page != NULL) {
        engine->page = page;
        worker_submit(engine->store->reader, &engine->page_job);
    }
}

static void work_for_a_share(struct engine *engine)
{
    struct core *core = engine->core;
    uint64_t before = core_work(core);
    bool has_more = engine->reader != NULL
                        ? replay(engine)
                        : core_dispatch(core, !engine->allows_maintenance || engine_is_congested(engine));
    bool lags = engine->reader != NULL && engine->position < safe_position(engine);
    engine->lag_work = lags ? engine->lag_work + core_work(core) - before : 0;
    bool was_sealing = core_is_sealing(core);
    has_more |= core_tend_memory(core) || was_sealing;
    uint64_t rest_ms = work_rest_ms(core_work(core) - before);
    engine->is_resting = rest_ms > 0;
    if (has_more || engine->is_resting)
        timer_start(engine->next_step, rest_ms);
}

void engine_advance(struct engine *engine)
{
    finish_checkpoint(engine);
    if (engine->reader != NULL && !engine_is_congested(engine))
        engine->journal_at_ease = journal_written_bytes(engine->store->journal);
    if (!engine->is_resting)
        work_for_a_share(engine);
    if (engine->reader == NULL)
        journal_records(engine);
    start_checkpoint(engine);
    if (engine->reader == NULL && engine->pause_state == PAUSE_AHEAD &&
        segments_since_checkpoint(engine) >= PAUSE_SEGMENTS) {
        engine->pause_state = PAUSE_ON;
        timer_start(engine->pause, PAUSE_MS);
    }
    start_page(engine);
}

void engine_tick(struct engine *engine, uint64_t elapsed_ms)
{
    engine->since_checkpoint_ms += elapsed_ms;
    if (engine->has_unreadable_page) {
        engine->has_unreadable_page = false;
        core_page_failed(engine->core);
        wake(engine);
    }
    if (engine->allows_maintenance)
        core_tick(engine->core, elapsed_ms);
    store_tick(engine->store, unwritten_bytes(engine));
    bool is_replaying = engine->reader != NULL && engine->position < safe_position(engine);
    engine->replay_ms = is_replaying ? engine->replay_ms + elapsed_ms : 0;
    if (engine->replay_ms >= REPLAY_REPORT_MS) {
        engine->replay_ms = 0;
        log_info("replaying the journal: at position %" PRIu64 " of %" PRIu64, engine->position,
                 safe_position(engine));
    }
}

static uint64_t wall_ms(void *arg)
{
    const struct engine *engine = arg;
    return loop_wall_ms(engine->store->loop);
}

static void policy_for(void *arg, struct destination destination, struct policy *policy)
{
    const struct engine *engine = arg;
    policies_apply(engine->config.policies, destination, policy);
}

bool engine_take_over(struct engine *engine)
{
    if (engine->reader != NULL && engine->position == journal_last(engine->store->journal)) {
        journal_reader_close(engine->reader);
        engine->reader = NULL;
        core_start_serving(
            engine->core, engine->position,
            &(struct core_env){wake, wall_ms, engine, {policy_for, engine}, engine->config.formats});
    }
    return engine->reader == NULL;
}

bool engine_is_author(const struct engine *engine)
{
    return engine->reader == NULL;
}

void engine_allow_maintenance(struct engine *engine, bool is_allowed)
{
    engine->allows_maintenance = is_allowed && engine_is_author(engine);
}

static size_t uncommitted_bytes(const struct engine *engine)
{
    return journal_uncommitted_bytes(engine->store->journal) + core_record_bytes(engine->core);
}

bool engine_is_congested(const struct engine *engine)
{
    if (engine->reader != NULL)
        return is_out_of_memory(engine) || engine->lag_work >= LAG_SHARES * core_work_share(engine->core);
    return is_out_of_memory(engine) || core_is_sealing(engine->core) || engine->pause_state == PAUSE_ON ||
           uncommitted_bytes(engine) >= engine->working_memory / UNCOMMITTED_SHARE;
}

bool engine_is_full(const struct engine *engine)
{
    uint64_t reserve = engine->working_memory / RESERVE_SHARE;
    if (engine->reader != NULL)
        return engine_is_congested(engine) &&
               journal_written_bytes(engine->store->journal) - engine->journal_at_ease >= reserve;
    return unwritten_bytes(engine) >= engine->working_memory / UNWRITTEN_SHARE + reserve ||
           uncommitted_bytes(engine) >= engine->working_memory / UNCOMMITTED_SHARE + reserve;
}

bool engine_is_storing(const struct engine *engine, uint64_t position)
{
    return engine->store->checkpoint < position &&
           (engine->is_sealed || engine->is_writing || engine_is_congested(engine));
}

bool engine_is_settled(const struct engine *engine)
{
    return engine->reader != NULL || core_barrier(engine->core) <= journal_commit(engine->store->journal);
}
