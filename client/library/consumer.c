/* Subscribing, receiving and unsubscribing. */
#include "client/library/consumer.h"

#include "client/library/client.h"
#include "client/library/clock.h"
#include "client/library/message.h"

#include <errno.h>
#include <stdlib.h>

tq_consumer *consumer_find(const tq_client *client, uint32_t subscription)
{
    tq_consumer *consumer = client->consumers[subscription % SUBSCRIPTIONS_MAX];
    return consumer != NULL && consumer->subscription == subscription ? consumer : NULL;
}

Native__Subscribe consumer_subscribe_header(tq_consumer *consumer)
{
    Native__Subscribe subscribe = NATIVE__SUBSCRIBE__INIT;
    subscribe.subscription = consumer->subscription;
    subscribe.kind = consumer->kind;
    subscribe.name = consumer->name;
    subscribe.prefetch = consumer->options.prefetch;
    subscribe.prefetch_bytes = consumer->options.prefetch_bytes;
    if (consumer->options.selector != NULL)
        subscribe.selector = consumer->options.selector;
    subscribe.durable = consumer->options.durable.name;
    subscribe.client_id = consumer->options.durable.client_id;
    subscribe.browse = consumer->options.browse;
    subscribe.exclusive = consumer->options.exclusive;
    return subscribe;
}

void consumer_drop_buffered(tq_consumer *consumer)
{
    LIST_FOR_EACH (node, &consumer->buffered)
        tq_message_free(CONTAINER_OF(node, tq_message, link));
    list_init(&consumer->buffered);
}

static bool is_full(const tq_consumer *consumer)
{
    return consumer->held.count + consumer->settling_count >= PREFETCH_MAX;
}

void consumer_on_settled(tq_consumer *consumer, size_t count)
{
    if (is_full(consumer))
        pthread_cond_broadcast(&consumer->arrived);
    consumer->settling_count -= count;
}

