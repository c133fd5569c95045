/* Letting checkpointed messages leave memory, and bringing them back: first entries, then their payloads.
 *
 * One page is out at a time, and nothing is evicted or unburied meanwhile. So whatever version of the
 * checkpoint a page has read, every entry that has changed since is in memory and overrides it. */
#include "broker/core/keys.h"
#include "broker/core/model.h"
#include "proto/frame.h"

#include <inttypes.h>

#define PAGE_BYTES_MAX (2 * MIB)

static size_t page_bytes(const struct core *core)
{
    return MINIMUM(PAGE_BYTES_MAX, core->cache_bytes / 4);
}

static size_t page_rows(const struct core *core)
{
    return 1 + page_bytes(core) / 4 / sizeof(struct entry);
}

static void evict_entry(struct core *core, struct entry *entry)
{
    struct lane *lane = entry->lane;
    bool was_warm = lane->cold_from == lane->cold_to;
    lane->cold_from = was_warm ? entry->sequence : MINIMUM(lane->cold_from, entry->sequence);
    lane->cold_to = was_warm ? entry->sequence + 1 : MAXIMUM(lane->cold_to, entry->sequence + 1);
    entry_free(core, entry);
}

static void evict_from_queue(struct core *core, struct queue *queue, size_t share)
{
    size_t kept = 0;
    bool is_resident = false;
    for (size_t i = PRIORITIES; i > 0; i--) {
        struct lane *lane = queue->lanes[i - 1];
        if (lane == NULL)
            continue;
        LIST_FOR_EACH (node, &lane->waiting) {
            struct entry *entry = entry_at(node);
            kept += sizeof *entry + (entry->message.payload != NULL ? entry->message.envelope.size : 0);
            bool is_clean = !list_is_linked(&entry->dirty) && entry->written_by <= core->written;
            if (is_clean &&
                (kept > share || (lane->cold_from < lane->cold_to && entry->sequence >= lane->cold_from)))
                evict_entry(core, entry);
        }
        is_resident |= !list_is_empty(&lane->waiting);
    }
    if (!is_resident)
        list_remove(&queue->resident);
}

/* The cache is shared evenly by the queues that have consumers. */
static void evict(struct core *core, const struct queue *spared)
{
    size_t sharers = 0;
    LIST_FOR_EACH (node, &core->resident)
        sharers += CONTAINER_OF(node, struct queue, resident)->consumer_count > 0;
    LIST_FOR_EACH (node, &core->resident) {
        struct queue *queue = CONTAINER_OF(node, struct queue, resident);
        if (queue != spared)
            evict_from_queue(core, queue,
                             queue->consumer_count > 0 ? core->cache_bytes / 2 / MAXIMUM(sharers, 1) : 0);
    }
    core->loaded_bytes = 0;
}

void core_checkpoint_written(struct core *core)
{
    core->written_during_page = core->page_lane != NULL;
    if (core->written_during_page)
        return;
    core->written = core->sealed;
    while (!list_is_empty(&core->buried))
        entry_free(core, entry_at(core->buried.next));
    /* Some may have been waiting for a payload that this checkpoint has. */
    LIST_FOR_EACH (node, &core->resident)
        queue_wake(core, CONTAINER_OF(node, struct queue, resident));
    evict(core, NULL);
}

void queue_starve(struct core *core, struct queue *queue)
{
    if (!list_is_linked(&queue->starved))
        core->wake(core->wake_arg);
    list_append(&core->starved, &queue->starved);
}

static void ask_for_entries(struct core *core, struct lane *lane)
{
    core->page.from = key_of_entry(lane->queue->id, lane->priority, lane->cold_from);
    core->page.to = key_of_entry(lane->queue->id, lane->priority, lane->cold_to);
    core->page.max_rows = page_rows(core);
    core->page_lane = lane;
}

