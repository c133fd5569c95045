/* Attachments: which consumers take from a queue, and whose turn it is. */
#include "broker/core/dispatch/internal.h"

static struct attachment *taker_at(struct list *node)
{
    return CONTAINER_OF(node, struct attachment, turn);
}

/* It walks both lists at once, and so ends with the shorter. */
struct attachment *attachment_find(const struct consumer *consumer, const struct queue *queue)
{
    struct list *mine = consumer->attachments.next;
    struct list *its = queue->attachments.next;
    for (; mine != &consumer->attachments && its != &queue->attachments; mine = mine->next, its = its->next) {
        if (CONTAINER_OF(mine, struct attachment, in_consumer)->queue == queue)
            return CONTAINER_OF(mine, struct attachment, in_consumer);
        if (CONTAINER_OF(its, struct attachment, in_queue)->consumer == consumer)
            return CONTAINER_OF(its, struct attachment, in_queue);
    }
    return NULL;
}

static bool goes_before(const struct attachment *attachment, uint64_t last_turn,
                        const struct attachment *other)
{
    return attachment->consumer->priority != other->consumer->priority
               ? attachment->consumer->priority > other->consumer->priority
               : last_turn < other->last_turn;
}

void attachment_line_up_at(struct attachment *attachment, uint64_t last_turn)
{
    struct list *takers = &attachment->queue->takers;
    struct list *place = takers;
    list_remove(&attachment->turn);
    while (place->prev != takers && goes_before(attachment, last_turn, taker_at(place->prev)))
        place = place->prev;
    list_insert_before(place, &attachment->turn);
}

void attachment_line_up(struct attachment *attachment)
{
    attachment_line_up_at(attachment, UINT64_MAX);
}

bool attachment_is_consuming(const struct attachment *attachment)
{
    return attachment->consumer->browse_end == 0 && !attachment->consumer->is_passing;
}

bool attachment_stands_by(const struct attachment *attachment)
{
    return attachment->queue->exclusive != NULL && attachment->queue->exclusive != attachment &&
           attachment_is_consuming(attachment);
}

void attachment_start_scanning(struct attachment *attachment)
{
    attachment->queue->scanner_count += !attachment->is_scanning;
    attachment->is_scanning = true;
}

static bool would_be_exclusive(const struct attachment *attachment)
{
    return attachment_is_consuming(attachment) &&
           (attachment->consumer->is_exclusive || attachment->queue->settings.has_one_active_consumer);
}

static struct attachment *heir_at(struct list *node)
{
    return CONTAINER_OF(node, struct attachment, in_heirs);
}

static void add_heir(struct attachment *attachment)
{
    struct queue *queue = attachment->queue;
    struct list *place = &queue->heirs;
    while (place->prev != &queue->heirs &&
           heir_at(place->prev)->consumer->priority < attachment->consumer->priority)
        place = place->prev;
    list_insert_before(place, &attachment->in_heirs);
    if (queue->exclusive == NULL)
        queue->exclusive = attachment;
}

void attachment_open(struct consumer *consumer, struct queue *queue, bool is_by_pattern)
{
    struct dispatcher *dispatcher = consumer->dispatcher;
    if (attachment_find(consumer, queue) != NULL ||
        (is_by_pattern &&
         (dispatcher->queues->attachment_count >= ATTACHMENTS_MAX || queue->has_sole_consumer)))
        return;
    struct attachment *attachment = NEW(struct attachment);
    attachment->consumer = consumer;
    attachment->queue = queue;
    attachment->is_by_pattern = is_by_pattern;
    attachment->since = dispatcher->base->next_id;
    attachment->last_turn = dispatcher->turns;
    /* A subscription holds only what matches. */
    attachment->selector = queue->subscription == NULL ? consumer->selector : NULL;
    list_init(&attachment->groups);
    list_append(&consumer->attachments, &attachment->in_consumer);
    list_append(&queue->attachments, &attachment->in_queue);
    dispatcher->queues->attachment_count++;
    dispatcher->base->work += WORK_PER_ENTRY;
    queue->idle_ms = 0;
    if (attachment->selector != NULL || consumer->browse_end != 0)
        attachment_start_scanning(attachment);
    if (consumer->browse_end != 0)
        browser_begin(attachment);
    queue->consumer_count += attachment_is_consuming(attachment);
    queue->has_sole_consumer |= consumer->is_sole;
    queue->trims_first = queue_is_overlong(queue);
    if (attachment_is_consuming(attachment) && queue->settings.is_auto_delete && !queue->was_used) {
        Record__Use record = RECORD__USE__INIT;
        record.queue = queue->id;
        base_record(dispatcher->base, RECORD__TYPE__USE, &record);
    }
    if (would_be_exclusive(attachment))
        add_heir(attachment);
    attachment_line_up(attachment);
    queue_wake(dispatcher->queues, queue);
}

static void choose_successor(struct queue *queue)
{
    queue->exclusive = list_is_empty(&queue->heirs) ? NULL : heir_at(queue->heirs.next);
    if (queue->exclusive != NULL) {
        attachment_line_up(queue->exclusive);
        return;
    }
    LIST_FOR_ITEMS (struct attachment, each, &queue->attachments, in_queue)
        attachment_line_up(each);
}

void attachment_close(struct attachment *attachment)
{
    struct queues *queues = attachment->consumer->dispatcher->queues;
    struct queue *queue = attachment->queue;
    list_remove(&attachment->in_consumer);
    list_remove(&attachment->in_queue);
    list_remove(&attachment->in_heirs);
    list_remove(&attachment->turn);
    list_remove(&attachment->need.node);
    queues->attachment_count--;
    queue->scanner_count -= attachment->is_scanning;
    queue->browser_count -= attachment->consumer->browse_end != 0;
    queue->consumer_count -= attachment_is_consuming(attachment);
    queue->has_sole_consumer &= !attachment->consumer->is_sole;
    message_groups_release(attachment);
    if (queue->exclusive == attachment)
        choose_successor(queue);
    bookmarks_free(attachment);
    free(attachment);
    /* Others may have been waiting for the page that it asked for. */
    queue_wake(queues, queue);
}

static void attach_new_queue(void *queue, const struct pattern *pattern)
{
    attachment_open(pattern->owner, queue, true);
}

void attachments_open_by_pattern(void *arg, struct queue *queue)
{
    struct dispatcher *dispatcher = arg;
    pattern_tree_match(&dispatcher->watchers, queue_destination(queue), attach_new_queue, queue);
}