int consumers_on_deliver(tq_client *client, const Native__Deliver *deliver, struct bytes payload,
                         struct error *err)
{
    if (deliver->properties_size > payload.size)
        return error_set(err, ERR_INVALID, "a Deliver frame's properties are longer than its payload");
    tq_consumer *consumer = consumer_find(client, deliver->subscription);
    if (consumer == NULL)
        return 0;
    tq_message *message = message_from_delivery(client->delivery_pool, deliver, payload,
                                                (struct destination){consumer->kind, consumer->name});
    if (message == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    if (list_is_empty(&consumer->buffered))
        pthread_cond_broadcast(&consumer->arrived);
    list_append(&consumer->buffered, &message->link);
    return 0;
}

int consumers_on_browsed(tq_client *client, const Native__Browsed *browsed, struct error *err)
{
    tq_consumer *consumer = consumer_find(client, browsed->subscription);
    if (consumer == NULL)
        return 0;
    if (!consumer->options.browse)
        return error_set(err, ERR_INVALID, "a Browsed for a consumer that does not browse");
    consumer->browsed = true;
    pthread_cond_broadcast(&consumer->arrived);
    return 0;
}

static tq_consumer *consumer_new(tq_client *client, const struct destination *destination,
                                 const tq_consumer_options *options)
{
    tq_consumer *consumer = calloc(1, sizeof *consumer);
    if (consumer == NULL || consumer_options_copy(&consumer->options, options) != TQ_OK) {
        free(consumer);
        return NULL;
    }
    consumer->client = client;
    consumer->kind = destination->kind;
    TEXT_COPY(consumer->name, destination->name);
    list_init(&consumer->buffered);
    clock_init_condition(&consumer->arrived);
    return consumer;
}

static void consumer_free(tq_consumer *consumer)
{
    if (consumer->subscription != 0)
        consumer->client->consumers[consumer->subscription % SUBSCRIPTIONS_MAX] = NULL;
    consumer_drop_buffered(consumer);
    held_clear(&consumer->held);
    pthread_cond_destroy(&consumer->arrived);
    free(consumer->options.selector);
    free(consumer);
}

static tq_status take_subscription(tq_client *client, tq_consumer *consumer)
{
    for (size_t tries = 0; tries < (size_t)2 * SUBSCRIPTIONS_MAX; tries++) {
        uint32_t subscription = ++client->last_subscription;
        if (subscription != 0 && client->consumers[subscription % SUBSCRIPTIONS_MAX] == NULL) {
            consumer->subscription = subscription;
            client->consumers[subscription % SUBSCRIPTIONS_MAX] = consumer;
            return TQ_OK;
        }
    }
    return status_set(TQ_LIMIT, "a client can have at most %d consumers", SUBSCRIPTIONS_MAX);
}

static tq_status subscribe(tq_client *client, tq_consumer *consumer)
{
    tq_status status = status_report(&client->failure);
    if (status == TQ_OK)
        status = take_subscription(client, consumer);
    if (status != TQ_OK)
        return status;
    Native__Subscribe header = consumer_subscribe_header(consumer);
    struct request *request = request_new(NULL, NATIVE__TYPE__SUBSCRIBE, frame_head_size(&header));
    if (request == NULL)
        return status_no_memory();
    struct waiter waiter = {0};
    request->consumer = consumer;
    request->waiter = &waiter;
    request_encode(request, &header);
    outbox_add(&client->outbox, request);
    return client_await(client, &waiter);
}

static tq_status check_fit(struct destination destination, const tq_consumer_options *options)
{
    bool is_queue = destination.kind == NATIVE__KIND__QUEUE;
    if (!is_queue && destination.kind != NATIVE__KIND__TOPIC)
        return status_set(TQ_INVALID, "only its owner can consume from a temporary destination");
    if (options != NULL && is_queue && options->durable.name[0] != '\0')
        return status_set(TQ_INVALID, "only a topic has durable subscriptions");
    if (options != NULL && !is_queue && (options->browse || options->exclusive))
        return status_set(TQ_INVALID, "only a queue has browsers and exclusive consumers");
    if (options != NULL && options->browse && options->exclusive)
        return status_set(TQ_INVALID, "a browser cannot be exclusive");
    return TQ_OK;
}

tq_status tq_consumer_open(tq_client *client, const char *destination_text,
                           const tq_consumer_options *options, tq_consumer **opened)
{
    struct destination destination;
    *opened = NULL;
    tq_status status = client_may_wait(client);
    if (status == TQ_OK)
        status = destination_parse(&destination, destination_text);
    if (status == TQ_OK)
        status = check_fit(destination, options);
    if (status != TQ_OK)
        return status;
    tq_consumer *consumer = consumer_new(client, &destination, options);
    if (consumer == NULL)
        return status_no_memory();
    client_lock(client);
    status = subscribe(client, consumer);
    if (status == TQ_OK)
        *opened = consumer;
    else
        consumer_free(consumer);
    client_unlock(client);
    return status;
}

static tq_status unsubscribe(tq_client *client, tq_consumer *consumer)
{
    if (consumer->options.browse)
        held_clear(&consumer->held);
    size_t count = consumer->held.count;
    size_t size = count * (sizeof(uint64_t) + ENCODED_ID_SIZE_MAX) + REQUEST_HEAD_SIZE;
    struct request *request = request_new(NULL, NATIVE__TYPE__UNSUBSCRIBE, size);
    if (request == NULL) {
        shutdown(client->wire.descriptor, SHUT_RDWR); /* a reconnect ends the subscription too */
        return TQ_OK;
    }
    struct waiter waiter = {0};
    request->consumer = consumer;
    request->waiter = &waiter;
    request->frame = (uint8_t *)held_copy_ids(&consumer->held, request->space);
    outbox_add(&client->outbox, request);
    Native__Unsubscribe header = NATIVE__UNSUBSCRIBE__INIT;
    header.request = request->number;
    header.subscription = consumer->subscription;
    header.n_seen = count;
    header.seen = request->space;
    request_encode(request, &header);
    consumer->subscribed = false;
    return client_await(client, &waiter);
}

tq_status tq_consumer_close(tq_consumer *consumer)
{
    tq_status status = consumer == NULL ? TQ_OK : client_may_wait(consumer->client);
    if (consumer == NULL || status != TQ_OK)
        return status;
    tq_client *client = consumer->client;
    client_lock(client);
    session_hurry(client);
    while (consumer->settling_count > 0 || client->state == CLIENT_RESUMING)
        client_wait(client);
    if (client->state == CLIENT_READY && consumer->subscribed)
        status = unsubscribe(client, consumer);
    consumer_free(consumer);
    client_unlock(client);
    return status;
}

static tq_status forget(tq_client *client, struct durable_name *durable)
{
    tq_status status = status_report(&client->failure);
    if (status != TQ_OK)
        return status;
    struct request *request = request_new(NULL, NATIVE__TYPE__FORGET, REQUEST_HEAD_SIZE + sizeof *durable);
    if (request == NULL)
        return status_no_memory();
    struct waiter waiter = {0};
    request->waiter = &waiter;
    outbox_add(&client->outbox, request);
    Native__Forget header = NATIVE__FORGET__INIT;
    header.request = request->number;
    header.durable = durable->name;
    header.client_id = durable->client_id;
    request_encode(request, &header);
    return client_await(client, &waiter);
}

tq_status tq_unsubscribe(tq_client *client, const char *name, const char *client_id)
{
    struct durable_name durable;
    tq_status status = client_may_wait(client);
    if (status == TQ_OK)
        status = durable_name_set(&durable, name, client_id);
    if (status != TQ_OK)
        return status;
    client_lock(client);
    status = forget(client, &durable);
    client_unlock(client);
    return status;
}

static bool must_wait(const tq_consumer *consumer)
{
    return (list_is_empty(&consumer->buffered) || is_full(consumer)) && consumer->failure.status == TQ_OK &&
           !consumer->browsed;
}

static tq_status wait_for_message(tq_consumer *consumer, int64_t timeout_ms)
{
    tq_client *client = consumer->client;
    if (timeout_ms != 0) {
        tq_status status = client_may_wait(client);
        if (status != TQ_OK)
            return status;
        session_push(client, true); /* the broker may be waiting for acknowledgements */
        client_unlock(client);      /* tells others of any room that this has made */
        struct timespec deadline = clock_after(timeout_ms);
        client_lock(client);
        while (must_wait(consumer))
            if (pthread_cond_timedwait(&consumer->arrived, &client->lock, &deadline) == ETIMEDOUT)
                break;
    }
    return must_wait(consumer) ? status_set(TQ_TIMEOUT, "no message came in time") : TQ_OK;
}

/* Until the broker has sent all, the copies are held only to be counted. */
static tq_status hand_over_copy(tq_consumer *consumer, tq_message **received)
{
    if (list_is_empty(&consumer->buffered))
        return status_set(TQ_END, "the browse is complete");
    tq_message *message = CONTAINER_OF(consumer->buffered.next, tq_message, link);
    if (!consumer->browsed) {
        bool is_last = message->link.next == &consumer->buffered;
        uint64_t receipt = held_add(&consumer->held, message->id);
        if (receipt == 0)
            return status_no_memory();
        bool is_due = is_last || consumer->held.count >= consumer->options.prefetch / 2;
        if (is_due && consumer_renew_browse(consumer) != TQ_OK) {
            held_remove(&consumer->held, held_after(&consumer->held, receipt) - 1);
            return TQ_NO_MEMORY;
        }
    }
    list_remove(&message->link);
    *received = message;
    return TQ_OK;
}

static tq_status hand_over(tq_consumer *consumer, tq_message **received)
{
    if (consumer->failure.status != TQ_OK)
        return status_report(&consumer->failure);
    if (consumer->options.browse)
        return hand_over_copy(consumer, received);
    tq_message *message = CONTAINER_OF(consumer->buffered.next, tq_message, link);
    message->receipt = held_add(&consumer->held, message->id);
    if (message->receipt == 0)
        return status_no_memory();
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
