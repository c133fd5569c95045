/* Subscriptions, deliveries and settlements. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/queue/queue.h"
#include "broker/core/stream/stream.h"
#include "broker/core/transaction/transaction.h"
#include "broker/protocols/native/session.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SUBSCRIPTION_NAME_SIZE = 2 * (sizeof(uint64_t) + CLIENT_ID_MAX) + sizeof "/4294967295"
};

static Native__Deliver describe(const struct subscription *subscription, const struct delivery *delivery,
                                Native__Death *death)
{
    const struct destination *from = &delivery->destination;
    Native__Deliver header = NATIVE__DELIVER__INIT;
    header.subscription = (uint32_t)subscription->id;
    header.id = delivery->sequence;

    header.non_persistent = delivery->envelope->non_persistent;
    header.timestamp_ms = delivery->envelope->timestamp_ms;
    header.priority = delivery->envelope->priority - PRIORITY_NORMAL;
    header.expires_ms = envelope_deadline_ms(delivery->envelope);
    header.redelivered = delivery->redelivered;
    header.deliveries = delivery->deliveries;
    header.kind = (Native__Kind)from->kind;
    if (from->kind != subscription->kind || strcmp(from->name, subscription->name) != 0)
        header.name = (char *)from->name;
    if (delivery->history.death == DEATH_NONE)
        return header;
    native__death__init(death);
    death->reason = (Native__Death__Reason)delivery->history.death;
    death->kind = (Native__Kind)delivery->history.origin.kind;
    death->name = (char *)delivery->history.origin.name;
    death->cause = (char *)delivery->history.cause;
    header.death = death;
    return header;
}

static bool has_room(struct subscription *subscription)
{
    const struct prefetch *prefetch = &subscription->prefetch;
    return client_has_room(&subscription->session->client) &&
           subscription->shown_count < prefetch->messages &&
           (prefetch->bytes == 0 || subscription->shown_bytes < prefetch->bytes);
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct subscription *subscription = arg;
    struct client *client = &subscription->session->client;
    const struct host_config *config = &client->host->config;

    Native__Death death;
    Native__Deliver header = describe(subscription, delivery, &death);
    struct neutral message = neutral_of(config->conversions, delivery, config->max_message_size);
    struct blob *payload = message.payload;
    header.properties_size = message.properties_size;
    size_t head_bound =
        header.death != NULL ? frame_head_size(&header) : frame_head_bound(strlen(header.name));
    frame_append_within(client_output(client, core_barrier(client->host->core)), NATIVE__TYPE__DELIVER,
                        &header, head_bound, payload);
    if (subscription->is_browser) {
        subscription->shown_count++;
        subscription->shown_bytes += payload->size;
    }
    blob_unref(payload);
    return has_room(subscription);
}

static void end_browsing(void *arg)
{
    const struct subscription *subscription = arg;
    Native__Browsed browsed = NATIVE__BROWSED__INIT;
    browsed.subscription = (uint32_t)subscription->id;
    session_answer(subscription->session, NATIVE__TYPE__BROWSED, &browsed);
}

static struct subscription *find(struct session *session, uint64_t id)
{
    struct subscription *subscription;
    TABLE_FIND_ID(by_id, session->subscriptions, id, subscription);
    return subscription;
}

static void close_subscription(struct session *session, struct subscription *subscription, enum leaving how)
{
    if (subscription->member != NULL)
        member_close(subscription->member, how);
    else
        consumer_close(subscription->consumer, how == LEAVING_FOR_NOW);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it imagines an item before the first of a table. */
    HASH_DELETE(by_id, session->subscriptions, subscription);
    free(subscription->name);
    free(subscription);
}

void session_close_subscriptions(struct session *session, bool blameless)
{
    struct subscription *each;
    struct subscription *next;
    HASH_ITER (by_id, session->subscriptions, each, next) {
        if (blameless && each->consumer != NULL)
            consumer_return_unseen(each->consumer, 0);
        else if (session->is_leaving && each->consumer != NULL)
            consumer_return_all(each->consumer);
        close_subscription(session, each, session->is_leaving ? LEAVING_ABRUPTLY : LEAVING_FOR_NOW);
    }
}

static void resume(struct subscription *subscription)
{
    if (!subscription->is_active || !has_room(subscription))
        return;
    if (subscription->member != NULL)
        member_resume(subscription->member);
    else
        consumer_resume(subscription->consumer);
}

void session_resume_subscriptions(struct session *session)
{
    for (struct subscription *each = session->subscriptions; each != NULL; each = each->by_id.next)
        resume(each);
}

