/* Sends: single, in batches, delayed, and a consumer's own to its retry topic. */
#include "broker/session/sending.h"
#include "broker/protocols/rocketmq/connection.h"
#include "common/text.h"

#include <inttypes.h>

enum {
    BATCH_MAX = 100000,
    FIRST_OF_VERSION_5 = 413,
};

/* All but the oldest kind of send name their fields by letters. */
static const char *name_of(const struct rocketmq_frame *request, const char *letter, const char *word)
{
    return request->head.code == REQUEST_SEND ? word : letter;
}

static int64_t number_of(const struct rocketmq_frame *request, const char *letter, const char *word,
                         int64_t fallback)
{
    return request_number_or(request, name_of(request, letter, word), fallback);
}

/* One request on its way. */
struct sending {
    struct rocketmq_connection *connection;
    const struct rocketmq_frame *request;
    topic_name topic;
    struct rocketmq_message message;
    struct send send;
    struct stream_place first;
    struct buffer ids;
};

static int check_size(const struct rocketmq_server *server, const struct rocketmq_message *message,
                      struct error *err)
{
    uint64_t limit = MINIMUM(server->service.host->config.max_message_size,
                             (uint64_t)ROCKETMQ_FRAME_MAX - ROCKETMQ_HEADER_MAX);
    if (message->properties.size > MESSAGE_PROPERTIES_MAX)
        return error_set(err, ERR_INVALID, "a message's properties can have %d bytes",
                         MESSAGE_PROPERTIES_MAX);
    if (message->properties.size + message->body.size + MESSAGE_RECORD_OVERHEAD > limit)
        return error_set(err, ERR_INVALID, "the message is over the broker's limit of %" PRIu64 " bytes",
                         limit);
    return 0;
}

static int store_as(struct session *session, struct rocketmq_server *server,
                    const struct rocketmq_message *message, struct send send, struct error *err)
{
    int rc = check_size(server, message, err);
    if (rc != 0)
        return rc;
    send.envelope = rocketmq_encode(&server->payload, message);
    send.payload = buffer_bytes(&server->payload);
    return session_send(session, &send, err);
}

int rocketmq_store(struct rocketmq_server *server, const struct rocketmq_message *message, struct send send,
                   struct error *err)
{
    return store_as(own_session(server), server, message, send, err);
}

static int read_delay(struct bytes properties, uint64_t now_ms, uint64_t *delay_ms, struct error *err)
{
    static const char *const names[] = {"DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS"};
    *delay_ms = 0;
    for (size_t i = 0; i < COUNT_OF(names) && *delay_ms == 0; i++) {
        struct bytes text = rocketmq_property(properties, names[i]);
        int64_t number = 0;
        if (text.data != NULL && !rocketmq_parse_number(text, &number))
            return error_set(err, ERR_INVALID, "the property %s must be a number", names[i]);
        uint64_t value = (uint64_t)MAXIMUM(number, 0);
        uint64_t by_kind[] = {delay_of_level(number), MINIMUM(value, UINT64_MAX / 1000) * 1000, value,
                              value - MINIMUM(value, now_ms)};
        *delay_ms = by_kind[i];
    }
    return 0;
}

/* An orderly consumer that gives up, or one whose send-back has failed, sends to its retry topic itself. */
static int divert_retry(struct sending *sending, struct error *err)
{
    const struct rocketmq_frame *request = sending->request;
    group_name group;
    TEXT_COPY(group, sending->topic + strlen(RETRY_PREFIX));
    int64_t limit = number_of(request, "l", "maxReconsumeTimes", RETRIES_DEFAULT);
    int64_t retries = (int64_t)sending->message.retries + (request->head.version < FIRST_OF_VERSION_5);
    if (retries > limit) {
        topic_of_group(sending->topic, DEAD_LETTER_PREFIX, group);
        sending->send.schedule.delay_ms = 0;
    }
    sending->send.partition = 1;
    return check_retry_right(sending->connection, group, err);
}

