/* One libtandemq client of the fault run. It plays a role until its standard input ends. */
#include "tests/cluster/recorder.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    GIVE_UP_MS = 120000, /* longer than the run waits for service, so that the run reports an outage */
    RECEIVE_WAIT_MS = 20,
    PAUSE_MAX_MS = 30,
    BURST_MAX = 12,
    STOCK_MESSAGES = 10000,
    BATCH_MAX = 8,
    PREFETCH = 32,
    LAG_MS = 3000,
    CATCH_UP_MAX = 1000,
    CATCH_UP_WAIT_MS = 200,
    ROUNDS_PER_SUBSCRIPTION = 100,
    SMALL_BODY_MAX = 400,
    LARGE_BODY_MAX = 100000,
    SMALL_BODIES_PER_LARGE = 300,
    DESTINATION_MAX = 128,
};

struct actor {
    const char *name;
    char **queues;
    unsigned seed;
    tq_client *client;
    tq_consumer *consumer; /* of the first queue, or NULL */
    tq_message *outgoing;
    uint64_t operations;
    uint64_t messages;
};

struct batch {
    tq_message *messages[BATCH_MAX];
    size_t count;
};

static unsigned below(struct actor *actor, unsigned bound)
{
    return (unsigned)rand_r(&actor->seed) % bound;
}

static bool input_ends_within(unsigned time_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, (int)time_ms) > 0;
}

static void pause_briefly(struct actor *actor)
{
    input_ends_within(below(actor, PAUSE_MAX_MS));
}

static const char *destination_of(const char *queue, char out[DESTINATION_MAX])
{
    snprintf(out, DESTINATION_MAX, "queue:%s", queue);
    return out;
}

static void prepare_send(struct actor *actor, uint64_t operation, const char *queue)
{
    unsigned size_max = below(actor, SMALL_BODIES_PER_LARGE) == 0 ? LARGE_BODY_MAX : SMALL_BODY_MAX;
    compose(actor->outgoing, actor->name, ++actor->messages, below(actor, size_max));
    record_send(operation, queue, actor->outgoing);
}

static tq_status send_one(struct actor *actor, uint64_t operation, const char *queue)
{
    char destination[DESTINATION_MAX];
    prepare_send(actor, operation, queue);
    return tq_send(actor->client, destination_of(queue, destination), actor->outgoing);
}

static void unsubscribe(struct actor *actor)
{
    require(tq_consumer_close(actor->consumer), "close the consumer");
    actor->consumer = NULL;
}

static void subscribe(struct actor *actor, size_t prefetch)
{
    char destination[DESTINATION_MAX];
    tq_consumer_options *options;
    require(tq_consumer_options_new(&options), "make options");
    require(tq_consumer_options_set_prefetch(options, prefetch), "set the prefetch");
    record_subscribe(actor->queues[0]);
    require(tq_consumer_open(actor->client, destination_of(actor->queues[0], destination), options,
                             &actor->consumer),
            "open a consumer");
    tq_consumer_options_free(options);
}

static tq_message *receive_one(struct actor *actor, int64_t timeout_ms)
{
    tq_message *message;
    tq_status status = tq_receive(actor->consumer, timeout_ms, &message);
    if (status == TQ_TIMEOUT)
        return NULL;
    require(status, "receive");
    record_receive(actor->queues[0], message);
    return message;
}

/* A fresh subscription now and then tells the checker that later deliveries were not lying in a buffer. */
static struct batch receive_some(struct actor *actor)
{
    struct batch batch = {0};
    if (below(actor, ROUNDS_PER_SUBSCRIPTION) == 0)
        unsubscribe(actor);
    if (actor->consumer == NULL)
        subscribe(actor, PREFETCH);
    for (size_t wanted = 1 + below(actor, BATCH_MAX); batch.count < wanted; batch.count++) {
        batch.messages[batch.count] = receive_one(actor, batch.count == 0 ? RECEIVE_WAIT_MS : 0);
        if (batch.messages[batch.count] == NULL)
            break;
    }
    return batch;
}

