/* A client's connections, one for each broker group in use, and what they share. All functions need the lock
 * unless they say otherwise. */
#pragma once

#include "client/library/base/monitor.h"
#include "client/library/connection/connection.h"

/* What the connections tell the consumers. An error ends the connection. */
struct consumer_events {
    /* Queues a Subscribe for each subscription that is to go on, and sets `resuming_count`. */
    int (*on_connected)(void *arg, struct connection *connection, struct error *err);
    /* Any frame that the connection has no use for itself. */
    int (*on_frame)(void *arg, struct connection *connection, const struct frame *frame, struct error *err);
    void (*on_lost)(void *arg, struct connection *connection);
    /* For one that has a `subscription`. */
    void (*on_request_ended)(const struct request *request);
    void *arg;
};

/* A client's one transaction, which stays in one group. */
struct transaction {
    bool open;
    bool ending;  /* a thread waits for its commit or rollback */
    bool touched; /* a send or an acknowledgement of it is in the request queue or with the broker */
    bool is_rollback_only;
    bool has_seen_keys_move;       /* between groups, since it was tied to one */
    struct connection *connection; /* NULL until its first send or acknowledgement */
    uint64_t begun_after;          /* the number of the last request before it */
    struct error cause;            /* why it can only roll back */
    struct request *last; /* for the Commit or Rollback; made early, so that ending cannot fail for memory */
};

struct connection_pool {
    /* These never change. */
    struct tq_options options;
    struct ssl_ctx_st *trust; /* NULL: plain */
    struct pool *send_memory;
    struct pool *delivery_memory;
    struct consumer_events events;
    int wake; /* an eventfd, for the I/O thread */

    struct monitor monitor;
    struct connection *at[GROUPS_MAX]; /* they stay until the pool is closed */
    size_t count;
    struct connection *only; /* takes everything, while there is just one group to serve; else NULL */
    struct outcomes outcomes;
    struct transaction transaction;
    struct outcome failure;  /* why the client has given up, for good */
    size_t max_message_size; /* of the latest master */
    uint64_t now_ms;         /* skips time in which the process stood still, which is not a master's fault */
    uint64_t connected_ms;   /* while every group that a consumer waits for was there */
    bool is_welcomed;        /* by any master, ever */
    bool is_alert;           /* the I/O thread will write within a millisecond, without being woken */
    bool is_closing;         /* callbacks may add nothing more */
    bool must_review_consumers;
};

/* For a zeroed pool, without the lock. It opens the first connection. Close it whatever the result. */
tq_status connection_pool_open(struct connection_pool *pool, const struct tq_options *options);
/* Without the lock, after the I/O thread has ended, when no request is pending. */
void connection_pool_close(struct connection_pool *pool);

void connection_pool_wake(struct connection_pool *pool);
/* Has the waiting threads and the consumers look again. */
void connection_pool_note_change(struct connection_pool *pool);

/* Waits for the outcomes of all requests so far and for their callbacks, and gives the gravest failure since
 * the last flush. With `only_sends` it does not wait for settlements that no send follows in their group. */
tq_status connection_pool_flush(struct connection_pool *pool, bool only_sends);

/* For the I/O thread. */

/* Steps each connection, and sets `is_alert` if anything was written. */
void connection_pool_step(struct connection_pool *pool);
/* Ends the client for good, with every request. */
void connection_pool_give_up(struct connection_pool *pool, const struct outcome *failure);
/* One group's outage ends only its own requests, as long as another has a master or may yet find one. */
void connection_pool_give_up_if_all_are_out(struct connection_pool *pool);
/* Releases the lock meanwhile. */
void connection_pool_run_callbacks(struct connection_pool *pool);

static inline bool connection_pool_is_running(const struct connection_pool *pool)
{
    return pool->failure.status == TQ_OK;
}

/* In transaction.c. As tq_begin, and as tq_commit or tq_rollback. */
tq_status transaction_begin(struct connection_pool *pool);
tq_status transaction_end(struct connection_pool *pool, bool commit);

/* Makes sure that the transaction, if there is one and its Commit is not yet written, will not commit. */
void transaction_set_rollback_only(struct connection_pool *pool, const char *cause);

/* Passes on the result of a send or an acknowledgement; a failure makes the open transaction roll back. */
tq_status transaction_watch(struct connection_pool *pool, tq_status status);

/* Before a send or an acknowledgement: ties the open transaction to the connection. TQ_INVALID if it has
 * another. */
tq_status transaction_join(struct connection *connection);

/* The connection's broker has dropped all that it had of the transaction. */
void transaction_on_lost(struct connection *connection);
