/* Pulls, which are held while there is nothing for them, and the view of one message by its id. */
#include "broker/protocols/rocketmq/connection.h"

#include <inttypes.h>

#define ANSWER_BYTES (256 * KIB) /* an answer takes no further message once it has this much */
#define RECORDS_SIZE_MAX (ROCKETMQ_FRAME_MAX - 4 * KIB)

enum {
    COMMITS_OFFSET = 1,
    MAY_BE_HELD = 2,
    HAS_SUBSCRIPTION = 4,

    PULLED_MAX = 1024,
    PASSED_MAX = 16384, /* messages that do not match, after which the client is told how far it has come */
    HOLD_MAX_MS = 60000,
};

struct pull {
    struct reading reading;
    struct stream_place from;
    struct selector *selector;
    struct timer *timer; /* once it is held */
    uint64_t hold_ms;
    size_t max_bytes;
    struct chain records;
    size_t count;
    uint64_t left_at; /* the offset of a message that it has seen and not taken, or NO_OFFSET */
    bool is_stuck;    /* that one fits no frame */
};

static void release(struct reading *reading)
{
    struct pull *pull = CONTAINER_OF(reading, struct pull, reading);
    selector_free(pull->selector);
    timer_free(pull->timer);
    chain_drop(&pull->records, pull->records.size);
    free(pull);
}

static void describe_range(struct rocketmq_item items[4], struct stream_place place, uint64_t next)
{
    struct partition_facts facts = place_inspect(place).partition;
    items[0] = (struct rocketmq_item){"nextBeginOffset", NULL, next};
    items[1] = (struct rocketmq_item){"minOffset", NULL, facts.first};
    items[2] = (struct rocketmq_item){"maxOffset", NULL, facts.next};
    items[3] = (struct rocketmq_item){"suggestWhichBrokerId", NULL, 0};
}

static void answer(struct pull *pull, enum rocketmq_result if_empty)
{
    struct rocketmq_item items[4];
    describe_range(items, pull->from, MINIMUM(session_reader_offset(&pull->reading.reader), pull->left_at));
    reading_end(
        &pull->reading, pull->count > 0 ? ROCKETMQ_OK : if_empty,
        (struct rocketmq_output){.items = items, .item_count = COUNT_OF(items), .body = &pull->records});
}

/* False if it would make the answer too large. */
static bool add_record(struct chain *records, const struct rocketmq_connection *connection,
                       struct stream *stream, const struct item *item)
{
    struct message_view view;
    struct place_facts facts = place_inspect((struct stream_place){stream, item->partition, item->offset});
    struct record_place place = {facts.stream.name, item->partition, item->offset,
                                 facts.handle,      item->stored_ms, &server_of(connection)->address};
    message_view_open(&view, connection->client.host, item);
    bool fits =
        records->size + view.message.body.size + view.message.properties.size + MESSAGE_RECORD_OVERHEAD <=
        RECORDS_SIZE_MAX;
    if (fits)
        rocketmq_write_record(records, &view.message, view.owner, &place);
    message_view_close(&view);
    return fits;
}

static bool take(void *arg, const struct item *item)
{
    struct pull *pull = arg;
    struct rocketmq_connection *connection = pull->reading.connection;
    bool has_room = pull->count > 0 || client_has_room(&connection->client);
    if (!has_room || !add_record(&pull->records, connection, pull->from.stream, item)) {
        pull->left_at = item->offset;
        pull->is_stuck = has_room && pull->count == 0;
        return false;
    }
    return ++pull->count < pull->reading.reader.wanted && pull->records.size < pull->max_bytes;
}

/* The stream may have been deleted in this very turn of the loop, so the reader has the last word. */
static void end_holding(void *arg)
{
    struct pull *pull = arg;
    pull->hold_ms = 0;
    session_reader_report(&pull->reading.reader);
}

static void on_rest(void *arg, enum rest rest)
{
    struct pull *pull = arg;
    uint64_t passed = session_reader_offset(&pull->reading.reader) - pull->from.offset;
    struct error err;
    if (rest == REST_FOR_GOOD) {
        reading_end(&pull->reading, ROCKETMQ_NO_TOPIC,
                    (struct rocketmq_output){.remark = "the topic is deleted"});
    } else if (pull->is_stuck) {
        error_format(&err, "the message at offset %" PRIu64 " is too large for RocketMQ's frames",
                     pull->left_at);
        reading_end(&pull->reading, ROCKETMQ_ERROR, (struct rocketmq_output){.remark = err.text});
    } else if (pull->count > 0 || rest == REST_PAUSED || passed >= PASSED_MAX) {
        answer(pull, ROCKETMQ_PULL_AGAIN);
    } else if (rest == REST_AT_END && pull->hold_ms == 0) {
        answer(pull, passed > 0 ? ROCKETMQ_PULL_AGAIN : ROCKETMQ_NOTHING_NEW);
    } else if (rest == REST_AT_END && pull->timer == NULL) {
        pull->timer = timer_new(pull->reading.connection->client.host->loop, end_holding, pull);
        timer_start(pull->timer, pull->hold_ms);
    }
}