static void batch_release(struct batch *batch)
{
    while (batch->count > 0)
        tq_message_free(batch->messages[--batch->count]);
}

/* Returns whether the library took all of them. */
static bool acknowledge(struct actor *actor, uint64_t operation, const struct batch *batch)
{
    bool taken = true;
    for (size_t i = 0; i < batch->count; i++) {
        record_ack(operation, batch->messages[i]);
        taken &= tq_ack(actor->consumer, batch->messages[i]) == TQ_OK;
    }
    return taken;
}

/* A flush that fails does not say for which of the acknowledgements. */
static void acknowledge_durably(struct actor *actor, const struct batch *batch)
{
    uint64_t operation = ++actor->operations;
    bool taken = acknowledge(actor, operation, batch);
    bool flushed = tq_flush(actor->client) == TQ_OK;
    record_end(operation, taken && flushed ? TQ_OK : TQ_UNKNOWN);
}

static void settle(struct actor *actor, struct batch *batch)
{
    if (batch->count > 0 && below(actor, 20) == 0) {
        for (size_t i = 0; i < batch->count; i++)
            tq_requeue(actor->consumer, batch->messages[i]);
        tq_flush(actor->client);
    } else if (batch->count > 0) {
        acknowledge_durably(actor, batch);
    }
    batch_release(batch);
}

/* ---- Roles. Each is one round, and returns whether there is to be another. ---- */

static bool produce(struct actor *actor)
{
    uint64_t operation = ++actor->operations;
    record_end(operation, send_one(actor, operation, actor->queues[0]));
    pause_briefly(actor);
    return !input_ends_within(0);
}

static void on_outcome(void *operation, tq_status status)
{
    record_end(*(uint64_t *)operation, status);
    free(operation);
}

static void send_burst(struct actor *actor, unsigned count)
{
    char destination[DESTINATION_MAX];
    destination_of(actor->queues[0], destination);
    for (unsigned left = count; left > 0; left--) {
        uint64_t *operation = malloc(sizeof *operation);
        if (operation == NULL)
            abort();
        *operation = ++actor->operations;
        prepare_send(actor, *operation, actor->queues[0]);
        tq_status status = tq_send_async(actor->client, destination, actor->outgoing, on_outcome, operation);
        if (status != TQ_OK) {
            on_outcome(operation, status);
            tq_flush(actor->client); /* takes note of the refusal, so that later sends may go */
        }
    }
}

static bool pipeline(struct actor *actor)
{
    send_burst(actor, 1 + below(actor, BURST_MAX));
    pause_briefly(actor);
    return !input_ends_within(0);
}

/* Leaves a backlog of a few MiB in one round. */
static bool stock(struct actor *actor)
{
    send_burst(actor, STOCK_MESSAGES);
    return false;
}

static bool consume(struct actor *actor)
{
    struct batch batch = receive_some(actor);
    settle(actor, &batch);
    return !input_ends_within(0);
}

static int64_t age_ms(const tq_message *message)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 - (int64_t)tq_message_timestamp_ms(message);
}

/* Consumes without waiting for each acknowledgement, so that the backlog stays bounded on a busy machine. */
static void catch_up(struct actor *actor)
{
    uint64_t operation = 0;
    bool taken = true;
    bool is_behind = true;
    for (int i = 0; is_behind && i < CATCH_UP_MAX; i++) {
        struct batch one = {{receive_one(actor, CATCH_UP_WAIT_MS)}, 1};
        if (one.messages[0] == NULL)
            break;
        operation = operation != 0 ? operation : ++actor->operations;
        is_behind = age_ms(one.messages[0]) > LAG_MS;
        taken &= acknowledge(actor, operation, &one);
        batch_release(&one);
    }
    if (operation != 0)
        record_end(operation, tq_flush(actor->client) == TQ_OK && taken ? TQ_OK : TQ_UNKNOWN);
}

/* For senders that wait for no commit, and so do not slow down on a busy machine. */
static bool keep_up(struct actor *actor)
{
    bool goes_on = consume(actor);
    catch_up(actor);
    return goes_on;
}