static Native__Code check_request(const struct session *session, const Native__Subscribe *request,
                                  struct error *err)
{
    if (request->kind != NATIVE__KIND__QUEUE && request->kind != NATIVE__KIND__TOPIC &&
        request->kind != NATIVE__KIND__STREAM)
        return error_set(err, NATIVE__CODE__UNSUPPORTED,
                         "a native client can consume from queues, topics and streams only");
    if (request->kind != NATIVE__KIND__STREAM && (request->start != 0 || request->partition != 0))
        return error_set(err, NATIVE__CODE__INVALID, "only a stream has offsets and partitions");
    if (strchr(request->name, ',') != NULL &&
        (strstr(request->name, "temp-queue://") != NULL || strstr(request->name, "temp-topic://") != NULL))
        return error_set(err, NATIVE__CODE__UNSUPPORTED,
                         "only its owner consumes from a temporary destination");
    if (request->prefetch == 0 || request->prefetch > PREFETCH_MAX || request->n_held > PREFETCH_MAX)
        return error_set(err, NATIVE__CODE__INVALID, "the prefetch, and the messages held, must be 1 to %d",
                         PREFETCH_MAX);
    if (request->browse && request->n_held > 0)
        return error_set(err, NATIVE__CODE__INVALID, "a browser holds no messages");
    if (HASH_CNT(by_id, session->subscriptions) >= SUBSCRIPTIONS_MAX)
        return error_set(err, NATIVE__CODE__LIMIT, "a connection can have %d subscriptions",
                         SUBSCRIPTIONS_MAX);
    return NATIVE__CODE__OK;
}

/* The same after a reconnect, so that a topic's messages wait for the client meanwhile. */
static char *name_subscription(char out[SUBSCRIPTION_NAME_SIZE], const struct session *session, uint32_t id)
{
    size_t size = 0;
    for (size_t i = 0; i < session->by_id.keylen; i++)
        size += (size_t)snprintf(out + size, SUBSCRIPTION_NAME_SIZE - size, "%02x", session->id[i]);
    snprintf(out + size, SUBSCRIPTION_NAME_SIZE - size, "/%" PRIu32, id);
    return out;
}

static int open_consumer(struct subscription *subscription, const Native__Subscribe *request,
                         const char *own_name, struct error *err)
{
    static const struct consumer_ops ops = {deliver, end_browsing};
    const struct client *client = &subscription->session->client;
    bool is_durable = request->durable[0] != '\0';
    struct consumer_spec spec = {
        .destination = {subscription->kind, "", request->name},
        .selector = request->selector,
        .subscriber = {.client_id = is_durable ? request->client_id : NULL,
                       .name = is_durable ? request->durable : own_name,
                       .is_durable = is_durable},
        .prefetch = subscription->prefetch,
        .is_exclusive = request->exclusive,
        .is_browser = request->browse,
        .label = conn_peer(client->conn),
        .user = client->user,
        .ops = &ops,
        .arg = subscription,
    };
    return consumer_open(&subscription->consumer, client->host->core->dispatcher, &spec, err);
}

static int check_existence(const struct client *client, const Native__Subscribe *request, struct error *err)
{
    struct destination destination = {(enum destination_kind)request->kind, "", request->name};
    struct core *core = client->host->core;
    struct queue_facts ignored;
    if (!request->must_exist || destination.kind == KIND_TOPIC ||
        (destination.kind == KIND_STREAM
             ? stream_find(core->streams, request->name) != NULL
             : queue_inspect(core->queues, (struct destination){KIND_QUEUE, "", request->name}, &ignored)))
        return 0;
    int rc = user_check(client->user, RIGHT_READ, destination, err);
    return rc != 0 ? rc : error_set(err, ERR_NOT_FOUND, "this group has no such destination");
}

static bool lacks_group(const struct client *client, const Native__Subscribe *request)
{
    struct error ignored;
    const struct stream *stream = stream_find(client->host->core->streams, request->name);
    return (stream == NULL || consumer_group_find(stream, request->durable) == NULL) &&
           user_check(client->user, RIGHT_READ, (struct destination){KIND_STREAM, "", request->name},
                      &ignored) == 0;
}

