/* Consumers of topics: finding or making their subscriptions. */
#include "broker/core/dispatch/internal.h"
#include "broker/model/conventions.h"

static const char *or_empty(const char *text)
{
    return text != NULL ? text : "";
}

bool subscription_redirect(struct dispatcher *dispatcher, const struct consumer_spec *spec)
{
    const struct queue *queue = queue_find_by_name(dispatcher->queues, RECORD__KIND__DURABLE_SUBSCRIPTION,
                                                   spec->subscriber.client_id, spec->subscriber.name);
    if (queue == NULL || strcmp(queue->name, spec->destination.name) == 0)
        return queue != NULL;
    Record__Subscription subscription;
    Record__Settings settings;
    Record__Queue record = queue_encode(queue, &subscription, &settings);
    record.name = (char *)spec->destination.name;
    base_record(dispatcher->base, RECORD__TYPE__QUEUE, &record);
    return true;
}

static int check_free(struct dispatcher *dispatcher, const struct user *user, const struct queue *queue,
                      struct error *err)
{
    if (destination_check_right(dispatcher->queues, user, RIGHT_READ, queue_destination(queue), err) != 0 &&
        !user_is_administrator(user))
        return error_set(err, ERR_DENIED, "the subscription %s is to a topic that user %s may not read",
                         queue->subscription->name, user->spec.name);
    if (!list_is_empty(&queue->attachments))
        return error_set(err, ERR_IN_USE, "the subscription %s is in use", queue->subscription->name);
    return 0;
}

static bool is_same(const struct queue *queue, const struct consumer_spec *spec)
{
    const struct subscription *subscription = queue->subscription;
    return strcmp(queue->name, spec->destination.name) == 0 && subscription->kind == spec->destination.kind &&
           strcmp(subscription->selector_text, or_empty(spec->selector)) == 0 &&
           subscription->no_local == spec->subscriber.no_local;
}

static int check_subscriber(const Record__Subscription *wire, bool is_durable, struct error *err)
{
    int rc = wire->client_id[0] == '\0' ? 0 : name_check_subscriber(wire->client_id, "a client id", err);
    if (rc == 0 && (is_durable || wire->name[0] != '\0'))
        rc = name_check_subscriber(wire->name, "a subscription's name", err);
    if (rc == 0 && is_durable && kind_is_temporary((enum destination_kind)wire->kind))
        rc = error_set(err, ERR_INVALID, "a temporary topic cannot have a durable subscription");
    return rc;
}

int subscription_open(struct consumer *consumer, const struct consumer_spec *spec, struct error *err)
{
    struct dispatcher *dispatcher = consumer->dispatcher;
    const struct subscriber *subscriber = &spec->subscriber;
    Record__Subscription wire = RECORD__SUBSCRIPTION__INIT;
    wire.kind = (Record__Kind)spec->destination.kind;
    wire.client_id = (char *)or_empty(subscriber->client_id);
    wire.name = (char *)or_empty(subscriber->name);
    wire.selector = (char *)or_empty(spec->selector);
    wire.no_local = subscriber->no_local;
    Record__Queue record = RECORD__QUEUE__INIT;
    record.kind = subscriber->is_durable ? RECORD__KIND__DURABLE_SUBSCRIPTION : RECORD__KIND__SUBSCRIPTION;
    record.name = (char *)spec->destination.name;
    record.subscription = &wire;

    int rc = check_subscriber(&wire, subscriber->is_durable, err);
    if (rc != 0)
        return rc;
    struct queue *existing = queue_find_by_name(dispatcher->queues, record.kind, wire.client_id, wire.name);
    rc = existing != NULL ? check_free(dispatcher, spec->user, existing, err)
                          : queues_check_count(dispatcher->queues, err);
    if (rc != 0)
        return rc;
    bool is_replaced = existing != NULL && !is_same(existing, spec);
    if (is_replaced && existing->messages > 0 && strcmp(wire.client_id, BRIDGE_CLIENT_ID) == 0)
        return error_set(err, ERR_IN_USE,
                         "it holds a bridge's messages, and is to the topic %s with the selector '%s'",
                         existing->name, existing->subscription->selector_text);
    if (is_replaced)
        queue_delete(dispatcher, existing);
    consumer->has_new_subscription = existing == NULL || is_replaced;
    consumer->subscription =
        consumer->has_new_subscription ? queue_create(dispatcher->queues, &record) : existing;
    consumer->subscription->subscription->connection = subscriber->connection;
    return 0;
}

bool consumer_has_new_subscription(const struct consumer *consumer)
{
    return consumer->has_new_subscription;
}

int subscription_declare(struct dispatcher *dispatcher, const struct consumer_spec *spec, bool only_checks,
                         struct error *err)
{
    const struct subscriber *subscriber = &spec->subscriber;
    struct consumer *consumer;
    int rc = name_check_subscriber(subscriber->name, "a subscription's name", err);
    if (rc == 0 && subscriber->client_id[0] != '\0')
        rc = name_check_subscriber(subscriber->client_id, "a client id", err);
    if (rc != 0)
        return rc;
    const struct queue *existing = queue_find_by_name(dispatcher->queues, RECORD__KIND__DURABLE_SUBSCRIPTION,
                                                      subscriber->client_id, subscriber->name);
    if (existing != NULL && !is_same(existing, spec))
        return error_set(err, ERR_IN_USE, "it exists, with another topic, selector or no_local");
    if (existing != NULL || only_checks)
        return 0;
    rc = consumer_open(&consumer, dispatcher, spec, err);
    if (rc == 0)
        consumer_close(consumer, false);
    return rc;
}

int subscription_delete(struct dispatcher *dispatcher, const struct user *user, const char *client_id,
                        const char *name, struct error *err)
{
    int rc = name_check_subscriber(name, "a subscription's name", err);
    if (rc != 0)
        return rc;
    struct queue *queue =
        queue_find_by_name(dispatcher->queues, RECORD__KIND__DURABLE_SUBSCRIPTION, or_empty(client_id), name);
    if (queue == NULL)
        return error_set(err, ERR_NOT_FOUND, "no durable subscription exists for the name %s", name);
    rc = check_free(dispatcher, user, queue, err);
    if (rc == 0)
        queue_delete(dispatcher, queue);
    return rc;
}
