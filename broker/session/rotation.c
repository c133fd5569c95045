/* Whose requests are taken when. A client's turn lasts for one share of work. One that asks for little has
 * its turn as soon as its input comes; busy ones wait in line, and are the first to be held when the broker
 * is congested. */
#include "broker/core/routing/routing.h"
#include "broker/core/stream/stream.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/work.h"
#include "broker/session/internal.h"
#include "broker/session/sending.h"

#define LARGE_INPUT_FROM (64 * KIB)

enum {
    LIGHT_SHARES_PER_S = 5, /* a client that keeps using more is busy; about a hundredth of the loop */
    LOAD_SHARES_MAX = 10,   /* so it is light again after two seconds at most */
    LIGHT_TURN_PARTS = 16,  /* of a share; one that takes more at once is busy too */
    /* How much routing a light client's message gets before it must wait in line: a part of a share, or just
     * enough for a few queues once light clients have had a whole share in this turn of the loop. */
    LIGHT_ROUTING_PARTS = 4,
    LIGHT_ROUTING_LEAST = 32,
    OWED_FROM = 2,
    /* Of the room for large input. A message that takes this much is copied so often on its way into the
     * checkpoint that the next such one is not read meanwhile. */
    HUGE_INPUT_PARTS = 2,
    /* For work that nobody has counted. */
    TURN_MS_MAX = 4,
    REQUESTS_PER_LOOK_AT_CLOCK = 64,
    LOOKS_AT_ROOM = 32, /* in a share */
};

void client_resume(void *arg)
{
    struct client *client = arg;
    list_remove(&client->input.waiting);
    conn_resume(client->conn);
}

static bool holds_all(const struct host *host)
{
    return host->is_draining || host->config.is_full(host->config.arg);
}

/* Many light clients can keep a broker congested, and must not shut out the busy ones for good. So those get
 * about as much as the light ones together. */
static bool holds_busy(const struct client *client)
{
    const struct host *host = client->host;
    const struct rotation *rotation = &host->rotation;
    bool is_owed = rotation->light_work >= OWED_FROM * MAXIMUM(client->input.longest_turn, rotation->share);
    return is_owed ? holds_all(host) : host->is_draining || host->config.is_congested(host->config.arg);
}

/* The slave takes the same long step, so the rest lasts until what has come in during it is committed. */
static bool is_resting(const struct host *host)
{
    return host->rotation.is_resting || host->commit < host->rotation.rest_barrier;
}

/* One at a time, because each may fill the room that there is. */
static void call_next(void *arg)
{
    struct host *host = arg;
    struct rotation *rotation = &host->rotation;
    struct client *next = LIST_FIRST(struct client, &rotation->line, input.waiting);
    struct client *held = LIST_FIRST(struct client, &rotation->held, input.waiting);
    if (held != NULL && (next == NULL || held->input.ticket < next->input.ticket) && !holds_busy(held))
        next = held;
    if (next == NULL || is_resting(host))
        return;
    next->input.is_called = true;
    client_resume(next);
    loop_defer(host->loop, &rotation->call_next);
}

static void end_rest(void *arg)
{
    struct host *host = arg;
    host->rotation.is_resting = false;
    host->rotation.rest_barrier = host->core != NULL ? core_patient_barrier(host->core) : 0;
    loop_defer(host->loop, &host->rotation.call_next);
}

static void end_pauses(void *arg)
{
    struct host *host = arg;
    uint64_t now_ms = loop_now_ms(host->loop);
    LIST_FOR_ITEMS (struct client, client, &host->rotation.paced, input.waiting)
        if (now_ms >= client->input.paced_until_ms)
            client_resume(client);
    if (!list_is_empty(&host->rotation.paced))
        timer_start(host->rotation.pace, 1);
}

void rotation_init(struct host *host)
{
    struct rotation *rotation = &host->rotation;
    list_init(&rotation->waiting);
    list_init(&rotation->line);
    list_init(&rotation->held);
    rotation->call_next = (struct task){.run = call_next, .arg = host};
    list_init(&rotation->paced);
    rotation->pace = timer_new(host->loop, end_pauses, host);
    rotation->rest = timer_new(host->loop, end_rest, host);
}

void rotation_release(struct host *host)
{
    task_cancel(&host->rotation.call_next);
    timer_free(host->rotation.pace);
    timer_free(host->rotation.rest);
}

static int line_up(struct client *client, struct list *line)
{
    struct host *host = client->host;
    client->input.ticket = ++host->rotation.last_ticket;
    list_move_to_end(line, &client->input.waiting);
    loop_defer(host->loop, &host->rotation.call_next);
    return ERR_BUSY;
}

static int wait_for(struct client *client, enum wait_reason wait)
{
    client->input.wait = wait;
    list_append(&client->host->rotation.waiting, &client->input.waiting);
    return ERR_BUSY;
}

static bool is_busy(const struct client *client)
{
    return client->input.load > client->host->rotation.share;
}

static void make_busy(struct client *client)
{
    client->input.load = MAXIMUM(client->input.load, client->host->rotation.share + 1);
}

