/* Carries out acknowledgements, as ack_rules.h reads them. */
#include "broker/protocols/openwire/connection.h"

enum {
    STALE_COPIES_MS = 60000 /* by when a client's redelivery delays have run out */
};

/* A browser may acknowledge a message twice, as delivered and as consumed. */
static void credit_browser(struct jms_consumer *browser, const struct message_ack *ack)
{
    if (browser->prefetch == 0 || ack->count <= 0)
        return;
    browser->credit = (uint32_t)MINIMUM((uint64_t)browser->credit + (uint64_t)ack->count, browser->prefetch);
    jms_consumer_update(browser);
}

static bool consumes(const struct message_ack *ack)
{
    return ack->kind == ACK_STANDARD || ack->kind == ACK_INDIVIDUAL;
}

static bool has_cause(const struct message_ack *ack, const char *beginning)
{
    return bytes_begin_with(ack->cause.text, beginning);
}

/* The client counts every rollback toward its own limit, also those that a full disk or a failover causes. */
static bool gives_up_wrongly(const struct jms_consumer *consumer, const struct message_ack *ack)
{
    return (has_cause(ack, "Delivery[") || has_cause(ack, "Exceeded ")) &&
           ((uint64_t)ack->last.broker_sequence <= consumer->excused_up_to ||
            !host_may_blame(consumer->connection->client.host));
}

/* What the client takes for a duplicate is none, since a message is stored once. */
static enum settlement settlement_of(const struct jms_consumer *consumer, const struct message_ack *ack)
{
    if (ack->kind != ACK_POISON)
        return ack->kind == ACK_EXPIRED ? SETTLE_EXPIRE : SETTLE_ACKNOWLEDGE;
    bool is_innocent = has_cause(ack, "Suppressing duplicate delivery") ||
                       has_cause(ack, "Duplicate delivery to") || gives_up_wrongly(consumer, ack);
    return is_innocent ? SETTLE_UNSURE : SETTLE_REJECT;
}

/* As Java prints an exception. NULL if there is none. */
static const char *describe_cause(struct connection *connection, const struct wire_exception *cause,
                                  struct error *space)
{
    const char *class_name = connection_text(connection, cause->sent_class_name);
    const char *text = connection_text(connection, cause->text);
    if (class_name == NULL || text == NULL)
        return text != NULL ? text : class_name;
    error_format(space, "%s: %s", class_name, text);
    return space->text;
}

static int settle(struct jms_consumer *consumer, const struct sequences *sequences, struct settle how,
                  struct error *err)
{
    how.sequences = sequences->at;
    how.count = sequences->count;
    return how.count > 0 ? session_settle(&consumer->base, &how, err) : 0;
}

static int report(enum ack_finding finding, struct error *err)
{
    if (finding == ACK_UNPROVEN)
        return error_set(err, ERR_NOT_FOUND,
                         "it acknowledges messages of a branch that has rolled back, and the client may have "
                         "missed that; they are delivered again");
    return finding == ACK_EXACT
               ? 0
               : error_set(err, ERR_NOT_FOUND,
                           "the acknowledgement does not fit what the consumer holds, as after a failover; "
                           "those messages are delivered again");
}

static void note_in_transaction(struct jms_consumer *consumer, struct jms_transaction *transaction,
                                struct ack_range range, enum ack_finding finding)
{
    if (consumer->first_transaction == 0)
        consumer->first_transaction = transaction->first_id;
    transaction->has_stale_ack |= finding == ACK_STALE;
    transaction->is_blameless |=
        consumer->is_restored && consumer->first_transaction == transaction->first_id;
    if (finding != ACK_EXACT || transaction->is_blameless ||
        !host_may_blame(consumer->connection->client.host))
        consumer->excused_up_to = MAXIMUM(consumer->excused_up_to, MAXIMUM(range.first, range.last));
}

static int acknowledge(struct jms_consumer *consumer, const struct message_ack *ack,
                       struct jms_transaction *transaction, struct error *err)
{
    struct ack_verdict *verdict = &server_of(consumer->connection)->verdict;
    struct ack_claim claim = {
        (enum ack_kind)ack->kind,
        transaction == NULL                               ? SCOPE_NONE
        : ack->transaction.type == TYPE_XA_TRANSACTION_ID ? SCOPE_BRANCH
                                                          : SCOPE_TRANSACTION,
        {(uint64_t)ack->first.broker_sequence, (uint64_t)ack->last.broker_sequence,
         (size_t)MAXIMUM(ack->count, 0)},
    };
    struct error cause;
    uint64_t now_ms = loop_now_ms(consumer->connection->client.host->loop);
    consumer->dispatched.may_have_copies &= now_ms - consumer->copies_since_ms <= STALE_COPIES_MS;
    enum ack_finding finding = ack_judge(&consumer->dispatched, claim, verdict);
    consumer->copies_since_ms = verdict->returned.count > 0 ? now_ms : consumer->copies_since_ms;
    settle(consumer, &verdict->seen, (struct settle){.how = SETTLE_SEEN}, err);
    settle(consumer, &verdict->returned, (struct settle){.how = SETTLE_UNSURE}, err);
    int rc =
        settle(consumer, &verdict->settled,
               (struct settle){.how = settlement_of(consumer, ack),
                               .transaction = transaction != NULL ? session_enlist(&transaction->base) : NULL,
                               .cause = describe_cause(consumer->connection, &ack->cause, &cause)},
               err);
    if (transaction != NULL)
        note_in_transaction(consumer, transaction, claim.range, finding);
    return rc != 0 ? rc : report(finding, err);
}

/* A message that is not held any more is delivered again, or is gone; only one who asks is told. */
int connection_on_ack(struct connection *connection, const struct wire_command *command)
{
    const struct message_ack *ack = &command->ack;
    struct jms_consumer *consumer = member_find(connection, MEMBER_CONSUMER, &ack->consumer);
    struct jms_transaction *transaction =
        consumes(ack) ? connection_find_transaction(connection, &ack->transaction) : NULL;
    struct error err;
    int rc = 0;
    if (ack->kind < ACK_DELIVERED || ack->kind > ACK_EXPIRED || ack->kind == ACK_UNMATCHED)
        rc = error_set(&err, ERR_INVALID, "acknowledgements of type %d are not supported", ack->kind);
    else if (consumer == NULL)
        rc = error_set(&err, ERR_NOT_FOUND, "the acknowledgement's consumer is closed");
    else if (consumer->is_browser)
        credit_browser(consumer, ack);
    else if (consumes(ack) && ack->transaction.type != TYPE_NULL && transaction == NULL)
        rc = error_set(&err, connection->is_reconnect ? ERR_NOT_FOUND : ERR_INVALID,
                       "the acknowledgement's transaction has not been started, or has ended");
    else
        rc = acknowledge(consumer, ack, transaction, &err);
    if (rc != 0 && transaction != NULL)
        session_doom(&transaction->base, rc, &err);
    if (rc == ERR_INVALID || (rc != 0 && command->wants_response))
        return connection_refuse(connection, command, EXCEPTION_GENERAL, "%s", err.text);
    return connection_confirm(connection, command);
}
