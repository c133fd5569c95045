#include "broker/store/journal_internal.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/text.h"

#include <inttypes.h>

/* Beyond what is not committed, and the oldest batch, which may be larger. */
#define CACHE_BYTES_MAX (40 * MIB)
#define CACHE_BATCHES_MAX 65536
#define STRIPE_TARGET (4 * MIB)
#define SMALL_STRIPE (128 * KIB)
#define BLANK_AHEAD (512 * KIB)

static struct cached_batch *cache_slot(const struct journal *journal, uint64_t position)
{
    return &journal->cache[position & (journal->cache_capacity - 1)];
}

struct blob *journal_cached(const struct journal *journal, uint64_t position)
{
    return position >= journal->cache_first && position <= journal->last ? cache_slot(journal, position)->blob
                                                                         : NULL;
}

/* The size of the cached batches after `position`. */
static size_t bytes_after(const struct journal *journal, uint64_t position)
{
    uint64_t next = MAXIMUM(position + 1, journal->cache_first);
    return next > journal->last ? 0 : journal->appended_bytes - cache_slot(journal, next)->bytes_before;
}

void journal_shrink_cache(struct journal *journal)
{
    uint64_t wanted_from = journal_slowest_reader(journal);
    while (journal->cache_first <= MINIMUM(journal->synced, journal->commit)) {
        if (journal->cache_first >= wanted_from &&
            bytes_after(journal, journal->cache_first) - bytes_after(journal, journal->commit) <=
                CACHE_BYTES_MAX &&
            journal->last - journal->cache_first < CACHE_BATCHES_MAX)
            break;
        blob_unref(cache_slot(journal, journal->cache_first++)->blob);
    }
}

static void cache_add(struct journal *journal, struct blob *batch)
{
    if (journal->last + 1 - journal->cache_first == journal->cache_capacity) {
        size_t capacity = MAXIMUM(2 * journal->cache_capacity, 16);
        struct cached_batch *cache = memory_allocate(capacity * sizeof *cache);
        for (uint64_t position = journal->cache_first; position <= journal->last; position++)
            cache[position & (capacity - 1)] = *cache_slot(journal, position);
        free(journal->cache);
        journal->cache = cache;
        journal->cache_capacity = capacity;
    }
    *cache_slot(journal, ++journal->last) = (struct cached_batch){blob_ref(batch), journal->appended_bytes};
    journal->appended_bytes += batch->size;
}

static void run_write(void *arg)
{
    struct journal *journal = arg;
    struct journal_write *write = &journal->write;
    if (journal->setup.is_held != NULL && *journal->setup.is_held) {
        write->rc = error_set(&write->err, ERR_NO_SPACE, "the identity file has to be written first");
        return;
    }
    if (write->roll) {
        file_close(journal->file);
        write->rc =
            segment_create(journal->folder, &write->segment, write->spare, &journal->file, &write->err);
        if (write->rc != 0)
            return;
    }
    write->rc = stripe_write(journal->file, &write->segment, write->offset, &write->stripe, write->blank,
                             journal->scratch, &write->err);
}

/* The next try begins a new segment, which overrides whatever this one has left. */
static void postpone_write(struct journal *journal)
{
    if (journal->full_since_ms == 0) {
        log_error("the journal is waiting for disk space: %s", journal->write.err.text);
        journal->full_since_ms = loop_now_ms(journal->setup.loop);
    }
    if (journal->write.roll && journal->write.spare != 0 && journal->spare_count < SPARES_MAX)
        journal->spares[journal->spare_count++] = journal->write.spare;
    journal->submitted = journal->synced;
    journal->must_roll = true;
    journal->must_write = true;
    journal->waits_for_tick = true;
}

static void finish_write(void *arg)
{
    struct journal *journal = arg;
    struct journal_write *write = &journal->write;
    write->busy = false;
    for (size_t i = 0; i < write->stripe.count; i++)
        blob_unref(write->stripe.batches[i]);
    loop_defer(journal->setup.loop, journal->setup.changed);
    if (write->rc == ERR_NO_SPACE) {
        postpone_write(journal);
        return;
    }
    if (write->rc != 0)
        loop_abort(journal->setup.loop, &write->err, false);
    if (write->roll) {
        GROW(journal->segments, journal->segment_capacity, journal->segment_count + 1);
        journal->segments[journal->segment_count++] = write->segment;
        journal->written_bytes += write->segment.size;
    }
    journal->full_since_ms = 0;
    journal->offset = write->offset + write->size;
    journal->synced = journal->submitted;
    journal_shrink_cache(journal);
    loop_defer(journal->setup.loop, &journal->start_write);
}

