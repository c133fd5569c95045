/* Reading messages, and what the publisher is told: confirms, returns, blocks and commits. */
#include "broker/protocols/amqp/connection.h"
#include "common/text.h"

#include <inttypes.h>

enum {
    PUBLISH_MANDATORY,
    PUBLISH_IMMEDIATE,
};

enum {
    KEPT_CAPACITY = 4096, /* of a channel's buffer, between messages */
    PARTIAL_MESSAGES = 2, /* a connection's unfinished messages may be this many of the largest */
};

static void end_publication(struct amqp_channel *channel)
{
    struct publication *publication = &channel->publication;
    channel->connection->partial_bytes -= publication->size;
    publication->stage = AWAITING_METHOD;
    publication->size = 0;
    publication->payload.size = 0;
    if (publication->payload.capacity > KEPT_CAPACITY)
        buffer_release(&publication->payload);
}

void amqp_roll_back(struct amqp_channel *channel)
{
    session_roll_back(&channel->transaction);
    channel->connection->return_bytes -= channel->returns.size;
    chain_drop(&channel->returns, channel->returns.size);
}

void amqp_stop_publishing(struct amqp_channel *channel)
{
    amqp_flush_confirms(channel);
    end_publication(channel);
    buffer_release(&channel->publication.payload);
    amqp_roll_back(channel);
}

void amqp_flush_confirms(struct amqp_channel *channel)
{
    if (!list_is_linked(&channel->unconfirmed))
        return;
    list_remove(&channel->unconfirmed);
    bool is_multiple = channel->published > channel->answered + 1;
    amqp_answer(channel->connection, channel->number,
                &(struct method){BASIC_ACK, {channel->published}, .bits = is_multiple});
    channel->answered = channel->published;
}

static void confirm(struct amqp_channel *channel, bool is_stored)
{
    if (!channel->is_confirming)
        return;
    if (is_stored) {
        channel->published++;
        list_append(&channel->connection->unconfirmed, &channel->unconfirmed);
        return;
    }
    amqp_flush_confirms(channel);
    channel->answered = ++channel->published;
    amqp_answer(channel->connection, channel->number,
                &(struct method){BASIC_NACK, .numbers = {channel->published}});
}

static OUT_OF_LINE int give_back(struct amqp_channel *channel, struct error *err)
{
    struct amqp_connection *connection = channel->connection;
    const struct publication *publication = &channel->publication;
    size_t size = publication->properties_size;
    size_t kept = channel->returns.size;
    if (channel->is_transacted && connection->return_bytes > connection->client.host->config.max_message_size)
        return error_set(err, REPLY_CONTENT_TOO_LARGE,
                         "the returns that wait for a connection's commits may be as large as one message");
    struct chain *out = channel->is_transacted
                            ? &channel->returns
                            : client_answer(&connection->client, publication->payload.size);
    struct blob *payload = blob_copy(buffer_bytes(&publication->payload));
    struct method method = {BASIC_RETURN,
                            {REPLY_NO_ROUTE},
                            .texts = {reply_name(REPLY_NO_ROUTE), publication->exchange, publication->key}};
    method_write(out, (uint16_t)channel->number, &method);
    content_write(out, (uint16_t)channel->number, (struct bytes){payload->data, size}, payload,
                  (struct bytes){payload->data + size, payload->size - size}, connection->frame_max);
    connection->return_bytes += channel->returns.size - kept;
    blob_unref(payload);
    return 0;
}

void amqp_set_blocked(struct client *client, const char *reason)
{
    struct amqp_connection *connection = connection_of(client);
    short_text text;
    if (connection->is_blocked == (reason != NULL))
        return;
    connection->is_blocked = reason != NULL;
    text_escape(text, sizeof text, reason != NULL ? reason : "");
    enum method_id id = reason != NULL ? CONNECTION_BLOCKED : CONNECTION_UNBLOCKED;
    if (connection->hears_of_blocks)
        amqp_answer(connection, 0, &(struct method){id, .texts = {text}});
}

static OUT_OF_LINE int refuse(struct amqp_channel *channel, int rc, struct error *err)
{
    struct amqp_connection *connection = channel->connection;
    if (channel->is_transacted) {
        session_doom(amqp_transaction(channel), rc, err);
        return 0;
    }
    if (!channel->is_confirming)
        return REPLY_CONTENT_TOO_LARGE;
    /* A nack has no place for a reason. */
    if (!connection->was_told_of_refusal)
        amqp_set_blocked(&connection->client, err->text);
    amqp_set_blocked(&connection->client, NULL);
    connection->was_told_of_refusal = true;
    confirm(channel, false);
    return 0;
}

static int answer_outcome(struct amqp_channel *channel, enum outcome outcome, struct error *err)
{
    channel->connection->was_told_of_refusal = false;
    if (outcome == OUTCOME_TURNED_AWAY && channel->is_transacted)
        session_doom(amqp_transaction(channel), error_set(err, ERR_LIMIT, "a queue is at its length limit"),
                     err);
    int rc = outcome == OUTCOME_UNROUTED && channel->publication.is_mandatory ? give_back(channel, err) : 0;
    confirm(channel, outcome != OUTCOME_TURNED_AWAY);
    return rc;
}

