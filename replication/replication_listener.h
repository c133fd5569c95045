/* The replication port. It listens on the liveness thread, so that it answers while the broker's loop is
 * busy, and tells its callers apart by their preamble. Call it only from that thread. */
#pragma once

#include "common/conn.h"
#include "common/log.h"
#include "common/thread.h"

#include <stdatomic.h>

typedef void link_fn(void *arg, struct conn *conn, bool is_gateway);

/* It lives inside its owner, who sets the first six fields. Each handler owns the connection, whose input is
 * still unused. */
struct replication_listener {
    struct loop *owner;
    struct thread *thread;
    void (*on_liveness)(void *arg, struct conn *conn); /* on the thread */
    void *liveness_arg;
    link_fn *on_link; /* on the owner's loop; it gets all other callers */
    void *link_arg;

    struct loop *loop;
    struct listener *tcp;
    struct list callers;
    size_t caller_count;
    atomic_size_t handovers;
    struct log_limit complaints;
};

/* Close it whatever the outcome. */
int replication_listener_open(struct replication_listener *listener, const struct address *address,
                              struct error *err);
void replication_listener_tick(struct replication_listener *listener, uint64_t elapsed_ms);
/* After thread_stop.  */
void replication_listener_close(struct replication_listener *listener);
