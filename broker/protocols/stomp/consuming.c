/* Subscriptions and their deliveries. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/transaction/transaction.h"
#include "broker/protocols/stomp/session.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    QUEUE_PREFETCH = 1000,
    DURABLE_PREFETCH = 100,
    TOPIC_PREFETCH = 32767,
};

/* A JMS message keeps its id, by which its sender may know the reply, unless an ACK could then mean another.
 */
static const char *choose_id(struct stomp_subscription *subscription, const struct delivery *delivery,
                             const Native__Properties *properties, const char *own_id)
{
    struct value given = neutral_find(properties, "JMSMessageID");
    const char *id = delivery->envelope->format == FORMAT_OPENWIRE && given.type == VALUE_TEXT &&
                             given.bytes.size <= STOMP_ID_MAX
                         ? (const char *)given.bytes.data
                         : own_id;
    if (subscription->ack == ACK_AUTO || subscription->browsed != NULL)
        return id;
    if (subscription->session->version < STOMP_1_2 && id != own_id &&
        strncmp(id, "ID:tandemq:", strlen("ID:tandemq:")) != 0 &&
        stomp_add_delivery(subscription, id, delivery->sequence))
        return id;
    ASSERT(stomp_add_delivery(subscription, own_id, delivery->sequence));
    return subscription->session->version < STOMP_1_2 ? own_id : id;
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct stomp_subscription *subscription = arg;
    struct stomp_session *session = subscription->session;
    const struct host_config *config = &session->client.host->config;
    struct neutral message = neutral_of(config->conversions, delivery, config->max_message_size);
    char own_id[sizeof "ID:tandemq:18446744073709551615"];
    struct arena arena;
    arena_init(&arena);
    const Native__Properties *properties = neutral_properties(&message, &arena);
    snprintf(own_id, sizeof own_id, "ID:tandemq:%" PRIu64, delivery->sequence);
    stomp_write_message(subscription, delivery, &message, properties,
                        choose_id(subscription, delivery, properties, own_id),
                        session->version == STOMP_1_2 && subscription->ack != ACK_AUTO ? own_id : NULL);
    if (subscription->ack == ACK_AUTO && subscription->browsed == NULL)
        stomp_add_unsent(subscription, delivery->sequence);
    arena_reset(&arena);
    blob_unref(message.payload);
    return client_has_room(&session->client);
}

static void end_browsing(void *arg)
{
    const struct stomp_subscription *subscription = arg;
    struct stomp_session *session = subscription->session;
    struct buffer *head = &session->server->head;
    stomp_begin_head(head, "MESSAGE");
    stomp_add_header(head, session->version, "subscription", subscription->id);
    stomp_add_header(head, STOMP_1_0, "message-id", "");
    stomp_add_header(head, session->version, "destination", subscription->browsed);
    stomp_add_header(head, STOMP_1_0, "browser", "end");
    stomp_end_head(head);
    stomp_answer(session);
}

void stomp_resume_subscriptions(struct stomp_session *session)
{
    for (struct stomp_subscription *each = session->subscriptions; each != NULL; each = each->by_id.next)
        consumer_resume(each->consumer);
}

static void close_subscription(struct stomp_session *session, struct stomp_subscription *subscription,
                               bool blameless)
{
    stomp_forget_deliveries(subscription);
    if (blameless)
        consumer_return_unseen(subscription->consumer, 0);
    consumer_close(subscription->consumer, false);
    HASH_DELETE(by_id, session->subscriptions, subscription);
    free(subscription->browsed);
    free(subscription);
}

void stomp_close_subscriptions(struct stomp_session *session, bool blameless)
{
    while (session->subscriptions != NULL)
        close_subscription(session, session->subscriptions, blameless);
}

static struct stomp_subscription *find(struct stomp_session *session, const char *id)
{
    struct stomp_subscription *subscription;
    size_t size = strlen(id);
    TABLE_FIND(by_id, session->subscriptions, id, size, subscription);
    return subscription;
}

/* In version 1.0 a subscription can go by its destination. */
static int read_id(const struct stomp_session *session, const struct stomp_frame *frame, const char **id,
                   struct error *err)
{
    *id = stomp_header(frame, "id");
    bool is_too_long = *id != NULL && strlen(*id) > STOMP_ID_MAX;
    if (*id == NULL && session->version == STOMP_1_0)
        *id = stomp_header(frame, "destination");
    if (*id == NULL || is_too_long)
        return error_set(err, ERR_INVALID, "%s needs a header id, of at most %d bytes", frame->command,
                         STOMP_ID_MAX);
    return 0;
}

static const char *durable_name(const struct stomp_frame *frame)
{
    const char *name = stomp_header(frame, "activemq.subscriptionName");
    return name != NULL ? name : stomp_header(frame, "activemq.subcriptionName"); /* its first spelling */
}

static int read_ack(const struct stomp_frame *frame, enum stomp_ack *ack, struct error *err)
{
    static const char *const names[] = {
        [ACK_AUTO] = "auto", [ACK_CLIENT] = "client", [ACK_INDIVIDUAL] = "client-individual"};
    const char *text = stomp_header(frame, "ack");
    for (*ack = ACK_AUTO; *ack < COUNT_OF(names); ++*ack)
        if (text == NULL || strcmp(text, names[*ack]) == 0)
            return 0;
    return error_set(err, ERR_INVALID, "the header ack must be auto, client or client-individual");
}

