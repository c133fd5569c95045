#include "proto/channel.h"

#include "common/memory.h"
#include "common/spool.h"
#include "proto/gateway.pb-c.h"
#include "proto/proof.h"
#include "proto/replication.pb-c.h"

_Static_assert((int)CLUSTER__TYPE__PROOF == (int)STREAM__TYPE__PROOF &&
                   (int)CLUSTER__TYPE__PROOF == (int)GATEWAY__TYPE__PROOF,
               "one type serves all");

#define SPOOLS_FROM (32 * KIB)

struct channel {
    struct loop *loop;
    struct conn *conn; /* NULL once closed */
    const struct protocol *protocol;
    const struct channel_handler *handler;
    void *arg;
    struct task release;
    size_t max_body_size;
    uint16_t version;    /* 0 until the peer's preamble has come */
    struct proof *proof; /* NULL between a client and a broker */
    struct chain held;   /* a caller's frames, until the proof is done */

    /* A large body, which is read to where it will stay. */
    struct spool *spool; /* NULL unless asked for */
    struct arena *arena; /* has its header; NULL while there is none */
    struct frame large;
    uint8_t *large_place;
    size_t large_filled;
};

static bool lacks_proof(const struct channel *channel)
{
    return channel->proof != NULL && channel->proof->secrets->count > 0 && !channel->proof->is_done;
}

static bool awaits_callee(const struct channel *channel)
{
    return channel->proof != NULL && channel->proof->is_caller && lacks_proof(channel);
}

static void send_proof(struct channel *channel, const Cluster__Proof *message)
{
    frame_append(conn_output(channel->conn), CLUSTER__TYPE__PROOF, message, NULL);
}

static int on_proof(struct channel *channel, const Cluster__Proof *message, struct error *err)
{
    Cluster__Proof answer;
    bool must_answer;
    int rc = proof_step(channel->proof, message, &answer, &must_answer, err);
    if (must_answer)
        send_proof(channel, &answer);
    if (rc == 0 && channel->proof->is_done)
        chain_move(conn_output(channel->conn), &channel->held, channel->held.size);
    return rc;
}

static int handle_frame(struct channel *channel, const struct frame *frame, struct error *err)
{
    if (channel->proof != NULL && frame->type == CLUSTER__TYPE__PROOF)
        return on_proof(channel, frame->header, err);
    if (awaits_callee(channel))
        return error_set(err, ERR_DENIED, "it has not proved the cluster secret");
    return channel->handler->on_frame(channel->arg, frame, err);
}

static int offer_frame(struct channel *channel, const struct frame *frame, struct error *err)
{
    int rc = handle_frame(channel, frame, err);
    if (rc == ERR_BUSY && channel->conn != NULL)
        conn_pause(channel->conn);
    return rc == 0 || (rc == ERR_BUSY && channel->conn != NULL) ? rc : ERR_INVALID;
}

static void skip(struct bytes *data, size_t size)
{
    *data = (struct bytes){data->data + size, data->size - size};
}

static void end_large(struct channel *channel)
{
    if (channel->arena != NULL)
        arena_reset(channel->arena);
    free(channel->arena);
    channel->arena = NULL;
    blob_unref(channel->large.owner);
    channel->large.owner = NULL;
}

static int begin_large(struct channel *channel, const struct frame *frame, struct bytes *data,
                       struct error *err)
{
    channel->arena = NEW(struct arena);
    channel->large = *frame;
    channel->large_place = spool_reserve(channel->spool, frame->body.size);
    channel->large_filled = 0;
    int rc = frame_read_header(&channel->large, channel->protocol, *data, channel->arena, err);
    skip(data, FRAME_PREFIX_SIZE + frame->header_size);
    return rc;
}

/* The last byte stays in the input until the frame is handled, so that one that must wait is offered again.
 */
