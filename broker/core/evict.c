/* Letting checkpointed messages leave memory. */
#include "broker/core/stream_internal.h"

static struct span spared_in(const struct core *core, const struct level *level)
{
    const struct paging *paging = &core->paging;
    bool is_last_page = level->queue->id == paging->queue && level->rank == paging->rank;
    return is_last_page ? paging->span : (struct span){0};
}

static void cool_bookmarks(struct level *level, struct span spared)
{
    LIST_FOR_EACH (node, &level->queue->attachments) {
        struct bookmark *bookmark =
            attachment_bookmark(CONTAINER_OF(node, struct attachment, in_queue), level);
        if (bookmark != NULL)
            bookmark->warm = span_overlap(bookmark->warm, spared);
    }
}

/* One that is due to expire next may just have been paged in for that. */
static bool may_evict(const struct core *core, const struct entry *entry)
{
    return !list_is_linked(&entry->dirty) && entry->written_by <= core->written &&
           !(entry_is_expired(core, entry) && entry->written_by == RESTORED);
}

static void evict(struct core *core, struct entry *entry)
{
    struct level *level = entry->level;
    if (may_evict(core, entry)) {
        if (span_is_empty(level->cold) || entry->sequence <= level->cold.from)
            level->cold_since_ms = entry->message.envelope.timestamp_ms;
        level->cold = span_with(level->cold, entry->sequence);
        expiries_note_eviction(&core->expiries, entry);
        entry_free(core, entry);
    } else if (entry->message.written_by <= core->written) {
        message_unload(&entry->message);
    }
}

/* Keeps the first entries, up to what is left of the queue's share. Returns whether it has come to the end.
 */
static bool evict_from_level(struct core *core, struct level *level)
{
    struct eviction *eviction = &core->eviction;
    struct span spared = spared_in(core, level);
    struct list *node = level_seek(core, level, eviction->sequence, eviction->sequence);
    for (; node != &level->waiting && core_has_share_left(core); core->work++) {
        struct entry *entry = entry_at(node);
        size_t cost = entry_cost(entry) + (entry->message.payload != NULL ? entry->message.envelope.size : 0);
        node = node->next;
        eviction->share_left -= MINIMUM(eviction->share_left, cost);
        if (!span_has(spared, entry->sequence) &&
            (eviction->share_left == 0 ||
             (!span_is_empty(level->cold) && entry->sequence >= level->cold.from)))
            evict(core, entry);
    }
    cool_bookmarks(level, spared);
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

static void evict_from_queue(struct core *core, struct queue *queue)
{
    struct eviction *eviction = &core->eviction;
    if (eviction->queue != queue->id) {
        eviction->queue = queue->id;
        eviction->levels_left = queue->level_count;
        eviction->sequence = 0;
        eviction->share_left = list_is_empty(&queue->attachments) ? 0 : eviction->share;
    }
    for (; eviction->levels_left > 0; eviction->levels_left--) {
        struct level *level = queue->levels[eviction->levels_left - 1];
        if (level != NULL && !evict_from_level(core, level))
            return;
    }
    eviction->queue = 0;
    core->work++;
    list_remove(&queue->resident);
    if (has_waiting_entries(queue))
        list_append(&core->paging.resident, &queue->resident);
    /* Whoever waits for a page of it may now need another, or a payload that has been written. */
    queue_wake(core, queue);
}

/* The cache is shared evenly by the queues that have consumers. */
void eviction_begin(struct core *core)
{
    struct paging *paging = &core->paging;
    struct eviction *eviction = &core->eviction;
    size_t sharers = 0;
    list_splice(&eviction->queues, &paging->resident);
    for (struct list *node = eviction->queues.next; core->attachment_count > 0 && node != &eviction->queues;
         node = node->next)
        sharers += !list_is_empty(&CONTAINER_OF(node, struct queue, resident)->attachments);
    eviction->share = paging->cache_bytes / 2 / MAXIMUM(sharers, 1);
    eviction->queue = 0;
    paging->loaded_bytes = 0;
}

bool eviction_is_under_way(const struct core *core)
{
    return !list_is_empty(&core->eviction.queues) ||
           (core->written == core->sealed && !list_is_empty(&core->buried));
}

void eviction_run(struct core *core)
{
    for (; core->written == core->sealed && !list_is_empty(&core->buried) && core_has_share_left(core);
         core->work++)
        entry_free(core, entry_at(core->buried.next));
    while (!list_is_empty(&core->eviction.queues) && core_has_share_left(core))
        evict_from_queue(core, CONTAINER_OF(core->eviction.queues.next, struct queue, resident));
}

void core_checkpoint_written(struct core *core)
{
    core->paging.written_during_page = core->paging.take != NULL;
    if (core->paging.written_during_page)
        return;
    core->written = core->sealed;
    partitions_evict(core);
    eviction_begin(core);
}
