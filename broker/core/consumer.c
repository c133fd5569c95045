/* Handing entries to consumers, and what consumers do with them. */
#include "broker/core/model.h"

#include <inttypes.h>

enum {
    REMOVALS_PER_RECORD = 512
};

/* Acknowledgements of one lane, on their way into a record. */
struct removals {
    struct lane *lane;
    size_t count;
    uint64_t sequences[REMOVALS_PER_RECORD];
    uint64_t message_ids[REMOVALS_PER_RECORD];
    uint32_t sizes[REMOVALS_PER_RECORD];
};

static void update_room(struct consumer *consumer)
{
    struct core *core = consumer->core;
    bool has_room = !consumer->paused && consumer->held_count < consumer->prefetch.messages &&
                    (consumer->prefetch.bytes == 0 || consumer->held_bytes < consumer->prefetch.bytes) &&
                    (core->held_count < HELD_MAX || consumer->held_count == 0);
    if (!has_room) {
        list_remove(&consumer->taker);
    } else if (!list_is_linked(&consumer->taker)) {
        list_append(&consumer->queue->takers, &consumer->taker);
        queue_wake(core, consumer->queue);
    }
}

static void hold(struct consumer *consumer, struct entry *entry)
{
    entry_detach(entry);
    entry->state = ENTRY_HELD;
    entry->consumer = consumer;
    list_append(&consumer->held, &entry->node);
    consumer->held_count++;
    consumer->held_bytes += entry->message.envelope.size;
    consumer->core->held_count++;
}

void consumer_release(struct consumer *consumer, struct entry *entry)
{
    entry->consumer = NULL;
    consumer->held_count--;
    consumer->held_bytes -= entry->message.envelope.size;
    consumer->core->held_count--;
    update_room(consumer);
}

static void deliver_entry(struct consumer *consumer, struct entry *entry)
{
    struct lane *lane = entry->lane;
    struct message *message = &entry->message;
    hold(consumer, entry);
    if (entry->sequence > lane->mark) {
        lane->mark = entry->sequence;
        list_append(&consumer->core->moved_marks, &lane->mark_moved);
    }
    struct delivery delivery = {
        .sequence = entry->sequence,
        .envelope = &message->envelope,
        .payload = message->payload,
        .deliveries = entry->deliveries,
        .redelivered = entry->deliveries > 0 || entry->sequence <= lane->suspect,
    };
    consumer->paused = !consumer->deliver(consumer->arg, &delivery);
    if (message->written_by != 0) {
        blob_unref(message->payload);
        message->payload = NULL;
    }
    list_move_to_end(&consumer->queue->takers, &consumer->taker);
    update_room(consumer);
}

void core_dispatch(struct core *core)
{
    for (struct list *node; (node = list_pop(&core->ready)) != NULL;) {
        struct queue *queue = CONTAINER_OF(node, struct queue, ready);
        while (!list_is_empty(&queue->takers)) {
            struct lane *lane = queue_first_lane(queue);
            if (lane == NULL)
                break;
            struct entry *entry = lane_head(lane);
            if (entry == NULL || entry->message.payload == NULL) {
                queue_starve(core, queue);
                break;
            }
            deliver_entry(CONTAINER_OF(queue->takers.next, struct consumer, taker), entry);
        }
    }
}

