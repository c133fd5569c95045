/* Subscriptions and their deliveries. */
#include "broker/protocols/stomp/connection.h"

#define OWN_ID_PREFIX "ID:tandemq:"

enum {
    QUEUE_PREFETCH = 1000,
    DURABLE_PREFETCH = 100,
    TOPIC_PREFETCH = 32767,
};

/* A JMS message keeps its id, by which its sender may know a reply, unless an ACK could then mean another. */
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
    bool is_tag = subscription->connection->version < STOMP_1_2 && id[0] != '\0' &&
                  !text_begins_with(id, OWN_ID_PREFIX) &&
                  unsettled_find(subscription->consumer.session, tag_of_text(id)) == NULL;
    unsettled_add(&subscription->consumer, &subscription->unsettled, tag_of_text(is_tag ? id : own_id),
                  delivery->sequence);
    return subscription->connection->version < STOMP_1_2 && !is_tag ? own_id : id;
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct stomp_subscription *subscription = arg;
    struct stomp_connection *connection = subscription->connection;
    struct neutral message = neutral_of(connection->client.host, delivery);
    char digits[DECIMAL_SIZE];
    char own_id[sizeof OWN_ID_PREFIX + DECIMAL_SIZE];
    struct arena arena;
    arena_init(&arena);
    const Native__Properties *properties = neutral_properties(&message, &arena);
    stpcpy(stpcpy(own_id, OWN_ID_PREFIX), (const char *)decimal_of(delivery->sequence, digits).data);
    stomp_write_message(subscription, delivery, &message, properties,
                        choose_id(subscription, delivery, properties, own_id),
                        connection->version == STOMP_1_2 && subscription->ack != ACK_AUTO ? own_id : NULL);
    arena_reset(&arena);
    blob_unref(message.payload);
    return true;
}

static void end_browsing(void *arg)
{
    const struct stomp_subscription *subscription = arg;
    struct stomp_connection *connection = subscription->connection;
    struct buffer *head = &server_of(connection)->head;
    stomp_begin_head(head, "MESSAGE");
    stomp_add(connection, "subscription", subscription->id);
    stomp_add_header(head, STOMP_1_0, "message-id", "");
    stomp_add(connection, "destination", subscription->browsed);
    stomp_add_header(head, STOMP_1_0, "browser", "end");
    stomp_answer(connection, "");
}

static void free_subscription(struct stomp_connection *connection, struct stomp_subscription *subscription)
{
    HASH_DELETE(by_id, connection->subscriptions, subscription);
    free(subscription->browsed);
    free(subscription);
}

void stomp_free_subscriptions(struct stomp_connection *connection)
{
    while (connection->subscriptions != NULL)
        free_subscription(connection, connection->subscriptions);
}

static struct stomp_subscription *find(struct stomp_connection *connection, const char *id)
{
    return TABLE_FIND_TEXT(by_id, connection->subscriptions, id);
}

/* In version 1.0 a subscription can go by its destination. */
static int read_id(const struct stomp_connection *connection, const struct stomp_frame *frame,
                   const char **id, struct error *err)
{
    *id = stomp_header(frame, "id");
    bool is_too_long = *id != NULL && strlen(*id) > STOMP_ID_MAX;
    if (*id == NULL && connection->version == STOMP_1_0)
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

static int read_spec(struct consumer_spec *spec, const struct stomp_connection *connection,
                     const struct stomp_frame *frame, struct error *err)
{
    static const char *const flags[] = {"activemq.noLocal", "activemq.exclusive", "browser"};
    const char *durable = durable_name(frame);
    uint64_t prefetch = durable != NULL                         ? DURABLE_PREFETCH
                        : kind_is_topic(spec->destination.kind) ? TOPIC_PREFETCH
                                                                : QUEUE_PREFETCH;
    uint64_t priority = 0;
    if (stomp_read_number(frame, "activemq.prefetchSize", INT32_MAX, &prefetch, err) != 0 ||
        stomp_read_number(frame, "activemq.priority", INT32_MAX, &priority, err) != 0)
        return ERR_INVALID;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (stomp_check_flag(frame, flags[i], err) != 0)
            return ERR_INVALID;
    if (durable != NULL && strcmp(stomp_client_id(connection), connection->name) == 0)
        return error_set(err, ERR_INVALID, "a durable subscription needs a header client-id in CONNECT");
    if (stomp_header(frame, "transformation") != NULL)
        return error_set(err, ERR_INVALID, "the header transformation is not supported");
    spec->subscriber =
        (struct subscriber){stomp_client_id(connection), durable, durable != NULL,
                            stomp_header_is_true(frame, "activemq.noLocal"), connection->client.id};
    spec->prefetch.messages = (uint32_t)MAXIMUM(prefetch, 1);
    spec->priority = (int)priority;
    spec->is_exclusive = stomp_header_is_true(frame, "activemq.exclusive");
    spec->is_browser = stomp_header_is_true(frame, "browser");
    return 0;
}

static int open_subscription(struct stomp_connection *connection, const struct stomp_frame *frame,
                             const char *id, struct consumer_spec *spec, struct error *err)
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
    spec->ops = &ops;
    spec->arg = subscription;
    int rc = read_ack(frame, &subscription->ack, err);
    subscription->consumer.acknowledger =
        subscription->ack == ACK_AUTO ? ACKNOWLEDGED_WHEN_SENT : ACKNOWLEDGED_BY_CLIENT;
    subscription->consumer.frees_window_in_transaction = true;
    if (rc == 0)
        rc = session_consume(&subscription->consumer, &connection->client.session, *spec, err);
    buffer_release(&text);
    if (rc != 0) {
        free(subscription);
        return rc;
    }
    memcpy(subscription->id, id, size + 1);
    subscription->connection = connection;
    subscription->has_id = stomp_header(frame, "id") != NULL;
    subscription->browsed = spec->is_browser ? memory_copy_text(stomp_header(frame, "destination")) : NULL;
    list_init(&subscription->unsettled.deliveries);
    TABLE_ADD(by_id, connection->subscriptions, subscription->id, size, subscription);
    session_consumer_want(&subscription->consumer, true);
    return 0;
}

