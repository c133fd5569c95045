/* Which frame goes to which handler, and a channel's life. */
#include "broker/protocols/amqp/connection.h"

int amqp_reply(struct amqp_channel *channel, const struct method *method, bool no_wait)
{
    amqp_flush_confirms(channel);
    if (!no_wait)
        amqp_answer(channel->connection, channel->number, method);
    return 0;
}

int amqp_reply_about(struct amqp_channel *channel, bool is_private, const struct method *method, bool no_wait)
{
    if (!is_private || no_wait)
        return amqp_reply(channel, method, no_wait);
    amqp_flush_confirms(channel);
    method_write(client_private_answer(&channel->connection->client), (uint16_t)channel->number, method);
    return 0;
}

static void stop(struct amqp_channel *channel, enum ending ending)
{
    amqp_stop_publishing(channel);
    amqp_stop_consuming(channel, ending);
}

void amqp_channel_linger(struct amqp_channel *channel)
{
    amqp_flush_confirms(channel);
    amqp_roll_back(channel);
    amqp_stop_consuming(channel, ENDING_LOST);
    channel->is_getting = false;
}

void amqp_channel_free(struct amqp_channel *channel, enum ending ending)
{
    stop(channel, ending);
    HASH_DELETE(by_number, channel->connection->channels, channel);
    free(channel->last_queue);
    free(channel);
}

static int open_channel(struct amqp_connection *connection, uint16_t number, struct error *err)
{
    unsigned count = HASH_CNT(by_number, connection->channels);
    if (count >= connection->channel_max)
        return error_set(err, REPLY_NOT_ALLOWED, "%u channels are open, which is the negotiated channel_max",
                         count);
    struct amqp_channel *channel = NEW(struct amqp_channel);
    channel->number = number;
    channel->connection = connection;
    list_init(&channel->unsettled.deliveries);
    list_init(&channel->consumers);
    TABLE_ADD_ID(by_number, connection->channels, channel->number, channel);
    return amqp_reply(channel, &(struct method){.id = CHANNEL_OPEN_OK}, false);
}

static int on_close(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    (void)method;
    (void)err;
    stop(channel, ENDING_IN_ORDER);
    amqp_reply(channel, &(struct method){.id = CHANNEL_CLOSE_OK}, false);
    /* If two closes have crossed, the client's answer to ours is still to come. */
    if (!channel->is_closing)
        amqp_channel_free(channel, ENDING_LOST);
    return 0;
}

static int on_flow(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    if (!method_has(method, 0))
        return error_set(err, REPLY_NOT_IMPLEMENTED, "active=false");
    return amqp_reply(channel, &(struct method){CHANNEL_FLOW_OK, .bits = 1}, false);
}

/* A relic that old clients still send. */
static int on_access_request(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    (void)method;
    (void)err;
    return amqp_reply(channel, &(struct method){ACCESS_REQUEST_OK, .numbers = {1}}, false);
}

static int on_method(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    static const struct {
        enum method_id id;
        method_fn *handle;
    } handlers[] = {
        {BASIC_PUBLISH, amqp_on_publish},
        {BASIC_ACK, amqp_on_settle},
        {BASIC_NACK, amqp_on_settle},
        {BASIC_REJECT, amqp_on_settle},
        {BASIC_GET, amqp_on_get},
        {BASIC_QOS, amqp_on_qos},
        {BASIC_CONSUME, amqp_on_consume},
        {BASIC_CANCEL, amqp_on_cancel},
        {BASIC_RECOVER, amqp_on_recover},
        {BASIC_RECOVER_ASYNC, amqp_on_recover},
        {TX_COMMIT, amqp_on_tx},
        {TX_ROLLBACK, amqp_on_tx},
        {TX_SELECT, amqp_on_tx},
        {CONFIRM_SELECT, amqp_on_confirm_select},
        {QUEUE_DECLARE, amqp_on_queue_declare},
        {QUEUE_DELETE, amqp_on_queue_delete},
        {QUEUE_PURGE, amqp_on_queue_purge},
        {QUEUE_BIND, amqp_on_binding},
        {QUEUE_UNBIND, amqp_on_binding},
        {EXCHANGE_BIND, amqp_on_binding},
        {EXCHANGE_UNBIND, amqp_on_binding},
        {EXCHANGE_DECLARE, amqp_on_exchange_declare},
        {EXCHANGE_DELETE, amqp_on_exchange_delete},
        {CHANNEL_CLOSE, on_close},
        {CHANNEL_FLOW, on_flow},
        {ACCESS_REQUEST, on_access_request},
    };
    if (channel->publication.stage != AWAITING_METHOD)
        return error_set(err, REPLY_UNEXPECTED_FRAME, "a method came where a message's content was due");
    if (amqp_lingers(channel) && method->id != BASIC_PUBLISH && method->id != CONFIRM_SELECT &&
        method->id != TX_SELECT)
        return 0;
    /* A get is answered later, and what follows it must neither overtake the answer nor change it. */
    if (channel->is_getting)
        return client_wait(&channel->connection->client);
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (handlers[i].id == method->id)
            return handlers[i].handle(channel, method, err);
    if (method->id == BASIC_CANCEL_OK) /* consumers need not answer the broker's cancel, but some do */
        return 0;
    return method->id == CHANNEL_OPEN
               ? error_set(err, REPLY_CHANNEL_ERROR, "second 'channel.open' seen")
               : error_set(err, REPLY_COMMAND_INVALID, "a client does not send that method on a channel");
}

