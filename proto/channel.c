#include "proto/channel.h"

#include "common/memory.h"

struct channel {
    struct loop *loop;
    struct conn *conn; /* NULL once closed */
    const struct protocol *protocol;
    const struct channel_handler *handler;
    void *arg;
    struct task release;
    size_t max_body_size;
    uint16_t version; /* 0 until the peer's preamble has come */
};

/* Handles frames from `*data`, advancing it. ERR_BUSY: it stopped at a frame that is incomplete or must wait.
 */
static int handle_frames(struct channel *channel, struct bytes *data, size_t *needed, struct error *err)
{
    struct arena arena;
    struct frame frame;
    int rc = 0;
    arena.blocks = NULL;
    while (rc == 0 && data->size > 0 && channel->conn != NULL && !conn_is_paused(channel->conn)) {
        rc = frame_read(&frame, channel->protocol, *data, channel->max_body_size, &arena, err);
        if (rc != 0) {
            *needed = frame.size;
            break;
        }
        rc = channel->handler->on_frame(channel->arg, &frame, err);
        if (rc == 0)
            *data = (struct bytes){data->data + frame.size, data->size - frame.size};
        else if (rc == ERR_BUSY && channel->conn != NULL)
            conn_pause(channel->conn);
        else
            rc = ERR_INVALID;
    }
    arena_reset(&arena);
    return rc;
}

static size_t on_data(void *arg, struct bytes data)
{
    struct channel *channel = arg;
    struct bytes rest = data;
    struct error err;
    size_t needed = 0;
    int rc = 0;
    if (channel->version == 0) {
        if (data.size < PREAMBLE_SIZE)
            return 0;
        rc = preamble_read(data.data, channel->protocol, &channel->version, &err);
        rest = (struct bytes){data.data + PREAMBLE_SIZE, data.size - PREAMBLE_SIZE};
    }
    if (rc == 0)
        rc = handle_frames(channel, &rest, &needed, &err);
    if (channel->conn == NULL)
        return data.size;
    if (rc != 0 && rc != ERR_BUSY) {
        channel->handler->on_end(channel->arg, rc == ERR_LIMIT ? CHANNEL_OVERSIZED : CHANNEL_MALFORMED,
                                 err.text);
        ASSERT(channel->conn == NULL);
    } else if (channel->handler->on_lull != NULL) {
        channel->handler->on_lull(channel->arg, needed);
    }
    return data.size - rest.size;
}

static void on_sent(void *arg)
{
    struct channel *channel = arg;
    if (channel->handler->on_sent != NULL)
        channel->handler->on_sent(channel->arg);
}

static void on_end(void *arg, bool orderly, const char *reason)
{
    struct channel *channel = arg;
    channel->handler->on_end(channel->arg, orderly ? CHANNEL_CLOSED : CHANNEL_BROKEN, reason);
}

struct channel *channel_adopt(struct loop *loop, struct conn *conn, const struct protocol *protocol,
                              const struct channel_handler *handler, void *arg)
{
    static const struct conn_handler conn_handler = {on_data, on_sent, on_end};
    struct channel *channel = NEW(struct channel);
    *channel = (struct channel){
        .loop = loop,
        .conn = conn,
        .protocol = protocol,
        .handler = handler,
        .arg = arg,
        .release = {.run = free, .arg = channel},
    };
    conn_hand_over(conn, &conn_handler, channel);
    preamble_write(chain_extend(conn_output(channel->conn), PREAMBLE_SIZE), protocol);
    return channel;
}

struct channel *channel_new(struct loop *loop, struct socket *socket, const struct protocol *protocol,
                            const struct channel_handler *handler, void *arg)
{
    return channel_adopt(loop, conn_new(loop, socket, NULL, NULL), protocol, handler, arg);
}

void channel_close(struct channel *channel)
{
    if (channel == NULL)
        return;
    conn_close(channel->conn);
    channel->conn = NULL;
    loop_defer(channel->loop, &channel->release);
}

void channel_allow_body(struct channel *channel, size_t max_body_size)
{
    channel->max_body_size = max_body_size;
}

struct conn *channel_conn(const struct channel *channel)
{
    return channel->conn;
}

void frame_append_within(struct chain *chain, unsigned type, const void *header, size_t head_bound,
                         struct blob *body)
{
    uint8_t *start = chain_extend(chain, head_bound);
    uint8_t *end = frame_write_head(start, type, header, body != NULL ? body->size : 0);
    chain_retract(chain, (size_t)(start + head_bound - end));
    if (body != NULL)
        chain_add_blob(chain, body);
}

void frame_append(struct chain *chain, unsigned type, const void *header, struct blob *body)
{
    frame_append_within(chain, type, header, frame_head_size(header), body);
}

void channel_send(struct channel *channel, unsigned type, const void *header, struct blob *body)
{
    frame_append(conn_output(channel->conn), type, header, body);
}
