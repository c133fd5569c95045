/* Carries consumers from one connection to the next, so that the application sees no message twice. */
#include "client/library/client.h"
#include "client/library/consumer.h"

#include <inttypes.h>
#include <stdlib.h>

static void fail_consumer(tq_consumer *consumer, tq_status status, const char *cause)
{
    consumer->subscribed = false;
    consumer->failure.status = status;
    TEXT_COPY(consumer->failure.cause.text, cause);
    pthread_cond_broadcast(&consumer->arrived);
}

/* A browse has no place to go on from. One that the broker has ended lies in the buffer whole. */
static void on_lost(tq_consumer *consumer)
{
    if (consumer->browsed) {
        consumer->subscribed = false;
        return;
    }
    consumer_drop_buffered(consumer);
    if (consumer->options.browse && consumer->subscribed)
        fail_consumer(consumer, TQ_INTERRUPTED,
                      "the browse is incomplete: the connection to the master was lost");
}

void consumers_on_lost(tq_client *client)
{
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        if (client->consumers[i] != NULL)
            on_lost(client->consumers[i]);
}

void consumers_on_failed(tq_client *client)
{
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        if (client->consumers[i] != NULL)
            fail_consumer(client->consumers[i], client->failure.status, client->failure.cause.text);
}

static bool is_settle_of(const struct request *request, const tq_consumer *consumer)
{
    return request->type == NATIVE__TYPE__SETTLE && request->consumer == consumer;
}

static int resume(tq_client *client, tq_consumer *consumer, struct error *err)
{
    Native__Subscribe header = consumer_subscribe_header(consumer);
    header.n_held = consumer->settling_count + consumer->held.count;
    header.held = malloc((header.n_held + 1) * sizeof(uint64_t));
    if (header.held == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    uint64_t *out = header.held;
    LIST_FOR_EACH (node, &client->outbox.pending) {
        const struct request *request = request_of(node);
        for (size_t i = 0; is_settle_of(request, consumer) && i < request->settle.count; i++)
            *out++ = request->space[i];
    }
    held_copy_ids(&consumer->held, out);
    int rc = wire_queue(&client->wire, NATIVE__TYPE__SUBSCRIBE, &header, err);
    free(header.held);
    return rc;
}

int consumers_resume(tq_client *client, struct error *err)
{
    client->resuming_count = 0;
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        tq_consumer *consumer = client->consumers[i];
        if (consumer == NULL || !consumer->subscribed)
            continue;
        int rc = resume(client, consumer, err);
        if (rc != 0)
            return rc;
        consumer->resuming = true;
        client->resuming_count++;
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
static void report_loss(tq_client *client, uint64_t id, enum claim claim, bool dooms)
{
    struct error cause;
    error_format(&cause, "message %" PRIu64 " %s during a failover", id,
                 claim == CLAIM_TAKEN ? "went to another consumer" : "left the queue");
    outbox_keep_failure(&client->outbox, TQ_NOT_HELD, cause.text);
    if (dooms)
        transaction_doom(client, cause.text);
}

static void prune_settle(tq_client *client, struct request *request, const Native__Subscribed *answer)
{
    size_t kept = 0;
    for (size_t i = 0; i < request->settle.count; i++) {
        uint64_t id = request->space[i];
        enum claim claim = claim_of(answer, id);
        /* One that is gone is what a plain acknowledgement asked for, and most likely its own doing. */
        if (claim == CLAIM_KEPT)
            request->space[kept++] = id;
        else if (request->transacted || (claim == CLAIM_TAKEN && request->settle.verdict != VERDICT_REQUEUE))
            report_loss(client, id, claim, request->transacted);
    }
    consumer_on_settled(request->consumer, request->settle.count - kept);
    request->settle.count = kept;
    if (kept == 0)
        outbox_finish(client, request, TQ_OK, "");
}

static void prune_held(tq_client *client, struct held *held, const Native__Subscribed *answer)
{
    for (size_t i = held->first; i < held->end; i++) {
        enum claim claim = held->entries[i].removed ? CLAIM_KEPT : claim_of(answer, held->entries[i].id);
        if (claim == CLAIM_KEPT)
            continue;
        report_loss(client, held->entries[i].id, claim, client->transaction.open);
        held_remove(held, i);
    }
}

int consumers_on_resumed(tq_client *client, const Native__Subscribed *subscribed, struct error *err)
{
    tq_consumer *consumer = consumer_find(client, subscribed->subscription);
    if (consumer == NULL || !consumer->resuming)
        return error_set(err, ERR_INVALID, "a Subscribed that nothing asked for");
    consumer->resuming = false;
    client->resuming_count--;
    sort_ids(subscribed->gone, subscribed->n_gone);
    sort_ids(subscribed->taken, subscribed->n_taken);
    LIST_FOR_EACH (node, &client->outbox.pending)
        if (is_settle_of(request_of(node), consumer))
            prune_settle(client, request_of(node), subscribed);
    prune_held(client, &consumer->held, subscribed);
    if (subscribed->code != NATIVE__CODE__OK)
        fail_consumer(consumer, status_from_code(subscribed->code), subscribed->text);
    return 0;
}
