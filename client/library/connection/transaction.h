/* A client's one transaction, which stays in one group. All functions need the client's lock. */
#pragma once

#include "client/library/connection/connection.h"

struct transaction {
    bool open;
    bool ending;  /* a thread waits for its commit or rollback */
    bool touched; /* a send or an acknowledgement of it is in the request queue or with the broker */
    bool is_rollback_only;
    bool has_seen_keys_move;       /* between groups, since it was tied to one */
    struct connection *connection; /* NULL until its first send or acknowledgement */
    uint64_t begun_after;          /* the number of the last request before it */
    struct error cause;            /* why it can only roll back */
    struct request *last; /* for the Commit or Rollback; made early, so that ending cannot fail for memory */
};

/* As tq_begin, and as tq_commit or tq_rollback. */
tq_status transaction_begin(struct connection_pool *pool);
tq_status transaction_end(struct connection_pool *pool, bool commit);

/* Makes sure that the transaction, if there is one and its Commit is not yet written, will not commit. */
void transaction_set_rollback_only(struct connection_pool *pool, const char *cause);

/* Passes on the result of a send or an acknowledgement; a failure makes the open transaction roll back. */
tq_status transaction_watch(struct connection_pool *pool, tq_status status);

/* Before a send or an acknowledgement: ties the open transaction to the connection. TQ_INVALID if it has
 * another.
 */
tq_status transaction_join(struct connection *connection);

/* The connection's broker has dropped all that it had of the transaction. */
void transaction_on_lost(struct connection *connection);
