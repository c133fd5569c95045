/* Transactions. Each step is journalled as it comes, and its payload can be paged out, so a commit is one
 * small record however much it carries. */
#include "broker/core/keys.h"
#include "broker/core/model.h"

struct transaction *transaction_by_id(struct core *core, uint64_t id)
{
    struct transaction *transaction;
    TABLE_FIND_ID(by_id, core->transactions, id, transaction);
    if (transaction != NULL)
        return transaction;
    transaction = NEW(struct transaction);
    transaction->core = core;
    transaction->id = id;
    list_init(&transaction->locked);
    TABLE_ADD_ID(by_id, core->transactions, transaction->id, transaction);
    core_note_id(core, id);
    return transaction;
}

void transaction_add_step(struct transaction *transaction, struct step step)
{
    GROW(transaction->steps, transaction->step_capacity, transaction->step_count + 1);
    transaction->steps[transaction->step_count++] = step;
    transaction->core->staged_steps++;
}

static void transaction_free(struct transaction *transaction)
{
    struct core *core = transaction->core;
    ASSERT(list_is_empty(&transaction->locked));
    for (size_t i = 0; i < transaction->written_steps; i++)
        changeset_add(&core->deletions, key_of_step(transaction->id, i), NULL);
    core->staged_steps -= transaction->step_count;
    HASH_DELETE(by_id, core->transactions, transaction);
    list_remove(&transaction->dirty);
    free(transaction->doom_text);
    free(transaction->steps);
    free(transaction);
}

void transaction_discard(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->step_count; i++)
        if (transaction->steps[i].acknowledged == 0)
            message_discard(transaction->core, &transaction->steps[i].message);
    transaction_free(transaction);
}

bool transaction_carry_out(struct transaction *transaction, uint64_t first_sequence)
{
    bool fits = true;
    for (const struct step *step = transaction->steps; step != transaction->steps + transaction->step_count;
         step++) {
        if (step->acknowledged == 0)
            queue_enqueue(transaction->core, step->queue, first_sequence++, step->message);
        else if (!queue_remove(transaction->core, step->queue, step->acknowledged, &step->message.envelope))
            fits = false;
    }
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
    return transaction_by_id(core, record.transaction);
}

void transaction_doom(struct transaction *transaction, int rc, const struct error *err)
{
    if (transaction->doom != 0)
        return;
    transaction->doom = rc;
    transaction->doom_text = memory_copy_text(err->text);
}

Record__Stage step_encode(uint64_t transaction, const struct step *step, Record__Envelope *envelope)
{
    Record__Stage record = RECORD__STAGE__INIT;
    *envelope = envelope_encode(&step->message.envelope);
    record.transaction = transaction;
    record.queue = step->queue->id;
    record.envelope = envelope;
    record.acknowledged = step->acknowledged;
    return record;
}

int transaction_stage(struct transaction *transaction, struct queue *queue, const struct envelope *envelope,
                      uint64_t acknowledged, struct bytes payload, struct error *err)
{
    if (transaction->doom != 0)
        return error_set(err, transaction->doom, "%s", transaction->doom_text);
    if (transaction->step_count >= TRANSACTION_STEPS_MAX)
        return error_set(err, ERR_LIMIT, "a transaction can hold %d sends and acknowledgements",
                         TRANSACTION_STEPS_MAX);
    if (transaction->core->staged_steps >= STAGED_STEPS_MAX)
        return error_set(err, ERR_LIMIT,
                         "open transactions hold %d sends and acknowledgements, which is the limit",
                         STAGED_STEPS_MAX);
    struct step step = {.queue = queue, .message = {.envelope = *envelope}, .acknowledged = acknowledged};
    Record__Envelope wire;
    Record__Stage record = step_encode(transaction->id, &step, &wire);
    core_record(transaction->core, RECORD__TYPE__STAGE, &record, payload);
    return 0;
}

void transaction_rollback(struct transaction *transaction)
{
    struct core *core = transaction->core;
    while (!list_is_empty(&transaction->locked))
        entry_requeue(core, entry_at(transaction->locked.next));
    Record__Abort record = RECORD__ABORT__INIT;
    record.transaction = transaction->id;
    core_record(core, RECORD__TYPE__ABORT, &record, (struct bytes){0});
}

int transaction_commit(struct transaction *transaction, struct producer *producer, uint64_t sequence,
                       struct error *err)
{
    bool is_repeat = producer != NULL && producer_recall(producer, sequence) == SEQUENCE_STORED;
    if (is_repeat || transaction->doom != 0) {
        int rc = is_repeat ? 0 : error_set(err, transaction->doom, "%s", transaction->doom_text);
        transaction_rollback(transaction);
        return rc;
    }
    Record__Commit record = RECORD__COMMIT__INIT;
    record.transaction = transaction->id;
    record.first_sequence = transaction->core->next_id;
    record.producer = producer != NULL ? producer->id : 0;
    record.producer_sequence = sequence;
    core_record(transaction->core, RECORD__TYPE__COMMIT, &record, (struct bytes){0});
    return 0;
}
