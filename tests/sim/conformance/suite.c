/* Each scenario runs against a pair, and judges only by what clients are told. The seed varies its timing. */
#include "tests/sim/conformance/suite.h"

#include "tests/sim/clients.h"
#include "tests/sim/conformance/client.h"

#include <stdio.h>

#define FOREVER UINT64_MAX
#define LONG_TIME (1000ULL * SECOND)

enum {
    STALL = 200 * MS, /* shorter than any time-out */
    SETTLE = 50 * MS, /* for what is under way to arrive and be committed */
    QUEUE_LIMIT = 3,
    LAST_MESSAGE = 999,
    LIST_MAX = 4 * MESSAGES_MAX + 1,
};

extern const struct driver amqp_driver, native_driver, openwire_driver, rocketmq_driver, stomp_driver;

const struct driver *const drivers[] = {&amqp_driver, &native_driver, &openwire_driver, &rocketmq_driver,
                                        &stomp_driver};
const size_t driver_count = COUNT_OF(drivers);

static const struct driver *driver;
static const char *when_full; /* the policy; NULL leaves the queue unbounded */
static struct server *master;
static struct server *slave;

void conformance_use(const struct driver *chosen)
{
    static const char *const stand_ins[FEATURE_COUNT] = {
        [FEATURE_QUEUES] = "queues; a stream stands in, and a full disk for a full queue",
        [FEATURE_REDELIVERY_MARK] = "mark on repeats; only their return is checked",
        [FEATURE_WAITING_SENDS] = "sends that wait for room; they must be refused",
        [FEATURE_FULL_TRANSACTIONS] =
            "transactions with acknowledgements or several sends; one send stands in",
    };
    driver = chosen;
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        if (driver->lacks[i])
            printf("%s has no %s\n", driver->name, stand_ins[i]);
}

/* The protocol's options get their defaults, and its port is opened. */
static void configure_protocol(struct broker_config *config)
{
    char port[8];
    size_t size = strlen(driver->name);
    snprintf(port, sizeof port, "%u", driver->port);
    for (size_t i = 0; i < broker_program.options.count; i++) {
        const struct option_spec *spec = &broker_program.options.specs[i];
        if (strncmp(spec->name, driver->name, size) == 0 && spec->preset != NULL)
            cluster_set_option(spec, config, strcmp(spec->name + size, "-port") == 0 ? port : spec->preset);
    }
}

static void configure(struct broker_config *config)
{
    char limit[8];
    snprintf(limit, sizeof limit, "%d", QUEUE_LIMIT);
    configure_protocol(config);
    config->client_timeout_ms = 60000; /* the drivers send no heartbeats */
    config->memory_limit = 16 * MIB;   /* so that it reads on while a disk stalls */
    config->disk_reserve = 2 * MIB;
    cluster_set_policy(config, "stream " DESTINATION, "keep-size", "0");
    if (when_full != NULL) {
        cluster_set_policy(config, "queue " DESTINATION, "max-messages", limit);
        cluster_set_policy(config, "queue " DESTINATION, "when-full", when_full);
    }
}

static void find_roles(void)
{
    await_sync();
    world_run_for(SETTLE + random_between(0, SETTLE));
    master = cluster_master();
    slave = cluster_slave();
}

static void begin(void)
{
    cluster.configure = configure;
    cluster_start(2, 3, 1);
    cluster.upgraded_at = 0;
    sim_clients_start(driver);
    find_roles();
}

static bool slave_serves(void)
{
    return server_is(slave, "degraded") || server_is(slave, "serving");
}

static void await_takeover(void)
{
    REQUIRE(world_run_until(slave_serves, 10 * SECOND), "the slave does not take over");
}

/* The master loses power, and comes back as the slave. */
static void fail_over(void)
{
    server_crash(master, true, FOREVER);
    await_takeover();
    server_revive(master);
    find_roles();
}

static struct sim_client *new_client(void)
{
    return sim_client_connect(master->machine, false);
}

static struct sim_client *new_consumer(void)
{
    struct sim_client *consumer = new_client();
    sim_client_subscribe(consumer);
    return consumer;
}

