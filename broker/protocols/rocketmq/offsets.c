/* Consumer groups' offsets, the ends of queues, and the locks of orderly consumers. */
#include "broker/protocols/rocketmq/connection.h"
#include "common/json.h"
#include "common/text.h"

#include <strings.h>

static enum rocketmq_result answer_number(struct rocketmq_connection *connection,
                                          const struct rocketmq_frame *request, const char *name,
                                          uint64_t number)
{
    struct rocketmq_item item = {name, NULL, number};
    return rocketmq_answer(connection, request->head, ROCKETMQ_OK,
                           (struct rocketmq_output){.items = &item, .item_count = 1});
}

int offset_store(struct stream_place place, const char *name, int64_t offset, struct error *err)
{
    place.offset = (uint64_t)offset;
    return offset >= 0 ? place_store_offset(place, name, err)
                       : error_set(err, ERR_INVALID, "an offset must be a number from 0 on");
}

/* A 4.9 client takes any error for "no offset" and jumps to the end, so a topic that is not here yet gives 0.
 * So does, as in RocketMQ, a queue that still has its first message. */
enum rocketmq_result rocketmq_on_query_offset(struct rocketmq_connection *connection,
                                              const struct rocketmq_frame *request, struct error *err)
{
    struct stream_place place;
    group_name name;
    enum rocketmq_result result = request_text(request, "consumerGroup", name, sizeof name, err);
    result = result != ROCKETMQ_OK ? result : request_partition(connection, request, &place, err);
    if (result != ROCKETMQ_OK)
        return result == ROCKETMQ_NO_TOPIC ? answer_number(connection, request, "offset", 0) : result;
    uint64_t offset = place_find_progress(place, name).offset;
    if (offset == NO_OFFSET &&
        (place_inspect(place).partition.first > 0 ||
         bytes_compare(rocketmq_field(request, "setZeroIfNotFound"), bytes_of_text("false")) == 0))
        return error_set(err, ROCKETMQ_NO_OFFSET, "the group has no offset in this queue");
    return answer_number(connection, request, "offset", offset != NO_OFFSET ? offset : 0);
}

enum rocketmq_result rocketmq_on_update_offset(struct rocketmq_connection *connection,
                                               const struct rocketmq_frame *request, struct error *err)
{
    struct stream_place place;
    group_name name;
    enum rocketmq_result result = request_text(request, "consumerGroup", name, sizeof name, err);
    result = result != ROCKETMQ_OK ? result : request_partition(connection, request, &place, err);
    if (result != ROCKETMQ_OK)
        return result;
    return rocketmq_result_of(offset_store(place, name, request_number_or(request, "commitOffset", -1), err));
}

enum rocketmq_result rocketmq_on_bound(struct rocketmq_connection *connection,
                                       const struct rocketmq_frame *request, struct error *err)
{
    struct stream_place place;
    enum rocketmq_result result = request_partition(connection, request, &place, err);
    if (result != ROCKETMQ_OK)
        return result;
    struct partition_facts facts = place_inspect(place).partition;
    if (request->head.code == REQUEST_EARLIEST_TIME)
        return answer_number(connection, request, "timestamp", facts.first_ms);
    return answer_number(connection, request, "offset",
                         request->head.code == REQUEST_MAX_OFFSET ? facts.next : facts.first);
}

static void answer_search(struct search *search)
{
    if (search->place.stream == NULL) {
        reading_end(&search->reading, ROCKETMQ_NO_TOPIC,
                    (struct rocketmq_output){.remark = "the topic is deleted"});
        return;
    }
    uint64_t offset =
        search->item.owner != NULL ? search->item.offset : session_reader_offset(&search->reading.reader);
    uint64_t first = place_inspect(search->place).partition.first;
    struct rocketmq_item item = {"offset", NULL, offset > first ? offset - search->wants_earlier : offset};
    reading_end(&search->reading, ROCKETMQ_OK, (struct rocketmq_output){.items = &item, .item_count = 1});
}

enum rocketmq_result rocketmq_on_search_offset(struct rocketmq_connection *connection,
                                               const struct rocketmq_frame *request, struct error *err)
{
    int64_t time_ms = 0;
    char boundary[sizeof "UPPER"];
    if (request_number(request, "timestamp", &time_ms, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    bool is_upper = rocketmq_text(request, "boundaryType", boundary, sizeof boundary) &&
                    strcasecmp(boundary, "UPPER") == 0;
    struct search *search = NEW(struct search);
    *search = (struct search){.wants_earlier = is_upper, .finish = answer_search};
    return search_by_time(search, connection, request, (uint64_t)MAXIMUM(time_ms, 0) + is_upper, err);
}

void unlock_topic(const struct rocketmq_connection *connection, const char *topic, const char *name,
                  const char *client_id)
{
    struct stream_place place = {0};
    uint64_t holder = group_of(bytes_of_text(client_id));
    if (session_find_stream(&place.stream, &connection->client.session, topic, ERROR_IGNORED) != 0)
        return;
    for (uint32_t count = place_inspect(place).stream.partitions; place.partition < count; place.partition++)
        place_lease(place, name, holder, false);
}

/* Returns whether the client has the queue now. */
static bool lock_queue(const struct rocketmq_connection *connection, const json_t *body, const json_t *queue,
                       bool locks)
{
    const char *name = json_text_at(body, "consumerGroup", "");
    uint64_t holder = group_of(bytes_of_text(json_text_at(body, "clientId", "")));
    int64_t partition = 0;
    struct stream *stream;
    return session_find_stream(&stream, &connection->client.session, json_text_at(queue, "topic", ""),
                               ERROR_IGNORED) == 0 &&
           holder != 0 && request_json_number(queue, "queueId", &partition) && partition >= 0 &&
           partition < STREAM_PARTITIONS_MAX && !(locks && strcmp(name, connection->departed) == 0) &&
           place_lease((struct stream_place){stream, (uint32_t)partition, 0}, name, holder, locks);
}

enum rocketmq_result rocketmq_on_lock(struct rocketmq_connection *connection,
                                      const struct rocketmq_frame *request, struct error *err)
{
    json_t *body;
    if (request_json(request, &body, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    const json_t *queues = json_object_get(body, "mqSet");
    json_t *locked = json_array();
    for (size_t i = 0; i < json_array_size(queues); i++)
        if (lock_queue(connection, body, json_array_get(queues, i), request->head.code == REQUEST_LOCK))
            json_array_append(locked, json_array_get(queues, i));
    json_decref(body);
    struct chain answer = {0};
    rocketmq_add_json(&answer, json_pack("{so}", "lockOKMQSet", locked));
    return rocketmq_answer(connection, request->head, ROCKETMQ_OK, (struct rocketmq_output){.body = &answer});
}
