#include "replication/port.h"

#include "common/buffer.h"
#include "common/log.h"
#include "common/memory.h"
#include "proto/frame.h"

#include <stdatomic.h>

#define READ_SIZE (16 * KIB)

enum {
    CALLERS_MAX = 16,   /* that have yet to send a preamble; past it the oldest is dropped */
    HANDOVERS_MAX = 64, /* that wait for the owner's loop; past it the newest is */
    PREAMBLE_DEADLINE_MS = 5000,
};

struct caller {
    struct list node; /* until its preamble has come */
    struct port *port;
    struct socket *socket;
    struct buffer input;
    struct task handover;
    uint64_t age_ms;
};

struct port {
    struct port_setup setup;
    struct loop *loop;
    struct listener *listener;
    struct list callers;
    size_t caller_count;
    atomic_size_t handovers;
    struct log_limit complaints;
};

static void unlist(struct caller *caller)
{
    list_remove(&caller->node);
    caller->port->caller_count--;
}

static void caller_free(struct caller *caller)
{
    buffer_release(&caller->input);
    free(caller);
}

static void hang_up(struct caller *caller, const char *reason)
{
    struct port *port = caller->port;
    if (reason != NULL && log_limit_allows(&port->complaints, loop_now_ms(port->loop)))
        log_warning("closing the replication connection from %s: %s", socket_peer(caller->socket), reason);
    unlist(caller);
    socket_close(caller->socket);
    caller_free(caller);
}

/* Frees the caller. */
static struct conn *conn_of(struct caller *caller, struct loop *loop)
{
    struct conn *conn = conn_new(loop, caller->socket, NULL, NULL);
    conn_add_input(conn, buffer_bytes(&caller->input));
    caller_free(caller);
    return conn;
}

static void finish_handover(void *arg)
{
    struct caller *caller = arg;
    struct port *port = caller->port;
    port->handovers--;
    port->setup.on_link(port->setup.link_arg, conn_of(caller, port->setup.owner));
}

static void pass_on(struct caller *caller)
{
    struct port *port = caller->port;
    if (preamble_names(caller->input.data, &liveness_protocol)) {
        unlist(caller);
        port->setup.on_liveness(port->setup.liveness_arg, conn_of(caller, port->loop));
    } else if (port->handovers == HANDOVERS_MAX) {
        hang_up(caller, "too many connections are waiting");
    } else {
        unlist(caller);
        port->handovers++;
        socket_move(caller->socket, port->setup.owner);
        caller->handover = (struct task){.run = finish_handover, .arg = caller};
        thread_reply(port->setup.thread, &caller->handover);
    }
}

static void on_ready(void *arg, bool readable, bool writable)
{
    struct caller *caller = arg;
    struct error ignored;
    size_t done;
    (void)readable;
    (void)writable;
    uint8_t *place = buffer_reserve(&caller->input, READ_SIZE);
    if (socket_read(caller->socket, place, READ_SIZE, &done, &ignored) != 0) {
        hang_up(caller, NULL);
        return;
    }
    caller->input.size += done;
    if (caller->input.size >= PREAMBLE_SIZE)
        pass_on(caller);
}

static void on_connection(void *arg, struct socket *socket)
{
    struct port *port = arg;
    if (port->caller_count == CALLERS_MAX)
        hang_up(CONTAINER_OF(port->callers.next, struct caller, node), "too many connections are waiting");
    struct caller *caller = NEW(struct caller);
    caller->port = port;
    caller->socket = socket;
    list_append(&port->callers, &caller->node);
    port->caller_count++;
    socket_watch(socket, on_ready, caller);
    socket_want(socket, true, false);
}

int port_open(struct port **result, const struct port_setup *setup, const struct address *address,
              struct error *err)
{
    struct port *port = NEW(struct port);
    port->setup = *setup;
    port->loop = thread_loop(setup->thread);
    list_init(&port->callers);
    int rc = listener_open(&port->listener, port->loop, address, on_connection, port, err);
    if (rc != 0)
        free(port);
    else
        *result = port;
    return rc;
}

void port_tick(struct port *port, uint64_t elapsed_ms)
{
    LIST_FOR_EACH (node, &port->callers) {
        struct caller *caller = CONTAINER_OF(node, struct caller, node);
        caller->age_ms += elapsed_ms;
        if (caller->age_ms >= PREAMBLE_DEADLINE_MS)
            hang_up(caller, "it did not ask to follow");
    }
}

void port_close(struct port *port)
{
    if (port == NULL)
        return;
    listener_close(port->listener);
    LIST_FOR_EACH (node, &port->callers)
        hang_up(CONTAINER_OF(node, struct caller, node), NULL);
    free(port);
}
