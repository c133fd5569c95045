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
    PATIENCE_MS = 10000,  /* for a drain to finish with the zones that it has begun */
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
    uint64_t excessive_since_ms; /* 0 while nothing waits for a compaction */
    uint64_t fruitless_bytes;
    uint64_t retry_at_ms; /* 0: nothing has failed */
    uint64_t retry_delay_ms;
    uint64_t seen_failures; /* of the kv */
    /* The worker has the rest while `busy`. */
    struct key_range zone;
    uint64_t zone_bytes;
    enum urgency urgency;
    uint64_t most_live_bytes; /* in the zone, if it is surely worth compacting; else UINT64_MAX */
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
        uint64_t size = ROW_HEADER_SIZE + key.size - shared_size(key, &usage->top) + value.size + 1;
        usage->smallest_row = live_bytes == 0 ? size : MINIMUM(usage->smallest_row, size);
        live_bytes += size;
        usage->largest_row = MAXIMUM(usage->largest_row, ROW_HEADER_SIZE + key.size + value.size + 1);
        usage->top = key_after(key);
    }
    kv_scan_close(scan);
    if (rc != ERR_NOT_FOUND) {
        *usage = (struct usage){usage->bytes, usage->bytes, usage->bytes, range->to, 0, 0};
        return rc;
    }
    usage->bytes = MAXIMUM(usage->bytes, live_bytes);
    usage->sure_bytes = usage->dead_bytes = usage->bytes - live_bytes;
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

static int compact(const struct store *store, uint64_t live_bytes, struct error *err)
{
    int rc = make_room(store, live_bytes, err);
    return rc != 0 ? rc : kv_compact(store->kv, &store->compaction->measurement.range, err);
}

/* Stepping over dead rows takes as long as dropping them, so what needs no proof is measured afterwards. */
static int measure_and_compact(const struct store *store, struct compaction *work)
{
    struct measurement *measurement = &work->measurement;
    struct usage *usage = &measurement->usage;
    work->has_compacted = work->most_live_bytes != UINT64_MAX;
    int rc = work->has_compacted ? compact(store, work->most_live_bytes, &work->err) : 0;
    int measured = measure(store->kv, &measurement->range, usage, rc == 0 ? &work->err : ERROR_IGNORED);
    if (rc != 0 || measured != 0)
        return rc != 0 ? rc : measured;
    if (!work->has_compacted &&
        dead_space_is_worth_compacting(usage, compaction_step_bytes(store), work->urgency)) {
        work->has_compacted = true;
        rc = compact(store, usage->bytes - usage->dead_bytes, &work->err);
    }
    if (rc == 0 && work->has_compacted) {
        usage->bytes -= usage->dead_bytes;
        usage->dead_bytes = usage->sure_bytes = 0;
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
    work->rc = measure_and_compact(store, work);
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

static enum urgency urgency_at(struct store *store, uint64_t now_ms)
{
    struct compaction *work = store->compaction;
    if (work->excessive_since_ms == 0 && dead_space_is_excessive(&work->space))
        work->excessive_since_ms = now_ms;
    if (store->is_low_on_space)
        return URGENCY_LOW_ON_SPACE;
    return work->excessive_since_ms == 0 || now_ms - work->excessive_since_ms >= PATIENCE_MS ? URGENCY_DUE
                                                                                             : URGENCY_NONE;
}

static uint64_t most_live_bytes(const struct store *store)
{
    const struct compaction *work = store->compaction;
    struct usage sure = dead_space_chosen_usage(&work->space);
    sure.dead_bytes = sure.sure_bytes;
    /* On a nearly full disk the room that it needs must be known exactly. */
    bool is_sure = !store->is_low_on_space &&
                   dead_space_is_worth_compacting(&sure, compaction_step_bytes(store), URGENCY_NONE);
    return is_sure ? sure.bytes - sure.sure_bytes : UINT64_MAX;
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
    work->urgency = urgency_at(store, now_ms);
    if (!dead_space_choose(&work->space, work->urgency, &work->zone)) {
        if (work->urgency == URGENCY_NONE)
            return;
        work->excessive_since_ms = 0;
        work->fruitless_bytes = 0;
        if (work->retry_at_ms == 0 && work->retry_delay_ms != 0) {
            log_info("compaction has caught up");
            work->retry_delay_ms = 0;
        }
        return;
    }
    work->zone_bytes = dead_space_zone_bytes(&work->space);
    work->most_live_bytes = most_live_bytes(store);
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
