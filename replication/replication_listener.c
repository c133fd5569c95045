#include "replication/replication_listener.h"

#include "common/memory.h"
#include "proto/frame.h"

#define READ_SIZE (16 * KIB)

enum {
    CALLERS_MAX = 16,   /* that have yet to send a preamble; past it the oldest is dropped */
    HANDOVERS_MAX = 64, /* that wait for the owner's loop; past it the newest is */
    PREAMBLE_DEADLINE_MS = 5000,
};

struct caller {
    struct list node; /* until its preamble has come */
    struct replication_listener *listener;
    struct socket *socket;
    struct buffer input;
    struct task handover;
    uint64_t age_ms;
};

static void unlist(struct caller *caller)
{
    list_remove(&caller->node);
    caller->listener->caller_count--;
}

static void caller_free(struct caller *caller)
{
    buffer_release(&caller->input);
    free(caller);
}

static void hang_up(struct caller *caller, const char *reason)
{
    struct replication_listener *listener = caller->listener;
    if (reason != NULL && log_limit_allows(&listener->complaints, loop_now_ms(listener->loop)))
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
    struct replication_listener *listener = caller->listener;
    listener->handovers--;
    bool is_gateway = preamble_names(caller->input.data, &gateway_protocol);
    listener->on_link(listener->link_arg, conn_of(caller, listener->owner), is_gateway);
}

static void pass_on(struct caller *caller)
{
    struct replication_listener *listener = caller->listener;
    if (preamble_names(caller->input.data, &liveness_protocol)) {
        unlist(caller);
        listener->on_liveness(listener->liveness_arg, conn_of(caller, listener->loop));
    } else if (listener->handovers == HANDOVERS_MAX) {
        hang_up(caller, "too many connections are waiting");
    } else {
        unlist(caller);
        listener->handovers++;
        socket_move(caller->socket, listener->owner);
        caller->handover = (struct task){.run = finish_handover, .arg = caller};
        thread_reply(listener->thread, &caller->handover);
    }
}

static void on_ready(void *arg, bool readable, bool writable)
{
    struct caller *caller = arg;
    size_t done;
    (void)readable;
    (void)writable;
    uint8_t *place = buffer_reserve(&caller->input, READ_SIZE);
    if (socket_read(caller->socket, place, READ_SIZE, &done, ERROR_IGNORED) != 0) {
        hang_up(caller, NULL);
        return;
    }
    caller->input.size += done;
    if (caller->input.size >= PREAMBLE_SIZE)
        pass_on(caller);
}

static void on_connection(void *arg, struct socket *socket)
{
    struct replication_listener *listener = arg;
    if (listener->caller_count == CALLERS_MAX)
        hang_up(CONTAINER_OF(listener->callers.next, struct caller, node),
                "too many connections are waiting");
    struct caller *caller = NEW(struct caller);
    caller->listener = listener;
    caller->socket = socket;
    list_append(&listener->callers, &caller->node);
    listener->caller_count++;
    socket_watch(socket, on_ready, caller);
    socket_want(socket, true, false);
}

int replication_listener_open(struct replication_listener *listener, const struct address *address,
                              struct error *err)
{
    listener->loop = thread_loop(listener->thread);
    list_init(&listener->callers);
    return listener_open(&listener->tcp, listener->loop, address, on_connection, listener, err);
}

void replication_listener_tick(struct replication_listener *listener, uint64_t elapsed_ms)
{
    LIST_FOR_ITEMS (struct caller, caller, &listener->callers, node) {
        caller->age_ms += elapsed_ms;
        if (caller->age_ms >= PREAMBLE_DEADLINE_MS)
            hang_up(caller, "it did not ask to follow");
    }
}

void replication_listener_close(struct replication_listener *listener)
{
    listener_close(listener->tcp);
    LIST_FOR_ITEMS (struct caller, each, &listener->callers, node)
        hang_up(each, NULL);
}
