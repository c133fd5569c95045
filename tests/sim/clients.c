#include "tests/sim/clients.h"

#include "tests/sim/ledger.h"

#include <inttypes.h>

enum {
    CLIENTS_MAX = 4,
    WINDOW = 16,
    ITEMS_MAX = 64,
    PATIENCE = 800 * MS,
    PING_EVERY = 250 * MS,
    QUEUE_SUBSCRIPTION = 1,
    TOPIC_SUBSCRIPTION = 2,
};

struct sent_item {
    uint32_t number;
    uint64_t key;     /* a send's sequence, or a delivery's id */
    uint64_t request; /* of its acknowledgement, once that is sent */
};

struct items {
    struct sent_item at[ITEMS_MAX];
    size_t count;
};

struct client {
    unsigned index;
    unsigned queue; /* that it consumes */
    struct channel *channel;
    size_t target;
    uint64_t epoch; /* 0 until it is welcomed on this connection */
    uint64_t newest_epoch;
    bool is_subscribed;
    uint64_t heard_at;
    uint64_t pinged_at;
    uint64_t sequence;
    uint64_t request;
    uint64_t refused;
    uint64_t newest_unmarked;
    struct items unconfirmed;
    struct items held;
    /* The open transaction. */
    struct items staged;
    struct items consumed;
    uint64_t commit_sequence; /* once the Commit is sent */
    uint64_t commit_request;
};

struct client_habits habits;
static struct client clients[CLIENTS_MAX];
static size_t client_count;
static size_t disk_refusals;
static char *const queue_names[] = {"left", "Consumer.A.VirtualTopic.right"};
static char topic_name[] = "VirtualTopic.right";

/* Detours that change nothing that the ledger sees. */
static struct {
    bool selects;     /* with a selector that matches all */
    bool expires;     /* long after the run */
    bool fans_out;    /* the second queue is fed through its topic, which each client also subscribes to */
    bool may_fan_out; /* that queue exists */
} detours;

static struct loop *client_loop(void)
{
    return world.machines[CLIENT_MACHINE].loop;
}

static struct sent_item take(struct items *items, size_t index)
{
    struct sent_item item = items->at[index];
    memmove(&items->at[index], &items->at[index + 1], (--items->count - index) * sizeof item);
    return item;
}

static void add(struct items *items, struct sent_item item)
{
    ASSERT(items->count < ITEMS_MAX);
    items->at[items->count++] = item;
}

static struct moment now_for(const struct client *client)
{
    return (struct moment){client->epoch, network_read_stamp()};
}

static void end_transaction(struct client *client, bool committed)
{
    while (client->staged.count > 0)
        (committed ? ledger_on_stored : ledger_on_refused)(take(&client->staged, 0).number);
    while (client->consumed.count > 0) {
        uint32_t number = take(&client->consumed, 0).number;
        if (committed)
            ledger_on_ack_confirmed(number, now_for(client));
        else
            ledger_on_ack_failed(number);
    }
    client->commit_sequence = 0;
    client->commit_request = 0;
}

static void disconnect(struct client *client)
{
    channel_close(client->channel);
    client->channel = NULL;
    client->epoch = 0;
    client->is_subscribed = false;
    client->newest_unmarked = 0;
    if (client->commit_sequence == 0)
        end_transaction(client, false);
    /* Half the time it comes back as a client that has forgotten what it held. */
    if (one_in(2))
        client->held.count = 0;
}

static void write_send(struct client *client, struct sent_item item)
{
    Native__Send send = NATIVE__SEND__INIT;
    struct blob *payload = ledger_payload(item.number);
    send.sequence = item.key;
    send.transacted = item.key == 0;
    send.name = queue_names[ledger_queue(item.number)];
    if (detours.fans_out && detours.may_fan_out && ledger_queue(item.number) == 1) {
        send.kind = NATIVE__KIND__TOPIC;
        send.name = topic_name;
    }
    send.ttl_ms = detours.expires ? UINT64_C(1) << 40 : 0;
    send.non_persistent = !ledger_is_persistent(item.number);
    send.refused = client->refused;
    channel_send(client->channel, NATIVE__TYPE__SEND, &send, payload);
    blob_unref(payload);
}

static void settle(struct client *client, uint64_t id, uint64_t request, bool cumulative, bool requeue,
                   bool transacted)
{
    Native__Settle frame = NATIVE__SETTLE__INIT;
    frame.request = request;
    frame.subscription = QUEUE_SUBSCRIPTION;
    frame.n_ids = 1;
    frame.ids = &id;
    frame.cumulative = cumulative;
    frame.requeue = requeue;
    frame.transacted = transacted;
    channel_send(client->channel, NATIVE__TYPE__SETTLE, &frame, NULL);
}

