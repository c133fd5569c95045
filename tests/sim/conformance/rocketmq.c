/* RocketMQ's remoting protocol, on a topic with one queue. A subscription is a run of held pulls, an
 * acknowledgement stores the group's offset, and a transaction is a half message. A send's opaque number is
 * its place among the client's sends. */
#include "proto/rocketmq.h"

#include "tests/sim/conformance/driver.h"

enum {
    SEND = 10,
    PULL = 11,
    QUERY_OFFSET = 14,
    UPDATE_OFFSET = 15,
    END_TRANSACTION = 37,

    VERSION = 479,
    PULL_IS_HELD_AND_HAS_FILTER = 6,
    HOLD_MS = 15000,
    PREPARED = 4,
    COMMITTED = 8,
    HANDLE_DIGITS = 16, /* at the end of a message id */
    RECORD_OFFSET_AT = 20,
    RECORD_BODY_AT = 84, /* with hosts on IPv4 */
};

/* The opaque numbers of all else. */
enum {
    CALL = MESSAGES_MAX + 1,
    SUBSCRIBING,
    PULLING,
};

struct state {
    uint64_t half; /* its handle */
};

#define ITEMS(...) \
    (const struct rocketmq_item[]){__VA_ARGS__}, COUNT_OF(((const struct rocketmq_item[]){__VA_ARGS__}))
#define QUEUE                                             \
    {"consumerGroup", "g", 0}, {"topic", DESTINATION, 0}, \
    {                                                     \
        "queueId", NULL, 0                                \
    }

static void request(struct sim_client *client, int32_t code, size_t opaque, struct chain *body,
                    const struct rocketmq_item *items, size_t item_count)
{
    rocketmq_write(
        conn_output(client->conn),
        &(struct rocketmq_output){{code, VERSION, (int32_t)opaque, 0, false}, NULL, items, item_count, body});
}

/* The protocol has no greeting, so this asks something that changes nothing. */
static void greet(struct sim_client *client)
{
    request(client, QUERY_OFFSET, CALL, NULL, ITEMS(QUEUE));
}

static void send_message(struct sim_client *client, struct bytes body)
{
    struct chain chain = {0};
    put_bytes(chain_extend(&chain, body.size), body.data, body.size);
    request(client, SEND, client->send_count, &chain,
            ITEMS(QUEUE, {"defaultTopicQueueNums", NULL, 1}, {"properties", "PGROUP\1p\2", 0},
                  {"sysFlag", NULL, client->is_transacted ? PREPARED : 0}));
}

static void subscribe(struct sim_client *client)
{
    request(client, QUERY_OFFSET, SUBSCRIBING, NULL, ITEMS(QUEUE));
}

static void pull(struct sim_client *client, uint64_t offset)
{
    request(client, PULL, PULLING, NULL,
            ITEMS(QUEUE, {"queueOffset", NULL, offset}, {"maxMsgNums", NULL, MESSAGES_MAX},
                  {"sysFlag", NULL, PULL_IS_HELD_AND_HAS_FILTER}, {"subscription", "*", 0},
                  {"suspendTimeoutMillis", NULL, HOLD_MS}));
}

static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    request(client, UPDATE_OFFSET, CALL, NULL, ITEMS(QUEUE, {"commitOffset", NULL, delivery->tag + 1}));
}

/* Once the half is answered. For one that was refused, it names none. */
static void commit(struct sim_client *client)
{
    const struct state *state = client->state;
    if (client->sends[0].answer != ANSWER_PENDING)
        request(client, END_TRANSACTION, CALL, NULL,
                ITEMS({"commitLogOffset", NULL, state->half}, {"commitOrRollback", NULL, COMMITTED}));
}

static uint64_t number_in(const struct rocketmq_frame *frame, const char *name)
{
    int64_t number = 0;
    REQUIRE(rocketmq_parse_number(rocketmq_field(frame, name), &number), "an answer lacks its %s", name);
    return (uint64_t)number;
}

static void on_sent(struct sim_client *client, const struct rocketmq_frame *frame)
{
    struct state *state = client->state;
    char id[128];
    if (rocketmq_text(frame, "msgId", id, sizeof id))
        state->half = strtoull(id + strlen(id) - HANDLE_DIGITS, NULL, 16);
    sim_client_on_confirm(client, (uint64_t)frame->head.opaque, frame->head.code == ROCKETMQ_OK);
    if (client->is_transacted && client->call == ANSWER_PENDING)
        commit(client);
}

/* After an error, such as that of a master which stops, it pulls no more. */
static void on_pulled(struct sim_client *client, const struct rocketmq_frame *frame)
{
    for (struct cursor rest = cursor_over(frame->body.data, frame->body.size); rest.left > 0;) {
        struct cursor record = rest;
        size_t size = cursor_u32(&record);
        cursor_take(&record, RECORD_OFFSET_AT - sizeof(uint32_t));
        uint64_t offset = cursor_u64(&record);
        cursor_take(&record, RECORD_BODY_AT - RECORD_OFFSET_AT - sizeof offset);
        struct bytes body = cursor_sized(&record, 4);
        REQUIRE(!record.overrun && cursor_take(&rest, size) != NULL, "a pulled record is cut short");
        sim_client_on_delivery(client, body, (struct sim_delivery){.tag = offset});
    }
    if (frame->head.code == ROCKETMQ_OK || frame->head.code == ROCKETMQ_NOTHING_NEW ||
        frame->head.code == ROCKETMQ_PULL_AGAIN)
        pull(client, number_in(frame, "nextBeginOffset"));
}

static void on_response(struct sim_client *client, const struct rocketmq_frame *frame)
{
    int32_t opaque = frame->head.opaque;
    bool is_ok = frame->head.code == ROCKETMQ_OK;
    if (opaque == PULLING)
        on_pulled(client, frame);
    else if (opaque < CALL)
        on_sent(client, frame);
    else
        sim_client_on_answer(client, is_ok);
    if (opaque == SUBSCRIBING && is_ok)
        pull(client, number_in(frame, "offset"));
}

static size_t read_frame(struct sim_client *client, struct bytes data)
{
    struct rocketmq_frame frame;
    struct error err;
    int rc = rocketmq_read(&frame, data, ROCKETMQ_FRAME_MAX, &err);
    REQUIRE(rc == 0 || rc == ERR_BUSY, "%s", err.text);
    if (rc == 0 && (frame.head.flags & ROCKETMQ_IS_RESPONSE))
        on_response(client, &frame);
    size_t size = rc == 0 ? frame.size : 0;
    rocketmq_release(&frame);
    return size;
}

const struct driver rocketmq_driver = {
    .name = "rocketmq",
    .port = 10911,
    .lacks = {[FEATURE_QUEUES] = true,
              [FEATURE_REDELIVERY_MARK] = true,
              [FEATURE_WAITING_SENDS] = true,
              [FEATURE_FULL_TRANSACTIONS] = true},
    .state_size = sizeof(struct state),
    .read = read_frame,
    .send = send_message,
    .greet = greet,
    .subscribe = subscribe,
    .acknowledge = acknowledge,
    .commit = commit,
};
