#include "client/library/connection/pool.h"

static struct request *find_commit(struct request_queue *requests)
{
    for (struct list *node = requests->pending.prev; node != &requests->pending; node = node->prev) {
        struct request *request = request_of(node);
        if (request->type == NATIVE__TYPE__COMMIT)
            return request;
    }
    return NULL;
}

void transaction_set_rollback_only(struct connection_pool *pool, const char *cause)
{
    struct transaction *transaction = &pool->transaction;
    if (transaction->is_rollback_only)
        return;
    if (!transaction->open) {
        struct request *commit = transaction->ending ? find_commit(&transaction->connection->requests) : NULL;
        if (commit == NULL || commit->written)
            return;
        request_encode_ending(commit, NATIVE__TYPE__ROLLBACK);
    }
    transaction->is_rollback_only = true;
    TEXT_COPY(transaction->cause.text, cause);
}

tq_status transaction_watch(struct connection_pool *pool, tq_status status)
{
    if (status != TQ_OK && pool->transaction.open)
        transaction_set_rollback_only(pool, tq_last_error());
    return status;
}

tq_status transaction_join(struct connection *connection)
{
    struct transaction *transaction = &connection->pool->transaction;
    if (!transaction->open)
        return TQ_OK;
    if (transaction->connection != NULL && transaction->connection != connection)
        return status_set(TQ_INVALID, "a transaction cannot span groups: it is in %s, and this belongs in %s",
                          transaction->connection->search.state.group, connection->search.state.group);
    transaction->connection = connection;
    return TQ_OK;
}

void transaction_on_lost(struct connection *connection)
{
    struct transaction *transaction = &connection->pool->transaction;
    if (transaction->connection != connection)
        return;
    if (transaction->touched)
        transaction_set_rollback_only(connection->pool, "the connection to the master was lost");
    transaction->touched = false;
}

tq_status transaction_begin(struct connection_pool *pool)
{
    if (!connection_pool_is_running(pool))
        return status_report(&pool->failure);
    if (pool->transaction.open || pool->transaction.ending)
        return status_set(TQ_INVALID, "the client is in a transaction already");
    struct request *last = request_new(NULL, NATIVE__TYPE__COMMIT, REQUEST_HEAD_SIZE);
    pool->transaction =
        (struct transaction){.open = last != NULL, .last = last, .begun_after = pool->outcomes.last_number};
    return last == NULL ? status_no_memory() : TQ_OK;
}

static tq_status tell_broker(struct connection_pool *pool, struct request *request, Native__Type type)
{
    struct connection *connection = pool->transaction.connection;
    if (type == NATIVE__TYPE__COMMIT)
        request->sequence = ++connection->requests.last_sequence;
    request_queue_add(connection, request);
    request_encode_ending(request, type);
    pool->transaction.ending = true;
    tq_status status = connection_await(connection, request);
    pool->transaction.ending = false;
    return status;
}

tq_status transaction_end(struct connection_pool *pool, bool commit)
{
    struct transaction *transaction = &pool->transaction;
    tq_status status = monitor_may_wait(&pool->monitor);
    if (status != TQ_OK)
        return status;
    /* It must not overtake a send that is refused. */
    if (commit && (transaction->connection != NULL || pool->only != NULL))
        connection_await_through(transaction->connection != NULL ? transaction->connection : pool->only,
                                 transaction->begun_after);
    if (!transaction->open)
        return status_set(TQ_INVALID, "no transaction is open");
    ASSERT(transaction->connection != NULL || !transaction->touched);
    if (transaction->touched &&
        transaction->connection->requests.refusal_told < transaction->connection->requests.refused)
        transaction_set_rollback_only(pool, "a send before it was refused");
    transaction->open = false;
    status = status_report(&pool->failure);
    if (status == TQ_OK && transaction->touched)
        status = tell_broker(pool, transaction->last,
                             commit && !transaction->is_rollback_only ? NATIVE__TYPE__COMMIT
                                                                      : NATIVE__TYPE__ROLLBACK);
    else
        pool_give(transaction->last);
    transaction->last = NULL;
    transaction->touched = false;
    if (!commit)
        return TQ_OK; /* whatever became of the Rollback, no Commit follows it */
    if (transaction->is_rollback_only && pool->failure.status == TQ_OK)
        return status_set(TQ_ROLLED_BACK, "the transaction was rolled back: %s", transaction->cause.text);
    return transaction->is_rollback_only ? status_report(&pool->failure) : status;
}
