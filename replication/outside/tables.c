#include "replication/outside/tables.h"

#include "proto/data_format.h"

#include <inttypes.h>

enum {
    READ_BYTES = 4 << 20, /* and one more row */
};

/* The first four parameters, and what they must match. */
#define TERM(term)                                                                     \
    PQ_STRING((term)->group), PQ_NUMBER((term)->history_id), PQ_NUMBER((term)->epoch), \
        PQ_NUMBER((term)->store_id)
#define FENCE " where name = $1 and history = $2 and epoch = $3 and store = $4"
#define IF_FENCE_HOLDS " exists (select from tandemq_groups" FENCE ")"
#define IS_DURABLE \
    " current_setting('fsync')::boolean and current_setting('synchronous_commit') not in ('off', 'local')"
#define LOCK_KEY(name, epoch) "hashtextextended('tandemq ' || " name ", " epoch ")"

static const char schema[] =
    "do $$ begin"
    " perform pg_advisory_xact_lock(hashtextextended('tandemq', 0));"
    " if to_regclass('tandemq_groups') is not null and"
    "  (to_regclass('tandemq_journal') is null or to_regclass('tandemq_snapshots') is null) then"
    "  raise 'the table tandemq_journal or tandemq_snapshots is gone; drop the other tandemq_ tables too, "
    "and run: tandemq adopt';"
    " end if;"
    " create table if not exists tandemq_groups (name text primary key, format bigint not null,"
    "  history bigint not null, epoch bigint not null, store bigint not null, master text not null,"
    "  founded_ms bigint not null, beat bigint not null default 0, position bigint not null, nonce bigint "
    "not null,"
    "  whole boolean not null, snapshot bigint not null default 0, snapshot_position bigint not null default "
    "0,"
    "  snapshot_chunks bigint not null default 0, snapshot_bytes bigint not null default 0,"
    "  backlog_bytes bigint not null default 0) with (fillfactor = 10);"
    " create table if not exists tandemq_journal (name text references tandemq_groups on delete cascade,"
    "  position bigint, after_position bigint not null, after_nonce bigint not null, batches bytea not null,"
    "  primary key (name, position));"
    " create table if not exists tandemq_snapshots (name text references tandemq_groups on delete cascade,"
    "  snapshot bigint, number bigint, chunk bytea not null, primary key (name, snapshot, number));"
    " alter table tandemq_journal alter batches set storage external;"
    " alter table tandemq_snapshots alter chunk set storage external;"
    " end $$";

/* For a statement that returns a row if it has taken effect. */
static int check_fence(const struct pq *pq, int rc, struct error *err)
{
    if (rc == ERR_NOT_FOUND)
        return ERR_IN_USE;
    return rc == 0 && pq_rows(pq) == 0 ? error_set(err, ERR_IN_USE, "the group's row has changed, or is gone")
                                       : rc;
}

/* The same, if the row begins with IS_DURABLE. A reload of the server's settings, or a pooler, can undo what
 * was checked on connecting. */
static int check_durable_fence(struct pq *pq, int rc, struct error *err)
{
    rc = check_fence(pq, rc, err);
    if (rc != 0 || pq_number(pq, 0, 0) != 0)
        return rc;
    pq_close(pq);
    return error_set(err, ERR_IO, "it has changed to fsync = off, or to a weaker synchronous_commit");
}

static int take_group(const struct pq *pq, struct group_row *row, struct error *err)
{
    int column = 0;
    row->format = pq_number(pq, 0, column++);
    if (row->format > DATA_FORMAT_NEWEST)
        return error_set(err, ERR_INVALID,
                         "it holds the group in format %" PRIu64 ", which needs a later release",
                         row->format);
    uint64_t *numbers[] = {&row->term.history_id, &row->term.epoch,     &row->term.store_id,
                           &row->founded_ms,      &row->beat,           &row->end.position,
                           &row->end.nonce,       &row->snapshot.id,    &row->snapshot.position,
                           &row->snapshot.chunks, &row->snapshot.bytes, &row->backlog_bytes};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = pq_number(pq, 0, column++);
    row->is_whole = pq_number(pq, 0, column++) != 0;
    row->is_held = pq_number(pq, 0, column++) == 0;
    struct bytes master = pq_bytes(pq, 0, column);
    put_bytes((uint8_t *)row->master, master.data, MINIMUM(master.size, LABEL_MAX));
    return 0;
}

