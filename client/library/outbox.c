#include "client/library/client.h"
#include "client/library/consumer.h"

#include <inttypes.h>

enum {
    WRITE_PARTS_MAX = 512
};

void outbox_init(struct outbox *outbox)
{
    *outbox = (struct outbox){.next = &outbox->pending};
    list_init(&outbox->pending);
    list_init(&outbox->finished);
}

void outbox_add(struct outbox *outbox, struct request *request)
{
    request->number = ++outbox->last_number;
    list_append(&outbox->pending, &request->link);
    if (outbox->next == &outbox->pending)
        outbox->next = &request->link;
    if (request->type == NATIVE__TYPE__SEND) {
        outbox->send_count++;
        outbox->send_bytes += request->send.payload_size;
        outbox->fresh_bytes += request->frame_size;
    }
}

struct request *outbox_open_tail(struct outbox *outbox)
{
    if (list_is_empty(&outbox->pending))
        return NULL;
    struct request *tail = request_of(outbox->pending.prev);
    return tail->written || tail->in_doubt ? NULL : tail;
}

static int gravity(tq_status status)
{
    return status == TQ_OK ? 0 : status == TQ_NOT_HELD ? 1 : status == TQ_UNKNOWN ? 3 : 2;
}

void outbox_keep_failure(struct outbox *outbox, tq_status status, const char *cause)
{
    if (gravity(status) <= gravity(outbox->unreported.status))
        return;
    outbox->unreported.status = status;
    TEXT_COPY(outbox->unreported.cause.text, cause);
}

static void finish_send(struct outbox *outbox, struct request *request, tq_status status, const char *cause)
{
    outbox->send_count--;
    outbox->send_bytes -= request->send.payload_size;
    if (request->send.on_outcome == NULL) {
        pool_give(request);
        return;
    }
    request->send.status = status;
    request->send.cause = status == TQ_OK ? NULL : strdup(cause);
    list_append(&outbox->finished, &request->link);
    outbox->callbacks_due++;
}

void outbox_finish(tq_client *client, struct request *request, tq_status status, const char *cause)
{
    struct outbox *outbox = &client->outbox;
    if (outbox->next == &request->link) {
        ASSERT(outbox->next_offset == 0);
        outbox->next = request->link.next;
    }
    list_remove(&request->link);
    client->has_news = true;
    outbox->left_in_doubt |= status == TQ_UNKNOWN;
    if (request->waiter != NULL) {
        request->waiter->done = true;
        request->waiter->outcome.status = status;
        TEXT_COPY(request->waiter->outcome.cause.text, cause);
    } else if (status != TQ_OK && !request->transacted) {
        outbox_keep_failure(outbox, status, cause);
    }
    if (request->type == NATIVE__TYPE__SEND) {
        finish_send(outbox, request, status, cause);
        return;
    }
    if (request->type == NATIVE__TYPE__SETTLE)
        consumer_on_settled(request->consumer, request->settle.count);
    pool_give(request);
}

static void finish_served(tq_client *client, struct request *request, tq_status status, const char *cause)
{
    client->outbox.progressed |= client->outbox.pending.next == &request->link;
    outbox_finish(client, request, status, cause);
}

static bool is_plain_send(const struct request *request)
{
    return request->type == NATIVE__TYPE__SEND && !request->transacted;
}

/* True if the application made this send without knowing of the newest refusal. */
static bool is_behind_refusal(const struct outbox *outbox, const struct request *request)
{
    return is_plain_send(request) && request->send.refused < outbox->refused &&
           request->sequence > outbox->refused;
}

static void note_refusal(struct outbox *outbox, const struct request *request, const char *cause)
{
    if (is_behind_refusal(outbox, request))
        return;
    outbox->refused = request->sequence;
    TEXT_COPY(outbox->refusal.text, cause);
}

/* The broker refuses these only on the connection that carried the refusal. One that an earlier connection
 * carried may be stored. */
