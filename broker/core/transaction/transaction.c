/* Transactions. Each step is journalled as it comes, and its payload can be paged out, so a commit is one
 * small record however much it carries. */

#include "broker/core/transaction/internal.h"

struct transaction *transaction_by_id(struct transactions *transactions, uint64_t id)
{
    struct transaction *transaction = TABLE_FIND_ID(by_id, transactions->by_id, id);
    if (transaction != NULL)
        return transaction;
    transaction = NEW(struct transaction);
    transaction->transactions = transactions;
    transaction->id = id;
    transaction->on_failure = ROLLBACK_KEEP;
    TABLE_ADD_ID(by_id, transactions->by_id, transaction->id, transaction);
    base_note_id(transactions->base, id);
    return transaction;
}

void transaction_add_step(struct transaction *transaction, struct step step)
{
    struct queue *queue =
        step_is_send(&step) ? queue_find(transaction->transactions->queues, step.queue) : NULL;
    if (queue != NULL)
        queue->staged++;
    GROW(transaction->steps, transaction->step_capacity, transaction->step_count + 1);
    transaction->steps[transaction->step_count++] = step;
    transaction->transactions->staged_steps++;
    transaction->transactions->base->work += WORK_PER_ENTRY;
}

/* The queue that a step sends to, if it still exists. */
static struct queue *unstage(struct transactions *transactions, const struct step *step)
{
    struct queue *queue = queue_find(transactions->queues, step->queue);
    if (queue != NULL)
        queue->staged--;
    return queue != NULL && !queue->is_deleted ? queue : NULL;
}

static void transaction_free(struct transaction *transaction)
{
    struct transactions *transactions = transaction->transactions;
    for (size_t i = 0; i < transaction->written_steps; i++)
        changeset_add(&transactions->checkpoint->deletions, key_of_pair(ROW_STEP, transaction->id, i), NULL);
    if (transaction->is_xid_written)
        changeset_add(&transactions->checkpoint->deletions, key_of(ROW_BRANCH, transaction->id), NULL);
    if (transaction->xid != NULL)
        HASH_DELETE(by_xid, transactions->branches, transaction);
    transactions->staged_steps -= transaction->step_count;
    transactions->base->work += transaction->step_count;
    HASH_DELETE(by_id, transactions->by_id, transaction);
    list_remove(&transaction->dirty);
    blob_unref(transaction->xid);
    free(transaction->doom_text);
    free(transaction->steps);
    free(transaction);
}

