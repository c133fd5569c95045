/* Settlements, transactions and XA branches. Commit and rollback free the transaction, whatever they return.
 * An xid is 1 to XID_SIZE_MAX bytes that the core only compares. */
#pragma once

#include "broker/model/consume.h"

struct producer;
struct transactions;

/* ERR_NOT_FOUND: one of them is not held by the consumer. The others are settled, and a transaction is
 * doomed. */
int consumer_settle(struct consumer *consumer, const struct settle *settle, struct error *err);

/* Past TRANSACTIONS_MAX it begins doomed. */
struct transaction *transaction_begin(struct transactions *transactions);

/* Makes the commit fail with this error, unless an earlier one does. */
void transaction_doom(struct transaction *transaction, int rc, const struct error *err);
/* Whether it has neither sent nor acknowledged, and is not doomed. */
bool transaction_is_empty(const struct transaction *transaction);

/* With a producer, producer_recall tells afterwards whether it happened; a repeat is rolled
 * back and returns 0. A doomed transaction is rolled back, and returns its error. */
int transaction_commit(struct transaction *transaction, struct producer *producer, uint64_t sequence,
                       struct error *err);

void transaction_rollback(struct transaction *transaction, enum rollback how);
/* How a commit or prepare that fails rolls it back; by default ROLLBACK_KEEP. */
void transaction_on_failure(struct transaction *transaction, enum rollback how);

/* Makes it a prepared branch, which takes no more steps and which the core owns: it outlives connections and
 * takeovers, and keeps what it acknowledged locked. On an error it is rolled back: it was
 * doomed, or ERR_IN_USE, another branch has the xid. */
int transaction_prepare(struct transaction *transaction, const struct user *user, struct bytes xid,
                        struct error *err);
/* A prepared branch, to commit or roll back at once; NULL if there is none. */
struct transaction *branch_find(struct transactions *transactions, struct bytes xid);
/* A branch is for the user that prepared it, and for administrators. ERR_DENIED if it is another's. */
int branch_check_owner(struct transactions *transactions, const struct user *user, struct bytes xid,
                       struct error *err);
/* Has `done` called with the payload of a branch's first send: at once if that is in memory, else after a
 * page, and with NULL if the branch has ended by then. ERR_BUSY: another is being fetched. */
int branch_fetch(struct transaction *branch, void (*done)(void *arg, const struct blob *payload), void *arg);
/* `done` is not called after all. */
void branch_cancel_fetch(struct transactions *transactions);
void branches_visit(struct transactions *transactions, const struct user *user,
                    void (*visit)(void *arg, struct bytes xid), void *arg);
/* Whether a prepared branch with this xid has committed. It is remembered as a token. */
bool branch_has_committed(struct transactions *transactions, struct bytes xid);
