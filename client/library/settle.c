/* Acknowledging, requeueing and rejecting. A run of calls shares one Settle. */
#include "client/library/client.h"
#include "client/library/consumer.h"
#include "client/library/message.h"

#include <inttypes.h>

enum {
    SETTLE_IDS_IN_RUN = 512,
    SETTLE_IDS_BETWEEN_OTHERS = 4,
};

/* What a call does to its message. */
struct settlement {
    enum verdict verdict;
    const char *cause;
    bool is_through; /* and to all that were received before it */
};

/* Only the newest request may grow: an acknowledgement must not overtake a send that came before it. */
static struct request *settle_with_room(tq_consumer *consumer, struct settlement how, size_t count)
{
    tq_client *client = consumer->client;
    bool transacted = client->transaction.open && how.verdict == VERDICT_ACKNOWLEDGE;
    struct request *tail = outbox_open_tail(&client->outbox);
    bool matches = tail != NULL && tail->type == NATIVE__TYPE__SETTLE && tail->consumer == consumer &&
                   tail->transacted == transacted && tail->settle.verdict == how.verdict &&
                   (how.verdict != VERDICT_REJECT || strcmp(tail->settle.cause, how.cause) == 0);
    if (matches && count <= tail->settle.capacity - tail->settle.count)
        return tail;
    size_t capacity = tail == NULL || matches ? SETTLE_IDS_IN_RUN : SETTLE_IDS_BETWEEN_OTHERS;
    struct request *request = request_new_settle(how.verdict, how.cause, MAXIMUM(capacity, count));
    if (request == NULL)
        return NULL;
    request->consumer = consumer;
    request->transacted = transacted;
    client->transaction.touched |= transacted;
    outbox_add(&client->outbox, request);
    return request;
}

/* Moves the held entries from `first` to `end` into the outbox. */
static tq_status settle_entries(tq_consumer *consumer, size_t first, size_t end, struct settlement how)
{
    tq_client *client = consumer->client;
    struct held *held = &consumer->held;
    bool is_alone = list_is_empty(&client->outbox.pending) && !client->transaction.open;
    struct request *request = settle_with_room(consumer, how, MINIMUM(end - first, held->count));
    if (request == NULL)
        return status_no_memory();
    for (size_t i = first; i < end; i++) {
        if (held->entries[i].removed)
            continue;
        request->space[request->settle.count++] = held->entries[i].id;
        consumer->settling_count++;
        held_remove(held, i);
    }
    session_push(client, is_alone);
    return TQ_OK;
}

tq_status consumer_renew_browse(tq_consumer *consumer)
{
    return settle_entries(consumer, consumer->held.first, consumer->held.end,
                          (struct settlement){VERDICT_BROWSED, "", false});
}

static tq_status settle(tq_consumer *consumer, const tq_message *message, struct settlement how)
{
    const struct held *held = &consumer->held;
    if (consumer->options.browse)
        return status_set(TQ_INVALID, "a browser's messages cannot be settled");
    if (consumer->failure.status != TQ_OK)
        return status_report(&consumer->failure);
    if (consumer->client->session.closing)
        return status_set(TQ_INVALID, "the client is being closed");
    size_t end = held_after(held, message->receipt);
    const struct held_entry *entry = end > held->first ? &held->entries[end - 1] : NULL;
    if (entry == NULL || entry->removed || entry->receipt != message->receipt || entry->id != message->id)
        return status_set(TQ_NOT_HELD,
                          "message %" PRIu64 " is settled already, or left this consumer in a failover",
                          message->id);
    return settle_entries(consumer, how.is_through ? held->first : end - 1, end, how);
}

static tq_status lock_and_settle(tq_consumer *consumer, const tq_message *message, struct settlement how)
{
    client_lock(consumer->client);
    tq_status status = settle(consumer, message, how);
    if (how.verdict == VERDICT_ACKNOWLEDGE)
        transaction_watch(consumer->client, status);
    client_unlock(consumer->client);
    return status;
}

tq_status tq_ack(tq_consumer *consumer, const tq_message *message)
{
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_ACKNOWLEDGE, "", false});
}

tq_status tq_ack_through(tq_consumer *consumer, const tq_message *message)
{
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_ACKNOWLEDGE, "", true});
}

tq_status tq_requeue(tq_consumer *consumer, const tq_message *message)
{
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_REQUEUE, "", false});
}

tq_status tq_reject(tq_consumer *consumer, const tq_message *message, const char *cause)
{
    cause = cause != NULL ? cause : "";
    if (cause[0] != '\0' && !text_is_printable(cause, REJECT_CAUSE_MAX))
        return status_set(TQ_INVALID, "a cause must be at most %d bytes of printable UTF-8",
                          REJECT_CAUSE_MAX);
    return lock_and_settle(consumer, message, (struct settlement){VERDICT_REJECT, cause, false});
}
