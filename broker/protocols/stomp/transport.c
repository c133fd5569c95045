/* The port, and a connection's bytes: frames, plain or inside a WebSocket, and heart-beats. */
#include "broker/protocols/stomp/session.h"
#include "broker/protocols/stomp/stomp.h"
#include "common/text.h"

#define KEPT_CAPACITY (256 * KIB) /* of the server's payload buffer */

enum {
    UNSENT_PONGS_MAX = 8 << 20, /* far more than deliveries ever leave unsent, but for one message */
};

static struct stomp_session *session_of(struct client *client)
{
    return CONTAINER_OF(client, struct stomp_session, client);
}

void stomp_write(struct stomp_session *session, struct chain *out, struct blob *owner, struct bytes body)
{
    struct bytes head = buffer_bytes(&session->server->head);
    if (session->websocket != NULL)
        websocket_begin_message(out, head.size + body.size + 1, bytes_are_utf8(head) && bytes_are_utf8(body));
    put_bytes(chain_extend(out, head.size), head.data, head.size);
    if (body.size > 0)
        chain_add_part(out, owner, body);
    put_u8(chain_extend(out, 1), '\0');
}

static uint64_t barrier_of(const struct stomp_session *session)
{
    return session->client.is_served ? core_barrier(stomp_core(session)) : 0;
}

void stomp_answer(struct stomp_session *session)
{
    struct chain *out =
        client_sized_answer(&session->client, barrier_of(session), session->server->head.size);
    stomp_write(session, out, NULL, (struct bytes){0});
}

void stomp_finish(struct stomp_session *session)
{
    stomp_leave(session, false);
    if (session->websocket != NULL && !session->is_over)
        websocket_write_close(client_output(&session->client, 0));
    session->is_over = true;
}

static void hang_up(struct stomp_session *session, bool blameless)
{
    struct conn *conn = session->client.conn;
    stomp_leave(session, blameless);
    client_detach(&session->client);
    conn_close(conn);
    websocket_free(session->websocket);
    buffer_release(&session->stream);
    free(session);
}

/* A body without a length is counted as twice what has come, so that its share of memory seldom changes. */
static size_t expected_size(const struct stomp_progress *progress)
{
    size_t size = 1;
    while (size < progress->needed)
        size *= 2;
    return progress->searched > progress->head_size ? size : progress->needed;
}

/* Gives the bytes that it has used. */
static size_t take_frames(struct stomp_session *session, struct bytes data)
{
    struct client *client = &session->client;
    struct stomp_frame *frame = &session->server->frame;
    struct error err;
    size_t used = 0;
    int rc = 0;
    while (rc == 0 && used < data.size && !session->is_over) {
        if (strchr("\r\n", data.data[used]) != NULL) {
            used++;
            continue;
        }
        rc = stomp_frame_read(
            frame, &session->progress, (struct bytes){data.data + used, data.size - used}, session->version,
            session->client_id != NULL ? client->host->config.max_message_size : STOMP_HEAD_SIZE_MAX, &err);
        if (rc == 0 && (client_check_request(client) != 0 || stomp_on_frame(session, frame) != 0)) {
            conn_pause(client->conn);
            break;
        }
        used += rc == 0 ? frame->size : 0;
    }
    if (rc != 0 && rc != ERR_BUSY) {
        client_complain(client, err.text);
        stomp_make_error(session, frame, err.text);
        stomp_answer(session);
        stomp_finish(session);
    }
    if (session->server->payload.capacity > KEPT_CAPACITY)
        buffer_release(&session->server->payload);
    client_expect_input(client, expected_size(&session->progress));
    return used;
}