/* A producer that took the default topic's route may name any queue of that. */
static int choose_partition(struct sending *sending, struct error *err)
{
    const struct rocketmq_frame *request = sending->request;
    struct client *client = &sending->connection->client;
    int64_t queue = number_of(request, "e", "queueId", -1);
    int64_t suggested =
        MINIMUM(MAXIMUM(number_of(request, "d", "defaultTopicQueueNums", 1), 1), ROCKETMQ_DEFAULT_QUEUES);
    struct stream *stream;
    if (strcmp(sending->topic, ROCKETMQ_DEFAULT_TOPIC) == 0)
        return error_set(err, ERR_INVALID, "%s only lends its route to new topics", ROCKETMQ_DEFAULT_TOPIC);
    sending->send.partitions_wanted = (uint32_t)suggested;
    if (client_lingers(client)) {
        sending->send.partition = (uint32_t)MINIMUM(MAXIMUM(queue, -1), PARTITIONS_MAX) + 1;
        return 0;
    }
    int rc =
        session_open_stream(&stream, &client->session, RIGHT_WRITE, sending->topic, (uint32_t)suggested, err);
    if (rc != 0)
        return rc;
    uint32_t count = place_inspect((struct stream_place){.stream = stream}).stream.partitions;
    if (queue >= MAXIMUM(count, ROCKETMQ_DEFAULT_QUEUES))
        return error_set(err, ERR_INVALID, "the topic %s has no queue %" PRId64, sending->topic, queue);
    sending->send.partition =
        1 + (uint32_t)((queue >= 0 ? (uint64_t)queue : loop_random(client->host->loop)) % count);
    return 0;
}

static void add_id(struct sending *sending, uint64_t handle)
{
    char id[MESSAGE_ID_SIZE];
    rocketmq_format_id(id, &server_of(sending->connection)->address, handle);
    if (sending->ids.size > 0)
        sending->ids.data[sending->ids.size - 1] = ',';
    buffer_append(&sending->ids, id, strlen(id) + 1);
}

static bool is_half(const struct rocketmq_message *message)
{
    return (message->system_flags & MESSAGE_TRANSACTION_BITS) == MESSAGE_PREPARED;
}

/* What only steers the broker would steer it again if a consumer passed the message on. */
static int store_one(struct sending *sending, struct rocketmq_message message, struct error *err)
{
    static const char *const steering[] = {"WAIT", "DELAY", NULL};
    struct rocketmq_server *server = server_of(sending->connection);
    struct stream_place place = {0};
    uint64_t half = 0;
    server->properties.size = 0;
    rocketmq_copy_properties(&server->properties, message.properties, steering);
    message.properties = buffer_bytes(&server->properties);
    sending->send.place = &place;
    struct session *session =
        sending->send.is_fire_and_forget ? &sending->connection->client.session : own_session(server);
    int rc = is_half(&message) ? half_store(sending->connection, &message, sending->send, &half, err)
                               : store_as(session, server, &message, sending->send, err);
    sending->send.place = NULL;
    if (rc != 0)
        return rc;
    sending->first = sending->ids.size == 0 ? place : sending->first;
    add_id(sending, place.stream != NULL ? place_inspect(place).handle : half);
    return 0;
}

static struct rocketmq_message next_of_batch(struct cursor *cursor, struct rocketmq_message message)
{
    cursor_take(cursor, 4 + 4 + 4);
    message.flag = cursor_u32(cursor);
    message.body = cursor_sized(cursor, 4);
    message.properties = cursor_sized(cursor, 2);
    return message;
}

/* All are checked before any is stored, and they then share a journal batch. */
static int store_batch(struct sending *sending, struct error *err)
{
    struct bytes all = sending->message.body;
    struct cursor cursor = cursor_over(all.data, all.size);
    int rc = 0;
    if (sending->send.schedule.delay_ms != 0 ||
        (sending->message.system_flags & (MESSAGE_TRANSACTION_BITS | MESSAGE_IS_COMPRESSED)))
        return error_set(err, ERR_INVALID, "a batch cannot be delayed, compressed or transactional");
    for (size_t count = 1; rc == 0 && (cursor.left > 0 || count == 1); count++) {
        struct rocketmq_message message = next_of_batch(&cursor, sending->message);
        struct buffer *properties = &server_of(sending->connection)->properties;
        properties->size = 0;
        rocketmq_copy_properties(properties, message.properties, (const char *[]){NULL});
        message.properties = buffer_bytes(properties);
        rc = cursor.overrun || count > BATCH_MAX
                 ? error_set(err, ERR_INVALID, "the batch is malformed, or has over %d messages", BATCH_MAX)
                 : check_size(server_of(sending->connection), &message, err);
    }
    for (cursor = cursor_over(all.data, all.size); rc == 0 && cursor.left > 0;)
        rc = store_one(sending, next_of_batch(&cursor, sending->message), err);
    return rc;
}

