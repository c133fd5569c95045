/* AMQP 0-9-1, on one channel with confirms or transactions, and a durable queue. */
#include "tests/sim/conformance/driver.h"
#include "tests/sim/conformance/wire.h"

#define METHOD(class, method) ((class) << 16 | (method))

enum {
    CONNECTION_START = METHOD(10, 10),
    CONNECTION_START_OK = METHOD(10, 11),
    CONNECTION_TUNE = METHOD(10, 30),
    CONNECTION_TUNE_OK = METHOD(10, 31),
    CONNECTION_OPEN = METHOD(10, 40),
    CONNECTION_OPEN_OK = METHOD(10, 41),
    CONNECTION_CLOSE = METHOD(10, 50),
    CHANNEL_OPEN = METHOD(20, 10),
    CHANNEL_CLOSE = METHOD(20, 40),
    QUEUE_DECLARE = METHOD(50, 10),
    QUEUE_DECLARE_OK = METHOD(50, 11),
    BASIC_QOS = METHOD(60, 10),
    BASIC_QOS_OK = METHOD(60, 11),
    BASIC_CONSUME = METHOD(60, 20),
    BASIC_CONSUME_OK = METHOD(60, 21),
    BASIC_PUBLISH = METHOD(60, 40),
    BASIC_DELIVER = METHOD(60, 60),
    BASIC_ACK = METHOD(60, 80),
    BASIC_NACK = METHOD(60, 120),
    CONFIRM_SELECT = METHOD(85, 10),
    TX_SELECT = METHOD(90, 10),
    TX_COMMIT = METHOD(90, 20),
    TX_COMMIT_OK = METHOD(90, 21),
};

enum {
    FRAME_METHOD = 1,
    FRAME_HEADER = 2,
    FRAME_BODY = 3,
    FRAME_HEARTBEAT = 8,
    FRAME_END = 0xCE,
    CHANNEL = 1,
    CLASS_BASIC = 60,
    HAS_DELIVERY_MODE = 0x1000,
    PERSISTENT = 2,
    CONNECTION_FORCED = 320,
};

/* Arguments. A short string follows its size in one byte, a long one or a table in four. */
#define RESERVED "\0\0"
#define QUEUE "\1" DESTINATION
#define EMPTY "\0"
#define NO_FLAGS "\0"
#define DURABLE "\2"
#define NO_TABLE "\0\0\0\0"

struct state {
    struct sim_delivery delivery; /* whose body is to come */
};

/* Releases the payload. */
static void write_frame(struct sim_client *client, uint8_t type, uint16_t channel, struct buffer *payload)
{
    struct buffer frame = {0};
    add_integer(&frame, type, 1);
    add_integer(&frame, channel, 2);
    add_sized(&frame, buffer_bytes(payload), 4);
    add_integer(&frame, FRAME_END, 1);
    sim_client_write(client, buffer_bytes(&frame));
    buffer_release(&frame);
    buffer_release(payload);
}

static void write_method(struct sim_client *client, uint32_t method, struct bytes arguments)
{
    struct buffer payload = {0};
    add_integer(&payload, method, 4);
    buffer_append(&payload, arguments.data, arguments.size);
    write_frame(client, FRAME_METHOD, method < CHANNEL_OPEN ? 0 : CHANNEL, &payload);
}

static void greet(struct sim_client *client)
{
    sim_client_write(client, LITERAL("AMQP\0\0\x09\x01"));
}

static void log_in(struct sim_client *client)
{
    write_method(client, CONNECTION_START_OK, LITERAL(NO_TABLE "\5PLAIN\0\0\0\x0c\0guest\0guest\5en_US"));
}

/* With one channel, frames of 4 KiB, and no heartbeats. */
static void open_connection(struct sim_client *client)
{
    write_method(client, CONNECTION_TUNE_OK, LITERAL("\0\1\0\0\x10\0\0\0"));
    write_method(client, CONNECTION_OPEN, LITERAL("\1/" EMPTY NO_FLAGS));
}

static void open_channel(struct sim_client *client)
{
    write_method(client, CHANNEL_OPEN, LITERAL(EMPTY));
    if (client->is_transacted)
        write_method(client, TX_SELECT, LITERAL(""));
    else
        write_method(client, CONFIRM_SELECT, LITERAL(NO_FLAGS));
    write_method(client, QUEUE_DECLARE, LITERAL(RESERVED QUEUE DURABLE NO_TABLE));
}

