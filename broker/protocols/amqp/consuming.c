/* Consumers, gets and their deliveries. */
#include "broker/model/conventions.h"
#include "broker/protocols/amqp/connection.h"
#include "broker/session/destinations.h"

enum {
    CONSUME_NO_ACK = 1,
    CONSUME_EXCLUSIVE,
    CONSUME_NO_WAIT,
};

/* Frees it, later, if it has ended and holds nothing. */
static void review(void *arg)
{
    struct amqp_consumer *consumer = arg;
    struct amqp_connection *connection = consumer->channel->connection;
    if (!consumer->has_ended)
        return;
    list_append(&connection->untidy, &consumer->untidy);
    loop_defer(connection->client.host->loop, &connection->tidy);
}

static void end(struct amqp_consumer *consumer)
{
    struct amqp_channel *channel = consumer->channel;
    if (consumer->tag != NULL)
        HASH_DELETE(by_tag, channel->consumers_by_tag, consumer);
    free(consumer->tag);
    consumer->tag = NULL;
    consumer->has_ended = true;
    if (consumer->is_for_replies) {
        free(channel->reply_queue);
        channel->reply_queue = NULL;
    }
    consumer->is_for_replies = false;
}

/* A close that the client has asked for is no strike, but in a quorum queue. */
static void free_consumer(struct amqp_consumer *consumer, enum ending ending)
{
    end(consumer);
    session_consumer_close(&consumer->base, consumer->counts_deliveries ? ENDING_LOST : ending);
    list_remove(&consumer->node);
    list_remove(&consumer->untidy);
    free(consumer->cancelled_tag);
    free(consumer);
}

static void tell_of_cancel(struct amqp_consumer *consumer)
{
    if (consumer->cancelled_tag != NULL)
        amqp_reply(consumer->channel,
                   &(struct method){BASIC_CANCEL, .texts = {consumer->cancelled_tag}, .bits = 1},
                   !consumer->channel->connection->hears_of_cancels);
    free(consumer->cancelled_tag);
    consumer->cancelled_tag = NULL;
}

void amqp_tidy(void *arg)
{
    struct amqp_connection *connection = arg;
    for (struct amqp_consumer *consumer;
         (consumer = LIST_POP(struct amqp_consumer, &connection->untidy, untidy)) != NULL;) {
        tell_of_cancel(consumer);
        if (consumer->base.unsettled_count == 0)
            free_consumer(consumer, ENDING_LOST);
        else
            session_consumer_stop(&consumer->base);
    }
}

void amqp_stop_consuming(struct amqp_channel *channel, enum ending ending)
{
    unsettled_forget(&channel->unsettled);
    LIST_FOR_ITEMS (struct amqp_consumer, each, &channel->consumers, node)
        free_consumer(each, ending);
}

static bool is_limited(const struct amqp_channel *channel)
{
    return channel->channel_prefetch != 0 && channel->unsettled.count >= channel->channel_prefetch;
}

static bool wants_more(const struct amqp_consumer *consumer)
{
    return !consumer->has_ended &&
           (consumer->is_get || consumer->is_no_ack || !is_limited(consumer->channel));
}

static void resume_consumers(struct amqp_channel *channel)
{
    TABLE_FOR_EACH (struct amqp_consumer, each, channel->consumers_by_tag, by_tag)
        session_consumer_want(&each->base, wants_more(each));
}

void amqp_note_settlements(struct amqp_channel *channel)
{
    if (channel->channel_prefetch != 0)
        resume_consumers(channel);
}

