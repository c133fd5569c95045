/* OpenWire 12 in its loose encoding, with a response to every command. A send's command id is its place among
 * the client's sends.
 *
 * A layout has one character for each field: '1', '4' or '8' for that many bytes, 's' for a string, 'b' for
 * bytes, and 'o' for an object or an array. The last three begin with a flag, which is 0 for a null. */
#include "tests/sim/conformance/driver.h"
#include "tests/sim/conformance/wire.h"

#include <stdio.h>

enum {
    WIRE_FORMAT_INFO = 1,
    BROKER_INFO = 2,
    CONNECTION_INFO = 3,
    CONSUMER_INFO = 5,
    PRODUCER_INFO = 6,
    TRANSACTION_INFO = 7,
    KEEP_ALIVE_INFO = 10,
    MESSAGE_DISPATCH = 21,
    MESSAGE_ACK = 22,
    BYTES_MESSAGE = 24,
    RESPONSE = 30,
    EXCEPTION_RESPONSE = 31,
    QUEUE = 100,
    MESSAGE_ID = 110,
    LOCAL_TRANSACTION_ID = 111,
    CONNECTION_ID = 120,
    CONSUMER_ID = 122,
    PRODUCER_ID = 123,
};

enum {
    VERSION = 12,
    CALL = MESSAGES_MAX + 1, /* the command id of all else */
    SIZE_PREFIX = 4,
    NORMAL_PRIORITY = 4,
    BEGIN = 0,
    COMMIT_ONE_PHASE = 2,
    INDIVIDUAL_ACK = 4,
};

static size_t size_when_blank(char field)
{
    return field == '4' || field == '8' ? (size_t)(field - '0') : 1;
}

/* Zeros and nulls. */
static void add_blanks(struct buffer *out, const char *layout)
{
    for (; *layout != '\0'; layout++)
        add_integer(out, 0, size_when_blank(*layout));
}

static void add_string(struct buffer *out, const char *text)
{
    add_integer(out, true, 1);
    add_sized(out, bytes_of_text(text), 2);
}

static void begin_object(struct buffer *out, uint8_t type)
{
    add_integer(out, true, 1);
    add_integer(out, type, 1);
}

static void add_name(struct buffer *out, const struct sim_client *client)
{
    char name[16];
    snprintf(name, sizeof name, "ID:%u", client->id);
    add_string(out, name);
}

/* Of the connection, or of its one producer or consumer. */
static void add_id(struct buffer *out, const struct sim_client *client, uint8_t type)
{
    begin_object(out, type);
    add_name(out, client);
    if (type != CONNECTION_ID) {
        add_integer(out, 1, 8);
        add_integer(out, 1, 8);
    }
}

static void add_queue(struct buffer *out)
{
    begin_object(out, QUEUE);
    add_string(out, DESTINATION);
}

static void add_transaction(struct buffer *out, const struct sim_client *client)
{
    if (!client->is_transacted) {
        add_blanks(out, "o");
        return;
    }
    begin_object(out, LOCAL_TRANSACTION_ID);
    add_integer(out, 1, 8);
    add_id(out, client, CONNECTION_ID);
}

/* With an id of 0 it wants no response. */
static struct buffer begin_command(uint8_t type, size_t id)
{
    struct buffer out = {0};
    add_integer(&out, type, 1);
    add_integer(&out, id, 4);
    add_integer(&out, id != 0, 1);
    return out;
}

/* Writes it with its remaining fields blank, and releases it. */
static void end_command(struct sim_client *client, struct buffer *out, const char *remaining)
{
    uint8_t size[SIZE_PREFIX];
    add_blanks(out, remaining);
    put_u32(size, (uint32_t)out->size);
    sim_client_write(client, (struct bytes){size, sizeof size});
    sim_client_write(client, buffer_bytes(out));
    buffer_release(out);
}

static void step_transaction(struct sim_client *client, size_t id, uint8_t step)
{
    struct buffer out = begin_command(TRANSACTION_INFO, id);
    add_id(&out, client, CONNECTION_ID);
    add_transaction(&out, client);
    add_integer(&out, step, 1);
    end_command(client, &out, "");
}

static void greet(struct sim_client *client)
{
    struct buffer out = {0};
    add_integer(&out, WIRE_FORMAT_INFO, 1);
    buffer_append(&out, "ActiveMQ", strlen("ActiveMQ"));
    add_integer(&out, VERSION, 4);
    end_command(client, &out, "b");
}

static void open_connection(struct sim_client *client)
{
    struct buffer out = begin_command(CONNECTION_INFO, 0);
    add_id(&out, client, CONNECTION_ID);
    add_name(&out, client);
    end_command(client, &out, "sso11111s");
    if (client->is_transacted)
        step_transaction(client, 0, BEGIN);
    out = begin_command(PRODUCER_INFO, CALL);
    add_id(&out, client, PRODUCER_ID);
    end_command(client, &out, "oo14");
}

