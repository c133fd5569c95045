/* One worker of a listener: it receives, calls the handler, settles, and recovers. */
#include "client/library/client.h"
#include "client/library/listener/listener.h"
#include "client/library/message/message.h"
#include "common/clock.h"

enum {
    STOP_CHECK_MS = 100,
    PAUSE_LEAST_MS = 10,
};

static _Thread_local const tq_listener *current_listener;

const tq_listener *listener_of_this_thread(void)
{
    return current_listener;
}

/* Failures in a row are tried ever more slowly, since each try counts toward a message's delivery limit. */
static void pause_after_failure(struct listener_worker *worker)
{
    tq_listener *listener = worker->listener;
    struct timespec deadline = clock_after(worker->pause_ms);
    worker->pause_ms = MINIMUM(MAXIMUM(4 * worker->pause_ms, (int64_t)PAUSE_LEAST_MS),
                               (int64_t)listener->own.longest_pause_ms);
    pthread_mutex_lock(&listener->lock);
    for (int rc = 0; rc == 0 && !listener->stopping;)
        rc = pthread_cond_clockwait(&listener->changed, &listener->lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&listener->lock);
}

static void tell_trouble(struct listener_worker *worker, const struct outcome *failure)
{
    tq_listener *listener = worker->listener;
    if (listener->own.on_trouble != NULL)
        listener->own.on_trouble(listener->arg, failure->status, failure->cause.text);
}

/* Takes the result of a call that settles messages. */
static tq_status note_settling(struct listener_worker *worker, tq_status status)
{
    if (status == TQ_OK)
        return status;
    struct outcome failure = status_keep(status);
    if (worker->listener->stopping && worker->doubt.status == TQ_OK)
        worker->doubt = failure;
    tell_trouble(worker, &failure);
    return status;
}

tq_status listener_worker_open(struct listener_worker *worker)
{
    tq_listener *listener = worker->listener;
    pthread_mutex_lock(&listener->lock);
    tq_status status = listener->abandoned ? (tq_status)status_set(TQ_UNAVAILABLE, "the listener has stopped")
                                           : client_start(&listener->options, &worker->client);
    pthread_mutex_unlock(&listener->lock);
    worker->sequence = 0;
    if (status == TQ_OK)
        status = client_wait_for_welcome(worker->client);
    if (status != TQ_OK)
        return status;
    return tq_consumer_open(worker->client, listener->destination, &listener->consumer_options,
                            &worker->consumer);
}

/* All that waits for the broker comes first, while a stop can still abandon the client. */
void listener_worker_close(struct listener_worker *worker)
{
    tq_client *client = worker->client;
    if (client == NULL)
        return;
    tq_consumer_close(worker->consumer);
    note_settling(worker, tq_flush(client));
    pthread_mutex_lock(&worker->listener->lock);
    worker->client = NULL;
    worker->consumer = NULL;
    pthread_mutex_unlock(&worker->listener->lock);
    tq_client_close(client);
}

/* Without sends there is nothing to wait for, and acknowledgements stay pipelined. */
static tq_status flush_sends(struct listener_worker *worker)
{
    uint64_t sequence = client_last_send(worker->client);
    if (sequence == worker->sequence)
        return TQ_OK;
    worker->sequence = sequence;
    tq_status status = note_settling(worker, client_flush_sends(worker->client));
    return status == TQ_NOT_HELD ? TQ_OK : status; /* that is about earlier messages */
}

/* In a transaction a failed acknowledgement is reported by the commit. */
static void settle_batch(struct listener_worker *worker,
                         tq_status (*settle)(tq_consumer *, const tq_message *))
{
    for (size_t i = 0; i < worker->batch_count; i++) {
        tq_status status = settle(worker->consumer, worker->batch[i]);
        if (!worker->in_transaction)
            note_settling(worker, status);
        tq_message_free(worker->batch[i]);
    }
    worker->batch_count = 0;
}