/* Only a message that waits at the broker through a fault can show that the fault lost it. */
static bool lag(struct actor *actor)
{
    struct batch batch = receive_some(actor);
    int64_t early_ms = batch.count > 0 ? LAG_MS - age_ms(batch.messages[0]) : 0;
    if (early_ms > 0)
        input_ends_within((unsigned)early_ms);
    settle(actor, &batch);
    if (early_ms < -LAG_MS)
        catch_up(actor);
    return !input_ends_within(0);
}

static void run_transaction(struct actor *actor, const struct batch *batch)
{
    uint64_t operation = ++actor->operations;
    record_begin(operation);
    require(tq_begin(actor->client), "begin");
    /* A step that fails makes the commit fail. */
    for (size_t i = 0; i < batch->count; i++)
        send_one(actor, operation, actor->queues[1]);
    acknowledge(actor, operation, batch);
    if (below(actor, 4) == 0)
        pause_briefly(actor); /* so that faults also meet transactions that are half written */
    send_one(actor, operation, actor->queues[2]);
    if (below(actor, 10) == 0) {
        require(tq_rollback(actor->client), "roll back");
        record_end(operation, TQ_ROLLED_BACK);
    } else {
        record_end(operation, tq_commit(actor->client));
    }
}

static bool transact(struct actor *actor)
{
    struct batch batch = receive_some(actor);
    if (batch.count > 0)
        run_transaction(actor, &batch);
    batch_release(&batch);
    return !input_ends_within(0);
}

/* Empties the queue in one round. A marker sent behind its messages proves that there are no more. */
static bool drain(struct actor *actor)
{
    uint64_t operation = ++actor->operations;
    require(send_one(actor, operation, actor->queues[0]), "send the marker");
    record_end(operation, TQ_OK);
    subscribe(actor, 4096);
    operation = ++actor->operations;
    for (bool is_marker = false; !is_marker;) {
        tq_message *message = receive_one(actor, TQ_FOREVER);
        is_marker = strcmp(tq_message_body(message), tq_message_body(actor->outgoing)) == 0;
        record_ack(operation, message);
        require(tq_ack(actor->consumer, message), "acknowledge");
        tq_message_free(message);
    }
    require(tq_flush(actor->client), "flush");
    record_end(operation, TQ_OK);
    return false;
}

static const struct role {
    const char *name;
    int queue_count;
    bool (*round)(struct actor *actor);
} roles[] = {
    {"produce", 1, produce}, {"pipeline", 1, pipeline}, {"consume", 1, consume}, {"lag", 1, lag},
    {"keep-up", 1, keep_up}, {"transact", 3, transact}, {"drain", 1, drain},     {"stock", 1, stock},
};

static void play(const struct role *role, struct actor *actor, const char *nameservers)
{
    tq_options *options;
    require(tq_options_new(&options), "make options");
    require(tq_options_set_nameservers(options, nameservers), "set the name servers");
    require(tq_options_set_timeout_ms(options, GIVE_UP_MS), "set the time-out");
    require(tq_client_open(options, &actor->client), "connect");
    tq_options_free(options);
    require(tq_message_new(&actor->outgoing), "make a message");
    while (role->round(actor))
        continue;
    tq_flush(actor->client); /* the callbacks record the outcomes */
    require(tq_client_close(actor->client), "close");
    tq_message_free(actor->outgoing);
}

int main(int argc, char **argv)
{
    for (const struct role *role = roles; role < roles + sizeof roles / sizeof *roles; role++) {
        if (argc != 5 + role->queue_count || strcmp(argv[4], role->name) != 0)
            continue;
        struct actor actor = {
            .name = argv[1], .seed = (unsigned)strtoul(argv[2], NULL, 10), .queues = argv + 5};
        play(role, &actor, argv[3]);
        return EXIT_SUCCESS;
    }
    fputs("usage: workload-client NAME SEED NAMESERVERS produce|pipeline|stock|consume|keep-up|lag|drain "
          "QUEUE\n"
          "       workload-client NAME SEED NAMESERVERS transact FROM TO TO\n",
          stderr);
    return 2;
}