int tables_read_group(struct pq *pq, const char *group, struct group_row *row, struct error *err)
{
    *row = (struct group_row){.term.group = group};
    int rc = PQ_RUN(
        pq, err,
        "select format, history, epoch, store, founded_ms, beat, position, nonce, snapshot, "
        "snapshot_position,"
        " snapshot_chunks, snapshot_bytes, backlog_bytes, whole,"
        " pg_try_advisory_xact_lock(" LOCK_KEY(
            "name", "epoch") "), master from tandemq_groups where name = $1"
                             " and not exists (select from tandemq_journal, tandemq_snapshots where false)",
        PQ_STRING(group));
    if (rc == ERR_NOT_FOUND)
        return PQ_RUN(pq, err, schema, {PQ_END, 0, {0}});
    return rc != 0 || pq_rows(pq) == 0 ? rc : take_group(pq, row, err);
}

int tables_found(struct pq *pq, const struct group_row *row, struct error *err)
{
    int rc = PQ_RUN(pq, err, "delete from tandemq_groups where name = $1 and store = $2 and not whole",
                    PQ_STRING(row->term.group), PQ_NUMBER(row->term.store_id));
    if (rc == 0)
        rc = PQ_RUN(
            pq, err,
            "insert into tandemq_groups (name, history, epoch, store, master, format, founded_ms, position, "
            "nonce, whole)"
            " values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10 <> 0) on conflict do nothing returning 1",
            TERM(&row->term), PQ_STRING(row->master), PQ_NUMBER(row->format), PQ_NUMBER(row->founded_ms),
            PQ_NUMBER(row->end.position), PQ_NUMBER(row->end.nonce), PQ_NUMBER(row->is_whole));
    return check_fence(pq, rc, err);
}

int tables_begin_term(struct pq *pq, const struct group_row *seen, const struct term *term, const char *name,
                      struct error *err)
{
    int rc = PQ_RUN(pq, err,
                    "update tandemq_groups set epoch = $5, store = $6, master = $7" FENCE
                    " and beat = $8 and position = $9 and nonce = $10 and whole returning 1",
                    TERM(&seen->term), PQ_NUMBER(term->epoch), PQ_NUMBER(term->store_id), PQ_STRING(name),
                    PQ_NUMBER(seen->beat), PQ_NUMBER(seen->end.position), PQ_NUMBER(seen->end.nonce));
    return check_fence(pq, rc, err);
}

int tables_hold(struct pq *pq, const struct term *term, struct error *err)
{
    /* Shared, so that rivals for one epoch do not wait for each other. */
    return PQ_RUN(pq, err, "select pg_advisory_lock_shared(" LOCK_KEY("$1", "$2") ")", PQ_STRING(term->group),
                  PQ_NUMBER(term->epoch));
}

int tables_beat(struct pq *pq, const struct term *term, uint64_t stored, uint64_t *beat, struct error *err)
{
    int rc = PQ_RUN(pq, err,
                    "update tandemq_groups set beat = beat + 1" FENCE
                    " and position >= $5 returning" IS_DURABLE ", beat",
                    TERM(term), PQ_NUMBER(stored));
    rc = check_durable_fence(pq, rc, err);
    *beat = rc == 0 ? pq_number(pq, 0, 1) : 0;
    return rc;
}

int tables_append(struct pq *pq, const struct term *term, const struct journal_range *range,
                  struct error *err)
{
    int rc = PQ_RUN(pq, err,
                    "with fence as (update tandemq_groups set position = $7, nonce = $8, beat = beat + 1,"
                    " format = greatest(format, $10), backlog_bytes = backlog_bytes + octet_length($9)" FENCE
                    " and position = $5 and nonce = $6 returning 1)"
                    " insert into tandemq_journal select $1, $7, $5, $6, $9 from fence returning" IS_DURABLE,
                    TERM(term), PQ_NUMBER(range->after.position), PQ_NUMBER(range->after.nonce),
                    PQ_NUMBER(range->end.position), PQ_NUMBER(range->end.nonce),
                    PQ_BYTES(buffer_bytes(&range->batches)), PQ_NUMBER(range->format));
    /* An earlier try may have landed. Only a write waits, as that one did, for the database's own replicas.
     */
    if (rc == 0 && pq_rows(pq) == 0)
        rc = PQ_RUN(pq, err,
                    "update tandemq_groups set beat = beat + 1" FENCE
                    " and position = $5 and nonce = $6 returning" IS_DURABLE,
                    TERM(term), PQ_NUMBER(range->end.position), PQ_NUMBER(range->end.nonce));
    return check_durable_fence(pq, rc, err);
}

