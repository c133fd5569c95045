/* The master's side of the database: it appends the journal, beats, and replaces old rows by a snapshot. */
#include "replication/outside/database_internal.h"

#include "common/log.h"

#include <inttypes.h>
#include <poll.h>

#define ROW_BYTES (4 * MIB) /* and one more batch */

enum {
    BEATS_PER_TIMEOUT = 4,
    BEAT_WAKE_MS = 25,
    SNAPSHOT_AGAIN_MS = 1000,
};

void holder_begin(struct database *database, const struct group_row *row)
{
    database->holder = (struct holder){
        .tenure = row->tenure,
        .is_whole = row->is_whole,
        .locked_connection = database->lines[LINE_CONTROL].pq.connections,
        .reader = journal_reader_open(database->store->journal, row->end.position + 1),
        .stored = row->end,
        .first_position = row->end.position,
        .backlog_bytes = row->backlog_bytes,
        .published = row->snapshot,
    };
    struct keeper *keeper = &database->keeper;
    *keeper = (struct keeper){keeper->ops,
                              keeper->kind,
                              {.epoch = row->tenure.epoch},
                              .history_id = row->tenure.history_id,
                              .founded_ms = row->founded_ms};
}

static void drop_upload(struct holder *holder)
{
    snapshot_source_close(holder->source);
    blob_unref(holder->chunk);
    holder->source = NULL;
    holder->chunk = NULL;
}

void holder_reset(struct holder *holder)
{
    drop_upload(holder);
    journal_reader_close(holder->reader);
    buffer_release(&holder->stretch.batches);
    *holder = (struct holder){0};
}

static void end_tenure_if_fenced(struct database *database, int rc)
{
    if (rc != ERR_IN_USE || database->holder.is_over)
        return;
    log_warning("the database no longer takes the writes of epoch %" PRIu64, database->holder.tenure.epoch);
    database->holder.is_over = true;
    database->keeper.view.epoch = 0;
    database->keeper.lag_bytes = 0;
}

static int send_beat(struct database *database, struct pq *pq, struct error *err)
{
    struct holder *holder = &database->holder;
    uint64_t beat;
    int rc = tables_beat(pq, &holder->tenure, database->beat_orders.stored, &beat, err);
    if (rc == 0 && holder->locked_connection != pq->connections)
        rc = tables_hold(pq, &holder->tenure, err);
    if (rc == 0)
        holder->locked_connection = pq->connections;
    return rc;
}

/* Beats without the loop's help, so that a busy master does not look dead. It stops for a loop that is stuck,
 * in time for a standby to take over when the disk's time-out has passed. */
static int run_beats(struct database *database, struct pq *pq, struct error *err)
{
    const struct beat_orders *orders = &database->beat_orders;
    const struct role_config *config = &database->setup.role->config;
    uint64_t period_ms = config->master_timeout_ms / BEATS_PER_TIMEOUT;
    struct silence loop = {orders->ticks, 0};
    do {
        int rc = send_beat(database, pq, err);
        if (rc != 0)
            return rc;
        database->lines[LINE_CONTROL].is_answered = true;
        for (uint64_t waited_ms = 0; waited_ms < period_ms; waited_ms += BEAT_WAKE_MS) {
            if (!orders->may_beat || database->is_closing)
                return 0;
            poll(NULL, 0, BEAT_WAKE_MS);
            silence_tick(&loop, orders->ticks, BEAT_WAKE_MS);
        }
    } while (loop.quiet_ms + config->master_timeout_ms < config->stuck_timeout_ms);
    return 0;
}

static int run_append(struct database *database, struct pq *pq, struct error *err)
{
    return tables_append(pq, &database->holder.tenure, &database->holder.stretch, err);
}

static void finish_append(struct database *database, int rc)
{
    struct holder *holder = &database->holder;
    end_tenure_if_fenced(database, rc);
    if (rc != 0)
        return;
    holder->stored = holder->stretch.end;
    holder->backlog_bytes += holder->stretch.batches.size;
    buffer_release(&holder->stretch.batches);
}

static void gather(struct database *database)
{
    struct holder *holder = &database->holder;
    struct stretch *stretch = &holder->stretch;
    stretch->after = holder->stored;
    stretch->format = database->store->identity.format;
    while (stretch->batches.size < ROW_BYTES) {
        struct blob *blob;
        struct error err;
        int rc = journal_reader_next(holder->reader, UINT64_MAX, &blob, &err);
        if (rc == ERR_BUSY)
            return;
        if (rc != 0)
            store_fail(database->store, rc, &err);
        struct batch batch = batch_of(blob_bytes(blob));
        stretch->end = (struct journal_mark){batch.position, batch.nonce};
        buffer_append(&stretch->batches, blob->data, blob->size);
        blob_unref(blob);
    }
}

