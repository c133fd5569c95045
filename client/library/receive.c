/* From a Deliver to tq_receive. */
#include "client/library/client.h"
#include "client/library/clock.h"
#include "client/library/consumer.h"
#include "client/library/message.h"

#include <errno.h>

void feed_drop_buffered(struct feed *feed)
{
    LIST_FOR_EACH (node, &feed->buffered)
        tq_message_free(CONTAINER_OF(node, tq_message, link));
    list_init(&feed->buffered);
}

static bool is_full(const struct feed *feed)
{
    return feed->held.count + feed->settling_count >= PREFETCH_MAX;
}

void feed_on_settled(struct feed *feed, size_t count)
{
    if (is_full(feed))
        pthread_cond_broadcast(&feed->consumer->arrived);
    feed->settling_count -= count;
}

int feeds_on_deliver(struct lane *lane, const Native__Deliver *deliver, struct bytes payload,
                     struct error *err)
{
    if (deliver->properties_size > payload.size)
        return error_set(err, ERR_INVALID, "a Deliver frame's properties are longer than its payload");
    struct feed *feed = feed_find(lane, deliver->subscription);
    if (feed == NULL)
        return 0;
    tq_consumer *consumer = feed->consumer;
    tq_message *message =
        message_from_delivery(lane->client->delivery_pool, deliver, payload,
                              (struct destination){consumer->kind, consumer->name}, lane->search.group);
    if (message == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    message->lane_index = (uint32_t)lane->index;
    if (list_is_empty(&feed->buffered))
        pthread_cond_broadcast(&consumer->arrived);
    list_append(&feed->buffered, &message->link);
    return 0;
}

int feeds_on_browsed(struct lane *lane, const Native__Browsed *browsed, struct error *err)
{
    struct feed *feed = feed_find(lane, browsed->subscription);
    if (feed == NULL)
        return 0;
    if (!feed->consumer->options.browse)
        return error_set(err, ERR_INVALID, "a Browsed for a consumer that does not browse");
    feed->browsed = true;
    pthread_cond_broadcast(&feed->consumer->arrived);
    return 0;
}

static bool has_message(const struct feed *feed)
{
    return feed != NULL && !list_is_empty(&feed->buffered) && !is_full(feed);
}

/* The feeds take turns, except that an open transaction is served from its own group while that has any. */
static struct feed *next_feed(const tq_consumer *consumer)
{
    const struct transaction *transaction = &consumer->client->transaction;
    if (transaction->open && transaction->lane != NULL &&
        has_message(consumer_feed(consumer, transaction->lane->index)))
        return consumer->feeds[transaction->lane->index];
    for (size_t i = 0, slot = consumer->turn; i < consumer->feed_slots; i++) {
        slot = slot + 1 < consumer->feed_slots ? slot + 1 : 0;
        if (has_message(consumer->feeds[slot]))
            return consumer->feeds[slot];
    }
    return NULL;
}

static bool has_browsed_all(const tq_consumer *consumer)
{
    for (size_t i = 0; consumer->options.browse && i < consumer->feed_slots; i++)
        if (consumer->feeds[i] != NULL && consumer->feeds[i]->is_wanted && !consumer->feeds[i]->browsed)
            return false;
    return consumer->options.browse;
}

static bool must_wait(const tq_consumer *consumer)
{
    return next_feed(consumer) == NULL && consumer->failure.status == TQ_OK && !consumer->has_gap &&
           !has_browsed_all(consumer);
}

static tq_status wait_for_message(tq_consumer *consumer, int64_t timeout_ms)
{
    tq_client *client = consumer->client;
    if (timeout_ms != 0) {
        tq_status status = client_may_wait(client);
        if (status != TQ_OK)
            return status;
        for (size_t i = 0; i < client->lane_count; i++)
            lane_push(client->lanes[i], true); /* the broker may be waiting for acknowledgements */
        client_unlock(client);                 /* tells others of any room that this has made */
        struct timespec deadline = clock_after(timeout_ms);
        client_lock(client);
        while (must_wait(consumer))
            if (pthread_cond_timedwait(&consumer->arrived, &client->lock, &deadline) == ETIMEDOUT)
                break;
    }
    return must_wait(consumer) ? status_set(TQ_TIMEOUT, "no message came in time") : TQ_OK;
}

/* Until the broker has sent all, a browser's copies are held only to be counted. */
static tq_status count_copy(struct feed *feed, const tq_message *message)
{
    if (feed->browsed)
        return TQ_OK;
    uint64_t receipt = ++feed->consumer->last_receipt;
    if (!held_add(&feed->held, receipt, message->id))
        return status_no_memory();
    bool is_due =
        message->link.next == &feed->buffered || feed->held.count >= feed->consumer->options.prefetch / 2;
    if (!is_due || feed_renew_browse(feed) == TQ_OK)
        return TQ_OK;
    held_remove(&feed->held, held_after(&feed->held, receipt) - 1);
    return TQ_NO_MEMORY;
}

static tq_status hold(struct feed *feed, tq_message *message)
{
    message->receipt = ++feed->consumer->last_receipt;
    feed->lane->client->last_source = feed->lane;
    return held_add(&feed->held, message->receipt, message->id) ? TQ_OK : status_no_memory();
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
    struct feed *feed = next_feed(consumer);
    if (feed == NULL)
        return status_set(TQ_END, "the browse is complete");
    tq_message *message = CONTAINER_OF(feed->buffered.next, tq_message, link);
    tq_status status = consumer->options.browse ? count_copy(feed, message) : hold(feed, message);
    if (status != TQ_OK)
        return status;
    consumer->turn = feed->lane->index;
    list_remove(&message->link);
    *received = message;
    return TQ_OK;
}

tq_status tq_receive(tq_consumer *consumer, int64_t timeout_ms, tq_message **message)
{
    *message = NULL;
    if (timeout_ms < TQ_FOREVER)
        return status_set(TQ_INVALID, "the time-out must be 0 or more, or TQ_FOREVER");
    client_lock(consumer->client);
    tq_status status = must_wait(consumer) ? wait_for_message(consumer, timeout_ms) : TQ_OK;
    if (status == TQ_OK)
        status = hand_over(consumer, message);
    client_unlock(consumer->client);
    return status;
}
