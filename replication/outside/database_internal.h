/* Shared by the files of the keeper on PostgreSQL. */
#pragma once

#include "replication/outside/tables.h"

struct database;

/* A piece of work for a connection. */
struct errand {
    int (*run)(struct database *database, struct pq *pq, struct error *err); /* on the connection's thread */
    void (*done)(struct database *database, int rc);
};

/* A connection and its thread. What an errand reads or writes is left alone until it is done. */
struct line {
    struct database *database;
    struct worker *worker;
    struct job job;
    const struct errand *errand; /* NULL while idle */
    struct pq pq;
    int rc;
    struct error err;
    uint64_t resting_ms;  /* left, before the next errand */
    uint64_t unserved_ms; /* of waiting and failing, since an errand last got its answer */
    bool is_failing;
    atomic_bool is_answered; /* since the last tick, in an errand that goes on */
};

enum {
    LINE_CONTROL, /* a standby's reads and its claim; a master's lock and its beats */
    LINE_APPEND,
    LINE_SNAPSHOT,
    LINES,
};

enum standing {
    STANDING_UNKNOWN,
    STANDING_FOLLOWING,
    STANDING_UNFOUNDED, /* there is no row, and this broker may not write one yet */
    STANDING_LOST,      /* there is no row, although the group has run */
    STANDING_SEEDED_BY_OTHER,
    STANDING_FOREIGN,
    STANDING_DIVERGED,
    STANDING_DAMAGED,
};

struct standby {
    enum standing standing;
    struct error damage;
    bool may_adopt;
    struct group_row row; /* as last read */
    struct group_row fresh;
    uint64_t connection; /* that read it */
    uint64_t watched_ms; /* on that connection */
    uint64_t unchanged_ms;
    bool has_work; /* towards that row */
    struct journal_mark own;
    struct stretch stretch;
    struct snapshot_sink *sink;
    struct stored_snapshot snapshot; /* that the sink is given */
    uint64_t chunks;
    struct buffer chunk;
    struct group_row wanted; /* by a claim, or a founding */
};

struct holder {
    struct tenure tenure;
    bool is_over; /* errands may still be under way */
    bool is_whole;
    uint64_t locked_connection;
    struct journal_reader *reader;
    struct journal_mark stored;
    struct stretch stretch;
    uint64_t first_position; /* where the tenure found the database's journal to end */
    uint64_t backlog_bytes;
    struct stored_snapshot published;

    struct snapshot_source *source;
    struct stored_snapshot upload;
    struct blob *chunk;
    bool is_last_chunk;
};

/* What the loop tells the errand that beats, while that runs. */
struct beat_orders {
    atomic_bool may_beat;
    _Atomic uint64_t ticks;  /* the loop's progress */
    _Atomic uint64_t stored; /* the position that the row must still have */
};

struct database {
    struct keeper keeper;
    struct keeper_setup setup;
    struct store *store;
    atomic_bool is_closing;
    struct line lines[LINES];
    struct error trouble; /* empty if there is none */
    uint64_t trouble_ms;
    struct beat_orders beat_orders;
    struct standby standby;
    struct holder holder; /* no epoch on a standby */
};

bool line_is_ready(const struct line *line);
void line_start(struct line *line, const struct errand *errand);

void standby_advance(struct database *database);
void standby_describe(const struct database *database, struct role_report *report);
/* Leaves it as it was at the start. No errand may be under way. */
void standby_reset(struct standby *standby);

/* `row` is as this broker has just written it. */
void holder_begin(struct database *database, const struct group_row *row);
void holder_advance(struct database *database);
void holder_reset(struct holder *holder);
