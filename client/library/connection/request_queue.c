#include "client/library/connection/pool.h"

#include <inttypes.h>

enum {
    WRITE_PARTS_MAX = 512
};

void request_queue_add(struct connection *connection, struct request *request)
{
    struct request_queue *requests = &connection->requests;
    struct outcomes *outcomes = &connection->pool->outcomes;
    request->number = ++outcomes->last_number;
    list_append(&requests->pending, &request->link);
    if (requests->next == &requests->pending)
        requests->next = &request->link;
    if (request->type == NATIVE__TYPE__SEND) {
        requests->last_send_number = outcomes->last_send_number = request->number;
        requests->send_count++;
        requests->send_bytes += request->send.payload_size;
        requests->fresh_bytes += request->frame_size;
    }
}

struct request *request_queue_open_tail(struct request_queue *requests)
{
    if (list_is_empty(&requests->pending))
        return NULL;
    struct request *tail = request_of(requests->pending.prev);
    return tail->written || tail->in_doubt ? NULL : tail;
}

static int gravity(tq_status status)
{
    return status == TQ_OK ? 0 : status == TQ_NOT_HELD ? 1 : status == TQ_UNKNOWN ? 3 : 2;
}

void outcomes_keep_failure(struct outcomes *outcomes, tq_status status, const char *cause)
{
    if (gravity(status) <= gravity(outcomes->unreported.status))
        return;
    outcomes->unreported.status = status;
    TEXT_COPY(outcomes->unreported.cause.text, cause);
}

static void finish_send(struct connection *connection, struct request *request, tq_status status,
                        const char *cause)
{
    struct request_queue *requests = &connection->requests;
    struct outcomes *outcomes = &connection->pool->outcomes;
    requests->send_count--;
    requests->send_bytes -= request->send.payload_size;
    if (request->send.on_outcome == NULL) {
        pool_give(request);
        return;
    }
    request->send.status = status;
    request->send.cause = status == TQ_OK ? NULL : strdup(cause);
    list_append(&outcomes->finished, &request->link);
    outcomes->callbacks_due++;
}

void request_queue_finish(struct connection *connection, struct request *request, tq_status status,
                          const char *cause)
{
    struct request_queue *requests = &connection->requests;
    if (requests->next == &request->link) {
        ASSERT(requests->next_offset == 0);
        requests->next = request->link.next;
    }
    list_remove(&request->link);
    connection->pool->monitor.has_news = true;
    requests->left_in_doubt |= status == TQ_UNKNOWN;
    if (request->waiter != NULL) {
        request->waiter->done = true;
        request->waiter->outcome.status = status;
        TEXT_COPY(request->waiter->outcome.cause.text, cause);
    } else if (status != TQ_OK && !request->transacted && request->type != NATIVE__TYPE__SUBSCRIBE) {
        outcomes_keep_failure(&connection->pool->outcomes, status, cause);
    }
    if (request->type == NATIVE__TYPE__SEND) {
        finish_send(connection, request, status, cause);
        return;
    }
    if (request->subscription != NULL)
        connection->pool->events.on_request_ended(request);
    pool_give(request);
}

static void finish_served(struct connection *connection, struct request *request, tq_status status,
                          const char *cause)
{
    connection->requests.progressed |= connection->requests.pending.next == &request->link;
    request_queue_finish(connection, request, status, cause);
}

static bool is_plain_send(const struct request *request)
{
    return request->type == NATIVE__TYPE__SEND && !request->transacted;
}

/* True if the application made this send without knowing of the newest refusal. */
static bool is_behind_refusal(const struct request_queue *requests, const struct request *request)
{
    return is_plain_send(request) && request->send.refused < requests->refused &&
           request->sequence > requests->refused;
}

static void note_refusal(struct connection *connection, const struct request *request, const char *cause)
{
    struct request_queue *requests = &connection->requests;
    if (is_behind_refusal(requests, request))
        return;
    requests->refused = request->sequence;
    connection->pool->outcomes.may_have_refusal = true;
    TEXT_COPY(requests->refusal.text, cause);
}

