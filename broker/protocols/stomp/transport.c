/* The port, and a connection's bytes: frames, plain or inside a WebSocket, and heart-beats. */
#include "broker/protocols/stomp/connection.h"
#include "broker/protocols/stomp/stomp.h"
#include "common/text.h"

#define KEPT_CAPACITY (256 * KIB) /* of the server's payload buffer */

static struct stomp_connection *connection_of(struct client *client)
{
    return CONTAINER_OF(client, struct stomp_connection, client);
}

void stomp_add(struct stomp_connection *connection, const char *name, const char *value)
{
    stomp_add_header(&server_of(connection)->head, connection->version, name, value);
}

void stomp_write(struct stomp_connection *connection, struct chain *out, struct blob *owner,
                 struct bytes body)
{
    struct bytes head = buffer_bytes(&server_of(connection)->head);
    if (connection->client.websocket != NULL)
        client_begin_message(&connection->client, out, head.size + body.size + 1,
                             bytes_are_utf8(head) && bytes_are_utf8(body));
    put_bytes(chain_extend(out, head.size), head.data, head.size);
    if (body.size > 0)
        chain_add_part(out, owner, body);
    put_u8(chain_extend(out, 1), '\0');
}

void stomp_answer(struct stomp_connection *connection, const char *body)
{
    struct buffer *head = &server_of(connection)->head;
    stomp_end_head(head);
    buffer_append(head, body, strlen(body));
    stomp_write(connection, client_answer(&connection->client, head->size), NULL, (struct bytes){0});
}

static size_t count_line_ends(struct bytes data, size_t from)
{
    size_t end = from;
    while (end < data.size && strchr("\r\n", data.data[end]) != NULL)
        end++;
    return end - from;
}

static int take(struct client *client, struct bytes data, size_t *size, struct error *err)
{
    struct stomp_connection *connection = connection_of(client);
    struct stomp_frame *frame = &server_of(connection)->frame;
    size_t limit = client->session.user != NULL ? client->host->config.max_message_size : STOMP_HEAD_SIZE_MAX;
    *size = count_line_ends(data, 0);
    if (*size > 0)
        return 0;
    int rc = stomp_frame_read(frame, &connection->progress, data, connection->version, limit, err);
    *size = rc == 0 ? frame->size + count_line_ends(data, frame->size) : connection->progress.needed;
    if (rc == 0 || rc == ERR_BUSY)
        return rc == 0 ? stomp_on_frame(connection, frame) : ERR_UNFINISHED;
    client_complain(client, err->text);
    stomp_send_error(connection, frame, err->text);
    client_finish(client);
    return 0;
}

/* A body without a length is counted as twice what has come, so that its share of memory seldom changes. */
static size_t on_lull(struct client *client, size_t incomplete_size)
{
    const struct stomp_progress *progress = &connection_of(client)->progress;
    struct buffer *payload = &server_of(connection_of(client))->payload;
    size_t size = 1;
    if (payload->capacity > KEPT_CAPACITY)
        buffer_release(payload);
    while (size < incomplete_size)
        size *= 2;
    return progress->searched > progress->head_size ? size : incomplete_size;
}

static void write_heartbeat(struct client *client, struct chain *out)
{
    client_begin_message(client, out, 1, true);
    put_u8(chain_extend(out, 1), '\n');
}

static void release(void *arg)
{
    struct stomp_server *server = arg;
    buffer_release(&server->head);
    buffer_release(&server->payload);
    free(server);
}

/* There is no farewell: clients reconnect after a lost connection, and often give up after an ERROR. */
void stomp_open(struct host *host, const struct address *address)
{
    static const struct websocket_offer offer = {"STOMP", {"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}};
    static const struct client_ops client_ops = {
        .protocol = "stomp",
        .size = sizeof(struct stomp_connection),
        .websocket = &offer,
        .take = take,
        .on_lull = on_lull,
        .release = stomp_release,
        .linger = stomp_release,
        .heartbeat = write_heartbeat,
        .waits_for_full_queue = true,
    };
    static const struct service_ops ops = {"--stomp-port", &client_ops, .release = release,
                                           .sends_ungreeted = true};
    struct stomp_server *server = NEW(struct stomp_server);
    service_add(&server->service, host, address, &ops, server);
}