static enum rocketmq_result compile_own(struct selector **selector, const struct rocketmq_frame *request,
                                        struct error *err)
{
    char *filter = NULL;
    int rc = filter_translate(&filter, rocketmq_field(request, "expressionType"),
                              rocketmq_field(request, "subscription"), err);
    rc = rc != 0 ? rc : filter_compile(selector, filter, err);
    free(filter);
    return rocketmq_result_of(rc);
}

/* The stream keeps a group's filter, so that a new master need not wait for the next heartbeat. */
static enum rocketmq_result compile_registered(struct selector **selector,
                                               const struct rocketmq_connection *connection,
                                               const struct rocketmq_frame *request, struct stream_place from,
                                               const char *name, struct error *err)
{
    const struct topic_subscription *known =
        groups_subscription(connection, name, place_inspect(from).stream.name);
    const char *filter = known != NULL ? known->filter : place_find_progress(from, name).filter;
    if (filter[0] == '\0')
        return error_set(err, ROCKETMQ_NO_SUBSCRIPTION, "no heartbeat has told of this subscription yet");
    if (known != NULL && known->version < request_number_or(request, "subVersion", 0))
        return error_set(err, ROCKETMQ_OLD_SUBSCRIPTION,
                         "no heartbeat has told of the changed subscription yet");
    int rc = filter_compile(selector, filter, err);
    if (rc == 0 && known != NULL && !known->is_broadcast)
        rc = place_store_filter(from, name, filter, err);
    return rocketmq_result_of(rc);
}

static enum rocketmq_result begin(struct rocketmq_connection *connection,
                                  const struct rocketmq_frame *request, struct stream_place from,
                                  const char *group, struct error *err)
{
    static const struct reader_ops ops = {take, on_rest};
    int64_t flags = request_number_or(request, "sysFlag", 0);
    int64_t hold_ms = flags & MAY_BE_HELD ? request_number_or(request, "suspendTimeoutMillis", 0) : 0;
    int64_t max_bytes = request_number_or(request, "maxMsgBytes", 0);
    struct pull *pull = NEW(struct pull);
    pull->reading.reader.wanted =
        (size_t)MINIMUM(MAXIMUM(request_number_or(request, "maxMsgNums", 1), 1), PULLED_MAX);
    pull->reading.release = release;
    pull->from = from;
    pull->hold_ms = (uint64_t)MINIMUM(MAXIMUM(hold_ms, 0), HOLD_MAX_MS);
    pull->max_bytes = max_bytes > 0 ? MINIMUM((size_t)max_bytes, ANSWER_BYTES) : ANSWER_BYTES;
    pull->left_at = NO_OFFSET;
    enum rocketmq_result result =
        flags & HAS_SUBSCRIPTION ? compile_own(&pull->selector, request, err)
                                 : compile_registered(&pull->selector, connection, request, from, group, err);
    if (result != ROCKETMQ_OK) {
        release(&pull->reading);
        return result;
    }
    /* The client repeats its offset every few seconds in a request of its own, which reports a failure. */
    if (flags & COMMITS_OFFSET)
        offset_store(from, group, request_number_or(request, "commitOffset", -1), err);
    return reading_begin(&pull->reading, connection, request,
                         &(struct reader_spec){from, 0, pull->selector, &ops, pull}, err);
}

enum rocketmq_result rocketmq_on_pull(struct rocketmq_connection *connection,
                                      const struct rocketmq_frame *request, struct error *err)
{
    struct stream_place from;
    group_name group;
    int64_t offset = 0;
    enum rocketmq_result result = request_partition(connection, request, &from, err);
    if (result != ROCKETMQ_OK)
        return result;
    if (request_text(request, "consumerGroup", group, sizeof group, err) != ROCKETMQ_OK ||
        request_number(request, "queueOffset", &offset, err) != ROCKETMQ_OK)
        return ROCKETMQ_ERROR;
    struct partition_facts facts = place_inspect(from).partition;
    from.offset = (uint64_t)MAXIMUM(offset, 0);
    /* A consumer that follows a queue is past its end only if the topic was created anew or restored, so all
     * that is there may be new to it. */
    if (from.offset > facts.next && request_number_or(request, "sysFlag", 0) & MAY_BE_HELD) {
        uint64_t stored = place_find_progress(from, group).offset;
        from.offset = stored != NO_OFFSET ? stored : 0;
    }
    from.offset = MINIMUM(MAXIMUM(from.offset, facts.first), facts.next);
    if ((int64_t)from.offset == offset)
        return begin(connection, request, from, group, err);
    struct rocketmq_item items[4];
    describe_range(items, from, from.offset);
    return rocketmq_answer(connection, request->head, ROCKETMQ_OFFSET_MOVED,
                           (struct rocketmq_output){.items = items, .item_count = COUNT_OF(items)});
}

static void finish_view(struct search *search)
{
    struct chain record = {0};
    bool is_shown = search->item.owner != NULL &&
                    add_record(&record, search->reading.connection, search->place.stream, &search->item);
    reading_end(
        &search->reading, is_shown ? ROCKETMQ_OK : ROCKETMQ_ERROR,
        (struct rocketmq_output){.remark = is_shown ? NULL : "the message is no longer kept, or too large",
                                 .body = &record});
}

enum rocketmq_result rocketmq_on_view(struct rocketmq_connection *connection,
                                      const struct rocketmq_frame *request, struct error *err)
{
    struct search *search = NEW(struct search);
    search->finish = finish_view;
    return search_by_handle(search, connection, request, err);
}
