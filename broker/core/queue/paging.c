/* Bringing checkpointed messages back: first entries, then their payloads.
 *
 * One page is out at a time, and nothing is evicted or unburied meanwhile. So whatever version of the
 * checkpoint a page has read, every entry that has changed since is in memory and overrides it. */
#include "broker/core/queue/internal.h"

#include <inttypes.h>

_Static_assert(sizeof(struct entry) <= PAGE_ROW_COST, "a page of entries keeps to its size");

void need_page(struct queues *queues, struct need *need, struct level *level, struct span span,
               bool is_for_payloads)
{
    struct paging *paging = &queues->paging;
    need->level = level;
    need->span = span;
    need->is_for_payloads = is_for_payloads;
    /* The payloads of entries that have just come go first, before other pages can push those out. */
    if (is_for_payloads && queues->checkpoint->page.max_rows > 0 && paging->queue == level->queue->id &&
        span_has(paging->span, span.from)) {
        list_remove(&need->node);
        list_insert_before(paging->needs.next, &need->node);
    }
    list_append(&paging->needs, &need->node);
}

int paging_take_entry(struct queues *queues, uint64_t queue, const struct change *row, struct error *err)
{
    uint64_t sequence = key_sequence(&row->key);
    if (entry_find(queues, sequence) != NULL)
        return 0;
    struct arena arena;
    arena_init(&arena);
    const Record__EntryState *state =
        arena_unpack(&arena, &record__entry_state__descriptor, blob_bytes(row->value));
    struct entry *entry = NULL;
    if (state != NULL)
        entry = entry_recall(queues, queue != 0 ? queue : state->queue, sequence, state->envelope);
    if (entry != NULL) {
        entry->deliveries = state->deliveries;
        entry->strikes = state->strikes;
        entry->hand_backs = (uint8_t)state->hand_backs;
        entry_make_waiting(queues, entry);
        queues->paging.loaded_bytes += entry_cost(entry);
    }
    arena_reset(&arena);
    return entry != NULL
               ? 0
               : error_set(err, ERR_DAMAGED, "the checkpoint's entry %" PRIu64 " is malformed", sequence);
}

static int take_entries(void *arg, struct error *err)
{
    struct queues *queues = arg;
    struct paging *paging = &queues->paging;
    const struct changeset *rows = &queues->checkpoint->page.rows;
    struct queue *queue = queue_find(queues, paging->queue);
    int rc = 0;
    if (queue == NULL)
        return 0;
    for (size_t i = 0; rc == 0 && i < rows->count; i++)
        rc = paging_take_entry(queues, queue->id, &rows->changes[i], err);
    if (rows->count == queues->checkpoint->page.max_rows)
        paging->span.to = key_sequence(&rows->changes[rows->count - 1].key) + 1;
    struct level *level = queue->levels[paging->rank];
    if (paging->span.from <= level->cold.from) {
        level->cold.from = paging->span.to;
        level->cold_since_ms = 0;
    }
    queues->events.on_warm(level, paging->span);
    queue_wake(queues, queue);
    return rc;
}

static bool is_wanted_by_browser(const struct entry *entry)
{
    return entry->state == ENTRY_HELD && entry->level->queue->browser_count > 0;
}

static int take_payloads(void *arg, struct error *err)
{
    struct queues *queues = arg;
    struct paging *paging = &queues->paging;
    const struct changeset *rows = &queues->checkpoint->page.rows;
    struct queue *queue = queue_find(queues, paging->queue);
    for (size_t i = 0; i < rows->count; i++) {
        struct entry *entry = entry_find(queues, paging->sequences.at[i]);
        struct blob *payload = rows->changes[i].value;
        if (entry == NULL || (entry->state != ENTRY_WAITING && !is_wanted_by_browser(entry)))
            continue;
        if (payload == NULL || payload->size != entry->message.envelope.size)
            return error_set(err, ERR_DAMAGED, "the checkpoint lacks the payload of message %" PRIu64,
                             entry->message.envelope.id);
        payload = blob_ref(message_share_payload(queues->checkpoint, &entry->message.envelope, payload));
        blob_unref(entry->message.payload);
        entry->message.payload = payload;
        paging->loaded_bytes += payload->size;
    }
    if (queue != NULL)
        queue_wake(queues, queue);
    return 0;
}

static void note_level(struct paging *paging, const struct level *level, struct span span)
{
    paging->queue = level->queue->id;
    paging->rank = level->rank;
    paging->span = span;
}

