/* The core's changes as checkpoint rows. */
#include "broker/core/stream_internal.h"

size_t core_dirty_bytes(const struct core *core)
{
    return core->dirty_bytes + core->deletions.bytes + core->releases.count * sizeof(struct change);
}

bool core_may_seal(const struct core *core)
{
    return core->written == core->sealed && !core_has_records(core) && !eviction_is_under_way(core);
}

bool core_is_sealing(const struct core *core)
{
    return core->sealing.set != NULL;
}

/* Only a waiting entry's payload is likely to be wanted soon. */
static void seal_payload(struct core *core, struct changeset *set, struct message *message, bool keep)
{
    struct share *share = message->share;
    if (message->written_by != 0)
        return;
    if (share == NULL || !share->is_written)
        changeset_add(set, key_of(ROW_PAYLOAD, message->envelope.id), blob_ref(message->payload));
    if (share != NULL && !share->is_written) {
        changeset_add(set, key_of(ROW_REFERENCES, message->envelope.id), references_encode(share->holders));
        share->is_written = true;
    }
    if (share != NULL && --share->holders == 0)
        free(share);
    message->share = NULL;
    message->written_by = core->sealed;
    if (!keep)
        message_unload(message);
}

static struct blob *encode_entry(const struct entry *entry)
{
    Record__Envelope envelope = message_encode(&entry->message);
    Record__EntryState state = RECORD__ENTRY_STATE__INIT;
    state.envelope = &envelope;
    state.deliveries = entry->deliveries;
    state.strikes = entry->strikes;
    state.hand_backs = entry->hand_backs;
    state.queue = envelope.expires_ms != 0 ? entry->level->queue->id : 0;
    return pack_to_blob(&state);
}

static void seal_entry(struct core *core, struct changeset *set, struct entry *entry)
{
    uint64_t expires_ms = entry->message.envelope.expires_ms;
    struct blob *row = entry->state == ENTRY_REMOVED ? NULL : encode_entry(entry);
    list_remove(&entry->dirty);
    core->work += WORK_PER_ENTRY;
    entry->written_by = core->sealed;
    changeset_add(set, key_of_entry(entry->level->queue->id, entry->level->rank, entry->sequence), row);
    if (expires_ms != 0)
        changeset_add(set, key_of_pair(ROW_EXPIRY, expires_ms, entry->sequence),
                      row != NULL ? blob_ref(row) : NULL);
    if (row == NULL)
        list_append(&core->buried, &entry->node);
    else
        seal_payload(core, set, &entry->message, entry->state == ENTRY_WAITING);
}

static void seal_queue(struct core *core, struct changeset *set, struct queue *queue)
{
    uint32_t ranks[RANKS];
    uint64_t marks[RANKS];
    Record__Subscription subscription;
    Record__Settings settings;
    Record__Queue definition = queue_encode(queue, &subscription, &settings);
    Record__QueueState state = RECORD__QUEUE_STATE__INIT;
    state.queue = &definition;
    state.deleted = queue->is_deleted;
    state.used = queue->was_used;
    state.body_bytes = queue->body_bytes;
    state.messages = queue->messages;
    state.bytes = queue->bytes;
    state.ranks = ranks;
    state.marks = marks;
    for (uint32_t i = 0; i < queue->level_count; i++) {
        if (queue->levels[i] != NULL) {
            ranks[state.n_ranks++] = i;
            marks[state.n_marks++] = queue->levels[i]->mark;
        }
    }
    changeset_add(set, key_of(ROW_QUEUE, queue->id), pack_to_blob(&state));
    queue->is_written = true;
    list_remove(&queue->dirty);
    core->work += 2ULL * WORK_PER_ENTRY;
}

static void seal_producer(struct changeset *set, struct producer *producer)
{
    uint64_t ranges[2 * PRODUCER_RANGES_MAX];
    Record__ProducerState state = RECORD__PRODUCER_STATE__INIT;
    state.name = (ProtobufCBinaryData){producer->name->size, producer->name->data};
    state.token = producer->pool == POOL_TOKENS;
    state.last_used = producer->last_used;
    state.ranges = ranges;
    for (size_t i = 0; i < producer->range_count; i++) {
        ranges[state.n_ranges++] = producer->ranges[i].first;
        ranges[state.n_ranges++] = producer->ranges[i].last;
    }
    changeset_add(set, key_of(ROW_PRODUCER, producer->id), pack_to_blob(&state));
    producer->is_written = true;
}

/* It goes on where it has stopped, which it does once the core's work has reached `work_end`. */
static void seal_transaction(struct changeset *set, struct transaction *transaction, uint64_t work_end)
{
    for (; transaction->written_steps < transaction->step_count; transaction->written_steps++) {
        if (transaction->core->work >= work_end)
            return;
        transaction->core->work += WORK_PER_ENTRY;
        struct step *step = &transaction->steps[transaction->written_steps];
        Record__Envelope envelope;
        Record__Stage state = step_encode(transaction->id, step, &envelope);
        changeset_add(set, key_of_pair(ROW_STEP, transaction->id, transaction->written_steps),
                      pack_to_blob(&state));
        if (step->acknowledged == 0 && step->queue != 0)
            seal_payload(transaction->core, set, &step->message, false);
    }
    if (transaction->xid != NULL) {
        Record__Prepare state = RECORD__PREPARE__INIT;
        state.xid = binary_of(transaction->xid);
        state.owner = transaction->owner;
        changeset_add(set, key_of(ROW_BRANCH, transaction->id), pack_to_blob(&state));
        transaction->is_xid_written = true;
    }
    list_remove(&transaction->dirty);
    transaction->core->work++;
}