int consumer_open(struct consumer **result, struct core *core, const char *name, struct prefetch prefetch,
                  deliver_fn *deliver, void *arg, struct error *err)
{
    struct queue *queue;
    if (core->consumer_count >= CONSUMERS_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d consumers, which is the limit", CONSUMERS_MAX);
    int rc = queue_open(core, name, &queue, err);
    if (rc != 0)
        return rc;
    struct consumer *consumer = NEW(struct consumer);
    *consumer = (struct consumer){
        .core = core, .queue = queue, .prefetch = prefetch, .paused = true, .deliver = deliver, .arg = arg};
    list_init(&consumer->held);
    queue->consumer_count++;
    core->consumer_count++;
    *result = consumer;
    return 0;
}

void consumer_resume(struct consumer *consumer)
{
    consumer->paused = false;
    update_room(consumer);
}

void entry_requeue(struct core *core, struct entry *entry)
{
    Record__Envelope envelope = envelope_encode(&entry->message.envelope);
    Record__Return record = RECORD__RETURN__INIT;
    record.queue = entry->lane->queue->id;
    record.sequence = entry->sequence;
    record.envelope = &envelope;
    record.deliveries = entry->deliveries + (entry->deliveries < UINT32_MAX);
    core_record(core, RECORD__TYPE__RETURN, &record, (struct bytes){0});
}

static void pause_consumer(struct consumer *consumer)
{
    consumer->paused = true;
    update_room(consumer);
}

void consumer_return_unseen(struct consumer *consumer)
{
    pause_consumer(consumer);
    while (!list_is_empty(&consumer->held))
        entry_make_waiting(consumer->core, entry_at(consumer->held.next));
}

void consumer_close(struct consumer *consumer)
{
    pause_consumer(consumer);
    while (!list_is_empty(&consumer->held))
        entry_requeue(consumer->core, entry_at(consumer->held.next));
    consumer->queue->consumer_count--;
    consumer->core->consumer_count--;
    free(consumer);
}

static void flush_removals(struct core *core, struct removals *removals)
{
    if (removals->count == 0)
        return;
    Record__Remove record = RECORD__REMOVE__INIT;
    record.queue = removals->lane->queue->id;
    record.priority = removals->lane->priority;
    record.n_sequences = record.n_message_ids = record.n_sizes = removals->count;
    record.sequences = removals->sequences;
    record.message_ids = removals->message_ids;
    record.sizes = removals->sizes;
    core_record(core, RECORD__TYPE__REMOVE, &record, (struct bytes){0});
    removals->count = 0;
}

static void add_removal(struct core *core, struct removals *removals, struct entry *entry)
{
    if (removals->count == REMOVALS_PER_RECORD || removals->lane != entry->lane)
        flush_removals(core, removals);
    removals->lane = entry->lane;
    removals->sequences[removals->count] = entry->sequence;
    removals->message_ids[removals->count] = entry->message.envelope.id;
    removals->sizes[removals->count++] = entry->message.envelope.size;
    entry_detach(entry);
}

/* The entry is locked even if the step is refused: the doomed transaction then requeues it with the rest. */
static int lock_entry(struct transaction *transaction, struct entry *entry, struct error *err)
{
    entry_detach(entry);
    entry->state = ENTRY_LOCKED;
    list_append(&transaction->locked, &entry->node);
    return transaction_stage(transaction, entry->lane->queue, &entry->message.envelope, entry->sequence,
                             (struct bytes){0}, err);
}

int consumer_settle(struct consumer *consumer, const uint64_t *sequences, size_t count, bool cumulative,
                    enum settlement how, struct transaction *transaction, struct error *err)
{
    struct core *core = consumer->core;
    struct removals removals;
    int rc = 0;
    removals.count = 0;
    removals.lane = NULL;
    for (size_t i = 0; i < count; i++) {
        struct entry *target = entry_find(core, sequences[i]);
        if (target == NULL || target->consumer != consumer) {
            rc = error_set(err, ERR_NOT_FOUND, "message %" PRIu64 " is not held by this consumer",
                           sequences[i]);
            continue;
        }
        for (bool reached = false; !reached;) {
            struct entry *entry = cumulative ? entry_at(consumer->held.next) : target;
            reached = entry == target;
            if (how == SETTLE_REQUEUE)
                entry_requeue(core, entry);
            else if (transaction == NULL)
                add_removal(core, &removals, entry);
            else if (lock_entry(transaction, entry, err) != 0)
                rc = ERR_LIMIT;
        }
    }
    flush_removals(core, &removals);
    if (rc != 0 && transaction != NULL)
        transaction_doom(transaction, rc, err);
    return rc;
}

enum reclaim consumer_reclaim(struct consumer *consumer, uint64_t sequence)
{
    struct queue *queue = consumer->queue;
    struct entry *entry = entry_find(consumer->core, sequence);
    for (size_t i = 0; entry == NULL && i < PRIORITIES; i++) {
        struct lane *lane = queue->lanes[i];
        if (lane != NULL && sequence <= lane->mark && lane_is_cold_at(lane, sequence)) {
            lane->reclaim_wanted = sequence;
            queue_starve(consumer->core, queue);
            return RECLAIM_LATER;
        }
    }
    if (entry == NULL || entry->state == ENTRY_REMOVED || entry->lane->queue != queue ||
        sequence > entry->lane->mark)
        return RECLAIM_GONE;
    if (entry->state == ENTRY_WAITING) {
        hold(consumer, entry);
        update_room(consumer);
    }
    return entry->consumer == consumer ? RECLAIM_HELD : RECLAIM_TAKEN;
}
