/* The core's state as checkpoint rows, and back. */
#include "broker/core/keys.h"
#include "broker/core/model.h"
#include "proto/frame.h"
#include "proto/pack.h"

size_t core_dirty_bytes(const struct core *core)
{
    return core->dirty_bytes + core->deletions.bytes;
}

bool core_may_seal(const struct core *core)
{
    return core->written == core->sealed && !core_has_records(core);
}

/* Only a waiting entry's payload is likely to be wanted soon. */
static void seal_payload(struct core *core, struct changeset *set, struct message *message, bool keep)
{
    if (message->written_by != 0)
        return;
    changeset_add(set, key_of(ROW_PAYLOAD, message->envelope.id),
                  keep ? blob_ref(message->payload) : message->payload);
    message->written_by = core->sealed;
    if (!keep)
        message->payload = NULL;
}

static void seal_entry(struct core *core, struct changeset *set, struct entry *entry)
{
    struct key key = key_of_entry(entry->lane->queue->id, entry->lane->priority, entry->sequence);
    entry->written_by = core->sealed;
    if (entry->state == ENTRY_REMOVED) {
        changeset_add(set, key, NULL);
        list_append(&core->buried, &entry->node);
        return;
    }
    Record__Envelope envelope = envelope_encode(&entry->message.envelope);
    Record__EntryState state = RECORD__ENTRY_STATE__INIT;
    state.envelope = &envelope;
    state.deliveries = entry->deliveries;
    changeset_add(set, key, pack_to_blob(&state));
    seal_payload(core, set, &entry->message, entry->state == ENTRY_WAITING);
}

static void seal_queue(struct changeset *set, const struct queue *queue)
{
    uint32_t priorities[PRIORITIES];
    uint64_t marks[PRIORITIES];
    Record__QueueState state = RECORD__QUEUE_STATE__INIT;
    state.name = queue->name;
    state.messages = queue->messages;
    state.bytes = queue->bytes;
    state.priorities = priorities;
    state.marks = marks;
    for (uint32_t i = 0; i < PRIORITIES; i++) {
        if (queue->lanes[i] != NULL) {
            priorities[state.n_priorities++] = i;
            marks[state.n_marks++] = queue->lanes[i]->mark;
        }
    }
    changeset_add(set, key_of(ROW_QUEUE, queue->id), pack_to_blob(&state));
}

static void seal_producer(struct changeset *set, struct producer *producer)
{
    uint64_t ranges[2 * PRODUCER_RANGES_MAX];
    Record__ProducerState state = RECORD__PRODUCER_STATE__INIT;
    state.name = (ProtobufCBinaryData){producer->name->size, producer->name->data};
    state.last_used = producer->last_used;
    state.ranges = ranges;
    for (size_t i = 0; i < producer->range_count; i++) {
        ranges[state.n_ranges++] = producer->ranges[i].first;
        ranges[state.n_ranges++] = producer->ranges[i].last;
    }
    changeset_add(set, key_of(ROW_PRODUCER, producer->id), pack_to_blob(&state));
    producer->is_written = true;
}

static void seal_transaction(struct changeset *set, struct transaction *transaction)
{
    for (; transaction->written_steps < transaction->step_count; transaction->written_steps++) {
        struct step *step = &transaction->steps[transaction->written_steps];
        Record__Envelope envelope;
        Record__Stage state = step_encode(transaction->id, step, &envelope);
        changeset_add(set, key_of_step(transaction->id, transaction->written_steps), pack_to_blob(&state));
        if (step->acknowledged == 0)
            seal_payload(transaction->core, set, &step->message, false);
    }
}

void core_seal_checkpoint(struct core *core, struct changeset *set)
{
    struct list *node;
    ASSERT(core_may_seal(core));
    core->sealed++;
    *set = core->deletions;
    core->deletions = (struct changeset){0};
    core->dirty_bytes = 0;
    Record__CoreState state = RECORD__CORE_STATE__INIT;
    state.next_id = core->next_id;
    changeset_add(set, key_of(ROW_CORE, 0), pack_to_blob(&state));
    while ((node = list_pop(&core->dirty_entries)) != NULL)
        seal_entry(core, set, CONTAINER_OF(node, struct entry, dirty));
    while ((node = list_pop(&core->dirty_queues)) != NULL)
        seal_queue(set, CONTAINER_OF(node, struct queue, dirty));
    while ((node = list_pop(&core->dirty_producers)) != NULL)
        seal_producer(set, CONTAINER_OF(node, struct producer, dirty));
    while ((node = list_pop(&core->dirty_transactions)) != NULL)
        seal_transaction(set, CONTAINER_OF(node, struct transaction, dirty));
}