/* The broker refuses these only on the connection that carried the refusal. One that an earlier connection
 * carried may be stored. */
static void fail_behind_refusal(struct connection *connection)
{
    struct error cause;
    error_format(&cause, "an earlier send was refused: %s", connection->requests.refusal.text);
    LIST_FOR_EACH (node, &connection->requests.pending) {
        struct request *request = request_of(node);
        if (is_behind_refusal(&connection->requests, request))
            request_queue_finish(connection, request, request->in_doubt ? TQ_UNKNOWN : TQ_AFTER_REFUSAL,
                                 cause.text);
    }
}

/* Possible after a move to a master with a lower limit. */
static bool is_oversized(const struct connection *connection, const struct request *request)
{
    return request->type == NATIVE__TYPE__SEND && request->send.payload_size > connection->max_message_size;
}

static void refuse_oversized(struct connection *connection, struct request *request)
{
    struct error cause;
    error_format(&cause, "a message of %zu bytes is over the master's limit of %zu",
                 request->send.payload_size, connection->max_message_size);
    if (request->transacted)
        transaction_set_rollback_only(connection->pool, cause.text);
    else
        note_refusal(connection, request, cause.text);
    request_queue_finish(connection, request, request->in_doubt ? TQ_UNKNOWN : TQ_TOO_LARGE, cause.text);
    fail_behind_refusal(connection);
}

/* An oversized send waits until it is the oldest request, so that outcomes keep their order. */
static size_t gather(struct connection *connection, struct iovec parts[WRITE_PARTS_MAX])
{
    struct request_queue *requests = &connection->requests;
    while (requests->next != &requests->pending && requests->next == requests->pending.next &&
           is_oversized(connection, request_of(requests->next)))
        refuse_oversized(connection, request_of(requests->next));
    size_t count = 0;
    for (struct list *node = requests->next; node != &requests->pending && count < WRITE_PARTS_MAX;
         node = node->next) {
        struct request *request = request_of(node);
        if (is_oversized(connection, request))
            break;
        if (request->type == NATIVE__TYPE__SETTLE && !request->written)
            request_encode_settle(request);
        size_t skipped = count == 0 ? requests->next_offset : 0;
        parts[count++] = (struct iovec){request->frame + skipped, request->frame_size - skipped};
    }
    return count;
}

static void advance(struct connection *connection, size_t size)
{
    struct request_queue *requests = &connection->requests;
    while (size > 0) {
        struct request *request = request_of(requests->next);
        size_t left = request->frame_size - requests->next_offset;
        requests->progressed |=
            request->written && !request->in_doubt && requests->next == requests->pending.next;
        request->written = true;
        if (size < left) {
            requests->next_offset += size;
            return;
        }
        size -= left;
        requests->next_offset = 0;
        requests->next = request->link.next;
        if (request->transacted)
            finish_served(connection, request, TQ_OK, "");
    }
}

void request_queue_write(struct connection *connection)
{
    struct iovec parts[WRITE_PARTS_MAX];
    connection->requests.fresh_bytes = 0;
    if (connection->socket.congested || !frame_socket_flush(&connection->socket) ||
        connection->state != CONNECTION_READY)
        return;
    size_t count = 0;
    while (!connection->socket.congested && (count = gather(connection, parts)) > 0)
        advance(connection, frame_socket_write(&connection->socket, parts, count));
}

void request_queue_on_confirm(struct connection *connection, const Native__Confirm *confirm)
{
    LIST_FOR_EACH (node, &connection->requests.pending) {
        struct request *request = request_of(node);
        if (node == connection->requests.next || request->sequence > confirm->sequence)
            return;
        if (is_plain_send(request))
            finish_served(connection, request, TQ_OK, "");
    }
}

