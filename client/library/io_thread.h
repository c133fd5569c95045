/* A client's own thread: it reads every socket, steps the client's parts, and runs the callbacks. Call these
 * without the client's lock. */
#pragma once

#include "client/library/consumer/consumer.h"

struct io_thread {
    struct consumers *consumers; /* NULL unless it has been started */
    bool is_stopping;
    bool is_abandoned; /* it is to give up at once */

    /* These belong to the thread. */
    uint64_t real_ms; /* when it last set the pool's clock */
    uint64_t busy_ms; /* when anything was last written */
    struct socket_set polled;
};

/* It also serves the consumers' balancer and connections. */
tq_status io_thread_start(struct io_thread *thread, struct consumers *consumers);

/* Has it end the client for good, with every call that waits. */
void io_thread_abandon(struct io_thread *thread);

/* When no request is pending. Accepts a zeroed one. */
void io_thread_stop(struct io_thread *thread);
