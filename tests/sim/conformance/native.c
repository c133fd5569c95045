/* The native protocol. A send's sequence is its place among the client's sends. */
#include "proto/channel.h"
#include "proto/client.pb-c.h"
#include "tests/sim/conformance/driver.h"

enum {
    SUBSCRIPTION = 1,
    REQUEST = 1,
};

struct state {
    bool has_preamble;
    uint64_t refused; /* the newest sequence */
};

static void write_frame(struct sim_client *client, Native__Type type, const void *header, struct blob *body)
{
    frame_append(conn_output(client->conn), type, header, body);
}

static void greet(struct sim_client *client)
{
    Native__Hello hello = NATIVE__HELLO__INIT;
    hello.client_id = (ProtobufCBinaryData){sizeof client->id, (uint8_t *)&client->id};
    preamble_write(chain_extend(conn_output(client->conn), PREAMBLE_SIZE), &native_protocol);
    write_frame(client, NATIVE__TYPE__HELLO, &hello, NULL);
}

static void send_message(struct sim_client *client, struct bytes body)
{
    const struct state *state = client->state;
    struct blob *payload = blob_copy(body);
    Native__Send send = NATIVE__SEND__INIT;
    send.sequence = client->is_transacted ? 0 : client->send_count;
    send.name = DESTINATION;
    send.transacted = client->is_transacted;
    send.refused = state->refused;
    write_frame(client, NATIVE__TYPE__SEND, &send, payload);
    blob_unref(payload);
}

static void subscribe(struct sim_client *client)
{
    Native__Subscribe request = NATIVE__SUBSCRIBE__INIT;
    request.subscription = SUBSCRIPTION;
    request.name = DESTINATION;
    request.prefetch = MESSAGES_MAX;
    write_frame(client, NATIVE__TYPE__SUBSCRIBE, &request, NULL);
}

static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    uint64_t id = delivery->tag;
    Native__Settle settle = NATIVE__SETTLE__INIT;
    settle.request = REQUEST;
    settle.subscription = SUBSCRIPTION;
    settle.n_ids = 1;
    settle.ids = &id;
    settle.transacted = client->is_transacted;
    write_frame(client, NATIVE__TYPE__SETTLE, &settle, NULL);
}

static void commit(struct sim_client *client)
{
    Native__Commit request = NATIVE__COMMIT__INIT;
    request.request = REQUEST;
    request.sequence = 1;
    write_frame(client, NATIVE__TYPE__COMMIT, &request, NULL);
}

static void on_confirm(struct sim_client *client, const Native__Confirm *confirm)
{
    for (uint64_t send = 1; send <= confirm->sequence; send++)
        if (send > client->send_count || client->sends[send - 1].answer == ANSWER_PENDING)
            sim_client_on_confirm(client, send, true);
}

static void on_frame(struct sim_client *client, const struct frame *frame)
{
    struct state *state = client->state;
    const Native__Deliver *deliver = frame->header;
    switch (frame->type) {
    case NATIVE__TYPE__WELCOME:
        sim_client_on_answer(client, true);
        break;
    case NATIVE__TYPE__SUBSCRIBED:
        sim_client_on_answer(client, ((const Native__Subscribed *)frame->header)->code == NATIVE__CODE__OK);
        break;
    case NATIVE__TYPE__DONE:
        sim_client_on_answer(client, ((const Native__Done *)frame->header)->code == NATIVE__CODE__OK);
        break;
    case NATIVE__TYPE__CONFIRM:
        on_confirm(client, frame->header);
        break;
    case NATIVE__TYPE__REFUSE:
        state->refused = ((const Native__Refuse *)frame->header)->sequence;
        sim_client_on_confirm(client, state->refused, false);
        break;
    case NATIVE__TYPE__DELIVER:
        sim_client_on_delivery(client, frame->body,
                               (struct sim_delivery){.is_marked = deliver->redelivered, .tag = deliver->id});
        break;
    case NATIVE__TYPE__CLOSE:
        client->empty_frames += ((const Native__Close *)frame->header)->code == NATIVE__CODE__UNAVAILABLE;
        break;
    default:
        REQUIRE(frame->type == NATIVE__TYPE__PING, "a frame of type %u is out of place", frame->type);
        client->empty_frames++;
    }
}

static size_t read_frame(struct sim_client *client, struct bytes data)
{
    struct state *state = client->state;
    struct arena arena = {0};
    struct frame frame;
    struct error err;
    if (!state->has_preamble) {
        state->has_preamble = data.size >= PREAMBLE_SIZE;
        client->empty_frames += state->has_preamble;
        return state->has_preamble ? PREAMBLE_SIZE : 0;
    }
    int rc = frame_read(&frame, &native_protocol, data, KIB, &arena, &err);
    REQUIRE(rc == 0 || rc == ERR_BUSY, "%s", err.text);
    if (rc == 0)
        on_frame(client, &frame);
    arena_reset(&arena);
    return rc == 0 ? frame.size : 0;
}

const struct driver native_driver = {
    .name = "native",
    .port = PORT_NATIVE,
    .lacks = {[FEATURE_WAITING_SENDS] = true},
    .state_size = sizeof(struct state),
    .read = read_frame,
    .send = send_message,
    .greet = greet,
    .subscribe = subscribe,
    .acknowledge = acknowledge,
    .commit = commit,
};
