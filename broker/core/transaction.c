/* Transactions. Each step is journalled as it comes, and its payload can be paged out, so a commit is one
 * small record however much it carries. */
#include "broker/core/internal.h"

struct transaction *transaction_by_id(struct core *core, uint64_t id)
{
    struct transaction *transaction;
    TABLE_FIND_ID(by_id, core->transactions, id, transaction);
    if (transaction != NULL)
        return transaction;
    transaction = NEW(struct transaction);
    transaction->core = core;
    transaction->id = id;
    transaction->on_failure = ROLLBACK_KEEP;
    TABLE_ADD_ID(by_id, core->transactions, transaction->id, transaction);
    core_note_id(core, id);
    return transaction;
}

static bool is_send(const struct step *step)
{
    return step->acknowledged == 0 && step->queue != 0;
}

void transaction_add_step(struct transaction *transaction, struct step step)
{
    struct queue *queue = is_send(&step) ? queue_find(transaction->core, step.queue) : NULL;
    if (queue != NULL)
        queue->staged++;
    GROW(transaction->steps, transaction->step_capacity, transaction->step_count + 1);
    transaction->steps[transaction->step_count++] = step;
    transaction->core->staged_steps++;
    transaction->core->work += WORK_PER_ENTRY;
}

/* The queue that a step sends to, if it still exists. */
static struct queue *unstage(struct core *core, const struct step *step)
{
    struct queue *queue = queue_find(core, step->queue);
    if (queue != NULL)
        queue->staged--;
    return queue != NULL && !queue->is_deleted ? queue : NULL;
}

static void transaction_free(struct transaction *transaction)
{
    struct core *core = transaction->core;
    for (size_t i = 0; i < transaction->written_steps; i++)
        changeset_add(&core->deletions, key_of_pair(ROW_STEP, transaction->id, i), NULL);
    if (transaction->is_xid_written)
        changeset_add(&core->deletions, key_of(ROW_BRANCH, transaction->id), NULL);
    if (transaction->xid != NULL)
        HASH_DELETE(by_xid, core->branches, transaction);
    core->staged_steps -= transaction->step_count;
    core->work += transaction->step_count;
    HASH_DELETE(by_id, core->transactions, transaction);
    list_remove(&transaction->dirty);
    blob_unref(transaction->xid);
    free(transaction->doom_text);
    free(transaction->steps);
    free(transaction);
}

void transaction_discard(struct transaction *transaction)
{
    struct core *core = transaction->core;
    transaction_touch(transaction);
    for (size_t i = 0; i < transaction->step_count; i++) {
        struct step *step = &transaction->steps[i];
        struct entry *entry = step->acknowledged != 0 ? entry_find(core, step->acknowledged) : NULL;
        /* A slave locks a prepared branch's entries, and has no consumer that could keep them. */
        if (entry != NULL && entry->state == ENTRY_LOCKED && transaction->xid != NULL)
            entry_make_waiting(core, entry);
        if (is_send(step)) {
            unstage(core, step);
            message_discard(core, &step->message);
        }
        message_release(&step->message);
    }
    transaction_free(transaction);
}

/* How far a commit has come. */
struct progress {
    uint64_t sequence; /* for the next entry */
    uint64_t now_ms;
    uint64_t message_id; /* of the latest step */
    bool is_repeat;      /* that step's send has a token that was stored since it was staged */
};

/* A send has a step for each of its queues, and the first decides for all. */
static void note_send(struct core *core, const struct step *step, struct progress *progress)
{
    bool follows = step->producer != 0 && is_send(step) &&
                   (step->producer_sequence == 0 || step->message.envelope.id == progress->message_id);
    struct producer *producer = step->producer != 0 ? producer_by_id(core, step->producer) : NULL;
    bool has_token = producer != NULL && producer->pool == POOL_TOKENS;
    progress->message_id = step->message.envelope.id;
    if (has_token && follows)
        return;
    progress->is_repeat = has_token && producer_recall(producer, step->producer_sequence) == SEQUENCE_STORED;
    if (producer != NULL)
        producer_note(core, producer, step->producer_sequence);
}

