/* Giving a consumer back what its client held over an earlier connection. */
#include "broker/core/dispatch/internal.h"

struct taking_back {
    struct list node; /* linked while it wants a page */
    struct consumer *consumer;
    uint64_t *sequences;
    enum take_back *results;
    size_t count;
    size_t done;
    size_t asked; /* a page has been asked for all before this one */
};

/* Lists the rows that an entry which is not in memory could have; `rows` may be NULL. */
static size_t list_rows(const struct consumer *consumer, uint64_t sequence, struct changeset *rows)
{
    size_t count = 0;
    if (entry_find(consumer->dispatcher->queues, sequence) != NULL)
        return 0;
    LIST_FOR_ITEMS (const struct attachment, attachment, &consumer->attachments, in_consumer) {
        const struct queue *queue = attachment->queue;
        for (size_t i = 0; i < queue->level_count; i++) {
            const struct level *level = queue->levels[i];
            bool may_have = level != NULL && sequence <= level->mark && span_has(level->cold, sequence);
            if (may_have && rows != NULL)
                changeset_add(rows, key_of_entry(queue->id, (uint8_t)i, sequence), NULL);
            count += may_have;
        }
    }
    return count;
}

static enum take_back take(struct consumer *consumer, uint64_t sequence)
{
    struct entry *entry = entry_find(consumer->dispatcher->queues, sequence);
    struct attachment *attachment = entry != NULL && entry->state != ENTRY_REMOVED
                                        ? attachment_find(consumer, entry->level->queue)
                                        : NULL;
    if (attachment == NULL || sequence > entry->level->mark)
        return TAKE_BACK_GONE;
    if (entry->state == ENTRY_WAITING) {
        if (message_group_admits(attachment, entry))
            message_group_note_delivery(attachment, entry, false);
        consumer_hold(consumer, entry, false);
        message_unload(&entry->message);
    }
    return entry->consumer == consumer ? TAKE_BACK_HELD : TAKE_BACK_TAKEN;
}

/* Memory is all there is to know about the sequences before `known`. */
static void advance(struct taking_back *taking, size_t known)
{
    struct consumer *consumer = taking->consumer;
    for (; taking->done < taking->count; taking->done++) {
        uint64_t sequence = taking->sequences[taking->done];
        if (taking->done >= known && list_rows(consumer, sequence, NULL) > 0) {
            list_append(&consumer->dispatcher->takers_back, &taking->node);
            base_wake(consumer->dispatcher->base);
            return;
        }
        taking->results[taking->done] = take(consumer, sequence);
    }
}

static int take_rows(void *arg, struct error *err)
{
    struct dispatcher *dispatcher = arg;
    const struct changeset *rows = &dispatcher->checkpoint->page.rows;
    struct consumer *consumer = consumer_find(dispatcher, dispatcher->paged_consumer);
    int rc = 0;
    if (consumer == NULL)
        return 0;
    for (size_t i = 0; rc == 0 && i < rows->count; i++)
        if (rows->changes[i].value != NULL)
            rc = paging_take_entry(dispatcher->queues, key_first_number(&rows->changes[i].key),
                                   &rows->changes[i], err);
    if (rc == 0)
        advance(consumer->taking, consumer->taking->asked);
    return rc;
}

void take_back_ask_for_page(struct dispatcher *dispatcher)
{
    struct checkpoint *checkpoint = dispatcher->checkpoint;
    struct taking_back *taking = LIST_POP(struct taking_back, &dispatcher->takers_back, node);
    if (taking == NULL)
        return;
    taking->asked = taking->done;
    while (taking->asked < taking->count && checkpoint->page.rows.count < checkpoint->page_rows)
        list_rows(taking->consumer, taking->sequences[taking->asked++], &checkpoint->page.rows);
    dispatcher->paged_consumer = taking->consumer->id;
    checkpoint_ask(checkpoint, 0, take_rows, dispatcher);
}

void take_back_cancel(struct consumer *consumer)
{
    struct taking_back *taking = consumer->taking;
    if (taking == NULL)
        return;
    list_remove(&taking->node);
    free(taking->sequences);
    free(taking->results);
    free(taking);
    consumer->taking = NULL;
}

enum take_back *consumer_take_back(struct consumer *consumer, const uint64_t *sequences, size_t count)
{
    struct taking_back *taking = consumer->taking;
    if (taking == NULL) {
        taking = consumer->taking = NEW(struct taking_back);
        taking->consumer = consumer;
        taking->sequences = memory_copy(sequences, count * sizeof *sequences);
        taking->results = memory_allocate(count * sizeof *taking->results);
        taking->count = count;
        advance(taking, 0);
    }
    ASSERT(taking->count == count);
    if (taking->done < count)
        return NULL;
    enum take_back *results = taking->results;
    taking->results = NULL;
    take_back_cancel(consumer);
    return results;
}
