/* A client joins the parts below it. Its functions take the lock, and pass the call on. */
#include "client/library/client.h"

#include "client/library/io_thread.h"
#include "client/library/message/message.h"
#include "client/library/routing/producer.h"

#include <stdlib.h>

struct tq_client {
    struct connection_pool pool;
    struct balancer balancer;
    struct consumers consumers;
    struct io_thread io_thread;
};

static struct connection_pool *lock(tq_client *client)
{
    monitor_lock(&client->pool.monitor);
    return &client->pool;
}

/* Passes the status on. */
static tq_status unlock(tq_client *client, tq_status status)
{
    monitor_unlock(&client->pool.monitor);
    return status;
}

static void client_free(tq_client *client)
{
    io_thread_stop(&client->io_thread);
    balancer_release(&client->balancer);
    connection_pool_close(&client->pool);
    free(client);
}

tq_status client_start(const tq_options *options, tq_client **started)
{
    *started = NULL;
    tq_client *client = calloc(1, sizeof *client);
    if (client == NULL)
        return status_no_memory();
    tq_status status = connection_pool_open(&client->pool, options != NULL ? options : &default_options);
    balancer_init(&client->balancer, &client->pool);
    consumers_init(&client->consumers, &client->balancer);
    if (status == TQ_OK)
        status = io_thread_start(&client->io_thread, &client->consumers);
    if (status == TQ_OK)
        *started = client;
    else
        client_free(client);
    return status;
}

tq_status client_wait_for_welcome(tq_client *client)
{
    struct connection_pool *pool = lock(client);
    while (!pool->is_welcomed && connection_pool_is_running(pool))
        monitor_wait(&pool->monitor);
    return unlock(client, status_report(&pool->failure));
}

tq_status tq_client_open(const tq_options *options, tq_client **opened)
{
    tq_status status = client_start(options, opened);
    if (status != TQ_OK)
        return status;
    status = client_wait_for_welcome(*opened);
    if (status != TQ_OK) {
        client_free(*opened);
        *opened = NULL;
    }
    return status;
}

void client_abandon(tq_client *client)
{
    io_thread_abandon(&client->io_thread);
}

static tq_status flush(tq_client *client, bool only_sends)
{
    tq_status status = monitor_may_wait(&client->pool.monitor);
    return status != TQ_OK ? status : unlock(client, connection_pool_flush(lock(client), only_sends));
}

tq_status tq_flush(tq_client *client)
{
    return flush(client, false);
}

tq_status client_flush_sends(tq_client *client)
{
    return flush(client, true);
}

tq_status tq_client_close(tq_client *client)
{
    tq_status status = client == NULL ? TQ_OK : monitor_may_wait(&client->pool.monitor);
    if (client == NULL || status != TQ_OK)
        return status;
    struct connection_pool *pool = lock(client);
    pool->is_closing = true;
    if (pool->transaction.open)
        transaction_end(pool, false);
    unlock(client, TQ_OK);
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        tq_consumer_close(client->consumers.at[i]);
    status = tq_flush(client);
    client_free(client);
    return status;
}

size_t tq_client_max_message_size(tq_client *client)
{
    size_t size = lock(client)->max_message_size;
    unlock(client, TQ_OK);
    return size;
}

uint64_t tq_client_connected_ms(tq_client *client)
{
    uint64_t connected_ms = lock(client)->connected_ms;
    unlock(client, TQ_OK);
    return connected_ms;
}

uint64_t client_last_send(tq_client *client)
{
    uint64_t number = lock(client)->outcomes.last_send_number;
    unlock(client, TQ_OK);
    return number;
}

tq_status tq_send(tq_client *client, const char *destination, const tq_message *message)
{
    return producer_send(&client->balancer, destination, message, NULL, NULL, true);
}

tq_status tq_send_async(tq_client *client, const char *destination, const tq_message *message,
                        tq_outcome_fn *on_outcome, void *arg)
{
    return producer_send(&client->balancer, destination, message, on_outcome, arg, false);
}

tq_status tq_begin(tq_client *client)
{
    return unlock(client, transaction_begin(lock(client)));
}

void client_tie_transaction(tq_client *client, const tq_message *message)
{
    unlock(client, transaction_join(lock(client)->at[message->connection_index]));
}

tq_status tq_commit(tq_client *client)
{
    return unlock(client, transaction_end(lock(client), true));
}

tq_status tq_rollback(tq_client *client)
{
    return unlock(client, transaction_end(lock(client), false));
}

tq_status tq_consumer_open(tq_client *client, const char *destination, const tq_consumer_options *options,
                           tq_consumer **opened)
{
    lock(client);
    return unlock(client, consumers_open(&client->consumers, destination, options, opened));
}

tq_status tq_unsubscribe(tq_client *client, const char *name, const char *client_id)
{
    lock(client);
    return unlock(client, consumers_unsubscribe(&client->consumers, name, client_id));
}