/* `queue` is NULL if that is gone. */
static void drop_step(struct core *core, struct step *step, const struct queue *queue)
{
    if (queue != NULL)
        queue_count_drop(core, queue, DROP_DUPLICATE);
    else
        drops_add(core, DROP_DELETED, 1, "a transaction",
                  (struct destination){KIND_QUEUE, "", "that was open meanwhile"});
    message_discard(core, &step->message);
}

static bool carry_out_step(struct core *core, struct step *step, struct progress *progress)
{
    note_send(core, step, progress);
    if (is_send(step)) {
        struct queue *queue = unstage(core, step);
        if (step->ttl_ms != 0)
            envelope_cap(&step->message.envelope, expiry_after(progress->now_ms, step->ttl_ms - 1));
        if (queue != NULL && !progress->is_repeat)
            queue_enqueue(core, queue, progress->sequence++, step->message, progress->now_ms);
        else
            drop_step(core, step, queue);
    } else if (step->acknowledged != 0) {
        struct queue *queue = queue_find(core, step->queue);
        struct entry *entry = queue_recall(core, queue, step->acknowledged, &step->message);
        message_release(&step->message);
        if (entry == NULL)
            return false;
        entry_remove(core, entry);
        queue_drop_if_empty(core, queue);
    }
    return true;
}

bool transaction_carry_out(struct transaction *transaction, uint64_t first_sequence, uint64_t now_ms)
{
    struct progress progress = {.sequence = first_sequence, .now_ms = now_ms};
    bool fits = true;
    transaction_touch(transaction);
    for (size_t i = 0; i < transaction->step_count; i++)
        fits &= carry_out_step(transaction->core, &transaction->steps[i], &progress);
    transaction_free(transaction);
    return fits;
}

struct transaction *transaction_begin(struct core *core)
{
    /* Even taking an id is a record, or a checkpoint could say that an id is used which the next master
     * reuses. */
    Record__Begin record = RECORD__BEGIN__INIT;
    record.transaction = core->next_id;
    core_record(core, RECORD__TYPE__BEGIN, &record, (struct bytes){0});
    struct transaction *transaction = transaction_by_id(core, record.transaction);
    if (HASH_CNT(by_id, core->transactions) > TRANSACTIONS_MAX) {
        struct error err;
        int rc = error_set(&err, ERR_LIMIT, "%d transactions are open, which is the limit", TRANSACTIONS_MAX);
        transaction_doom(transaction, rc, &err);
    }
    return transaction;
}

void transaction_doom(struct transaction *transaction, int rc, const struct error *err)
{
    if (transaction->doom != 0 || transaction->xid != NULL)
        return;
    transaction->doom = rc;
    transaction->doom_text = memory_copy_text(err->text);
}

bool transaction_is_empty(const struct transaction *transaction)
{
    return transaction->step_count == 0 && transaction->doom == 0;
}

void transaction_on_failure(struct transaction *transaction, enum rollback how)
{
    transaction->on_failure = how;
}

Record__Stage step_encode(uint64_t transaction, const struct step *step, Record__Envelope *envelope)
{
    Record__Stage record = RECORD__STAGE__INIT;
    *envelope = message_encode(&step->message);
    record.transaction = transaction;
    record.n_queues = step->queue != 0;
    record.queues = (uint64_t *)&step->queue;
    record.envelope = step->queue != 0 ? envelope : NULL;
    record.acknowledged = step->acknowledged;
    record.deliveries = step->deliveries;
    record.strikes = step->strikes;
    record.producer = step->producer;
    record.producer_sequence = step->producer_sequence;
    record.n_ttls_ms = step->ttl_ms != 0;
    record.ttls_ms = (uint64_t *)&step->ttl_ms;
    return record;
}

struct step step_decode(const Record__Stage *record, size_t index)
{
    return (struct step){
        .queue = index < record->n_queues ? record->queues[index] : 0,
        .ttl_ms = index < record->n_ttls_ms ? record->ttls_ms[index] : 0,
        .acknowledged = record->acknowledged,
        .deliveries = record->deliveries,
        .strikes = record->strikes,
        .producer = record->producer,
        .producer_sequence = record->producer_sequence,
    };
}

