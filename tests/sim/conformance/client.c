#include "tests/sim/conformance/client.h"

#include "common/text.h"
#include "tests/sim/cluster.h"

#include <stdio.h>

enum {
    PATIENCE = 20 * SECOND,
    BODY_MAX = 16,
};

static const struct driver *chosen_driver;
static unsigned client_count;

static struct loop *client_loop(void)
{
    return world.machines[CLIENT_MACHINE].loop;
}

static void do_nothing(void *arg)
{
    (void)arg;
}

/* A scenario runs outside any process, and the output goes out in the next turn of the clients' own. */
static void flush(void)
{
    world_schedule(0, client_loop(), do_nothing, NULL);
}

void sim_clients_start(const struct driver *driver)
{
    chosen_driver = driver;
    TEXT_COPY(world.machines[CLIENT_MACHINE].name, "clients");
    process_start(&world.machines[CLIENT_MACHINE], do_nothing, NULL);
}

void sim_client_write(struct sim_client *client, struct bytes data)
{
    put_bytes(chain_extend(conn_output(client->conn), data.size), data.data, data.size);
}

void sim_client_on_answer(struct sim_client *client, bool is_yes)
{
    REQUIRE(client->call == ANSWER_PENDING, "client %u gets an answer without a request", client->id);
    world_trace("client %u is told %s", client->id, is_yes ? "yes" : "no");
    client->call = is_yes ? ANSWER_YES : ANSWER_NO;
}

void sim_client_on_confirm(struct sim_client *client, uint64_t send, bool is_yes)
{
    REQUIRE(send >= 1 && send <= client->send_count && client->sends[send - 1].answer == ANSWER_PENDING,
            "client %u gets a confirm without a send", client->id);
    world_trace("message %u is %s", client->sends[send - 1].number, is_yes ? "confirmed" : "refused");
    client->sends[send - 1].answer = is_yes ? ANSWER_YES : ANSWER_NO;
}

void sim_client_on_delivery(struct sim_client *client, struct bytes body, struct sim_delivery delivery)
{
    char text[BODY_MAX] = "";
    REQUIRE(body.size < sizeof text && client->delivery_count < MESSAGES_MAX,
            "client %u gets what nobody sent", client->id);
    put_bytes((uint8_t *)text, body.data, body.size);
    delivery.number = (unsigned)strtoul(text, NULL, 10);
    uint8_t *token = world_allocate(delivery.token.size + 1, NULL);
    put_bytes(token, delivery.token.data, delivery.token.size);
    delivery.token.data = token;
    world_trace("client %u gets message %u%s", client->id, delivery.number,
                delivery.is_marked ? ", marked" : "");
    if (sim_client_find_delivery(client, delivery.number) == NULL)
        client->deliveries[client->delivery_count++] = delivery;
    else /* a failed commit may give back what it was to acknowledge */
        REQUIRE(client->is_transacted && delivery.is_marked, "message %u comes twice", delivery.number);
}

static size_t on_data(void *arg, struct bytes data)
{
    struct sim_client *client = arg;
    size_t used = 0;
    while (used < data.size) {
        size_t size = client->driver->read(client, (struct bytes){data.data + used, data.size - used});
        if (size == 0)
            break;
        client->frames_read++;
        used += size;
    }
    return used;
}

static void on_end(void *arg, const char *reason)
{
    struct sim_client *client = arg;
    world_trace("the connection of client %u ends: %s", client->id, reason);
    sim_client_close(client);
}

static struct sim_client *dial(const struct machine *broker, unsigned id, bool is_transacted)
{
    static const struct conn_handler handler = {.on_data = on_data, .on_end = on_end};
    const struct driver *driver = chosen_driver;
    struct address address = address_of(broker->name, driver->port);
    struct sim_client *client = WORLD_NEW(struct sim_client, NULL);
    client->driver = driver;
    client->state = world_allocate(driver->state_size, NULL);
    client->id = id;
    client->is_transacted = is_transacted;
    client->conn = conn_new(client_loop(), socket_connect(client_loop(), &address), &handler, client);
    world_trace("client %u calls %s", client->id, broker->name);
    driver->greet(client);
    flush();
    return client;
}

