#include "broker/session/consumer.h"

#include "broker/core/dispatch/dispatch.h"
#include "broker/core/stream/stream.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/names.h"
#include "broker/session/internal.h"

struct automatic_delivery {
    uint64_t sequence;
    uint64_t due; /* when this many of the connection's bytes have gone */
};

static bool has_room(const struct session_consumer *consumer)
{
    struct client *client = consumer->session->client;
    return client == NULL ||
           (!client->output.is_ending && (consumer->ignores_room || client_has_room(client)));
}

static void note_automatic(struct session_consumer *consumer, uint64_t sequence)
{
    struct session *session = consumer->session;
    bool waits = consumer->acknowledger == ACKNOWLEDGED_WHEN_SENT;
    if (session->client != NULL)
        session->client->takes_automatic = true;
    GROW(consumer->automatic, consumer->automatic_capacity, consumer->automatic_count + 1);
    consumer->automatic[consumer->automatic_count++] =
        (struct automatic_delivery){sequence, waits ? client_output_end(session->client) : 0};
    list_append(&session->acknowledging, &consumer->acknowledging);
    if (!waits)
        loop_defer(session->host->loop, &session->acknowledge);
}

static void acknowledge_due(struct session_consumer *consumer, uint64_t sent)
{
    struct automatic_delivery *all = consumer->automatic;
    size_t count = 0;
    while (count < consumer->automatic_count && all[count].due <= sent)
        count++;
    if (count == 0)
        return;
    consumer_settle(consumer->consumer,
                    &(struct settle){SETTLE_ACKNOWLEDGE, &all[count - 1].sequence, 1, .cumulative = true},
                    ERROR_IGNORED);
    consumer->automatic_count -= count;
    memmove(all, all + count, consumer->automatic_count * sizeof *all);
    if (consumer->automatic_count == 0)
        list_remove(&consumer->acknowledging);
}

void consumers_acknowledge(void *arg)
{
    struct session *session = arg;
    LIST_FOR_ITEMS (struct session_consumer, each, &session->acknowledging, acknowledging)
        acknowledge_due(each, conn_bytes_sent(session->client->conn));
}

void session_consumer_flush(struct session_consumer *consumer)
{
    acknowledge_due(consumer, UINT64_MAX);
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct session_consumer *consumer = arg;
    consumer->wants_more = consumer->ops->deliver(consumer->arg, delivery);
    if (consumer->acknowledger != ACKNOWLEDGED_BY_CLIENT)
        note_automatic(consumer, delivery->sequence);
    return consumer->wants_more && has_room(consumer);
}

static bool deliver_item(void *arg, uint64_t id, const struct item *item, bool is_redelivered)
{
    struct session_consumer *consumer = arg;
    consumer->wants_more = consumer->deliver_item(consumer->arg, id, item, is_redelivered);
    return consumer->wants_more && has_room(consumer);
}

static void on_dry(void *arg)
{
    struct session_consumer *consumer = arg;
    consumer->wants_more = false;
    consumer->ops->on_dry(consumer->arg);
}

static void on_cancel(void *arg)
{
    struct session_consumer *consumer = arg;
    consumer->on_cancel(consumer->arg);
}

static const char *label_of(const struct session *session, const char *given)
{
    return given == NULL && session->client != NULL ? conn_peer(session->client->conn) : given;
}

static int enrol(struct session_consumer *consumer, struct session *session, int rc)
{
    if (rc != 0)
        return rc;
    consumer->session = session;
    consumer->wants_more = false;
    list_append(&session->consumers, &consumer->node);
    session->consumer_count += !consumer->is_incidental;
    return 0;
}

int session_consume(struct session_consumer *consumer, struct session *session, struct consumer_spec spec,
                    struct error *err)
{
    static const struct consumer_ops ops = {deliver, on_dry};
    consumer->ops = spec.ops;
    consumer->on_cancel = spec.on_cancel;
    consumer->arg = spec.arg;
    consumer->is_of_queue = !kind_is_topic(spec.destination.kind);
    consumer->is_passing = spec.is_passing;
    consumer->acknowledger = spec.is_browser ? ACKNOWLEDGED_BY_CLIENT : consumer->acknowledger;
    spec.label = label_of(session, spec.label);
    spec.user = session->user;
    spec.ops = &ops;
    spec.on_cancel = spec.on_cancel != NULL ? on_cancel : NULL;
    spec.arg = consumer;
    return enrol(consumer, session,
                 consumer_open(&consumer->consumer, session_core(session)->dispatcher, &spec, err));
}

