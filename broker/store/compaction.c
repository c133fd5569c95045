/* Winning back the space of deleted rows, one zone at a time: it is measured, and compacted if that pays. */
#include "broker/store/dead_space.h"
#include "broker/store/store_internal.h"
#include "common/log.h"
#include "common/memory.h"

#define STEP_LEAST (256 * KIB)
#define STEP_MOST (128 * MIB)
/* Measuring that leads to no compaction is paced, and more so once there has been this much of it in a row,
 * as after the start of a large store. */
#define FAST_BYTES (4096 * MIB)
#define FAST_BYTES_PER_S (256 * MIB)
#define SLOW_BYTES_PER_S (16 * MIB)

enum {
    STEPS_IN_RESERVE = 8, /* a step takes whole files, and so may need the room of three */
    RETRY_LEAST_MS = 500,
    RETRY_MOST_MS = 15000,
    ROW_HEADER_SIZE = 11, /* in a table file, where a key shares its beginning with the one before */
};

struct compaction {
    struct job job;
    bool busy;
    bool is_closing;
    struct dead_space space;
    uint64_t resume_at_ms;
    uint64_t fruitless_bytes;
    uint64_t retry_at_ms; /* 0: nothing has failed */
    uint64_t retry_delay_ms;
    uint64_t seen_failures; /* of the kv */
    /* The worker has the rest while `busy`. */
    struct key_range zone;
    uint64_t zone_bytes;
    bool is_low_on_space;
    struct measurement measurement;
    bool has_compacted;
    int rc;
    struct error err;
};

uint64_t compaction_step_bytes(const struct store *store)
{
    return MINIMUM(MAXIMUM(store->config.disk_reserve / STEPS_IN_RESERVE, STEP_LEAST), STEP_MOST);
}

static size_t shared_size(struct bytes key, const struct key *other)
{
    size_t size = 0;
    while (size < MINIMUM(key.size, other->size) && key.data[size] == other->data[size])
        size++;
    return size;
}

/* After an error, all of the range counts as dead. */
static int measure(struct kv *kv, const struct key_range *range, struct usage *usage, struct error *err)
{
    struct kv_scan *scan = kv_scan_open(kv, &range->from, &range->to);
    uint64_t live_bytes = 0;
    struct bytes key;
    struct bytes value;
    int rc;
    *usage = (struct usage){.bytes = kv_range_size(kv, range), .top = range->from};
    while ((rc = kv_scan_next(scan, &key, &value, err)) == 0) {
        live_bytes += ROW_HEADER_SIZE + key.size - shared_size(key, &usage->top) + value.size + 1;
        usage->largest_row = MAXIMUM(usage->largest_row, ROW_HEADER_SIZE + key.size + value.size + 1);
        usage->top = key_after(key);
    }
    kv_scan_close(scan);
    if (rc != ERR_NOT_FOUND) {
        *usage = (struct usage){usage->bytes, usage->bytes, usage->bytes, range->to};
        return rc;
    }
    usage->bytes = MAXIMUM(usage->bytes, live_bytes);
    usage->dead_bytes = usage->bytes - live_bytes;
    return 0;
}

/* A compaction that ran the disk out would take the journal's room too. */
static int make_room(const struct store *store, uint64_t live_bytes, struct error *err)
{
    const char *folder = store->config.folder;
    uint64_t free_bytes = 0;
    if (disk_free_bytes(folder, &free_bytes, err) == 0 &&
        free_bytes < live_bytes + compaction_step_bytes(store))
        space_drop_ballast(folder);
    int rc = disk_free_bytes(folder, &free_bytes, err);
    if (rc == 0 && free_bytes < live_bytes)
        return error_set(err, ERR_NO_SPACE, "the disk has no room for a step");
    return rc;
}

static int compact(const struct store *store, struct measurement *measurement, struct error *err)
{
    struct usage *usage = &measurement->usage;
    uint64_t live_bytes = usage->bytes - usage->dead_bytes;
    int rc = make_room(store, live_bytes, err);
    if (rc == 0)
        rc = kv_compact(store->kv, &measurement->range, err);
    if (rc == 0) {
        usage->bytes = live_bytes;
        usage->dead_bytes = 0;
    }
    return rc;
}