static void write_delivery(struct amqp_consumer *consumer, const struct delivery *delivery, uint64_t tag)
{
    struct amqp_connection *connection = consumer->channel->connection;
    struct client *client = &connection->client;
    const struct history *history = &delivery->history;
    uint16_t number = (uint16_t)consumer->channel->number;
    struct method method = {BASIC_DELIVER,
                            {tag},
                            {consumer->tag, history->exchange, history->key},
                            .bits = delivery->redelivered};
    if (consumer->is_get)
        method = (struct method){BASIC_GET_OK,
                                 {tag, consumer->waiting - (consumer->waiting > 0)},
                                 {history->exchange, history->key},
                                 .bits = method.bits};
    struct content content;
    content_make(&content, client->host, delivery, consumer->counts_deliveries);
    struct chain *out = client_output(client);
    method_write(out, number, &method);
    content_write(out, number, content.properties, content.owner, content.body, connection->frame_max);
    content_release(&content);
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct amqp_consumer *consumer = arg;
    struct amqp_channel *channel = consumer->channel;
    write_delivery(consumer, delivery, ++channel->last_tag);
    if (!consumer->is_no_ack)
        amqp_add_unsettled(consumer, channel->last_tag, delivery->sequence);
    consumer->has_ended = consumer->is_get;
    channel->is_getting &= !consumer->is_get;
    review(consumer);
    for (struct amqp_consumer *each = is_limited(channel) ? channel->consumers_by_tag : NULL; each != NULL;
         each = each->by_tag.next)
        if (!each->is_no_ack)
            session_consumer_want(&each->base, false);
    return wants_more(consumer);
}

static void answer_empty(void *arg)
{
    struct amqp_consumer *consumer = arg;
    amqp_reply(consumer->channel, &(struct method){.id = BASIC_GET_EMPTY}, false);
    consumer->channel->is_getting = false;
    consumer->has_ended = true;
    review(consumer);
}

/* The notice follows the answer to the deletion, which the client may be waiting for. */
static void on_queue_deleted(void *arg)
{
    struct amqp_consumer *consumer = arg;
    if (consumer->tag == NULL)
        return;
    consumer->cancelled_tag = memory_copy_text(consumer->tag);
    end(consumer);
    review(consumer);
}

/* `spec` has what differs between a consumer and a get. */
static int open_consumer(struct amqp_consumer **result, struct amqp_channel *channel, const char *name,
                         struct consumer_spec spec, bool is_no_ack, struct error *err)
{
    static const struct consumer_ops ops = {deliver, answer_empty};
    struct queue_facts facts;
    int rc = amqp_find_queue(channel, &name, &facts, err);
    if (rc != 0)
        return rc;
    struct amqp_consumer *consumer = NEW(struct amqp_consumer);
    consumer->channel = channel;
    consumer->counts_deliveries = facts.declared != NULL && facts.declared->is_quorum;
    consumer->waiting = facts.waiting;
    consumer->is_private = facts.owner != NULL;
    consumer->is_get = spec.is_passing;
    consumer->is_no_ack = is_no_ack;
    consumer->base = (struct session_consumer){is_no_ack ? ACKNOWLEDGED_ON_DELIVERY : ACKNOWLEDGED_BY_CLIENT,
                                               .ignores_room = consumer->is_get, .on_all_settled = review};
    spec.destination = queue_on(channel, name);
    spec.is_literal = true;
    spec.ops = &ops;
    spec.on_cancel = on_queue_deleted;
    spec.arg = consumer;
    rc = session_consume(&consumer->base, amqp_session(channel), spec, err);
    if (rc != 0) {
        free(consumer);
        return rc == ERR_IN_USE
                   ? error_set(err, REPLY_ACCESS_REFUSED, "queue '%s' in vhost '%s' in exclusive use", name,
                               vhost_on(channel))
                   : amqp_reply_code(rc);
    }
    list_append(&channel->consumers, &consumer->node);
    *result = consumer;
    return 0;
}

/* Replies go through a queue like any other, which goes with its consumer. */
static int make_reply_queue(struct amqp_channel *channel, const struct method *method, short_text name,
                            struct error *err)
{
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    settings.is_exclusive = true;
    settings.is_auto_delete = true;
    if (!method_has(method, CONSUME_NO_ACK) || channel->reply_queue != NULL)
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         channel->reply_queue != NULL ? "reply consumer already set"
                                                      : "reply consumer cannot acknowledge");
    amqp_make_name(channel->connection, name, REPLY_QUEUE_PREFIX);
    return amqp_reply_code(
        session_declare_queue(amqp_session(channel), queue_on(channel, name), &settings, err));
}

