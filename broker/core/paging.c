/* Bringing checkpointed messages back: first entries, then their payloads.
 *
 * One page is out at a time, and nothing is evicted or unburied meanwhile. So whatever version of the
 * checkpoint a page has read, every entry that has changed since is in memory and overrides it. */
#include "broker/core/stream_internal.h"

#include <inttypes.h>

#define PAGE_BYTES_MAX (2 * MIB)

static size_t page_bytes(const struct core *core)
{
    return MINIMUM(PAGE_BYTES_MAX, core->paging.cache_bytes / 4);
}

size_t paging_rows(const struct core *core)
{
    return 1 + page_bytes(core) / 4 / sizeof(struct entry);
}

void need_page(struct core *core, struct need *need, struct level *level, struct span span,
               bool is_for_payloads)
{
    struct paging *paging = &core->paging;
    need->level = level;
    need->span = span;
    need->is_for_payloads = is_for_payloads;
    /* The payloads of entries that have just come go first, before other pages can push those out. */
    if (is_for_payloads && paging->page.max_rows > 0 && paging->queue == level->queue->id &&
        span_has(paging->span, span.from)) {
        list_remove(&need->node);
        list_insert_before(paging->needs.next, &need->node);
    }
    list_append(&paging->needs, &need->node);
}

int paging_take_entry(struct core *core, uint64_t queue, const struct change *row, struct error *err)
{
    uint64_t sequence = key_sequence(&row->key);
    if (entry_find(core, sequence) != NULL)
        return 0;
    struct arena arena;
    struct message message;
    struct entry *entry = NULL;
    arena_init(&arena);
    const Record__EntryState *state =
        arena_unpack(&arena, &record__entry_state__descriptor, blob_bytes(row->value));
    if (state != NULL && message_decode(&message, state->envelope)) {
        entry = queue_recall(core, queue_find(core, queue != 0 ? queue : state->queue), sequence, &message);
        message_release(&message);
    }
    if (entry != NULL) {
        entry->deliveries = state->deliveries;
        entry->strikes = state->strikes;
        entry->hand_backs = (uint8_t)state->hand_backs;
        entry_make_waiting(core, entry);
        core->paging.loaded_bytes += entry_cost(entry);
    }
    arena_reset(&arena);
    return entry != NULL
               ? 0
               : error_set(err, ERR_DAMAGED, "the checkpoint's entry %" PRIu64 " is malformed", sequence);
}

static void note_warm(struct level *level, struct span loaded)
{
    if (loaded.from <= level->cold.from) {
        level->cold.from = loaded.to;
        level->cold_since_ms = 0;
    }
    LIST_FOR_EACH (node, &level->queue->attachments) {
        struct bookmark *bookmark =
            attachment_bookmark(CONTAINER_OF(node, struct attachment, in_queue), level);
        if (bookmark != NULL && bookmark->spans.count > 0 && span_has(loaded, bookmark->spans.at[0].from))
            bookmark->warm = loaded;
    }
}

static int take_entries(struct core *core, struct error *err)
{
    struct paging *paging = &core->paging;
    const struct changeset *rows = &paging->page.rows;
    struct queue *queue = queue_find(core, paging->queue);
    int rc = 0;
    if (queue == NULL)
        return 0;
    for (size_t i = 0; rc == 0 && i < rows->count; i++)
        rc = paging_take_entry(core, queue->id, &rows->changes[i], err);
    if (rows->count == paging->page.max_rows)
        paging->span.to = key_sequence(&rows->changes[rows->count - 1].key) + 1;
    note_warm(queue->levels[paging->rank], paging->span);
    queue_wake(core, queue);
    return rc;
}

static bool is_wanted_by_browser(const struct entry *entry)
{
    return entry->state == ENTRY_HELD && entry->level->queue->browser_count > 0;
}

static int take_payloads(struct core *core, struct error *err)
{
    struct paging *paging = &core->paging;
    const struct changeset *rows = &paging->page.rows;
    struct queue *queue = queue_find(core, paging->queue);
    for (size_t i = 0; i < rows->count; i++) {
        struct entry *entry = entry_find(core, paging->sequences.at[i]);
        struct blob *payload = rows->changes[i].value;
        if (entry == NULL || (entry->state != ENTRY_WAITING && !is_wanted_by_browser(entry)))
            continue;
        if (payload == NULL || payload->size != entry->message.envelope.size)
            return error_set(err, ERR_DAMAGED, "the checkpoint lacks the payload of message %" PRIu64,
                             entry->message.envelope.id);
        payload = blob_ref(message_share_payload(core, &entry->message.envelope, payload));
        blob_unref(entry->message.payload);
        entry->message.payload = payload;
        paging->loaded_bytes += payload->size;
    }
    if (queue != NULL)
        queue_wake(core, queue);
    return 0;
}

