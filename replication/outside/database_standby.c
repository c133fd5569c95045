/* A broker that does not hold the database's lock: it copies the journal from there, and takes over the group
 * once it has all of it and the master is gone. What the database holds is final, so all that it reads is
 * committed. */
#include "replication/outside/database_internal.h"

#include "common/log.h"

#include <inttypes.h>

enum {
    POLL_MS = 50,
    STUCK_AGAIN_MS = 500,
};

static struct db_connection *control(struct database *database)
{
    return &database->connections[CONNECTION_CONTROL];
}

/* What lies behind the commit point may never have reached the database. */
static struct journal_mark own_mark(const struct store *store)
{
    uint64_t commit = journal_commit(store->journal);
    return (struct journal_mark){commit, epochs_at(journal_epochs(store->journal), commit).nonce};
}

static void rest(struct database *database, enum standby_state state)
{
    database->standby.state = state;
    database->standby.has_work = false;
    control(database)->resting_ms = state <= STANDBY_UNFOUNDED ? POLL_MS : STUCK_AGAIN_MS;
}

static void drop_sink(struct standby *standby)
{
    snapshot_sink_close(standby->sink);
    standby->sink = NULL;
    buffer_release(&standby->chunk);
}

void standby_reset(struct standby *standby)
{
    drop_sink(standby);
    buffer_release(&standby->range.batches);
    *standby = (struct standby){0};
}

static int run_takeover(struct database *database, struct pq *pq, struct error *err)
{
    const struct standby *standby = &database->standby;
    const struct group_row *wanted = &standby->wanted;
    int rc = tables_hold(pq, &wanted->term, err);
    if (rc == 0)
        rc = standby->row.is_whole ? tables_begin_term(pq, &standby->row, &wanted->term, wanted->master, err)
                                   : tables_found(pq, wanted, err);
    if (rc != 0)
        pq_close(pq);
    return rc;
}

static void finish_takeover(struct database *database, int rc)
{
    database->standby.has_work = false;
    if (rc != 0)
        return;
    master_begin(database, &database->standby.wanted);
    standby_reset(&database->standby);
}

static void take_over(struct database *database)
{
    static const struct operation operation = {run_takeover, finish_takeover};
    const struct role *role = database->mode.role;
    struct group_row *wanted = &database->standby.wanted;
    /* Name servers list no master of an epoch below the one that they remember. */
    uint64_t known_epoch =
        MAXIMUM(role->view.last_epoch, nameserver_client_hints(database->mode.nameservers)->epoch);
    wanted->term.epoch = MAXIMUM(wanted->term.epoch, known_epoch) + 1;
    wanted->term.store_id = role->config.self.store_id;
    TEXT_COPY(wanted->master, role->config.self.name);
    connection_start(control(database), &operation);
}

static void found(struct database *database)
{
    struct standby *standby = &database->standby;
    struct store *store = database->mode.store;
    const struct group_hints *hints = nameserver_client_hints(database->mode.nameservers);
    uint64_t history_id = store->identity.history_id;
    bool is_resuming = standby->row.term.history_id != 0;
    if (!is_resuming && !standby->may_adopt && (history_id != 0 || !group_hints_allow_founding(hints))) {
        /* Of two brokers with data, the other one may be about to tell the name servers of its own. */
        rest(database, history_id != 0 || hints->has_record ? STANDBY_LOST : STANDBY_UNFOUNDED);
        return;
    }
    standby->wanted = (struct group_row){
        .term = {store->config.group, history_id != 0 ? history_id : loop_random(store->loop),
                 standby->row.term.epoch, 0},
        .format = store->identity.format,
        .founded_ms = nameserver_client_founding_ms(database->mode.nameservers),
        .end = own_mark(store),
        .is_whole = journal_last(store->journal) == 0,
    };
    take_over(database);
}

static bool master_is_gone(const struct database *database)
{
    const struct standby *standby = &database->standby;
    const struct role_config *config = &database->mode.role->config;
    /* After a restart of the database the master needs a moment to connect again, as we did. */
    bool has_had_time = standby->watched_ms >= config->master_timeout_ms ||
                        standby->row.term.store_id == config->self.store_id;
    return (!standby->row.is_held && has_had_time) || standby->unchanged_ms >= config->master_timeout_ms;
}

static int run_read_chunk(struct database *database, struct pq *pq, struct error *err)
{
    struct standby *standby = &database->standby;
    return tables_read_chunk(pq, database->mode.store->config.group, &standby->snapshot, standby->chunks,
                             &standby->chunk, err);
}

