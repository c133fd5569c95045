/* A session's transactions: sends and settlements that take effect together or not at all. */
#pragma once

#include "broker/model/consume.h"
#include "broker/session/session.h"

struct producer;

/* It lives inside its owner. A zeroed one has not begun, and neither has one that has ended. */
struct session_transaction {
    struct session *session; /* NULL unless it has begun */
    struct list node;
    struct transaction *transaction; /* NULL until it has a step */
    struct list settled;             /* tracked deliveries */
    enum rollback rollback;
};

/* Does nothing if it has begun. Returns it. */
struct session_transaction *session_begin(struct session_transaction *transaction, struct session *session,
                                          enum rollback rollback);
/* For the field `transaction` of a send or a settlement. NULL gives NULL. */
struct transaction *session_enlist(struct session_transaction *transaction);
/* For a part that is refused: makes the commit fail with this error, unless an earlier one does. */
void session_doom(struct session_transaction *transaction, int rc, const struct error *err);
bool session_transaction_is_empty(const struct session_transaction *transaction);

/* These three end it, and do nothing else if it has not begun. With a producer, which is optional, a repeated
 * commit counts once. */
int session_commit(struct session_transaction *transaction, struct producer *producer, uint64_t sequence,
                   struct error *err);
void session_roll_back(struct session_transaction *transaction);
/* Makes it a prepared branch, which outlives sessions and takeovers. It must have no tracked deliveries. On
 * an error it is rolled back. */
int session_prepare(struct session_transaction *transaction, const struct session *owner, struct bytes xid,
                    struct error *err);

enum branch_state {
    BRANCH_UNKNOWN,
    BRANCH_PREPARED,
    BRANCH_COMMITTED,
};

enum branch_state session_find_branch(const struct session *session, struct bytes xid);
/* A branch is for the user that prepared it, and for administrators. */
int session_check_branch(const struct session *session, struct bytes xid, struct error *err);
/* Commits a prepared one, or rolls it back. */
int session_end_branch(struct session *session, struct bytes xid, bool commits, struct error *err);
void session_visit_branches(const struct session *session, void (*visit)(void *arg, struct bytes xid),
                            void *arg);

/* Has `done` called with the payload of a prepared branch's first send, or NULL if the branch has ended by
 * then. ERR_BUSY: another is being fetched. */
int session_fetch_branch(struct session *session, struct bytes xid,
                         void (*done)(void *arg, const struct blob *payload), void *arg);
void session_cancel_fetch(struct session *session);