static int run_upload(struct database *database, struct pq *pq, struct error *err)
{
    struct holder *holder = &database->holder;
    struct stored_snapshot *upload = &holder->upload;
    const struct tenure *tenure = &holder->tenure;
    int rc = 0;
    /* The first trim removes what failed uploads have left. */
    if (upload->chunks == 0 && (rc = tables_beat(pq, tenure, 0, &upload->id, err)) == 0)
        rc = tables_trim(pq, tenure, 0, upload->id, err);
    if (rc == 0)
        rc = tables_add_chunk(pq, tenure, upload, blob_bytes(holder->chunk), err);
    upload->chunks++;
    upload->bytes += holder->chunk->size;
    if (rc != 0 || !holder->is_last_chunk)
        return rc;
    rc = tables_publish(pq, tenure, upload, err);
    /* The journal since the snapshot before stays, for a standby that is a little behind. */
    return rc != 0 ? rc : tables_trim(pq, tenure, holder->published.position, upload->id, err);
}

static void finish_upload(struct database *database, int rc)
{
    struct holder *holder = &database->holder;
    end_tenure_if_fenced(database, rc);
    blob_unref(holder->chunk);
    holder->chunk = NULL;
    if (rc == 0 && !holder->is_last_chunk)
        return;
    drop_upload(holder);
    if (rc != 0) {
        database->lines[LINE_SNAPSHOT].resting_ms = SNAPSHOT_AGAIN_MS;
        return;
    }
    log_info("stored a snapshot of position %" PRIu64 " in the database", holder->upload.position);
    holder->published = holder->upload;
    holder->is_whole = true;
    holder->backlog_bytes = 0;
}

static bool wants_snapshot(const struct database *database)
{
    const struct holder *holder = &database->holder;
    const struct store *store = database->store;
    const struct role *role = database->setup.role;
    /* A founder's row is whole once the database has all that its folder held, and the folder has joined the
     * group. */
    if (!holder->is_whole)
        return MINIMUM(holder->stored.position, journal_synced(store->journal)) >= role->epoch_start &&
               store->checkpoint >= holder->first_position;
    /* So snapshots never cost more than the journal does. */
    uint64_t worthwhile =
        MAXIMUM(MAXIMUM(store->config.journal_retain, store->config.segment_size), holder->published.bytes);
    return holder->backlog_bytes >= worthwhile && store->checkpoint > holder->published.position;
}

static void advance_upload(struct database *database)
{
    static const struct errand errand = {run_upload, finish_upload};
    struct holder *holder = &database->holder;
    struct error err;
    if (holder->source == NULL) {
        holder->source = wants_snapshot(database) ? snapshot_source_open(database->store) : NULL;
        holder->upload = (struct stored_snapshot){0};
        return;
    }
    int rc = snapshot_source_next(holder->source, &holder->chunk, &holder->is_last_chunk, &err);
    if (rc == ERR_BUSY)
        return;
    if (rc != 0)
        store_fail(database->store, rc, &err);
    holder->upload.position = snapshot_source_position(holder->source);
    line_start(&database->lines[LINE_SNAPSHOT], &errand);
}

void holder_advance(struct database *database)
{
    static const struct errand beats = {run_beats, end_tenure_if_fenced};
    static const struct errand append = {run_append, finish_append};
    struct holder *holder = &database->holder;
    struct line *lines = database->lines;
    database->keeper.view.kept = holder->is_whole ? holder->stored.position : 0;
    database->keeper.lag_bytes = holder->stretch.batches.size;
    if (!database->beat_orders.may_beat)
        return;
    if (line_is_ready(&lines[LINE_APPEND])) {
        if (holder->stretch.batches.size == 0)
            gather(database);
        if (holder->stretch.batches.size > 0)
            line_start(&lines[LINE_APPEND], &append);
    }
    database->beat_orders.stored = holder->stored.position;
    if (line_is_ready(&lines[LINE_CONTROL]))
        line_start(&lines[LINE_CONTROL], &beats);
    if (line_is_ready(&lines[LINE_SNAPSHOT]))
        advance_upload(database);
}