static void fail_channel(struct amqp_channel *channel, int code, const char *why, enum method_id cause)
{
    short_text text;
    struct method close = amqp_close_method(CHANNEL_CLOSE, code, text, why, cause);
    stop(channel, ENDING_LOST);
    amqp_reply(channel, &close, false);
    channel->is_closing = true;
}

static int on_channel_frame(struct amqp_channel *channel, enum amqp_frame_type type,
                            const struct method *method, struct bytes payload, struct error *err)
{
    if (!channel->is_closing)
        return type == AMQP_METHOD   ? on_method(channel, method, err)
               : type == AMQP_HEADER ? amqp_on_header(channel, payload, err)
                                     : amqp_on_body(channel, payload, err);
    if (method->id == CHANNEL_CLOSE_OK)
        amqp_channel_free(channel, ENDING_LOST);
    return method->id == CHANNEL_CLOSE ? on_close(channel, method, err) : 0;
}

static int on_frame_without_channel(struct amqp_connection *connection, enum amqp_frame_type type,
                                    uint16_t number, const struct method *method, struct error *err)
{
    if (client_lingers(&connection->client))
        return 0;
    if (number == 0 && type == AMQP_METHOD)
        return amqp_on_connection_method(connection, method, err);
    if (number == 0 || connection->stage != STAGE_OPEN)
        return error_set(err, REPLY_UNEXPECTED_FRAME, "a frame came on channel %u, where it cannot be now",
                         number);
    if (method->id == CHANNEL_OPEN)
        return open_channel(connection, number, err);
    return method->id == CHANNEL_CLOSE_OK ? 0
                                          : error_set(err, REPLY_CHANNEL_ERROR, "expected 'channel.open'");
}

int amqp_on_frame(struct amqp_connection *connection, enum amqp_frame_type type, uint16_t number,
                  struct bytes payload)
{
    struct method method;
    method.id = BASIC_PUBLISH; /* which content frames belong to; nothing else of it is read for those */
    struct method_texts texts;
    struct error err;
    uint64_t key = number;
    int rc = 0;
    if (type == AMQP_HEARTBEAT && number == 0)
        return 0;
    struct amqp_channel *channel = connection->channels;
    if (channel != NULL && channel->number != number)
        channel = TABLE_FIND_ID(by_number, connection->channels, key);
    if (type == AMQP_METHOD)
        rc = method_read(&method, &texts, payload, &err);
    else if (type != AMQP_HEADER && type != AMQP_BODY)
        rc = error_set(&err, REPLY_FRAME_ERROR, "a frame of type %u cannot be on channel %u", type, number);
    if (rc == 0)
        rc = channel != NULL ? on_channel_frame(channel, type, &method, payload, &err)
                             : on_frame_without_channel(connection, type, number, &method, &err);
    if (rc == 0 || rc == ERR_BUSY)
        return rc;
    if (channel == NULL || rc >= REPLY_FRAME_ERROR)
        amqp_fail(connection, rc, err.text, method.id);
    else if (!channel->is_closing)
        fail_channel(channel, rc, err.text, method.id);
    return 0;
}