static void finish_read_chunk(struct database *database, int rc)
{
    struct standby *standby = &database->standby;
    if (rc == 0)
        rc = snapshot_sink_add(standby->sink, buffer_bytes(&standby->chunk),
                               ++standby->chunks == standby->snapshot.chunks, &standby->damage);
    if (rc == ERR_INVALID)
        rest(database, STANDBY_DAMAGED);
    if (rc == ERR_INVALID || rc == ERR_NOT_FOUND) {
        drop_sink(standby);
        standby->has_work = false;
    }
}

static void advance_snapshot(struct database *database)
{
    static const struct operation operation = {run_read_chunk, finish_read_chunk};
    struct standby *standby = &database->standby;
    int rc = snapshot_sink_status(standby->sink, &standby->damage);
    if (rc == ERR_BUSY) {
        if (snapshot_sink_has_room(standby->sink))
            connection_start(control(database), &operation);
        return;
    }
    if (rc == 0) {
        rc = applier_install(database->mode.applier, database->mode.store, standby->sink, &standby->damage);
        standby->sink = NULL;
    }
    drop_sink(standby);
    rest(database, rc == 0 ? STANDBY_FOLLOWING : STANDBY_DAMAGED);
}

static void begin_snapshot(struct database *database)
{
    struct standby *standby = &database->standby;
    if (standby->row.snapshot.id == 0 || standby->row.snapshot.position <= standby->own.position) {
        error_format(&standby->damage, "its journal lacks position %" PRIu64, standby->own.position + 1);
        rest(database, STANDBY_DAMAGED);
        return;
    }
    log_info("copying a snapshot of %" PRIu64 " MiB from the database", standby->row.snapshot.bytes / MIB);
    standby->snapshot = standby->row.snapshot;
    standby->chunks = 0;
    standby->sink = snapshot_sink_open(database->mode.store);
}

/* ERR_IN_USE: the range does not continue our journal. */
static int take_range(struct database *database, struct error *err)
{
    const struct standby *standby = &database->standby;
    struct journal *journal = database->mode.store->journal;
    struct journal_mark mark = standby->range.after;
    if (follower_take_format(database->mode.store, standby->range.format, err) != 0)
        return ERR_INVALID;
    for (struct bytes rest = buffer_bytes(&standby->range.batches); rest.size > 0;) {
        struct batch batch;
        if (mark.position == standby->own.position && mark.nonce != standby->own.nonce)
            return ERR_IN_USE;
        int rc = batch_decode(&batch, rest, err);
        if (rc != 0)
            return rc;
        struct bytes whole = {rest.data, BATCH_HEADER_SIZE + batch.records.size};
        if (batch.position > standby->own.position) {
            struct blob *blob = blob_copy(whole);
            follower_cut_journal(database->mode.store, journal_commit(journal));
            rc = journal_append(journal, blob, err);
            blob_unref(blob);
            if (rc != 0)
                return rc;
            journal_advance_commit(journal, batch.position);
        }
        mark = (struct journal_mark){batch.position, batch.nonce};
        rest = (struct bytes){rest.data + whole.size, rest.size - whole.size};
    }
    return 0;
}

static bool has_gap(const struct standby *standby)
{
    return standby->range.batches.size == 0 || standby->range.after.position > standby->own.position;
}

static int run_read_journal(struct database *database, struct pq *pq, struct error *err)
{
    struct standby *standby = &database->standby;
    int rc = tables_read_journal(pq, database->mode.store->config.group, standby->own.position,
                                 &standby->range, err);
    /* A trim that made the gap came after the snapshot that fills it. */
    if (rc == 0 && has_gap(standby))
        rc = tables_read_group(pq, database->mode.store->config.group, &standby->fresh, err);
    return rc;
}

static void finish_read_journal(struct database *database, int rc)
{
    struct standby *standby = &database->standby;
    if (rc == 0 && !has_gap(standby)) {
        rc = take_range(database, &standby->damage);
        if (rc != 0)
            rest(database, rc == ERR_IN_USE ? STANDBY_DIVERGED : STANDBY_DAMAGED);
        else
            standby->state = STANDBY_FOLLOWING;
    } else if (rc == 0 && standby->fresh.term.history_id == standby->row.term.history_id) {
        standby->row.snapshot = standby->fresh.snapshot;
        store_raise_format(database->mode.store, (enum data_format)standby->fresh.format);
        begin_snapshot(database);
    } else {
        standby->has_work = false;
    }
    buffer_release(&standby->range.batches);
}

static bool is_foreign(const struct database *database)
{
    const struct store *store = database->mode.store;
    if (store->identity.history_id == 0)
        return journal_last(store->journal) > 0;
    return store->identity.history_id != database->standby.row.term.history_id;
}

