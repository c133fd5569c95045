#include "broker/core/stats.h"

#include "broker/core/core.h"
#include "broker/core/dispatch/internal.h"
#include "broker/core/stream/internal.h"

void queues_visit_stats(struct core *core, void (*visit)(void *arg, const struct queue_stats *queue),
                        void *arg)
{
    for (const struct queue *queue = core->queues->by_id; queue != NULL; queue = queue->by_id.next) {
        const struct subscription *subscription = queue->subscription;
        if (queue->is_deleted || queue->kind == RECORD__KIND__REROUTING)
            continue;
        visit(arg, &(struct queue_stats){
                       .id = queue->id,
                       .destination = queue_destination(queue),

                       .subscription = subscription != NULL ? subscription->name : NULL,
                       .client_id = subscription != NULL ? subscription->client_id : NULL,
                       .is_durable = queue->kind == RECORD__KIND__DURABLE_SUBSCRIPTION,
                       .waiting = queue->messages - queue->taken,
                       .unacknowledged = queue->taken,
                       .bytes = queue->bytes,
                       .consumers = queue->consumer_count,
                       .arrived = queue->arrived,
                       .departed = queue->departed,
                   });
    }
}

static uint64_t earlier(uint64_t a_ms, uint64_t b_ms)
{
    return a_ms == 0 || b_ms == 0 ? MAXIMUM(a_ms, b_ms) : MINIMUM(a_ms, b_ms);
}

static uint64_t first_ms(const struct list *entries)
{
    return list_is_empty(entries) ? 0 : entry_at(entries->next)->message.envelope.timestamp_ms;
}

static uint64_t level_oldest_ms(struct core *core, struct level *level)
{
    struct entry *ignored;
    bool is_cold =
        !span_is_empty(level->cold) &&
        (list_is_empty(&level->waiting) || entry_at(level->waiting.next)->sequence > level->cold.from);
    if (is_cold && level->cold_since_ms == 0 && !list_is_linked(&level->queue->need.node))
        level_first(core->queues, level, &level->queue->need, &ignored);
    return is_cold ? level->cold_since_ms : first_ms(&level->waiting);
}

uint64_t queue_oldest_ms(struct core *core, uint64_t id)
{
    struct queue *queue = queue_find(core->queues, id);
    uint64_t oldest_ms = 0;
    if (queue == NULL || queue->messages == 0)
        return 0;
    for (size_t i = 0; i < queue->level_count && queue->messages > queue->taken; i++)
        if (queue->levels[i] != NULL)
            oldest_ms = earlier(oldest_ms, level_oldest_ms(core, queue->levels[i]));
    LIST_FOR_EACH (node, &queue->attachments) {
        const struct list *held = &CONTAINER_OF(node, struct attachment, in_queue)->consumer->held;
        if (!list_is_empty(held) && entry_at(held->next)->level->queue == queue)
            oldest_ms = earlier(oldest_ms, first_ms(held));
    }
    base_wake(core->base);
    return oldest_ms;
}

static struct consumer_stats member_stats(const struct stream_member *member)
{
    struct consumer_stats stats = {
        .label = member->label,
        .destination = {KIND_STREAM, "", member->group->stream->name},
        .unacknowledged = member->held_count,
        .oldest_ms = member_oldest_ms(member),
    };
    LIST_FOR_ITEMS (struct assignment, each, &member->assignments, node)
        stats.waiting += assignment_backlog(each);
    return stats;
}

void consumers_visit_stats(struct core *core, void (*visit)(void *arg, const struct consumer_stats *consumer),
                           void *arg)
{
    for (struct consumer *consumer = core->dispatcher->consumers; consumer != NULL;
         consumer = consumer->by_id.next) {
        if (list_is_empty(&consumer->attachments) || consumer->is_passing || consumer->browse_end != 0)
            continue;
        struct consumer_stats stats = {
            .label = consumer->label != NULL ? consumer->label : "",
            .destination = queue_destination(
                CONTAINER_OF(consumer->attachments.next, struct attachment, in_consumer)->queue),
            .oldest_ms = first_ms(&consumer->held),
        };
        LIST_FOR_EACH (node, &consumer->held)
            stats.unacknowledged++;
        LIST_FOR_EACH (node, &consumer->attachments) {
            const struct queue *queue = CONTAINER_OF(node, struct attachment, in_consumer)->queue;
            stats.waiting += queue->messages - queue->taken;
        }
        visit(arg, &stats);
    }
    for (struct consumer_group *group = core->streams->groups; group != NULL; group = group->by_id.next) {
        LIST_FOR_EACH (node, &group->members) {
            struct consumer_stats stats = member_stats(CONTAINER_OF(node, struct stream_member, node));
            visit(arg, &stats);
        }
    }
}
