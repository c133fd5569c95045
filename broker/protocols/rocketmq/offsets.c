/* Consumer groups' offsets, the ends of queues, and the locks of orderly consumers. */
#include "broker/core/stream/stream.h"
#include "broker/protocols/rocketmq/session.h"
#include "common/json.h"
#include "common/text.h"

#include <strings.h>

static enum rocketmq_result answer_number(struct rocketmq_session *session,
                                          const struct rocketmq_frame *request, const char *name,
                                          uint64_t number)
{
    struct rocketmq_item item = {name, NULL, number};
    rocketmq_answer(session, request->head, ROCKETMQ_OK,
                    (struct rocketmq_output){.items = &item, .item_count = 1});
    return ROCKETMQ_OK;
}

int offset_store(struct stream_place place, const char *name, int64_t offset, struct error *err)
{
    struct consumer_group *group;
    if (offset < 0)
        return error_set(err, ERR_INVALID, "an offset must be a number from 0 on");
    int rc = consumer_group_open(&group, place.stream, name, err);
    return rc != 0 ? rc : consumer_group_set_offset(group, place.partition, (uint64_t)offset, err);
}

/* A 4.9 client takes any error for "no offset" and jumps to the end, so a topic that is not here yet gives 0.
 * So does, as in RocketMQ, a queue that still has its first message. */
enum rocketmq_result rocketmq_on_query_offset(struct rocketmq_session *session,
                                              const struct rocketmq_frame *request, struct error *err)
{
    struct stream_place place;
    group_name name;
    enum rocketmq_result result = request_text(request, "consumerGroup", name, sizeof name, err);
    result = result != ROCKETMQ_OK ? result : request_partition(session, request, &place, err);
    if (result != ROCKETMQ_OK)
        return result == ROCKETMQ_NO_TOPIC ? answer_number(session, request, "offset", 0) : result;
    const struct consumer_group *group = consumer_group_find(place.stream, name);
    uint64_t offset = group != NULL ? consumer_group_offset(group, place.partition) : NO_OFFSET;
    if (offset == NO_OFFSET &&
        (partition_inspect(place.stream, place.partition).first > 0 ||
         bytes_compare(rocketmq_field(request, "setZeroIfNotFound"), bytes_of_text("false")) == 0))
        return error_set(err, ROCKETMQ_NO_OFFSET, "the group has no offset in this queue");
    return answer_number(session, request, "offset", offset != NO_OFFSET ? offset : 0);
}

enum rocketmq_result rocketmq_on_update_offset(struct rocketmq_session *session,
                                               const struct rocketmq_frame *request, struct error *err)
{
    struct stream_place place;
    group_name name;
    enum rocketmq_result result = request_text(request, "consumerGroup", name, sizeof name, err);
    result = result != ROCKETMQ_OK ? result : request_partition(session, request, &place, err);
    if (result == ROCKETMQ_OK)
        result = rocketmq_result_of(
            offset_store(place, name, request_number_or(request, "commitOffset", -1), err));
    if (result == ROCKETMQ_OK)
        rocketmq_answer(session, request->head, result, (struct rocketmq_output){0});
    return result;
}

enum rocketmq_result rocketmq_on_bound(struct rocketmq_session *session, const struct rocketmq_frame *request,
                                       struct error *err)
{
    struct stream_place place;
    enum rocketmq_result result = request_partition(session, request, &place, err);
    if (result != ROCKETMQ_OK)
        return result;
    struct partition_facts facts = partition_inspect(place.stream, place.partition);
    if (request->head.code == REQUEST_EARLIEST_TIME)
        return answer_number(session, request, "timestamp", facts.first_ms);
    return answer_number(session, request, "offset",
                         request->head.code == REQUEST_MAX_OFFSET ? facts.next : facts.first);
}

