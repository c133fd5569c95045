#include "client/library/connection/pool.h"
#include "common/clock.h"
#include "common/units.h"

#include <poll.h>
#include <stdlib.h>

#define WRITE_BATCH_SIZE (128 * KIB)

enum {
    OVERDUE_MS = 250, /* then another master is looked for, while the connection is kept */
    YOUNG_MS = 1000,
    RETRY_LEAST_MS = 5,
    RETRY_MOST_MS = 100,
};

static uint64_t now_of(const struct connection *connection)
{
    return connection->pool->now_ms;
}

struct connection *connection_open(struct connection_pool *pool, const char *group)
{
    struct error err = {"out of memory"};
    struct connection *connection = pool->count < GROUPS_MAX ? calloc(1, sizeof *connection) : NULL;
    if (connection == NULL ||
        search_init(&connection->search, &pool->options, pool->trust, group, &err) != 0) {
        status_format("%s", err.text);
        free(connection);
        return NULL;
    }
    connection->pool = pool;
    connection->index = pool->count;
    connection->max_message_size = MESSAGE_SIZE_CEILING;
    connection->opened_ms = connection->served_ms = now_of(connection);
    list_init(&connection->requests.pending);
    connection->requests.next = &connection->requests.pending;
    pool->at[pool->count++] = connection;
    return connection;
}

static bool is_silent(const struct connection *connection)
{
    return now_of(connection) - connection->heard_ms >= connection->heartbeat_ms + OVERDUE_MS;
}

bool connection_is_served(const struct connection *connection)
{
    return connection->state == CONNECTION_READY && !is_silent(connection);
}

bool connection_is_promising(const struct connection *connection)
{
    if (connection->is_welcomed)
        return connection_is_served(connection);
    return connection->group != NULL && connection->group->is_serving &&
           now_of(connection) - connection->opened_ms < YOUNG_MS;
}

bool connection_is_removed(const struct connection *connection)
{
    return connection->group != NULL && connection->group->is_removed && !connection_is_connected(connection);
}

bool connection_is_full(const struct connection *connection)
{
    const struct tq_options *options = &connection->pool->options;
    return connection->requests.send_count >= options->window ||
           connection->requests.send_bytes >= options->window_bytes;
}

static void set_state(struct connection *connection, enum connection_state state)
{
    connection->state = state;
    connection_pool_note_change(connection->pool);
}

static void disconnect(struct connection *connection)
{
    if (!connection_is_connected(connection))
        return;
    if (connection->state == CONNECTION_READY)
        request_queue_on_lost(connection);
    connection->pool->events.on_lost(connection->pool->events.arg, connection);
    frame_socket_close(&connection->socket);
    set_state(connection, CONNECTION_SEARCHING);
}

static void begin_outage(struct connection *connection, const struct outcome *failure)
{
    disconnect(connection);
    connection->outage = *failure;
    set_state(connection, CONNECTION_SEARCHING);
    request_queue_abandon(connection, failure);
}

void connection_give_up(struct connection *connection, const struct outcome *failure)
{
    begin_outage(connection, failure);
    search_stop(&connection->search);
}

void connection_name_group(const struct connection *connection, struct error *cause)
{
    if (connection->pool->only == NULL && connection->search.state.group[0] != '\0')
        error_prefix(cause, "group %s", connection->search.state.group);
}

static void time_out(struct connection *connection)
{
    char timeout[UNITS_TEXT_MAX];
    char address[ADDRESS_TEXT_MAX];
    struct outcome failure = {.status = TQ_UNAVAILABLE};
    units_format_duration(timeout, connection->pool->options.timeout_ms);
    if (connection_is_connected(connection)) {
        error_format(&failure.cause, "no answer from the master at %s for %s",
                     address_format(address, &connection->socket.address), timeout);
    } else {
        master_search_explain(&connection->search.state, &failure.cause);
        error_prefix(&failure.cause, "no master for %s", timeout);
    }
    connection_name_group(connection, &failure.cause);
    begin_outage(connection, &failure);
}

static int on_frame(struct connection *connection, const struct frame *frame, struct error *err)
{
    switch (frame->type) {
    case NATIVE__TYPE__CONFIRM:
        request_queue_on_confirm(connection, frame->header);
        return 0;
    case NATIVE__TYPE__REFUSE:
        return request_queue_on_refuse(connection, frame->header, err);
    case NATIVE__TYPE__DONE:
        return request_queue_on_done(connection, frame->header, err);
    case NATIVE__TYPE__PING:
        return 0;
    case NATIVE__TYPE__CLOSE:
        return error_set(err, ERR_IO, "%s", ((const Native__Close *)frame->header)->text);
    default:
        return connection->pool->events.on_frame(connection->pool->events.arg, connection, frame, err);
    }
}

