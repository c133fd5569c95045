/* Requests that are answered once a reader has come far enough. They do not hold up their connection. */
#include "broker/protocols/rocketmq/connection.h"

#include <inttypes.h>

enum rocketmq_result request_partition(const struct rocketmq_connection *connection,
                                       const struct rocketmq_frame *request, struct stream_place *place,
                                       struct error *err)
{
    topic_name topic;
    int64_t queue = 0;
    if (request_text(request, "topic", topic, sizeof topic, err) != ROCKETMQ_OK ||
        request_number(request, "queueId", &queue, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    *place = (struct stream_place){0};
    int rc = session_find_stream(&place->stream, &connection->client.session, topic, err);
    if (rc == ERR_NOT_FOUND)
        return error_set(err, ROCKETMQ_NO_TOPIC, "the topic %s does not exist", topic);
    if (rc != 0)
        return rocketmq_result_of(rc);
    if (queue < 0 || queue >= place_inspect(*place).stream.partitions)
        return error_set(err, ROCKETMQ_ERROR, "the topic %s has no queue %" PRId64, topic, queue);
    place->partition = (uint32_t)queue;
    return ROCKETMQ_OK;
}

enum rocketmq_result reading_begin(struct reading *reading, struct rocketmq_connection *connection,
                                   const struct rocketmq_frame *request, const struct reader_spec *spec,
                                   struct error *err)
{
    int rc = connection->reading_count == READINGS_MAX
                 ? error_set(err, ERR_LIMIT, "a connection can have %d pulls open", READINGS_MAX)
                 : session_reader_open(&reading->reader, &connection->client.session, spec, err);
    if (rc != 0) {
        reading->release(reading);
        return rocketmq_result_of(rc);
    }
    reading->connection = connection;
    reading->request = request->head;
    connection->reading_count++;
    list_append(&connection->readings, &reading->node);
    return ROCKETMQ_ANSWERED;
}

static void drop(struct reading *reading)
{
    reading->connection->reading_count--;
    list_remove(&reading->node);
    session_reader_close(&reading->reader);
    reading->release(reading);
}

void reading_end(struct reading *reading, enum rocketmq_result result, struct rocketmq_output output)
{
    rocketmq_answer(reading->connection, reading->request, result, output);
    drop(reading);
}

void readings_resume(struct client *client)
{
    LIST_FOR_ITEMS (struct reading, reading, &connection_of(client)->readings, node)
        session_reader_resume(&reading->reader);
}

void readings_abandon(struct client *client, struct chain *out)
{
    LIST_FOR_ITEMS (struct reading, reading, &connection_of(client)->readings, node) {
        struct rocketmq_output output = {rocketmq_response_to(reading->request, ROCKETMQ_UNAVAILABLE),
                                         .remark = client->reason};
        if (out != NULL && !(reading->request.flags & ROCKETMQ_IS_ONE_WAY))
            rocketmq_write(out, &output);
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

static enum rocketmq_result begin_search(struct search *search, struct rocketmq_connection *connection,
                                         const struct rocketmq_frame *request, uint64_t time_ms,
                                         struct error *err)
{
    static const struct reader_ops ops = {take_one, end_search};
    search->reading = (struct reading){.reader.wanted = 1, .release = release_search};
    return reading_begin(&search->reading, connection, request,
                         &(struct reader_spec){search->place, time_ms, NULL, &ops, search}, err);
}

enum rocketmq_result search_by_handle(struct search *search, struct rocketmq_connection *connection,
                                      const struct rocketmq_frame *request, struct error *err)
{
    uint64_t handle = (uint64_t)request_number_or(request, "offset", 0);
    int rc = session_find_place(&search->place, &connection->client.session, handle, err);
    if (rc == 0 && strlen(place_inspect(search->place).stream.name) > ROCKETMQ_TOPIC_MAX)
        rc = error_set(err, ERR_NOT_FOUND, "no message that is kept has this offset");
    search->is_exact = true;
    if (rc == 0)
        return begin_search(search, connection, request, 0, err);
    free(search);
    return rocketmq_result_of(rc);
}

enum rocketmq_result search_by_time(struct search *search, struct rocketmq_connection *connection,
                                    const struct rocketmq_frame *request, uint64_t time_ms, struct error *err)
{
    enum rocketmq_result result = request_partition(connection, request, &search->place, err);
    if (result == ROCKETMQ_OK)
        return begin_search(search, connection, request, time_ms, err);
    free(search);
    return result;
}
