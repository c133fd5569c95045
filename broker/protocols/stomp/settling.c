/* Unsettled deliveries: ACK and NACK, and the automatic acknowledgement once a message is written. */
#include "broker/core/transaction/transaction.h"
#include "broker/protocols/stomp/session.h"

struct stomp_delivery {
    UT_hash_handle by_id;
    struct list in_subscription;
    struct list waiting; /* in a transaction that has settled it, or among the unsent */
    struct stomp_subscription *subscription;
    struct stomp_transaction *transaction; /* that has settled it */
    uint64_t sequence;
    uint64_t end; /* of an automatic one, in all the connection's output */
    enum settlement how;
    char id[]; /* empty for an automatic one */
};

static struct stomp_delivery *find(struct stomp_session *session, const char *id)
{
    struct stomp_delivery *delivery;
    size_t size = strlen(id);
    TABLE_FIND(by_id, session->deliveries, id, size, delivery);
    return delivery;
}

static struct stomp_delivery *add(struct stomp_subscription *subscription, const char *id, uint64_t sequence)
{
    size_t size = strlen(id) + 1;
    struct stomp_delivery *delivery = memory_zeroed(sizeof *delivery + size);
    memcpy(delivery->id, id, size);
    delivery->subscription = subscription;
    delivery->sequence = sequence;
    list_append(&subscription->deliveries, &delivery->in_subscription);
    return delivery;
}

bool stomp_add_delivery(struct stomp_subscription *subscription, const char *id, uint64_t sequence)
{
    if (id[0] == '\0' || find(subscription->session, id) != NULL)
        return false;
    struct stomp_delivery *delivery = add(subscription, id, sequence);
    TABLE_ADD(by_id, subscription->session->deliveries, delivery->id, strlen(id), delivery);
    return true;
}

void stomp_add_unsent(struct stomp_subscription *subscription, uint64_t sequence)
{
    struct stomp_delivery *delivery = add(subscription, "", sequence);
    delivery->end = client_output_end(&subscription->session->client);
    list_append(&subscription->session->unsent, &delivery->waiting);
}

static void forget(struct stomp_delivery *delivery)
{
    struct stomp_session *session = delivery->subscription->session;
    ASSERT(delivery->id[0] == '\0' || session->deliveries != NULL);
    if (delivery->id[0] != '\0')
        HASH_DELETE(by_id, session->deliveries, delivery);
    list_remove(&delivery->in_subscription);
    list_remove(&delivery->waiting);
    free(delivery);
}

static void tell_core(const struct stomp_delivery *delivery, enum settlement how, bool cumulative)
{
    struct error ignored;
    consumer_settle(delivery->subscription->consumer,
                    &(struct settle){how, &delivery->sequence, 1, .cumulative = cumulative}, &ignored);
}

static struct stomp_delivery *oldest_of(const struct stomp_subscription *subscription)
{
    return CONTAINER_OF(subscription->deliveries.next, struct stomp_delivery, in_subscription);
}

/* With all that its subscription got before it. */
static void acknowledge_up_to(struct stomp_delivery *last)
{
    const struct stomp_subscription *subscription = last->subscription;
    tell_core(last, SETTLE_ACKNOWLEDGE, true);
    for (bool is_done = false; !is_done;) {
        is_done = oldest_of(subscription) == last;
        forget(oldest_of(subscription));
    }
}

void stomp_acknowledge_sent(struct stomp_session *session, struct stomp_subscription *ending)
{
    uint64_t sent = conn_bytes_sent(session->client.conn);
    struct stomp_delivery *last = NULL;
    LIST_FOR_EACH (node, &session->unsent) {
        struct stomp_delivery *delivery = CONTAINER_OF(node, struct stomp_delivery, waiting);
        if (delivery->end > sent)
            break;
        if (last != NULL && last->subscription != delivery->subscription)
            acknowledge_up_to(last);
        last = delivery;
    }
    if (last != NULL)
        acknowledge_up_to(last);
    if (ending != NULL && ending->ack == ACK_AUTO && !list_is_empty(&ending->deliveries))
        acknowledge_up_to(CONTAINER_OF(ending->deliveries.prev, struct stomp_delivery, in_subscription));
}

void stomp_end_settlements(struct stomp_transaction *transaction, bool commit)
{
    for (struct list *node; (node = list_pop(&transaction->settled)) != NULL;) {
        struct stomp_delivery *delivery = CONTAINER_OF(node, struct stomp_delivery, waiting);
        delivery->transaction = NULL;
        if (commit) {
            tell_core(delivery, delivery->how, false);
            forget(delivery);
        }
    }
}

/* A transaction that has settled one of them could now commit only in part. */
void stomp_forget_deliveries(struct stomp_subscription *subscription)
{
    while (!list_is_empty(&subscription->deliveries)) {
        struct stomp_delivery *delivery = oldest_of(subscription);
        struct error why;
        if (delivery->transaction != NULL)
            transaction_doom(
                delivery->transaction->transaction,
                error_set(&why, ERR_NOT_FOUND, "a subscription whose messages it acknowledged has ended"),
                &why);
        forget(delivery);
    }
}

static void settle(struct stomp_delivery *delivery, enum settlement how,
                   struct stomp_transaction *transaction)
{
    tell_core(delivery, transaction != NULL ? SETTLE_SEEN : how, false);
    if (transaction == NULL) {
        forget(delivery);
        return;
    }
    delivery->how = how;
    delivery->transaction = transaction;
    list_append(&transaction->settled, &delivery->waiting);
}

/* The oldest of the run that ends with it, and that no transaction has. */
static struct list *start_of_run(struct stomp_delivery *last)
{
    struct list *node = &last->in_subscription;
    while (node->prev != &last->subscription->deliveries &&
           CONTAINER_OF(node->prev, struct stomp_delivery, in_subscription)->transaction == NULL)
        node = node->prev;
    return node;
}

/* A browser's messages need no ACK, but may get one. */
static bool has_browser(const struct stomp_session *session)
{
    for (const struct stomp_subscription *each = session->subscriptions; each != NULL;
         each = each->by_id.next)
        if (each->browsed != NULL)
            return true;
    return false;
}

int stomp_on_settle(struct stomp_session *session, const struct stomp_frame *frame, struct error *err)
{
    const char *header = session->version == STOMP_1_2 ? "id" : "message-id";
    const char *id = stomp_header(frame, header);
    enum settlement how = strcmp(frame->command, "ACK") == 0 ? SETTLE_ACKNOWLEDGE : SETTLE_REJECT;
    struct stomp_transaction *transaction;
    int rc = id != NULL ? stomp_find_transaction(session, frame, &transaction, err)
                        : error_set(err, ERR_INVALID, "%s needs a header %s", frame->command, header);
    if (rc != 0)
        return rc;
    struct stomp_delivery *last = find(session, id);
    if (last == NULL && transaction == NULL && has_browser(session))
        return 0;
    if (last == NULL || last->transaction != NULL)
        return error_set(err, ERR_NOT_FOUND, "Unexpected %s received for message-id [%s]", frame->command,
                         id);
    const struct list *end = last->in_subscription.next;
    bool is_cumulative = last->subscription->ack == ACK_CLIENT && how == SETTLE_ACKNOWLEDGE;
    for (struct list *node = is_cumulative ? start_of_run(last) : &last->in_subscription; node != end;) {
        struct stomp_delivery *delivery = CONTAINER_OF(node, struct stomp_delivery, in_subscription);
        node = node->next;
        settle(delivery, how, transaction);
    }
    return 0;
}