static void send_message(struct sim_client *client, struct bytes body)
{
    struct buffer out = begin_command(BYTES_MESSAGE, client->send_count);
    add_id(&out, client, PRODUCER_ID);
    add_queue(&out);
    add_transaction(&out, client);
    add_blanks(&out, "o");
    begin_object(&out, MESSAGE_ID);
    add_blanks(&out, "s");
    add_id(&out, client, PRODUCER_ID);
    add_integer(&out, client->send_count, 8);
    add_blanks(&out, "8os4s");
    add_integer(&out, true, 1); /* persistent */
    add_blanks(&out, "8");
    add_integer(&out, NORMAL_PRIORITY, 1);
    add_blanks(&out, "o8s");
    add_integer(&out, true, 1);
    add_sized(&out, body, 4);
    end_command(client, &out, "boo14o8s11o881");
}

static void subscribe(struct sim_client *client)
{
    struct buffer out = begin_command(CONSUMER_INFO, CALL);
    add_id(&out, client, CONSUMER_ID);
    add_blanks(&out, "1");
    add_queue(&out);
    add_integer(&out, MESSAGES_MAX, 4); /* the prefetch */
    end_command(client, &out, "41sss1111oo111o");
}

/* The token is the message's id, which is both the first and the last of the range. */
static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    struct buffer out = begin_command(MESSAGE_ACK, CALL);
    add_queue(&out);
    add_transaction(&out, client);
    add_id(&out, client, CONSUMER_ID);
    add_integer(&out, INDIVIDUAL_ACK, 1);
    buffer_append(&out, delivery->token.data, delivery->token.size);
    buffer_append(&out, delivery->token.data, delivery->token.size);
    add_integer(&out, 1, 4); /* the count */
    end_command(client, &out, "o");
}

static void commit(struct sim_client *client)
{
    step_transaction(client, CALL, COMMIT_ONE_PHASE);
}

static const char *layout_of(uint8_t type)
{
    static const char *const layouts[UINT8_MAX + 1] = {
        [QUEUE] = "s",         [MESSAGE_ID] = "so88", [LOCAL_TRANSACTION_ID] = "8o",
        [CONNECTION_ID] = "s", [CONSUMER_ID] = "s88", [PRODUCER_ID] = "s88",
    };
    REQUIRE(layouts[type] != NULL, "an object of type %u is out of place", type);
    return layouts[type];
}

/* Returns the fields as they are encoded. */
static struct bytes take(struct cursor *cursor, const char *layout)
{
    const uint8_t *start = cursor->data;
    for (; *layout != '\0'; layout++) {
        bool is_there = cursor_integer(cursor, size_when_blank(*layout)) != 0;
        if (is_there && *layout == 'o')
            take(cursor, layout_of(cursor_u8(cursor)));
        else if (is_there && (*layout == 's' || *layout == 'b'))
            cursor_sized(cursor, *layout == 's' ? 2 : 4);
    }
    return (struct bytes){start, (size_t)(cursor->data - start)};
}

static void on_dispatch(struct sim_client *client, struct cursor *command)
{
    take(command, "41oo");
    if (cursor_u8(command) == 0)
        return; /* it has no message */
    take(command, "141oooo");
    struct sim_delivery delivery = {.token = take(command, "o")};
    take(command, "os4s181o8s1");
    struct bytes body = cursor_sized(command, 4);
    take(command, "boo1");
    delivery.is_marked = cursor_u32(command) > 0;
    REQUIRE(!command->overrun, "a dispatch is cut short");
    sim_client_on_delivery(client, body, delivery);
}

static void on_response(struct sim_client *client, struct cursor *command, bool is_yes)
{
    take(command, "41");
    uint32_t request = cursor_u32(command);
    if (request == CALL)
        sim_client_on_answer(client, is_yes);
    else
        sim_client_on_confirm(client, request, is_yes);
}

static size_t read_frame(struct sim_client *client, struct bytes data)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    struct bytes frame = cursor_sized(&cursor, SIZE_PREFIX);
    if (cursor.overrun)
        return 0;
    struct cursor command = cursor_over(frame.data, frame.size);
    uint8_t type = cursor_u8(&command);
    if (type == BROKER_INFO)
        open_connection(client);
    else if (type == MESSAGE_DISPATCH)
        on_dispatch(client, &command);
    else if (type == RESPONSE || type == EXCEPTION_RESPONSE)
        on_response(client, &command, type == RESPONSE);
    client->empty_frames += type == WIRE_FORMAT_INFO || type == BROKER_INFO || type == KEEP_ALIVE_INFO;
    return SIZE_PREFIX + frame.size;
}

const struct driver openwire_driver = {
    .name = "openwire",
    .port = 61616,
    .read = read_frame,
    .send = send_message,
    .greet = greet,
    .subscribe = subscribe,
    .acknowledge = acknowledge,
    .commit = commit,
};
