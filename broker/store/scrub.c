#include "broker/store/store_internal.h"

#include "common/log.h"
#include "common/memory.h"

#include <errno.h>

#define SUSPECT_MARK "suspect" /* carries a finding over a restart */
#define STEP_BYTES (8 * MIB)
#define LEAST_BYTES_PER_S (16 * MIB)
#define URGENT_BYTES_PER_S (128 * MIB)

enum {
    FIRST_PASS_AFTER_MS = 1000,
    /* A pass and the rest after it take less than a day together. */
    PASS_MOST_S = 12 * 3600,
    REST_MOST_MS = 10 * 3600 * 1000,
    REST_LEAST_MS = 10000,
    REST_PER_PASS = 3,
    STEPS_MOST = 2048, /* each opens the checkpoint anew */
    RETRY_MS = 5000,
    PEER_SILENCE_MS = 2000,
    PERCENT = 100,
};

enum phase {
    RESTING,
    IN_CHECKPOINT,
    IN_JOURNAL,
};

struct scrub {
    struct job job;
    bool busy;
    enum phase phase;
    uint64_t resume_at_ms;
    bool must_begin; /* a new pass, as soon as it can */
    bool is_urgent;
    uint64_t began_ms;
    uint64_t expected_bytes;
    uint64_t done_bytes;
    bool has_found_damage;
    uint64_t last_segment;

    enum copy_state peer; /* as last heard, however long ago */
    uint64_t peer_heard_ms;
    bool is_verified;

    /* The worker has the rest while `busy`. */
    struct key_range rest;
    struct key_range range;
    struct segment_check segment;
    uint64_t bytes;
    int rc;
    struct error err;
};

static const char *mark_path(char out[DISK_PATH_MAX], const struct store *store)
{
    return store_path(out, store, store->identity.generation, SUSPECT_MARK);
}

bool scrub_is_damage(int rc, const struct error *err)
{
    return rc == ERR_DAMAGED || (rc == ERR_IO && strstr(err->text, strerror(EIO)) != NULL);
}

static void check_range(const struct store *store, struct scrub *scrub)
{
    scrub->range =
        kv_range_head(store->kv, &scrub->rest, MAXIMUM(STEP_BYTES, kv_size(store->kv) / STEPS_MOST));
    scrub->bytes = kv_range_size(store->kv, &scrub->range);
    scrub->rc = kv_verify(store->kv, &scrub->range, &scrub->err);
    /* The first try may have met a manifest in the middle of a write. */
    if (scrub->rc != 0)
        scrub->rc = kv_verify(store->kv, &scrub->range, &scrub->err);
}

static void run_step(void *arg)
{
    const struct store *store = arg;
    struct scrub *scrub = store->scrub;
    if (scrub->phase == IN_CHECKPOINT)
        check_range(store, scrub);
    else
        scrub->rc = journal_check_segment(store->journal, &scrub->segment, &scrub->bytes, &scrub->err);
}

void scrub_note_damage(struct store *store, const struct error *err)
{
    struct scrub_report *report = &store->scrub_report;
    char path[DISK_PATH_MAX];
    if (!store->scrub->has_found_damage)
        log_error("this copy of the data is damaged: %s", err->text);
    if (!report->is_damaged) {
        report->findings++;
        touch_file(mark_path(path, store), FILE_WRITE, ERROR_IGNORED);
    }
    report->is_damaged = true;
    report->finding = *err;
    store->scrub->has_found_damage = true;
    store->scrub->is_verified = false;
}

/* What a segment holds is in memory or in the checkpoint too, so the store only has to do without it. */
static void note_damaged_segment(struct store *store)
{
    struct scrub *scrub = store->scrub;
    if (!journal_abandon_segment(store->journal, &scrub->segment))
        return;
    log_error("%s; the segment is dropped once the checkpoint has passed it", scrub->err.text);
    store->scrub_report.findings++;
    store->scrub_report.repairs++;
    if (!store->scrub_report.is_damaged)
        store->scrub_report.finding = scrub->err;
}

static void finish_step(void *arg)
{
    struct store *store = arg;
    struct scrub *scrub = store->scrub;
    uint64_t now_ms = loop_now_ms(store->loop);
    scrub->busy = false;
    if (scrub->rc != 0 && !scrub_is_damage(scrub->rc, &scrub->err)) {
        log_warning("the scrub has to wait: %s", scrub->err.text);
        scrub->resume_at_ms = now_ms + RETRY_MS;
        return;
    }
    if (scrub->phase == IN_JOURNAL) {
        if (scrub->rc != 0)
            note_damaged_segment(store);
        scrub->segment.sequence++;
    } else {
        if (scrub->rc != 0)
            scrub_note_damage(store, &scrub->err);
        scrub->rest.from = scrub->range.to;
        scrub->phase = key_is_below(&scrub->rest.from, &scrub->rest.to) ? IN_CHECKPOINT : IN_JOURNAL;
    }
    uint64_t rate = MAXIMUM(scrub->is_urgent ? URGENT_BYTES_PER_S : LEAST_BYTES_PER_S,
                            scrub->expected_bytes / PASS_MOST_S);
    scrub->resume_at_ms += scrub->bytes * 1000 / rate;
    scrub->done_bytes += scrub->bytes;
    store->scrub_report.bytes += scrub->bytes;
    store->scrub_report.percent =
        MINIMUM(scrub->done_bytes * PERCENT / (scrub->expected_bytes + 1), PERCENT - 1);
}