static size_t take_messages(struct stomp_session *session, struct bytes data)
{
    struct client *client = &session->client;
    struct buffer *stream = &session->stream;
    struct bytes fresh = {data.data + session->has_spare_byte, data.size - session->has_spare_byte};
    bool is_open = websocket_read(session->websocket, fresh, stream, conn_output(client->conn));
    size_t used = take_frames(session, buffer_bytes(stream));
    stream->size -= used;
    if (stream->size == 0)
        buffer_release(stream);
    else if (used > 0)
        memmove(stream->data, stream->data + used, stream->size);
    session->has_spare_byte = conn_is_paused(client->conn);
    if ((!is_open && !session->has_spare_byte) ||
        conn_unsent(client->conn) > UNSENT_PONGS_MAX + client->host->config.max_message_size) {
        session->is_over = true;
        stomp_finish(session);
    }
    return data.size - session->has_spare_byte;
}

/* No STOMP command begins as an HTTP GET does. */
static size_t take_first_bytes(struct stomp_session *session, struct bytes data)
{
    struct client *client = &session->client;
    struct error err;
    size_t used = 0;
    int rc = data.data[0] == 'G' ? websocket_accept(&session->websocket, data, &used,
                                                    session->server->origins, conn_output(client->conn), &err)
                                 : 0;
    session->has_bytes = rc != ERR_BUSY;
    if (rc != 0 && rc != ERR_BUSY) {
        client_complain(client, err.text);
        stomp_finish(session);
    }
    return used;
}

static size_t on_data(void *arg, struct bytes data)
{
    struct stomp_session *session = arg;
    size_t used = session->has_bytes ? 0 : take_first_bytes(session, data);
    struct bytes rest = {data.data + used, data.size - used};
    if (session->has_bytes && !session->is_over && rest.size > 0)
        used += session->websocket != NULL ? take_messages(session, rest) : take_frames(session, rest);
    if (session->is_over)
        client_end_output(&session->client);
    return session->is_over ? data.size : used;
}

static void on_sent(void *arg)
{
    struct stomp_session *session = arg;
    stomp_acknowledge_sent(session, NULL);
    client_note_sent(&session->client);
}

static void on_end(void *arg, bool orderly, const char *reason)
{
    (void)orderly;
    (void)reason;
    hang_up(arg, false);
}

static void on_room(struct client *client)
{
    stomp_resume_subscriptions(session_of(client));
}

/* A heart-beat overtakes output that waits for the commit point, but CONNECTED must come first. */
static void on_idle(struct client *client)
{
    if (conn_bytes_sent(client->conn) < session_of(client)->greeting_end)
        return;
    struct chain *out = conn_output(client->conn);
    if (session_of(client)->websocket != NULL)
        websocket_begin_message(out, 1, true);
    put_u8(chain_extend(out, 1), '\n');
}

/* Clients reconnect after a lost connection, and often give up after an ERROR. */
static void dismiss(struct client *client, const char *reason, bool blameless)
{
    (void)reason;
    hang_up(session_of(client), blameless);
}

static void accept_connection(void *arg, struct socket *socket)
{
    static const struct conn_handler handler = {on_data, on_sent, on_end};
    static const struct client_ops ops = {"stomp", on_room, on_idle, dismiss, NULL};
    struct stomp_session *session = NEW(struct stomp_session);
    struct stomp_server *server = arg;
    struct host *host = server->gate.host;
    struct error err;
    session->server = server;
    list_init(&session->unsent);
    if (client_attach(&session->client, host, conn_new(host->loop, socket, &handler, session), &ops, &err) !=
        0) {
        client_complain(&session->client, err.text);
        hang_up(session, false);
    }
}

static void release(void *arg)
{
    struct stomp_server *server = arg;
    buffer_release(&server->head);
    buffer_release(&server->payload);
    free(server);
}

int stomp_open(struct host *host, const struct address *address, const char *origins, struct error *err)
{
    static const struct gate_ops ops = {
        .option = "--stomp-port", .accept = accept_connection, .release = release};
    struct stomp_server *server = NEW(struct stomp_server);
    server->origins = origins;
    return gate_open(&server->gate, host, address, &ops, server, err);
}
