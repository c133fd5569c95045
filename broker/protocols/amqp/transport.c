/* The port, and a connection's bytes: the greeting, frames and heartbeats. */
#include "broker/protocols/amqp/session.h"

enum {
    HANDSHAKE_FRAME_MAX = 16 * 1024
};

static struct amqp_connection *connection_of(struct client *client)
{
    return CONTAINER_OF(client, struct amqp_connection, client);
}

static void hang_up(struct amqp_connection *connection, bool blameless)
{
    struct conn *conn = connection->client.conn;
    amqp_leave(connection, blameless);
    client_detach(&connection->client);
    conn_close(conn);
    free(connection->virtual_host);
    free(connection);
}

/* Each gives the bytes that it has used, or 0 to wait for more. */

static size_t take_greeting(struct amqp_connection *connection, struct bytes data)
{
    struct client *client = &connection->client;
    size_t size = MINIMUM(data.size, (size_t)AMQP_GREETING_SIZE);
    if (memcmp(data.data, AMQP_GREETING, size) != 0) {
        client_complain(
            client,
            "it does not speak AMQP 0-9-1; is the port right, and TLS on at both ends or at neither?");
        put_bytes(chain_extend(conn_output(client->conn), AMQP_GREETING_SIZE), AMQP_GREETING,
                  AMQP_GREETING_SIZE);
        connection->stage = STAGE_OVER;
    } else if (client->host->core == NULL) {
        connection->stage = STAGE_OVER;
    } else if (size == AMQP_GREETING_SIZE) {
        amqp_greet(connection);
    } else {
        return 0;
    }
    return size;
}

static size_t take_frame(struct amqp_connection *connection, struct bytes data)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    enum amqp_frame_type type = cursor_u8(&cursor);
    uint16_t channel = cursor_u16(&cursor);
    size_t size = cursor_u32(&cursor);
    size_t limit = connection->frame_max != 0 ? connection->frame_max : HANDSHAKE_FRAME_MAX;
    const uint8_t *payload = cursor_take(&cursor, size);
    uint8_t end = cursor_u8(&cursor);
    /* Some clients leave the framing out of the count, and RabbitMQ lets them. */
    if (size > limit || (!cursor.overrun && end != AMQP_FRAME_END)) {
        struct error why;
        error_format(&why,
                     size > limit ? "a frame has %zu bytes, and the limit is %zu"
                                  : "a frame of %zu bytes lacks its end marker",
                     size, limit);
        amqp_fail(connection, REPLY_FRAME_ERROR, why.text, 0);
        connection->stage = STAGE_OVER;
        return data.size;
    }
    if (cursor.overrun)
        return 0;
    if (client_check_request(&connection->client) == 0 &&
        amqp_on_frame(connection, type, channel, (struct bytes){payload, size}) == 0)
        return size + AMQP_FRAME_OVERHEAD;
    conn_pause(connection->client.conn);
    return 0;
}

static size_t on_data(void *arg, struct bytes data)
{
    struct amqp_connection *connection = arg;
    size_t used = 0;
    for (size_t size = 1; size > 0 && used < data.size && connection->stage != STAGE_OVER; used += size) {
        struct bytes rest = {data.data + used, data.size - used};
        size = connection->stage == AWAITING_GREETING ? take_greeting(connection, rest)
                                                      : take_frame(connection, rest);
    }
    while (!list_is_empty(&connection->unconfirmed))
        amqp_flush_confirms(CONTAINER_OF(connection->unconfirmed.next, struct amqp_channel, unconfirmed));
    client_expect_input(&connection->client, connection->partial_bytes);
    if (connection->stage == STAGE_OVER)
        client_end_output(&connection->client);
    return connection->stage == STAGE_OVER ? data.size : used;
}

static void on_sent(void *arg)
{
    struct amqp_connection *connection = arg;
    client_note_sent(&connection->client);
}

static void on_end(void *arg, bool orderly, const char *reason)
{
    (void)orderly;
    (void)reason;
    hang_up(arg, false);
}

static void on_room(struct client *client)
{
    for (struct amqp_channel *each = connection_of(client)->channels; each != NULL;
         each = each->by_number.next)
        amqp_resume_consumers(each);
}

static void on_idle(struct client *client)
{
    heartbeat_write(conn_output(client->conn));
}

/* The close depends on no record, so it overtakes the output that is held, which is dropped. During the
 * handshake a client would take it for a refused login. */
static void dismiss(struct client *client, const char *reason, bool blameless)
{
    struct amqp_connection *connection = connection_of(client);
    short_text text;
    struct method close = amqp_close_method(CONNECTION_CLOSE, REPLY_CONNECTION_FORCED, text, reason, 0);
    if (connection->stage == STAGE_OPEN)
        method_write(conn_output(client->conn), 0, &close);
    hang_up(connection, blameless);
}

static void accept_connection(void *arg, struct socket *socket)
{
    static const struct conn_handler handler = {on_data, on_sent, on_end};
    static const struct client_ops ops = {"amqp", on_room, on_idle, dismiss, NULL};
    struct amqp_connection *connection = NEW(struct amqp_connection);
    struct amqp_server *server = arg;
    struct host *host = server->gate.host;
    struct error err;
    connection->server = server;
    connection->tidy = (struct task){.run = amqp_tidy, .arg = connection};
    list_init(&connection->owner.queues);
    list_init(&connection->unconfirmed);
    list_init(&connection->untidy);
    if (client_attach(&connection->client, host, conn_new(host->loop, socket, &handler, connection), &ops,
                      &err) != 0) {
        client_complain(&connection->client, err.text);
        hang_up(connection, false);
    }
}

int amqp_open(struct host *host, const struct address *address, const struct amqp_config *config,
              struct error *err)
{
    static const struct gate_ops ops = {
        .option = "--amqp-port", .accept = accept_connection, .release = free};
    struct amqp_server *server = NEW(struct amqp_server);
    server->config = *config;
    return gate_open(&server->gate, host, address, &ops, server, err);
}
