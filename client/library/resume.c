/* Carries consumers from one connection to the next, so that the application sees no message twice. */
#include "client/library/client.h"
#include "client/library/consumer.h"

#include <inttypes.h>
#include <stdlib.h>

/* A browse has no place to go on from. One that the broker has ended lies in the buffer whole. */
static void on_lost(struct feed *feed)
{
    if (feed->browsed) {
        feed->subscribed = false;
        return;
    }
    feed_drop_buffered(feed);
    if (!feed->consumer->options.browse || !feed->subscribed)
        return;
    feed->subscribed = false;
    consumer_fail(feed->consumer, TQ_INTERRUPTED,
                  "the browse is incomplete: the connection to the master was lost");
}

void feeds_on_lost(struct lane *lane)
{
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        struct feed *feed = consumer_feed(lane->client->consumers[i], lane->index);
        if (feed != NULL)
            on_lost(feed);
    }
}

void consumers_on_failed(tq_client *client)
{
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        if (client->consumers[i] != NULL)
            consumer_fail(client->consumers[i], client->failure.status, client->failure.cause.text);
}

static bool is_settle_of(const struct request *request, const struct feed *feed)
{
    return request->type == NATIVE__TYPE__SETTLE && request->feed == feed;
}

static int resume(struct feed *feed, struct error *err)
{
    Native__Subscribe header = feed_subscribe_header(feed);
    header.n_held = feed->settling_count + feed->held.count;
    header.held = malloc((header.n_held + 1) * sizeof(uint64_t));
    if (header.held == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    uint64_t *out = header.held;
    LIST_FOR_EACH (node, &feed->lane->outbox.pending) {
        const struct request *request = request_of(node);
        for (size_t i = 0; is_settle_of(request, feed) && i < request->settle.count; i++)
            *out++ = request->space[i];
    }
    held_copy_ids(&feed->held, out);
    int rc = wire_queue(&feed->lane->wire, NATIVE__TYPE__SUBSCRIBE, &header, err);
    free(header.held);
    return rc;
}

int feeds_resume(struct lane *lane, struct error *err)
{
    lane->resuming_count = 0;
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        struct feed *feed = consumer_feed(lane->client->consumers[i], lane->index);
        if (feed != NULL && feed->consumer->failure.status != TQ_OK)
            feed->subscribed = false;
        if (feed == NULL || !feed->subscribed)
            continue;
        int rc = resume(feed, err);
        if (rc != 0)
            return rc;
        feed->resuming = true;
        lane->resuming_count++;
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

enum claim {
    CLAIM_KEPT,
    CLAIM_GONE,
    CLAIM_TAKEN,
};

static enum claim claim_of(const Native__Subscribed *answer, uint64_t id)
{
    if (answer->code != NATIVE__CODE__OK || has_id(answer->taken, answer->n_taken, id))
        return CLAIM_TAKEN;
    return has_id(answer->gone, answer->n_gone, id) ? CLAIM_GONE : CLAIM_KEPT;
}

/* A transaction that acknowledged the message, or may be about to, must not commit its other work. */
static void report_loss(struct lane *lane, uint64_t id, enum claim claim, bool dooms)
{
    tq_client *client = lane->client;
    struct error cause;
    error_format(&cause, "message %" PRIu64 " %s during a failover", id,
                 claim == CLAIM_TAKEN ? "went to another consumer" : "left the queue");
    outcomes_keep_failure(&client->outcomes, TQ_NOT_HELD, cause.text);
    if (dooms)
        transaction_doom(client, cause.text);
}

static void prune_settle(struct lane *lane, struct request *request, const Native__Subscribed *answer)
{
    size_t kept = 0;
    for (size_t i = 0; i < request->settle.count; i++) {
        uint64_t id = request->space[i];
        enum claim claim = claim_of(answer, id);
        /* One that is gone is what a plain acknowledgement asked for, and most likely its own doing. */
        if (claim == CLAIM_KEPT)
            request->space[kept++] = id;
        else if (request->transacted || (claim == CLAIM_TAKEN && request->settle.verdict != VERDICT_REQUEUE))
            report_loss(lane, id, claim, request->transacted);
    }
    feed_on_settled(request->feed, request->settle.count - kept);
    request->settle.count = kept;
    if (kept == 0)
        outbox_finish(lane, request, TQ_OK, "");
}

static void prune_held(struct lane *lane, struct held *held, const Native__Subscribed *answer)
{
    const struct transaction *transaction = &lane->client->transaction;
    bool dooms = transaction->open && (transaction->lane == NULL || transaction->lane == lane);
    for (size_t i = held->first; i < held->end; i++) {
        enum claim claim = held->entries[i].removed ? CLAIM_KEPT : claim_of(answer, held->entries[i].id);
        if (claim == CLAIM_KEPT)
            continue;
        report_loss(lane, held->entries[i].id, claim, dooms);
        held_remove(held, i);
    }
}

int feeds_on_resumed(struct lane *lane, const Native__Subscribed *subscribed, struct error *err)
{
    struct feed *feed = feed_find(lane, subscribed->subscription);
    if (feed == NULL || !feed->resuming)
        return error_set(err, ERR_INVALID, "a Subscribed that nothing asked for");
    feed->resuming = false;
    lane->resuming_count--;
    sort_ids(subscribed->gone, subscribed->n_gone);
    sort_ids(subscribed->taken, subscribed->n_taken);
    LIST_FOR_EACH (node, &lane->outbox.pending)
        if (is_settle_of(request_of(node), feed))
            prune_settle(lane, request_of(node), subscribed);
    prune_held(lane, &feed->held, subscribed);
    if (subscribed->is_new) {
        feed->consumer->has_gap = true;
        pthread_cond_broadcast(&feed->consumer->arrived);
    }
    feed_on_subscribed(feed, subscribed);
    return 0;
}
