/* Sends and transactions. */
#include "broker/core/producer/producer.h"
#include "broker/core/transaction/transaction.h"
#include "broker/protocols/native/session.h"

#include <inttypes.h>

struct transaction *session_transaction(struct session *session)
{
    if (session->transaction == NULL) {
        session->transaction = transaction_begin(session->client.host->core->transactions);
        transaction_on_failure(session->transaction, ROLLBACK_REQUEUE);
    }
    return session->transaction;
}

int session_take_sequence(struct session *session, uint64_t sequence, struct error *err)
{
    if (sequence <= session->last_sequence)
        return error_set(err, ERR_INVALID, "sequence %" PRIu64 " does not rise", sequence);
    session->last_sequence = sequence;
    return 0;
}

int session_put_back_sequence(struct session *session)
{
    session->last_sequence--;
    return ERR_BUSY;
}

/* A consumer must never be handed properties that it cannot read. */
static int read_properties(struct envelope *envelope, struct bytes payload, struct error *err)
{
    if (envelope->properties_size == 0)
        return 0;
    struct arena arena;
    arena_init(&arena);
    const Native__Properties *properties =
        envelope->properties_size <= MINIMUM(payload.size, (size_t)PROPERTIES_SIZE_MAX)
            ? arena_unpack(&arena, &native__properties__descriptor,
                           (struct bytes){payload.data, envelope->properties_size})
            : NULL;
    int rc = properties != NULL
                 ? envelope_set_group(envelope, neutral_find(properties, "JMSXGroupID"),
                                      neutral_find(properties, "JMSXGroupSeq"), err)
                 : error_set(err, ERR_INVALID, "the properties are malformed, or over %d bytes",
                             PROPERTIES_SIZE_MAX);
    arena_reset(&arena);
    return rc;
}

static Native__Code read_envelope(struct envelope *envelope, const Native__Send *request,
                                  struct bytes payload, uint64_t now_ms, struct error *err)
{
    if (request->priority < -PRIORITY_NORMAL || request->priority >= PRIORITIES - PRIORITY_NORMAL)
        return error_set(err, NATIVE__CODE__INVALID, "a priority must be 0 to %d", PRIORITIES - 1);
    *envelope = (struct envelope){
        .timestamp_ms = now_ms,
        .expires_ms = request->ttl_ms != 0 ? now_ms + MINIMUM(request->ttl_ms, INT64_MAX - now_ms) : 0,
        .properties_size = request->properties_size,
        .format = FORMAT_NATIVE,
        .priority = (uint8_t)(PRIORITY_NORMAL + request->priority),
        .non_persistent = request->non_persistent,
    };
    return code_of(read_properties(envelope, payload, err));
}

/* False if it must be offered again. */
static bool store(struct session *session, const Native__Send *request, struct bytes payload,
                  Native__Code *code, struct error *err)
{
    struct host *host = session->client.host;
    if ((unsigned)request->kind > KIND_STREAM) {
        *code =
            error_set(err, NATIVE__CODE__UNSUPPORTED, "this broker does not know that kind of destination");
        return true;
    }
    struct send send = {
        .destination = {(enum destination_kind)request->kind, "", request->name},
        .user = session->client.user,
        .payload = payload,
        .expiry_is_relative = true,
        .schedule.delay_ms = request->delay_ms,
        .producer = request->transacted ? NULL : session->producer,
        .sequence = request->sequence,
        .transaction = request->transacted ? session_transaction(session) : NULL,
    };
    *code = read_envelope(&send.envelope, request, payload, loop_wall_ms(host->loop), err);
    int rc = *code == NATIVE__CODE__OK ? client_send(&session->client, &send, err) : 0;
    *code = rc != 0 ? code_of(rc) : *code;
    return rc != ERR_UNFINISHED;
}

void session_refuse(struct session *session, uint64_t sequence, Native__Code code, const struct error *err)
{
    Native__Refuse answer = NATIVE__REFUSE__INIT;
    answer.sequence = sequence;
    answer.code = code;
    answer.text = (char *)err->text;
    session_answer(session, NATIVE__TYPE__REFUSE, &answer);
    if (session->first_refused == 0)
        session->first_refused = sequence;
}

static int close_as_forgotten(struct session *session)
{
    session_close(session, NATIVE__CODE__FORGOTTEN, "the broker no longer knows whether it stored that",
                  false);
    return 0;
}

int session_on_send(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Send *request = frame->header;
    int rc = (request->kind == NATIVE__KIND__STREAM ? client_check_stream_send
                                                    : client_check_send)(&session->client);
    if (rc != 0)
        return rc;
    Native__Code code = NATIVE__CODE__OK;
    if (request->transacted) {
        if (!store(session, request, frame->body, &code, err))
            return ERR_BUSY;
        if (code != NATIVE__CODE__OK)
            transaction_doom(session_transaction(session),
                             code == NATIVE__CODE__LIMIT    ? ERR_LIMIT
                             : code == NATIVE__CODE__DENIED ? ERR_DENIED
                                                            : ERR_INVALID,
                             err);
        return 0;
    }
    rc = session_take_sequence(session, request->sequence, err);
    if (rc != 0)
        return rc;
    if (request->refused >= session->first_refused)
        session->first_refused = 0;
    enum recollection known = producer_recall(session->producer, request->sequence);
    if (known == SEQUENCE_FORGOTTEN)
        return close_as_forgotten(session);
    /* One that was skipped is a resend whose Refuse was lost. Storing it now would put it behind later ones.
     */
    bool is_due = known == SEQUENCE_NEW && session->first_refused == 0;
    if (is_due && !store(session, request, frame->body, &code, err))
        return session_put_back_sequence(session);
    if (!is_due && known != SEQUENCE_STORED)
        code = error_set(err, NATIVE__CODE__AFTER_REFUSAL, "an earlier send was refused");
    if (code != NATIVE__CODE__OK) {
        session_refuse(session, request->sequence, code, err);
        return 0;
    }
    session->confirm = request->sequence;
    if (!request->non_persistent)
        session->confirm_barrier = core_barrier(session->client.host->core);
    return 0;
}

int session_on_commit(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Commit *request = frame->header;
    int rc = session_take_sequence(session, request->sequence, err);
    if (rc != 0)
        return rc;
    rc = transaction_commit(session_transaction(session), session->producer, request->sequence, err);
    session->transaction = NULL;
    session_done(session, request->request,
                 session->settled_amiss && rc == ERR_NOT_FOUND ? NATIVE__CODE__NOT_HELD : code_of(rc), err);
    session->settled_amiss = false;
    return 0;
}

int session_on_rollback(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Rollback *request = frame->header;
    if (session->transaction != NULL)
        transaction_rollback(session->transaction, ROLLBACK_REQUEUE);
    session->transaction = NULL;
    session->settled_amiss = false;
    session_done(session, request->request, NATIVE__CODE__OK, err);
    return 0;
}

/* The connection that sent the Commit is closed, or its master deposed, so what is not stored now never will
 * be. */
int session_on_resolve(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Resolve *request = frame->header;
    enum recollection known = producer_recall(session->producer, request->sequence);
    if (known == SEQUENCE_FORGOTTEN)
        return close_as_forgotten(session);
    error_format(err, "the connection was lost before the commit");
    session_done(session, request->request,
                 known == SEQUENCE_STORED ? NATIVE__CODE__OK : NATIVE__CODE__ROLLED_BACK, err);
    return 0;
}
