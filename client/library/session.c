#include "client/library/client.h"
#include "client/library/clock.h"
#include "client/library/consumer.h"
#include "client/library/thread.h"
#include "common/units.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define WRITE_BATCH_SIZE (128 * KIB)

enum {
    TICK_MS = 50,
    ALERT_MS = 1,
    CLOCK_STEP_MAX_MS = 500,
    OVERDUE_MS = 250, /* then another master is looked for, while the connection is kept */
    RETRY_LEAST_MS = 5,
    RETRY_MOST_MS = 100,
    GOODBYE_WAIT_MS = 250,
};

static bool is_connected(const tq_client *client)
{
    return client->state == CLIENT_RESUMING || client->state == CLIENT_READY;
}

static void set_state(tq_client *client, enum client_state state)
{
    client->state = state;
    client->has_news = true;
}

static void disconnect(tq_client *client)
{
    if (!is_connected(client))
        return;
    if (client->state == CLIENT_READY)
        outbox_on_lost(client);
    consumers_on_lost(client);
    wire_close(&client->wire);
    set_state(client, CLIENT_SEARCHING);
}

static void give_up(tq_client *client, const struct outcome *failure)
{
    disconnect(client);
    search_stop(&client->session.search);
    client->failure = *failure;
    set_state(client, CLIENT_FAILED);
    outbox_abandon(client, failure);
    consumers_on_failed(client);
}

static void give_up_at_deadline(tq_client *client)
{
    char timeout[UNITS_TEXT_MAX];
    char address[ADDRESS_TEXT_MAX];
    struct outcome failure = {.status = TQ_UNAVAILABLE};
    units_format_duration(timeout, client->options.timeout_ms);
    if (is_connected(client)) {
        error_format(&failure.cause, "no answer from the master at %s for %s",
                     address_format(address, &client->wire.address), timeout);
    } else {
        search_explain(&client->session.search, &failure.cause);
        error_prefix(&failure.cause, "no master for %s", timeout);
    }
    give_up(client, &failure);
}

static int on_frame(tq_client *client, const struct frame *frame, struct error *err)
{
    switch (frame->type) {
    case NATIVE__TYPE__DELIVER:
        return consumers_on_deliver(client, frame->header, frame->body, err);
    case NATIVE__TYPE__BROWSED:
        return consumers_on_browsed(client, frame->header, err);
    case NATIVE__TYPE__CONFIRM:
        outbox_on_confirm(client, frame->header);
        return 0;
    case NATIVE__TYPE__REFUSE:
        return outbox_on_refuse(client, frame->header, err);
    case NATIVE__TYPE__DONE:
        return outbox_on_done(client, frame->header, err);
    case NATIVE__TYPE__SUBSCRIBED:
        return client->state == CLIENT_RESUMING ? consumers_on_resumed(client, frame->header, err)
                                                : outbox_on_subscribed(client, frame->header, err);
    case NATIVE__TYPE__PING:
        return 0;
    case NATIVE__TYPE__CLOSE:
        return error_set(err, ERR_IO, "%s", ((const Native__Close *)frame->header)->text);
    default:
        return error_set(err, ERR_INVALID, "an unexpected frame of type %u", frame->type);
    }
}

/* Returns 0 once no whole frame is left; any error ends the connection. */
static int take_frames(tq_client *client, struct error *err)
{
    for (;;) {
        struct frame frame;
        if (client->state == CLIENT_RESUMING && client->resuming_count == 0)
            set_state(client, CLIENT_READY);
        int rc = wire_next(&client->wire, &frame, err);
        if (rc == ERR_BUSY)
            return 0;
        if (rc == 0)
            rc = on_frame(client, &frame, err);
        if (rc != 0)
            return rc;
    }
}

static void lose_master(tq_client *client, const struct error *cause)
{
    search_blame(&client->session.search, &client->wire.address, cause);
    disconnect(client);
}

static void adopt_master(tq_client *client, const struct search_find *find)
{
    struct session *session = &client->session;
    struct error err;
    disconnect(client);
    client->wire = find->wire;
    client->max_message_size = (size_t)MINIMUM(find->max_message_size, (uint64_t)MESSAGE_SIZE_CEILING);
    session->welcomes++;
    session->heartbeat_ms = find->heartbeat_ms != 0 ? find->heartbeat_ms : HEARTBEAT_WANTED_MS;
    session->heard_ms = session->spoken_ms = session->now_ms;
    session->bytes_read = client->wire.bytes_read;
    set_state(client, CLIENT_RESUMING);
    if (consumers_resume(client, &err) != 0 || take_frames(client, &err) != 0)
        lose_master(client, &err);
}