static void subscribe_to_topic(struct client *client)
{
    Native__Subscribe subscribe = NATIVE__SUBSCRIBE__INIT;
    subscribe.subscription = TOPIC_SUBSCRIPTION;
    subscribe.kind = NATIVE__KIND__TOPIC;
    subscribe.name = topic_name;
    subscribe.prefetch = WINDOW;
    channel_send(client->channel, NATIVE__TYPE__SUBSCRIBE, &subscribe, NULL);
}

static void discard_copy(struct client *client, uint64_t id)
{
    Native__Settle frame = NATIVE__SETTLE__INIT;
    frame.subscription = TOPIC_SUBSCRIPTION;
    frame.n_ids = 1;
    frame.ids = &id;
    channel_send(client->channel, NATIVE__TYPE__SETTLE, &frame, NULL);
}

static void on_welcome(struct client *client, const Native__Welcome *welcome)
{
    REQUIRE(welcome->epoch >= client->newest_epoch,
            "a client is welcomed by a master older than its last one");
    client->newest_epoch = welcome->epoch;
    client->epoch = welcome->epoch;

    for (size_t i = 0; i < client->unconfirmed.count; i++)
        write_send(client, client->unconfirmed.at[i]);
    if (client->commit_sequence != 0) {
        Native__Resolve resolve = NATIVE__RESOLVE__INIT;
        resolve.request = client->commit_request;
        resolve.sequence = client->commit_sequence;
        channel_send(client->channel, NATIVE__TYPE__RESOLVE, &resolve, NULL);
    }
    if (detours.fans_out)
        subscribe_to_topic(client);
    uint64_t held[ITEMS_MAX];
    Native__Subscribe subscribe = NATIVE__SUBSCRIBE__INIT;
    subscribe.subscription = QUEUE_SUBSCRIPTION;
    subscribe.selector = detours.selects ? "JMSPriority = 4" : NULL;
    subscribe.name = queue_names[client->queue];
    subscribe.prefetch = (uint32_t)random_between(1, WINDOW);
    subscribe.held = held;
    for (; subscribe.n_held < client->held.count; subscribe.n_held++)
        held[subscribe.n_held] = client->held.at[subscribe.n_held].key;
    channel_send(client->channel, NATIVE__TYPE__SUBSCRIBE, &subscribe, NULL);
}

static uint32_t release(struct client *client, uint64_t id)
{
    for (size_t i = 0; i < client->held.count; i++)
        if (client->held.at[i].key == id)
            return take(&client->held, i).number;
    world_fail("the broker speaks of message id %" PRIu64 ", which the client did not name", id);
}

static void on_subscribed(struct client *client, const Native__Subscribed *answer)
{
    REQUIRE(answer->code == NATIVE__CODE__OK, "a subscription failed: %s", answer->text);
    if (answer->subscription == TOPIC_SUBSCRIPTION)
        return;
    detours.may_fan_out |= client->queue == 1;
    for (size_t i = 0; i < answer->n_gone; i++)
        ledger_on_gone(release(client, answer->gone[i]));
    for (size_t i = 0; i < answer->n_taken; i++)
        release(client, answer->taken[i]);
    for (struct sent_item *item = client->held.at; item < client->held.at + client->held.count; item++) {
        if (item->request != 0) {
            item->request = ++client->request;
            settle(client, item->key, item->request, false, false, false);
        }
    }
    client->is_subscribed = true;
}

static void on_deliver(struct client *client, const Native__Deliver *deliver, struct bytes payload)
{
    if (deliver->subscription == TOPIC_SUBSCRIPTION) {
        discard_copy(client, deliver->id);
        return;
    }
    uint32_t number =
        ledger_on_delivery(payload, client->queue, deliver->id, deliver->redelivered, now_for(client));
    REQUIRE(deliver->redelivered || deliver->id > client->newest_unmarked, "message %u was overtaken",
            number);
    client->newest_unmarked = deliver->redelivered ? client->newest_unmarked : deliver->id;
    add(&client->held, (struct sent_item){number, deliver->id, 0});
}

static void on_done(struct client *client, const Native__Done *done)
{
    if (done->request == client->commit_request) {
        end_transaction(client, done->code == NATIVE__CODE__OK);
        return;
    }
    REQUIRE(done->code == NATIVE__CODE__OK, "an acknowledgement failed: %s", done->text);
    for (size_t i = client->held.count; i > 0; i--)
        if (client->held.at[i - 1].request == done->request)
            ledger_on_ack_confirmed(take(&client->held, i - 1).number, now_for(client));
}

