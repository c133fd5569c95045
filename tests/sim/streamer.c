#include "tests/sim/streamer.h"

#include "tests/sim/clients.h"

#include <inttypes.h>

enum {
    MESSAGES_MAX = 400, /* a stream frees no disk when it is read */
    WINDOW = 8,
    PATIENCE = 800 * MS,
};

static struct {
    bool is_running;
    struct channel *channel;
    size_t target;
    bool was_welcomed;
    bool is_subscribed;
    uint64_t heard_at;
    uint64_t sent; /* a message's number is its sequence */
    uint64_t answered;
    uint64_t refused;
    uint64_t newest_stored;
    bool is_stored[MESSAGES_MAX + 1];
    uint64_t numbers[MESSAGES_MAX]; /* by offset; 0 until it has been delivered */
    uint64_t next;                  /* on this connection; NO_OFFSET before its first delivery */
    uint64_t newest_id;             /* 0 once it is acknowledged */
    uint64_t delivered_to;
    uint64_t acknowledged_to;
} streamer;

static void disconnect(void)
{
    channel_close(streamer.channel);
    streamer.channel = NULL;
    streamer.is_subscribed = false;
}

static void write_send(uint64_t number)
{
    Native__Send send = NATIVE__SEND__INIT;
    struct blob *payload = blob_new(sizeof number + number % 7 * 40);
    memset(payload->data, 0, payload->size);
    put_u64(payload->data, number);
    send.sequence = number;
    send.kind = NATIVE__KIND__STREAM;
    send.name = "log";
    send.refused = streamer.refused;
    channel_send(streamer.channel, NATIVE__TYPE__SEND, &send, payload);
    blob_unref(payload);
}

static void on_welcome(void)
{
    Native__Subscribe subscribe = NATIVE__SUBSCRIBE__INIT;
    streamer.was_welcomed = true;
    streamer.next = UINT64_MAX;
    streamer.newest_id = 0;
    for (uint64_t number = streamer.answered + 1; number <= streamer.sent; number++)
        write_send(number);
    subscribe.subscription = 1;
    subscribe.kind = NATIVE__KIND__STREAM;
    subscribe.name = "log";
    subscribe.durable = "readers";
    subscribe.prefetch = (uint32_t)random_between(1, WINDOW);
    channel_send(streamer.channel, NATIVE__TYPE__SUBSCRIBE, &subscribe, NULL);
}

static void check_first_delivery(uint64_t offset, uint64_t number)
{
    uint64_t before = streamer.delivered_to > 0 ? streamer.numbers[streamer.delivered_to - 1] : 0;
    REQUIRE(offset >= streamer.delivered_to && number > before,
            "message %" PRIu64 " of the stream is stored twice, or out of order", number);
    bool is_trimmed = offset > streamer.delivered_to;
    REQUIRE(!is_trimmed || cluster.stream_size != 0, "the stream has a gap before offset %" PRIu64, offset);
    for (uint64_t between = before + 1; !is_trimmed && between < number; between++)
        REQUIRE(!streamer.is_stored[between], "message %" PRIu64 " of the stream is lost", between);
    streamer.numbers[offset] = number;
    streamer.delivered_to = offset + 1;
}

static void on_deliver(const Native__Deliver *deliver, struct bytes payload)
{
    struct cursor cursor = cursor_over(payload.data, payload.size);
    uint64_t number = cursor_u64(&cursor);
    uint64_t offset = deliver->offset;
    REQUIRE(offset < streamer.sent && number <= streamer.sent, "the stream has a message that nobody sent");
    REQUIRE(offset >= streamer.acknowledged_to, "message %" PRIu64 " comes after its acknowledgement",
            number);
    REQUIRE(streamer.next == UINT64_MAX || offset >= streamer.next, "offset %" PRIu64 " comes out of turn",
            offset);
    if (streamer.numbers[offset] == 0)
        check_first_delivery(offset, number);
    else
        REQUIRE(streamer.numbers[offset] == number && deliver->redelivered,
                "offset %" PRIu64 " has two contents, or is repeated without a mark", offset);
    streamer.next = offset + 1;
    streamer.newest_id = deliver->id;
}

