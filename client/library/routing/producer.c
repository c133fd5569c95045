/* Sending. */
#include "client/library/message/message.h"
#include "client/library/routing/balancer.h"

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

/* The request queue with a refusal that the application does not know of, or NULL. */
static const struct request_queue *find_refusal(struct connection_pool *pool)
{
    for (size_t i = 0; pool->outcomes.may_have_refusal && i < pool->count; i++)
        if (pool->at[i]->requests.refusal_told < pool->at[i]->requests.refused)
            return &pool->at[i]->requests;
    pool->outcomes.may_have_refusal = false;
    return NULL;
}

static tq_status check(struct connection_pool *pool, const struct request *request)
{
    if (pool->failure.status != TQ_OK)
        return status_report(&pool->failure);
    if (pool->is_closing)
        return status_set(TQ_INVALID, "the client is being closed");
    if (pool->transaction.open && request->send.on_outcome != NULL)
        return status_set(TQ_INVALID, "a send in a transaction takes no callback");
    const struct request_queue *refusing = find_refusal(pool);
    if (refusing != NULL)
        return status_set(TQ_AFTER_REFUSAL, "an earlier send was refused: %s", refusing->refusal.text);
    return TQ_OK;
}

static tq_status check_connection(struct connection *connection, const struct request *request)
{
    if (connection->outage.status != TQ_OK)
        return status_report(&connection->outage);
    if (request->send.payload_size > connection->max_message_size)
        return status_set(TQ_TOO_LARGE, "a message of %zu bytes is over the broker's limit of %zu",
                          request->send.payload_size, connection->max_message_size);
    return transaction_join(connection);
}

/* Waits until a connection may take the send. It picks again after each wait. */
static tq_status find_connection(struct balancer *balancer, const struct request *request,
                                 const Native__Send *send, struct connection **found)
{
    struct connection_pool *pool = balancer->pool;
    struct destination destination = {send->kind, send->name};
    struct bytes properties = {request->frame, send->properties_size};
    for (;;) {
        struct pick pick = {pool->only, false};
        tq_status status = check(pool, request);
        if (status == TQ_OK && pick.connection == NULL)
            status = balancer_pick(balancer, destination, properties, &pick);
        if (status == TQ_OK && !pick.must_wait)
            status = check_connection(pick.connection, request);
        *found = pick.connection;
        if (status != TQ_OK || (!pick.must_wait && !connection_is_full(pick.connection)))
            return status;
        status = monitor_may_wait(&pool->monitor);
        if (status != TQ_OK)
            return status;
        if (pick.connection != NULL)
            connection_push(pick.connection, true);
        monitor_wait(&pool->monitor);
    }
}

static void enqueue(struct connection *connection, struct request *request, Native__Send *send)
{
    struct request_queue *requests = &connection->requests;
    struct transaction *transaction = &connection->pool->transaction;
    request->transacted = transaction->open;
    transaction->touched |= request->transacted;
    request->sequence = request->transacted ? 0 : ++requests->last_sequence;
    request->send.refused = requests->refusal_told;
    send->transacted = request->transacted;
    send->sequence = request->sequence;
    send->refused = request->send.refused;
    size_t head_size = frame_head_size(send);
    request->frame -= head_size;
    request->frame_size = head_size + request->send.payload_size;
    frame_write_head(request->frame, NATIVE__TYPE__SEND, send, request->send.payload_size);
    request_queue_add(connection, request);
}

/* Needs the lock, and takes the request over. */
static tq_status submit(struct balancer *balancer, struct request *request, Native__Send *send, bool wait)
{
    struct connection_pool *pool = balancer->pool;
    struct connection *connection = NULL;
    tq_status status = wait ? monitor_may_wait(&pool->monitor) : TQ_OK;
    if (status == TQ_OK)
        status = find_connection(balancer, request, send, &connection);
    const struct transaction *transaction = &pool->transaction;
    if (status != TQ_OK || (transaction->open && transaction->is_rollback_only)) {
        pool_give(request);
        return status;
    }
    bool is_alone = list_is_empty(&connection->requests.pending) && !transaction->open;
    enqueue(connection, request, send);
    if (!wait || transaction->open) {
        connection_push(connection, is_alone);
        return TQ_OK;
    }
    status = connection_await(connection, request);
    if (connection->requests.refused == send->sequence)
        connection->requests.refusal_told = send->sequence;
    return status;
}

tq_status producer_send(struct balancer *balancer, const char *destination, const tq_message *message,
                        tq_outcome_fn *on_outcome, void *arg, bool wait)
{
    struct connection_pool *pool = balancer->pool;
    struct request *request = NULL;
    Native__Send send = NATIVE__SEND__INIT;
    tq_status status = prepare(&request, pool->send_memory, &send, destination, message);
    monitor_lock(&pool->monitor);
    if (status == TQ_OK) {
        request->send.on_outcome = on_outcome;
        request->send.arg = arg;
        status = submit(balancer, request, &send, wait);
    }
    if (send.sequence == 0)
        transaction_watch(pool, status);
    monitor_unlock(&pool->monitor);
    return status;
}