static void gather_stripe(struct journal *journal)
{
    struct journal_write *write = &journal->write;
    struct stripe *stripe = &write->stripe;
    size_t bytes = 0;
    stripe->first_position = journal->submitted + 1;
    stripe->count = 0;
    while (journal->submitted < journal->last) {
        struct blob *batch = journal_cached(journal, journal->submitted + 1);
        if (stripe->count > 0 &&
            stripe_size(bytes + batch->size) > MINIMUM(STRIPE_TARGET, journal->setup.segment_size / 2))
            break;
        stripe->batches =
            memory_grow(stripe->batches, &write->batch_capacity, stripe->count + 1, sizeof(void *));
        stripe->batches[stripe->count++] = blob_ref(batch);
        bytes += batch->size;
        journal->submitted++;
    }
    stripe->commit = MINIMUM(journal->commit, journal->submitted);
    write->size = stripe_size(bytes);
}

/* The first write to a block of a new file changes its metadata, which makes a sync several times slower. A
 * small stripe pays that for the next ones too, by writing zeros ahead. */
static void plan_blank(struct journal *journal)
{
    struct journal_write *write = &journal->write;
    uint64_t end = write->offset + write->size;
    if (write->roll)
        journal->touched = write->spare != 0 ? write->segment.size : 0;
    bool is_worthwhile = end > journal->touched && write->size <= SMALL_STRIPE;
    write->blank = is_worthwhile ? MINIMUM(BLANK_AHEAD, write->segment.size - end) : 0;
    journal->touched = MAXIMUM(journal->touched, end + write->blank);
}

static void start_write(void *arg)
{
    struct journal *journal = arg;
    struct journal_write *write = &journal->write;
    journal->has_given_way = false;
    if (write->busy || journal->waits_for_tick ||
        (journal->submitted == journal->last && !journal->must_write))
        return;
    gather_stripe(journal);
    write->segment = journal->segments[journal->segment_count - 1];
    write->offset = journal->offset;
    write->roll = journal->must_roll || write->offset + write->size > write->segment.size;
    if (write->roll) {
        write->segment = (struct segment){
            .sequence = write->segment.sequence + 1,
            .salt = loop_random(journal->setup.loop),
            .first_position = write->stripe.first_position,
            .size = MAXIMUM(disk_whole_blocks(journal->setup.segment_size), DISK_BLOCK_SIZE + write->size),
        };
        write->offset = DISK_BLOCK_SIZE;
        write->spare = journal->spare_count > 0 ? journal->spares[--journal->spare_count] : 0;
    }
    plan_blank(journal);
    journal->needs_closing = write->stripe.count > 0;
    journal->wrote_since_tick = true;
    journal->must_roll = false;
    journal->must_write = false;
    write->busy = true;
    worker_submit(journal->setup.writer, &write->job);
}

int journal_append(struct journal *journal, struct blob *blob, struct error *err)
{
    struct batch batch = batch_of(blob_bytes(blob));
    if (batch.position != journal->last + 1 ||
        !epochs_note(&journal->epochs, (struct epoch){batch.epoch, batch.nonce, batch.position}))
        return error_set(err, ERR_INVALID,
                         "batch %" PRIu64 " of epoch %" PRIu64 " cannot follow batch %" PRIu64,
                         batch.position, batch.epoch, journal->last);
    cache_add(journal, blob);
    loop_defer(journal->setup.loop, &journal->start_write);
    return 0;
}

void journal_start_write_last(struct journal *journal)
{
    if (!list_is_linked(&journal->start_write.node) || journal->has_given_way)
        return;
    journal->has_given_way = true;
    task_cancel(&journal->start_write);
    loop_defer(journal->setup.loop, &journal->start_write);
}

