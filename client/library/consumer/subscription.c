/* Which groups a consumer reads. A subscription ends when its group is removed or its broker lacks the
 * destination, never on a name server's word alone: a destination cannot be deleted under a consumer. */
#include "client/library/consumer/consumer.h"

#include <stdlib.h>

struct subscription *subscription_find(const struct consumers *consumers, const struct connection *connection,
                                       uint32_t consumer_id)
{
    const tq_consumer *consumer = consumers->at[consumer_id % SUBSCRIPTIONS_MAX];
    return consumer != NULL && consumer->id == consumer_id
               ? consumer_subscription(consumer, connection->index)
               : NULL;
}

void consumer_fail(tq_consumer *consumer, tq_status status, const char *cause)
{
    consumer->failure.status = status;
    TEXT_COPY(consumer->failure.cause.text, cause);
    consumer->pool->monitor.has_news = true;
    pthread_cond_broadcast(&consumer->arrived);
}

static void set_wanted(struct subscription *subscription, bool is_wanted)
{
    subscription->connection->subscription_count += (size_t)is_wanted - (size_t)subscription->is_wanted;
    subscription->is_wanted = is_wanted;
}

static void subscription_end(struct subscription *subscription)
{
    set_wanted(subscription, false);
    subscription->subscribed = false;
    subscription_drop_buffered(subscription);
    unacked_clear(&subscription->unacked);
}

void subscription_free(struct subscription *subscription)
{
    if (subscription != NULL)
        subscription_end(subscription);
    free(subscription);
}

/* NULL if memory runs out. */
static struct subscription *get_subscription(tq_consumer *consumer, struct connection *connection)
{
    if (connection->index >= consumer->subscription_slots) {
        struct subscription **subscriptions = (struct subscription **)reallocarray(
            (void *)consumer->subscriptions, connection->index + 1, sizeof(struct subscription *));
        if (subscriptions == NULL)
            return NULL;
        consumer->subscriptions = subscriptions;
        while (consumer->subscription_slots <= connection->index)
            subscriptions[consumer->subscription_slots++] = NULL;
    }
    struct subscription *subscription = consumer->subscriptions[connection->index];
    if (subscription == NULL && (subscription = calloc(1, sizeof *subscription)) != NULL) {
        *subscription = (struct subscription){
            .consumer = consumer, .connection = connection, .is_latecomer = consumer->is_open};
        list_init(&subscription->buffered);
        consumer->subscriptions[connection->index] = subscription;
    }
    return subscription;
}

/* A consumer group is new only if no group has it. So a start that skips messages waits until all have been
 * asked. */
static bool must_ask_first(const tq_consumer *consumer)
{
    const struct tq_consumer_options *options = &consumer->options;
    return consumer->pool->only == NULL && options->durable.name[0] != '\0' &&
           (options->start == TQ_START_END || options->start == TQ_START_OFFSET);
}

static bool awaits_others(const struct subscription *subscription)
{
    const tq_consumer *consumer = subscription->consumer;
    for (size_t i = 0;
         subscription->lacks_consumer_group && !consumer->is_anywhere && i < consumer->subscription_slots;
         i++) {
        const struct subscription *other = consumer->subscriptions[i];
        if (other != NULL && other->is_wanted && !other->lacks_consumer_group &&
            connection_is_promising(other->connection))
            return true;
    }
    return false;
}

Native__Subscribe subscription_subscribe_header(struct subscription *subscription)
{
    tq_consumer *consumer = subscription->consumer;
    Native__Subscribe subscribe = NATIVE__SUBSCRIBE__INIT;
    subscribe.subscription = consumer->id;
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
    subscribe.partition = consumer->options.partition;
    /* All that a group holds which gains the stream later is new to the consumer. */
    bool is_latecomer = subscription->is_latecomer || (must_ask_first(consumer) && consumer->is_anywhere);
    subscribe.group_must_exist =
        must_ask_first(consumer) && !is_latecomer && !subscription->lacks_consumer_group;
    if (!is_latecomer || consumer->options.start == TQ_START_TIME) {
        subscribe.start = (Native__Start)consumer->options.start;
        subscribe.start_at = consumer->options.start_at;
    }
    subscribe.must_exist =
        consumer->pool->only == NULL && consumer->route != NULL && !subscription->may_create;
    subscription->said_must_exist = subscribe.must_exist;
    subscription->route_version = consumer->route != NULL ? consumer->route->version : 0;
    return subscribe;
}

void subscription_on_subscribed(struct subscription *subscription, const Native__Subscribed *answer)
{
    subscription->subscribed = answer->code == NATIVE__CODE__OK;
    subscription->consumer->is_anywhere |= subscription->subscribed;
    subscription->connection->pool->must_review_consumers = true;
    if (answer->code == NATIVE__CODE__NO_CONSUMER_GROUP) {
        subscription->lacks_consumer_group = true;
        return;
    }
    subscription->may_create = false;
    if (subscription->subscribed)
        return;
    set_wanted(subscription, false);
    if (answer->code == NATIVE__CODE__NOT_FOUND && subscription->said_must_exist)
        return;
    struct error cause;
    error_format(&cause, "%s", answer->text);
    if (subscription->connection->pool->count > 1)
        connection_name_group(subscription->connection, &cause);
    consumer_fail(subscription->consumer, status_from_code(answer->code), cause.text);
}