static void follow(struct database *database)
{
    static const struct operation operation = {run_read_journal, finish_read_journal};
    struct standby *standby = &database->standby;
    const struct group_row *row = &standby->row;
    store_join_history(database->mode.store, row->term.history_id);
    store_raise_format(database->mode.store, (enum data_format)row->format);
    standby->own = own_mark(database->mode.store);
    if (standby->own.position < row->end.position) {
        if (!applier_is_full(database->mode.applier, database->mode.store))
            connection_start(control(database), &operation);
    } else if (standby->own.position == row->end.position && standby->own.nonce == row->end.nonce &&
               master_is_gone(database)) {
        follower_cut_journal(database->mode.store, standby->own.position);
        standby->wanted = *row;
        take_over(database);
    } else {
        standby->is_level = true;
        rest(database, STANDBY_FOLLOWING);
    }
}

static int run_read_group(struct database *database, struct pq *pq, struct error *err)
{
    return tables_read_group(pq, database->mode.store->config.group, &database->standby.fresh, err);
}

static void finish_read_group(struct database *database, int rc)
{
    struct standby *standby = &database->standby;
    const struct group_row *fresh = &standby->fresh;
    uint64_t connection = control(database)->pq.connections;
    if (rc != 0)
        return;
    if (connection != standby->connection)
        standby->watched_ms = 0;
    if (connection != standby->connection || fresh->beat != standby->row.beat ||
        fresh->term.epoch != standby->row.term.epoch)
        standby->unchanged_ms = 0;
    standby->connection = connection;
    standby->row = *fresh;
    standby->has_work = true;
    standby->may_adopt &= !fresh->is_whole;
    struct journal_mark own = own_mark(database->mode.store);
    if (!fresh->is_whole)
        return;
    if (is_foreign(database))
        rest(database, STANDBY_FOREIGN);
    else if (own.position > fresh->end.position ||
             (own.position == fresh->end.position && own.nonce != fresh->end.nonce))
        rest(database, STANDBY_DIVERGED);
}

static void take_step(struct database *database)
{
    static const struct operation operation = {run_read_group, finish_read_group};
    const struct standby *standby = &database->standby;
    const struct term *term = &standby->row.term;
    if (standby->sink != NULL)
        advance_snapshot(database);
    else if (!standby->has_work)
        connection_start(control(database), &operation);
    else if (standby->row.is_whole)
        follow(database);
    else if (term->history_id == 0 || term->store_id == database->mode.store->identity.store_id)
        found(database);
    else
        rest(database, STANDBY_SEEDED_BY_OTHER);
}

bool standby_follows(const struct database *database)
{
    const struct standby *standby = &database->standby;
    return standby->state == STANDBY_FOLLOWING && standby->row.term.epoch != 0 &&
           database->trouble.text[0] == '\0';
}

void standby_advance(struct database *database)
{
    struct standby *standby = &database->standby;
    if (connection_is_ready(control(database)) && !database->mode.role->view.disk_stalled)
        take_step(database);
    standby->is_level &= standby_follows(database) && standby->sink == NULL;
}

void standby_describe(const struct database *database, struct role_report *report)
{
    const struct standby *standby = &database->standby;
    switch (standby->state) {
    case STANDBY_UNKNOWN:
        REPORT_SAY(report, "waiting", "to read the group from the database");
        break;
    case STANDBY_FOLLOWING:
        REPORT_SAY(report, standby->is_level ? "in-sync" : "catching-up", "following %s through the database",
                   standby->row.master);
        break;
    case STANDBY_UNFOUNDED:
        REPORT_SAY(report, "waiting",
                   nameserver_client_hints(database->mode.nameservers)->is_complete
                       ? "for the broker that holds data to found the group"
                       : "for all name servers, to found the group");
        break;
    case STANDBY_LOST:
        REPORT_SAY(report, "no-record", "the database has no record of this group");
        report->remedy = "check --database; if its data is lost, or the group is moving there, run: tandemq "
                         "adopt --name BROKER";
        break;
    case STANDBY_SEEDED_BY_OTHER:
        REPORT_SAY(report, "waiting", "for %s to finish copying its data to the database",
                   standby->row.master);
        break;
    case STANDBY_FOREIGN:
        REPORT_SAY(report, "foreign", "this data folder has another history than the group in the database");
        report->remedy = "give another --group or --database; or, if its data does not matter, " REMEDY_EMPTY;
        break;
    case STANDBY_DIVERGED:
        REPORT_SAY(report, "diverged", "this folder holds confirmed work that the database lacks");
        report->remedy = "see \"When the database loses data\" in postgresql.md";
        break;
    case STANDBY_DAMAGED:
        REPORT_SAY(report, "waiting", "cannot copy from the database: %s", standby->damage.text);
        report->remedy =
            "check this broker's disk; else see \"When the database loses data\" in postgresql.md";
        break;
    }
}