static void on_refuse(struct client *client, const Native__Refuse *refuse)
{
    REQUIRE(client->unconfirmed.count > 0 && client->unconfirmed.at[0].key == refuse->sequence,
            "a refusal is out of turn");
    REQUIRE(refuse->code == NATIVE__CODE__DISK_FULL || refuse->code == NATIVE__CODE__AFTER_REFUSAL,
            "a send was refused: %s", refuse->text);
    disk_refusals += refuse->code == NATIVE__CODE__DISK_FULL;
    client->refused = refuse->sequence;
    ledger_on_refused(take(&client->unconfirmed, 0).number);
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct client *client = arg;
    const Native__Confirm *confirm = frame->header;
    const Native__Close *close = frame->header;
    (void)err;
    bool awaits_answer =
        client->unconfirmed.count > 0 || client->commit_sequence != 0 || !client->is_subscribed;
    if (frame->type != NATIVE__TYPE__PING || !awaits_answer)
        client->heard_at = world.now;
    switch (frame->type) {
    case NATIVE__TYPE__WELCOME:
        on_welcome(client, frame->header);
        break;
    case NATIVE__TYPE__SUBSCRIBED:
        on_subscribed(client, frame->header);
        break;
    case NATIVE__TYPE__DELIVER:
        on_deliver(client, frame->header, frame->body);
        break;
    case NATIVE__TYPE__CONFIRM:
        while (client->unconfirmed.count > 0 && client->unconfirmed.at[0].key <= confirm->sequence)
            ledger_on_stored(take(&client->unconfirmed, 0).number);
        break;
    case NATIVE__TYPE__REFUSE:
        on_refuse(client, frame->header);
        break;
    case NATIVE__TYPE__DONE:
        on_done(client, frame->header);
        break;
    case NATIVE__TYPE__CLOSE:
        REQUIRE(close->code == NATIVE__CODE__UNAVAILABLE, "a client was closed: %s", close->text);
        disconnect(client);
        break;
    default:
        break;
    }
    return 0;
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    REQUIRE(!is_malformed, "a broker broke the protocol: %s", reason);
    disconnect(arg);
}

static struct channel *call(const struct server *broker, const struct channel_handler *handler, void *arg)
{
    struct address address = {.port = PORT_NATIVE};
    TEXT_COPY(address.host, broker->machine->name);
    return channel_new(client_loop(), socket_connect(client_loop(), &address), &native_protocol, handler,
                       arg);
}

struct channel *clients_greet(size_t *target, uint8_t id, bool resumes, const struct channel_handler *handler,
                              void *arg)
{
    Native__Hello hello = NATIVE__HELLO__INIT;
    hello.client_id = (ProtobufCBinaryData){1, &id};
    hello.resume = resumes;
    hello.heartbeat_ms = PING_EVERY / MS;
    *target = (*target + !one_in(4)) % cluster.broker_count;
    struct channel *channel = call(&cluster.servers[*target], handler, arg);
    channel_allow_body(channel, MIB);
    channel_send(channel, NATIVE__TYPE__HELLO, &hello, NULL);
    return channel;
}

static void connect_client(struct client *client)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    client->channel =
        clients_greet(&client->target, (uint8_t)client->index, client->newest_epoch != 0, &handler, client);
    client->heard_at = world.now;
}

static void send_some(struct client *client)
{
    for (uint64_t left = random_between(1, 6); left > 0 && client->unconfirmed.count < WINDOW; left--) {
        uint32_t number = ledger_add(2 * client->index, one_in(2), !one_in(10), false);
        add(&client->unconfirmed, (struct sent_item){number, ++client->sequence, 0});
        write_send(client, client->unconfirmed.at[client->unconfirmed.count - 1]);
    }
}

static void settle_some(struct client *client)
{
    size_t index = random_between(0, client->held.count - 1);
    struct sent_item *item = &client->held.at[index];
    if (item->request != 0)
        return;
    if (one_in(8)) {
        settle(client, take(&client->held, index).key, 0, false, true, false);
        return;
    }
    bool cumulative = !one_in(4);
    settle(client, item->key, ++client->request, cumulative, false, false);
    for (struct sent_item *each = cumulative ? client->held.at : item; each <= item; each++) {
        if (each->request == 0) {
            each->request = client->request;
            ledger_on_ack_sent(each->number);
        }
    }
}

