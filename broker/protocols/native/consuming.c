/* Subscriptions, deliveries and settlements. */
#include "broker/protocols/native/session.h"

static bool deliver(void *arg, const struct delivery *delivery)
{
    const struct subscription *subscription = arg;
    struct client *client = &subscription->session->client;
    Native__Deliver header = NATIVE__DELIVER__INIT;
    header.subscription = (uint32_t)subscription->id;
    header.id = delivery->sequence;
    header.properties_size = delivery->envelope->properties_size;
    header.non_persistent = delivery->envelope->non_persistent;
    header.timestamp_ms = delivery->envelope->timestamp_ms;
    header.redelivered = delivery->redelivered;
    header.deliveries = delivery->deliveries;
    frame_append(client_output(client, core_barrier(client->host->core)), NATIVE__TYPE__DELIVER, &header,
                 delivery->payload);
    return client_has_room(client);
}

static struct subscription *find(struct session *session, uint64_t id)
{
    struct subscription *subscription;
    TABLE_FIND_ID(by_id, session->subscriptions, id, subscription);
    return subscription;
}

static void close_subscription(struct session *session, struct subscription *subscription)
{
    consumer_close(subscription->consumer);
    HASH_DELETE(by_id, session->subscriptions, subscription);
    free(subscription);
}

void session_close_subscriptions(struct session *session, bool blameless)
{
    struct subscription *each;
    struct subscription *next;
    HASH_ITER (by_id, session->subscriptions, each, next) {
        if (blameless)
            consumer_return_unseen(each->consumer);
        close_subscription(session, each);
    }
}

void session_resume_subscriptions(struct session *session)
{
    for (struct subscription *each = session->subscriptions; each != NULL; each = each->by_id.next)
        if (each->is_active)
            consumer_resume(each->consumer);
}

static Native__Code open_subscription(struct session *session, const Native__Subscribe *request,
                                      struct error *err)
{
    if (request->kind != NATIVE__KIND__QUEUE)
        return error_set(err, NATIVE__CODE__UNSUPPORTED, "this broker has queues only");
    if (request->prefetch == 0 || request->prefetch > PREFETCH_MAX || request->n_held > PREFETCH_MAX)
        return error_set(err, NATIVE__CODE__INVALID, "the prefetch, and the messages held, must be 1 to %d",
                         PREFETCH_MAX);
    if (HASH_CNT(by_id, session->subscriptions) >= SUBSCRIPTIONS_MAX)
        return error_set(err, NATIVE__CODE__LIMIT, "a connection can have %d subscriptions",
                         SUBSCRIPTIONS_MAX);
    struct subscription *subscription = NEW(struct subscription);
    subscription->id = request->subscription;
    subscription->session = session;
    int rc = consumer_open(&subscription->consumer, session->client.host->core, request->name,
                           (struct prefetch){request->prefetch, request->prefetch_bytes}, deliver,
                           subscription, err);
    if (rc != 0)
        free(subscription);
    else
        TABLE_ADD_ID(by_id, session->subscriptions, subscription->id, subscription);
    return code_of(rc);
}

/* False if some must be paged in first. What is reclaimed by then stays so. */
static bool reclaim(struct subscription *subscription, const Native__Subscribe *request,
                    Native__Subscribed *answer)
{
    for (size_t i = 0; i < request->n_held; i++) {
        enum reclaim result = consumer_reclaim(subscription->consumer, request->held[i]);
        if (result == RECLAIM_LATER)
            return false;
        if (result == RECLAIM_GONE)
            answer->gone[answer->n_gone++] = request->held[i];
        else if (result == RECLAIM_TAKEN)
            answer->taken[answer->n_taken++] = request->held[i];
    }
    return true;
}

int session_on_subscribe(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Subscribe *request = frame->header;
    Native__Subscribed answer = NATIVE__SUBSCRIBED__INIT;
    answer.subscription = request->subscription;
    /* One that exists and is not active is this same request, offered again after paging. */
    struct subscription *subscription = find(session, request->subscription);
    if (request->subscription == 0 || (subscription != NULL && subscription->is_active))
        return error_set(err, ERR_INVALID, "subscription %u is zero or in use", request->subscription);
    if (subscription == NULL)
        answer.code = open_subscription(session, request, err);
    if (answer.code != NATIVE__CODE__OK) {
        answer.text = err->text;
        session_answer(session, NATIVE__TYPE__SUBSCRIBED, &answer);
        return 0;
    }
    subscription = find(session, request->subscription);
    answer.gone = memory_allocate(request->n_held * sizeof *answer.gone);
    answer.taken = memory_allocate(request->n_held * sizeof *answer.taken);
    subscription->is_active = reclaim(subscription, request, &answer);
    if (subscription->is_active)
        session_answer(session, NATIVE__TYPE__SUBSCRIBED, &answer);
    if (subscription->is_active && client_has_room(&session->client))
        consumer_resume(subscription->consumer);
    free(answer.gone);
    free(answer.taken);
    return subscription->is_active ? 0 : client_wait_for_page(&session->client);
}

int session_on_unsubscribe(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Unsubscribe *request = frame->header;
    struct subscription *subscription = find(session, request->subscription);
    if (subscription == NULL) {
        error_format(err, "there is no subscription %u", request->subscription);
        session_done(session, request->request, NATIVE__CODE__INVALID, err);
        return 0;
    }
    consumer_settle(subscription->consumer, request->seen, request->n_seen, false, SETTLE_REQUEUE, NULL, err);
    consumer_return_unseen(subscription->consumer);
    close_subscription(session, subscription);
    session_done(session, request->request, NATIVE__CODE__OK, err);
    return 0;
}

int session_on_settle(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Settle *request = frame->header;
    if ((request->requeue && request->transacted) || (request->cumulative && request->n_ids != 1))
        return error_set(err, ERR_INVALID,
                         "a Settle requeues in a transaction, or is cumulative without exactly one id");
    struct subscription *subscription = find(session, request->subscription);
    struct transaction *transaction = request->transacted ? session_transaction(session) : NULL;
    int rc = ERR_NOT_FOUND;
    if (subscription != NULL)
        rc = consumer_settle(subscription->consumer, request->ids, request->n_ids, request->cumulative,
                             request->requeue ? SETTLE_REQUEUE : SETTLE_ACKNOWLEDGE, transaction, err);
    else
        error_format(err, "there is no subscription %u", request->subscription);
    if (rc != 0 && transaction != NULL)
        transaction_doom(transaction, rc, err);
    session_done(session, request->request, code_of(rc), err);
    return 0;
}
