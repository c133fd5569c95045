/* Opening and closing consumers, and deleting durable subscriptions. */
#include "client/library/consumer/consumer.h"

#include <stdlib.h>

static int on_subscribed(struct consumers *consumers, struct connection *connection,
                         const Native__Subscribed *answer, struct error *err)
{
    bool is_resuming = connection->state == CONNECTION_RESUMING;
    struct subscription *subscription = is_resuming
                                            ? subscription_find(consumers, connection, answer->subscription)
                                            : request_queue_on_subscribed(connection, answer);
    if (subscription == NULL || (is_resuming && !subscription->resuming))
        return error_set(err, ERR_INVALID, "a Subscribed that nothing asked for");
    if (is_resuming)
        subscription_on_resumed(subscription, answer);
    subscription_on_subscribed(subscription, answer);
    return 0;
}

static int on_frame(void *consumers, struct connection *connection, const struct frame *frame,
                    struct error *err)
{
    switch (frame->type) {
    case NATIVE__TYPE__DELIVER:
        return subscriptions_on_deliver(consumers, connection, frame->header, frame->body, err);
    case NATIVE__TYPE__BROWSED:
        return subscriptions_on_browsed(consumers, connection, frame->header, err);
    case NATIVE__TYPE__SUBSCRIBED:
        return on_subscribed(consumers, connection, frame->header, err);
    default:
        return error_set(err, ERR_INVALID, "an unexpected frame of type %u", frame->type);
    }
}

static void on_request_ended(const struct request *request)
{
    if (request->type == NATIVE__TYPE__SETTLE)
        subscription_on_settled(request->subscription, request->settle.count);
    if (request->type == NATIVE__TYPE__SUBSCRIBE)
        request->subscription->is_asking = false;
}

void consumers_init(struct consumers *consumers, struct balancer *balancer)
{
    consumers->pool = balancer->pool;
    consumers->balancer = balancer;
    consumers->pool->events = (struct consumer_events){subscriptions_resume, on_frame, subscriptions_on_lost,
                                                       on_request_ended, consumers};
}

static tq_consumer *consumer_new(struct consumers *consumers, const struct destination *destination,
                                 const tq_consumer_options *options)
{
    tq_consumer *consumer = calloc(1, sizeof *consumer);
    if (consumer == NULL || consumer_options_copy(&consumer->options, options) != TQ_OK) {
        free(consumer);
        return NULL;
    }
    consumer->consumers = consumers;
    consumer->pool = consumers->pool;
    consumer->kind = destination->kind;
    TEXT_COPY(consumer->name, destination->name);
    pthread_cond_init(&consumer->arrived, NULL);
    return consumer;
}

static void consumer_free(tq_consumer *consumer)
{
    if (consumer->id != 0)
        consumer->consumers->at[consumer->id % SUBSCRIPTIONS_MAX] = NULL;
    if (consumer->route != NULL)
        route_unpin(&consumer->consumers->balancer->cache, consumer->route);
    for (size_t i = 0; i < consumer->subscription_slots; i++)
        subscription_free(consumer->subscriptions[i]);
    free((void *)consumer->subscriptions);
    pthread_cond_destroy(&consumer->arrived);
    free(consumer->options.selector);
    free(consumer);
}

static tq_status unsubscribe(struct subscription *subscription)
{
    struct connection *connection = subscription->connection;
    bool is_ready = connection->state == CONNECTION_READY && subscription->subscribed;
    subscription->subscribed = false;
    if (!is_ready)
        return TQ_OK;
    if (subscription->consumer->options.browse)
        unacked_clear(&subscription->unacked);
    size_t count = subscription->unacked.count;
    size_t size = count * (sizeof(uint64_t) + VARINT_SIZE_MAX) + REQUEST_HEAD_SIZE;
    struct request *request = request_new(NULL, NATIVE__TYPE__UNSUBSCRIBE, size);
    if (request == NULL) {
        shutdown(connection->socket.descriptor, SHUT_RDWR); /* a reconnect ends the subscription too */
        return TQ_OK;
    }
    request->subscription = subscription;
    request->frame = (uint8_t *)unacked_copy_ids(&subscription->unacked, request->space);
    request_queue_add(connection, request);
    Native__Unsubscribe header = NATIVE__UNSUBSCRIBE__INIT;
    header.request = request->number;
    header.subscription = subscription->consumer->id;
    header.n_seen = count;
    header.seen = request->space;
    request_encode(request, &header);
    return connection_await(connection, request);
}

static void close_subscriptions(tq_consumer *consumer, bool only_served, struct outcome *outcome)
{
    for (size_t i = 0; i < consumer->subscription_slots; i++) {
        struct subscription *subscription = consumer->subscriptions[i];
        if (subscription == NULL || (only_served && !connection_is_served(subscription->connection)))
            continue;
        connection_hurry(subscription->connection);
        while (subscription->settling_count > 0 || subscription->is_asking ||
               subscription->connection->state == CONNECTION_RESUMING)
            monitor_wait(&consumer->pool->monitor);
        tq_status status = unsubscribe(subscription);
        if (outcome->status == TQ_OK)
            *outcome = status_keep(status);
    }
}

/* Groups that have a master come first, so that what they delivered is not kept waiting for another's. */
static tq_status close_and_free(tq_consumer *consumer)
{
    struct outcome outcome = {TQ_OK, {""}};
    consumer->is_closing = true;
    close_subscriptions(consumer, true, &outcome);
    close_subscriptions(consumer, false, &outcome);
    consumer_free(consumer);
    return status_report(&outcome);
}