static void note_level(struct paging *paging, const struct level *level, struct span span)
{
    paging->queue = level->queue->id;
    paging->rank = level->rank;
    paging->span = span;
}

static void ask_for_entries(struct core *core, const struct need *need)
{
    struct paging *paging = &core->paging;
    const struct level *level = need->level;
    /* If the level has been warmed since, whoever asked has been woken. One that waits for room in the output
     * will be, and would meanwhile only push out the entries of others that wait. */
    if (!span_has(level->cold, need->span.from) ||
        (need != &level->queue->need && list_is_linked(&level->queue->stalled)))
        return;
    note_level(paging, level, span_overlap(need->span, level->cold));
    paging->page.from = key_of_entry(level->queue->id, level->rank, paging->span.from);
    paging->page.to = key_of_entry(level->queue->id, level->rank, paging->span.to);
    paging->page.max_rows = paging_rows(core);
    paging->take = take_entries;
}

static void ask_for_payload(struct paging *paging, const struct entry *entry, uint64_t from)
{
    ids_add(&paging->sequences, entry->sequence);
    changeset_add(&paging->page.rows, key_of(ROW_PAYLOAD, entry->message.envelope.id), NULL);
    note_level(paging, entry->level, (struct span){from, entry->sequence + 1});
    paging->page.max_rows = 0;
    paging->take = take_payloads;
}

/* A payload that the checkpoint in flight has is asked for again when that is written, which wakes the
 * resident queues. */
static void ask_for_payloads(struct core *core, const struct need *need)
{
    struct paging *paging = &core->paging;
    struct level *level = need->level;
    struct entry *first = entry_find(core, need->span.from);
    size_t bytes = 0;
    paging->sequences.count = 0;
    if (first != NULL && is_wanted_by_browser(first)) {
        if (first->message.written_by <= core->written)
            ask_for_payload(paging, first, first->sequence);
        list_append(&paging->resident, &level->queue->resident);
        return;
    }
    if (first == NULL || first->state != ENTRY_WAITING) {
        queue_wake(core, level->queue);
        return;
    }
    /* Since it was asked for, another queue's page may have brought it, or filled the output. */
    if (message_find_payload(core, &first->message)) {
        queue_wake(core, level->queue);
        return;
    }
    if (need != &level->queue->need && !entry_may_leave(core, first))
        return;
    for (struct list *node = &first->node; node != &level->waiting; node = node->next) {
        const struct entry *entry = entry_at(node);
        const struct message *message = &entry->message;
        bytes += sizeof *entry + message->envelope.size;
        if (message->payload != NULL || message->written_by > core->written ||
            entry->sequence >= need->span.to || (entry != first && bytes > page_bytes(core)))
            break;
        ask_for_payload(paging, entry, first->sequence);
    }
}

static void ask_for_needs(struct core *core)
{
    struct paging *paging = &core->paging;
    for (struct list *node; paging->take == NULL && (node = list_pop(&paging->needs)) != NULL;) {
        const struct need *need = CONTAINER_OF(node, struct need, node);
        (need->is_for_payloads ? ask_for_payloads : ask_for_entries)(core, need);
    }
}

struct page *core_next_page(struct core *core)
{
    static void (*const askers[])(struct core * core) = {references_ask_for_page, take_back_ask_for_page,
                                                         ask_for_needs,           expiries_ask_for_page,
                                                         readers_ask_for_page,    branch_ask_for_page};
    struct paging *paging = &core->paging;
    if (paging->take != NULL || eviction_is_under_way(core))
        return NULL;
    for (size_t i = 0; paging->take == NULL && i < COUNT_OF(askers); i++)
        askers[paging->turn++ % COUNT_OF(askers)](core);
    return paging->take != NULL ? &paging->page : NULL;
}

static void end_page(struct core *core)
{
    struct paging *paging = &core->paging;
    changeset_release(&paging->page.rows);
    paging->page.max_bytes = 0;
    paging->take = NULL;
    if (paging->written_during_page)
        core_checkpoint_written(core);
    else if (paging->loaded_bytes > paging->cache_bytes / 2)
        eviction_begin(core);
}

int core_page_loaded(struct core *core, struct error *err)
{
    int rc = core->paging.take(core, err);
    end_page(core);
    return rc;
}

void core_page_failed(struct core *core)
{
    core->fetch.is_out = false;
    end_page(core);
}