static int read_spec(struct consumer_spec *spec, const struct amqp_channel *channel,
                     const struct method *method, struct error *err)
{
    struct value priority = table_find(method->data[0], "x-priority").value;
    bool has_limit = channel->consumer_prefetch != 0 && !method_has(method, CONSUME_NO_ACK);
    if (priority.type != VALUE_NULL && priority.type != VALUE_INTEGER)
        return error_set(err, REPLY_PRECONDITION_FAILED, "invalid arg 'x-priority': it must be an integer");
    if (table_find(method->data[0], "x-stream-offset").type != 0)
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         "invalid arg 'x-stream-offset': the queue is not a stream");
    *spec = (struct consumer_spec){
        .prefetch.messages = has_limit ? channel->consumer_prefetch : UINT32_MAX,
        .priority = priority.type == VALUE_INTEGER
                        ? (int)MAXIMUM(MINIMUM(priority.integer, INT32_MAX), INT32_MIN)
                        : 0,
        .is_sole = method_has(method, CONSUME_EXCLUSIVE),
    };
    return 0;
}

int amqp_on_consume(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    short_text made_tag;
    short_text reply_queue;
    const char *tag = method->texts[1][0] != '\0'
                          ? method->texts[1]
                          : amqp_make_name(channel->connection, made_tag, "amq.ctag-");
    bool is_for_replies = strcmp(method->texts[0], DIRECT_REPLY_NAME) == 0;
    struct amqp_consumer *consumer;
    struct consumer_spec spec;
    if (TABLE_FIND_TEXT(by_tag, channel->consumers_by_tag, tag) != NULL)
        return error_set(err, REPLY_NOT_ALLOWED, "attempt to reuse consumer tag '%s'", tag);
    int rc = read_spec(&spec, channel, method, err);
    if (rc == 0 && is_for_replies)
        rc = make_reply_queue(channel, method, reply_queue, err);
    if (rc == 0)
        rc = open_consumer(&consumer, channel, is_for_replies ? reply_queue : method->texts[0], spec,
                           method_has(method, CONSUME_NO_ACK), err);
    if (rc != 0)
        return rc;
    consumer->tag = memory_copy_text(tag);
    consumer->is_for_replies = is_for_replies;
    if (is_for_replies)
        channel->reply_queue = memory_copy_text(reply_queue);
    TABLE_ADD(by_tag, channel->consumers_by_tag, consumer->tag, strlen(tag), consumer);
    amqp_reply_about(channel, consumer->is_private, &(struct method){BASIC_CONSUME_OK, .texts = {tag}},
                     method_has(method, CONSUME_NO_WAIT));
    session_consumer_want(&consumer->base, wants_more(consumer));
    return 0;
}

int amqp_on_cancel(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    struct amqp_consumer *consumer = TABLE_FIND_TEXT(by_tag, channel->consumers_by_tag, method->texts[0]);
    (void)err;
    if (consumer != NULL) {
        end(consumer);
        session_consumer_stop(&consumer->base);
        review(consumer);
    }
    return amqp_reply_about(channel, consumer != NULL && consumer->is_private,
                            &(struct method){BASIC_CANCEL_OK, .texts = {method->texts[0]}},
                            method_has(method, 0));
}

/* The answer comes from the dispatch, since the message may have to be paged in. */
int amqp_on_get(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    struct client *client = &channel->connection->client;
    struct amqp_consumer *consumer;
    /* A client that asks and does not read must not fill the memory with answers. */
    if (!client_has_room(client))
        return client_wait(client);
    int rc = open_consumer(&consumer, channel, method->texts[0],
                           (struct consumer_spec){.prefetch = {1, 0}, .is_passing = true},
                           method_has(method, 0), err);
    if (rc != 0)
        return rc;
    channel->is_getting = true;
    session_consumer_want(&consumer->base, true);
    session_consumer_ask_if_dry(&consumer->base);
    return 0;
}

int amqp_on_qos(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    if (method->numbers[0] != 0)
        return error_set(err, REPLY_NOT_IMPLEMENTED, "prefetch_size!=0");
    if (method_has(method, 0) || channel->connection->qos_is_per_channel)
        channel->channel_prefetch = (uint16_t)method->numbers[1];
    else
        channel->consumer_prefetch = (uint16_t)method->numbers[1];
    amqp_reply(channel, &(struct method){.id = BASIC_QOS_OK}, false);
    resume_consumers(channel);
    return 0;
}
