/* A connection's requests that have no outcome yet, in the order of the calls. They are written in that
 * order, and again after a reconnect. All functions need the client's lock.
 *
 *   pending:  [ written, waiting for answers ][ next, `next_offset` bytes of it written ][ not written ]
 *
 * The window bounds the sends, PREFETCH_MAX each consumer's settles, and the waiting threads the rest. */
#pragma once

#include "client/library/base/pool.h"
#include "client/library/base/status.h"
#include "common/list.h"

enum {
    REQUEST_HEAD_SIZE = 96, /* holds any frame's prefix and header, apart from texts and ids */
};

enum verdict {
    VERDICT_ACKNOWLEDGE,
    VERDICT_REQUEUE,
    VERDICT_REJECT,
    VERDICT_BROWSED, /* it only lets the broker show more */
};

/* A thread that waits for a request. */
struct waiter {
    bool done;
    struct outcome outcome;
};

/* One thing that the client asks of the broker, with its frame, from the call until the outcome. */
struct request {
    struct list link;
    Native__Type type;
    uint64_t number; /* rises through all the client's request queues; the broker's Done repeats it */
    bool written;    /* at least in part, on this connection */
    bool in_doubt;   /* it was written on an earlier connection */
    bool transacted; /* it gets no answer, so it ends when it is written */
    uint8_t *frame;  /* in `space` */
    size_t frame_size;
    uint64_t sequence;                 /* Send, Commit, Resolve */
    struct subscription *subscription; /* Settle, Subscribe, Unsubscribe */
    uint32_t consumer_id;              /* Settle, Subscribe */
    struct waiter *waiter;             /* NULL: a failure is kept for tq_flush */
    union {
        struct {
            size_t payload_size;
            uint64_t refused;
            tq_outcome_fn *on_outcome;
            void *arg;
            tq_status status; /* for the callback */
            char *cause;      /* likewise; may be NULL */
        } send;
        struct {
            enum verdict verdict;
            char *cause;  /* in `space`, between the ids and the frame */
            size_t count; /* of ids, at the start of `space` */
            size_t capacity;
        } settle;
    };
    uint64_t space[];
};

/* Its frame starts at `space`. NULL if memory runs out; pool_give frees it. `pool` may be NULL. */
struct request *request_new(struct pool *pool, Native__Type type, size_t space_size);

/* A Settle with a copy of the cause, and room for `capacity` ids and for their frame. */
struct request *request_new_settle(enum verdict verdict, const char *cause, size_t capacity);

/* Writes the frame of a request that has no body. */
void request_encode(struct request *request, const void *header);

/* Writes the frame of a Commit, Resolve or Rollback; each can be turned into another in place. */
void request_encode_ending(struct request *request, Native__Type type);

void request_encode_settle(struct request *request);

static inline struct request *request_of(struct list *node)
{
    return CONTAINER_OF(node, struct request, link);
}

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
/* Gives the subscription that asked, or NULL. */
struct subscription *request_queue_on_subscribed(struct connection *connection,
                                                 const Native__Subscribed *subscribed);

/* A connection on which requests could be written has ended: decides what is to be written again. */
void request_queue_on_lost(struct connection *connection);

/* The broker no longer knows the connection, so a send or a commit that is in doubt cannot be repeated. */
void request_queue_on_forgotten(struct connection *connection);

/* Ends every request, after the connection is lost. Later sends may not overtake one of these unnoticed. */
void request_queue_abandon(struct connection *connection, const struct outcome *failure);
