/* Whose requests are taken when. A client's turn lasts for one share of work. One that asks for little has
 * its turn as soon as its input comes; busy ones wait in line, and are the first to be held when the broker
 * is congested. */
#include "broker/core/routing/routing.h"
#include "broker/core/stream/stream.h"
#include "broker/protocols/host_internal.h"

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
    REQUESTS_PER_LOOK_AT_CLOCK = 16,
};

void client_resume(struct client *client)
{
    list_remove(&client->waiting);
    conn_resume(client->conn);
}

static struct client *first_of(const struct list *list)
{
    return list_is_empty(list) ? NULL : CONTAINER_OF(list->next, struct client, waiting);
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
    bool is_owed = rotation->light_work >= OWED_FROM * MAXIMUM(client->longest_turn, rotation->share);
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
    struct client *next = first_of(&rotation->line);
    struct client *held = first_of(&rotation->held);
    if (held != NULL && (next == NULL || held->ticket < next->ticket) && !holds_busy(held))
        next = held;
    if (next == NULL || is_resting(host))
        return;
    next->is_called = true;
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

void rotation_init(struct host *host)
{
    struct rotation *rotation = &host->rotation;
    list_init(&rotation->waiting);
    list_init(&rotation->line);
    list_init(&rotation->held);
    rotation->call_next = (struct task){.run = call_next, .arg = host};
    rotation->rest = timer_new(host->loop, end_rest, host);
}

void rotation_release(struct host *host)
{
    task_cancel(&host->rotation.call_next);
    timer_free(host->rotation.rest);
}

static int line_up(struct client *client, struct list *line)
{
    struct host *host = client->host;
    client->ticket = ++host->rotation.last_ticket;
    list_move_to_end(line, &client->waiting);
    loop_defer(host->loop, &host->rotation.call_next);
    return ERR_BUSY;
}

static int wait_for(struct client *client, enum client_wait wait)
{
    client->wait = wait;
    list_append(&client->host->rotation.waiting, &client->waiting);
    return ERR_BUSY;
}

static bool is_busy(const struct client *client)
{
    return client->load > client->host->rotation.share;
}

static void make_busy(struct client *client)
{
    client->load = MAXIMUM(client->load, client->host->rotation.share + 1);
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
}

static void end_turn(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    client->is_called = false;
    if (rotation->current != client)
        return;
    rotation->current = NULL;
    uint64_t work = work_of_turn(host);
    client->longest_turn = is_busy(client) ? MAXIMUM(client->longest_turn, work) : work;
    rotation->light_work += is_busy(client) ? 0 : work;
    rotation->burst_work += is_busy(client) ? 0 : work;
    client->load = MINIMUM(client->load + work, LOAD_SHARES_MAX * rotation->share);
    if (work_rest_ms(work) == 0)
        return;
    rotation->is_resting = true;
    timer_start(rotation->rest, work_rest_ms(work));
}

static bool must_line_up(const struct client *client)
{
    const struct host *host = client->host;
    return is_busy(client) && !client->is_called &&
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
        verdicts_clear(&client->verdicts); /* the request before this one is done with */
    if (client->is_served && host->is_draining)
        return wait_for(client, WAIT_ROOM_FOR_MESSAGES);
    if (client->answer_count >= ANSWERS_MAX)
        return ERR_BUSY;
    if (!client->is_served)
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
    client->host->large_input_bytes -= client->large_input_bytes;
    client->large_input_bytes = 0;
    client->large_input_ms = 0;
}

int client_check_send(struct client *client)
{
    struct host *host = client->host;
    struct rotation *rotation = &host->rotation;
    bool asks_much = is_busy(client) || work_to_copy(client->large_input_bytes) > rotation->share;
    if (asks_much && (holds_busy(client) || (!client->is_called && !list_is_empty(&rotation->held))))
        return line_up(client, &rotation->held);
    if (!asks_much && holds_all(host))
        return wait_for(client, WAIT_ROOM_FOR_MESSAGES);
    rotation->light_work = asks_much ? 0 : rotation->light_work;
    if (is_huge(host, client->large_input_bytes))
        rotation->huge_position = core_patient_barrier(host->core) + 1;
    release_large_input(client);
    return 0;
}

int client_send(struct client *client, struct send *send, struct error *err)
{
    struct rotation *rotation = &client->host->rotation;
    uint64_t part = rotation->burst_work < rotation->share ? rotation->share / LIGHT_ROUTING_PARTS : 0;
    send->work_max = is_busy(client) || client->is_called ? 0 : LIGHT_ROUTING_LEAST + part;
    send->verdicts = &client->verdicts;
    int rc = router_send(client->host->core->router, send, err);
    if (rc == ERR_UNFINISHED) {
        make_busy(client);
        line_up(client, &rotation->line);
    } else if (rc != ERR_BUSY) {
        verdicts_clear(&client->verdicts);
    }
    return rc;
}

int client_check_stream_send(struct client *client)
{
    return streams_are_behind(client->host->core->streams) ? wait_for(client, WAIT_ANY_PROGRESS)
                                                           : client_check_send(client);
}

int client_wait_for_page(struct client *client)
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
        verdicts_clear(&client->verdicts);
    if (conn_is_paused(client->conn) || size == client->large_input_bytes)
        return;
    release_large_input(client);
    if (size < LARGE_INPUT_FROM)
        return;
    if (has_room_for_input(host, size)) {
        client->large_input_bytes = size;
        host->large_input_bytes += size;
        return;
    }
    client->wanted_input_bytes = size;
    wait_for(client, WAIT_ROOM_FOR_INPUT);
    conn_pause(client->conn);
}

void rotation_leave(struct client *client)
{
    end_turn(client);
    verdicts_clear(&client->verdicts);
    release_large_input(client);
    list_remove(&client->waiting);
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
    LIST_FOR_EACH (node, &rotation->waiting) {
        struct client *client = CONTAINER_OF(node, struct client, waiting);
        if (client->wait == WAIT_ROOM_FOR_INPUT ? has_room_for_input(host, client->wanted_input_bytes)
                                                : client->wait == WAIT_ANY_PROGRESS || !holds_messages)
            client_resume(client);
    }
}

void rotation_tick(struct client *client, uint64_t elapsed_ms)
{
    const struct rotation *rotation = &client->host->rotation;
    if (!list_is_linked(&client->waiting))
        client->load -= MINIMUM(client->load, 1 + rotation->share * LIGHT_SHARES_PER_S * elapsed_ms / 1000);
}