int tables_read_journal(struct pq *pq, const char *group, uint64_t position, struct journal_range *range,
                        struct error *err)
{
    int rc = PQ_RUN(
        pq, err,
        "select after_position, after_nonce, batches, (select format from tandemq_groups where name = $1)"
        " from (select *,"
        " sum(octet_length(batches)) over (order by position) - octet_length(batches) as bytes_before from"
        " (select * from tandemq_journal where name = $1 and position > $2 order by position limit 1000) as "
        "next"
        ") as summed where bytes_before < $3 order by position",
        PQ_STRING(group), PQ_NUMBER(position), PQ_NUMBER(READ_BYTES));
    size_t rows = rc == 0 ? pq_rows(pq) : 0;
    buffer_release(&range->batches);
    if (rows > 0) {
        range->after = (struct journal_mark){pq_number(pq, 0, 0), pq_number(pq, 0, 1)};
        range->format = pq_number(pq, 0, 3);
    }
    for (size_t i = 0; i < rows; i++) {
        struct bytes batches = pq_bytes(pq, i, 2);
        buffer_append(&range->batches, batches.data, batches.size);
    }
    return rc;
}

int tables_add_chunk(struct pq *pq, const struct term *term, const struct stored_snapshot *snapshot,
                     struct bytes chunk, struct error *err)
{
    int rc = PQ_RUN(pq, err,
                    "insert into tandemq_snapshots select $1, $5, $6, $7 where" IF_FENCE_HOLDS " returning 1",
                    TERM(term), PQ_NUMBER(snapshot->id), PQ_NUMBER(snapshot->chunks), PQ_BYTES(chunk));
    return check_fence(pq, rc, err);
}

int tables_read_chunk(struct pq *pq, const char *group, const struct stored_snapshot *snapshot,
                      uint64_t number, struct buffer *chunk, struct error *err)
{
    int rc =
        PQ_RUN(pq, err,
               "select chunk from tandemq_snapshots join tandemq_groups using (name, snapshot)"
               " where name = $1 and snapshot = $2 and snapshot_position = $3 and number = $4",
               PQ_STRING(group), PQ_NUMBER(snapshot->id), PQ_NUMBER(snapshot->position), PQ_NUMBER(number));
    buffer_release(chunk);
    if (rc != 0 || pq_rows(pq) == 0)
        return rc != 0 ? rc : error_set(err, ERR_NOT_FOUND, "a part of its snapshot is gone");
    struct bytes bytes = pq_bytes(pq, 0, 0);
    buffer_append(chunk, bytes.data, bytes.size);
    return 0;
}

int tables_publish(struct pq *pq, const struct term *term, const struct stored_snapshot *snapshot,
                   struct error *err)
{
    /* Counting the chunks guards against a database that has gone back in time since the first of them. */
    int rc = PQ_RUN(
        pq, err,
        "update tandemq_groups set snapshot = $5, snapshot_position = $6, snapshot_chunks = $7,"
        " snapshot_bytes = $8, backlog_bytes = 0, whole = true" FENCE " and position >= $6 and snapshot < $5"
        " and (select count(*) from tandemq_snapshots where name = $1 and snapshot = $5) = $7 returning 1",
        TERM(term), PQ_NUMBER(snapshot->id), PQ_NUMBER(snapshot->position), PQ_NUMBER(snapshot->chunks),
        PQ_NUMBER(snapshot->bytes));
    return check_fence(pq, rc, err);
}

int tables_trim(struct pq *pq, const struct term *term, uint64_t position, uint64_t snapshot_id,
                struct error *err)
{
    /* In steps, as one statement for all could outlast our patience. The journal goes from its start. */
    static const char statement[] =
        "with own as (select snapshot, snapshot_position from tandemq_groups" FENCE "),"
        " batches as (delete from tandemq_journal where name = $1 and position in (select position from "
        "tandemq_journal"
        "  where name = $1 and position <= (select least($5, snapshot_position) from own) order by position "
        "limit 200) returning 1),"
        " chunks as (delete from tandemq_snapshots where name = $1 and (snapshot, number) in (select "
        "snapshot, number"
        "  from tandemq_snapshots where name = $1 and snapshot < $6 and snapshot <> (select snapshot from "
        "own) limit 50) returning 1)"
        " select (select count(*) from batches) + (select count(*) from chunks)";
    int rc;
    do
        rc = PQ_RUN(pq, err, statement, TERM(term), PQ_NUMBER(position), PQ_NUMBER(snapshot_id));
    while (rc == 0 && pq_number(pq, 0, 0) > 0 && !*pq->is_cancelled);
    return rc;
}