int session_join_stream(struct session_consumer *consumer, struct session *session, struct member_spec spec,
                        struct error *err)
{
    consumer->deliver_item = spec.deliver;
    consumer->arg = spec.arg;
    spec.label = label_of(session, spec.label);
    spec.user = session->user;
    spec.deliver = deliver_item;
    spec.arg = consumer;
    return enrol(consumer, session,
                 member_open(&consumer->member, session_core(session)->streams, &spec, err));
}

static void leave_queues(struct session_consumer *consumer, enum ending ending, bool may_return)
{
    acknowledge_due(consumer, 0);
    if (ending == ENDING_ACCOUNTED || ending == ENDING_BLAMELESS)
        consumer_return_unseen(consumer->consumer, 0);
    if (ending == ENDING_ACCOUNTED || ending == ENDING_IN_ORDER)
        consumer_return_all(consumer->consumer);
    /* A queue that goes with its last consumer must not go with its master. */
    consumer_close(consumer->consumer, may_return || (ending == ENDING_BLAMELESS && consumer->is_of_queue));
}

void session_consumer_close(struct session_consumer *consumer, enum ending ending)
{
    struct session *session = consumer->session;
    if (session == NULL)
        return;
    ASSERT(consumer->unsettled_count == 0);
    bool may_return = session->may_return && !consumer->is_incidental &&
                      (ending == ENDING_LOST || ending == ENDING_BLAMELESS);
    if (consumer->member == NULL)
        leave_queues(consumer, ending, may_return);
    else
        member_close(consumer->member, ending == ENDING_ACCOUNTED ? LEAVING_IN_ORDER
                                       : may_return               ? LEAVING_FOR_NOW
                                                                  : LEAVING_ABRUPTLY);
    session->consumer_count -= !consumer->is_incidental;
    list_remove(&consumer->node);
    list_remove(&consumer->acknowledging);
    free(consumer->automatic);
    *consumer = (struct session_consumer){0};
}

void session_consumer_want(struct session_consumer *consumer, bool wants_more)
{
    bool runs = wants_more && has_room(consumer);
    consumer->wants_more = wants_more;
    if (consumer->member == NULL)
        (runs ? consumer_resume : consumer_pause)(consumer->consumer);
    else if (runs)
        member_resume(consumer->member);
}

void consumers_resume(struct session *session)
{
    LIST_FOR_ITEMS (struct session_consumer, consumer, &session->consumers, node)
        session_consumer_want(consumer, consumer->wants_more);
}

void session_consumer_set_prefetch(struct session_consumer *consumer, struct prefetch prefetch)
{
    consumer_set_prefetch(consumer->consumer, prefetch);
}

void session_consumer_stop(struct session_consumer *consumer)
{
    consumer->wants_more = false;
    consumer_stop(consumer->consumer);
}

void session_consumer_ask_if_dry(struct session_consumer *consumer)
{
    consumer_ask_if_dry(consumer->consumer);
}

bool session_consumer_is_new(const struct session_consumer *consumer)
{
    return consumer->member != NULL ? member_has_new_group(consumer->member)
                                    : consumer_has_new_subscription(consumer->consumer);
}

enum take_back *session_take_back(struct session_consumer *consumer, const uint64_t *sequences, size_t count)
{
    if (consumer->member == NULL)
        return consumer_take_back(consumer->consumer, sequences, count);
    enum take_back *results = memory_allocate(count * sizeof *results);
    for (size_t i = 0; i < count; i++)
        results[i] = member_take_back(consumer->member, sequences[i]);
    return results;
}

int session_settle(struct session_consumer *consumer, const struct settle *settle, struct error *err)
{
    int rc = consumer->member != NULL ? member_settle(consumer->member, settle, err)
                                      : consumer_settle(consumer->consumer, settle, err);
    if (rc != 0 && settle->transaction != NULL)
        transaction_doom(settle->transaction, rc, err);
    return rc;
}

enum custody session_custody(const struct session_consumer *consumer, uint64_t sequence)
{
    return consumer_find_custody(consumer->consumer, sequence);
}

int session_unsubscribe(struct session *session, const char *client_id, const char *name, struct error *err)
{
    return subscription_delete(session_core(session)->dispatcher, session->user, client_id, name, err);
}