static uint64_t work_of_turn(const struct host *host)
{
    return core_work(host->core) - host->rotation.began_work;
}

static void begin_turn(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    rotation->current = client;
    rotation->share = core_work_share(host->core);
    rotation->began_work = core_work(host->core);
    rotation->began_ms = loop_now_ms(host->loop);
    rotation->requests = 0;
    rotation->room_until_work = 0;
}

static void end_turn(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    client->input.is_called = false;
    if (rotation->current != client)
        return;
    rotation->current = NULL;
    uint64_t work = work_of_turn(host);
    client->input.longest_turn = is_busy(client) ? MAXIMUM(client->input.longest_turn, work) : work;
    rotation->light_work += is_busy(client) ? 0 : work;
    rotation->burst_work += is_busy(client) ? 0 : work;
    client->input.load = MINIMUM(client->input.load + work, LOAD_SHARES_MAX * rotation->share);
    if (work_rest_ms(work) == 0)
        return;
    rotation->is_resting = true;
    timer_start(rotation->rest, work_rest_ms(work));
}

static bool must_line_up(const struct client *client)
{
    const struct host *host = client->host;
    return is_busy(client) && !client->input.is_called &&
           (is_resting(host) || !list_is_empty(&host->rotation.line));
}

static bool turn_is_over(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    if (++rotation->requests % REQUESTS_PER_LOOK_AT_CLOCK == 0 &&
        loop_now_ms(host->loop) - rotation->began_ms >= TURN_MS_MAX)
        core_charge(host->core, rotation->share);
    uint64_t work = work_of_turn(host);
    if (work > rotation->share / LIGHT_TURN_PARTS)
        make_busy(client);
    return work >= rotation->share || must_line_up(client);
}

int client_check_request(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    if (rotation->current == client)
        verdicts_clear(&client->input.verdicts); /* the request before this one is done with */
    if (client->session.is_admitted && host->is_draining)
        return wait_for(client, WAIT_ROOM_FOR_MESSAGES);
    /* Once the output ends, answers are dropped, and no reading of them would ever resume it. */
    if (client->output.answer_count >= ANSWERS_MAX && !client->output.is_ending)
        return ERR_BUSY;
    if (!client->session.is_admitted)
        return 0;
    if (rotation->current == client ? turn_is_over(client) : must_line_up(client))
        return line_up(client, &rotation->line);
    if (rotation->current != client)
        begin_turn(client);
    core_charge(host->core, 1);
    return 0;
}

static bool is_huge(const struct host *host, size_t size)
{
    return size >= host->config.output_bytes / HUGE_INPUT_PARTS;
}

static void release_large_input(struct client *client)
{
    client->host->large_input_bytes -= client->input.large_bytes;
    client->input.large_bytes = 0;
    client->input.large_ms = 0;
}

/* A message that goes through the checkpoint costs twice as much as one that is consumed at once. So a
 * producer that is a little faster than its consumers gains by waiting for them: a millisecond for each step
 * of their lag, after each share. Slow ones cannot hold it, since their backlog soon passes the last step. */
static int wait_for_consumers(struct client *client)
{
    struct rotation *rotation = &client->host->rotation;
    client->input.lagging_work = 0;
    client->input.paced_until_ms = loop_now_ms(client->host->loop) + client->input.lag;
    if (list_is_empty(&rotation->paced))
        timer_start(rotation->pace, 1);
    list_move_to_end(&rotation->paced, &client->input.waiting);
    return ERR_BUSY;
}

static bool must_be_held(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    if (core_work(host->core) < rotation->room_until_work && client->input.large_bytes == 0)
        return false;
    if (holds_busy(client) || (!client->input.is_called && !list_is_empty(&rotation->held)))
        return true;
    rotation->room_until_work = core_work(host->core) + rotation->share / LOOKS_AT_ROOM;
    return false;
}

int client_check_send(struct client *client, bool is_to_stream)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    if (client_lingers(client))
        return host->salvage.waiting_bytes < host->config.salvage_bytes ? 0 : client_wait(client);
    bool asks_much = is_busy(client) || work_to_copy(client->input.large_bytes) > rotation->share;
    if (is_to_stream && streams_are_behind(host->core->streams))
        return client_wait(client);
    if (client->input.lagging_work >= rotation->share && client->session.consumer_count == 0)
        return wait_for_consumers(client);
    if (asks_much && must_be_held(client))
        return line_up(client, &rotation->held);
    if (!asks_much && holds_all(host))
        return wait_for(client, WAIT_ROOM_FOR_MESSAGES);
    rotation->light_work = asks_much ? 0 : rotation->light_work;
    if (is_huge(host, client->input.large_bytes))
        rotation->huge_position = core_patient_barrier(host->core) + 1;
    release_large_input(client);
    client->output.owed_commit = client->output.owes_commit;
    client->output.owes_commit = true;
    return 0;
}

