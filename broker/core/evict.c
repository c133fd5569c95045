/* Letting checkpointed messages leave memory. */
#include "broker/core/stream_internal.h"

static struct span spared_in(const struct core *core, const struct lane *lane)
{
    const struct paging *paging = &core->paging;
    bool is_last_page = lane->queue->id == paging->queue && lane->rank == paging->rank;
    return is_last_page ? paging->span : (struct span){0};
}

static void cool_bookmarks(struct lane *lane, struct span spared)
{
    LIST_FOR_EACH (node, &lane->queue->taps) {
        struct bookmark *bookmark = tap_bookmark(CONTAINER_OF(node, struct tap, in_queue), lane);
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

/* Keeps the first entries, up to `share` bytes. Returns what is left of that. */
static size_t evict_from_lane(struct core *core, struct lane *lane, size_t share)
{
    struct span spared = spared_in(core, lane);
    LIST_FOR_EACH (node, &lane->waiting) {
        struct entry *entry = entry_at(node);
        struct message *message = &entry->message;
        share -= MINIMUM(share, entry_cost(entry) + (message->payload != NULL ? message->envelope.size : 0));
        if (span_has(spared, entry->sequence) ||
            (share > 0 && (span_is_empty(lane->cold) || entry->sequence < lane->cold.from)))
            continue;
        if (may_evict(core, entry)) {
            if (span_is_empty(lane->cold) || entry->sequence <= lane->cold.from)
                lane->cold_since_ms = message->envelope.timestamp_ms;
            lane->cold = span_with(lane->cold, entry->sequence);
            expiries_note_eviction(&core->expiries, entry);
            entry_free(core, entry);
        } else if (message->written_by <= core->written) {
            message_unload(message);
        }
    }
    cool_bookmarks(lane, spared);
    return share;
}

static void evict_from_queue(struct core *core, struct queue *queue, size_t share)
{
    bool is_resident = false;
    for (size_t i = queue->lane_count; i > 0; i--) {
        struct lane *lane = queue->lanes[i - 1];
        if (lane == NULL)
            continue;
        share = evict_from_lane(core, lane, share);
        is_resident |= !list_is_empty(&lane->waiting);
    }
    if (!is_resident)
        list_remove(&queue->resident);
}

/* The cache is shared evenly by the queues that have consumers. */
void core_evict(struct core *core)
{
    struct paging *paging = &core->paging;
    size_t sharers = 0;
    LIST_FOR_EACH (node, &paging->resident)
        sharers += !list_is_empty(&CONTAINER_OF(node, struct queue, resident)->taps);
    LIST_FOR_EACH (node, &paging->resident) {
        struct queue *queue = CONTAINER_OF(node, struct queue, resident);
        /* Whoever waits for a page of it may now need another, or a payload that has been written. */
        queue_wake(core, queue);
        evict_from_queue(core, queue,
                         list_is_empty(&queue->taps) ? 0 : paging->cache_bytes / 2 / MAXIMUM(sharers, 1));
    }
    paging->loaded_bytes = 0;
}

void core_checkpoint_written(struct core *core)
{
    core->paging.written_during_page = core->paging.take != NULL;
    if (core->paging.written_during_page)
        return;
    core->written = core->sealed;
    while (!list_is_empty(&core->buried))
        entry_free(core, entry_at(core->buried.next));
    partitions_evict(core);
    core_evict(core);
}
