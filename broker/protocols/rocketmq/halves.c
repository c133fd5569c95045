/* Transactional messages. A half is a prepared branch with one send, which its producer commits or rolls
 * back, and about which the broker asks the producer's group if neither comes. */
#include "broker/protocols/rocketmq/connection.h"
#include "broker/session/transaction.h"

#include <stdio.h>

#define SET_ASIDE_TOPIC "TRANS_CHECK_MAX_TIME_TOPIC"

enum {
    XID_MARK = 0xFF, /* no xid of JMS begins so */
    XID_SIZE = 1 + 8,
    FIRST_CHECK_MS = 6000,
    CHECKS_MAX = 15,
    TICK_MS = 100,
    CHECKS_PER_TURN = 256,
};

struct half {
    UT_hash_handle by_id;
    struct list node;
    uint64_t id;
    uint64_t due_ms;
    unsigned checks; /* answered under this master */
    bool is_asked;   /* and has had no answer since */
};

static struct bytes xid_of(uint8_t space[XID_SIZE], uint64_t id)
{
    put_u64(put_u8(space, XID_MARK), id);
    return (struct bytes){space, XID_SIZE};
}

static struct half *find(const struct halves *halves, uint64_t id)
{
    return TABLE_FIND_ID(by_id, halves->by_id, id);
}

static uint64_t now_of(const struct rocketmq_server *server)
{
    return loop_now_ms(server->service.host->loop);
}

static void track(struct rocketmq_server *server, uint64_t id)
{
    struct half *half = NEW(struct half);
    half->id = id;
    half->due_ms = now_of(server) + MINIMUM(server->config.check_interval_ms, (uint64_t)FIRST_CHECK_MS);
    if (server->halves.by_id == NULL)
        timer_start(server->halves.timer, TICK_MS);
    TABLE_ADD_ID(by_id, server->halves.by_id, half->id, half);
    list_append(&server->halves.fresh, &half->node);
}

static void forget(struct halves *halves, struct half *half)
{
    HASH_DELETE(by_id, halves->by_id, half);
    list_remove(&half->node);
    free(half);
}

static bool copy_property(char *out, size_t capacity, struct bytes properties, const char *name)
{
    struct bytes value = rocketmq_property(properties, name);
    *put_bytes((uint8_t *)out, value.data, value.size < capacity ? value.size : 0) = '\0';
    return out[0] != '\0';
}

/* False if it is malformed. */
static bool read_immunity(const struct rocketmq_message *message, int64_t *seconds)
{
    struct bytes text = rocketmq_property(message->properties, "CHECK_IMMUNITY_TIME_IN_SECONDS");
    *seconds = 0;
    return text.size == 0 || rocketmq_parse_number(text, seconds);
}

int half_store(struct rocketmq_connection *connection, const struct rocketmq_message *given, struct send send,
               uint64_t *id, struct error *err)
{
    struct rocketmq_server *server = server_of(connection);
    struct rocketmq_message message = *given;
    struct buffer properties = {0};
    uint8_t xid[XID_SIZE];
    char queue[sizeof "4294967295"];
    group_name group;
    int64_t immunity_s;
    if (!read_immunity(given, &immunity_s))
        return error_set(err, ERR_INVALID, "the property CHECK_IMMUNITY_TIME_IN_SECONDS must be a number");
    if (!copy_property(group, sizeof group, message.properties, "PGROUP") || send.schedule.delay_ms != 0)
        return error_set(err, ERR_INVALID,
                         "a transactional message needs a producer group, and has no delay");
    snprintf(queue, sizeof queue, "%u", send.partition - 1);
    rocketmq_copy_properties(&properties, message.properties,
                             (const char *[]){"REAL_TOPIC", "REAL_QID", NULL});
    rocketmq_add_property(&properties, "REAL_TOPIC", bytes_of_text(send.destination.name));
    rocketmq_add_property(&properties, "REAL_QID", bytes_of_text(queue));
    message.properties = buffer_bytes(&properties);
    *id = MAXIMUM(loop_random(connection->client.host->loop) >> (64 - HANDLE_BITS), 1);
    struct session_transaction transaction = {0};
    send.transaction =
        session_enlist(session_begin(&transaction, &connection->client.session, ROLLBACK_KEEP));
    int rc = rocketmq_store(server, &message, send, err);
    buffer_release(&properties);
    if (rc != 0)
        session_doom(&transaction, rc, err);
    rc = session_prepare(&transaction, &connection->client.session, xid_of(xid, *id), err);
    if (rc == 0) {
        track(server, *id);
        groups_add_producer(connection, group, ERROR_IGNORED); /* the group's other producers can be asked */
    }
    return rc;
}

enum rocketmq_result rocketmq_on_end_transaction(struct rocketmq_connection *connection,
                                                 const struct rocketmq_frame *request, struct error *err)
{
    struct rocketmq_server *server = server_of(connection);
    int64_t verdict = request_number_or(request, "commitOrRollback", 0);
    uint64_t id = (uint64_t)request_number_or(request, "commitLogOffset", 0);
    struct session *session = &connection->client.session;
    struct half *half = find(&server->halves, id);
    uint8_t space[XID_SIZE];
    struct bytes xid = xid_of(space, id);
    if (half == NULL || session_find_branch(session, xid) != BRANCH_PREPARED)
        return error_set(err, ROCKETMQ_ERROR,
                         "there is no such half message; it may have been ended already");
    int rc = session_check_branch(session, xid, err);
    if (rc != 0)
        return rocketmq_result_of(rc);
    half->checks += half->is_asked;
    half->is_asked = false;
    if (verdict == MESSAGE_COMMIT || verdict == MESSAGE_ROLLBACK) {
        rc = session_end_branch(session, xid, verdict == MESSAGE_COMMIT, err);
        forget(&server->halves, half);
    }
    return rocketmq_result_of(rc);
}