/* Returns 0 once no whole frame is left; any error ends the connection. */
static int take_frames(struct connection *connection, struct error *err)
{
    for (;;) {
        struct frame frame;
        if (connection->state == CONNECTION_RESUMING && connection->resuming_count == 0)
            set_state(connection, CONNECTION_READY);
        int rc = frame_socket_next(&connection->socket, &frame, err);
        if (rc == ERR_BUSY)
            return 0;
        if (rc == 0)
            rc = on_frame(connection, &frame, err);
        if (rc != 0)
            return rc;
    }
}

static void lose_master(struct connection *connection, const struct error *cause)
{
    master_search_blame(&connection->search.state, &connection->socket.address, cause);
    disconnect(connection);
}

static void adopt_master(struct connection *connection, const struct search_find *find)
{
    const struct consumer_events *events = &connection->pool->events;
    struct error err;
    disconnect(connection);
    connection->socket = find->socket;
    connection->max_message_size = (size_t)MINIMUM(find->max_message_size, (uint64_t)MESSAGE_SIZE_CEILING);
    connection->pool->max_message_size = connection->max_message_size;
    connection->pool->is_welcomed = connection->is_welcomed = true;
    connection->heartbeat_ms = find->heartbeat_ms != 0 ? find->heartbeat_ms : HEARTBEAT_WANTED_MS;
    connection->heard_ms = connection->spoken_ms = now_of(connection);
    connection->bytes_read = connection->socket.bytes_read;
    if (connection->outage.status != TQ_OK)
        connection->served_ms = now_of(connection);
    connection->outage.status = TQ_OK;
    set_state(connection, CONNECTION_RESUMING);
    if (events->on_connected(events->arg, connection, &err) != 0 || take_frames(connection, &err) != 0)
        lose_master(connection, &err);
}

/* The longer the outage, the slower the attempts. */
uint64_t connection_retry_pause_ms(const struct connection *connection)
{
    uint64_t pause_ms = (now_of(connection) - connection->served_ms) / 8;
    return MINIMUM(MAXIMUM(pause_ms, (uint64_t)RETRY_LEAST_MS), (uint64_t)RETRY_MOST_MS);
}

static void look_for_master(struct connection *connection)
{
    struct search_find find;
    struct search_turn turn = {now_of(connection), connection_retry_pause_ms(connection), NULL};
    if (connection_is_connected(connection)) {
        turn.current = &connection->socket.address;
        turn.pause_ms = RETRY_MOST_MS;
    }
    switch (search_step(&connection->search, &turn, &find)) {
    case SEARCH_GOING:
        break;
    case SEARCH_FOUND:
        adopt_master(connection, &find);
        break;
    case SEARCH_FORGOTTEN:
        disconnect(connection);
        request_queue_on_forgotten(connection);
        break;
    case SEARCH_HOPELESS:
        connection_name_group(connection, &find.failure.cause);
        connection_pool_give_up(connection->pool, &find.failure);
        break;
    }
}

static void note_progress(struct connection *connection)
{
    if (connection_is_connected(connection) && connection->socket.bytes_read != connection->bytes_read) {
        if (connection_is_served(connection))
            connection->connected_ms += now_of(connection) - connection->heard_ms;
        connection->bytes_read = connection->socket.bytes_read;
        connection->heard_ms = now_of(connection);
    }
    if (connection->requests.progressed ||
        (connection_is_served(connection) && list_is_empty(&connection->requests.pending)))
        connection->served_ms = now_of(connection);
    connection->requests.progressed = false;
}

static void watch_master(struct connection *connection)
{
    if (connection_is_connected(connection) &&
        now_of(connection) - connection->heard_ms >=
            MAXIMUM((uint64_t)SILENCE_MAX_MS, 3 * connection->heartbeat_ms))
        lose_master(connection, &(struct error){"it fell silent"});
    if (!connection_is_connected(connection) || is_silent(connection) ||
        now_of(connection) - connection->served_ms >= OVERDUE_MS)
        look_for_master(connection);
    else
        search_stop(&connection->search);
    note_progress(connection);
    if (connection->outage.status != TQ_OK)
        request_queue_abandon(connection, &connection->outage);
    else if (now_of(connection) - connection->served_ms >= connection->pool->options.timeout_ms)
        time_out(connection);
}