static void ask_for_payloads(struct core *core, struct lane *lane)
{
    struct changeset *rows = &core->page.rows;
    size_t bytes = 0;
    core->page.max_rows = 0;
    for (struct list *node = lane->waiting.next; node != &lane->waiting; node = node->next) {
        const struct entry *entry = entry_at(node);
        const struct message *message = &entry->message;
        bytes += sizeof *entry + message->envelope.size;
        if (message->payload != NULL || message->written_by > core->written ||
            (rows->count > 0 && bytes > page_bytes(core)))
            break;
        GROW(core->page_sequences, core->page_capacity, rows->count + 1);
        core->page_sequences[rows->count] = entry->sequence;
        changeset_add(rows, key_of(ROW_PAYLOAD, message->envelope.id), NULL);
        core->page_lane = lane;
    }
}

static void ask_for_queue(struct core *core, struct queue *queue)
{
    for (size_t i = 0; i < PRIORITIES; i++) {
        struct lane *lane = queue->lanes[i];
        if (lane == NULL || lane->reclaim_wanted == 0)
            continue;
        bool is_cold = lane_is_cold_at(lane, lane->reclaim_wanted);
        lane->reclaim_wanted = 0;
        if (is_cold) {
            ask_for_entries(core, lane);
            return;
        }
    }
    struct lane *lane = list_is_empty(&queue->takers) ? NULL : queue_first_lane(queue);
    if (lane != NULL && lane_head(lane) == NULL)
        ask_for_entries(core, lane);
    else if (lane != NULL)
        ask_for_payloads(core, lane);
}

struct page *core_next_page(struct core *core)
{
    if (core->page_lane != NULL)
        return NULL;
    for (struct list *node; core->page_lane == NULL && (node = list_pop(&core->starved)) != NULL;)
        ask_for_queue(core, CONTAINER_OF(node, struct queue, starved));
    return core->page_lane != NULL ? &core->page : NULL;
}

static int take_entries(struct core *core, struct lane *lane, struct error *err)
{
    const struct changeset *rows = &core->page.rows;
    struct arena arena = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < rows->count; i++) {
        uint64_t sequence = key_entry_sequence(&rows->changes[i].key);
        const Record__EntryState *state =
            arena_unpack(&arena, &record__entry_state__descriptor, blob_bytes(rows->changes[i].value));
        struct envelope envelope;
        if (state == NULL || !envelope_decode(&envelope, state->envelope) ||
            envelope.priority != lane->priority || !lane_is_cold_at(lane, sequence)) {
            rc = error_set(err, ERR_DAMAGED, "the checkpoint has a malformed entry in queue %s",
                           lane->queue->name);
        } else if (entry_find(core, sequence) == NULL) {
            struct entry *entry = queue_recall(core, lane->queue, sequence, &envelope);
            entry->deliveries = state->deliveries;
            entry_make_waiting(core, entry);
            core->loaded_bytes += sizeof *entry;
        }
        lane->cold_from = sequence + 1;
        arena_reset(&arena);
    }
    if (rows->count < core->page.max_rows)
        lane->cold_from = lane->cold_to;
    return rc;
}

static int take_payloads(struct core *core, struct error *err)
{
    const struct changeset *rows = &core->page.rows;
    for (size_t i = 0; i < rows->count; i++) {
        struct entry *entry = entry_find(core, core->page_sequences[i]);
        struct blob *payload = rows->changes[i].value;
        if (entry == NULL || entry->state != ENTRY_WAITING)
            continue;
        if (payload == NULL || payload->size != entry->message.envelope.size)
            return error_set(err, ERR_DAMAGED, "the checkpoint lacks the payload of message %" PRIu64,
                             entry->message.envelope.id);
        entry->message.payload = blob_ref(payload);
        core->loaded_bytes += payload->size;
    }
    return 0;
}

int core_page_loaded(struct core *core, struct error *err)
{
    struct queue *queue = core->page_lane->queue;
    int rc = core->page.max_rows > 0 ? take_entries(core, core->page_lane, err) : take_payloads(core, err);
    changeset_release(&core->page.rows);
    core->page_lane = NULL;
    queue_wake(core, queue);
    if (core->written_during_page) {
        core_checkpoint_written(core);
    } else if (core->loaded_bytes > core->cache_bytes / 2) {
        /* What was just loaded is spared, so that most pages are of use however small the cache. */
        evict(core, queue);
    }
    return rc;
}