int transaction_check_room(const struct transaction *transaction, size_t steps, struct error *err)
{
    if (transaction->xid != NULL)
        return error_set(err, ERR_INVALID, "the transaction is prepared, and takes no more work");
    if (transaction->step_count + steps > TRANSACTION_STEPS_MAX)
        return error_set(err, ERR_LIMIT, "a transaction can hold %d sends and acknowledgements",
                         TRANSACTION_STEPS_MAX);
    if (transaction->core->staged_steps + steps > STAGED_STEPS_MAX)
        return error_set(err, ERR_LIMIT,
                         "open transactions hold %d sends and acknowledgements, which is the limit",
                         STAGED_STEPS_MAX);
    return transaction->doom == 0 ? 0 : error_set(err, transaction->doom, "%s", transaction->doom_text);
}

int transaction_acknowledge(struct transaction *transaction, struct entry *entry, struct error *err)
{
    struct core *core = transaction->core;
    struct consumer *consumer = entry->consumer;
    int rc = transaction_check_room(transaction, 1, err);
    if (rc != 0) {
        /* It gets now what the rollback would do to it. */
        if (transaction->on_failure == ROLLBACK_KEEP)
            consumer_mark_seen(consumer, entry);
        else
            entry_requeue(core, entry, false);
        return rc;
    }
    struct step step = {entry->level->queue->id, entry->message, entry->sequence, entry->deliveries,
                        .strikes = entry->strikes};
    Record__Envelope envelope;
    Record__Stage record = step_encode(transaction->id, &step, &envelope);
    core_record(core, RECORD__TYPE__STAGE, &record, (struct bytes){0});
    transaction->steps[transaction->step_count - 1].consumer = consumer->id;
    entry_detach(core, entry);
    entry_set_state(entry, ENTRY_LOCKED);
    return 0;
}

static void roll_back(struct transaction *transaction, enum rollback how, bool is_blamed)
{
    struct core *core = transaction->core;
    /* Newest first, because a consumer takes each back in front of the others. */
    for (size_t i = transaction->step_count; how == ROLLBACK_KEEP && i > 0; i--) {
        const struct step *step = &transaction->steps[i - 1];
        struct consumer *consumer = step->consumer != 0 ? consumer_find(core, step->consumer) : NULL;
        if (consumer == NULL)
            continue;
        struct entry *entry = entry_find(core, step->acknowledged);
        entry_count_delivery(core, entry, is_blamed);
        consumer_hold(consumer, entry, true);
    }
    for (size_t i = 0; i < transaction->step_count; i++) {
        uint64_t sequence = transaction->steps[i].acknowledged;
        struct entry *entry = sequence != 0 ? entry_find(core, sequence) : NULL;
        if (entry != NULL && entry->state == ENTRY_LOCKED)
            entry_requeue(core, entry, is_blamed);
    }
    Record__Abort record = RECORD__ABORT__INIT;
    record.transaction = transaction->id;
    core_record(core, RECORD__TYPE__ABORT, &record, (struct bytes){0});
}

void transaction_rollback(struct transaction *transaction, enum rollback how)
{
    roll_back(transaction, how, transaction->doom == 0);
}

int transaction_fail(struct transaction *transaction, int rc)
{
    roll_back(transaction, transaction->on_failure, false);
    return rc;
}

int transaction_commit(struct transaction *transaction, struct producer *producer, uint64_t sequence,
                       struct error *err)
{
    struct core *core = transaction->core;
    if (producer != NULL && producer_recall(producer, sequence) == SEQUENCE_STORED)
        return transaction_fail(transaction, 0);
    if (transaction->doom != 0)
        return transaction_fail(transaction, error_set(err, transaction->doom, "%s", transaction->doom_text));
    if (transaction->xid != NULL)
        token_need(core, token_of_xid(blob_bytes(transaction->xid)));
    Record__Commit record = RECORD__COMMIT__INIT;
    record.transaction = transaction->id;
    record.first_sequence = core->next_id;
    record.producer = producer != NULL ? producer->id : 0;
    record.producer_sequence = sequence;
    record.now_ms = core_wall_ms(core);
    core_record(core, RECORD__TYPE__COMMIT, &record, (struct bytes){0});
    rerouting_put_first(core);
    return 0;
}