static void finish_batch(struct listener_worker *worker)
{
    tq_status status;
    if (worker->batch_count == 0)
        return;
    if (worker->in_transaction) {
        settle_batch(worker, tq_ack);
        worker->in_transaction = false;
        status = note_settling(worker, tq_commit(worker->client));
    } else {
        status = flush_sends(worker);
        settle_batch(worker, status == TQ_OK ? tq_ack : tq_requeue);
    }
    if (status == TQ_OK)
        worker->pause_ms = 0;
    else
        pause_after_failure(worker);
}

static void turn_down(struct listener_worker *worker, tq_message *message, tq_verdict verdict)
{
    if (worker->in_transaction) {
        worker->in_transaction = false;
        tq_rollback(worker->client);
        settle_batch(worker, tq_requeue);
    } else if (worker->batch_count > 0) {
        finish_batch(worker);
    } else {
        flush_sends(worker); /* or their refusal would fail the next message's */
    }
    /* A stream has no dead letters, and a message that stayed unacknowledged would stop its partition's
     * offset. */
    if (verdict == TQ_REJECT &&
        note_settling(worker, tq_reject(worker->consumer, message, "rejected by a listener's handler")) ==
            TQ_INVALID)
        verdict = TQ_REQUEUE;
    if (verdict != TQ_REJECT)
        note_settling(worker, tq_requeue(worker->consumer, message));
    tq_message_free(message);
    if (verdict != TQ_REJECT)
        pause_after_failure(worker);
}

/* Takes the message over. One that failed before may fail again, and must not take others with it until
 * they are all dead-lettered. */
static tq_status handle(struct listener_worker *worker, tq_message *message)
{
    tq_listener *listener = worker->listener;
    bool is_suspect = listener->own.transacted && tq_message_deliveries(message) > 0;
    bool is_from_other_group =
        worker->in_transaction && worker->batch[0]->connection_index != message->connection_index;
    if (is_suspect || is_from_other_group)
        finish_batch(worker);
    if (listener->own.transacted && !worker->in_transaction) {
        tq_status status = tq_begin(worker->client);
        if (status != TQ_OK) {
            tq_message_free(message);
            return status;
        }
        worker->in_transaction = true;
        client_tie_transaction(worker->client, message);
    }
    tq_verdict verdict = listener->handler(listener->arg, worker->client, message);
    if (verdict != TQ_ACK) {
        turn_down(worker, message, verdict);
        return TQ_OK;
    }
    worker->batch[worker->batch_count++] = message;
    if (is_suspect || worker->batch_count == listener->own.batch)
        finish_batch(worker);
    return TQ_OK;
}

/* Returns TQ_OK at a stop. */
static tq_status serve(struct listener_worker *worker)
{
    tq_status status = TQ_OK;
    while (status == TQ_OK && !worker->listener->stopping) {
        tq_message *message;
        status = tq_receive(worker->consumer, worker->batch_count > 0 ? 0 : STOP_CHECK_MS, &message);
        if (status == TQ_OK) {
            status = handle(worker, message);
        } else if (status == TQ_TIMEOUT) {
            finish_batch(worker);
            status = TQ_OK;
        } else if (status == TQ_INTERRUPTED) {
            /* The subscription has begun anew. To open another would lose what that one has collected. */
            struct outcome gap = status_keep(status);
            tell_trouble(worker, &gap);
            status = TQ_OK;
        }
    }
    struct outcome outcome = status_keep(status);
    finish_batch(worker);
    return status_report(&outcome);
}

void *listener_worker_run(void *arg)
{
    struct listener_worker *worker = arg;
    tq_listener *listener = worker->listener;
    current_listener = listener;
    pthread_mutex_lock(&listener->lock); /* until all workers have threads */
    pthread_mutex_unlock(&listener->lock);
    while (!listener->stopping) {
        tq_status status = worker->client != NULL ? TQ_OK : listener_worker_open(worker);
        struct outcome outcome = status_keep(status == TQ_OK ? serve(worker) : status);
        if (outcome.status != TQ_OK && !listener->stopping)
            tell_trouble(worker, &outcome);
        listener_worker_close(worker);
        pause_after_failure(worker);
    }
    listener_worker_close(worker);
    pthread_mutex_lock(&listener->lock);
    listener->running_count--;
    pthread_cond_broadcast(&listener->changed);
    pthread_mutex_unlock(&listener->lock);
    return NULL;
}
