/* The statements on the database's three tables. They block. Each write is fenced by the writer's term, and
 * returns ERR_IN_USE, having changed nothing, if that is over. */
#pragma once

#include "common/buffer.h"
#include "replication/outside/pq.h"

/* Names the journal up to a position: only one broker ever writes under a nonce. */
struct journal_mark {
    uint64_t position;
    uint64_t nonce; /* of that position's epoch */
};

struct term {
    const char *group;
    uint64_t history_id;
    uint64_t epoch;
    uint64_t store_id;
};

struct stored_snapshot {
    uint64_t id; /* 0: there is none */
    uint64_t position;
    uint64_t chunks;
    uint64_t bytes;
};

struct group_row {
    struct term term; /* no history id: there is no row */
    char master[LABEL_MAX + 1];
    uint64_t format; /* no batch or snapshot of the group is of a newer one */
    uint64_t founded_ms;
    uint64_t beat;
    struct journal_mark end;
    bool is_whole; /* false while the founder is still copying its data in */
    struct stored_snapshot snapshot;
    uint64_t backlog_bytes; /* appended since that snapshot */
    bool is_held;           /* the master's session is open */
};

/* Batches that follow each other. */
struct journal_range {
    struct journal_mark after;
    struct journal_mark end;
    uint64_t format; /* none of them is of a newer one */
    struct buffer batches;
};

/* Creates the tables if they are missing. */
int tables_read_group(struct pq *pq, const char *group, struct group_row *row, struct error *err);
/* Writes the row, if there is none but an unfinished one of the same founder. */
int tables_found(struct pq *pq, const struct group_row *row, struct error *err);
/* Begins the term, if the row is still as it was seen. */
int tables_begin_term(struct pq *pq, const struct group_row *seen, const struct term *term, const char *name,
                      struct error *err);

/* Shows, for as long as the connection lasts, that the term's broker is alive. Safety does not rest on it.
 */
int tables_hold(struct pq *pq, const struct term *term, struct error *err);
/* The term is also over if the journal ends before `stored`. `beat` is higher than at any earlier time. */
int tables_beat(struct pq *pq, const struct term *term, uint64_t stored, uint64_t *beat, struct error *err);

/* Raises the row's format to the range's. Repeat it, with the same range, until its outcome is known. */
int tables_append(struct pq *pq, const struct term *term, const struct journal_range *range,
                  struct error *err);
/* Some of the first rows that end after the position; no batches if there are none. It leaves `end` alone. */
int tables_read_journal(struct pq *pq, const char *group, uint64_t position, struct journal_range *range,
                        struct error *err);

int tables_add_chunk(struct pq *pq, const struct term *term, const struct stored_snapshot *snapshot,
                     struct bytes chunk, struct error *err);
/* ERR_NOT_FOUND: the snapshot has been replaced. */
int tables_read_chunk(struct pq *pq, const char *group, const struct stored_snapshot *snapshot,
                      uint64_t number, struct buffer *chunk, struct error *err);
/* Makes it the group's snapshot, and the row whole. */
int tables_publish(struct pq *pq, const struct term *term, const struct stored_snapshot *snapshot,
                   struct error *err);
/* Deletes the journal up to the position, and the snapshots before that one but the group's own. */
int tables_trim(struct pq *pq, const struct term *term, uint64_t position, uint64_t snapshot_id,
                struct error *err);