static void begin_pass(struct store *store)
{
    struct scrub *scrub = store->scrub;
    scrub->phase = IN_CHECKPOINT;
    scrub->must_begin = false;
    scrub->began_ms = loop_now_ms(store->loop);
    scrub->expected_bytes = kv_size(store->kv) + journal_disk_bytes(store->journal);
    scrub->done_bytes = 0;
    scrub->has_found_damage = false;
    scrub->rest = STORE_ALL_KEYS;
    scrub->segment.sequence = 0;
    scrub->last_segment = 0;
    store->scrub_report.percent = 0;
}

static void end_pass(struct store *store)
{
    struct scrub *scrub = store->scrub;
    struct scrub_report *report = &store->scrub_report;
    uint64_t now_ms = loop_now_ms(store->loop);
    if (report->is_damaged && !scrub->has_found_damage) {
        char path[DISK_PATH_MAX];
        log_info("the scrub no longer finds damage");
        disk_remove(mark_path(path, store), &scrub->err);
        report->is_damaged = false;
    }
    report->passes++;
    report->percent = PERCENT;
    report->pass_ended_ms = loop_wall_ms(store->loop);
    scrub->is_verified = scrub->peer == COPY_DAMAGED && !scrub->has_found_damage;
    scrub->is_urgent = false;
    scrub->phase = RESTING;
    scrub->resume_at_ms =
        now_ms + MINIMUM(MAXIMUM(REST_PER_PASS * (now_ms - scrub->began_ms), REST_LEAST_MS), REST_MOST_MS);
}

/* The pass ends with the segment that was the newest when it came to the journal. */
static bool find_segment(struct store *store)
{
    struct scrub *scrub = store->scrub;
    if (scrub->last_segment == 0)
        scrub->last_segment = journal_newest_segment(store->journal);
    return journal_plan_check(store->journal, &scrub->segment) &&
           scrub->segment.sequence <= scrub->last_segment;
}

void scrub_tick(struct store *store)
{
    struct scrub *scrub = store->scrub;
    uint64_t now_ms = loop_now_ms(store->loop);
    if (scrub->busy || (now_ms < scrub->resume_at_ms && !scrub->must_begin))
        return;
    if (scrub->phase == RESTING || scrub->must_begin)
        begin_pass(store);
    if (scrub->phase == IN_JOURNAL && !find_segment(store)) {
        end_pass(store);
        return;
    }
    scrub->resume_at_ms = now_ms;
    scrub->busy = true;
    worker_submit(store->compactor, &scrub->job);
}

void scrub_hurry(struct store *store)
{
    struct scrub *scrub = store->scrub;
    if (store->scrub_report.is_damaged || scrub->is_urgent)
        return;
    scrub->is_urgent = true;
    scrub->must_begin = true;
}

enum copy_state scrub_own_copy(const struct store *store)
{
    if (store->scrub_report.is_damaged)
        return COPY_DAMAGED;
    return store->scrub->is_verified ? COPY_VERIFIED : COPY_SOUND;
}

enum copy_state scrub_peer_copy(const struct store *store)
{
    const struct scrub *scrub = store->scrub;
    return loop_now_ms(store->loop) < scrub->peer_heard_ms + PEER_SILENCE_MS ? scrub->peer : COPY_UNKNOWN;
}

void scrub_hear_peer(struct store *store, uint32_t copy_state)
{
    struct scrub *scrub = store->scrub;
    enum copy_state peer = copy_state <= COPY_VERIFIED ? (enum copy_state)copy_state : COPY_UNKNOWN;
    if (peer == COPY_DAMAGED && scrub->peer != COPY_DAMAGED) {
        log_warning("the other broker's copy is damaged; checking this one before that is replaced");
        scrub->is_urgent = true;
        scrub->must_begin = true;
    }
    scrub->is_verified &= peer == COPY_DAMAGED;
    scrub->peer = peer;
    scrub->peer_heard_ms = loop_now_ms(store->loop);
}

void scrub_open(struct store *store)
{
    struct scrub *scrub = store->scrub = NEW(struct scrub);
    struct scrub_report *report = &store->scrub_report;
    char path[DISK_PATH_MAX];
    scrub->job = (struct job){.run = run_step, .done = finish_step, .arg = store};
    scrub->resume_at_ms = loop_now_ms(store->loop) + FIRST_PASS_AFTER_MS;
    bool was_damaged = report->is_damaged;
    report->is_damaged = touch_file(mark_path(path, store), FILE_READ, &scrub->err) == 0;
    report->percent = 0;
    report->repairs += was_damaged && !report->is_damaged;
    scrub->is_urgent = report->is_damaged;
    if (report->is_damaged && !was_damaged)
        error_format(&report->finding, "damage was found before the broker started");
}

void scrub_close(struct store *store)
{
    worker_drain(store->compactor);
    free(store->scrub);
    store->scrub = NULL;
}