static int fill_large(struct channel *channel, struct bytes *data, struct error *err)
{
    struct frame *frame = &channel->large;
    size_t last = frame->body.size - 1;
    size_t part = MINIMUM(data->size, last - channel->large_filled);
    put_bytes(channel->large_place + channel->large_filled, data->data, part);
    channel->large_filled += part;
    skip(data, part);
    if (data->size == 0) {
        conn_divert(channel->conn, channel->large_place + channel->large_filled, last - channel->large_filled,
                    &channel->large_filled);
        return 0;
    }
    if (frame->owner == NULL) {
        channel->large_place[last] = data->data[0];
        spool_advance(channel->spool, frame->body.size);
        frame->owner = spool_cut(channel->spool);
        frame->body = blob_bytes(frame->owner);
    }
    int rc = offer_frame(channel, frame, err);
    if (rc == 0) {
        skip(data, 1);
        end_large(channel);
    }
    return rc;
}

static int take_frame(struct channel *channel, struct bytes *data, size_t *needed, struct error *err)
{
    struct arena arena;
    struct frame frame;
    arena_init(&arena);
    int rc = frame_read(&frame, channel->protocol, *data, channel->max_body_size, &arena, err);
    if (rc == ERR_BUSY && channel->spool != NULL && frame.body.size >= SPOOLS_FROM &&
        data->size >= FRAME_PREFIX_SIZE + frame.header_size)
        rc = begin_large(channel, &frame, data, err);
    else if (rc != 0)
        *needed = frame.size;
    else if ((rc = offer_frame(channel, &frame, err)) == 0)
        skip(data, frame.size);
    arena_reset(&arena);
    return rc;
}

/* Handles frames from `*data`, advancing it. ERR_BUSY: it stopped at a frame that is incomplete or must wait.
 */
static int handle_frames(struct channel *channel, struct bytes *data, size_t *needed, struct error *err)
{
    int rc = 0;
    while (rc == 0 && data->size > 0 && channel->conn != NULL && !conn_is_paused(channel->conn))
        rc = channel->arena != NULL ? fill_large(channel, data, err) : take_frame(channel, data, needed, err);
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
        return data.size - rest.size;
    if (rc != 0 && rc != ERR_BUSY) {
        channel->handler->on_end(channel->arg, true, err.text);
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

static void on_end(void *arg, const char *reason)
{
    struct channel *channel = arg;
    channel->handler->on_end(channel->arg, false, reason);
}

static void release(void *arg)
{
    struct channel *channel = arg;
    chain_drop(&channel->held, channel->held.size);
    end_large(channel);
    spool_free(channel->spool);
    free(channel->proof);
    free(channel);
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
        .release = {.run = release, .arg = channel},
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

struct conn *channel_detach(struct channel *channel)
{
    struct conn *conn = channel->conn;
    channel->conn = NULL;
    loop_defer(channel->loop, &channel->release);
    return conn;
}

void channel_close(struct channel *channel)
{
    if (channel != NULL)
        conn_close(channel_detach(channel));
}

static void begin_proof(struct channel *channel, const struct cluster_secrets *secrets, bool is_caller)
{
    Cluster__Proof first;
    channel->proof = NEW(struct proof);
    *channel->proof = (struct proof){secrets, channel->protocol->letter, .is_caller = is_caller};
    if (secrets->count == 0)
        return;
    proof_begin(channel->proof, channel->loop, &first);
    if (is_caller)
        send_proof(channel, &first);
}

void channel_prove(struct channel *channel, const struct cluster_secrets *secrets)
{
    begin_proof(channel, secrets, true);
}

void channel_expect_proof(struct channel *channel, const struct cluster_secrets *secrets)
{
    begin_proof(channel, secrets, false);
}

int channel_check_proof(struct channel *channel, struct error *err)
{
    if (!lacks_proof(channel))
        return 0;
    Cluster__Proof refusal = CLUSTER__PROOF__INIT;
    error_format(err, "the caller has not proved the cluster secret (--secret-file)");
    refusal.refusal = err->text;
    send_proof(channel, &refusal);
    return ERR_DENIED;
}

void channel_allow_body(struct channel *channel, size_t max_body_size)
{
    channel->max_body_size = max_body_size;
}

void channel_spool_bodies(struct channel *channel, size_t buffer_size)
{
    channel->spool = spool_new(buffer_size);
}

void channel_tidy(struct channel *channel)
{
    if (channel->spool != NULL)
        spool_tidy(channel->spool);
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
    frame_append(awaits_callee(channel) ? &channel->held : conn_output(channel->conn), type, header, body);
}
