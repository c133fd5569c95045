/* The port, and a connection's bytes: the greeting, frames and heartbeats. */
#include "broker/protocols/amqp/connection.h"

enum {
    HANDSHAKE_FRAME_MAX = 16 * 1024
};

/* The session is admitted before the handshake, because a client takes one that breaks off for a refused
 * login. */
static int take_greeting(struct client *client, struct bytes data, size_t *size)
{
    *size = AMQP_GREETING_SIZE;
    if (memcmp(data.data, AMQP_GREETING, MINIMUM(data.size, *size)) != 0) {
        client_complain(
            client,
            "it does not speak AMQP 0-9-1; is the port right, and TLS on at both ends or at neither?");
        put_bytes(chain_extend(client_output(client), *size), AMQP_GREETING, *size);
        client_finish(client);
    } else if (data.size < *size) {
        return ERR_UNFINISHED;
    } else if (!client_lingers(client) && session_admit(&client->session)) {
        amqp_greet(connection_of(client));
    } else {
        client_finish(client);
    }
    return 0;
}

static int take(struct client *client, struct bytes data, size_t *used, struct error *err)
{
    struct amqp_connection *connection = connection_of(client);
    if (connection->stage == AWAITING_GREETING)
        return take_greeting(client, data, used);
    struct cursor cursor = cursor_over(data.data, data.size);
    enum amqp_frame_type type = cursor_u8(&cursor);
    uint16_t channel = cursor_u16(&cursor);
    size_t size = cursor_u32(&cursor);
    size_t limit = connection->frame_max != 0 ? connection->frame_max : HANDSHAKE_FRAME_MAX;
    const uint8_t *payload = cursor_take(&cursor, size);
    uint8_t end = cursor_u8(&cursor);
    /* Some clients leave the framing out of the count, and RabbitMQ lets them. */
    if (size > limit || (!cursor.overrun && end != AMQP_FRAME_END)) {
        error_format(err,
                     size > limit ? "a frame has %zu bytes, and the limit is %zu"
                                  : "a frame of %zu bytes lacks its end marker",
                     size, limit);
        amqp_fail(connection, REPLY_FRAME_ERROR, err->text, 0);
        client_finish(client);
        return 0;
    }
    *used = size + AMQP_FRAME_OVERHEAD;
    if (cursor.overrun)
        return ERR_UNFINISHED;
    int rc = amqp_on_frame(connection, type, channel, (struct bytes){payload, size});
    /* A message's three frames are one request. */
    client->input.goes_on = type != AMQP_BODY && type != AMQP_HEARTBEAT && rc == 0 && cursor.left > 0 &&
                            cursor.data[0] == type + 1;
    return rc;
}

static size_t on_lull(struct client *client, size_t incomplete_size)
{
    struct amqp_connection *connection = connection_of(client);
    (void)incomplete_size;
    while (!list_is_empty(&connection->unconfirmed))
        amqp_flush_confirms(LIST_FIRST(struct amqp_channel, &connection->unconfirmed, unconfirmed));
    return connection->partial_bytes;
}

static void write_heartbeat(struct client *client, struct chain *out)
{
    (void)client;
    heartbeat_write(out);
}

/* During the handshake a client would take a close for a refused login. */
static void say_farewell(struct client *client, struct chain *out)
{
    short_text text;
    struct method close =
        amqp_close_method(CONNECTION_CLOSE, REPLY_CONNECTION_FORCED, text, client->reason, 0);
    if (client->parting != PARTING_HUNG_UP && connection_of(client)->stage == STAGE_OPEN)
        method_write(out, 0, &close);
}

static void open_connection(struct client *client)
{
    struct amqp_connection *connection = connection_of(client);
    connection->tidy = (struct task){.run = amqp_tidy, .arg = connection};
    list_init(&connection->unconfirmed);
    list_init(&connection->untidy);
}

static void linger(struct client *client)
{
    struct amqp_connection *connection = connection_of(client);
    TABLE_FOR_EACH (struct amqp_channel, each, connection->channels, by_number)
        amqp_channel_linger(each);
    task_cancel(&connection->tidy);
}

static void release(struct client *client)
{
    amqp_leave(connection_of(client), ENDING_LOST);
    free(connection_of(client)->vhost);
}

void amqp_open(struct host *host, const struct address *address, const struct amqp_config *config)
{
    static const struct client_ops client_ops = {
        .protocol = "amqp",
        .size = sizeof(struct amqp_connection),
        .open = open_connection,
        .take = take,
        .on_lull = on_lull,
        .release = release,
        .linger = linger,
        .heartbeat = write_heartbeat,
        .farewell = say_farewell,
        .waits_for_full_queue = true,
        .waits_for_full_disk = true,
        .on_wait = amqp_set_blocked,
    };
    static const struct service_ops ops = {"--amqp-port", &client_ops, .release = free};
    struct amqp_server *server = NEW(struct amqp_server);
    server->config = *config;
    service_add(&server->service, host, address, &ops, server);
}