static void on_answer(uint64_t sequence, bool is_stored)
{
    while (streamer.answered < sequence)
        streamer.is_stored[++streamer.answered] = true;
    streamer.is_stored[sequence] = is_stored;
    streamer.refused = is_stored ? streamer.refused : sequence;
    streamer.newest_stored = is_stored ? sequence : streamer.newest_stored;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    const Native__Done *done = frame->header;
    (void)arg;
    (void)err;
    if (frame->type != NATIVE__TYPE__PING || (streamer.is_subscribed && streamer.answered == streamer.sent))
        streamer.heard_at = world.now;
    if (frame->type == NATIVE__TYPE__WELCOME)
        on_welcome();
    else if (frame->type == NATIVE__TYPE__SUBSCRIBED)
        streamer.is_subscribed = ((const Native__Subscribed *)frame->header)->code == NATIVE__CODE__OK;
    else if (frame->type == NATIVE__TYPE__DELIVER)
        on_deliver(frame->header, frame->body);
    else if (frame->type == NATIVE__TYPE__CONFIRM)
        on_answer(((const Native__Confirm *)frame->header)->sequence, true);
    else if (frame->type == NATIVE__TYPE__REFUSE)
        on_answer(((const Native__Refuse *)frame->header)->sequence, false);
    else if (frame->type == NATIVE__TYPE__DONE && done->code == NATIVE__CODE__OK)
        streamer.acknowledged_to = done->request;
    else if (frame->type == NATIVE__TYPE__CLOSE)
        disconnect();
    return 0;
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    (void)arg;
    REQUIRE(!is_malformed, "a broker broke the protocol: %s", reason);
    disconnect();
}

/* A request is numbered by the offset before which it acknowledges all. */
static void acknowledge(void)
{
    Native__Settle settle = NATIVE__SETTLE__INIT;
    settle.request = streamer.next;
    settle.subscription = 1;
    settle.n_ids = 1;
    settle.ids = &streamer.newest_id;
    settle.cumulative = true;
    channel_send(streamer.channel, NATIVE__TYPE__SETTLE, &settle, NULL);
    streamer.newest_id = 0;
}

static void act(void *arg)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    world_schedule(random_between(1, 2 * MINIMUM(habits.pause, 100 * MS)),
                   world.machines[CLIENT_MACHINE].loop, act, arg);
    if (streamer.channel != NULL &&
        (world.now > streamer.heard_at + PATIENCE || (world.is_rough && one_in(100))))
        disconnect();
    if (streamer.channel == NULL) {
        streamer.channel = clients_greet(&streamer.target, UINT8_MAX, streamer.was_welcomed, &handler, NULL);
        streamer.heard_at = world.now;
    }
    if (!streamer.is_subscribed)
        return;
    channel_send(streamer.channel, NATIVE__TYPE__PING, &(Native__Ping)NATIVE__PING__INIT, NULL);
    while (habits.sends && streamer.sent < MINIMUM(streamer.answered + WINDOW, MESSAGES_MAX) && !one_in(3))
        write_send(++streamer.sent);
    if (streamer.newest_id != 0 && one_in(2))
        acknowledge();
}

void streamer_start(void)
{
    streamer.is_running = true;
    world_schedule(0, world.machines[CLIENT_MACHINE].loop, act, NULL);
}

bool streamer_is_settled(void)
{
    uint64_t newest = streamer.delivered_to > 0 ? streamer.numbers[streamer.delivered_to - 1] : 0;
    return !streamer.is_running || (streamer.is_subscribed && streamer.answered == streamer.sent &&
                                    newest >= streamer.newest_stored && streamer.newest_id == 0);
}