static Native__Code open_subscription(struct session *session, const Native__Subscribe *request,
                                      struct error *err)
{
    char name[SUBSCRIPTION_NAME_SIZE];
    Native__Code code = check_request(session, request, err);
    code = code != NATIVE__CODE__OK ? code : code_of(check_existence(&session->client, request, err));
    if (code != NATIVE__CODE__OK)
        return code;
    if (request->group_must_exist && lacks_group(&session->client, request))
        return error_set(err, NATIVE__CODE__NO_CONSUMER_GROUP, "this group has no such consumer group");
    struct subscription *subscription = NEW(struct subscription);
    subscription->id = request->subscription;
    subscription->session = session;
    subscription->kind = (enum destination_kind)request->kind;
    subscription->is_browser = request->browse;
    subscription->prefetch = (struct prefetch){request->prefetch, request->prefetch_bytes};
    name_subscription(name, session, request->subscription);
    int rc = (subscription->kind == KIND_STREAM ? subscription_join_stream
                                                : open_consumer)(subscription, request, name, err);
    if (rc != 0) {
        free(subscription);
        return code_of(rc);
    }
    subscription->name = memory_copy_text(request->name);
    TABLE_ADD_ID(by_id, session->subscriptions, subscription->id, subscription);
    return NATIVE__CODE__OK;
}

static void answer_taken_back(struct session *session, const Native__Subscribe *request,
                              const enum take_back *results, Native__Subscribed *answer)
{
    answer->gone = memory_allocate(request->n_held * sizeof *answer->gone);
    answer->taken = memory_allocate(request->n_held * sizeof *answer->taken);
    for (size_t i = 0; i < request->n_held; i++) {
        if (results[i] == TAKE_BACK_GONE)
            answer->gone[answer->n_gone++] = request->held[i];
        else if (results[i] == TAKE_BACK_TAKEN)
            answer->taken[answer->n_taken++] = request->held[i];
    }
    session_answer(session, NATIVE__TYPE__SUBSCRIBED, answer);
    free(answer->gone);
    free(answer->taken);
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
    enum take_back *results =
        subscription->member != NULL
            ? subscription_take_back_from_stream(subscription, request)
            : consumer_take_back(subscription->consumer, request->held, request->n_held);
    if (results == NULL)
        return client_wait_for_page(&session->client);
    answer.is_new = subscription->member != NULL ? member_has_new_group(subscription->member)
                                                 : consumer_has_new_subscription(subscription->consumer);
    answer_taken_back(session, request, results, &answer);
    free(results);
    subscription->is_active = true;
    resume(subscription);
    return 0;
}

static int settle_held(const struct subscription *subscription, const struct settle *settle,
                       struct error *err)
{
    return subscription->member != NULL ? member_settle(subscription->member, settle, err)
                                        : consumer_settle(subscription->consumer, settle, err);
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
    struct settle seen = {subscription->member != NULL ? SETTLE_SEEN : SETTLE_UNSURE,
                          .sequences = request->seen, .count = request->n_seen};
    settle_held(subscription, &seen, err);
    if (subscription->consumer != NULL)
        consumer_return_unseen(subscription->consumer, 0);
    close_subscription(session, subscription, LEAVING_IN_ORDER);
    session_done(session, request->request, NATIVE__CODE__OK, err);
    return 0;
}

int session_on_forget(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Forget *request = frame->header;
    int rc = subscription_delete(session->client.host->core->dispatcher, session->client.user,
                                 request->client_id, request->durable, err);
    session_done(session, request->request, code_of(rc), err);
    return 0;
}

static int open_window(struct subscription *browser, size_t count)
{
    uint64_t left = browser->shown_count - MINIMUM(count, browser->shown_count);
    browser->shown_bytes = left == 0 ? 0 : browser->shown_bytes / browser->shown_count * left;
    browser->shown_count = left;
    resume(browser);
    return 0;
}

int session_on_settle(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Settle *request = frame->header;
    if (request->requeue + request->reject + request->transacted > 1 ||
        (request->cumulative && request->n_ids != 1))
        return error_set(err, ERR_INVALID,
                         "a Settle has several of requeue, reject and transacted, or is cumulative without "
                         "exactly one id");
    struct subscription *subscription = find(session, request->subscription);
    struct settle settle = {
        .how = request->requeue  ? SETTLE_REQUEUE
               : request->reject ? SETTLE_REJECT
                                 : SETTLE_ACKNOWLEDGE,
        .sequences = request->ids,
        .count = request->n_ids,
        .cumulative = request->cumulative,
        .transaction = request->transacted ? session_transaction(session) : NULL,
        .cause = request->cause,
    };
    int rc = subscription == NULL
                 ? error_set(err, ERR_NOT_FOUND, "there is no subscription %u", request->subscription)
             : subscription->is_browser ? open_window(subscription, request->n_ids)
                                        : settle_held(subscription, &settle, err);
    if (rc != 0 && settle.transaction != NULL)
        transaction_doom(settle.transaction, rc, err);
    session->settled_amiss |= rc == ERR_NOT_FOUND && settle.transaction != NULL;
    session_done_patiently(session, request->request,
                           rc == ERR_NOT_FOUND ? NATIVE__CODE__NOT_HELD : code_of(rc), err);
    return 0;
}