static int read_is_batch(const struct rocketmq_frame *request, bool *is_batch, struct error *err)
{
    const char *name = name_of(request, "m", "batch");
    char text[sizeof "false"] = "0";
    bool is_read = rocketmq_field(request, name).size == 0 || rocketmq_text(request, name, text, sizeof text);
    if (!is_read || !flag_parse(text, is_batch))
        return error_set(err, ERR_INVALID, "the field %s must be true or false", name);
    *is_batch |= request->head.code == REQUEST_SEND_BATCH;
    return 0;
}

static int store(struct sending *sending, struct error *err)
{
    const struct rocketmq_frame *request = sending->request;
    uint64_t now_ms = client_wall_ms(&sending->connection->client);
    sending->message = (struct rocketmq_message){
        .system_flags = (uint32_t)number_of(request, "f", "sysFlag", 0),
        .flag = (uint32_t)number_of(request, "h", "flag", 0),
        .retries = (uint32_t)MINIMUM(MAXIMUM(number_of(request, "j", "reconsumeTimes", 0), 0), INT32_MAX),
        .born_ms = (uint64_t)MAXIMUM(number_of(request, "g", "bornTimestamp", (int64_t)now_ms), 0),
        .born_host = sending->connection->address,
        .properties = rocketmq_field(request, name_of(request, "i", "properties")),
        .body = request->body,
    };
    bool is_retry = text_begins_with(sending->topic, RETRY_PREFIX);
    sending->message.system_flags &= is_retry ? ~(uint32_t)MESSAGE_TRANSACTION_BITS : UINT32_MAX;
    sending->send.destination = (struct destination){KIND_STREAM, "", sending->topic};
    sending->send.is_fire_and_forget =
        (request->head.flags & ROCKETMQ_IS_ONE_WAY) && !is_retry && !is_half(&sending->message);
    if (client_lingers(&sending->connection->client) && !sending->send.is_fire_and_forget)
        return 0;
    bool is_batch;
    int rc = read_is_batch(request, &is_batch, err);
    if (rc == 0)
        rc = read_delay(sending->message.properties, now_ms, &sending->send.schedule.delay_ms, err);
    if (rc == 0)
        rc = (is_retry ? divert_retry : choose_partition)(sending, err);
    if (rc != 0)
        return rc;
    return is_batch ? store_batch(sending, err) : store_one(sending, sending->message, err);
}

enum rocketmq_result rocketmq_on_send(struct rocketmq_connection *connection,
                                      const struct rocketmq_frame *request, struct error *err)
{
    struct sending sending = {.connection = connection, .request = request};
    if (request_text(request, name_of(request, "b", "topic"), sending.topic, sizeof sending.topic, err) != 0)
        return error_set(err, ROCKETMQ_ILLEGAL_MESSAGE, "a topic is 1 to %d bytes of text",
                         ROCKETMQ_TOPIC_MAX);
    int rc = store(&sending, err);
    struct rocketmq_item items[] = {{"msgId", (const char *)sending.ids.data, 0},
                                    {"queueId", NULL, sending.send.partition - 1},
                                    {"queueOffset", NULL, sending.first.offset}};
    if (rc == 0)
        rocketmq_answer(connection, request->head, ROCKETMQ_OK,
                        (struct rocketmq_output){.items = items, .item_count = COUNT_OF(items)});
    buffer_release(&sending.ids);
    if (rc == 0)
        return ROCKETMQ_ANSWERED;
    return rc == ERR_INVALID ? ROCKETMQ_ILLEGAL_MESSAGE : rocketmq_result_of(rc);
}