struct sim_client *sim_client_dial(const struct machine *broker, bool is_transacted)
{
    return dial(broker, ++client_count, is_transacted);
}

struct sim_client *sim_client_redial(const struct machine *broker, const struct sim_client *former)
{
    ASSERT(former->conn == NULL);
    return dial(broker, former->id, former->is_transacted);
}

void sim_client_close(struct sim_client *client)
{
    if (client->conn != NULL)
        conn_close(client->conn);
    client->conn = NULL;
}

static void begin_request(const struct sim_client *client)
{
    REQUIRE(client->conn != NULL, "the broker has hung up on client %u", client->id);
    flush();
}

static void begin_call(struct sim_client *client)
{
    ASSERT(client->call != ANSWER_PENDING);
    begin_request(client);
    client->call = ANSWER_PENDING;
}

void sim_client_send(struct sim_client *client, unsigned number)
{
    char body[BODY_MAX];
    ASSERT(client->send_count < MESSAGES_MAX);
    begin_request(client);
    snprintf(body, sizeof body, "%u", number);
    client->sends[client->send_count++].number = number;
    client->driver->send(client, bytes_of_text(body));
}

void sim_client_acknowledge(struct sim_client *client, unsigned number)
{
    const struct sim_delivery *delivery = sim_client_await_delivery(client, number);
    begin_call(client);
    client->driver->acknowledge(client, delivery);
}

void sim_client_commit(struct sim_client *client)
{
    begin_call(client);
    client->driver->commit(client);
}

const struct sim_delivery *sim_client_find_delivery(const struct sim_client *client, unsigned number)
{
    for (size_t i = 0; i < client->delivery_count; i++)
        if (client->deliveries[i].number == number)
            return &client->deliveries[i];
    return NULL;
}

static struct {
    const struct sim_client *client;
    const enum answer *answer; /* optional */
    unsigned delivery;         /* likewise */
} awaited;

static bool is_wait_over(void)
{
    return awaited.client->conn == NULL || (awaited.answer != NULL && *awaited.answer != ANSWER_PENDING) ||
           (awaited.delivery != 0 && sim_client_find_delivery(awaited.client, awaited.delivery) != NULL);
}

static bool await(const struct sim_client *client, const enum answer *answer, unsigned delivery)
{
    awaited.client = client;
    awaited.answer = answer;
    awaited.delivery = delivery;
    return world_run_until(is_wait_over, PATIENCE);
}

enum answer sim_client_await_answer(struct sim_client *client)
{
    REQUIRE(await(client, &client->call, 0), "client %u gets no answer", client->id);
    return client->call;
}

enum answer sim_client_await_confirm(struct sim_client *client)
{
    const enum answer *answer = &client->sends[client->send_count - 1].answer;
    REQUIRE(await(client, answer, 0), "client %u gets no confirm", client->id);
    return *answer;
}

const struct sim_delivery *sim_client_await_delivery(struct sim_client *client, unsigned number)
{
    await(client, NULL, number);
    const struct sim_delivery *delivery = sim_client_find_delivery(client, number);
    REQUIRE(delivery != NULL, "message %u does not reach client %u", number, client->id);
    return delivery;
}

void sim_client_await_end(struct sim_client *client)
{
    REQUIRE(await(client, NULL, 0), "the connection of client %u stays open", client->id);
}

struct sim_client *sim_client_connect(const struct machine *broker, bool is_transacted)
{
    struct sim_client *client = sim_client_dial(broker, is_transacted);
    REQUIRE(sim_client_await_answer(client) == ANSWER_YES, "client %u is not admitted", client->id);
    return client;
}

void sim_client_subscribe(struct sim_client *client)
{
    begin_call(client);
    client->driver->subscribe(client);
    REQUIRE(sim_client_await_answer(client) == ANSWER_YES, "client %u cannot subscribe", client->id);
}

void sim_client_store(struct sim_client *client, unsigned number)
{
    sim_client_send(client, number);
    REQUIRE(sim_client_await_confirm(client) == ANSWER_YES, "message %u is not confirmed", number);
}
