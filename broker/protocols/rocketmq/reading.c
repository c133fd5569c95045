/* Requests that are answered once a reader has come far enough. They do not hold up their connection. */
#include "broker/core/stream/stream.h"
#include "broker/protocols/rocketmq/session.h"

#include <inttypes.h>

static enum rocketmq_result check_right(const struct rocketmq_session *session, const char *topic,
                                        struct error *err)
{
    return rocketmq_result_of(
        user_check(session->client.user, RIGHT_READ, (struct destination){KIND_STREAM, "", topic}, err));
}

enum rocketmq_result request_partition(const struct rocketmq_session *session,
                                       const struct rocketmq_frame *request, struct stream_place *place,
                                       struct error *err)
{
    topic_name topic;
    int64_t queue = 0;
    enum rocketmq_result result = request_text(request, "topic", topic, sizeof topic, err);
    result = result != ROCKETMQ_OK ? result : request_number(request, "queueId", &queue, err);
    result = result != ROCKETMQ_OK ? result : check_right(session, topic, err);
    if (result != ROCKETMQ_OK)
        return result;
    *place = (struct stream_place){stream_find(rocketmq_core(session->server)->streams, topic),
                                   (uint32_t)queue, 0};
    if (place->stream == NULL)
        return error_set(err, ROCKETMQ_NO_TOPIC, "the topic %s does not exist", topic);
    if (queue < 0 || queue >= stream_inspect(place->stream).partitions)
        return error_set(err, ROCKETMQ_ERROR, "the topic %s has no queue %" PRId64, topic, queue);
    return ROCKETMQ_OK;
}

enum rocketmq_result reading_begin(struct reading *reading, struct rocketmq_session *session,
                                   const struct rocketmq_frame *request, const struct reader_spec *spec,
                                   struct error *err)
{
    int rc = session->reading_count == READINGS_MAX
                 ? error_set(err, ERR_LIMIT, "a connection can have %d pulls open", READINGS_MAX)
                 : reader_open(&reading->reader, spec, err);
    if (rc != 0) {
        reading->release(reading);
        return rocketmq_result_of(rc);
    }
    reading->session = session;
    reading->request = request->head;
    session->reading_count++;
    list_append(&session->readings, &reading->node);
    if (client_has_room(&session->client))
        reader_resume(reading->reader, reading->wanted);
    return ROCKETMQ_OK;
}

static void drop(struct reading *reading)
{
    reading->session->reading_count--;
    list_remove(&reading->node);
    reader_close(reading->reader);
    reading->release(reading);
}

void reading_end(struct reading *reading, enum rocketmq_result result, struct rocketmq_output output)
{
    rocketmq_answer(reading->session, reading->request, result, output);
    drop(reading);
}

void readings_resume(struct rocketmq_session *session)
{
    LIST_FOR_EACH (node, &session->readings) {
        struct reading *reading = CONTAINER_OF(node, struct reading, node);
        reader_resume(reading->reader, reading->wanted);
    }
}

void readings_abandon(struct rocketmq_session *session, const char *reason)
{
    LIST_FOR_EACH (node, &session->readings) {
        struct reading *reading = CONTAINER_OF(node, struct reading, node);
        struct rocketmq_output output = {rocketmq_response_to(reading->request, ROCKETMQ_UNAVAILABLE),
                                         .remark = reason};
        if (!(reading->request.flags & ROCKETMQ_IS_ONE_WAY))
            rocketmq_write(conn_output(session->client.conn), &output);
        drop(reading);
    }
}

static bool take_one(void *arg, const struct item *item)
{
    struct search *search = arg;
    if (!search->is_exact || item->offset == search->place.offset) {
        search->item = *item;
        blob_ref(item->owner);
    }
    return false;
}

static void end_search(void *arg, enum rest rest)
{
    struct search *search = arg;
    search->place.stream = rest == REST_FOR_GOOD ? NULL : search->place.stream;
    if (rest != REST_FOR_NOW)
        search->finish(search);
}

static void release_search(struct reading *reading)
{
    struct search *search = CONTAINER_OF(reading, struct search, reading);
    blob_unref(search->item.owner);
    free(search);
}

static enum rocketmq_result begin_search(struct search *search, struct rocketmq_session *session,
                                         const struct rocketmq_frame *request, uint64_t time_ms,
                                         struct error *err)
{
    static const struct reader_ops ops = {take_one, end_search};
    search->reading = (struct reading){.wanted = 1, .release = release_search};
    return reading_begin(&search->reading, session, request,
                         &(struct reader_spec){search->place, time_ms, NULL, &ops, search}, err);
}

enum rocketmq_result search_by_handle(struct search *search, struct rocketmq_session *session,
                                      const struct rocketmq_frame *request, struct error *err)
{
    uint64_t handle = (uint64_t)request_number_or(request, "offset", 0);
    const char *topic = place_from_handle(&search->place, rocketmq_core(session->server)->streams, handle)
                            ? stream_inspect(search->place.stream).name
                            : NULL;
    enum rocketmq_result result =
        topic == NULL || strlen(topic) > ROCKETMQ_TOPIC_MAX
            ? (enum rocketmq_result)error_set(err, ROCKETMQ_ERROR, "no message that is kept has this offset")
            : check_right(session, topic, err);
    search->is_exact = true;
    if (result == ROCKETMQ_OK)
        return begin_search(search, session, request, 0, err);
    free(search);
    return result;
}

enum rocketmq_result search_by_time(struct search *search, struct rocketmq_session *session,
                                    const struct rocketmq_frame *request, uint64_t time_ms, struct error *err)
{
    enum rocketmq_result result = request_partition(session, request, &search->place, err);
    if (result == ROCKETMQ_OK)
        return begin_search(search, session, request, time_ms, err);
    free(search);
    return result;
}
