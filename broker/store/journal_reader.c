#include "broker/store/journal_internal.h"

#include "common/memory.h"

#define FETCH_BYTES (2 * MIB)

struct journal_reader {
    struct list node;
    struct journal *journal;
    uint64_t position; /* of the next batch to give */
    bool closed;       /* during a fetch, which then frees it */

    /* The worker has the rest while `busy`. */
    struct job job;
    bool busy;
    uint64_t sequence;
    uint64_t first_wanted;
    uint64_t last_wanted;
    uint64_t resume_offset; /* of a stripe at or before `first_wanted`, or 0 */
    uint64_t resume_position;
    struct blob **fetched;
    size_t fetched_count;
    size_t fetched_capacity;
    size_t taken;
    int rc;
    struct error err;
};

static void drop_fetched(struct journal_reader *reader)
{
    while (reader->taken < reader->fetched_count)
        blob_unref(reader->fetched[reader->taken++]);
    reader->taken = 0;
    reader->fetched_count = 0;
}

static void reader_free(struct journal_reader *reader)
{
    drop_fetched(reader);
    free(reader->fetched);
    free(reader);
}

static size_t keep_wanted(struct journal_reader *reader, struct bytes batches)
{
    size_t kept = 0;
    while (batches.size > 0) {
        struct batch batch;
        struct bytes bytes = stripe_take_batch(&batches, &batch);
        if (batch.position < reader->first_wanted || batch.position > reader->last_wanted)
            continue;
        reader->fetched = memory_grow(reader->fetched, &reader->fetched_capacity, reader->fetched_count + 1,
                                      sizeof(void *));
        reader->fetched[reader->fetched_count++] = blob_copy(bytes);
        kept += bytes.size;
    }
    return kept;
}

static void run_fetch(void *arg)
{
    struct journal_reader *reader = arg;
    struct segment_scan scan;
    int rc = segment_scan_open(&scan, reader->journal->folder, reader->sequence, &reader->err);
    if (reader->resume_offset != 0) {
        scan.offset = reader->resume_offset;
        scan.position = reader->resume_position;
    }
    for (size_t kept = 0; rc == 0 && kept < FETCH_BYTES && scan.position <= reader->last_wanted;) {
        struct bytes batches;
        reader->resume_offset = scan.offset;
        reader->resume_position = scan.position;
        rc = segment_scan_next(&scan, &batches, &reader->err);
        if (rc == 0)
            kept += keep_wanted(reader, batches);
    }
    segment_scan_close(&scan);
    reader->rc = rc == ERR_NOT_FOUND ? ERR_DAMAGED : rc;
}

static void finish_fetch(void *arg)
{
    struct journal_reader *reader = arg;
    reader->busy = false;
    if (reader->closed)
        reader_free(reader);
    else
        loop_defer(reader->journal->setup.loop, reader->journal->setup.changed);
}

static void start_fetch(struct journal_reader *reader, uint64_t limit)
{
    struct journal *journal = reader->journal;
    size_t index = journal_find_segment(journal, reader->position);
    ASSERT(index < journal->segment_count && reader->position <= journal->synced);
    if (reader->sequence != journal->segments[index].sequence)
        reader->resume_offset = 0;
    reader->sequence = journal->segments[index].sequence;
    reader->first_wanted = reader->position;
    reader->last_wanted =
        MINIMUM(MINIMUM(limit, journal->cache_first - 1), journal_segment_end(journal, index));
    drop_fetched(reader);
    reader->busy = true;
    worker_submit(journal->setup.reader, &reader->job);
}

int journal_reader_next(struct journal_reader *reader, uint64_t limit, struct blob **batch, struct error *err)
{
    struct journal *journal = reader->journal;
    if (reader->busy || reader->position > MINIMUM(limit, journal->last))
        return ERR_BUSY;
    if (reader->rc != 0)
        return error_set(err, reader->rc, "%s", reader->err.text);
    if (reader->taken < reader->fetched_count) {
        *batch = reader->fetched[reader->taken++];
    } else if (journal_cached(journal, reader->position) != NULL) {
        *batch = blob_ref(journal_cached(journal, reader->position));
    } else {
        start_fetch(reader, limit);
        return ERR_BUSY;
    }
    reader->position++;
    journal_shrink_cache(journal);
    return 0;
}

struct journal_reader *journal_reader_open(struct journal *journal, uint64_t next_position)
{
    ASSERT(next_position >= journal_first(journal) && next_position <= journal->last + 1);
    struct journal_reader *reader = NEW(struct journal_reader);
    reader->journal = journal;
    reader->position = next_position;
    reader->job = (struct job){.run = run_fetch, .done = finish_fetch, .arg = reader};
    list_append(&journal->readers, &reader->node);
    return reader;
}

void journal_reader_close(struct journal_reader *reader)
{
    if (reader == NULL)
        return;
    list_remove(&reader->node);
    journal_shrink_cache(reader->journal);
    if (reader->busy)
        reader->closed = true;
    else
        reader_free(reader);
}

uint64_t journal_reader_position(const struct journal_reader *reader)
{
    return reader->position;
}

uint64_t journal_slowest_reader(const struct journal *journal)
{
    uint64_t position = UINT64_MAX;
    LIST_FOR_ITEMS (struct journal_reader, each, &journal->readers, node)
        position = MINIMUM(position, each->position);
    return position;
}