void transaction_discard(struct transaction *transaction)
{
    struct transactions *transactions = transaction->transactions;
    transaction_touch(transaction);
    for (size_t i = 0; i < transaction->step_count; i++) {
        struct step *step = &transaction->steps[i];
        struct entry *entry =
            step->acknowledged != 0 ? entry_find(transactions->queues, step->acknowledged) : NULL;
        /* A slave locks a prepared branch's entries, and has no consumer that could keep them. */
        if (entry != NULL && entry->state == ENTRY_LOCKED && transaction->xid != NULL)
            entry_make_waiting(transactions->queues, entry);
        if (step_is_send(step)) {
            unstage(transactions, step);
            message_discard(transactions->checkpoint, &step->message);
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
static void note_send(struct transactions *transactions, const struct step *step, struct progress *progress)
{
    bool follows = step->producer != 0 && step_is_send(step) &&
                   (step->producer_sequence == 0 || step->message.envelope.id == progress->message_id);
    struct producer *producer =
        step->producer != 0 ? producer_by_id(transactions->producers, step->producer) : NULL;
    bool has_token = producer != NULL && producer->pool == POOL_TOKENS;
    progress->message_id = step->message.envelope.id;
    if (has_token && follows)
        return;
    progress->is_repeat = has_token && producer_recall(producer, step->producer_sequence) == SEQUENCE_STORED;
    if (producer != NULL)
        producer_note(transactions->producers, producer, step->producer_sequence);
}

/* `queue` is NULL if that is gone. */
static void drop_step(struct transactions *transactions, struct step *step, const struct queue *queue)
{
    if (queue != NULL)
        queue_count_drop(transactions->queues, queue, DROP_DUPLICATE);
    else
        drops_add(transactions->base, DROP_DELETED, 1, "a transaction", "", "that was open meanwhile");
    message_discard(transactions->checkpoint, &step->message);
}

static bool carry_out_step(struct transactions *transactions, struct step *step, struct progress *progress)
{
    note_send(transactions, step, progress);
    if (step_is_send(step)) {
        struct queue *queue = unstage(transactions, step);
        uint64_t latest_ms = step->ttl_ms != 0 ? expiry_after(progress->now_ms, step->ttl_ms - 1) : 0;
        if (queue != NULL && !progress->is_repeat)
            queue_enqueue(transactions->queues, queue, progress->sequence++, &step->message, latest_ms,
                          progress->now_ms);
        else
            drop_step(transactions, step, queue);
        message_release(&step->message);
    } else if (step->acknowledged != 0) {
        struct queue *queue = queue_find(transactions->queues, step->queue);
        struct entry *entry = queue_recall(transactions->queues, queue, step->acknowledged, &step->message);
        message_release(&step->message);
        if (entry == NULL)
            return false;
        entry_remove(transactions->queues, entry);
        queue_drop_if_empty(transactions->queues, queue);
    }
    return true;
}

bool transaction_apply_commit(struct transactions *transactions, const Record__Commit *record)
{
    if (record->first_sequence < transactions->base->next_id)
        return false;
    struct transaction *transaction = transaction_by_id(transactions, record->transaction);
    struct progress progress = {.sequence = record->first_sequence, .now_ms = record->now_ms};
    bool fits = true;
    transaction_touch(transaction);
    for (size_t i = 0; i < transaction->step_count; i++)
        fits &= carry_out_step(transactions, &transaction->steps[i], &progress);
    transaction_free(transaction);
    return fits && producer_count(transactions->producers, record->producer, record->producer_sequence);
}

struct transaction *transaction_begin(struct transactions *transactions)
{
    /* Even taking an id is a record, or a checkpoint could say that an id is used which the next master
     * reuses. */
    Record__Begin record = RECORD__BEGIN__INIT;
    record.transaction = transactions->base->next_id;
    base_record(transactions->base, RECORD__TYPE__BEGIN, &record);
    struct transaction *transaction = transaction_by_id(transactions, record.transaction);
    if (HASH_CNT(by_id, transactions->by_id) > TRANSACTIONS_MAX) {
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
    if (transaction->transactions->staged_steps + steps > STAGED_STEPS_MAX)
        return error_set(err, ERR_LIMIT,
                         "open transactions hold %d sends and acknowledgements, which is the limit",
                         STAGED_STEPS_MAX);
    return transaction->doom == 0 ? 0 : error_set(err, transaction->doom, "%s", transaction->doom_text);
}

int transaction_acknowledge(struct transaction *transaction, struct entry *entry, struct error *err)
{
    struct transactions *transactions = transaction->transactions;
    struct consumer *consumer = entry->consumer;
    int rc = transaction_check_room(transaction, 1, err);
    if (rc != 0) {
        /* It gets now what the rollback would do to it. */
        if (transaction->on_failure == ROLLBACK_KEEP)
            consumer_mark_seen(consumer, entry);
        else
            entry_requeue(transactions->queues, entry, false);
        return rc;
    }
    struct step step = {entry->level->queue->id, entry->message, entry->sequence, entry->deliveries,
                        .strikes = entry->strikes};
    Record__Envelope envelope;
    Record__Stage record = step_encode(transaction->id, &step, &envelope);
    base_record(transactions->base, RECORD__TYPE__STAGE, &record);
    transaction->steps[transaction->step_count - 1].consumer = consumer->id;
    entry_detach(transactions->queues, entry);
    entry_set_state(entry, ENTRY_LOCKED);
    return 0;
}

static void roll_back(struct transaction *transaction, enum rollback how, bool is_blamed)
{
    struct transactions *transactions = transaction->transactions;
    /* Newest first, because a consumer takes each back in front of the others. */
    for (size_t i = transaction->step_count; how == ROLLBACK_KEEP && i > 0; i--) {
        const struct step *step = &transaction->steps[i - 1];
        struct consumer *consumer =
            step->consumer != 0 ? consumer_find(transactions->dispatcher, step->consumer) : NULL;
        if (consumer == NULL)
            continue;
        struct entry *entry = entry_find(transactions->queues, step->acknowledged);
        entry_count_delivery(transactions->queues, entry, is_blamed);
        consumer_hold(consumer, entry, true);
    }
    for (size_t i = 0; i < transaction->step_count; i++) {
        uint64_t sequence = transaction->steps[i].acknowledged;
        struct entry *entry = sequence != 0 ? entry_find(transactions->queues, sequence) : NULL;
        if (entry != NULL && entry->state == ENTRY_LOCKED)
            entry_requeue(transactions->queues, entry, is_blamed);
    }
    Record__Abort record = RECORD__ABORT__INIT;
    record.transaction = transaction->id;
    base_record(transactions->base, RECORD__TYPE__ABORT, &record);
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
    struct transactions *transactions = transaction->transactions;
    if (producer != NULL && producer_recall(producer, sequence) == SEQUENCE_STORED)
        return transaction_fail(transaction, 0);
    if (transaction->doom != 0)
        return transaction_fail(transaction, error_set(err, transaction->doom, "%s", transaction->doom_text));
    if (transaction->xid != NULL)
        token_need(transactions->producers, token_of_xid(blob_bytes(transaction->xid)));
    Record__Commit record = RECORD__COMMIT__INIT;
    record.transaction = transaction->id;
    record.first_sequence = transactions->base->next_id;
    record.producer = producer != NULL ? producer->id : 0;
    record.producer_sequence = sequence;
    record.now_ms = base_wall_ms(transactions->base);
    base_record(transactions->base, RECORD__TYPE__COMMIT, &record);
    rerouting_put_first(transactions);
    return 0;
}

bool transaction_apply_stage(struct transactions *transactions, const Record__Stage *record,
                             struct bytes body)
{
    struct message message = {0};
    if (record->acknowledged != 0
            ? record->n_queues != 1 || !message_decode(&message, record->envelope)
            : record->n_queues > 0 && !message_receive(transactions->checkpoint, &message, record->envelope,
                                                       body, record->n_queues))
        return false;
    struct transaction *transaction = transaction_by_id(transactions, record->transaction);
    transaction_touch(transaction);
    for (size_t i = 0; i < MAXIMUM(record->n_queues, 1); i++) {
        struct step step = step_decode(record, i);
        message_copy(&step.message, &message);
        envelope_cap(&step.message.envelope, i < record->n_latest_ms ? record->latest_ms[i] : 0);
        transaction_add_step(transaction, step);
    }
    message_release(&message);
    return true;
}

void rerouting_put_first(struct transactions *transactions)
{
    const struct queue *rerouting =
        transactions->streams->by_id != NULL
            ? queue_find_by_name(transactions->queues, RECORD__KIND__REROUTING, "", REROUTING_NAME)
            : NULL;
    if (rerouting != NULL && rerouting->messages > 0)
        transactions->streams->committed_before = transactions->base->next_id;
}

struct transactions *transactions_new(struct dispatcher *dispatcher, struct producers *producers,
                                      struct streams *streams)
{
    struct transactions *transactions = NEW(struct transactions);
    *transactions = (struct transactions){.base = dispatcher->base,
                                          .checkpoint = dispatcher->checkpoint,
                                          .producers = producers,
                                          .queues = dispatcher->queues,
                                          .streams = streams,
                                          .dispatcher = dispatcher};
    list_init(&transactions->dirty);
    list_init(&transactions->sealing);
    return transactions;
}

void transactions_free(struct transactions *transactions)
{
    TABLE_FOR_EACH (struct transaction, transaction, transactions->by_id, by_id)
        transaction_discard(transaction);
    free(transactions);
}