static void run_step(void *arg)
{
    const struct store *store = arg;
    struct compaction *work = store->compaction;
    struct measurement *measurement = &work->measurement;
    measurement->range = kv_range_head(store->kv, &work->zone, work->zone_bytes);
    measurement->rest_bytes =
        kv_range_size(store->kv, &(struct key_range){measurement->range.to, work->zone.to});
    work->rc = measure(store->kv, &measurement->range, &measurement->usage, &work->err);
    work->has_compacted =
        work->rc == 0 && dead_space_is_worth_compacting(&measurement->usage, compaction_step_bytes(store),
                                                        work->is_low_on_space);
    if (work->has_compacted)
        work->rc = compact(store, measurement, &work->err);
    measurement->has_failed = work->rc != 0;
}

static void plan_retry(struct store *store)
{
    struct compaction *work = store->compaction;
    if (work->rc == ERR_DAMAGED)
        scrub_hurry(store);
    if (work->retry_at_ms != 0)
        return;
    if (work->retry_delay_ms == 0)
        log_error("a compaction has failed, and will be tried again: %s", work->err.text);
    work->retry_delay_ms = MINIMUM(MAXIMUM(2 * work->retry_delay_ms, RETRY_LEAST_MS), RETRY_MOST_MS);
    work->retry_at_ms = loop_now_ms(store->loop) + work->retry_delay_ms;
}

/* Counts what RocksDB has begun by itself too. */
static void count_failures(struct store *store, bool has_failed)
{
    uint64_t failures = kv_failed_compactions(store->kv) - store->compaction->seen_failures;
    store->compaction->seen_failures += failures;
    store->failed_compactions += MAXIMUM(failures, (uint64_t)has_failed);
}

static void finish_step(void *arg)
{
    struct store *store = arg;
    struct compaction *work = store->compaction;
    work->busy = false;
    if (work->is_closing)
        return;
    dead_space_note_measurement(&work->space, &work->measurement, store->is_writing_checkpoint);
    count_failures(store, work->rc != 0);
    if (work->rc != 0) {
        plan_retry(store);
        return;
    }
    if (work->has_compacted) {
        work->fruitless_bytes = 0;
    } else {
        uint64_t bytes = work->measurement.usage.bytes;
        bool is_fast = work->fruitless_bytes < FAST_BYTES || store->is_low_on_space;
        work->fruitless_bytes += bytes;
        work->resume_at_ms =
            loop_now_ms(store->loop) + bytes * 1000 / (is_fast ? FAST_BYTES_PER_S : SLOW_BYTES_PER_S);
    }
    compaction_tick(store);
}

void compaction_tick(struct store *store)
{
    struct compaction *work = store->compaction;
    uint64_t now_ms = loop_now_ms(store->loop);
    /* The files that a snapshot reads stay until it ends, so a compaction would only take room. */
    if (work->busy || now_ms < work->resume_at_ms || (store->is_low_on_space && store->open_snapshots > 0))
        return;
    count_failures(store, false);
    if (work->retry_at_ms != 0 && now_ms >= work->retry_at_ms) {
        work->retry_at_ms = 0;
        dead_space_retry(&work->space);
    }
    if (!dead_space_choose(&work->space, store->is_low_on_space, &work->zone)) {
        work->fruitless_bytes = 0;
        if (work->retry_at_ms == 0 && work->retry_delay_ms != 0) {
            log_info("compaction has caught up");
            work->retry_delay_ms = 0;
        }
        return;
    }
    work->zone_bytes = dead_space_zone_bytes(&work->space);
    work->is_low_on_space = store->is_low_on_space;
    work->busy = true;
    worker_submit(store->compactor, &work->job);
}

void compaction_note_write(struct store *store, const struct changeset *set)
{
    dead_space_note_write(&store->compaction->space, set);
}

void compaction_open(struct store *store)
{
    struct compaction *work = store->compaction = NEW(struct compaction);
    work->job = (struct job){.run = run_step, .done = finish_step, .arg = store};
    dead_space_init(&work->space, &STORE_ALL_KEYS, kv_size(store->kv), compaction_step_bytes(store));
}

void compaction_close(struct store *store)
{
    if (store->compaction == NULL)
        return;
    store->compaction->is_closing = true;
    kv_stop_compacting(store->kv);
    worker_drain(store->compactor);
    dead_space_release(&store->compaction->space);
    free(store->compaction);
    store->compaction = NULL;
}