static void answer_search(struct search *search, uint64_t back)
{
    if (search->place.stream == NULL) {
        reading_end(&search->reading, ROCKETMQ_NO_TOPIC,
                    (struct rocketmq_output){.remark = "the topic is deleted"});
        return;
    }
    uint64_t offset =
        search->item.owner != NULL ? search->item.offset : reader_offset(search->reading.reader);
    uint64_t first = partition_inspect(search->place.stream, search->place.partition).first;
    struct rocketmq_item item = {"offset", NULL, offset > first ? offset - back : offset};
    reading_end(&search->reading, ROCKETMQ_OK, (struct rocketmq_output){.items = &item, .item_count = 1});
}

static void answer_first_from(struct search *search)
{
    answer_search(search, 0);
}

static void answer_last_until(struct search *search)
{
    answer_search(search, 1);
}

enum rocketmq_result rocketmq_on_search_offset(struct rocketmq_session *session,
                                               const struct rocketmq_frame *request, struct error *err)
{
    int64_t time_ms = 0;
    char boundary[sizeof "UPPER"];
    if (request_number(request, "timestamp", &time_ms, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    bool is_upper = rocketmq_text(request, "boundaryType", boundary, sizeof boundary) &&
                    strcasecmp(boundary, "UPPER") == 0;
    struct search *search = NEW(struct search);
    search->finish = is_upper ? answer_last_until : answer_first_from;
    return search_by_time(search, session, request, (uint64_t)MAXIMUM(time_ms, 0) + is_upper, err);
}

static struct stream *find_readable(const struct rocketmq_session *session, const char *topic)
{
    struct error ignored;
    int rc =
        user_check(session->client.user, RIGHT_READ, (struct destination){KIND_STREAM, "", topic}, &ignored);
    return rc == 0 ? stream_find(rocketmq_core(session->server)->streams, topic) : NULL;
}

void unlock_topic(const struct rocketmq_session *session, const char *topic, const char *name,
                  const char *client_id)
{
    struct stream *stream = find_readable(session, topic);
    struct consumer_group *group = stream != NULL ? consumer_group_find(stream, name) : NULL;
    uint32_t count = group != NULL ? stream_inspect(stream).partitions : 0;
    uint64_t holder = group_of(bytes_of_text(client_id));
    for (uint32_t i = 0; i < count; i++)
        consumer_group_end_lease(group, i, holder);
}

/* Returns whether the client has the queue now. */
static bool lock_queue(const struct rocketmq_session *session, const json_t *body, const json_t *queue,
                       bool locks)
{
    const char *name = json_text_at(body, "consumerGroup", "");
    struct stream *stream = find_readable(session, json_text_at(queue, "topic", ""));
    int64_t partition = 0;
    uint64_t holder = group_of(bytes_of_text(json_text_at(body, "clientId", "")));
    struct consumer_group *group;
    struct error ignored;
    if (stream == NULL || holder == 0 || !request_json_number(queue, "queueId", &partition) ||
        partition < 0 || partition >= STREAM_PARTITIONS_MAX ||
        (locks && strcmp(name, session->departed) == 0) ||
        consumer_group_open(&group, stream, name, &ignored) != 0)
        return false;
    if (!locks)
        consumer_group_end_lease(group, (uint32_t)partition, holder);
    return locks && consumer_group_lease(group, (uint32_t)partition, holder);
}

enum rocketmq_result rocketmq_on_lock(struct rocketmq_session *session, const struct rocketmq_frame *request,
                                      struct error *err)
{
    json_t *body;
    if (request_json(request, &body, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    const json_t *queues = json_object_get(body, "mqSet");
    json_t *locked = json_array();
    for (size_t i = 0; i < json_array_size(queues); i++)
        if (lock_queue(session, body, json_array_get(queues, i), request->head.code == REQUEST_LOCK))
            json_array_append(locked, json_array_get(queues, i));
    json_decref(body);
    struct chain answer = {0};
    rocketmq_add_json(&answer, json_pack("{so}", "lockOKMQSet", locked));
    rocketmq_answer(session, request->head, ROCKETMQ_OK, (struct rocketmq_output){.body = &answer});
    return ROCKETMQ_OK;
}