static int finish(struct amqp_channel *channel, struct error *err)
{
    struct amqp_connection *connection = channel->connection;
    enum outcome outcome = OUTCOME_STORED;
    if (amqp_lingers(channel) && !amqp_fires_and_forgets(channel)) {
        end_publication(channel);
        return 0;
    }
    int rc = client_check_send(&connection->client, false);
    if (rc == 0)
        rc = amqp_store(channel, &outcome, err);
    if (rc == ERR_BUSY)
        return rc;
    if (rc == 0)
        rc = answer_outcome(channel, outcome, err);
    else if (rc < REPLY_CONTENT_TOO_LARGE)
        rc = refuse(channel, rc, err);
    amqp_set_blocked(&connection->client, NULL);
    end_publication(channel);
    return rc;
}

int amqp_on_publish(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    struct publication *publication = &channel->publication;
    if (method_has(method, PUBLISH_IMMEDIATE))
        return error_set(err, REPLY_NOT_IMPLEMENTED, "immediate=true");
    TEXT_COPY(publication->exchange, method->texts[0]);
    TEXT_COPY(publication->key, method->texts[1]);
    publication->is_mandatory = method_has(method, PUBLISH_MANDATORY);
    publication->stage = AWAITING_HEADER;
    return 0;
}

int amqp_on_header(struct amqp_channel *channel, struct bytes payload, struct error *err)
{
    struct amqp_connection *connection = channel->connection;
    struct publication *publication = &channel->publication;
    uint64_t limit = connection->client.host->config.max_message_size;
    struct cursor cursor = cursor_over(payload.data, payload.size);
    uint16_t class = cursor_u16(&cursor);
    cursor_u16(&cursor);
    uint64_t body_size = cursor_u64(&cursor);
    if (publication->stage != AWAITING_HEADER || cursor.overrun || class != CLASS_BASIC)
        return error_set(err, REPLY_UNEXPECTED_FRAME,
                         "a content header is out of place, or not of the class basic");
    if (body_size > limit || body_size + cursor.left > limit)
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         "message size %" PRIu64
                         ", with its properties, is larger than configured max size %" PRIu64,
                         body_size, limit);
    if (connection->partial_bytes + body_size > PARTIAL_MESSAGES * limit)
        return error_set(err, REPLY_CONTENT_TOO_LARGE,
                         "the connection's other channels are amid too many bytes of messages");
    publication->properties_size = cursor.left;
    publication->size = cursor.left + body_size;
    publication->stage = AWAITING_BODY;
    connection->partial_bytes += publication->size;
    buffer_append(&publication->payload, cursor.data, cursor.left);
    int rc = body_size == 0 ? finish(channel, err) : 0;
    if (rc == ERR_BUSY) {
        end_publication(channel);
        publication->stage = AWAITING_HEADER;
    }
    return rc;
}

int amqp_on_body(struct amqp_channel *channel, struct bytes payload, struct error *err)
{
    struct publication *publication = &channel->publication;
    if (publication->stage != AWAITING_BODY || payload.size > publication->size - publication->payload.size)
        return error_set(err, REPLY_UNEXPECTED_FRAME,
                         "a body is out of place, or longer than its header said");
    buffer_append(&publication->payload, payload.data, payload.size);
    int rc = publication->payload.size == publication->size ? finish(channel, err) : 0;
    if (rc == ERR_BUSY)
        publication->payload.size -= payload.size;
    return rc;
}

int amqp_on_confirm_select(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    if (channel->is_transacted)
        return error_set(err, REPLY_PRECONDITION_FAILED, "cannot switch from tx to confirm mode");
    channel->is_confirming = true;
    return amqp_reply(channel, &(struct method){.id = CONFIRM_SELECT_OK}, method_has(method, 0));
}

static int commit(struct amqp_channel *channel, struct error *err)
{
    struct amqp_connection *connection = channel->connection;
    if (session_commit(&channel->transaction, NULL, 0, err) != 0)
        return error_wrap(err, REPLY_PRECONDITION_FAILED, "the transaction is rolled back");
    amqp_note_settlements(channel);
    size_t size = channel->returns.size;
    connection->return_bytes -= size;
    if (size > 0)
        chain_move(client_answer(&connection->client, size), &channel->returns, size);
    return 0;
}

int amqp_on_tx(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    int rc = 0;
    if (channel->is_confirming && method->id == TX_SELECT)
        return error_set(err, REPLY_PRECONDITION_FAILED, "cannot switch from confirm to tx mode");
    channel->is_transacted |= method->id == TX_SELECT;
    if (!channel->is_transacted)
        return error_set(err, REPLY_PRECONDITION_FAILED, "channel is not transactional");
    if (method->id == TX_COMMIT)
        rc = commit(channel, err);
    else if (method->id == TX_ROLLBACK)
        amqp_roll_back(channel);
    return rc != 0 ? rc : amqp_reply(channel, &(struct method){.id = method->id + 1}, false);
}