void journal_truncate(struct journal *journal, uint64_t position)
{
    ASSERT(position >= journal->commit && position <= journal->last);
    for (; journal->last > position && journal->last >= journal->cache_first; journal->last--) {
        journal->appended_bytes = cache_slot(journal, journal->last)->bytes_before;
        blob_unref(cache_slot(journal, journal->last)->blob);
    }
    journal->last = position;
    journal->cache_first = MINIMUM(journal->cache_first, position + 1);
    journal->synced = MINIMUM(journal->synced, position);
    epochs_truncate(&journal->epochs, position);
    if (journal->submitted > position) {
        journal->submitted = position;
        journal->must_roll = true;
        journal->must_write = true;
        loop_defer(journal->setup.loop, &journal->start_write);
    }
}

void journal_advance_commit(struct journal *journal, uint64_t position)
{
    position = MINIMUM(position, journal->last);
    if (position <= journal->commit)
        return;
    journal->commit = position;
    journal->needs_closing = true;
    journal_shrink_cache(journal);
    loop_defer(journal->setup.loop, journal->setup.changed);
}

void journal_tick(struct journal *journal)
{
    journal->must_write |= journal->needs_closing && !journal->wrote_since_tick;
    journal->wrote_since_tick = false;
    journal->waits_for_tick = false;
    start_write(journal);
}

size_t journal_find_segment(const struct journal *journal, uint64_t position)
{
    for (size_t i = journal->segment_count; i > 0; i--)
        if (journal->segments[i - 1].first_position <= position)
            return i - 1;
    return journal->segment_count;
}

uint64_t journal_segment_end(const struct journal *journal, size_t index)
{
    uint64_t end = UINT64_MAX;
    for (size_t i = index + 1; i < journal->segment_count; i++)
        end = MINIMUM(end, journal->segments[i].first_position - 1);
    return end;
}

struct retirement {
    struct job job;
    struct journal *journal;
    uint64_t sequence;
    bool keep;
    int rc;
    struct error err;
};

static void run_retirement(void *arg)
{
    struct retirement *work = arg;
    const char *folder = work->journal->folder;
    char path[DISK_PATH_MAX];
    char spare[DISK_PATH_MAX];
    segment_path(path, folder, work->sequence, SEGMENT_SUFFIX);
    segment_path(spare, folder, work->sequence, SPARE_SUFFIX);
    work->rc = work->keep ? disk_rename(path, spare, &work->err) : disk_remove(path, &work->err);
    /* The old name must be gone for good before the file gets a new header. */
    if (work->rc == 0)
        work->rc = disk_sync_folder(folder, &work->err);
    /* A new name may need room, and a spare need not exist. */
    if (work->rc == ERR_NO_SPACE && (work->rc = disk_remove(path, &work->err)) == 0 &&
        (work->rc = disk_remove(spare, &work->err)) == 0)
        work->rc = disk_sync_folder(folder, &work->err);
}

static void run_spare_removal(void *arg)
{
    struct retirement *work = arg;
    char path[DISK_PATH_MAX];
    disk_remove(segment_path(path, work->journal->folder, work->sequence, SPARE_SUFFIX), &work->err);
}

uint64_t journal_droppable_bytes(const struct journal *journal)
{
    return (MAXIMUM(journal->spare_count, 1) - 1) * journal->setup.segment_size;
}

void journal_drop_spare(struct journal *journal)
{
    if (journal_droppable_bytes(journal) == 0)
        return;
    struct retirement *work = NEW(struct retirement);
    work->job = (struct job){.run = run_spare_removal, .done = free, .arg = work};
    work->journal = journal;
    work->sequence = journal->spares[--journal->spare_count];
    worker_submit(journal->setup.writer, &work->job);
}

static void finish_retirement(void *arg)
{
    struct retirement *work = arg;
    if (work->rc != 0 && work->rc != ERR_NOT_FOUND)
        loop_abort(work->journal->setup.loop, &work->err, false);
    free(work);
}

void journal_trim(struct journal *journal, uint64_t position, uint64_t retain_bytes)
{
    size_t count = journal_find_segment(journal, MINIMUM(position + 1, journal_slowest_reader(journal)));
    if (count == journal->segment_count)
        return;
    for (uint64_t kept = 0; count > 0 && journal->segments[count - 1].sequence > journal->abandoned_through &&
                            kept + journal->segments[count - 1].size <= retain_bytes;
         count--)
        kept += journal->segments[count - 1].size;
    for (size_t i = 0; i < count; i++) {
        struct retirement *work = NEW(struct retirement);
        work->job = (struct job){.run = run_retirement, .done = finish_retirement, .arg = work};
        work->journal = journal;
        work->sequence = journal->segments[i].sequence;
        work->keep = journal->spare_count < SPARES_MAX && work->sequence != journal->abandoned_through &&
                     journal->segments[i].size == disk_whole_blocks(journal->setup.segment_size);
        if (work->keep)
            journal->spares[journal->spare_count++] = work->sequence;
        worker_submit(journal->setup.writer, &work->job);
    }
    journal->segment_count -= count;
    memmove(journal->segments, journal->segments + count, journal->segment_count * sizeof *journal->segments);
}