/* The longer the outage, the slower the attempts. */
static uint64_t retry_pause_ms(const struct session *session)
{
    uint64_t pause_ms = (session->now_ms - session->served_ms) / 8;
    return MINIMUM(MAXIMUM(pause_ms, (uint64_t)RETRY_LEAST_MS), (uint64_t)RETRY_MOST_MS);
}

static void look_for_master(tq_client *client)
{
    struct session *session = &client->session;
    struct search_find find;
    struct search_turn turn = {session->now_ms, retry_pause_ms(session), NULL};
    if (is_connected(client)) {
        turn.current = &client->wire.address;
        turn.pause_ms = RETRY_MOST_MS;
    }
    switch (search_step(&session->search, &turn, &find)) {
    case SEARCH_GOING:
        break;
    case SEARCH_FOUND:
        adopt_master(client, &find);
        break;
    case SEARCH_FORGOTTEN:
        disconnect(client);
        outbox_on_forgotten(client);
        break;
    case SEARCH_HOPELESS:
        give_up(client, &find.failure);
        break;
    }
}

static bool is_silent(const struct session *session)
{
    return session->now_ms - session->heard_ms >= session->heartbeat_ms + OVERDUE_MS;
}

static void note_progress(tq_client *client)
{
    struct session *session = &client->session;
    if (is_connected(client) && client->wire.bytes_read != session->bytes_read) {
        if (client->state == CLIENT_READY && !is_silent(session))
            session->connected_ms += session->now_ms - session->heard_ms;
        session->bytes_read = client->wire.bytes_read;
        session->heard_ms = session->now_ms;
    }
    bool owes_nothing = client->state == CLIENT_READY && list_is_empty(&client->outbox.pending);
    if (client->outbox.progressed || (owes_nothing && !is_silent(session)))
        session->served_ms = session->now_ms;
    client->outbox.progressed = false;
}

static void watch_master(tq_client *client)
{
    struct session *session = &client->session;
    if (is_connected(client) &&
        session->now_ms - session->heard_ms >= MAXIMUM((uint64_t)SILENCE_MAX_MS, 3 * session->heartbeat_ms))
        lose_master(client, &(struct error){"it fell silent"});
    uint64_t unserved_ms = session->now_ms - session->served_ms;
    if (!is_connected(client) || is_silent(session) || unserved_ms >= OVERDUE_MS)
        look_for_master(client);
    else
        search_stop(&session->search);
    note_progress(client);
    if (client->state != CLIENT_FAILED && session->now_ms - session->served_ms >= client->options.timeout_ms)
        give_up_at_deadline(client);
}

static void ping(struct wire *wire)
{
    struct error ignored; /* no single one is needed */
    wire_queue(wire, NATIVE__TYPE__PING, &(Native__Ping)NATIVE__PING__INIT, &ignored);
    wire_flush(wire);
}

/* True if anything was written since the last call, by any thread. */
static bool speak(tq_client *client)
{
    struct session *session = &client->session;
    struct wire *wire = &client->wire;
    if (wire->ready & POLLOUT)
        wire->congested = false;
    outbox_write(client);
    if (wire->bytes_written != session->bytes_written) {
        session->bytes_written = wire->bytes_written;
        session->spoken_ms = session->now_ms;
        return true;
    }
    if (!wire->congested && session->now_ms - session->spoken_ms + TICK_MS > session->heartbeat_ms) {
        ping(wire);
        pool_trim(client->send_pool); /* an idle client keeps no spare memory */
        pool_trim(client->delivery_pool);
        session->bytes_written = wire->bytes_written;
        session->spoken_ms = session->now_ms;
    }
    return false;
}

static void run_callbacks(tq_client *client)
{
    struct outbox *outbox = &client->outbox;
    while (!list_is_empty(&outbox->finished)) {
        struct list due;
        uint64_t due_count = outbox->callbacks_due;
        list_insert_before(&outbox->finished, &due);
        list_remove(&outbox->finished);
        list_init(&outbox->finished);
        pthread_mutex_unlock(&client->lock);
        LIST_FOR_EACH (node, &due) {
            struct request *request = request_of(node);
            tq_status status = request->send.status;
            if (status != TQ_OK)
                status_format("%s",
                              request->send.cause != NULL ? request->send.cause : tq_status_text(status));
            request->send.on_outcome(request->send.arg, status);
            free(request->send.cause);
            pool_give(request);
        }
        client_lock(client);
        outbox->callbacks_run = due_count;
        client->has_news = true;
    }
}

