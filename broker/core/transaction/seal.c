/* Transactions as checkpoint rows. */
#include "broker/core/transaction/internal.h"

/* It goes on where it has stopped, which it does once the count of work has reached `work_end`. */
static void seal_transaction(struct transaction *transaction, uint64_t work_end)
{
    struct checkpoint *checkpoint = transaction->transactions->checkpoint;
    struct changeset *set = checkpoint->sealing_set;
    for (; transaction->written_steps < transaction->step_count; transaction->written_steps++) {
        if (checkpoint->base->work >= work_end)
            return;
        checkpoint->base->work += WORK_PER_ENTRY;
        struct step *step = &transaction->steps[transaction->written_steps];
        Record__Envelope envelope;
        Record__Stage state = step_encode(transaction->id, step, &envelope);
        changeset_add(set, key_of_pair(ROW_STEP, transaction->id, transaction->written_steps),
                      pack_to_blob(&state));
        if (step_is_send(step))
            message_seal(checkpoint, &step->message, false);
    }
    if (transaction->xid != NULL) {
        Record__Prepare state = RECORD__PREPARE__INIT;
        state.xid = binary_of(transaction->xid);
        state.owner = transaction->owner;
        changeset_add(set, key_of(ROW_BRANCH, transaction->id), pack_to_blob(&state));
        transaction->is_xid_written = true;
    }
    list_remove(&transaction->dirty);
    checkpoint->base->work++;
}

void transaction_touch(struct transaction *transaction)
{
    struct transactions *transactions = transaction->transactions;
    if (checkpoint_awaits_seal(transactions->checkpoint, &transaction->dirty, transaction->dirty_side))
        seal_transaction(transaction, UINT64_MAX);
    transaction->dirty_side = transactions->checkpoint->sealing_side;
    list_append(&transactions->dirty, &transaction->dirty);
}

bool transactions_seal_next(struct transactions *transactions)
{
    if (list_is_empty(&transactions->sealing))
        return false;
    seal_transaction(CONTAINER_OF(transactions->sealing.next, struct transaction, dirty),
                     transactions->base->work_end);
    return true;
}

bool step_restore(struct transactions *transactions, uint64_t id, const Record__Stage *state)
{
    struct step step = step_decode(state, 0);
    if (step.queue != 0 && !message_decode(&step.message, state->envelope))
        return false;
    struct transaction *transaction = transaction_by_id(transactions, id);
    transaction_add_step(transaction, step);
    transaction->written_steps++;
    transactions->checkpoint->totals.bytes += step.acknowledged == 0 ? step.message.envelope.size : 0;
    return true;
}
