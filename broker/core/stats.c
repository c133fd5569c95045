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

static uint64_t first_ms(const struct list *entries)
{
    return list_is_empty(entries) ? 0 : entry_at(entries->next)->message.envelope.timestamp_ms;
}

static uint64_t level_oldest_ms(struct queues *queues, struct level *level)
{
    struct entry *ignored;
    bool is_cold =
        !span_is_empty(level->cold) &&
        (list_is_empty(&level->waiting) || entry_at(level->waiting.next)->sequence > level->cold.from);
    if (is_cold && level->cold_since_ms == 0 && !list_is_linked(&level->queue->need.node))
        level_first(queues, level, &level->queue->need, &ignored);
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
            oldest_ms = least_given(oldest_ms, level_oldest_ms(core->queues, queue->levels[i]));
    LIST_FOR_ITEMS (const struct attachment, attachment, &queue->attachments, in_queue) {
        const struct list *held = &attachment->consumer->held;
        if (!list_is_empty(held) && entry_at(held->next)->level->queue == queue)
            oldest_ms = least_given(oldest_ms, first_ms(held));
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
    TABLE_FOR_EACH (struct consumer, consumer, core->dispatcher->consumers, by_id) {
        const struct attachment *first = LIST_FIRST(struct attachment, &consumer->attachments, in_consumer);
        if (first == NULL || consumer->is_passing || consumer->browse_end != 0)
            continue;
        struct consumer_stats stats = {
            .label = consumer->label != NULL ? consumer->label : "",
            .destination = queue_destination(first->queue),
            .oldest_ms = first_ms(&consumer->held),
        };
        LIST_FOR_EACH (node, &consumer->held)
            stats.unacknowledged++;
        LIST_FOR_ITEMS (const struct attachment, each, &consumer->attachments, in_consumer)
            stats.waiting += each->queue->messages - each->queue->taken;
        visit(arg, &stats);
    }
    for (struct consumer_group *group = core->streams->groups; group != NULL; group = group->by_id.next) {
        LIST_FOR_ITEMS (const struct stream_member, member, &group->members, node) {
            struct consumer_stats stats = member_stats(member);
            visit(arg, &stats);
        }
    }
}
