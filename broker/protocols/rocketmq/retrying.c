/* A copy of what a consumer hands back goes to its group's retry topic, or at last to its dead letters. */
#include "broker/protocols/rocketmq/connection.h"

enum {
    FIRST_RETRY_LEVEL = 3,
};

struct send_back {
    struct search search;
    group_name group;
    int64_t level;
    int64_t retries_max;
};

uint64_t delay_of_level(int64_t level)
{
    static const uint16_t seconds[] = {0,   1,   5,   10,  30,  60,   120,  180,  240, 300,
                                       360, 420, 480, 540, 600, 1200, 1800, 3600, 7200};
    return 1000ULL * seconds[MINIMUM(MAXIMUM(level, 0), (int64_t)COUNT_OF(seconds) - 1)];
}

bool topic_of_group(topic_name out, const char *prefix, const char *group)
{
    bool fits = strlen(prefix) + strlen(group) <= ROCKETMQ_TOPIC_MAX;
    stpcpy(stpcpy(out, prefix), fits ? group : "");
    return fits;
}

int check_retry_right(const struct rocketmq_connection *connection, const char *group, struct error *err)
{
    topic_name topic;
    if (!topic_of_group(topic, RETRY_PREFIX, group))
        return error_set(err, ERR_INVALID, "the group's name is too long for it to have a retry topic");
    return user_check(connection->client.session.user, RIGHT_READ,
                      (struct destination){KIND_STREAM, "", topic}, err);
}

static void add_if_missing(struct buffer *properties, const char *name, const char *value)
{
    if (rocketmq_property(buffer_bytes(properties), name).data == NULL)
        rocketmq_add_property(properties, name, bytes_of_text(value));
}

static int store_copy(const struct send_back *request, struct rocketmq_message message, struct error *err)
{
    struct rocketmq_server *server = server_of(request->search.reading.connection);
    struct buffer *properties = &server->properties;
    char id[MESSAGE_ID_SIZE];
    topic_name topic;
    rocketmq_format_id(id, &server->address, place_inspect(request->search.place).handle);
    properties->size = 0;
    rocketmq_copy_properties(properties, message.properties, (const char *[]){NULL});
    add_if_missing(properties, "RETRY_TOPIC", place_inspect(request->search.place).stream.name);
    add_if_missing(properties, "ORIGIN_MESSAGE_ID", id);
    bool is_dead = request->level < 0 || message.retries >= request->retries_max;
    int64_t level = request->level != 0 ? request->level : FIRST_RETRY_LEVEL + (int64_t)message.retries;
    topic_of_group(topic, is_dead ? DEAD_LETTER_PREFIX : RETRY_PREFIX, request->group);
    message.properties = buffer_bytes(properties);
    message.retries += message.retries < INT32_MAX;
    struct send send = {.destination = {KIND_STREAM, "", topic},
                        .schedule.delay_ms = is_dead ? 0 : delay_of_level(level)};
    return rocketmq_store(server, &message, send, err);
}

static void finish(struct search *search)
{
    struct error err;
    int rc = error_set(&err, ERR_NOT_FOUND, "the message is no longer kept");
    if (search->item.owner != NULL) {
        struct message_view view;
        message_view_open(&view, search->reading.connection->client.host, &search->item);
        rc = store_copy(CONTAINER_OF(search, struct send_back, search), view.message, &err);
        message_view_close(&view);
    }
    reading_end(&search->reading, rocketmq_result_of(rc),
                (struct rocketmq_output){.remark = rc != 0 ? err.text : NULL});
}

enum rocketmq_result rocketmq_on_send_back(struct rocketmq_connection *connection,
                                           const struct rocketmq_frame *request, struct error *err)
{
    struct send_back wish = {.search.finish = finish,
                             .level = request_number_or(request, "delayLevel", 0),
                             .retries_max = request_number_or(request, "maxReconsumeTimes", RETRIES_DEFAULT)};
    if (request_text(request, "group", wish.group, sizeof wish.group, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    int rc = check_retry_right(connection, wish.group, err);
    return rc != 0 ? rocketmq_result_of(rc)
                   : search_by_handle(memory_copy(&wish, sizeof wish), connection, request, err);
}
