#include "broker/session/transaction.h"

#include "broker/core/producer/producer.h"
#include "broker/core/transaction/transaction.h"
#include "broker/session/internal.h"

struct session_transaction *session_begin(struct session_transaction *transaction, struct session *session,
                                          enum rollback rollback)
{
    if (transaction->session != NULL)
        return transaction;
    *transaction = (struct session_transaction){.session = session, .rollback = rollback};
    list_init(&transaction->settled);
    list_append(&session->transactions, &transaction->node);
    return transaction;
}

struct transaction *session_enlist(struct session_transaction *transaction)
{
    if (transaction != NULL && transaction->transaction == NULL) {
        transaction->transaction = transaction_begin(session_core(transaction->session)->transactions);
        transaction_on_failure(transaction->transaction, transaction->rollback);
    }
    return transaction != NULL ? transaction->transaction : NULL;
}

void session_doom(struct session_transaction *transaction, int rc, const struct error *err)
{
    transaction_doom(session_enlist(transaction), rc, err);
}

bool session_transaction_is_empty(const struct session_transaction *transaction)
{
    return list_is_empty(&transaction->settled) &&
           (transaction->transaction == NULL || transaction_is_empty(transaction->transaction));
}

/* Tracked deliveries are settled in the journal batch that has the commit, and a batch is never cut. */
static void end(struct session_transaction *transaction, bool is_committed)
{
    if (transaction->session != NULL)
        settlements_end(transaction, is_committed);
    list_remove(&transaction->node);
    *transaction = (struct session_transaction){0};
}

int session_commit(struct session_transaction *transaction, struct producer *producer, uint64_t sequence,
                   struct error *err)
{
    bool is_repeat = producer != NULL && producer_recall(producer, sequence) == SEQUENCE_STORED;
    int rc = producer != NULL || transaction->transaction != NULL
                 ? transaction_commit(session_enlist(transaction), producer, sequence, err)
                 : 0;
    end(transaction, rc == 0 && !is_repeat);
    return rc;
}

void session_roll_back(struct session_transaction *transaction)
{
    if (transaction->transaction != NULL)
        transaction_rollback(transaction->transaction, transaction->rollback);
    end(transaction, false);
}

int session_prepare(struct session_transaction *transaction, const struct session *owner, struct bytes xid,
                    struct error *err)
{
    ASSERT(list_is_empty(&transaction->settled));
    int rc = transaction_prepare(session_enlist(transaction), owner->user, xid, err);
    end(transaction, false);
    return rc;
}

enum branch_state session_find_branch(const struct session *session, struct bytes xid)
{
    struct transactions *transactions = session_core(session)->transactions;
    if (branch_find(transactions, xid) != NULL)
        return BRANCH_PREPARED;
    return branch_has_committed(transactions, xid) ? BRANCH_COMMITTED : BRANCH_UNKNOWN;
}

int session_check_branch(const struct session *session, struct bytes xid, struct error *err)
{
    return branch_check_owner(session_core(session)->transactions, session->user, xid, err);
}

int session_end_branch(struct session *session, struct bytes xid, bool commits, struct error *err)
{
    struct transaction *branch = branch_find(session_core(session)->transactions, xid);
    int rc = session_check_branch(session, xid, err);
    if (rc == 0 && commits)
        return transaction_commit(branch, NULL, 0, err);
    if (rc == 0)
        transaction_rollback(branch, ROLLBACK_KEEP);
    return rc;
}

void session_visit_branches(const struct session *session, void (*visit)(void *arg, struct bytes xid),
                            void *arg)
{
    branches_visit(session_core(session)->transactions, session->user, visit, arg);
}

int session_fetch_branch(struct session *session, struct bytes xid,
                         void (*done)(void *arg, const struct blob *payload), void *arg)
{
    return branch_fetch(branch_find(session_core(session)->transactions, xid), done, arg);
}

void session_cancel_fetch(struct session *session)
{
    branch_cancel_fetch(session_core(session)->transactions);
}
