/* A drain's calls to its source, each a job for its thread. The loop leaves the batch alone meanwhile. */
#pragma once

#include "broker/bridge/target.h"

enum {
    BATCH_MAX = 250,
};

struct drain_batch {
    const struct source_ops *ops;
    struct source_call call;
    void *source;         /* NULL while it is closed */
    struct headroom room; /* for the next fetch */
    uint16_t order;       /* how many it may ask for at once */
    bool is_owed;         /* some of an order are still on their way */

    struct source_message *messages; /* BATCH_MAX of them */
    size_t count;
    size_t stored; /* each of these three is at most the one before it */
    size_t committed;
    size_t acknowledged;

    int rc; /* the connection's first error */
    struct error err;
    bool has_lost_delivery;   /* that error may have cut one short */
    bool has_lost_redelivery; /* it has, of a message that had gone back before */
};

/* Each takes the batch. */
void batch_open(void *arg);
/* Replaces the messages, and keeps those that have come whole before an error. */
void batch_fetch(void *arg);
/* Acknowledges what is committed, or else shows a sign of life. */
void batch_acknowledge(void *arg);
/* Acknowledges what is committed, and drops the messages. */
void batch_close(void *arg);