static void ask_for_entries(struct queues *queues, const struct need *need)
{
    struct paging *paging = &queues->paging;
    const struct level *level = need->level;
    /* If the level has been warmed since, whoever asked has been woken. One that waits for room in the output
     * will be, and would meanwhile only push out the entries of others that wait. */
    if (!span_has(level->cold, need->span.from) ||
        (need != &level->queue->need && list_is_linked(&level->queue->stalled)))
        return;
    note_level(paging, level, span_overlap(need->span, level->cold));
    queues->checkpoint->page.from = key_of_entry(level->queue->id, level->rank, paging->span.from);
    queues->checkpoint->page.to = key_of_entry(level->queue->id, level->rank, paging->span.to);
    checkpoint_ask(queues->checkpoint, queues->checkpoint->page_rows, take_entries, queues);
}

static void ask_for_payload(struct queues *queues, const struct entry *entry, uint64_t from)
{
    struct paging *paging = &queues->paging;
    ids_add(&paging->sequences, entry->sequence);
    changeset_add(&queues->checkpoint->page.rows, key_of(ROW_PAYLOAD, entry->message.envelope.id), NULL);
    note_level(paging, entry->level, (struct span){from, entry->sequence + 1});
    checkpoint_ask(queues->checkpoint, 0, take_payloads, queues);
}

/* A payload that the checkpoint in flight has is asked for again when that is written, which wakes the
 * resident queues. */
static void ask_for_payloads(struct queues *queues, const struct need *need)
{
    struct paging *paging = &queues->paging;
    struct level *level = need->level;
    struct entry *first = entry_find(queues, need->span.from);
    size_t bytes = 0;
    paging->sequences.count = 0;
    if (first != NULL && is_wanted_by_browser(first)) {
        if (first->message.written_by <= queues->checkpoint->written)
            ask_for_payload(queues, first, first->sequence);
        list_append(&paging->resident, &level->queue->resident);
        return;
    }
    /* Since it was asked for, another queue's page may have brought it, or filled the output. */
    if (first == NULL || first->state != ENTRY_WAITING ||
        message_find_payload(queues->checkpoint, &first->message)) {
        queue_wake(queues, level->queue);
        return;
    }
    if (need != &level->queue->need && !entry_may_leave(queues, first))
        return;
    for (struct list *node = &first->node; node != &level->waiting; node = node->next) {
        const struct entry *entry = entry_at(node);
        const struct message *message = &entry->message;
        bytes += sizeof *entry + message->envelope.size;
        if (message->payload != NULL || message->written_by > queues->checkpoint->written ||
            entry->sequence >= need->span.to || (entry != first && bytes > queues->checkpoint->page_bytes))
            break;
        ask_for_payload(queues, entry, first->sequence);
    }
}

void queues_ask_for_page(struct queues *queues)
{
    const struct need *need;
    while (queues->checkpoint->take == NULL &&
           (need = LIST_POP(struct need, &queues->paging.needs, node)) != NULL)
        (need->is_for_payloads ? ask_for_payloads : ask_for_entries)(queues, need);
}

bool entry_may_leave(struct queues *queues, struct entry *entry)
{
    struct message *message = &entry->message;
    bool has_payload = message_find_payload(queues->checkpoint, message);
    size_t wanted = output_lack(queues->checkpoint, &message->envelope, message->payload,
                                has_payload ? blob_bytes(message->payload) : (struct bytes){0});
    if (wanted == 0)
        return true;
    output_await(queues->checkpoint, wanted);
    list_append(&queues->stalled, &entry->level->queue->stalled);
    return false;
}

enum scan level_first(struct queues *queues, struct level *level, struct need *need, struct entry **entry)
{
    struct entry *first = list_is_empty(&level->waiting) ? NULL : entry_at(level->waiting.next);
    if (!span_is_empty(level->cold) && (first == NULL || first->sequence > level->cold.from)) {
        need_page(queues, need, level, level->cold, false);
        return SCAN_LATER;
    }
    *entry = first;
    return first != NULL ? SCAN_ENTRY : SCAN_NOTHING;
}

bool entry_is_at_hand(struct queues *queues, struct entry *entry, uint64_t to, struct need *need)
{
    if (!message_find_payload(queues->checkpoint, &entry->message))
        need_page(queues, need, entry->level, (struct span){entry->sequence, to}, true);
    return entry->message.payload != NULL;
}