static bool awaits_seal(const struct core *core, const struct list *dirty, bool side)
{
    return core_is_sealing(core) && list_is_linked(dirty) && side != core->sealing.side;
}

/* Its row has the note again. If it expires, it is in the set twice, and in the heap. */
static size_t dirty_cost(const struct entry *entry)
{
    return 2 * entry_cost(entry) - sizeof *entry + ROW_COST +
           (entry->message.envelope.expires_ms != 0 ? sizeof(struct change) + sizeof(struct expiry) : 0);
}

void entry_touch(struct core *core, struct entry *entry)
{
    if (awaits_seal(core, &entry->dirty, entry->dirty_side))
        seal_entry(core, core->sealing.set, entry);
    if (!list_is_linked(&entry->dirty))
        core->dirty_bytes += dirty_cost(entry);
    entry->dirty_side = core->sealing.side;
    list_append(&core->dirty_entries, &entry->dirty);
}

void entry_untouch(struct core *core, struct entry *entry)
{
    if (awaits_seal(core, &entry->dirty, entry->dirty_side))
        seal_entry(core, core->sealing.set, entry);
    if (list_is_linked(&entry->dirty))
        core->dirty_bytes -= dirty_cost(entry);
    list_remove(&entry->dirty);
}

void queue_touch(struct core *core, struct queue *queue)
{
    if (awaits_seal(core, &queue->dirty, queue->dirty_side))
        seal_queue(core, core->sealing.set, queue);
    queue->dirty_side = core->sealing.side;
    list_append(&core->dirty_queues, &queue->dirty);
}

void transaction_touch(struct transaction *transaction)
{
    struct core *core = transaction->core;
    if (awaits_seal(core, &transaction->dirty, transaction->dirty_side))
        seal_transaction(core->sealing.set, transaction, UINT64_MAX);
    transaction->dirty_side = core->sealing.side;
    list_append(&core->dirty_transactions, &transaction->dirty);
}

void sealing_run(struct core *core)
{
    struct sealing *sealing = &core->sealing;
    while (sealing->set != NULL && core_has_share_left(core)) {
        if (!list_is_empty(&sealing->transactions))
            seal_transaction(sealing->set,
                             CONTAINER_OF(sealing->transactions.next, struct transaction, dirty),
                             core->work_end);
        else if (!list_is_empty(&sealing->entries))
            seal_entry(core, sealing->set, CONTAINER_OF(sealing->entries.next, struct entry, dirty));
        else if (!list_is_empty(&sealing->queues))
            seal_queue(core, sealing->set, CONTAINER_OF(sealing->queues.next, struct queue, dirty));
        else
            sealing->set = NULL;
    }
}

void definition_begin(struct core *core, struct definition *definition, struct key key, const void *record,
                      bool is_restored)
{
    *definition = (struct definition){.row = pack_to_blob(record), .key = key, .is_written = is_restored};
    core_note_id(core, key_first_number(&key));
    if (is_restored)
        return;
    core->dirty_bytes += definition->row->size;
    list_append(&core->dirty_definitions, &definition->dirty);
}

void definition_end(struct core *core, struct definition *definition)
{
    if (definition->is_written)
        changeset_add(&core->deletions, definition->key, NULL);
    else
        core->dirty_bytes -= definition->row->size;
    list_remove(&definition->dirty);
    blob_unref(definition->row);
}

static void seal_definition(struct changeset *set, struct definition *definition)
{
    changeset_add(set, definition->key, blob_ref(definition->row));
    definition->is_written = true;
}

void core_seal_checkpoint(struct core *core, struct changeset *set)
{
    struct list *node;
    ASSERT(core_may_seal(core));
    core->sealed++;
    *set = core->deletions;
    core->deletions = (struct changeset){0};
    core->dirty_bytes = 0;
    references_seal(core, set);
    Record__CoreState state = RECORD__CORE_STATE__INIT;
    state.next_id = core->next_id;
    state.epoch = core->epoch;
    state.draining = core->is_draining;
    state.format = core->data_format > DATA_FORMAT_1 ? core->data_format : 0;
    changeset_add(set, key_of(ROW_CORE, 0), pack_to_blob(&state));
    streams_seal(core, set);
    core->sealing.set = set;
    core->sealing.side = !core->sealing.side;
    list_splice(&core->sealing.entries, &core->dirty_entries);
    list_splice(&core->sealing.queues, &core->dirty_queues);
    list_splice(&core->sealing.transactions, &core->dirty_transactions);
    while ((node = list_pop(&core->dirty_definitions)) != NULL)
        seal_definition(set, CONTAINER_OF(node, struct definition, dirty));
    while ((node = list_pop(&core->dirty_producers)) != NULL)
        seal_producer(set, CONTAINER_OF(node, struct producer, dirty));
}
