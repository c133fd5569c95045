/* Prepared XA branches. */
#include "broker/core/internal.h"

struct transaction *branch_find(struct core *core, struct bytes xid)
{
    struct transaction *transaction;
    TABLE_FIND(by_xid, core->branches, xid.data, xid.size, transaction);
    return transaction;
}

static bool lock(struct core *core, const struct step *step)
{
    bool was_paged_out = entry_find(core, step->acknowledged) == NULL;
    struct entry *entry =
        queue_recall(core, queue_find(core, step->queue), step->acknowledged, &step->message);
    if (entry == NULL)
        return false;
    if (was_paged_out) {
        entry->deliveries = step->deliveries;
        entry->strikes = step->strikes;
    }
    entry_detach(core, entry);
    entry_set_state(entry, ENTRY_LOCKED);
    message_unload(&entry->message);
    return true;
}

bool branch_add(struct transaction *transaction, const Record__Prepare *record)
{
    struct bytes xid = {record->xid.data, record->xid.len};
    struct core *core = transaction->core;
    if (transaction->xid != NULL || xid.size == 0 || xid.size > XID_SIZE_MAX ||
        branch_find(core, xid) != NULL)
        return false;
    transaction->xid = blob_copy(xid);
    transaction->owner = record->owner;
    TABLE_ADD(by_xid, core->branches, transaction->xid->data, xid.size, transaction);
    for (size_t i = 0; i < transaction->step_count; i++)
        if (transaction->steps[i].acknowledged != 0 && !lock(core, &transaction->steps[i]))
            return false;
    return true;
}

/* An xid may be used again, and the branch that has it now has not committed. */
static void forget_commit(struct core *core, struct bytes xid)
{
    const struct producer *memory = token_find(core, token_of_xid(xid));
    if (memory != NULL)
        producer_forget(core, memory);
}

int transaction_prepare(struct transaction *transaction, const struct user *user, struct bytes xid,
                        struct error *err)
{
    struct core *core = transaction->core;
    ASSERT(transaction->xid == NULL && xid.size > 0 && xid.size <= XID_SIZE_MAX);
    if (transaction->doom != 0)
        return transaction_fail(transaction, error_set(err, transaction->doom, "%s", transaction->doom_text));
    if (branch_find(core, xid) != NULL)
        return transaction_fail(transaction,
                                error_set(err, ERR_IN_USE, "a prepared branch has the same xid"));
    forget_commit(core, xid);
    Record__Prepare record = RECORD__PREPARE__INIT;
    record.transaction = transaction->id;
    record.owner = user != NULL ? user->mark : 0;
    record.xid = (ProtobufCBinaryData){xid.size, (uint8_t *)xid.data};
    core_record(core, RECORD__TYPE__PREPARE, &record, (struct bytes){0});
    return 0;
}

void branches_visit(struct core *core, const struct user *user, void (*visit)(void *arg, struct bytes xid),
                    void *arg)
{
    for (const struct transaction *branch = core->branches; branch != NULL; branch = branch->by_xid.next)
        if (user_may_act_for(user, branch->owner))
            visit(arg, blob_bytes(branch->xid));
}

int branch_check_owner(struct core *core, const struct user *user, struct bytes xid, struct error *err)
{
    const struct transaction *branch = branch_find(core, xid);
    if (branch == NULL || user_may_act_for(user, branch->owner))
        return 0;
    return error_set(err, ERR_DENIED, "the branch is another user's");
}

bool branch_has_committed(struct core *core, struct bytes xid)
{
    return token_find(core, token_of_xid(xid)) != NULL;
}