static void finish_transaction(struct client *client)
{
    if (one_in(5)) {
        Native__Rollback rollback = NATIVE__ROLLBACK__INIT;
        channel_send(client->channel, NATIVE__TYPE__ROLLBACK, &rollback, NULL);
        end_transaction(client, false);
        return;
    }
    Native__Commit commit = NATIVE__COMMIT__INIT;
    commit.request = client->commit_request = ++client->request;
    commit.sequence = client->commit_sequence = ++client->sequence;
    channel_send(client->channel, NATIVE__TYPE__COMMIT, &commit, NULL);
    for (size_t i = 0; i < client->staged.count; i++)
        ledger_on_commit_sent(client->staged.at[i].number);
}

static void step_transaction(struct client *client)
{
    size_t steps = client->staged.count + client->consumed.count;
    if (steps > 0 && (steps >= WINDOW || one_in(3) || !habits.sends)) {
        finish_transaction(client);
        return;
    }
    for (unsigned queue = 0; habits.sends && queue < COUNT_OF(queue_names); queue++) {
        add(&client->staged, (struct sent_item){ledger_add(2 * client->index + 1, queue, true, true), 0, 0});
        write_send(client, client->staged.at[client->staged.count - 1]);
    }
    if (habits.sends && habits.consumes && client->held.count > 0 && client->held.at[0].request == 0) {
        struct sent_item item = take(&client->held, 0);
        settle(client, item.key, 0, false, false, true);
        ledger_on_ack_sent(item.number);
        add(&client->consumed, item);
    }
}

static void act(void *arg)
{
    struct client *client = arg;
    world_schedule(random_between(1, 2 * (client->is_subscribed ? habits.pause : 40 * MS)), client_loop(),
                   act, client);
    if (client->channel != NULL &&
        (world.now > client->heard_at + PATIENCE || (world.is_rough && one_in(200))))
        disconnect(client);
    if (client->channel == NULL)
        connect_client(client);
    if (!client->is_subscribed)
        return;
    if (world.now > client->pinged_at + PING_EVERY) {
        Native__Ping ping = NATIVE__PING__INIT;
        channel_send(client->channel, NATIVE__TYPE__PING, &ping, NULL);
        client->pinged_at = world.now;
    }
    if (habits.sends && one_in(2))
        send_some(client);
    if (client->commit_sequence == 0 && one_in(3))
        step_transaction(client);
    /* Unconfirmed acknowledgements take room too, so it stops before they can pile up. */
    if (habits.consumes && client->held.count > 0 && client->held.count <= ITEMS_MAX - 2 * WINDOW)
        settle_some(client);
}

static void clients_main(void *arg)
{
    (void)arg;
    for (unsigned i = 0; i < client_count; i++) {
        clients[i] = (struct client){.index = i, .queue = i % 2};
        act(&clients[i]);
    }
}

void clients_start(size_t count)
{
    ASSERT(count >= COUNT_OF(queue_names) && count <= CLIENTS_MAX);
    client_count = count;
    detours.selects = one_in(3);
    detours.expires = one_in(3);
    detours.fans_out = one_in(5);
    habits = (struct client_habits){.sends = true, .consumes = true, .pause = 40 * MS};
    TEXT_COPY(world.machines[CLIENT_MACHINE].name, "clients");
    process_start(&world.machines[CLIENT_MACHINE], clients_main, NULL);
}

bool clients_are_settled(void)
{
    for (const struct client *client = clients; client < clients + client_count; client++)
        if (!client->is_subscribed || client->commit_sequence != 0 ||
            client->unconfirmed.count + client->held.count + client->staged.count + client->consumed.count >
                0)
            return false;
    return true;
}

size_t clients_disk_refusals(void)
{
    return disk_refusals;
}

struct order {
    const struct server *broker;
    Native__Command__Action action;
    struct channel *channel;
};

static int on_order_done(void *arg, const struct frame *frame, struct error *err)
{
    (void)arg;
    (void)err;
    if (frame->type == NATIVE__TYPE__DONE)
        world_trace("the operator is told: %s", ((const Native__Done *)frame->header)->text);
    return 0;
}

static void on_order_end(void *arg, bool is_malformed, const char *reason)
{
    const struct order *order = arg;
    (void)is_malformed;
    (void)reason;
    channel_close(order->channel);
}

static void send_order(void *arg)
{
    static const struct channel_handler handler = {.on_frame = on_order_done, .on_end = on_order_end};
    struct order *order = arg;
    Native__Command command = NATIVE__COMMAND__INIT;
    command.request = 1;
    command.action = order->action;
    order->channel = call(order->broker, &handler, order);
    channel_send(order->channel, NATIVE__TYPE__COMMAND, &command, NULL);
}

void clients_command(const struct server *broker, Native__Command__Action action)
{
    struct order order = {broker, action, NULL};
    world_schedule(0, client_loop(), send_order, memory_copy(&order, sizeof order));
}
