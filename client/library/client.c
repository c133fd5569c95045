/* Opening, flushing and closing a client, and how threads wait on one. */
#include "client/library/client.h"

#include <stdlib.h>

void client_lock(tq_client *client)
{
    pthread_mutex_lock(&client->lock);
}

/* Signalling afterwards spares the woken threads a second wait, for the lock. */
void client_unlock(tq_client *client)
{
    bool has_news = client->has_news;
    client->has_news = false;
    pthread_mutex_unlock(&client->lock);
    if (has_news)
        pthread_cond_broadcast(&client->changed);
}

tq_status client_may_wait(const tq_client *client)
{
    if (pthread_equal(pthread_self(), client->session.thread))
        return status_set(TQ_INVALID, "this call would wait, which a callback must not");
    return TQ_OK;
}

void client_wait(tq_client *client)
{
    if (client->has_news) {
        /* This thread made the news, so it may be just what it is about to wait for. */
        client->has_news = false;
        pthread_cond_broadcast(&client->changed);
        return;
    }
    pthread_cond_wait(&client->changed, &client->lock);
}

tq_status client_await(tq_client *client, struct waiter *waiter)
{
    session_push(client, true);
    while (!waiter->done)
        client_wait(client);
    return status_report(&waiter->outcome);
}

void client_drain(tq_client *client, uint64_t number)
{
    struct list *pending = &client->outbox.pending;
    session_hurry(client);
    while (!list_is_empty(pending) && request_of(pending->next)->number <= number) {
        session_push(client, true);
        client_wait(client);
    }
}

static void client_free(tq_client *client)
{
    pool_close(client->send_pool);
    pool_close(client->delivery_pool);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    explicit_bzero(client->options.password, sizeof client->options.password);
    free(client);
}

tq_status client_start(const tq_options *options, tq_client **started)
{
    *started = NULL;
    tq_client *client = calloc(1, sizeof *client);
    if (client == NULL)
        return status_no_memory();
    client->options = options != NULL ? *options : default_options;
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->changed, NULL);
    outbox_init(&client->outbox);
    client->send_pool = pool_new();
    client->delivery_pool = pool_new();

    client_lock(client);
    bool has_pools = client->send_pool != NULL && client->delivery_pool != NULL;
    tq_status status = has_pools ? session_start(client) : (tq_status)status_no_memory();
    client_unlock(client);
    if (status == TQ_OK)
        *started = client;
    else
        client_free(client);
    return status;
}

tq_status client_wait_for_welcome(tq_client *client)
{
    client_lock(client);
    while (client->session.welcomes == 0 && client->state != CLIENT_FAILED)
        client_wait(client);
    tq_status status = status_report(&client->failure);
    client_unlock(client);
    return status;
}

tq_status tq_client_open(const tq_options *options, tq_client **opened)
{
    tq_status status = client_start(options, opened);
    if (status != TQ_OK)
        return status;
    status = client_wait_for_welcome(*opened);
    if (status != TQ_OK) {
        session_stop(*opened);
        client_free(*opened);
        *opened = NULL;
    }
    return status;
}

static void flush(tq_client *client, struct outcome *outcome)
{
    struct outbox *outbox = &client->outbox;
    client_lock(client);
    client_drain(client, outbox->last_number);
    uint64_t due = outbox->callbacks_due;
    while (outbox->callbacks_run < due)
        client_wait(client);
    outcome->status = outbox->unreported.status;
    if (outcome->status != TQ_OK) {
        outcome->cause = outbox->unreported.cause;
        outbox->unreported.status = TQ_OK;
        outbox->refusal_told = outbox->refused;
    }
    client_unlock(client);
}

tq_status tq_flush(tq_client *client)
{
    struct outcome outcome;
    tq_status status = client_may_wait(client);
    if (status != TQ_OK)
        return status;
    flush(client, &outcome);
    return status_report(&outcome);
}

tq_status tq_client_close(tq_client *client)
{
    struct outcome outcome;
    tq_status status = client == NULL ? TQ_OK : client_may_wait(client);
    if (client == NULL || status != TQ_OK)
        return status;
    client_lock(client);
    client->session.closing = true;
    bool in_transaction = client->transaction.open;
    client_unlock(client);
    if (in_transaction)
        tq_rollback(client);
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        tq_consumer_close(client->consumers[i]);
    flush(client, &outcome);
    session_stop(client);
    client_free(client);
    return status_report(&outcome);
}

size_t tq_client_max_message_size(tq_client *client)
{
    client_lock(client);
    size_t size = client->max_message_size;
    client_unlock(client);
    return size;
}

uint64_t tq_client_connected_ms(tq_client *client)
{
    client_lock(client);
    uint64_t connected_ms = client->session.connected_ms;
    client_unlock(client);
    return connected_ms;
}
