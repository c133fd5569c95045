/* Subscriptions, deliveries and settlements. */
#include "broker/protocols/native/connection.h"
#include "broker/session/destinations.h"
#include "broker/session/streams.h"

#include <inttypes.h>
#include <sodium.h>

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

static bool wants_more(struct subscription *subscription)
{
    const struct prefetch *prefetch = &subscription->prefetch;
    return subscription->shown_count < prefetch->messages &&
           (prefetch->bytes == 0 || subscription->shown_bytes < prefetch->bytes);
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct subscription *subscription = arg;
    struct client *client = &subscription->connection->client;
    Native__Death death;
    Native__Deliver header = describe(subscription, delivery, &death);
    struct neutral message = neutral_of(client->host, delivery);
    struct blob *payload = message.payload;
    header.properties_size = message.properties_size;
    size_t head_bound =
        header.death != NULL ? frame_head_size(&header) : frame_head_bound(strlen(header.name));
    frame_append_within(client_output(client), NATIVE__TYPE__DELIVER, &header, head_bound, payload);
    if (subscription->is_browser) {
        subscription->shown_count++;
        subscription->shown_bytes += payload->size;
    }
    blob_unref(payload);
    return wants_more(subscription);
}

static void end_browsing(void *arg)
{
    const struct subscription *subscription = arg;
    Native__Browsed browsed = NATIVE__BROWSED__INIT;
    browsed.subscription = (uint32_t)subscription->id;
    native_answer(subscription->connection, NATIVE__TYPE__BROWSED, &browsed);
}

static struct subscription *find(struct native_connection *connection, uint64_t id)
{
    return TABLE_FIND_ID(by_id, connection->subscriptions, id);
}

static void free_subscription(struct native_connection *connection, struct subscription *subscription)
{
    HASH_DELETE(by_id, connection->subscriptions, subscription);
    free(subscription->name);
    free(subscription);
}

void native_free_subscriptions(struct native_connection *connection)
{
    while (connection->subscriptions != NULL)
        free_subscription(connection, connection->subscriptions);
}

static Native__Code check_request(const struct native_connection *connection,
                                  const Native__Subscribe *request, struct error *err)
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
    if (HASH_CNT(by_id, connection->subscriptions) >= SUBSCRIPTIONS_MAX)
        return error_set(err, NATIVE__CODE__LIMIT, "a connection can have %d subscriptions",
                         SUBSCRIPTIONS_MAX);
    return NATIVE__CODE__OK;
}

/* The same after a reconnect, so that a topic's messages wait for the client meanwhile. */
static void name_subscription(char out[SUBSCRIPTION_NAME_SIZE], const struct native_connection *connection,
                              uint32_t id)
{
    size_t size = 2 * connection->id_size;
    sodium_bin2hex(out, SUBSCRIPTION_NAME_SIZE, connection->id, connection->id_size);
    snprintf(out + size, SUBSCRIPTION_NAME_SIZE - size, "/%" PRIu32, id);
}

static int open_consumer(struct subscription *subscription, const Native__Subscribe *request,
                         const char *own_name, struct error *err)
{
    static const struct consumer_ops ops = {deliver, end_browsing};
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
        .ops = &ops,
        .arg = subscription,
    };
    return session_consume(&subscription->consumer, &subscription->connection->client.session, spec, err);
}

static Native__Code check_existence(const struct session *session, const Native__Subscribe *request,
                                    struct error *err)
{
    struct destination destination = {(enum destination_kind)request->kind, "", request->name};
    struct stream_place place = {0};
    struct queue_facts ignored;
    if (!request->must_exist && !request->group_must_exist)
        return NATIVE__CODE__OK;
    int rc = session_find_stream(&place.stream, session, request->name, err);
    bool lacks_group = rc != ERR_DENIED && (rc != 0 || !place_find_progress(place, request->durable).exists);
    if (destination.kind == KIND_QUEUE && !session_inspect_queue(session, destination, &ignored))
        rc = user_check(session->user, RIGHT_READ, destination, err) != 0 ? ERR_DENIED : ERR_NOT_FOUND;
    else if (destination.kind != KIND_STREAM)
        rc = 0;
    if (request->must_exist && rc != 0)
        return code_of(rc == ERR_DENIED ? rc : error_set(err, rc, "this group has no such destination"));
    if (request->group_must_exist && lacks_group)
        return error_set(err, NATIVE__CODE__NO_CONSUMER_GROUP, "this group has no such consumer group");
    return NATIVE__CODE__OK;
}