static void let_go(struct connection *connection)
{
    struct outcome failure = {.status = TQ_UNAVAILABLE};
    error_format(&failure.cause, "group %s has been removed", connection->search.state.group);
    if (connection->search.state.is_active || connection->outage.status == TQ_OK ||
        !list_is_empty(&connection->requests.pending))
        connection_give_up(connection, &failure);
}

static void ping(struct frame_socket *socket)
{
    frame_socket_tell(socket, NATIVE__TYPE__PING, &(Native__Ping)NATIVE__PING__INIT);
}

static bool speak(struct connection *connection)
{
    struct frame_socket *socket = &connection->socket;
    if (socket->ready & POLLOUT)
        socket->congested = false;
    request_queue_write(connection);
    if (socket->bytes_written != connection->bytes_written) {
        connection->bytes_written = socket->bytes_written;
        connection->spoken_ms = now_of(connection);
        return true;
    }
    if (!socket->congested &&
        now_of(connection) - connection->spoken_ms + CONNECTION_TICK_MS > connection->heartbeat_ms) {
        ping(socket);
        connection->bytes_written = socket->bytes_written;
        connection->spoken_ms = now_of(connection);
    }
    return false;
}

bool connection_step(struct connection *connection)
{
    if (connection_is_connected(connection) &&
        (connection->read_rc != 0 || take_frames(connection, &connection->read_error) != 0))
        lose_master(connection, &connection->read_error);
    note_progress(connection);
    if (connection_is_removed(connection))
        let_go(connection);
    else
        watch_master(connection);
    if (connection->was_promising != connection_is_promising(connection))
        connection_pool_note_change(connection->pool);
    connection->was_promising = connection_is_promising(connection);
    return connection_is_connected(connection) && speak(connection);
}

void connection_push(struct connection *connection, bool urgent)
{
    struct connection_pool *pool = connection->pool;
    struct request_queue *requests = &connection->requests;
    if (connection->state != CONNECTION_READY || connection->socket.congested)
        return;
    if (urgent || requests->fresh_bytes >= WRITE_BATCH_SIZE)
        request_queue_write(connection);
    if (requests->next != &requests->pending && !pool->is_alert) {
        pool->is_alert = true;
        connection_pool_wake(pool);
    }
}

void connection_hurry(struct connection *connection)
{
    const struct request_queue *requests = &connection->requests;
    connection_push(connection, true);
    if (connection->state == CONNECTION_READY && !connection->socket.congested &&
        requests->next == &requests->pending && !list_is_empty(&requests->pending) &&
        request_of(requests->pending.prev)->type == NATIVE__TYPE__SETTLE)
        ping(&connection->socket);
}

tq_status connection_await(struct connection *connection, struct request *request)
{
    struct waiter waiter;
    waiter.done = false;
    request->waiter = &waiter;
    connection_push(connection, true);
    while (!waiter.done)
        monitor_wait(&connection->pool->monitor);
    return status_report(&waiter.outcome);
}

void connection_await_through(struct connection *connection, uint64_t number)
{
    connection_hurry(connection);
    while (connection_owes(connection, number)) {
        connection_push(connection, true);
        monitor_wait(&connection->pool->monitor);
    }
}

void connection_say_goodbye(struct connection *connection)
{
    ASSERT(list_is_empty(&connection->requests.pending));
    if (connection->state == CONNECTION_READY && !connection->requests.left_in_doubt)
        frame_socket_tell(&connection->socket, NATIVE__TYPE__GOODBYE,
                          &(Native__Goodbye)NATIVE__GOODBYE__INIT);
    else
        frame_socket_close(&connection->socket);
}

/* Closing a socket with unread input resets it, which could discard the Goodbye. */
void connection_close(struct connection *connection, uint64_t deadline_ms)
{
    struct frame_socket *socket = &connection->socket;
    struct frame frame;
    int rc = socket->state != FRAME_SOCKET_CLOSED ? ERR_BUSY : ERR_IO;
    for (uint64_t now_ms = clock_ms(); rc == ERR_BUSY && now_ms < deadline_ms; now_ms = clock_ms()) {
        frame_socket_poll(socket, (int)(deadline_ms - now_ms));
        for (rc = frame_socket_advance(socket, ERROR_IGNORED); rc == 0;)
            rc = frame_socket_next(socket, &frame, ERROR_IGNORED);
    }
    frame_socket_close(socket);
    search_stop(&connection->search);
    free(connection);
}
