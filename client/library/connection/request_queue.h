/* A connection's requests that have no outcome yet, in the order of the calls. They are written in that
 * order, and again after a reconnect. All functions need the client's lock.
 *
 *   pending:  [ written, waiting for answers ][ next, `next_offset` bytes of it written ][ not written ]
 *
 * The window bounds the sends, PREFETCH_MAX each consumer's settles, and the waiting threads the rest. */
#pragma once

#include "client/library/connection/request.h"

struct connection;

struct request_queue {
    struct list pending;
    struct list *next; /* `&pending` if all is written */
    size_t next_offset;
    size_t fresh_bytes; /* of sends added since the last write */
    uint64_t last_send_number;
    uint64_t last_sequence;
    size_t send_count; /* against the window */
    size_t send_bytes;
    bool progressed; /* the oldest request has ended, or is on its way out; the connection resets this */

    uint64_t refused;      /* the sequence of the newest refusal that was not caused by another */
    uint64_t refusal_told; /* the newest that the application knows of */
    struct error refusal;  /* its text */
    bool left_in_doubt;    /* some outcome stayed unknown */
};

/* What a client's request queues share. */
struct outcomes {
    uint64_t last_number;
    uint64_t last_send_number;
    struct list finished; /* sends whose callbacks are due */
    uint64_t callbacks_due;
    uint64_t callbacks_run;
    struct outcome unreported; /* the gravest failure since the last flush */
    bool may_have_refusal;     /* one that the application does not know of, in any request queue */
};

void request_queue_init(struct request_queue *requests);

/* Numbers the request and takes it over. Its frame may be encoded later, before the lock is released. */
void request_queue_add(struct connection *connection, struct request *request);

/* The newest request if none of it has been written on this connection, else NULL. */
struct request *request_queue_open_tail(struct request_queue *requests);

/* Writes what the socket takes. */
void request_queue_write(struct connection *connection);

/* Gives a request its outcome, and frees it or passes it on to its callback. */
void request_queue_finish(struct connection *connection, struct request *request, tq_status status,
                          const char *cause);

/* Keeps a failure for the next flush, unless a graver one is kept already. */
void outcomes_keep_failure(struct outcomes *outcomes, tq_status status, const char *cause);

/* The broker's answers. An answer to something that was never asked is an error. */
void request_queue_on_confirm(struct connection *connection, const Native__Confirm *confirm);
int request_queue_on_refuse(struct connection *connection, const Native__Refuse *refuse, struct error *err);
int request_queue_on_done(struct connection *connection, const Native__Done *done, struct error *err);
int request_queue_on_subscribed(struct connection *connection, const Native__Subscribed *subscribed,
                                struct subscription **subscription, struct error *err);

/* A connection on which requests could be written has ended: decides what is to be written again. */
void request_queue_on_lost(struct connection *connection);

/* The broker no longer knows the connection, so a send or a commit that is in doubt cannot be repeated. */
void request_queue_on_forgotten(struct connection *connection);

/* Ends every request, after the connection is lost. Later sends may not overtake one of these unnoticed. */
void request_queue_abandon(struct connection *connection, const struct outcome *failure);