static Native__Code open_subscription(struct native_connection *connection, const Native__Subscribe *request,
                                      struct error *err)
{
    char name[SUBSCRIPTION_NAME_SIZE];
    Native__Code code = check_request(connection, request, err);
    code = code != NATIVE__CODE__OK ? code : check_existence(&connection->client.session, request, err);
    if (code != NATIVE__CODE__OK)
        return code;
    struct subscription *subscription = NEW(struct subscription);
    subscription->id = request->subscription;
    subscription->connection = connection;
    subscription->kind = (enum destination_kind)request->kind;
    subscription->is_browser = request->browse;
    subscription->prefetch = (struct prefetch){request->prefetch, request->prefetch_bytes};
    name_subscription(name, connection, request->subscription);
    int rc = (subscription->kind == KIND_STREAM ? subscription_join_stream
                                                : open_consumer)(subscription, request, name, err);
    if (rc != 0) {
        free(subscription);
        return code_of(rc);
    }
    subscription->name = memory_copy_text(request->name);
    TABLE_ADD_ID(by_id, connection->subscriptions, subscription->id, subscription);
    return NATIVE__CODE__OK;
}

static void answer_taken_back(struct native_connection *connection, const Native__Subscribe *request,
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
    native_answer(connection, NATIVE__TYPE__SUBSCRIBED, answer);
    free(answer->gone);
    free(answer->taken);
}

int native_on_subscribe(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Subscribe *request = frame->header;
    Native__Subscribed answer = NATIVE__SUBSCRIBED__INIT;
    answer.subscription = request->subscription;
    /* One that exists and is not active is this same request, offered again after paging. */
    struct subscription *subscription = find(connection, request->subscription);
    if (request->subscription == 0 || (subscription != NULL && subscription->is_active))
        return error_set(err, ERR_INVALID, "subscription %u is zero or in use", request->subscription);
    if (subscription == NULL)
        answer.code = open_subscription(connection, request, err);
    if (answer.code != NATIVE__CODE__OK) {
        answer.text = err->text;
        native_answer(connection, NATIVE__TYPE__SUBSCRIBED, &answer);
        return 0;
    }
    subscription = find(connection, request->subscription);
    enum take_back *results = session_take_back(&subscription->consumer, request->held, request->n_held);
    if (results == NULL)
        return client_wait(&connection->client);
    answer.is_new = session_consumer_is_new(&subscription->consumer);
    answer_taken_back(connection, request, results, &answer);
    free(results);
    subscription->is_active = true;
    session_consumer_want(&subscription->consumer, true);
    return 0;
}

int native_on_unsubscribe(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Unsubscribe *request = frame->header;
    struct subscription *subscription = find(connection, request->subscription);
    if (subscription == NULL) {
        error_format(err, "there is no subscription %u", request->subscription);
        return native_done(connection, request->request, NATIVE__CODE__INVALID, err);
    }
    struct settle seen = {subscription->kind == KIND_STREAM ? SETTLE_SEEN : SETTLE_UNSURE,
                          .sequences = request->seen, .count = request->n_seen};
    session_settle(&subscription->consumer, &seen, err);
    session_consumer_close(&subscription->consumer, ENDING_ACCOUNTED);
    free_subscription(connection, subscription);
    return native_done(connection, request->request, NATIVE__CODE__OK, err);
}

int native_on_forget(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Forget *request = frame->header;
    int rc = session_unsubscribe(&connection->client.session, request->client_id, request->durable, err);
    return native_done(connection, request->request, code_of(rc), err);
}

static int open_window(struct subscription *browser, size_t count)
{
    uint64_t left = browser->shown_count - MINIMUM(count, browser->shown_count);
    browser->shown_bytes = left == 0 ? 0 : browser->shown_bytes / browser->shown_count * left;
    browser->shown_count = left;
    session_consumer_want(&browser->consumer, wants_more(browser));
    return 0;
}

int native_on_settle(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Settle *request = frame->header;
    if (request->requeue + request->reject + request->transacted > 1 ||
        (request->cumulative && request->n_ids != 1))
        return error_set(err, ERR_INVALID,
                         "a Settle has several of requeue, reject and transacted, or is cumulative without "
                         "exactly one id");
    struct subscription *subscription = find(connection, request->subscription);
    struct settle settle = {
        .how = request->requeue  ? SETTLE_REQUEUE
               : request->reject ? SETTLE_REJECT
                                 : SETTLE_ACKNOWLEDGE,
        .sequences = request->ids,
        .count = request->n_ids,
        .cumulative = request->cumulative,
        .transaction = request->transacted ? session_enlist(native_transaction(connection)) : NULL,
        .cause = request->cause,
    };
    int rc = subscription == NULL
                 ? error_set(err, ERR_NOT_FOUND, "there is no subscription %u", request->subscription)
             : subscription->is_browser ? open_window(subscription, request->n_ids)
                                        : session_settle(&subscription->consumer, &settle, err);
    if (rc != 0 && settle.transaction != NULL)
        session_doom(&connection->transaction, rc, err);
    connection->settled_amiss |= rc == ERR_NOT_FOUND && settle.transaction != NULL;
    return native_done_patiently(connection, request->request,
                                 rc == ERR_NOT_FOUND ? NATIVE__CODE__NOT_HELD : code_of(rc), err);
}