/* Stores the messages from 1 on. */
static struct sim_client *new_producer(unsigned count)
{
    struct sim_client *producer = new_client();
    for (unsigned number = 1; number <= count; number++)
        sim_client_store(producer, number);
    return producer;
}

static void consume(struct sim_client *consumer, unsigned number)
{
    sim_client_acknowledge(consumer, number);
    REQUIRE(sim_client_await_answer(consumer) == ANSWER_YES, "message %u cannot be acknowledged", number);
}

/* A consumer that has got all that the destination held, and then LAST_MESSAGE. There must be no other. */
static struct sim_client *read_all(void)
{
    struct sim_client *reader = new_consumer();
    sim_client_store(new_client(), LAST_MESSAGE);
    sim_client_await_delivery(reader, LAST_MESSAGE);
    return reader;
}

static void add_to_list(char list[LIST_MAX], unsigned number)
{
    size_t used = strlen(list);
    snprintf(list + used, LIST_MAX - used, used == 0 ? "%u" : " %u", number);
}

/* The numbers that the destination holds, like "1 2 3", until the next call. */
static const char *contents(void)
{
    static char list[LIST_MAX];
    const struct sim_client *reader = read_all();
    list[0] = '\0';
    for (size_t i = 0; i < reader->delivery_count; i++)
        if (reader->deliveries[i].number != LAST_MESSAGE)
            add_to_list(list, reader->deliveries[i].number);
    return list;
}

static void require_contents(const char *expected)
{
    const char *found = contents();
    REQUIRE(strcmp(found, expected) == 0, "the destination holds '%s', and not '%s'", found, expected);
}

static void leave(struct sim_client *client)
{
    sim_client_close(client);
    world_run_for(SETTLE);
}

static void stall_disk(const struct server *server)
{
    server->machine->disk_hung_until = world.now + STALL;
}

static bool is_short_of_space(void)
{
    return master->store->is_low_on_space;
}

static bool has_space(void)
{
    return !is_short_of_space();
}

static void set_disk_full(bool is_full)
{
    master->machine->disk_capacity = is_full ? disk_used_bytes(master->machine->disk) : 1024 * MIB;
    REQUIRE(world_run_until(is_full ? is_short_of_space : has_space, 10 * SECOND),
            "the master does not watch its disk");
    world_run_for(SETTLE);
}

/* Its state is outdated, so whatever it said could be false. It is idle, so only the fence holds it back,
 * unless a client's arrival is itself recorded. That of one which it knows already is not. */
static void deposed_master_tells_nothing(void)
{
    begin();
    struct sim_client *known = new_producer(1);
    leave(known);
    master->machine->frozen_until = world.now + LONG_TIME;
    cut_from_nameservers(master, LONG_TIME);
    cut_between(master, slave, LONG_TIME);
    await_takeover();
    sim_client_store(sim_client_connect(slave->machine, false), 2);

    master->machine->frozen_until = 0;
    struct sim_client *client = world.seed % 2 == 1 ? sim_client_redial(master->machine, known)
                                                    : sim_client_dial(master->machine, false);
    world_run_for(STALL);
    REQUIRE(client->conn != NULL && server_is(master, "serving"), "the old master knows too soon");
    if (client->frames_read == client->empty_frames)
        sim_client_await_end(client);
    REQUIRE(client->frames_read == client->empty_frames, "a deposed master has answered a client");
}

static void nothing_leaves_before_both_copies_have_it(void)
{
    begin();
    struct sim_client *producer = new_producer(1);
    struct sim_client *consumer = new_consumer();
    unsigned number = 1;
    FOR_BROKERS (server) {
        const char *name = server->machine->name;
        world_run_for(SETTLE);
        stall_disk(server);
        sim_client_send(producer, ++number);
        world_run_for(STALL - 1);
        REQUIRE(producer->sends[number - 1].answer == ANSWER_PENDING, "a confirm has left before %s has it",
                name);
        REQUIRE(sim_client_find_delivery(consumer, number) == NULL, "a delivery has left before %s has it",
                name);
        REQUIRE(sim_client_await_confirm(producer) == ANSWER_YES, "message %u is not confirmed", number);
        sim_client_await_delivery(consumer, number);

        stall_disk(server);
        sim_client_acknowledge(consumer, number - 1);
        world_run_for(STALL - 1);
        REQUIRE(consumer->call == ANSWER_PENDING, "an acknowledgement's answer has left before %s has it",
                name);
        REQUIRE(sim_client_await_answer(consumer) == ANSWER_YES, "an acknowledgement is refused");
    }
    fail_over();
    require_contents("3");
}