static int route_in_turn(struct client *client, struct send *send, struct error *err)
{
    struct rotation *rotation = &client->host->rotation;
    uint64_t part = rotation->burst_work < rotation->share ? rotation->share / LIGHT_ROUTING_PARTS : 0;
    send->work_max = is_busy(client) || client->input.is_called ? 0 : LIGHT_ROUTING_LEAST + part;
    send->verdicts = &client->input.verdicts;
    send->lag = &client->input.lag;
    uint64_t before = core_work(client->host->core);
    int rc = session_send(&client->session, send, err);
    client->input.lagging_work =
        client->input.lag > 0 ? client->input.lagging_work + core_work(client->host->core) - before : 0;
    if (rc == ERR_UNFINISHED) {
        make_busy(client);
        line_up(client, &rotation->line);
    } else if (rc != ERR_BUSY) {
        verdicts_clear(&client->input.verdicts);
    }
    return rc;
}

int client_send(struct client *client, struct send *send, struct error *err)
{
    const struct client_ops *ops = client->ops;
    bool may_overfill = send->may_overfill;
    send->may_overfill = false;
    if (client_lingers(client))
        return session_send(&client->session, send, err);
    int rc = route_in_turn(client, send, err);
    bool would_wait = rc == ERR_BUSY
                          ? ops->waits_for_full_queue
                          : rc == ERR_NO_SPACE && ops->waits_for_full_disk && send->transaction == NULL;
    bool overfills = rc == ERR_BUSY && may_overfill;
    bool waits = would_wait && !overfills && client->session.consumer_count == 0;
    if ((waits || overfills) && ops->on_wait != NULL)
        ops->on_wait(client, err->text);
    if (waits)
        return client_wait(client);
    send->may_overfill = overfills;
    rc = overfills ? route_in_turn(client, send, err) : rc;
    /* Another broker drops its copy at the confirm, whatever kind of message it is. */
    if (rc == 0 && (send->envelope.non_persistent || send->is_unconfirmed) && send->trail.sites == NULL)
        client->output.owes_commit = client->output.owed_commit;
    if (rc == ERR_BUSY && would_wait)
        error_prefix(err, "the message is refused, since its connection consumes and cannot be paused");
    if (rc == ERR_BUSY && send->transaction != NULL)
        transaction_doom(send->transaction, ERR_LIMIT, err);
    if (rc == ERR_BUSY)
        return ERR_LIMIT;
    return rc == ERR_UNFINISHED ? ERR_BUSY : rc;
}

bool client_awaits_room(struct client *client, struct destination destination)
{
    bool is_full = destination_is_full(session_core(&client->session)->router, destination);
    if (is_full)
        list_append(&client->host->awaiting_room, &client->awaiting_room);
    return is_full;
}

int client_wait(struct client *client)
{
    return wait_for(client, WAIT_ANY_PROGRESS);
}

static bool has_room_for_input(const struct host *host, size_t size)
{
    if (is_huge(host, size) && host->config.is_storing(host->config.arg, host->rotation.huge_position))
        return false;
    return host->large_input_bytes == 0 || host->large_input_bytes + size <= host->config.output_bytes;
}

void client_expect_input(struct client *client, size_t size)
{
    struct host *host = client->host;
    end_turn(client);
    if (!conn_is_paused(client->conn))
        verdicts_clear(&client->input.verdicts);
    if (conn_is_paused(client->conn) || size == client->input.large_bytes)
        return;
    release_large_input(client);
    if (size < LARGE_INPUT_FROM)
        return;
    if (has_room_for_input(host, size)) {
        client->input.large_bytes = size;
        host->large_input_bytes += size;
        return;
    }
    client->input.wanted_bytes = size;
    wait_for(client, WAIT_ROOM_FOR_INPUT);
    conn_pause(client->conn);
}

void rotation_leave(struct client *client)
{
    end_turn(client);
    verdicts_clear(&client->input.verdicts);
    release_large_input(client);
    list_remove(&client->input.waiting);
}

void rotation_advance(struct host *host)
{
    struct rotation *rotation = &host->rotation;
    rotation->burst_work = 0;
    bool has_rested = rotation->rest_barrier != 0 && host->commit >= rotation->rest_barrier;
    if (has_rested)
        rotation->rest_barrier = 0;
    if ((has_rested || !list_is_empty(&rotation->held)) && !list_is_linked(&rotation->call_next.node))
        call_next(host);
    bool holds_messages = !list_is_empty(&rotation->waiting) && holds_all(host);
    LIST_FOR_ITEMS (struct client, client, &rotation->waiting, input.waiting)
        if (client->input.wait == WAIT_ROOM_FOR_INPUT
                ? has_room_for_input(host, client->input.wanted_bytes)
                : client->input.wait == WAIT_ANY_PROGRESS || !holds_messages)
            client_resume(client);
}

void rotation_tick(struct client *client, uint64_t elapsed_ms)
{
    const struct rotation *rotation = &client->host->rotation;
    if (!list_is_linked(&client->input.waiting))
        client->input.load -=
            MINIMUM(client->input.load, 1 + rotation->share * LIGHT_SHARES_PER_S * elapsed_ms / 1000);
}
