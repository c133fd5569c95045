/* Subscriptions, the queues that topics feed, and the client ids that own them. */
#include "broker/core/definitions.h"
#include "broker/core/internal.h"
#include "broker/core/relay.h"
#include "broker/core/selector.h"
#include "common/text.h"

struct client_id {
    UT_hash_handle by_text;
    char text[];
};

static const char *or_empty(const char *text)
{
    return text != NULL ? text : "";
}

static int check_name(const char *text, const char *what, struct error *err)
{
    if (!text_is_printable(text, SUBSCRIPTION_NAME_MAX))
        return error_set(err, ERR_INVALID, "%s must be 1 to %d bytes of printable UTF-8", what,
                         SUBSCRIPTION_NAME_MAX);
    return 0;
}

static struct client_id *find_client_id(struct core *core, const char *text)
{
    struct client_id *id;
    size_t size = strlen(text);
    TABLE_FIND(by_text, core->client_ids, text, size, id);
    return id;
}

int client_id_claim(struct core *core, const char *text, struct error *err)
{
    int rc = check_name(text, "a client id", err);
    if (rc != 0)
        return rc;
    if (find_client_id(core, text) != NULL)
        return error_set(err, ERR_IN_USE, "client %s is already connected", text);
    size_t size = strlen(text);
    struct client_id *id = memory_zeroed(sizeof *id + size + 1);
    memcpy(id->text, text, size + 1);
    TABLE_ADD(by_text, core->client_ids, id->text, size, id);
    return 0;
}

void client_id_release(struct core *core, const char *text)
{
    struct client_id *id = find_client_id(core, text);
    ASSERT(id != NULL);
    HASH_DELETE(by_text, core->client_ids, id);
    free(id);
}

static bool bind_topics(struct core *core, struct queue *queue)
{
    struct parts parts;
    struct error ignored;
    size_t topics = 0;
    if (name_split(&parts, queue_destination(queue), &ignored) != 0)
        return false;
    for (size_t i = 0; i < parts.count; i++) {
        if (name_check(parts.at[i], true, &ignored) != 0)
            return false;
        if (kind_is_topic(parts.at[i].kind))
            parts.at[topics++] = parts.at[i];
    }
    pattern_tree_bind(&core->routes, &queue->patterns, parts.at, topics, queue);
    return true;
}

bool subscription_add(struct core *core, struct queue *queue, const Record__Subscription *record)
{
    struct subscription *subscription = NEW(struct subscription);
    struct error ignored;
    queue->subscription = subscription;
    subscription->kind = (enum destination_kind)record->kind;
    subscription->client_id = memory_copy_text(record->client_id);
    subscription->name = memory_copy_text(record->name);
    subscription->selector_text = memory_copy_text(record->selector);
    subscription->no_local = record->no_local;
    if ((unsigned)record->kind >= KINDS ||
        selector_compile(&subscription->selector, record->selector, &ignored) != 0)
        return false;
    selector_count_in(subscription->selector, &core->selector_bytes);
    return bind_topics(core, queue);
}

bool subscription_apply_topics(struct core *core, struct queue *queue, const Record__Queue *record)
{
    if (queue->kind != RECORD__KIND__DURABLE_SUBSCRIPTION || record->kind != queue->kind || queue->is_deleted)
        return false;
    pattern_tree_unbind(&core->routes, &queue->patterns);
    free(queue->name);
    queue->name = memory_copy_text(record->name);
    if (!bind_topics(core, queue))
        return false;
    queue_resolve_settings(core, queue);
    return true;
}

bool subscription_redirect(struct core *core, const struct consumer_spec *spec)
{
    const struct queue *queue = queue_find_by_name(core, RECORD__KIND__DURABLE_SUBSCRIPTION,
                                                   spec->subscriber.client_id, spec->subscriber.name);
    if (queue == NULL || strcmp(queue->name, spec->destination.name) == 0)
        return queue != NULL;
    Record__Subscription subscription;
    Record__Settings settings;
    Record__Queue record = queue_encode(queue, &subscription, &settings);
    record.name = (char *)spec->destination.name;
    core_record(core, RECORD__TYPE__QUEUE, &record, (struct bytes){0});
    return true;
}

