/* Acknowledging, requeueing and rejecting. A run of calls shares one Settle. */
#include "client/library/consumer/consumer.h"
#include "client/library/message/message.h"

#include <inttypes.h>

enum {
    SETTLE_IDS_IN_RUN = 512,
    SETTLE_IDS_BETWEEN_OTHERS = 4,
};

/* What a call does to its message. */
struct settlement {
    enum verdict verdict;
    const char *cause;
    bool is_through; /* and to all that were received before it */
};

/* Only the newest request may grow: an acknowledgement must not overtake a send that came before it. */
static struct request *settle_with_room(struct subscription *subscription, struct settlement how,
                                        size_t count)
{
    struct connection_pool *pool = subscription->connection->pool;
    bool transacted = pool->transaction.open && how.verdict == VERDICT_ACKNOWLEDGE;
    struct request *tail = request_queue_open_tail(&subscription->connection->requests);
    bool matches = tail != NULL && tail->type == NATIVE__TYPE__SETTLE && tail->subscription == subscription &&
                   tail->transacted == transacted && tail->settle.verdict == how.verdict &&
                   (how.verdict != VERDICT_REJECT || strcmp(tail->settle.cause, how.cause) == 0);
    if (matches && count <= tail->settle.capacity - tail->settle.count)
        return tail;
    size_t capacity = tail == NULL || matches ? SETTLE_IDS_IN_RUN : SETTLE_IDS_BETWEEN_OTHERS;
    struct request *request = request_new_settle(how.verdict, how.cause, MAXIMUM(capacity, count));
    if (request == NULL)
        return NULL;
    request->subscription = subscription;
    request->consumer_id = subscription->consumer->id;
    request->transacted = transacted;
    pool->transaction.touched |= transacted;
    request_queue_add(subscription->connection, request);
    return request;
}

/* Moves the unacked entries from `first` to `end` into the request queue. */
static tq_status settle_entries(struct subscription *subscription, size_t first, size_t end,
                                struct settlement how)
{
    struct connection_pool *pool = subscription->connection->pool;
    struct unacked *unacked = &subscription->unacked;
    bool is_alone = list_is_empty(&subscription->connection->requests.pending) && !pool->transaction.open;
    if (how.verdict == VERDICT_ACKNOWLEDGE && transaction_join(subscription->connection) != TQ_OK)
        return TQ_INVALID;
    struct request *request = settle_with_room(subscription, how, MINIMUM(end - first, unacked->count));
    if (request == NULL)
        return status_no_memory();
    for (size_t i = first; i < end; i++) {
        if (unacked->entries[i].removed)
            continue;
        request->space[request->settle.count++] = unacked->entries[i].id;
        subscription->settling_count++;
        unacked_remove(unacked, i);
    }
    connection_push(subscription->connection, is_alone);
    return TQ_OK;
}

tq_status subscription_renew_browse(struct subscription *subscription)
{
    return settle_entries(subscription, subscription->unacked.first, subscription->unacked.end,
                          (struct settlement){VERDICT_BROWSED, "", false});
}

static tq_status check(const tq_consumer *consumer, struct settlement how)
{
    if (consumer->options.browse)
        return status_set(TQ_INVALID, "a browser's messages cannot be settled");
    if (consumer->failure.status != TQ_OK)
        return status_report(&consumer->failure);
    if (consumer->pool->is_closing)
        return status_set(TQ_INVALID, "the client is being closed");
    if (consumer->kind == NATIVE__KIND__STREAM && how.verdict == VERDICT_REJECT)
        return status_set(TQ_INVALID, "a stream's messages cannot be rejected");
    if (consumer->kind == NATIVE__KIND__STREAM && how.verdict == VERDICT_ACKNOWLEDGE &&
        consumer->pool->transaction.open)
        return status_set(TQ_INVALID, "a stream's messages cannot be acknowledged in a transaction");
    return TQ_OK;
}

/* Receipts rise through all of a consumer's subscriptions. */
static tq_status settle_through(tq_consumer *consumer, uint64_t receipt, struct settlement how)
{
    tq_status status = TQ_OK;
    for (size_t i = 0; i < consumer->subscription_slots && status == TQ_OK; i++) {
        struct subscription *subscription = consumer->subscriptions[i];
        size_t end = subscription != NULL ? unacked_after(&subscription->unacked, receipt) : 0;
        if (subscription != NULL && end > subscription->unacked.first)
            status = settle_entries(subscription, subscription->unacked.first, end, how);
    }
    return status;
}

static tq_status settle(tq_consumer *consumer, const tq_message *message, struct settlement how)
{
    tq_status status = check(consumer, how);
    if (status != TQ_OK)
        return status;
    struct subscription *subscription = consumer_subscription(consumer, message->connection_index);
    size_t end = subscription != NULL ? unacked_after(&subscription->unacked, message->receipt) : 0;
    const struct unacked_entry *entry = subscription != NULL && end > subscription->unacked.first
                                            ? &subscription->unacked.entries[end - 1]
                                            : NULL;
    if (entry == NULL || entry->removed || entry->receipt != message->receipt || entry->id != message->id)
        return status_set(TQ_NOT_HELD,
                          "message %" PRIu64 " is settled already, or left this consumer in a failover",
                          message->id);
    return how.is_through ? settle_through(consumer, message->receipt, how)
                          : settle_entries(subscription, end - 1, end, how);
}

static tq_status lock_and_settle(tq_consumer *consumer, const tq_message *message, struct settlement how)
{
    monitor_lock(&consumer->pool->monitor);
    tq_status status = settle(consumer, message, how);
    if (how.verdict == VERDICT_ACKNOWLEDGE)
        transaction_watch(consumer->pool, status);
    monitor_unlock(&consumer->pool->monitor);
    return status;
}

tq_status tq_ack(tq_consumer *consumer, const tq_message *message)
{
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_ACKNOWLEDGE, "", false});
}

tq_status tq_ack_through(tq_consumer *consumer, const tq_message *message)
{
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_ACKNOWLEDGE, "", true});
}

tq_status tq_requeue(tq_consumer *consumer, const tq_message *message)
{
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_REQUEUE, "", false});
}

tq_status tq_reject(tq_consumer *consumer, const tq_message *message, const char *cause)
{
    cause = cause != NULL ? cause : "";
    if (cause[0] != '\0' && !text_is_printable(cause, REJECT_CAUSE_MAX))
        return status_set(TQ_INVALID, "a cause must be at most %d bytes of printable UTF-8",
                          REJECT_CAUSE_MAX);
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_REJECT, cause, false});
}