static void send_message(struct sim_client *client, struct bytes body)
{
    struct buffer payload = {0};
    write_method(client, BASIC_PUBLISH, LITERAL(RESERVED EMPTY QUEUE NO_FLAGS));
    add_integer(&payload, METHOD(CLASS_BASIC, 0), 4);
    add_integer(&payload, body.size, 8);
    add_integer(&payload, HAS_DELIVERY_MODE, 2);
    add_integer(&payload, PERSISTENT, 1);
    write_frame(client, FRAME_HEADER, CHANNEL, &payload);
    buffer_append(&payload, body.data, body.size);
    write_frame(client, FRAME_BODY, CHANNEL, &payload);
}

static void subscribe(struct sim_client *client)
{
    write_method(client, BASIC_CONSUME, LITERAL(RESERVED QUEUE EMPTY NO_FLAGS NO_TABLE));
}

/* An acknowledgement has no answer, so that of the next method, which sets no limits, stands for it. */
static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    uint8_t arguments[sizeof delivery->tag + 1] = {0};
    put_u64(arguments, delivery->tag);
    write_method(client, BASIC_ACK, (struct bytes){arguments, sizeof arguments});
    write_method(client, BASIC_QOS, LITERAL("\0\0\0\0\0\0" NO_FLAGS));
}

static void commit(struct sim_client *client)
{
    write_method(client, TX_COMMIT, LITERAL(""));
}

static void on_confirm(struct sim_client *client, struct cursor *arguments, bool is_yes)
{
    uint64_t newest = cursor_u64(arguments);
    bool is_multiple = cursor_u8(arguments) & 1;
    for (uint64_t send = 1; is_multiple && send < MINIMUM(newest, MESSAGES_MAX); send++)
        if (client->sends[send - 1].answer == ANSWER_PENDING)
            sim_client_on_confirm(client, send, is_yes);
    sim_client_on_confirm(client, newest, is_yes);
}

static void on_method(struct sim_client *client, struct cursor payload)
{
    struct state *state = client->state;
    uint32_t method = cursor_u32(&payload);
    switch (method) {
    case CONNECTION_START:
        log_in(client);
        break;
    case CONNECTION_TUNE:
        open_connection(client);
        break;
    case CONNECTION_OPEN_OK:
        open_channel(client);
        break;
    case QUEUE_DECLARE_OK:
    case BASIC_CONSUME_OK:
    case BASIC_QOS_OK:
    case TX_COMMIT_OK:
    case CHANNEL_CLOSE:
        sim_client_on_answer(client, method != CHANNEL_CLOSE);
        break;
    case BASIC_ACK:
    case BASIC_NACK:
        on_confirm(client, &payload, method == BASIC_ACK);
        break;
    case BASIC_DELIVER:
        cursor_sized(&payload, 1); /* the consumer's tag */
        state->delivery.tag = cursor_u64(&payload);
        state->delivery.is_marked = cursor_u8(&payload) & 1;
        break;
    case CONNECTION_CLOSE:
        client->empty_frames += cursor_u16(&payload) == CONNECTION_FORCED;
        break;
    default:
        break;
    }
    REQUIRE(!payload.overrun, "a method is cut short");
}

static size_t read_frame(struct sim_client *client, struct bytes data)
{
    const struct state *state = client->state;
    struct cursor cursor = cursor_over(data.data, data.size);
    uint8_t type = cursor_u8(&cursor);
    cursor_u16(&cursor);
    struct bytes payload = cursor_sized(&cursor, 4);
    uint8_t end = cursor_u8(&cursor);
    if (cursor.overrun)
        return 0;
    REQUIRE(end == FRAME_END, "a frame has no end");
    if (type == FRAME_METHOD)
        on_method(client, cursor_over(payload.data, payload.size));
    else if (type == FRAME_BODY)
        sim_client_on_delivery(client, payload, state->delivery);
    client->empty_frames += type == FRAME_HEARTBEAT;
    return data.size - cursor.left;
}

const struct driver amqp_driver = {
    .name = "amqp",
    .port = 5672,
    .state_size = sizeof(struct state),
    .read = read_frame,
    .send = send_message,
    .greet = greet,
    .subscribe = subscribe,
    .acknowledge = acknowledge,
    .commit = commit,
};