static tq_status subscribe(struct subscription *subscription)
{
    Native__Subscribe header = subscription_subscribe_header(subscription);
    struct request *request = request_new(NULL, NATIVE__TYPE__SUBSCRIBE, frame_head_size(&header));
    if (request == NULL)
        return status_no_memory();
    request->subscription = subscription;
    request->consumer_id = header.subscription;
    request_encode(request, &header);
    request_queue_add(subscription->connection, request);
    subscription->is_asking = true;
    connection_push(subscription->connection, true);
    return TQ_OK;
}

static tq_status want(tq_consumer *consumer, struct connection *connection, bool may_create)
{
    struct subscription *subscription = connection != NULL ? get_subscription(consumer, connection) : NULL;
    if (subscription == NULL)
        return status_no_memory();
    bool was_missing = consumer->route != NULL && subscription->route_version == consumer->route->version;
    if (subscription->is_wanted || (was_missing && !may_create))
        return TQ_OK;
    subscription->may_create = may_create;
    set_wanted(subscription, true);
    return TQ_OK;
}

static tq_status want_all(tq_consumer *consumer, struct broker_group *const *groups, size_t count)
{
    tq_status status = TQ_OK;
    for (size_t i = 0; i < count && status == TQ_OK; i++)
        if (!groups[i]->is_removed)
            status = want(consumer, balancer_connect(consumer->consumers->balancer, groups[i]), false);
    return status;
}

static bool has_source(const tq_consumer *consumer)
{
    for (size_t i = 0; i < consumer->route->holders.count; i++)
        if (!consumer->route->holders.at[i]->is_removed)
            return true;
    for (size_t i = 0; i < consumer->subscription_slots; i++)
        if (consumer->subscriptions[i] != NULL && consumer->subscriptions[i]->is_wanted)
            return true;
    return false;
}

static tq_status follow_route(tq_consumer *consumer)
{
    struct balancer *balancer = consumer->consumers->balancer;
    if (consumer->route == NULL) {
        consumer->route = balancer_route(balancer, (struct destination){consumer->kind, consumer->name});
        if (consumer->route == NULL)
            return status_no_memory();
        route_pin(consumer->route);
    }
    const struct route *route = consumer->route;
    if (!route_is_known(route))
        return route->is_overdue && !has_source(consumer) ? route_watch_explain(&balancer->watch) : TQ_OK;
    if (has_source(consumer))
        return want_all(consumer, route->holders.at, route->holders.count);
    struct broker_group *home = route_cache_home(&balancer->cache);
    struct pick ignored;
    return home != NULL ? want(consumer, balancer_connect(balancer, home), true)
                        : balancer_pick_default(balancer, &ignored);
}

static tq_status choose_subscriptions(tq_consumer *consumer)
{
    struct balancer *balancer = consumer->consumers->balancer;
    enum reach reach = destination_reach((struct destination){consumer->kind, consumer->name});
    struct pick pick;
    if (consumer->pool->only == NULL && reach == REACH_ROUTED)
        return follow_route(consumer);
    if (consumer->pool->only == NULL && reach == REACH_ALL && balancer->cache.has_layout)
        return want_all(consumer, balancer->cache.groups, balancer->cache.group_count);
    tq_status status = balancer_pick_default(balancer, &pick);
    return status != TQ_OK || pick.connection == NULL ? status : want(consumer, pick.connection, true);
}

/* A browser needs every one of its groups, and any other consumer at least one. */
static tq_status send_subscribes(tq_consumer *consumer)
{
    const struct outcome *outage = NULL;
    bool has_hope = false;
    for (size_t i = 0; i < consumer->subscription_slots; i++) {
        struct subscription *subscription = consumer->subscriptions[i];
        if (subscription == NULL || !subscription->is_wanted || subscription->browsed)
            continue;
        if (subscription->connection->outage.status != TQ_OK)
            outage = &subscription->connection->outage;
        else
            has_hope = true;
        if (subscription->connection->state == CONNECTION_READY && !subscription->subscribed &&
            !subscription->is_asking && !awaits_others(subscription) && subscribe(subscription) != TQ_OK)
            return TQ_NO_MEMORY;
    }
    return outage != NULL && (!has_hope || consumer->options.browse) ? status_report(outage) : TQ_OK;
}

tq_status consumer_check_whole(tq_consumer *consumer)
{
    tq_status status = TQ_OK;
    monitor_lock(&consumer->pool->monitor);
    for (size_t i = 0; status == TQ_OK && i < consumer->subscription_slots; i++)
        if (consumer->subscriptions[i] != NULL && consumer->subscriptions[i]->is_wanted)
            status = status_report(&consumer->subscriptions[i]->connection->outage);
    pthread_mutex_unlock(&consumer->pool->monitor.lock);
    return status;
}

void consumer_review(tq_consumer *consumer)
{
    if (consumer->is_closing || consumer->failure.status != TQ_OK)
        return;
    for (size_t i = 0; i < consumer->subscription_slots; i++)
        if (consumer->subscriptions[i] != NULL &&
            connection_is_removed(consumer->subscriptions[i]->connection))
            subscription_end(consumer->subscriptions[i]);
    tq_status status = consumer->options.browse && consumer->is_open ? TQ_OK : choose_subscriptions(consumer);
    if (status == TQ_OK)
        status = send_subscribes(consumer);
    if (status != TQ_OK)
        consumer_fail(consumer, status, tq_last_error());
}

void consumers_review(struct consumers *consumers)
{
    const struct outcome *failure = &consumers->pool->failure;
    consumers->pool->must_review_consumers = false;
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        if (consumers->at[i] != NULL && failure->status != TQ_OK)
            consumer_fail(consumers->at[i], failure->status, failure->cause.text);
        else if (consumers->at[i] != NULL)
            consumer_review(consumers->at[i]);
    }
}