/* Sends some of the messages in every millisecond, so that they are at all stages of their way. */
static void send_run(struct sim_client *producer, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        sim_client_send(producer, (unsigned)producer->send_count + 1);
        world_run_for(random_between(0, 400));
    }
}

static void confirmed_survives_a_failover(void)
{
    begin();
    struct sim_client *producer = new_producer(1);
    send_run(producer, (unsigned)random_between(5, 40));
    fail_over();
    const struct sim_client *reader = read_all();
    size_t stored = reader->delivery_count - 1;
    for (size_t i = 0; i < stored; i++)
        REQUIRE(reader->deliveries[i].number == i + 1, "message %zu is lost or overtaken", i + 1);
    for (size_t i = stored; i < producer->send_count; i++)
        REQUIRE(producer->sends[i].answer == ANSWER_PENDING, "message %zu is answered, and lost", i + 1);
}

#define BEFORE_TRANSACTION "1 2 3"

static const char *after_transaction(void)
{
    return driver->lacks[FEATURE_FULL_TRANSACTIONS] ? "1 2 3 12" : "3 11 12";
}

/* All of it but the last send, of message 12. */
static struct sim_client *begin_transaction(void)
{
    begin();
    new_producer(3);
    struct sim_client *client = sim_client_connect(master->machine, true);
    if (driver->lacks[FEATURE_FULL_TRANSACTIONS])
        return client;
    sim_client_subscribe(client);
    consume(client, 1);
    sim_client_send(client, 11);
    consume(client, 2);
    return client;
}

static void open_transaction_leaves_nothing(void)
{
    struct sim_client *client = begin_transaction();
    sim_client_send(client, 12);
    world_run_for(SETTLE);
    if (one_in(2))
        fail_over();
    else
        leave(client);
    require_contents(BEFORE_TRANSACTION);
}

static void committed_transaction_survives_whole(void)
{
    struct sim_client *client = begin_transaction();
    sim_client_send(client, 12);
    world_run_for(SETTLE);
    stall_disk(slave);
    sim_client_commit(client);
    world_run_for(STALL - 1);
    REQUIRE(client->call == ANSWER_PENDING, "a commit's answer has left before %s has it",
            slave->machine->name);
    REQUIRE(sim_client_await_answer(client) == ANSWER_YES, "the commit is refused");
    fail_over();
    require_contents(after_transaction());
}

static void interrupted_commit_is_whole_or_nothing(void)
{
    struct sim_client *client = begin_transaction();
    sim_client_send(client, 12);
    sim_client_commit(client);
    world_run_for(random_between(0, 3 * MS));
    fail_over();
    const char *found = contents();
    REQUIRE(strcmp(found, after_transaction()) == 0 ||
                (client->call == ANSWER_PENDING && strcmp(found, BEFORE_TRANSACTION) == 0),
            "the transaction has left '%s'", found);
}

static void refused_commit_leaves_nothing(void)
{
    struct sim_client *client = begin_transaction();
    set_disk_full(true);
    sim_client_send(client, 12);
    sim_client_commit(client);
    REQUIRE(sim_client_await_answer(client) == ANSWER_NO, "a commit with a refused send is not refused");
    leave(client);
    set_disk_full(false);
    if (one_in(2))
        fail_over();
    require_contents(BEFORE_TRANSACTION);
}

