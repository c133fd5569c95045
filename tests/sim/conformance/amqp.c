/* AMQP 0-9-1, on one channel with confirms or transactions, and a durable queue. */
#include "broker/protocols/amqp/methods.h"
#include "tests/sim/conformance/driver.h"

enum {
    CHANNEL = 1,
    FRAME_MAX = 4096,
    DECLARE_DURABLE = 1 << 1,
};

struct state {
    struct sim_delivery delivery; /* whose body is to come */
};

static void write_method(struct sim_client *client, struct method method)
{
    method_write(conn_output(client->conn), method.id >> 16 == CLASS_CONNECTION ? 0 : CHANNEL, &method);
}

static void greet(struct sim_client *client)
{
    sim_client_write(client, (struct bytes){(const uint8_t *)AMQP_GREETING, AMQP_GREETING_SIZE});
}

static void log_in(struct sim_client *client)
{
    static const char login[] = "\0guest\0guest";
    write_method(client, (struct method){CONNECTION_START_OK, .texts = {"PLAIN", "en_US"},
                                         .data[1] = {(const uint8_t *)login, sizeof login - 1}});
}

static void open_channel(struct sim_client *client)
{
    write_method(client, (struct method){.id = CHANNEL_OPEN});
    write_method(client, (struct method){.id = client->is_transacted ? TX_SELECT : CONFIRM_SELECT});
    write_method(client, (struct method){QUEUE_DECLARE, .texts = {DESTINATION}, .bits = DECLARE_DURABLE});
}

static void send_message(struct sim_client *client, struct bytes body)
{
    static const uint8_t persistent[] = {0x10, 0x00, 2};
    struct blob *owner = blob_copy(body);
    write_method(client, (struct method){BASIC_PUBLISH, .texts = {"", DESTINATION}});
    content_write(conn_output(client->conn), CHANNEL, (struct bytes){persistent, sizeof persistent}, owner,
                  blob_bytes(owner), FRAME_MAX);
    blob_unref(owner);
}

static void subscribe(struct sim_client *client)
{
    write_method(client, (struct method){BASIC_CONSUME, .texts = {DESTINATION}});
}

/* An acknowledgement has no answer, so that of the next method stands for it. */
static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    write_method(client, (struct method){BASIC_ACK, .numbers = {delivery->tag}});
    write_method(client, (struct method){BASIC_QOS, .numbers = {0, MESSAGES_MAX}});
}

static void commit(struct sim_client *client)
{
    write_method(client, (struct method){.id = TX_COMMIT});
}

static void on_confirm(struct sim_client *client, const struct method *method)
{
    for (uint64_t send = 1; method_has(method, 0) && send < MINIMUM(method->numbers[0], MESSAGES_MAX); send++)
        if (client->sends[send - 1].answer == ANSWER_PENDING)
            sim_client_on_confirm(client, send, method->id == BASIC_ACK);
    sim_client_on_confirm(client, method->numbers[0], method->id == BASIC_ACK);
}

static void on_method(struct sim_client *client, const struct method *method)
{
    struct state *state = client->state;
    switch (method->id) {
    case CONNECTION_START:
        log_in(client);
        break;
    case CONNECTION_TUNE:
        write_method(client, (struct method){CONNECTION_TUNE_OK, .numbers = {CHANNEL, FRAME_MAX, 0}});
        write_method(client, (struct method){CONNECTION_OPEN, .texts = {"/"}});
        break;
    case CONNECTION_OPEN_OK:
        open_channel(client);
        break;
    case QUEUE_DECLARE_OK:
    case BASIC_CONSUME_OK:
    case BASIC_QOS_OK:
    case TX_COMMIT_OK:
    case CHANNEL_CLOSE:
        sim_client_on_answer(client, method->id != CHANNEL_CLOSE);
        break;
    case BASIC_ACK:
    case BASIC_NACK:
        on_confirm(client, method);
        break;
    case BASIC_DELIVER:
        state->delivery =
            (struct sim_delivery){.is_marked = method_has(method, 0), .tag = method->numbers[0]};
        break;
    case CONNECTION_CLOSE:
        client->empty_frames += method->numbers[0] == REPLY_CONNECTION_FORCED;
        break;
    default:
        break;
    }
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
    REQUIRE(end == AMQP_FRAME_END, "a frame has no end");
    if (type == AMQP_METHOD) {
        struct method method;
        struct method_texts texts;
        struct error err;
        REQUIRE(method_read(&method, &texts, payload, &err) == 0, "%s", err.text);
        on_method(client, &method);
    } else if (type == AMQP_BODY) {
        sim_client_on_delivery(client, payload, state->delivery);
    }
    client->empty_frames += type == AMQP_HEARTBEAT;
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