static void fail_behind_refusal(tq_client *client)
{
    struct error cause;
    error_format(&cause, "an earlier send was refused: %s", client->outbox.refusal.text);
    LIST_FOR_EACH (node, &client->outbox.pending) {
        struct request *request = request_of(node);
        if (is_behind_refusal(&client->outbox, request))
            outbox_finish(client, request, request->in_doubt ? TQ_UNKNOWN : TQ_AFTER_REFUSAL, cause.text);
    }
}

/* Possible after a move to a master with a lower limit. */
static bool is_oversized(const tq_client *client, const struct request *request)
{
    return request->type == NATIVE__TYPE__SEND && request->send.payload_size > client->max_message_size;
}

static void refuse_oversized(tq_client *client, struct request *request)
{
    struct error cause;
    error_format(&cause, "a message of %zu bytes is over the new master's limit of %zu",
                 request->send.payload_size, client->max_message_size);
    if (request->transacted)
        transaction_doom(client, cause.text);
    else
        note_refusal(&client->outbox, request, cause.text);
    outbox_finish(client, request, request->in_doubt ? TQ_UNKNOWN : TQ_TOO_LARGE, cause.text);
    fail_behind_refusal(client);
}

/* An oversized send waits until it is the oldest request, so that outcomes keep their order. */
static size_t gather(tq_client *client, struct iovec parts[WRITE_PARTS_MAX])
{
    struct outbox *outbox = &client->outbox;
    while (outbox->next != &outbox->pending && outbox->next == outbox->pending.next &&
           is_oversized(client, request_of(outbox->next)))
        refuse_oversized(client, request_of(outbox->next));
    size_t count = 0;
    for (struct list *node = outbox->next; node != &outbox->pending && count < WRITE_PARTS_MAX;
         node = node->next) {
        struct request *request = request_of(node);
        if (is_oversized(client, request))
            break;
        if (request->type == NATIVE__TYPE__SETTLE && !request->written)
            request_encode_settle(request, request->consumer->subscription);
        size_t skipped = count == 0 ? outbox->next_offset : 0;
        parts[count++] = (struct iovec){request->frame + skipped, request->frame_size - skipped};
    }
    return count;
}

static void advance(tq_client *client, size_t size)
{
    struct outbox *outbox = &client->outbox;
    while (size > 0) {
        struct request *request = request_of(outbox->next);
        size_t left = request->frame_size - outbox->next_offset;
        outbox->progressed |= request->written && !request->in_doubt && outbox->next == outbox->pending.next;
        request->written = true;
        if (size < left) {
            outbox->next_offset += size;
            return;
        }
        size -= left;
        outbox->next_offset = 0;
        outbox->next = request->link.next;
        if (request->transacted)
            finish_served(client, request, TQ_OK, "");
    }
}

void outbox_write(tq_client *client)
{
    struct iovec parts[WRITE_PARTS_MAX];
    client->outbox.fresh_bytes = 0;
    if (client->wire.congested || !wire_flush(&client->wire) || client->state != CLIENT_READY)
        return;
    size_t count = 0;
    while (!client->wire.congested && (count = gather(client, parts)) > 0)
        advance(client, wire_write(&client->wire, parts, count));
}

void outbox_on_confirm(tq_client *client, const Native__Confirm *confirm)
{
    LIST_FOR_EACH (node, &client->outbox.pending) {
        struct request *request = request_of(node);
        if (node == client->outbox.next || request->sequence > confirm->sequence)
            return;
        if (is_plain_send(request))
            finish_served(client, request, TQ_OK, "");
    }
}

int outbox_on_refuse(tq_client *client, const Native__Refuse *refuse, struct error *err)
{
    struct outbox *outbox = &client->outbox;
    for (struct list *node = outbox->pending.next; node != outbox->next; node = node->next) {
        struct request *request = request_of(node);
        if (is_plain_send(request) && request->sequence == refuse->sequence) {
            tq_status status = status_from_code(refuse->code);
            note_refusal(outbox, request, refuse->text);
            finish_served(client, request, status == TQ_OK ? TQ_FAILED : status, refuse->text);
            return 0;
        }
    }
    return error_set(err, ERR_INVALID, "a Refuse for sequence %" PRIu64 ", which is not waiting",
                     refuse->sequence);
}