static int read_spec(struct consumer_spec *spec, const struct stomp_session *session,
                     const struct stomp_frame *frame, struct error *err)
{
    static const char *const flags[] = {"activemq.noLocal", "activemq.exclusive", "browser"};
    const char *durable = durable_name(frame);
    uint64_t prefetch = durable != NULL                         ? DURABLE_PREFETCH
                        : kind_is_topic(spec->destination.kind) ? TOPIC_PREFETCH
                                                                : QUEUE_PREFETCH;
    uint64_t priority = 0;
    int rc = stomp_read_number(frame, "activemq.prefetchSize", INT32_MAX, &prefetch, err);
    if (rc == 0)
        rc = stomp_read_number(frame, "activemq.priority", INT32_MAX, &priority, err);
    for (size_t i = 0; rc == 0 && i < COUNT_OF(flags); i++)
        rc = stomp_check_flag(frame, flags[i], err);
    if (rc == 0 && durable != NULL && strcmp(session->client_id, session->name) == 0)
        rc = error_set(err, ERR_INVALID, "a durable subscription needs a header client-id in CONNECT");
    if (rc == 0 && stomp_header(frame, "transformation") != NULL)
        rc = error_set(err, ERR_INVALID, "the header transformation is not supported");
    spec->subscriber =
        (struct subscriber){session->client_id, durable, durable != NULL,
                            stomp_header_is_true(frame, "activemq.noLocal"), session->client.id};
    spec->prefetch.messages = (uint32_t)MAXIMUM(prefetch, 1);
    spec->priority = (int)priority;
    spec->is_exclusive = stomp_header_is_true(frame, "activemq.exclusive");
    spec->is_browser = stomp_header_is_true(frame, "browser");
    spec->label = conn_peer(session->client.conn);
    return rc;
}

static int open_subscription(struct stomp_session *session, const struct stomp_frame *frame, const char *id,
                             struct consumer_spec *spec, struct error *err)
{
    static const struct consumer_ops ops = {deliver, end_browsing};
    const char *selector = stomp_header(frame, "selector");
    size_t size = strlen(id);
    struct stomp_subscription *subscription = memory_zeroed(sizeof *subscription + size + 1);
    struct buffer text = {0};
    /* Headers are all text, and yet are compared with numbers. */
    if (selector != NULL) {
        buffer_append(&text, SELECTOR_CONVERTS_TEXT, strlen(SELECTOR_CONVERTS_TEXT));
        buffer_append(&text, selector, strlen(selector) + 1);
    }
    spec->selector = (const char *)text.data;
    spec->label = conn_peer(session->client.conn);
    spec->user = session->client.user;
    spec->ops = &ops;
    spec->arg = subscription;
    int rc = read_ack(frame, &subscription->ack, err);
    if (rc == 0)
        rc = consumer_open(&subscription->consumer, stomp_core(session)->dispatcher, spec, err);
    buffer_release(&text);
    if (rc != 0) {
        free(subscription);
        return rc;
    }
    memcpy(subscription->id, id, size + 1);
    subscription->session = session;
    subscription->has_id = stomp_header(frame, "id") != NULL;
    subscription->browsed = spec->is_browser ? memory_copy_text(stomp_header(frame, "destination")) : NULL;
    list_init(&subscription->deliveries);
    TABLE_ADD(by_id, session->subscriptions, subscription->id, size, subscription);
    if (client_has_room(&session->client))
        consumer_resume(subscription->consumer);
    return 0;
}

int stomp_on_subscribe(struct stomp_session *session, const struct stomp_frame *frame, struct error *err)
{
    struct stomp_destination source;
    struct consumer_spec spec = {0};
    const char *id;
    int rc = read_id(session, frame, &id, err);
    if (rc == 0 && find(session, id) != NULL)
        return error_set(err, ERR_IN_USE, "the subscription %s exists already", id);
    if (rc == 0 && HASH_CNT(by_id, session->subscriptions) >= SUBSCRIPTIONS_MAX)
        return error_set(err, ERR_LIMIT, "a connection can have %d subscriptions", SUBSCRIPTIONS_MAX);
    if (rc == 0)
        rc = stomp_read_destination(session, stomp_header(frame, "destination"), &source, err);
    if (rc != 0)
        return rc;
    if (source.has_others_temporary)
        return error_set(err, ERR_INVALID, "only its owner consumes from a temporary destination");
    spec.destination = source.destination;
    rc = read_spec(&spec, session, frame, err);
    return rc != 0 ? rc : open_subscription(session, frame, id, &spec, err);
}

int stomp_on_unsubscribe(struct stomp_session *session, const struct stomp_frame *frame, struct error *err)
{
    const char *durable = durable_name(frame);
    const char *id;
    int rc = read_id(session, frame, &id, err);
    struct stomp_subscription *subscription = rc == 0 ? find(session, id) : NULL;
    if (subscription != NULL) {
        stomp_acknowledge_sent(session, subscription);
        consumer_return_all(subscription->consumer);
        close_subscription(session, subscription, false);
    }
    if (durable != NULL)
        return subscription_delete(stomp_core(session)->dispatcher, session->client.user, session->client_id,
                                   durable, err);
    return rc != 0 || subscription != NULL ? rc : error_set(err, ERR_NOT_FOUND, "No subscription matched.");
}
