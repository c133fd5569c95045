/* The records by which a master removes, moves and requeues entries. */
#include "broker/core/queue/internal.h"

#include <inttypes.h>

#define REMOVAL_SIZE_MAX \
    ((size_t)4 * VARINT_SIZE_MAX + 1) /* three large numbers, two of half the size, and a flag */

void removals_flush(struct queues *queues, struct removals *removals)
{
    uint64_t sequences[REMOVALS_PER_RECORD];
    uint64_t message_ids[REMOVALS_PER_RECORD];
    uint32_t sizes[REMOVALS_PER_RECORD];
    uint32_t properties_sizes[REMOVALS_PER_RECORD];
    uint64_t expiries[REMOVALS_PER_RECORD];
    protobuf_c_boolean shared[REMOVALS_PER_RECORD];
    size_t count = removals->count;
    if (count == 0)
        return;
    Record__Remove record = RECORD__REMOVE__INIT;
    record.queue = removals->level->queue->id;
    record.rank = removals->level->rank;
    record.n_sequences = record.n_message_ids = record.n_sizes = count;
    record.sequences = sequences;
    record.message_ids = message_ids;
    record.sizes = sizes;
    record.expiries = expiries;
    record.shared = shared;
    record.properties_sizes = properties_sizes;
    record.n_properties_sizes = removals->level->queue->settings.waiting.bytes != UNSET ? count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct envelope *envelope = &removals->entries[i]->message.envelope;
        sequences[i] = removals->entries[i]->sequence;
        message_ids[i] = envelope->id;
        sizes[i] = envelope->size;
        properties_sizes[i] = envelope->properties_size;
        expiries[i] = envelope->expires_ms;
        shared[i] = envelope->is_shared;
        record.n_expiries = envelope->expires_ms != 0 ? count : record.n_expiries;
        record.n_shared = envelope->is_shared ? count : record.n_shared;
    }
    removals->count = 0;
    base_record_within(queues->base, RECORD__TYPE__REMOVE, &record,
                       frame_head_bound(count * REMOVAL_SIZE_MAX), (struct bytes){0});
}

void removals_add(struct queues *queues, struct removals *removals, struct entry *entry)
{
    if (removals->count == REMOVALS_PER_RECORD || (removals->count > 0 && removals->level != entry->level))
        removals_flush(queues, removals);
    removals->level = entry->level;
    removals->entries[removals->count++] = entry;
    entry_detach(queues, entry);
    __builtin_prefetch(entry->message.payload, 1); /* the record is about to free it */
}

void entry_delete(struct queues *queues, struct entry *entry)
{
    struct removals removals;
    removals.count = 0;
    removals_add(queues, &removals, entry);
    removals_flush(queues, &removals);
}

void entry_move(struct queues *queues, struct entry *entry, struct queue *queue, uint64_t expires_ms,
                const Record__Note *note)
{
    struct message old = {.envelope = entry->message.envelope};
    struct blob *packed = pack_to_blob(note);
    Record__Envelope envelope = message_encode(&old);
    Record__Move record = RECORD__MOVE__INIT;
    record.queue = entry->level->queue->id;
    record.sequence = entry->sequence;
    record.envelope = &envelope;
    record.new_queue = queue->id;
    record.new_sequence = queues->base->next_id;
    record.new_expires_ms = expires_ms;
    record.new_note = binary_of(packed);
    base_record(queues->base, RECORD__TYPE__MOVE, &record);
    blob_unref(packed);
}

static uint32_t raised(uint32_t count)
{
    return count + (count < UINT32_MAX);
}

void entry_count_delivery(struct queues *queues, struct entry *entry, bool is_blamed)
{
    Record__Envelope envelope = message_encode(&entry->message);
    Record__Return record = RECORD__RETURN__INIT;
    record.queue = entry->level->queue->id;
    record.sequence = entry->sequence;
    record.envelope = &envelope;
    record.deliveries = raised(entry->deliveries);
    record.strikes = entry_strikes(entry);
    record.hand_backs = entry->hand_backs;
    if (is_blamed && base_may_blame(queues->base)) {
        record.strikes = raised(record.strikes);
        strike_note(queues, entry);
    }
    base_record(queues->base, RECORD__TYPE__RETURN, &record);
}

void entry_requeue(struct queues *queues, struct entry *entry, bool is_blamed)
{
    struct queue *queue = entry->level->queue;
    uint64_t limit = queue->settings.delivery_limit;
    is_blamed = is_blamed && base_may_blame(queues->base);
    bool is_counted = entry->state == ENTRY_HELD && entry->is_counted;
    uint32_t strikes = is_blamed && !is_counted ? raised(entry_strikes(entry)) : entry_strikes(entry);
    if (base_may_blame(queues->base) && limit != 0 && strikes >= limit && !queue->is_deleted) {
        struct error cause;
        error_format(&cause,
                     "it was delivered %" PRIu32
                     " times without an acknowledgement, and the limit is %" PRIu64,
                     strikes, limit);
        if (entry_die(queues, entry, DEATH_DELIVERY_LIMIT, cause.text))
            return;
    }
    if (queue->is_deleted || is_counted)
        entry_make_waiting(queues, entry);
    else
        entry_count_delivery(queues, entry, is_blamed);
}
