/* Subscriptions: the queues that topics feed. */
#include "broker/core/queue/internal.h"

static bool bind_topics(struct queues *queues, struct queue *queue)
{
    struct parts parts;
    size_t topics = 0;
    if (name_split(&parts, queue_destination(queue), ERROR_IGNORED) != 0)
        return false;
    for (size_t i = 0; i < parts.count; i++) {
        if (name_check(parts.at[i], true, ERROR_IGNORED) != 0)
            return false;
        if (kind_is_topic(parts.at[i].kind))
            parts.at[topics++] = parts.at[i];
    }
    pattern_tree_bind(&queues->routes, &queue->patterns, parts.at, topics, queue);
    return true;
}

bool subscription_add(struct queues *queues, struct queue *queue, const Record__Subscription *record)
{
    struct subscription *subscription = NEW(struct subscription);
    queue->subscription = subscription;
    subscription->kind = (enum destination_kind)record->kind;
    subscription->client_id = memory_copy_text(record->client_id);
    subscription->name = memory_copy_text(record->name);
    subscription->selector_text = memory_copy_text(record->selector);
    subscription->no_local = record->no_local;
    if ((unsigned)record->kind >= KINDS ||
        selector_compile(&subscription->selector, record->selector, ERROR_IGNORED) != 0)
        return false;
    selector_count_in(subscription->selector, &queues->base->matcher.selector_bytes);
    return bind_topics(queues, queue);
}

bool subscription_apply_topics(struct queues *queues, struct queue *queue, const Record__Queue *record)
{
    if (queue->kind != RECORD__KIND__DURABLE_SUBSCRIPTION || record->kind != queue->kind || queue->is_deleted)
        return false;
    pattern_tree_unbind(&queues->routes, &queue->patterns);
    free(queue->name);
    queue->name = memory_copy_text(record->name);
    if (!bind_topics(queues, queue))
        return false;
    queue_resolve_settings(queues, queue);
    return true;
}
