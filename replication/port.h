/* The replication port. It listens on the liveness thread, so that it answers while the broker's loop is
 * busy, and tells its callers apart by their preamble. Call it only from that thread. */
#pragma once

#include "common/conn.h"
#include "common/thread.h"

struct port;

/* Each handler owns the connection, whose input is still unused. */
struct port_setup {
    struct loop *owner;
    struct thread *thread;
    void (*on_liveness)(void *arg, struct conn *conn); /* on the thread */
    void *liveness_arg;
    void (*on_link)(void *arg, struct conn *conn); /* on the owner's loop; it gets all other callers */
    void *link_arg;
};

int port_open(struct port **port, const struct port_setup *setup, const struct address *address,
              struct error *err);
void port_tick(struct port *port, uint64_t elapsed_ms);
/* After thread_stop. Accepts NULL. */
void port_close(struct port *port);