static void repeats_are_marked(void)
{
    begin();
    struct sim_client *producer = new_producer(3);
    struct sim_client *consumer = new_consumer();
    sim_client_await_delivery(consumer, 3);
    /* The last delivery before the failure is caused by the subscription, or by a send. */
    bool goes_on = one_in(2);
    if (goes_on) {
        consume(consumer, 1);
        sim_client_send(producer, 4);
        sim_client_await_delivery(consumer, 4);
    }
    for (size_t i = 0; i < consumer->delivery_count; i++)
        REQUIRE(!consumer->deliveries[i].is_marked, "message %zu is marked at its first delivery", i + 1);
    fail_over();

    const struct sim_client *reader = read_all();
    REQUIRE(reader->delivery_count == 4, "%zu messages come again, and not 3", reader->delivery_count - 1);
    for (unsigned i = 0; i < 3; i++) {
        const struct sim_delivery *delivery = &reader->deliveries[i];
        REQUIRE(delivery->number == i + 1 + goes_on, "message %u is out of place", delivery->number);
        REQUIRE(delivery->is_marked || driver->lacks[FEATURE_REDELIVERY_MARK],
                "message %u comes again unmarked", delivery->number);
    }
    REQUIRE(!reader->deliveries[3].is_marked, "a message that was sent after the failover is marked");
}

static void overfill(const char *policy, bool waits)
{
    when_full = policy;
    begin();
    struct sim_client *producer = new_producer(QUEUE_LIMIT);
    if (driver->lacks[FEATURE_QUEUES])
        set_disk_full(true);
    sim_client_send(producer, 4);
    world_run_for(2 * SECOND);
    REQUIRE(producer->conn != NULL && producer->sends[3].answer == (waits ? ANSWER_PENDING : ANSWER_NO),
            "a send without room %s", waits ? "does not wait" : "is not refused");

    struct sim_client *consumer = new_consumer();
    for (unsigned number = 1; number <= QUEUE_LIMIT; number++)
        consume(consumer, number);
    if (driver->lacks[FEATURE_QUEUES])
        set_disk_full(false);
    if (waits)
        REQUIRE(sim_client_await_confirm(producer) == ANSWER_YES, "the send that has waited fails");
    sim_client_store(producer, 5);
    leave(consumer);
    require_contents(waits ? "4 5" : "5");
}

static void full_queue_holds_producers(void)
{
    overfill("hold", !driver->lacks[FEATURE_WAITING_SENDS]);
}

static void full_queue_refuses_producers(void)
{
    overfill("refuse", false);
}

static void hand_over_answers_what_it_has_taken(void)
{
    begin();
    const struct server *successor = slave;
    struct sim_client *producer = new_producer(2);
    struct sim_client *consumer = new_consumer();
    sim_client_await_delivery(consumer, 2);
    stall_disk(slave);
    sim_client_acknowledge(consumer, 1);
    send_run(producer, 10);
    size_t taken = producer->send_count;
    world_run_for(SETTLE);
    if (one_in(2))
        clients_command(master, NATIVE__COMMAND__ACTION__SWITCHOVER);
    else
        server_stop_cleanly(master);
    send_run(producer, 10);
    sim_client_await_end(producer);
    sim_client_await_end(consumer);
    await_takeover();
    find_roles();

    char confirmed[LIST_MAX] = "";
    REQUIRE(master == successor, "the roles have not changed");
    REQUIRE(consumer->call == ANSWER_YES, "an acknowledgement was taken, and is not answered");
    for (size_t i = 1; i < producer->send_count; i++) {
        if (producer->sends[i].answer == ANSWER_YES)
            add_to_list(confirmed, producer->sends[i].number);
        else
            REQUIRE(i >= taken, "message %zu was taken, and is not confirmed", i + 1);
    }
    require_contents(confirmed);
}

const struct scenario conformance_scenarios[] = {
    {"deposed-master-tells-nothing", deposed_master_tells_nothing},
    {"nothing-leaves-before-both-copies-have-it", nothing_leaves_before_both_copies_have_it},
    {"confirmed-survives-a-failover", confirmed_survives_a_failover},
    {"open-transaction-leaves-nothing", open_transaction_leaves_nothing},
    {"committed-transaction-survives-whole", committed_transaction_survives_whole},
    {"interrupted-commit-is-whole-or-nothing", interrupted_commit_is_whole_or_nothing},
    {"refused-commit-leaves-nothing", refused_commit_leaves_nothing},
    {"repeats-are-marked", repeats_are_marked},
    {"full-queue-holds-producers", full_queue_holds_producers},
    {"full-queue-refuses-producers", full_queue_refuses_producers},
    {"hand-over-answers-what-it-has-taken", hand_over_answers_what_it_has_taken},
};

const size_t conformance_scenario_count = COUNT_OF(conformance_scenarios);
