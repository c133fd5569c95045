/* Shared by the files of the mode on PostgreSQL. */
#pragma once

#include "replication/outside/tables.h"

struct database;

/* A piece of work for a connection. */
struct operation {
    int (*run)(struct database *database, struct pq *pq, struct error *err); /* on the connection's thread */
    void (*done)(struct database *database, int rc);
};

/* A connection and its thread. What an operation reads or writes is left alone until it is done. */
struct db_connection {
    struct database *database;
    struct worker *worker;
    struct job job;
    const struct operation *operation; /* NULL while idle */
    struct pq pq;
    int rc;
    struct error err;
    uint64_t resting_ms;  /* left, before the next operation */
    uint64_t unserved_ms; /* of waiting and failing, since an operation last got its answer */
    bool is_failing;
    atomic_bool is_answered; /* since the last tick, in an operation that goes on */
};

enum {
    CONNECTION_CONTROL, /* a standby's reads and takeover; a master's lock and its beats */
    CONNECTION_APPEND,
    CONNECTION_SNAPSHOT,
    CONNECTIONS,
};

enum standby_state {
    STANDBY_UNKNOWN,
    STANDBY_FOLLOWING,
    STANDBY_UNFOUNDED, /* there is no row, and this broker may not write one yet */
    STANDBY_LOST,      /* there is no row, although the group has run */
    STANDBY_SEEDED_BY_OTHER,
    STANDBY_FOREIGN,
    STANDBY_DIVERGED,
    STANDBY_DAMAGED,
};

struct standby {
    enum standby_state state;
    struct error damage;
    bool may_adopt;
    bool is_level;        /* it could take over at once */
    struct group_row row; /* as last read */
    struct group_row fresh;
    uint64_t connection; /* that read it */
    uint64_t watched_ms; /* on that connection */
    uint64_t unchanged_ms;
    bool has_work; /* towards that row */
    struct journal_mark own;
    struct journal_range range;
    struct snapshot_sink *sink;
    struct stored_snapshot snapshot; /* that the sink is given */
    uint64_t chunks;
    struct buffer chunk;
    struct group_row wanted; /* by a takeover, or a founding */
};

struct master {
    struct term term;
    bool is_over; /* operations may still be under way */
    bool is_whole;
    uint64_t locked_connection;
    struct journal_reader *reader;
    struct journal_mark stored;
    struct journal_range range;
    uint64_t first_position; /* where the term found the database's journal to end */
    uint64_t backlog_bytes;
    struct stored_snapshot published;

    struct snapshot_source *source;
    struct stored_snapshot upload;
    struct blob *chunk;
    bool is_last_chunk;
};

/* What the loop tells the operation that beats, while that runs. */
struct beat_orders {
    atomic_bool may_beat;
    _Atomic uint64_t ticks;  /* the loop's progress */
    _Atomic uint64_t stored; /* the position that the row must still have */
};

struct database {
    struct mode mode;
    atomic_bool is_closing;
    struct db_connection connections[CONNECTIONS];
    struct error trouble; /* empty if there is none */
    uint64_t trouble_ms;
    struct beat_orders beat_orders;
    struct standby standby;
    struct master master; /* no epoch on a standby */
};

bool connection_is_ready(const struct db_connection *connection);
void connection_start(struct db_connection *connection, const struct operation *operation);

void standby_advance(struct database *database);
bool standby_follows(const struct database *database);
void standby_describe(const struct database *database, struct role_report *report);
/* Leaves it as it was at the start. No operation may be under way. */
void standby_reset(struct standby *standby);

/* `row` is as this broker has just written it. */
void master_begin(struct database *database, const struct group_row *row);
void master_advance(struct database *database);
void master_reset(struct master *master);
