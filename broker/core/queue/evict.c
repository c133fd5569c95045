/* Letting checkpointed messages leave memory. */
#include "broker/core/queue/internal.h"

/* One that is due to expire next may just have been paged in for that. */
static bool may_evict(const struct queues *queues, const struct entry *entry)
{
    return !list_is_linked(&entry->dirty) && entry->written_by <= queues->checkpoint->written &&
           !(entry_is_expired(queues, entry) && entry->written_by == RESTORED);
}

static void evict(struct queues *queues, struct entry *entry)
{
    struct level *level = entry->level;
    if (may_evict(queues, entry)) {
        if (span_is_empty(level->cold) || entry->sequence <= level->cold.from)
            level->cold_since_ms = entry->message.envelope.timestamp_ms;
        level->cold = span_with(level->cold, entry->sequence);
        expiries_note_eviction(&queues->expiries, entry);
        entry_free(queues, entry);
    } else if (entry->message.written_by <= queues->checkpoint->written) {
        message_unload(&entry->message);
    }
}

/* Keeps the first entries, up to what is left of the queue's share. Returns whether it is done. */
static bool evict_from_level(struct queues *queues, struct level *level)
{
    struct eviction *eviction = &queues->eviction;
    const struct paging *paging = &queues->paging;
    bool is_last_page = level->queue->id == paging->queue && level->rank == paging->rank;
    struct span spared = is_last_page ? paging->span : (struct span){0};
    struct list *node = level_seek(queues, level, eviction->sequence, eviction->sequence);
    for (; node != &level->waiting && base_has_share_left(queues->base); queues->base->work++) {
        struct entry *entry = entry_at(node);
        size_t cost = entry_cost(entry) + (entry->message.payload != NULL ? entry->message.envelope.size : 0);
        node = node->next;
        eviction->share_left -= MINIMUM(eviction->share_left, cost);
        if (!span_has(spared, entry->sequence) &&
            (eviction->share_left == 0 ||
             (!span_is_empty(level->cold) && entry->sequence >= level->cold.from)))
            evict(queues, entry);
    }
    queues->events.on_cool(level, spared);
    eviction->sequence = node != &level->waiting ? entry_at(node)->sequence : 0;
    return node == &level->waiting;
}

static bool has_waiting_entries(const struct queue *queue)
{
    for (size_t i = 0; i < queue->level_count; i++)
        if (queue->levels[i] != NULL && !list_is_empty(&queue->levels[i]->waiting))
            return true;
    return false;
}

static void evict_from_queue(struct queues *queues, struct queue *queue)
{
    struct eviction *eviction = &queues->eviction;
    if (eviction->queue != queue->id) {
        eviction->queue = queue->id;
        eviction->levels_left = queue->level_count;
        eviction->sequence = 0;
        eviction->share_left = list_is_empty(&queue->attachments) ? 0 : eviction->share;
    }
    for (; eviction->levels_left > 0; eviction->levels_left--) {
        struct level *level = queue->levels[eviction->levels_left - 1];
        if (level != NULL && !evict_from_level(queues, level))
            return;
    }
    eviction->queue = 0;
    queues->base->work++;
    list_remove(&queue->resident);
    if (has_waiting_entries(queue))
        list_append(&queues->paging.resident, &queue->resident);
    /* Whoever waits for a page of it may now need another, or a payload that has been written. */
    queue_wake(queues, queue);
}

/* The cache is shared evenly by the queues that have consumers. */
void eviction_begin(struct queues *queues)
{
    struct paging *paging = &queues->paging;
    struct eviction *eviction = &queues->eviction;
    size_t sharers = 0;
    list_splice(&eviction->queues, &paging->resident);
    if (queues->attachment_count > 0)
        LIST_FOR_ITEMS (const struct queue, queue, &eviction->queues, resident)
            sharers += !list_is_empty(&queue->attachments);
    eviction->share = queues->base->cache_bytes / 2 / MAXIMUM(sharers, 1);
    eviction->queue = 0;
    paging->loaded_bytes = 0;
}

bool eviction_is_under_way(const struct queues *queues)
{
    return !list_is_empty(&queues->eviction.queues) ||
           (queues->checkpoint->written == queues->checkpoint->sealed && !list_is_empty(&queues->buried));
}

void eviction_run(struct queues *queues)
{
    for (; queues->checkpoint->written == queues->checkpoint->sealed && !list_is_empty(&queues->buried) &&
           base_has_share_left(queues->base);
         queues->base->work++)
        entry_free(queues, entry_at(queues->buried.next));
    while (!list_is_empty(&queues->eviction.queues) && base_has_share_left(queues->base))
        evict_from_queue(queues, CONTAINER_OF(queues->eviction.queues.next, struct queue, resident));
}
