/* Sending. */
#include "client/library/client.h"
#include "client/library/message.h"

/* The payload is copied before the lock is taken. The frame's head goes in front of it later, when the
 * sequence is known. */
static tq_status prepare(struct request **prepared, struct pool *pool, Native__Send *send,
                         const char *destination_text, const tq_message *message)
{
    struct destination destination;
    tq_status status = destination_parse(&destination, destination_text);
    if (status != TQ_OK)
        return status;
    uint8_t marks[BODY_MARKS_SIZE_MAX];
    size_t marks_size = body_marks_encode(message->marks, marks);
    size_t properties_size = message->properties.size + marks_size;
    if (properties_size > PROPERTIES_SIZE_MAX)
        return status_set(TQ_TOO_LARGE, "the properties and the body's type take %zu bytes; the limit is %d",
                          properties_size, PROPERTIES_SIZE_MAX);
    size_t head_room = REQUEST_HEAD_SIZE + strlen(destination.name);
    size_t payload_size = properties_size + message->body.size;
    struct request *request = request_new(pool, NATIVE__TYPE__SEND, head_room + payload_size);
    if (request == NULL)
        return status_no_memory();
    request->frame += head_room;
    request->send.payload_size = payload_size;
    uint8_t *out = put_bytes(request->frame, message->properties.data, message->properties.size);
    put_bytes(put_bytes(out, marks, marks_size), message->body.data, message->body.size);
    send->kind = destination.kind;
    send->name = (char *)destination.name;
    send->properties_size = (uint32_t)properties_size;
    send->priority = (int32_t)message->priority;
    send->ttl_ms = message->ttl_ms;
    send->delay_ms = message->delay_ms;
    send->non_persistent = message->non_persistent;
    *prepared = request;
    return TQ_OK;
}

static tq_status check(const tq_client *client, const struct request *request)
{
    const struct outbox *outbox = &client->outbox;
    if (client->state == CLIENT_FAILED)
        return status_report(&client->failure);
    if (client->session.closing)
        return status_set(TQ_INVALID, "the client is being closed");
    if (client->transaction.open && request->send.on_outcome != NULL)
        return status_set(TQ_INVALID, "a send in a transaction takes no callback");
    if (outbox->refusal_told < outbox->refused)
        return status_set(TQ_AFTER_REFUSAL, "an earlier send was refused: %s", outbox->refusal.text);
    if (request->send.payload_size > client->max_message_size)
        return status_set(TQ_TOO_LARGE, "a message of %zu bytes is over the broker's limit of %zu",
                          request->send.payload_size, client->max_message_size);
    return TQ_OK;
}

static bool is_window_full(const tq_client *client)
{
    return client->outbox.send_count >= client->options.window ||
           client->outbox.send_bytes >= client->options.window_bytes;
}

static tq_status wait_for_window(tq_client *client, const struct request *request)
{
    tq_status status = check(client, request);
    while (status == TQ_OK && is_window_full(client)) {
        status = client_may_wait(client);
        if (status != TQ_OK)
            break;
        session_push(client, true);
        client_wait(client);
        status = check(client, request);
    }
    return status;
}

static void enqueue(tq_client *client, struct request *request, Native__Send *send)
{
    struct outbox *outbox = &client->outbox;
    request->transacted = client->transaction.open;
    client->transaction.touched |= request->transacted;
    request->sequence = request->transacted ? 0 : ++outbox->last_sequence;
    request->send.refused = outbox->refusal_told;
    send->transacted = request->transacted;
    send->sequence = request->sequence;
    send->refused = request->send.refused;
    size_t head_size = frame_head_size(send);
    request->frame -= head_size;
    request->frame_size = head_size + request->send.payload_size;
    frame_write_head(request->frame, NATIVE__TYPE__SEND, send, request->send.payload_size);
    outbox_add(outbox, request);
}

static tq_status send_and_wait(tq_client *client, struct request *request, Native__Send *send)
{
    struct waiter waiter;
    waiter.done = false;
    request->waiter = &waiter;
    enqueue(client, request, send);
    tq_status status = client_await(client, &waiter);
    if (client->outbox.refused == send->sequence)
        client->outbox.refusal_told = send->sequence;
    return status;
}

/* Needs the lock, and takes the request over. */
static tq_status submit(tq_client *client, struct request *request, Native__Send *send, bool wait)
{
    tq_status status = wait ? client_may_wait(client) : TQ_OK;
    if (status == TQ_OK)
        status = wait_for_window(client, request);
    const struct transaction *transaction = &client->transaction;
    if (status != TQ_OK || (transaction->open && transaction->doomed)) {
        pool_give(request);
        return status;
    }
    if (wait && !transaction->open)
        return send_and_wait(client, request, send);
    bool is_alone = list_is_empty(&client->outbox.pending) && !transaction->open;
    enqueue(client, request, send);
    session_push(client, is_alone);
    return TQ_OK;
}

static tq_status send_message(tq_client *client, const char *destination, const tq_message *message,
                              tq_outcome_fn *on_outcome, void *arg, bool wait)
{
    struct request *request = NULL;
    Native__Send send = NATIVE__SEND__INIT;
    tq_status status = prepare(&request, client->send_pool, &send, destination, message);
    client_lock(client);
    if (status == TQ_OK) {
        request->send.on_outcome = on_outcome;
        request->send.arg = arg;
        status = submit(client, request, &send, wait);
    }
    if (send.sequence == 0)
        transaction_watch(client, status);
    client_unlock(client);
    return status;
}

tq_status tq_send(tq_client *client, const char *destination, const tq_message *message)
{
    return send_message(client, destination, message, NULL, NULL, true);
}

tq_status tq_send_async(tq_client *client, const char *destination, const tq_message *message,
                        tq_outcome_fn *on_outcome, void *arg)
{
    return send_message(client, destination, message, on_outcome, arg, false);
}