/* Releases the lock to wait and to read. Returns the result of reading the master's wire. */
static int wait_and_read(tq_client *client, struct error *err)
{
    struct session *session = &client->session;
    struct wire *wires[1 + SEARCH_WIRES_MAX] = {&client->wire};
    short interests[1 + SEARCH_WIRES_MAX];
    size_t count = 1 + search_wires(&session->search, wires + 1);
    for (size_t i = 0; i < count; i++)
        interests[i] = wire_interest(wires[i]);
    uint64_t timeout_ms = session->alert ? ALERT_MS : TICK_MS;
    if (!is_connected(client))
        timeout_ms = MINIMUM(timeout_ms, retry_pause_ms(session));
    client_unlock(client);
    if (wire_poll(wires, interests, count, session->wake, (int)timeout_ms))
        eventfd_read(session->wake, &(eventfd_t){0});
    int rc = wire_read(&client->wire, err);
    client_lock(client);
    uint64_t real_ms = clock_ms();
    session->now_ms += MINIMUM(real_ms - session->real_ms, (uint64_t)CLOCK_STEP_MAX_MS);
    session->real_ms = real_ms;
    return rc;
}

static void *run(void *arg)
{
    tq_client *client = arg;
    struct session *session = &client->session;
    client_lock(client);
    look_for_master(client);
    while (!session->stopping && client->state != CLIENT_FAILED) {
        struct error err;
        int rc = wait_and_read(client, &err);
        if (is_connected(client) && (rc != 0 || take_frames(client, &err) != 0))
            lose_master(client, &err);
        note_progress(client);
        if (session->abandoned)
            give_up(client, &(struct outcome){TQ_UNAVAILABLE, {"the time to stop has run out"}});
        else
            watch_master(client);
        session->alert = is_connected(client) && speak(client);
        run_callbacks(client);
    }
    client_unlock(client);
    return NULL;
}

tq_status session_start(tq_client *client)
{
    struct session *session = &client->session;
    struct error err;
    int rc = search_init(&session->search, &client->options, &err);
    if (rc != 0) {
        search_release(&session->search);
        return status_set(rc == ERR_INVALID ? TQ_INVALID : TQ_FAILED, "%s", err.text);
    }
    session->real_ms = session->now_ms = session->served_ms = clock_ms();
    session->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (session->wake >= 0 && (errno = thread_start(&session->thread, run, client)) == 0)
        return TQ_OK;
    error_from_errno(&err, "cannot start the client's thread");
    if (session->wake >= 0)
        close(session->wake);
    search_release(&session->search);
    return status_set(TQ_NO_MEMORY, "%s", err.text);
}

void session_push(tq_client *client, bool urgent)
{
    struct session *session = &client->session;
    struct outbox *outbox = &client->outbox;
    if (client->state != CLIENT_READY || client->wire.congested)
        return;
    if (urgent || outbox->fresh_bytes >= WRITE_BATCH_SIZE)
        outbox_write(client);
    if (outbox->next != &outbox->pending && !session->alert) {
        session->alert = true;
        eventfd_write(session->wake, 1);
    }
}

void session_hurry(tq_client *client)
{
    const struct outbox *outbox = &client->outbox;
    session_push(client, true);
    if (client->state == CLIENT_READY && !client->wire.congested && outbox->next == &outbox->pending &&
        !list_is_empty(&outbox->pending) && request_of(outbox->pending.prev)->type == NATIVE__TYPE__SETTLE)
        ping(&client->wire);
}

void session_abandon(tq_client *client)
{
    client_lock(client);
    client->session.abandoned = true;
    client_unlock(client);
    eventfd_write(client->session.wake, 1);
}

/* Closing a socket with unread input resets it, which could discard the Goodbye; so wait for the hang-up. */
static void say_goodbye(struct wire *wire)
{
    struct error err;
    struct frame frame;
    uint64_t deadline_ms = clock_ms() + GOODBYE_WAIT_MS;
    int rc = wire_queue(wire, NATIVE__TYPE__GOODBYE, &(Native__Goodbye)NATIVE__GOODBYE__INIT, &err);
    wire_flush(wire);
    for (uint64_t now_ms = clock_ms(); rc == 0 && now_ms < deadline_ms; now_ms = clock_ms()) {
        wire_poll(&wire, &(short){wire_interest(wire)}, 1, -1, (int)(deadline_ms - now_ms));
        rc = wire_advance(wire, &err);
        while (rc == 0)
            rc = wire_next(wire, &frame, &err);
        rc = rc == ERR_BUSY ? 0 : rc;
    }
}

void session_stop(tq_client *client)
{
    struct session *session = &client->session;
    client_lock(client);
    session->stopping = true;
    client_unlock(client);
    eventfd_write(session->wake, 1);
    pthread_join(session->thread, NULL);
    ASSERT(list_is_empty(&client->outbox.pending));
    if (client->state == CLIENT_READY && !client->outbox.left_in_doubt)
        say_goodbye(&client->wire);
    wire_close(&client->wire);
    search_release(&session->search);
    close(session->wake);
}
