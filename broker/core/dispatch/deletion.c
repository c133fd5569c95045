/* Deleting queues, which their consumers must leave first. */
#include "broker/core/dispatch/internal.h"

void queue_delete(struct dispatcher *dispatcher, struct queue *queue)
{
    while (!list_is_empty(&queue->attachments)) {
        struct attachment *attachment = CONTAINER_OF(queue->attachments.next, struct attachment, in_queue);
        if (attachment->consumer->on_cancel != NULL)
            attachment->consumer->on_cancel(attachment->consumer->arg);
        attachment_close(attachment);
    }
    queue_touch(dispatcher->queues, queue);
    queue->is_deleted = true;
    destination_announce(dispatcher->queues, queue);
    topology_delete(dispatcher->exchanges, queue->id);
}

static void note_subscriber(void *is_in_use, const struct pattern *pattern)
{
    const struct queue *queue = pattern->owner;
    *(bool *)is_in_use |=
        pattern->is_exact && queue->subscription != NULL &&
        (queue->kind == RECORD__KIND__DURABLE_SUBSCRIPTION || !list_is_empty(&queue->attachments));
}

int destination_delete(struct dispatcher *dispatcher, const struct user *user, struct destination destination,
                       struct error *err)
{
    struct queue *queue = destination_find(dispatcher->queues, destination);
    int rc = destination_check_part(dispatcher->queues, user, RIGHT_ADMIN, destination, err);
    if (rc != 0 || queue == NULL)
        return rc != 0 ? rc : destination_report_missing(destination, err);
    bool is_in_use = queue->settings.is_exclusive;
    pattern_tree_match(&dispatcher->queues->routes, destination, note_subscriber, &is_in_use);
    LIST_FOR_ITEMS (const struct attachment, attachment, &queue->attachments, in_queue)
        is_in_use |= !attachment->is_by_pattern && !attachment->consumer->is_passing;
    if (is_in_use)
        return error_set(err, ERR_IN_USE, "the %s %s still has a consumer or a durable subscription",
                         kind_text(destination.kind), destination.name);
    queue_delete(dispatcher, queue);
    return 0;
}

void destination_delete_own(struct dispatcher *dispatcher, struct destination temporary)
{
    struct queue *queue = destination_find(dispatcher->queues, temporary);
    ASSERT(kind_is_temporary(temporary.kind));
    if (queue != NULL)
        queue_delete(dispatcher, queue);
}

int queue_remove(struct dispatcher *dispatcher, const struct user *user, struct destination address,
                 struct error *err)
{
    struct queue *queue = destination_find(dispatcher->queues, address);
    struct ids stranded = {0};
    int rc = queue_check_right(dispatcher->queues, user, RIGHT_ADMIN, address, err);
    if (rc != 0 || queue == NULL)
        return rc;
    LIST_FOR_ITEMS (const struct attachment, attachment, &queue->attachments, in_queue)
        if (attachment->consumer->on_cancel == NULL && !attachment->is_by_pattern &&
            attachment_is_consuming(attachment))
            ids_add(&stranded, attachment->consumer->id);
    queue_delete(dispatcher, queue);
    for (size_t i = 0; i < stranded.count; i++)
        attachment_open(
            consumer_find(dispatcher, stranded.at[i]),
            queue_need(dispatcher->queues, RECORD__KIND__PLAIN_QUEUE, address.vhost, address.name), false);
    free(stranded.at);
    return 0;
}

void owner_leave(struct dispatcher *dispatcher, struct owner *owner)
{
    for (struct list *node; (node = list_pop(&owner->queues)) != NULL;)
        queue_delete(dispatcher, CONTAINER_OF(node, struct queue, owned));
}

void queues_disown(struct dispatcher *dispatcher)
{
    TABLE_FOR_EACH (struct queue, queue, dispatcher->queues->by_id, by_id)
        if (queue->settings.is_exclusive && !queue->is_deleted)
            queue_delete(dispatcher, queue);
}
