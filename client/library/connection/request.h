/* One thing that the client asks of the broker, with its frame, from the call until the outcome. */
#pragma once

#include "client/library/base/pool.h"
#include "client/library/base/status.h"
#include "common/list.h"

enum {
    REQUEST_HEAD_SIZE = 96, /* holds any frame's prefix and header, apart from texts and ids */
    ENCODED_ID_SIZE_MAX = 10,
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