void subscription_free(struct subscription *subscription)
{
    if (subscription == NULL)
        return;
    selector_free(subscription->selector);
    free(subscription->selector_text);
    free(subscription->name);
    free(subscription->client_id);
    free(subscription);
}

static int check_free(struct core *core, const struct user *user, const struct queue *queue,
                      struct error *err)
{
    if (destination_check_right(core, user, RIGHT_READ, queue_destination(queue), err) != 0 &&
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
    int rc = wire->client_id[0] == '\0' ? 0 : check_name(wire->client_id, "a client id", err);
    if (rc == 0 && (is_durable || wire->name[0] != '\0'))
        rc = check_name(wire->name, "a subscription's name", err);
    if (rc == 0 && is_durable && kind_is_temporary((enum destination_kind)wire->kind))
        rc = error_set(err, ERR_INVALID, "a temporary topic cannot have a durable subscription");
    return rc;
}

int subscription_open(struct consumer *consumer, const struct consumer_spec *spec, struct error *err)
{
    struct core *core = consumer->core;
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
    struct queue *existing = queue_find_by_name(core, record.kind, wire.client_id, wire.name);
    rc = existing != NULL ? check_free(core, spec->user, existing, err) : core_check_queue_count(core, err);
    if (rc != 0)
        return rc;
    bool is_replaced = existing != NULL && !is_same(existing, spec);
    if (is_replaced && existing->messages > 0 && strcmp(wire.client_id, BRIDGE_CLIENT_ID) == 0)
        return error_set(err, ERR_IN_USE,
                         "it holds a bridge's messages, and is to the topic %s with the selector '%s'",
                         existing->name, existing->subscription->selector_text);
    if (is_replaced)
        queue_delete(core, existing);
    consumer->has_new_subscription = existing == NULL || is_replaced;
    consumer->subscription = consumer->has_new_subscription ? queue_create(core, &record) : existing;
    consumer->subscription->subscription->connection = subscriber->connection;
    return 0;
}

bool consumer_has_new_subscription(const struct consumer *consumer)
{
    return consumer->has_new_subscription;
}

int subscription_declare(struct core *core, const struct consumer_spec *spec, bool only_checks,
                         struct error *err)
{
    const struct subscriber *subscriber = &spec->subscriber;
    struct consumer *consumer;
    int rc = check_name(subscriber->name, "a subscription's name", err);
    if (rc == 0 && subscriber->client_id[0] != '\0')
        rc = check_name(subscriber->client_id, "a client id", err);
    if (rc != 0)
        return rc;
    const struct queue *existing =
        queue_find_by_name(core, RECORD__KIND__DURABLE_SUBSCRIPTION, subscriber->client_id, subscriber->name);
    if (existing != NULL && !is_same(existing, spec))
        return error_set(err, ERR_IN_USE, "it exists, with another topic, selector or no_local");
    if (existing != NULL || only_checks)
        return 0;
    rc = consumer_open(&consumer, core, spec, err);
    if (rc == 0)
        consumer_close(consumer, false);
    return rc;
}

int subscription_delete(struct core *core, const struct user *user, const char *client_id, const char *name,
                        struct error *err)
{
    int rc = check_name(name, "a subscription's name", err);
    if (rc != 0)
        return rc;
    struct queue *queue =
        queue_find_by_name(core, RECORD__KIND__DURABLE_SUBSCRIPTION, or_empty(client_id), name);
    if (queue == NULL)
        return error_set(err, ERR_NOT_FOUND, "no durable subscription exists for the name %s", name);
    rc = check_free(core, user, queue, err);
    if (rc == 0)
        queue_delete(core, queue);
    return rc;
}