/* Each returns false if the row does not fit those before it. */

static bool restore_core(struct core *core, uint64_t id, const void *row)
{
    const Record__CoreState *state = row;
    core->next_id = state->next_id;
    return id == 0;
}

static bool restore_producer(struct core *core, uint64_t id, const void *row)
{
    const Record__ProducerState *state = row;
    struct producer *producer = producer_new(core, id, (struct bytes){state->name.data, state->name.len});
    if (producer == NULL || state->n_ranges % 2 != 0 || state->n_ranges / 2 > PRODUCER_RANGES_MAX)
        return false;
    producer->last_used = state->last_used;
    producer->is_written = true;
    GROW(producer->ranges, producer->range_capacity, state->n_ranges / 2);
    for (size_t i = 0; i < state->n_ranges; i += 2)
        producer->ranges[producer->range_count++] = (struct range){state->ranges[i], state->ranges[i + 1]};
    return true;
}

static bool restore_queue(struct core *core, uint64_t id, const void *row)
{
    const Record__QueueState *state = row;
    struct queue *queue = queue_add(core, id, state->name);
    if (queue == NULL || state->n_marks != state->n_priorities)
        return false;
    queue->messages = state->messages;
    queue->bytes = state->bytes;
    core->totals.messages += state->messages;
    core->totals.bytes += state->bytes;
    for (size_t i = 0; i < state->n_priorities; i++) {
        if (state->priorities[i] >= PRIORITIES)
            return false;
        struct lane *lane = queue_lane(queue, (uint8_t)state->priorities[i]);
        lane->mark = state->marks[i];
        lane->cold_to = queue->messages > 0 ? core->next_id : 0;
    }
    return true;
}

static bool restore_step(struct core *core, uint64_t id, const void *row)
{
    const Record__Stage *state = row;
    struct step step = {queue_find(core, state->queue), {.written_by = RESTORED}, state->acknowledged};
    if (step.queue == NULL || !envelope_decode(&step.message.envelope, state->envelope))
        return false;
    struct transaction *transaction = transaction_by_id(core, id);
    transaction_add_step(transaction, step);
    transaction->written_steps++;
    core->totals.bytes += step.acknowledged == 0 ? step.message.envelope.size : 0;
    return true;
}

static const struct {
    enum row_kind kind;
    const ProtobufCMessageDescriptor *descriptor;
    bool (*restore)(struct core *core, uint64_t id, const void *row);
} restorers[] = {
    {ROW_CORE, &record__core_state__descriptor, restore_core},
    {ROW_PRODUCER, &record__producer_state__descriptor, restore_producer},
    {ROW_QUEUE, &record__queue_state__descriptor, restore_queue},
    {ROW_STEP, &record__stage__descriptor, restore_step},
};

int core_restore_row(struct core *core, struct bytes key, struct bytes value, struct error *err)
{
    struct cursor cursor = cursor_over(key.data, key.size);
    uint8_t kind = cursor_u8(&cursor);
    uint64_t id = cursor_u64(&cursor);
    for (size_t i = 0; i < COUNT_OF(restorers); i++) {
        if (restorers[i].kind != kind)
            continue;
        struct arena arena = {0};
        const void *row = arena_unpack(&arena, restorers[i].descriptor, value);
        bool fits = row != NULL && !cursor.overrun && restorers[i].restore(core, id, row);
        arena_reset(&arena);
        return fits ? 0 : error_set(err, ERR_DAMAGED, "the checkpoint has a malformed row of kind %c", kind);
    }
    return error_set(err, ERR_INVALID, "the checkpoint has a row of unknown kind %u; run a newer release",
                     kind);
}

static int compare_use(const struct producer *a, const struct producer *b)
{
    return (a->last_used > b->last_used) - (a->last_used < b->last_used);
}

void core_finish_restore(struct core *core)
{
    HASH_SRT(by_id, core->producers, compare_use);
    for (struct producer *producer = core->producers; producer != NULL; producer = producer->by_id.next)
        list_append(&core->producers_by_use, &producer->by_use);
}
