/* Sends and transactions. */
#include "broker/session/sending.h"
#include "broker/protocols/native/connection.h"

#include <inttypes.h>

struct session_transaction *native_transaction(struct native_connection *connection)
{
    return session_begin(&connection->transaction, &connection->client.session, ROLLBACK_REQUEUE);
}

int native_take_sequence(struct native_connection *connection, uint64_t sequence, struct error *err)
{
    if (sequence <= connection->last_sequence)
        return error_set(err, ERR_INVALID, "sequence %" PRIu64 " does not rise", sequence);
    connection->last_sequence = sequence;
    return 0;
}

int native_put_back_sequence(struct native_connection *connection)
{
    connection->last_sequence--;
    return ERR_BUSY;
}

/* A consumer must never be handed properties that it cannot read. */
static int read_properties(struct envelope *envelope, struct bytes payload, struct error *err)
{
    struct arena arena;
    arena_init(&arena);
    const Native__Properties *properties = neutral_read(envelope, payload, &arena, err);
    int rc = properties == NULL ? ERR_INVALID
                                : envelope_set_group(envelope, neutral_find(properties, "JMSXGroupID"),
                                                     neutral_find(properties, "JMSXGroupSeq"), err);
    arena_reset(&arena);
    return rc;
}

static int read_envelope(struct envelope *envelope, const Native__Send *request, struct bytes payload,
                         uint64_t now_ms, struct error *err)
{
    if (request->priority < -PRIORITY_NORMAL || request->priority >= PRIORITIES - PRIORITY_NORMAL)
        return error_set(err, ERR_INVALID, "a priority must be 0 to %d", PRIORITIES - 1);
    *envelope = (struct envelope){
        .timestamp_ms = now_ms,
        .expires_ms = request->ttl_ms != 0 ? now_ms + MINIMUM(request->ttl_ms, INT64_MAX - now_ms) : 0,
        .properties_size = request->properties_size,
        .format = FORMAT_NATIVE,
        .priority = (uint8_t)(PRIORITY_NORMAL + request->priority),
        .non_persistent = request->non_persistent,
    };
    return envelope->properties_size > 0 ? read_properties(envelope, payload, err) : 0;
}

/* Gives the answer's code. False if it must be offered again. */
static bool store(struct native_connection *connection, const Native__Send *request, struct bytes payload,
                  Native__Code *code, struct error *err)
{
    if ((unsigned)request->kind > KIND_STREAM) {
        *code =
            error_set(err, NATIVE__CODE__UNSUPPORTED, "this broker does not know that kind of destination");
        return true;
    }
    struct send send = {
        .destination = {(enum destination_kind)request->kind, "", request->name},
        .payload = payload,
        .expiry_is_relative = true,
        .schedule.delay_ms = request->delay_ms,
        .producer = request->transacted ? NULL : connection->producer,
        .sequence = request->sequence,
        .transaction = request->transacted ? session_enlist(native_transaction(connection)) : NULL,
    };
    int rc = read_envelope(&send.envelope, request, payload, client_wall_ms(&connection->client), err);
    if (rc == 0)
        rc = client_send(&connection->client, &send, err);
    *code = code_of(rc);
    return rc != ERR_BUSY;
}

int native_conclude(struct native_connection *connection, uint64_t sequence, Native__Code code,
                    const struct error *err)
{
    if (code == NATIVE__CODE__OK) {
        connection->confirm = sequence;
        return 0;
    }
    Native__Refuse answer = NATIVE__REFUSE__INIT;
    answer.sequence = sequence;
    answer.code = code;
    answer.text = (char *)err->text;
    native_answer(connection, NATIVE__TYPE__REFUSE, &answer);
    if (connection->first_refused == 0)
        connection->first_refused = sequence;
    return 0;
}

static int close_as_forgotten(struct native_connection *connection)
{
    connection->close_code = NATIVE__CODE__FORGOTTEN;
    client_close(&connection->client, PARTING_DISMISSED, "the broker no longer knows whether it stored that");
    return 0;
}

int native_on_send(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Send *request = frame->header;
    int rc = client_check_send(&connection->client, request->kind == NATIVE__KIND__STREAM);
    if (rc != 0)
        return rc;
    Native__Code code = NATIVE__CODE__OK;
    if (request->transacted) {
        if (!store(connection, request, frame->body, &code, err))
            return ERR_BUSY;
        if (code != NATIVE__CODE__OK)
            session_doom(native_transaction(connection),
                         code == NATIVE__CODE__LIMIT    ? ERR_LIMIT
                         : code == NATIVE__CODE__DENIED ? ERR_DENIED
                                                        : ERR_INVALID,
                         err);
        return 0;
    }
    rc = native_take_sequence(connection, request->sequence, err);
    if (rc != 0)
        return rc;
    if (request->refused >= connection->first_refused)
        connection->first_refused = 0;
    enum recollection known = session_recall(connection->producer, request->sequence);
    if (known == SEQUENCE_FORGOTTEN)
        return close_as_forgotten(connection);
    /* One that was skipped is a resend whose Refuse was lost. Stored now, it would be behind later ones. */
    bool is_due = known == SEQUENCE_NEW && connection->first_refused == 0;
    if (is_due && !store(connection, request, frame->body, &code, err))
        return native_put_back_sequence(connection);
    if (!is_due && known != SEQUENCE_STORED)
        code = error_set(err, NATIVE__CODE__AFTER_REFUSAL, "an earlier send was refused");
    return native_conclude(connection, request->sequence, code, err);
}

int native_on_commit(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Commit *request = frame->header;
    int rc = native_take_sequence(connection, request->sequence, err);
    if (rc != 0)
        return rc;
    rc = session_commit(native_transaction(connection), connection->producer, request->sequence, err);
    native_done(connection, request->request,
                connection->settled_amiss && rc == ERR_NOT_FOUND ? NATIVE__CODE__NOT_HELD : code_of(rc), err);
    connection->settled_amiss = false;
    return 0;
}

int native_on_rollback(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Rollback *request = frame->header;
    session_roll_back(&connection->transaction);
    connection->settled_amiss = false;
    return native_done(connection, request->request, NATIVE__CODE__OK, err);
}

/* The connection that sent the Commit is closed, or its master deposed, so what is not stored now never will
 * be. */
int native_on_resolve(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Resolve *request = frame->header;
    enum recollection known = session_recall(connection->producer, request->sequence);
    if (known == SEQUENCE_FORGOTTEN)
        return close_as_forgotten(connection);
    error_format(err, "the connection was lost before the commit");
    return native_done(connection, request->request,
                       known == SEQUENCE_STORED ? NATIVE__CODE__OK : NATIVE__CODE__ROLLED_BACK, err);
}
