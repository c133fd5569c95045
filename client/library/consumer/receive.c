/* From a Deliver to tq_receive. */
#include "client/library/consumer/consumer.h"
#include "client/library/message/message.h"
#include "common/clock.h"

void subscription_drop_buffered(struct subscription *subscription)
{
    LIST_FOR_EACH (node, &subscription->buffered)
        tq_message_free(CONTAINER_OF(node, tq_message, link));
    list_init(&subscription->buffered);
}

static bool is_full(const struct subscription *subscription)
{
    return subscription->unacked.count + subscription->settling_count >= PREFETCH_MAX;
}

void subscription_on_settled(struct subscription *subscription, size_t count)
{
    if (is_full(subscription))
        pthread_cond_broadcast(&subscription->consumer->arrived);
    subscription->settling_count -= count;
}

int subscriptions_on_deliver(struct consumers *consumers, struct connection *connection,
                             const Native__Deliver *deliver, struct bytes payload, struct error *err)
{
    if (deliver->properties_size > payload.size)
        return error_set(err, ERR_INVALID, "a Deliver frame's properties are longer than its payload");
    struct subscription *subscription = subscription_find(consumers, connection, deliver->subscription);
    if (subscription == NULL)
        return 0;
    tq_consumer *consumer = subscription->consumer;
    tq_message *message = message_from_delivery(connection->pool->delivery_memory, deliver, payload,
                                                (struct destination){consumer->kind, consumer->name},
                                                connection->search.state.group);
    if (message == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    message->connection_index = (uint32_t)connection->index;
    if (list_is_empty(&subscription->buffered))
        pthread_cond_broadcast(&consumer->arrived);
    list_append(&subscription->buffered, &message->link);
    return 0;
}

int subscriptions_on_browsed(struct consumers *consumers, struct connection *connection,
                             const Native__Browsed *browsed, struct error *err)
{
    struct subscription *subscription = subscription_find(consumers, connection, browsed->subscription);
    if (subscription == NULL)
        return 0;
    if (!subscription->consumer->options.browse)
        return error_set(err, ERR_INVALID, "a Browsed for a consumer that does not browse");
    subscription->browsed = true;
    pthread_cond_broadcast(&subscription->consumer->arrived);
    return 0;
}

static bool has_message(const struct subscription *subscription)
{
    return subscription != NULL && !list_is_empty(&subscription->buffered) && !is_full(subscription);
}

/* The subscriptions take turns, except that an open transaction is served from its own group while that has
 * any. */
static struct subscription *next_subscription(const tq_consumer *consumer)
{
    const struct transaction *transaction = &consumer->pool->transaction;
    if (transaction->open && transaction->connection != NULL &&
        has_message(consumer_subscription(consumer, transaction->connection->index)))
        return consumer->subscriptions[transaction->connection->index];
    for (size_t i = 0, slot = consumer->turn; i < consumer->subscription_slots; i++) {
        slot = slot + 1 < consumer->subscription_slots ? slot + 1 : 0;
        if (has_message(consumer->subscriptions[slot]))
            return consumer->subscriptions[slot];
    }
    return NULL;
}

static bool has_browsed_all(const tq_consumer *consumer)
{
    for (size_t i = 0; consumer->options.browse && i < consumer->subscription_slots; i++)
        if (consumer->subscriptions[i] != NULL && consumer->subscriptions[i]->is_wanted &&
            !consumer->subscriptions[i]->browsed)
            return false;
    return consumer->options.browse;
}

static bool must_wait(const tq_consumer *consumer)
{
    return next_subscription(consumer) == NULL && consumer->failure.status == TQ_OK && !consumer->has_gap &&
           !has_browsed_all(consumer);
}

static tq_status wait_for_message(tq_consumer *consumer, int64_t timeout_ms)
{
    struct connection_pool *pool = consumer->pool;
    if (timeout_ms != 0) {
        tq_status status = monitor_may_wait(&pool->monitor);
        if (status != TQ_OK)
            return status;
        for (size_t i = 0; i < pool->count; i++)
            connection_push(pool->at[i], true); /* the broker may be waiting for acknowledgements */
        monitor_unlock(&pool->monitor);         /* tells others of any room that this has made */
        struct timespec deadline = clock_after(timeout_ms);
        monitor_lock(&pool->monitor);
        for (int rc = 0; rc == 0 && must_wait(consumer);)
            rc = pthread_cond_clockwait(&consumer->arrived, &pool->monitor.lock, CLOCK_MONOTONIC, &deadline);
    }
    return must_wait(consumer) ? status_set(TQ_TIMEOUT, "no message came in time") : TQ_OK;
}

/* Until the broker has sent all, a browser's copies are kept only to be counted. */
static tq_status count_copy(struct subscription *subscription, const tq_message *message)
{
    if (subscription->browsed)
        return TQ_OK;
    uint64_t receipt = ++subscription->consumer->last_receipt;
    if (!unacked_add(&subscription->unacked, receipt, message->id))
        return status_no_memory();
    bool is_due = message->link.next == &subscription->buffered ||
                  subscription->unacked.count >= subscription->consumer->options.prefetch / 2;
    if (!is_due || subscription_renew_browse(subscription) == TQ_OK)
        return TQ_OK;
    unacked_remove(&subscription->unacked, unacked_after(&subscription->unacked, receipt) - 1);
    return TQ_NO_MEMORY;
}

static tq_status hold(struct subscription *subscription, tq_message *message)
{
    message->receipt = ++subscription->consumer->last_receipt;
    subscription->consumer->consumers->balancer->last_source = subscription->connection;
    return unacked_add(&subscription->unacked, message->receipt, message->id) ? TQ_OK : status_no_memory();
}

static tq_status hand_over(tq_consumer *consumer, tq_message **received)
{
    if (consumer->failure.status != TQ_OK)
        return status_report(&consumer->failure);
    if (consumer->has_gap) {
        consumer->has_gap = false;
        return status_set(TQ_INTERRUPTED,
                          "the subscription ended while the client was away, and has begun anew; "
                          "messages from that time may be missing");
    }
    struct subscription *subscription = next_subscription(consumer);
    if (subscription == NULL)
        return status_set(TQ_END, "the browse is complete");
    tq_message *message = CONTAINER_OF(subscription->buffered.next, tq_message, link);
    tq_status status =
        consumer->options.browse ? count_copy(subscription, message) : hold(subscription, message);
    if (status != TQ_OK)
        return status;
    consumer->turn = subscription->connection->index;
    list_remove(&message->link);
    *received = message;
    return TQ_OK;
}

tq_status tq_receive(tq_consumer *consumer, int64_t timeout_ms, tq_message **message)
{
    *message = NULL;
    if (timeout_ms < TQ_FOREVER)
        return status_set(TQ_INVALID, "the time-out must be 0 or more, or TQ_FOREVER");
    monitor_lock(&consumer->pool->monitor);
    tq_status status = must_wait(consumer) ? wait_for_message(consumer, timeout_ms) : TQ_OK;
    if (status == TQ_OK)
        status = hand_over(consumer, message);
    monitor_unlock(&consumer->pool->monitor);
    return status;
}