int request_queue_on_refuse(struct connection *connection, const Native__Refuse *refuse, struct error *err)
{
    struct request_queue *requests = &connection->requests;
    for (struct list *node = requests->pending.next; node != requests->next; node = node->next) {
        struct request *request = request_of(node);
        if (is_plain_send(request) && request->sequence == refuse->sequence) {
            tq_status status = status_from_code(refuse->code);
            note_refusal(connection, request, refuse->text);
            finish_served(connection, request, status == TQ_OK ? TQ_FAILED : status, refuse->text);
            return 0;
        }
    }
    return error_set(err, ERR_INVALID, "a Refuse for sequence %" PRIu64 ", which is not waiting",
                     refuse->sequence);
}

int request_queue_on_done(struct connection *connection, const Native__Done *done, struct error *err)
{
    struct request_queue *requests = &connection->requests;
    for (struct list *node = requests->pending.next; node != requests->next; node = node->next) {
        struct request *request = request_of(node);
        if (request->number != done->request || request->type == NATIVE__TYPE__SEND)
            continue;
        tq_status status = status_from_code(done->code);
        if (request->type == NATIVE__TYPE__RESOLVE && status != TQ_OK && status != TQ_ROLLED_BACK)
            status = TQ_UNKNOWN;
        if (request->type == NATIVE__TYPE__FORGET && status == TQ_NOT_FOUND && request->in_doubt)
            status = TQ_OK; /* most likely its own doing, on the earlier connection */
        finish_served(connection, request, status,
                      done->text[0] != '\0' ? done->text : tq_status_text(status));
        return 0;
    }
    return error_set(err, ERR_INVALID, "a Done for request %" PRIu64 ", which is not waiting", done->request);
}

struct subscription *request_queue_on_subscribed(struct connection *connection,
                                                 const Native__Subscribed *subscribed)
{
    struct request_queue *requests = &connection->requests;
    for (struct list *node = requests->pending.next; node != requests->next; node = node->next) {
        struct request *request = request_of(node);
        if (request->type == NATIVE__TYPE__SUBSCRIBE && request->consumer_id == subscribed->subscription) {
            struct subscription *subscription = request->subscription;
            finish_served(connection, request, status_from_code(subscribed->code), subscribed->text);
            return subscription;
        }
    }
    return NULL;
}

/* The end of a connection rolls back, requeues and unsubscribes, so such requests have had their effect.
 * A subscription asks for its subscription again by itself. */
static bool is_fulfilled_by_loss(const struct request *request)
{
    if (request->type == NATIVE__TYPE__SETTLE && !request->transacted)
        return request->settle.verdict == VERDICT_REQUEUE || request->settle.verdict == VERDICT_BROWSED;
    return request->transacted || request->type == NATIVE__TYPE__ROLLBACK ||
           request->type == NATIVE__TYPE__UNSUBSCRIBE || request->type == NATIVE__TYPE__SUBSCRIBE;
}

void request_queue_on_lost(struct connection *connection)
{
    struct request_queue *requests = &connection->requests;
    requests->next_offset = 0;
    requests->next = requests->pending.next;
    transaction_on_lost(connection);
    fail_behind_refusal(connection);
    LIST_FOR_EACH (node, &requests->pending) {
        struct request *request = request_of(node);
        request->in_doubt |= request->written;
        request->written = false;
        if (request->type == NATIVE__TYPE__COMMIT)
            request_encode_ending(request, NATIVE__TYPE__RESOLVE);
        if (is_fulfilled_by_loss(request))
            request_queue_finish(connection, request, TQ_OK, "");
    }
}

void request_queue_on_forgotten(struct connection *connection)
{
    LIST_FOR_EACH (node, &connection->requests.pending) {
        struct request *request = request_of(node);
        if (request->in_doubt && request->sequence != 0)
            request_queue_finish(connection, request, TQ_UNKNOWN,
                                 "the connection was lost, and the master no longer knows this client");
    }
}

void request_queue_abandon(struct connection *connection, const struct outcome *failure)
{
    transaction_on_lost(connection);
    LIST_FOR_EACH (node, &connection->requests.pending) {
        struct request *request = request_of(node);
        if (is_plain_send(request))
            note_refusal(connection, request, failure->cause.text);
        request_queue_finish(connection, request, request->in_doubt ? TQ_UNKNOWN : failure->status,
                             failure->cause.text);
    }
}