int journal_create(const char *folder, uint64_t first_position, uint64_t salt, struct error *err)
{
    struct segment segment = {
        .sequence = 1, .salt = salt, .first_position = first_position, .size = DISK_BLOCK_SIZE};
    struct file *file = NULL;
    int rc = disk_make_folder(folder, err);
    if (rc == 0)
        rc = segment_create(folder, &segment, 0, &file, err);
    file_close(file);
    return rc;
}

int journal_open(struct journal **result, const struct journal_setup *setup, uint64_t checkpoint,
                 const struct epochs *epochs, struct error *err)
{
    struct journal *journal = NEW(struct journal);
    journal->setup = *setup;
    TEXT_COPY(journal->folder, setup->folder);
    list_init(&journal->readers);
    journal->start_write = (struct task){.run = start_write, .arg = journal};
    journal->write.job = (struct job){.run = run_write, .done = finish_write, .arg = journal};
    journal->scratch = memory_contiguous(STRIPE_SCRATCH_SIZE);
    for (size_t i = 0; i < epochs->count; i++)
        epochs_note(&journal->epochs, epochs->items[i]);
    int rc = journal_recover(journal, checkpoint, err);
    journal->submitted = journal->last;
    journal->synced = journal->last;
    journal->cache_first = journal->last + 1;
    /* A torn stripe may lie behind the last good one, and a block is never written twice. */
    journal->must_roll = true;
    if (rc != 0)
        journal_close(journal);
    else
        *result = journal;
    return rc;
}

void journal_close(struct journal *journal)
{
    if (journal == NULL)
        return;
    ASSERT(list_is_empty(&journal->readers));
    worker_drain(journal->setup.reader);
    worker_drain(journal->setup.writer);
    /* Close the last stripe, so that after a clean stop no damage can pass for a torn write. */
    journal->must_write |= journal->needs_closing;
    while (!journal->waits_for_tick && (journal->must_write || journal->submitted < journal->last)) {
        start_write(journal);
        worker_drain(journal->setup.writer);
        journal->must_write |= journal->needs_closing;
    }
    task_cancel(&journal->start_write);
    for (uint64_t position = journal->cache_first; position <= journal->last; position++)
        blob_unref(journal_cached(journal, position));
    file_close(journal->file);
    epochs_release(&journal->epochs);
    free(journal->write.stripe.batches);
    free(journal->scratch);
    free(journal->segments);
    free(journal->cache);
    free(journal);
}

uint64_t journal_first(const struct journal *journal)
{
    return MINIMUM(journal->segments[0].first_position - 1, journal_segment_end(journal, 0)) + 1;
}

uint64_t journal_last(const struct journal *journal)
{
    return journal->last;
}

uint64_t journal_synced(const struct journal *journal)
{
    return journal->synced;
}

uint64_t journal_commit(const struct journal *journal)
{
    return journal->commit;
}

const struct epochs *journal_epochs(const struct journal *journal)
{
    return &journal->epochs;
}

size_t journal_unsynced_bytes(const struct journal *journal)
{
    return bytes_after(journal, journal->synced);
}

size_t journal_uncommitted_bytes(const struct journal *journal)
{
    return bytes_after(journal, journal->commit);
}

uint64_t journal_appended_bytes(const struct journal *journal)
{
    return journal->appended_bytes;
}

uint64_t journal_written_bytes(const struct journal *journal)
{
    return journal->written_bytes;
}

uint64_t journal_stalled_ms(const struct journal *journal)
{
    uint64_t full_ms =
        journal->full_since_ms == 0 ? 0 : loop_now_ms(journal->setup.loop) - journal->full_since_ms;
    uint64_t busy_ms = worker_busy_ms(journal->setup.writer);
    return MAXIMUM(full_ms, busy_ms);
}

bool journal_wants_space(const struct journal *journal)
{
    return journal->full_since_ms != 0;
}