int outbox_on_done(tq_client *client, const Native__Done *done, struct error *err)
{
    struct outbox *outbox = &client->outbox;
    for (struct list *node = outbox->pending.next; node != outbox->next; node = node->next) {
        struct request *request = request_of(node);
        if (request->number != done->request || request->type == NATIVE__TYPE__SEND)
            continue;
        tq_status status = status_from_code(done->code);
        if (request->type == NATIVE__TYPE__RESOLVE && status != TQ_OK && status != TQ_ROLLED_BACK)
            status = TQ_UNKNOWN;
        if (request->type == NATIVE__TYPE__FORGET && status == TQ_NOT_FOUND && request->in_doubt)
            status = TQ_OK; /* most likely its own doing, on the earlier connection */
        finish_served(client, request, status, done->text[0] != '\0' ? done->text : tq_status_text(status));
        return 0;
    }
    return error_set(err, ERR_INVALID, "a Done for request %" PRIu64 ", which is not waiting", done->request);
}

int outbox_on_subscribed(tq_client *client, const Native__Subscribed *subscribed, struct error *err)
{
    struct outbox *outbox = &client->outbox;
    for (struct list *node = outbox->pending.next; node != outbox->next; node = node->next) {
        struct request *request = request_of(node);
        if (request->type == NATIVE__TYPE__SUBSCRIBE &&
            request->consumer->subscription == subscribed->subscription) {
            request->consumer->subscribed = subscribed->code == NATIVE__CODE__OK;
            finish_served(client, request, status_from_code(subscribed->code), subscribed->text);
            return 0;
        }
    }
    return error_set(err, ERR_INVALID, "a Subscribed that nothing asked for");
}

/* The end of a connection rolls back, requeues and unsubscribes, so such requests have had their effect. */
static bool is_fulfilled_by_loss(const struct request *request)
{
    if (request->type == NATIVE__TYPE__SETTLE && !request->transacted)
        return request->settle.verdict == VERDICT_REQUEUE || request->settle.verdict == VERDICT_BROWSED;
    return request->transacted || request->type == NATIVE__TYPE__ROLLBACK ||
           request->type == NATIVE__TYPE__UNSUBSCRIBE;
}

void outbox_on_lost(tq_client *client)
{
    struct outbox *outbox = &client->outbox;
    outbox->next_offset = 0;
    outbox->next = outbox->pending.next;
    transaction_on_lost(client);
    fail_behind_refusal(client);
    LIST_FOR_EACH (node, &outbox->pending) {
        struct request *request = request_of(node);
        request->in_doubt |= request->written;
        request->written = false;
        if (request->type == NATIVE__TYPE__COMMIT)
            request_encode_ending(request, NATIVE__TYPE__RESOLVE);
        if (is_fulfilled_by_loss(request))
            outbox_finish(client, request, TQ_OK, "");
    }
}

void outbox_on_forgotten(tq_client *client)
{
    LIST_FOR_EACH (node, &client->outbox.pending) {
        struct request *request = request_of(node);
        if (request->in_doubt && request->sequence != 0)
            outbox_finish(client, request, TQ_UNKNOWN,
                          "the connection was lost, and the master no longer knows this client");
    }
}

void outbox_abandon(tq_client *client, const struct outcome *failure)
{
    LIST_FOR_EACH (node, &client->outbox.pending) {
        struct request *request = request_of(node);
        bool unknown = request->in_doubt && request->type != NATIVE__TYPE__SUBSCRIBE;
        outbox_finish(client, request, unknown ? TQ_UNKNOWN : failure->status, failure->cause.text);
    }
}
