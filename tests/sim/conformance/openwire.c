/* OpenWire, with a response to every command. A send's command id is its place among the client's sends. */
#include "broker/protocols/openwire/codec.h"
#include "tests/sim/conformance/driver.h"

#include <stdio.h>

enum {
    CALL = MESSAGES_MAX + 1, /* the command id of all else */
    INACTIVITY_MS = 60000,
    SIZE_PREFIX = 4,
    NORMAL_PRIORITY = 4,
};

struct state {
    char connection[16];
};

static struct wire_id id_of(const struct sim_client *client, uint8_t type)
{
    const struct state *state = client->state;
    return (struct wire_id){type, bytes_of_text(state->connection), 1, 1};
}

static struct wire_transaction_id transaction_of(const struct sim_client *client)
{
    return (struct wire_transaction_id){client->is_transacted ? TYPE_LOCAL_TRANSACTION_ID : TYPE_NULL, 1,
                                        .connection = id_of(client, TYPE_CONNECTION_ID)};
}

static struct wire_destination queue(void)
{
    return (struct wire_destination){TYPE_QUEUE, bytes_of_text(DESTINATION)};
}

static struct buffer encode(const struct wire_command *command)
{
    struct buffer out = {0};
    codec_encode(&(struct encoder){&out, .version = OPENWIRE_NEWEST_VERSION}, command);
    return out;
}

static struct wire_command decode(struct bytes data)
{
    struct wire_command command;
    struct error err;
    REQUIRE(codec_decode(&command, data, OPENWIRE_NEWEST_VERSION, &err) == 0, "%s", err.text);
    return command;
}

/* With an id of 0 it wants no response. */
static void write_command(struct sim_client *client, size_t id, struct wire_command command)
{
    command.id = (int32_t)id;
    command.wants_response = id != 0;
    struct buffer out = encode(&command);
    put_u32(chain_extend(conn_output(client->conn), SIZE_PREFIX), (uint32_t)out.size);
    sim_client_write(client, buffer_bytes(&out));
    buffer_release(&out);
}

static void step_transaction(struct sim_client *client, size_t id, enum transaction_step step)
{
    write_command(
        client, id,
        (struct wire_command){TYPE_TRANSACTION_INFO, .transaction = {transaction_of(client), (int8_t)step}});
}

static void greet(struct sim_client *client)
{
    struct state *state = client->state;
    snprintf(state->connection, sizeof state->connection, "ID:%u", client->id);
    openwire_write_greeting(conn_output(client->conn), INACTIVITY_MS, MIB);
}

static void open_connection(struct sim_client *client)
{
    struct wire_id id = id_of(client, TYPE_CONNECTION_ID);
    write_command(
        client, 0,
        (struct wire_command){TYPE_CONNECTION_INFO, .connection = {id, .client_id = id.connection}});
    if (client->is_transacted)
        step_transaction(client, 0, STEP_BEGIN);
    write_command(client, CALL,
                  (struct wire_command){TYPE_PRODUCER_INFO, .producer.id = id_of(client, TYPE_PRODUCER_ID)});
}

static void send_message(struct sim_client *client, struct bytes body)
{
    struct wire_id producer = id_of(client, TYPE_PRODUCER_ID);
    struct wire_message message = {
        .producer = producer,
        .destination = queue(),
        .transaction = transaction_of(client),
        .id = {TYPE_MESSAGE_ID, .producer = producer, .sequence = (int64_t)client->send_count},
        .is_persistent = true,
        .priority = NORMAL_PRIORITY,
        .content = body,
    };
    write_command(client, client->send_count, (struct wire_command){TYPE_BYTES_MESSAGE, .message = message});
}

static void subscribe(struct sim_client *client)
{
    struct consumer_info info = {id_of(client, TYPE_CONSUMER_ID), .destination = queue(),
                                 .prefetch = MESSAGES_MAX};
    write_command(client, CALL, (struct wire_command){TYPE_CONSUMER_INFO, .consumer = info});
}

static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    struct wire_message_id id = decode(delivery->token).message.id;
    struct message_ack ack = {
        transaction_of(client), id_of(client, TYPE_CONSUMER_ID), ACK_INDIVIDUAL, id, id, .count = 1};
    write_command(client, CALL, (struct wire_command){TYPE_MESSAGE_ACK, .ack = ack});
}

static void commit(struct sim_client *client)
{
    step_transaction(client, CALL, STEP_COMMIT_ONE_PHASE);
}

/* The codec skips a dispatch's message. It is what the frame has beyond the same dispatch without one, and
 * only the count of redeliveries follows it. */
static void on_dispatch(struct sim_client *client, const struct wire_command *dispatch, struct bytes frame)
{
    struct buffer bare = encode(dispatch);
    struct bytes encoded = {frame.data + bare.size - sizeof(int32_t), frame.size - bare.size};
    buffer_release(&bare);
    if (encoded.size == 0)
        return;
    struct wire_message message = decode(encoded).message;
    sim_client_on_delivery(client, message.content,
                           (struct sim_delivery){.is_marked = message.redeliveries > 0, .token = encoded});
}

static size_t read_frame(struct sim_client *client, struct bytes data)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    struct bytes frame = cursor_sized(&cursor, SIZE_PREFIX);
    if (cursor.overrun)
        return 0;
    struct wire_command command = decode(frame);
    bool is_response = command.type == TYPE_RESPONSE || command.type == TYPE_EXCEPTION_RESPONSE;
    if (command.type == TYPE_BROKER_INFO)
        open_connection(client);
    else if (command.type == TYPE_MESSAGE_DISPATCH)
        on_dispatch(client, &command, frame);
    else if (is_response && command.response.request == CALL)
        sim_client_on_answer(client, command.type == TYPE_RESPONSE);
    else if (is_response)
        sim_client_on_confirm(client, (uint64_t)command.response.request, command.type == TYPE_RESPONSE);
    client->empty_frames += command.type == TYPE_WIRE_FORMAT_INFO || command.type == TYPE_BROKER_INFO ||
                            command.type == TYPE_KEEP_ALIVE_INFO;
    return SIZE_PREFIX + frame.size;
}

const struct driver openwire_driver = {
    .name = "openwire",
    .port = 61616,
    .state_size = sizeof(struct state),
    .read = read_frame,
    .send = send_message,
    .greet = greet,
    .subscribe = subscribe,
    .acknowledge = acknowledge,
    .commit = commit,
};
