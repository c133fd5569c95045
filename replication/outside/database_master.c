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

void master_begin(struct database *database, const struct group_row *row)
{
    database->master = (struct master){
        .term = row->term,
        .is_whole = row->is_whole,
        .locked_connection = database->connections[CONNECTION_CONTROL].pq.connections,
        .reader = journal_reader_open(database->mode.store->journal, row->end.position + 1),
        .stored = row->end,
        .first_position = row->end.position,
        .backlog_bytes = row->backlog_bytes,
        .published = row->snapshot,
    };
    mode_take_lock(&database->mode, row->term.history_id, row->term.epoch, row->founded_ms);
}

static void drop_upload(struct master *master)
{
    snapshot_source_close(master->source);
    blob_unref(master->chunk);
    master->source = NULL;
    master->chunk = NULL;
}

void master_reset(struct master *master)
{
    drop_upload(master);
    journal_reader_close(master->reader);
    buffer_release(&master->range.batches);
    *master = (struct master){0};
}

static void end_term_if_fenced(struct database *database, int rc)
{
    if (rc != ERR_IN_USE || database->master.is_over)
        return;
    log_warning("the database no longer takes the writes of epoch %" PRIu64, database->master.term.epoch);
    database->master.is_over = true;
    database->mode.role->view.lock.record.epoch = 0;
}

static int send_beat(struct database *database, struct pq *pq, struct error *err)
{
    struct master *master = &database->master;
    uint64_t beat;
    int rc = tables_beat(pq, &master->term, database->beat_orders.stored, &beat, err);
    if (rc == 0 && master->locked_connection != pq->connections)
        rc = tables_hold(pq, &master->term, err);
    if (rc == 0)
        master->locked_connection = pq->connections;
    return rc;
}

/* Beats without the loop's help, so that a busy master does not look dead. It stops for a loop that is stuck,
 * in time for a standby to take over when the disk's time-out has passed. */
static int run_beats(struct database *database, struct pq *pq, struct error *err)
{
    const struct beat_orders *orders = &database->beat_orders;
    const struct role_config *config = &database->mode.role->config;
    uint64_t period_ms = config->master_timeout_ms / BEATS_PER_TIMEOUT;
    struct silence loop = {orders->ticks, 0};
    do {
        int rc = send_beat(database, pq, err);
        if (rc != 0)
            return rc;
        database->connections[CONNECTION_CONTROL].is_answered = true;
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
    return tables_append(pq, &database->master.term, &database->master.range, err);
}

static void finish_append(struct database *database, int rc)
{
    struct master *master = &database->master;
    end_term_if_fenced(database, rc);
    if (rc != 0)
        return;
    master->stored = master->range.end;
    master->backlog_bytes += master->range.batches.size;
    buffer_release(&master->range.batches);
}

static void gather(struct database *database)
{
    struct master *master = &database->master;
    struct journal_range *range = &master->range;
    range->after = master->stored;
    range->format = database->mode.store->identity.format;
    while (range->batches.size < ROW_BYTES) {
        struct blob *blob;
        struct error err;
        int rc = journal_reader_next(master->reader, UINT64_MAX, &blob, &err);
        if (rc == ERR_BUSY)
            return;
        if (rc != 0)
            store_fail(database->mode.store, rc, &err);
        struct batch batch = batch_of(blob_bytes(blob));
        range->end = (struct journal_mark){batch.position, batch.nonce};
        buffer_append(&range->batches, blob->data, blob->size);
        blob_unref(blob);
    }
}

static int run_upload(struct database *database, struct pq *pq, struct error *err)
{
    struct master *master = &database->master;
    struct stored_snapshot *upload = &master->upload;
    const struct term *term = &master->term;
    int rc = 0;
    /* The first trim removes what failed uploads have left. */
    if (upload->chunks == 0 && (rc = tables_beat(pq, term, 0, &upload->id, err)) == 0)
        rc = tables_trim(pq, term, 0, upload->id, err);
    if (rc == 0)
        rc = tables_add_chunk(pq, term, upload, blob_bytes(master->chunk), err);
    upload->chunks++;
    upload->bytes += master->chunk->size;
    if (rc != 0 || !master->is_last_chunk)
        return rc;
    rc = tables_publish(pq, term, upload, err);
    /* The journal since the snapshot before stays, for a standby that is a little behind. */
    return rc != 0 ? rc : tables_trim(pq, term, master->published.position, upload->id, err);
}

static void finish_upload(struct database *database, int rc)
{
    struct master *master = &database->master;
    end_term_if_fenced(database, rc);
    blob_unref(master->chunk);
    master->chunk = NULL;
    if (rc == 0 && !master->is_last_chunk)
        return;
    drop_upload(master);
    if (rc != 0) {
        database->connections[CONNECTION_SNAPSHOT].resting_ms = SNAPSHOT_AGAIN_MS;
        return;
    }
    log_info("stored a snapshot of position %" PRIu64 " in the database", master->upload.position);
    master->published = master->upload;
    master->is_whole = true;
    master->backlog_bytes = 0;
}

static bool wants_snapshot(const struct database *database)
{
    const struct master *master = &database->master;
    const struct store *store = database->mode.store;
    const struct role *role = database->mode.role;
    /* A founder's row is whole once the database has all that its folder held, and the folder has joined the
     * group. */
    if (!master->is_whole)
        return MINIMUM(master->stored.position, journal_synced(store->journal)) >= role->epoch_start &&
               store->checkpoint >= master->first_position;
    /* So snapshots never cost more than the journal does. */
    uint64_t worthwhile =
        MAXIMUM(MAXIMUM(store->config.journal_retain, store->config.segment_size), master->published.bytes);
    return master->backlog_bytes >= worthwhile && store->checkpoint > master->published.position;
}

static void advance_upload(struct database *database)
{
    static const struct operation operation = {run_upload, finish_upload};
    struct master *master = &database->master;
    struct error err;
    if (master->source == NULL) {
        master->source = wants_snapshot(database) ? snapshot_source_open(database->mode.store) : NULL;
        master->upload = (struct stored_snapshot){0};
        return;
    }
    int rc = snapshot_source_next(master->source, &master->chunk, &master->is_last_chunk, &err);
    if (rc == ERR_BUSY)
        return;
    if (rc != 0)
        store_fail(database->mode.store, rc, &err);
    master->upload.position = snapshot_source_position(master->source);
    connection_start(&database->connections[CONNECTION_SNAPSHOT], &operation);
}

void master_advance(struct database *database)
{
    static const struct operation beats = {run_beats, end_term_if_fenced};
    static const struct operation append = {run_append, finish_append};
    struct master *master = &database->master;
    struct db_connection *connections = database->connections;
    database->mode.role->view.lock.stored = master->is_whole ? master->stored.position : 0;
    if (!database->beat_orders.may_beat)
        return;
    if (connection_is_ready(&connections[CONNECTION_APPEND])) {
        if (master->range.batches.size == 0)
            gather(database);
        if (master->range.batches.size > 0)
            connection_start(&connections[CONNECTION_APPEND], &append);
    }
    database->beat_orders.stored = master->stored.position;
    if (connection_is_ready(&connections[CONNECTION_CONTROL]))
        connection_start(&connections[CONNECTION_CONTROL], &beats);
    if (connection_is_ready(&connections[CONNECTION_SNAPSHOT]))
        advance_upload(database);
}