static void set_aside(struct rocketmq_server *server, struct half *half,
                      const struct rocketmq_message *message)
{
    struct error err;
    if (rocketmq_store(server, message, (struct send){.destination = {KIND_STREAM, "", SET_ASIDE_TOPIC}},
                       &err) != 0)
        return;
    if (log_limit_allows(&server->service.host->complaints, now_of(server)))
        log_warning(
            "no producer has ended a RocketMQ transaction in %d checks; its message is now in the stream %s",
            CHECKS_MAX, SET_ASIDE_TOPIC);
    session_end_branch(own_session(server), xid_of((uint8_t[XID_SIZE]){0}, half->id), false, &err);
    forget(&server->halves, half);
}

/* Only a question that is answered counts, and those that have piled up count as one. So a half outlasts any
 * outage or stall, of its producers or of the commits that the questions wait for. */
static void ask(struct rocketmq_server *server, struct half *half, const struct rocketmq_message *message)
{
    uint8_t xid[XID_SIZE];
    group_name group;
    group_name key;
    topic_name topic;
    char id[MESSAGE_ID_SIZE];
    int64_t queue = 0;
    copy_property(group, sizeof group, message->properties, "PGROUP");
    struct rocketmq_connection *producer = groups_pick_producer(server, group, xid_of(xid, half->id));
    if (producer == NULL || !client_has_room(&producer->client))
        return;
    copy_property(topic, sizeof topic, message->properties, "REAL_TOPIC");
    copy_property(key, sizeof key, message->properties, "UNIQ_KEY");
    rocketmq_parse_number(rocketmq_property(message->properties, "REAL_QID"), &queue);
    rocketmq_format_id(id, &server->address, half->id);
    struct rocketmq_item items[] = {{"commitLogOffset", NULL, half->id},
                                    {"tranStateTableOffset", NULL, 0},
                                    {"msgId", key, 0},
                                    {"transactionId", key, 0},
                                    {"offsetMsgId", id, 0},
                                    {"topic", topic, 0}};
    struct chain body = {0};
    rocketmq_write_record(
        &body, message, NULL,
        &(struct record_place){topic, (uint32_t)queue, 0, half->id, message->born_ms, &server->address});
    rocketmq_tell(producer, REQUEST_CHECK_TRANSACTION,
                  (struct rocketmq_output){.items = items, .item_count = COUNT_OF(items), .body = &body});
    half->is_asked = true;
}

static bool is_immune(const struct rocketmq_server *server, const struct rocketmq_message *message)
{
    int64_t seconds;
    uint64_t now_ms = loop_wall_ms(server->service.host->loop);
    return read_immunity(message, &seconds) && seconds > 0 &&
           (now_ms - MINIMUM(now_ms, message->born_ms)) / 1000 < (uint64_t)seconds;
}

static void on_payload(void *arg, const struct blob *payload)
{
    struct rocketmq_server *server = arg;
    struct half *half = find(&server->halves, server->halves.fetched);
    server->halves.fetched = 0;
    timer_start(server->halves.timer, 0);
    if (half == NULL || payload == NULL || server->service.host->is_draining)
        return;
    struct rocketmq_message message = rocketmq_decode(blob_bytes(payload));
    if (half->checks >= CHECKS_MAX)
        set_aside(server, half, &message);
    else if (!is_immune(server, &message))
        ask(server, half, &message);
}

static struct half *first_due(const struct list *list, uint64_t now_ms)
{
    struct half *half = LIST_FIRST(struct half, list, node);
    return half != NULL && half->due_ms <= now_ms ? half : NULL;
}

static void tick(void *arg)
{
    struct rocketmq_server *server = arg;
    struct halves *halves = &server->halves;
    uint64_t now_ms = now_of(server);
    if (halves->by_id != NULL)
        timer_start(halves->timer, TICK_MS);
    for (int i = 0; i < CHECKS_PER_TURN && halves->fetched == 0; i++) {
        struct half *half = first_due(&halves->fresh, now_ms);
        half = half != NULL ? half : first_due(&halves->asked, now_ms);
        if (half == NULL)
            return;
        half->due_ms = now_ms + server->config.check_interval_ms;
        list_move_to_end(&halves->asked, &half->node);
        halves->fetched = half->id;
        if (session_fetch_branch(own_session(server), xid_of((uint8_t[XID_SIZE]){0}, half->id), on_payload,
                                 server) != 0)
            halves->fetched = 0;
    }
}

static void track_branch(void *server, struct bytes xid)
{
    struct cursor cursor = cursor_over(xid.data, xid.size);
    if (xid.size == XID_SIZE && cursor_u8(&cursor) == XID_MARK)
        track(server, cursor_u64(&cursor));
}

void halves_start(void *arg)
{
    struct rocketmq_server *server = arg;
    struct halves *halves = &server->halves;
    *halves = (struct halves){.timer = timer_new(server->service.host->loop, tick, server)};
    list_init(&halves->fresh);
    list_init(&halves->asked);
    session_visit_branches(own_session(server), track_branch, server);
}

void halves_stop(void *arg)
{
    struct rocketmq_server *server = arg;
    struct halves *halves = &server->halves;
    session_cancel_fetch(own_session(server));
    while (halves->by_id != NULL)
        forget(halves, halves->by_id);
    timer_free(halves->timer);
    halves->timer = NULL;
}
