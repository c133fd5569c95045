/* Prepared XA branches. */
#include "broker/core/transaction/internal.h"

struct transaction *branch_find(struct transactions *transactions, struct bytes xid)
{
    return TABLE_FIND(by_xid, transactions->branches, xid.data, xid.size);
}

static bool lock(struct queues *queues, const struct step *step)
{
    bool was_paged_out = entry_find(queues, step->acknowledged) == NULL;
    struct entry *entry =
        queue_recall(queues, queue_find(queues, step->queue), step->acknowledged, &step->message);
    if (entry == NULL)
        return false;
    if (was_paged_out) {
        entry->deliveries = step->deliveries;
        entry->strikes = step->strikes;
    }
    entry_detach(queues, entry);
    entry_set_state(entry, ENTRY_LOCKED);
    message_unload(&entry->message);
    return true;
}

bool branch_apply(struct transactions *transactions, uint64_t id, const Record__Prepare *record,
                  bool is_restored)
{
    struct bytes xid = {record->xid.data, record->xid.len};
    struct transaction *transaction = transaction_by_id(transactions, id);
    if (!is_restored)
        transaction_touch(transaction);
    transaction->is_xid_written |= is_restored;
    if (transaction->xid != NULL || xid.size == 0 || xid.size > XID_SIZE_MAX ||
        branch_find(transactions, xid) != NULL)
        return false;
    transaction->xid = blob_copy(xid);
    transaction->owner = record->owner;
    TABLE_ADD(by_xid, transactions->branches, transaction->xid->data, xid.size, transaction);
    for (size_t i = 0; i < transaction->step_count; i++)
        if (transaction->steps[i].acknowledged != 0 && !lock(transactions->queues, &transaction->steps[i]))
            return false;
    return true;
}

int transaction_prepare(struct transaction *transaction, const struct user *user, struct bytes xid,
                        struct error *err)
{
    struct transactions *transactions = transaction->transactions;
    ASSERT(transaction->xid == NULL && xid.size > 0 && xid.size <= XID_SIZE_MAX);
    if (transaction->doom != 0)
        return transaction_fail(transaction, error_set(err, transaction->doom, "%s", transaction->doom_text));
    if (branch_find(transactions, xid) != NULL)
        return transaction_fail(transaction,
                                error_set(err, ERR_IN_USE, "a prepared branch has the same xid"));
    /* An xid may be used again, and the branch that has it now has not committed. */
    const struct producer *earlier = token_find(transactions->producers, token_of_xid(xid));
    if (earlier != NULL)
        producer_forget(transactions->producers, earlier);
    Record__Prepare record = RECORD__PREPARE__INIT;
    record.transaction = transaction->id;
    record.owner = user != NULL ? user->mark : 0;
    record.xid = (ProtobufCBinaryData){xid.size, (uint8_t *)xid.data};
    base_record(transactions->base, RECORD__TYPE__PREPARE, &record);
    return 0;
}

void branches_visit(struct transactions *transactions, const struct user *user,
                    void (*visit)(void *arg, struct bytes xid), void *arg)
{
    TABLE_FOR_EACH (const struct transaction, branch, transactions->branches, by_xid)
        if (user_may_act_for(user, branch->owner))
            visit(arg, blob_bytes(branch->xid));
}

int branch_check_owner(struct transactions *transactions, const struct user *user, struct bytes xid,
                       struct error *err)
{
    const struct transaction *branch = branch_find(transactions, xid);
    if (branch == NULL || user_may_act_for(user, branch->owner))
        return 0;
    return error_set(err, ERR_DENIED, "the branch is another user's");
}

int branch_fetch(struct transaction *branch, void (*done)(void *arg, const struct blob *payload), void *arg)
{
    struct transactions *transactions = branch->transactions;
    const struct step *step = branch->steps;
    if (transactions->fetch.done != NULL || transactions->fetch.is_out)
        return ERR_BUSY;
    if (branch->step_count == 0 || !step_is_send(step))
        done(arg, NULL);
    else if (step->message.payload != NULL)
        done(arg, step->message.payload);
    else
        transactions->fetch = (struct fetch){done, arg, branch->id, false};
    base_wake(transactions->base);
    return 0;
}

void branch_cancel_fetch(struct transactions *transactions)
{
    transactions->fetch.done = NULL;
}

static const struct transaction *fetched_branch(struct transactions *transactions)
{
    return TABLE_FIND_ID(by_id, transactions->by_id, transactions->fetch.transaction);
}

static void end_fetch(struct transactions *transactions, const struct blob *payload)
{
    struct fetch fetch = transactions->fetch;
    transactions->fetch = (struct fetch){0};
    if (fetch.done != NULL)
        fetch.done(fetch.arg, payload);
}

static int take_payload(void *arg, struct error *err)
{
    struct transactions *transactions = arg;
    const struct blob *payload = transactions->checkpoint->page.rows.changes[0].value;
    bool is_wanted = fetched_branch(transactions) != NULL;
    if (is_wanted && payload == NULL)
        return error_set(err, ERR_DAMAGED, "the checkpoint lacks the payload of a prepared branch");
    end_fetch(transactions, is_wanted ? payload : NULL);
    return 0;
}

void branch_ask_for_page(struct transactions *transactions)
{
    if (transactions->fetch.done == NULL)
        return;
    const struct transaction *branch = fetched_branch(transactions);
    if (branch == NULL) {
        end_fetch(transactions, NULL);
    } else if (branch->steps[0].message.written_by <= transactions->checkpoint->written) {
        changeset_add(&transactions->checkpoint->page.rows,
                      key_of(ROW_PAYLOAD, branch->steps[0].message.envelope.id), NULL);
        checkpoint_ask(transactions->checkpoint, 0, take_payload, transactions);
        transactions->fetch.is_out = true;
    }
}

bool branch_has_committed(struct transactions *transactions, struct bytes xid)
{
    return token_find(transactions->producers, token_of_xid(xid)) != NULL;
}
