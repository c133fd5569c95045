/* Carries consumers from one connection to the next, so that the application sees no message twice. */
#include "client/library/consumer/consumer.h"

#include <inttypes.h>
#include <stdlib.h>

/* A browse has no place to go on from. One that the broker has ended lies in the buffer whole. */
static void on_lost(struct subscription *subscription)
{
    if (subscription->browsed) {
        subscription->subscribed = false;
        return;
    }
    subscription_drop_buffered(subscription);
    if (!subscription->consumer->options.browse || !subscription->subscribed)
        return;
    subscription->subscribed = false;
    consumer_fail(subscription->consumer, TQ_INTERRUPTED,
                  "the browse is incomplete: the connection to the master was lost");
}

void subscriptions_on_lost(void *arg, struct connection *connection)
{
    const struct consumers *consumers = arg;
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        struct subscription *subscription = consumer_subscription(consumers->at[i], connection->index);
        if (subscription != NULL)
            on_lost(subscription);
    }
}

static bool is_settle_of(const struct request *request, const struct subscription *subscription)
{
    return request->type == NATIVE__TYPE__SETTLE && request->subscription == subscription;
}

static int resume(struct subscription *subscription, struct error *err)
{
    Native__Subscribe header = subscription_subscribe_header(subscription);
    header.n_held = subscription->settling_count + subscription->unacked.count;
    header.held = malloc((header.n_held + 1) * sizeof(uint64_t));
    if (header.held == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    uint64_t *out = header.held;
    LIST_FOR_EACH (node, &subscription->connection->requests.pending) {
        const struct request *request = request_of(node);
        for (size_t i = 0; is_settle_of(request, subscription) && i < request->settle.count; i++)
            *out++ = request->space[i];
    }
    unacked_copy_ids(&subscription->unacked, out);
    int rc = frame_socket_queue(&subscription->connection->socket, NATIVE__TYPE__SUBSCRIBE, &header, err);
    free(header.held);
    return rc;
}

int subscriptions_resume(void *arg, struct connection *connection, struct error *err)
{
    const struct consumers *consumers = arg;
    connection->resuming_count = 0;
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        struct subscription *subscription = consumer_subscription(consumers->at[i], connection->index);
        if (subscription != NULL && subscription->consumer->failure.status != TQ_OK)
            subscription->subscribed = false;
        if (subscription == NULL || !subscription->subscribed)
            continue;
        int rc = resume(subscription, err);
        if (rc != 0)
            return rc;
        subscription->resuming = true;
        connection->resuming_count++;
    }
    return 0;
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void sort_ids(uint64_t *ids, size_t count)
{
    if (count > 0)
        qsort(ids, count, sizeof *ids, compare_ids);
}

static bool has_id(const uint64_t *ids, size_t count, uint64_t id)
{
    return count > 0 && bsearch(&id, ids, count, sizeof *ids, compare_ids) != NULL;
}

enum resumption {
    RESUMPTION_KEPT,
    RESUMPTION_GONE,
    RESUMPTION_TAKEN,
};

static enum resumption resumption_of(const Native__Subscribed *answer, uint64_t id)
{
    if (answer->code != NATIVE__CODE__OK || has_id(answer->taken, answer->n_taken, id))
        return RESUMPTION_TAKEN;
    return has_id(answer->gone, answer->n_gone, id) ? RESUMPTION_GONE : RESUMPTION_KEPT;
}

/* A transaction that acknowledged the message, or may be about to, must not commit its other work. */
static void report_loss(struct connection *connection, uint64_t id, enum resumption resumption,
                        bool forces_rollback)
{
    struct connection_pool *pool = connection->pool;
    struct error cause;
    error_format(&cause, "message %" PRIu64 " %s during a failover", id,
                 resumption == RESUMPTION_TAKEN ? "went to another consumer" : "left the queue");
    outcomes_keep_failure(&pool->outcomes, TQ_NOT_HELD, cause.text);
    if (forces_rollback)
        transaction_set_rollback_only(pool, cause.text);
}

static void prune_settle(struct connection *connection, struct request *request,
                         const Native__Subscribed *answer)
{
    size_t kept = 0;
    for (size_t i = 0; i < request->settle.count; i++) {
        uint64_t id = request->space[i];
        enum resumption resumption = resumption_of(answer, id);
        /* One that is gone is what a plain acknowledgement asked for, and most likely its own doing. */
        if (resumption == RESUMPTION_KEPT)
            request->space[kept++] = id;
        else if (request->transacted ||
                 (resumption == RESUMPTION_TAKEN && request->settle.verdict != VERDICT_REQUEUE))
            report_loss(connection, id, resumption, request->transacted);
    }
    subscription_on_settled(request->subscription, request->settle.count - kept);
    request->settle.count = kept;
    if (kept == 0)
        request_queue_finish(connection, request, TQ_OK, "");
}

static void prune_unacked(struct connection *connection, struct unacked *unacked,
                          const Native__Subscribed *answer)
{
    const struct transaction *transaction = &connection->pool->transaction;
    bool forces_rollback =
        transaction->open && (transaction->connection == NULL || transaction->connection == connection);
    for (size_t i = unacked->first; i < unacked->end; i++) {
        enum resumption resumption =
            unacked->entries[i].removed ? RESUMPTION_KEPT : resumption_of(answer, unacked->entries[i].id);
        if (resumption == RESUMPTION_KEPT)
            continue;
        report_loss(connection, unacked->entries[i].id, resumption, forces_rollback);
        unacked_remove(unacked, i);
    }
}

void subscription_on_resumed(struct subscription *subscription, const Native__Subscribed *subscribed)
{
    struct connection *connection = subscription->connection;
    subscription->resuming = false;
    connection->resuming_count--;
    sort_ids(subscribed->gone, subscribed->n_gone);
    sort_ids(subscribed->taken, subscribed->n_taken);
    LIST_FOR_EACH (node, &connection->requests.pending)
        if (is_settle_of(request_of(node), subscription))
            prune_settle(connection, request_of(node), subscribed);
    prune_unacked(connection, &subscription->unacked, subscribed);
    if (subscribed->is_new) {
        subscription->consumer->has_gap = true;
        pthread_cond_broadcast(&subscription->consumer->arrived);
    }
}