static tq_status take_id(struct consumers *consumers, tq_consumer *consumer)
{
    for (size_t tries = 0; tries < (size_t)2 * SUBSCRIPTIONS_MAX; tries++) {
        uint32_t id = ++consumers->last_id;
        if (id != 0 && consumers->at[id % SUBSCRIPTIONS_MAX] == NULL) {
            consumer->id = id;
            consumers->at[id % SUBSCRIPTIONS_MAX] = consumer;
            return TQ_OK;
        }
    }
    return status_set(TQ_LIMIT, "a client can have at most %d consumers", SUBSCRIPTIONS_MAX);
}

/* One group has accepted it, and so has every other that has a master. */
static bool is_accepted(const tq_consumer *consumer)
{
    bool has_any = false;
    for (size_t i = 0; i < consumer->subscription_slots; i++) {
        const struct subscription *subscription = consumer->subscriptions[i];
        if (subscription == NULL || !subscription->is_wanted)
            continue;
        if (!subscription->subscribed && !subscription->browsed &&
            connection_is_promising(subscription->connection))
            return false;
        has_any |= subscription->subscribed || subscription->browsed;
    }
    return has_any;
}

static tq_status subscribe(struct connection_pool *pool, tq_consumer *consumer)
{
    tq_status status = status_report(&pool->failure);
    if (status == TQ_OK)
        status = take_id(consumer->consumers, consumer);
    if (status != TQ_OK)
        return status;
    consumer_review(consumer);
    while (consumer->failure.status == TQ_OK && !is_accepted(consumer))
        monitor_wait(&pool->monitor);
    consumer->is_open = true;
    /* A browse that is cut at once is reported by tq_receive, like any other. */
    return consumer->failure.status == TQ_INTERRUPTED ? TQ_OK : status_report(&consumer->failure);
}

static tq_status check_fit(struct destination destination, const tq_consumer_options *options)
{
    bool is_queue = destination.kind == NATIVE__KIND__QUEUE;
    bool is_stream = destination.kind == NATIVE__KIND__STREAM;
    if (!is_queue && !is_stream && destination.kind != NATIVE__KIND__TOPIC)
        return status_set(TQ_INVALID, "only its owner can consume from a temporary destination");
    if (options == NULL)
        return TQ_OK;
    if (is_queue && options->durable.name[0] != '\0')
        return status_set(TQ_INVALID,
                          "only a topic has durable subscriptions, and only a stream consumer groups");
    if (!is_queue && (options->browse || options->exclusive))
        return status_set(TQ_INVALID, "only a queue has browsers and exclusive consumers");
    if (options->browse && options->exclusive)
        return status_set(TQ_INVALID, "a browser cannot be exclusive");
    if (!is_stream && (options->start != TQ_START_FIRST || options->partition != 0))
        return status_set(TQ_INVALID, "only a stream has partitions and a place to start");
    if (is_stream && options->durable.client_id[0] != '\0')
        return status_set(TQ_INVALID, "a consumer group has no client id");
    if (options->durable.name[0] != '\0' && options->partition != 0)
        return status_set(TQ_INVALID, "the members of a consumer group cannot choose their partitions");
    return TQ_OK;
}

tq_status consumers_open(struct consumers *consumers, const char *destination_text,
                         const tq_consumer_options *options, tq_consumer **opened)
{
    struct destination destination;
    struct connection_pool *pool = consumers->pool;
    *opened = NULL;
    if (monitor_may_wait(&pool->monitor) != TQ_OK ||
        destination_parse(&destination, destination_text) != TQ_OK ||
        check_fit(destination, options) != TQ_OK)
        return TQ_INVALID;
    tq_consumer *consumer = consumer_new(consumers, &destination, options);
    if (consumer == NULL)
        return status_no_memory();
    struct outcome outcome = status_keep(subscribe(pool, consumer));
    if (outcome.status == TQ_OK)
        *opened = consumer;
    else
        close_and_free(consumer);
    return status_report(&outcome);
}

tq_status tq_consumer_close(tq_consumer *consumer)
{
    tq_status status = consumer == NULL ? TQ_OK : monitor_may_wait(&consumer->pool->monitor);
    if (consumer == NULL || status != TQ_OK)
        return status;
    struct connection_pool *pool = consumer->pool;
    monitor_lock(&pool->monitor);
    status = close_and_free(consumer);
    monitor_unlock(&pool->monitor);
    return status;
}

static tq_status forget(struct connection *connection, struct durable_name *durable)
{
    struct request *request = request_new(NULL, NATIVE__TYPE__FORGET, REQUEST_HEAD_SIZE + sizeof *durable);
    if (request == NULL)
        return status_no_memory();
    request_queue_add(connection, request);
    Native__Forget header = NATIVE__FORGET__INIT;
    header.request = request->number;
    header.durable = durable->name;
    header.client_id = durable->client_id;
    request_encode(request, &header);
    return connection_await(connection, request);
}

tq_status consumers_unsubscribe(struct consumers *consumers, const char *name, const char *client_id)
{
    struct connection_pool *pool = consumers->pool;
    struct durable_name durable;
    struct pick pick;
    tq_status status = monitor_may_wait(&pool->monitor);
    if (status == TQ_OK)
        status = durable_name_set(&durable, name, client_id);
    while (status == TQ_OK && (status = status_report(&pool->failure)) == TQ_OK &&
           (status = balancer_pick_default(consumers->balancer, &pick)) == TQ_OK) {
        if (!pick.must_wait)
            return forget(pick.connection, &durable);
        monitor_wait(&pool->monitor);
    }
    return status;
}