int stomp_on_subscribe(struct stomp_connection *connection, const struct stomp_frame *frame,
                       struct error *err)
{
    struct stomp_destination source;
    struct consumer_spec spec = {0};
    const char *id;
    int rc = read_id(connection, frame, &id, err);
    if (rc == 0 && find(connection, id) != NULL)
        return error_set(err, ERR_IN_USE, "the subscription %s exists already", id);
    if (rc == 0 && HASH_CNT(by_id, connection->subscriptions) >= SUBSCRIPTIONS_MAX)
        return error_set(err, ERR_LIMIT, "a connection can have %d subscriptions", SUBSCRIPTIONS_MAX);
    if (rc == 0)
        rc = stomp_read_destination(connection, stomp_header(frame, "destination"), &source, err);
    if (rc != 0)
        return rc;
    if (source.has_others_temporary)
        return error_set(err, ERR_INVALID, "only its owner consumes from a temporary destination");
    spec.destination = source.destination;
    rc = read_spec(&spec, connection, frame, err);
    return rc != 0 ? rc : open_subscription(connection, frame, id, &spec, err);
}

int stomp_on_unsubscribe(struct stomp_connection *connection, const struct stomp_frame *frame,
                         struct error *err)
{
    const char *durable = durable_name(frame);
    const char *id;
    int rc = read_id(connection, frame, &id, err);
    struct stomp_subscription *subscription = rc == 0 ? find(connection, id) : NULL;
    if (subscription != NULL) {
        session_consumer_flush(&subscription->consumer);
        unsettled_forget(&subscription->unsettled);
        session_consumer_close(&subscription->consumer, ENDING_IN_ORDER);
        free_subscription(connection, subscription);
    }
    if (durable != NULL)
        return session_unsubscribe(&connection->client.session, stomp_client_id(connection), durable, err);
    return rc != 0 || subscription != NULL ? rc : error_set(err, ERR_NOT_FOUND, "No subscription matched.");
}

/* A browser's messages need no ACK, but may get one. */
static bool has_browser(const struct stomp_connection *connection)
{
    TABLE_FOR_EACH (const struct stomp_subscription, each, connection->subscriptions, by_id)
        if (each->browsed != NULL)
            return true;
    return false;
}

int stomp_on_settle(struct stomp_connection *connection, const struct stomp_frame *frame, struct error *err)
{
    const char *header = connection->version == STOMP_1_2 ? "id" : "message-id";
    const char *id = stomp_header(frame, header);
    enum settlement how = strcmp(frame->command, "ACK") == 0 ? SETTLE_ACKNOWLEDGE : SETTLE_REJECT;
    struct session_transaction *transaction;
    int rc = id != NULL ? stomp_find_transaction(connection, frame, &transaction, err)
                        : error_set(err, ERR_INVALID, "%s needs a header %s", frame->command, header);
    if (rc != 0)
        return rc;
    struct unsettled *last = unsettled_find(&connection->client.session, tag_of_text(id));
    if (last == NULL && transaction == NULL && has_browser(connection))
        return 0;
    if (last == NULL || last->transaction != NULL)
        return error_set(err, ERR_NOT_FOUND, "Unexpected %s received for message-id [%s]", frame->command,
                         id);
    if (CONTAINER_OF(last->consumer, struct stomp_subscription, consumer)->ack == ACK_CLIENT &&
        how == SETTLE_ACKNOWLEDGE)
        unsettled_settle_up_to(last->order, last, how, transaction);
    else
        unsettled_settle(last, how, transaction);
    return 0;
}
