/* Giving a consumer back what its client held over an earlier connection. */
#include "broker/core/internal.h"

struct reclaiming {
    struct list node; /* linked while it wants a page */
    struct consumer *consumer;
    uint64_t *sequences;
    enum reclaim *results;
    size_t count;
    size_t done;
    size_t asked; /* a page has been asked for all before this one */
};

/* Lists the rows that an entry which is not in memory could have; `rows` may be NULL. */
static size_t list_rows(const struct consumer *consumer, uint64_t sequence, struct changeset *rows)
{
    size_t count = 0;
    if (entry_find(consumer->core, sequence) != NULL)
        return 0;
    for (struct list *node = consumer->taps.next; node != &consumer->taps; node = node->next) {
        const struct queue *queue = CONTAINER_OF(node, struct tap, in_consumer)->queue;
        for (size_t i = 0; i < queue->lane_count; i++) {
            const struct lane *lane = queue->lanes[i];
            bool may_have = lane != NULL && sequence <= lane->mark && span_has(lane->cold, sequence);
            if (may_have && rows != NULL)
                changeset_add(rows, key_of_entry(queue->id, (uint8_t)i, sequence), NULL);
            count += may_have;
        }
    }
    return count;
}

static enum reclaim take(struct consumer *consumer, uint64_t sequence)
{
    struct entry *entry = entry_find(consumer->core, sequence);
    struct tap *tap =
        entry != NULL && entry->state != ENTRY_REMOVED ? tap_find(consumer, entry->lane->queue) : NULL;
    if (tap == NULL || sequence > entry->lane->mark)
        return RECLAIM_GONE;
    if (entry->state == ENTRY_WAITING) {
        if (group_admits(tap, entry))
            group_note_delivery(tap, entry, false);
        consumer_hold(consumer, entry, false);
        message_unload(&entry->message);
    }
    return entry->consumer == consumer ? RECLAIM_HELD : RECLAIM_TAKEN;
}

/* Memory is all there is to know about the sequences before `known`. */
static void advance(struct reclaiming *reclaiming, size_t known)
{
    struct consumer *consumer = reclaiming->consumer;
    for (; reclaiming->done < reclaiming->count; reclaiming->done++) {
        uint64_t sequence = reclaiming->sequences[reclaiming->done];
        if (reclaiming->done >= known && list_rows(consumer, sequence, NULL) > 0) {
            list_append(&consumer->core->paging.reclaimers, &reclaiming->node);
            core_wake(consumer->core);
            return;
        }
        reclaiming->results[reclaiming->done] = take(consumer, sequence);
    }
}

static int take_rows(struct core *core, struct error *err)
{
    const struct changeset *rows = &core->paging.page.rows;
    struct consumer *consumer = consumer_find(core, core->paging.consumer);
    int rc = 0;
    if (consumer == NULL)
        return 0;
    for (size_t i = 0; rc == 0 && i < rows->count; i++)
        if (rows->changes[i].value != NULL)
            rc = paging_take_entry(core, key_first_number(&rows->changes[i].key), &rows->changes[i], err);
    if (rc == 0)
        advance(consumer->reclaiming, consumer->reclaiming->asked);
    return rc;
}

void reclaim_ask_for_page(struct core *core)
{
    struct paging *paging = &core->paging;
    struct list *node = list_pop(&paging->reclaimers);
    if (node == NULL)
        return;
    struct reclaiming *reclaiming = CONTAINER_OF(node, struct reclaiming, node);
    reclaiming->asked = reclaiming->done;
    while (reclaiming->asked < reclaiming->count && paging->page.rows.count < paging_rows(core))
        list_rows(reclaiming->consumer, reclaiming->sequences[reclaiming->asked++], &paging->page.rows);
    paging->page.max_rows = 0;
    paging->consumer = reclaiming->consumer->id;
    paging->take = take_rows;
}

void reclaim_cancel(struct consumer *consumer)
{
    struct reclaiming *reclaiming = consumer->reclaiming;
    if (reclaiming == NULL)
        return;
    list_remove(&reclaiming->node);
    free(reclaiming->sequences);
    free(reclaiming->results);
    free(reclaiming);
    consumer->reclaiming = NULL;
}

enum reclaim *consumer_reclaim(struct consumer *consumer, const uint64_t *sequences, size_t count)
{
    struct reclaiming *reclaiming = consumer->reclaiming;
    if (reclaiming == NULL) {
        reclaiming = consumer->reclaiming = NEW(struct reclaiming);
        reclaiming->consumer = consumer;
        reclaiming->sequences = memory_copy(sequences, count * sizeof *sequences);
        reclaiming->results = memory_allocate(count * sizeof *reclaiming->results);
        reclaiming->count = count;
        advance(reclaiming, 0);
    }
    ASSERT(reclaiming->count == count);
    if (reclaiming->done < count)
        return NULL;
    enum reclaim *results = reclaiming->results;
    reclaiming->results = NULL;
    reclaim_cancel(consumer);
    return results;
}
