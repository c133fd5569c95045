/* A client joins the parts below it. Its own thread reads every socket, steps those parts, and runs the
 * callbacks. Its functions take the lock, and pass the call on. */
#include "client/library/client.h"

#include "client/library/consumer/consumer.h"
#include "client/library/message/message.h"
#include "common/clock.h"
#include "common/spawn.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    ALERT_MS = 1,
    CLOCK_STEP_MAX_MS = 500,
    IDLE_MS = 250, /* then the client keeps no spare memory */
};

struct tq_client {
    struct connection_pool pool;
    struct balancer balancer;
    struct consumers consumers;
    bool has_thread;
    bool is_stopping;
    bool is_abandoned; /* the thread is to give up at once */

    /* These belong to the thread. */
    uint64_t real_ms; /* when it last set the pool's clock */
    uint64_t busy_ms; /* when anything was last written */
    struct socket_set polled;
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

static bool gather_sockets(tq_client *client, const struct connection_pool *pool, uint64_t *timeout_ms)
{
    client->polled.count = 0;
    bool fits = socket_set_add(&client->polled, &client->balancer.watch.socket);
    for (size_t i = 0; i < pool->count; i++) {
        struct connection *connection = pool->at[i];
        fits &= socket_set_add(&client->polled, &connection->socket);
        fits &= search_add_sockets(&connection->search, &client->polled);
        if (!connection_is_connected(connection) && !connection_is_removed(connection))
            *timeout_ms = MINIMUM(*timeout_ms, connection_retry_pause_ms(connection));
    }
    return fits;
}

/* Releases the lock to wait, and to read the masters' sockets. */
static void wait_and_read(tq_client *client, struct connection_pool *pool)
{
    uint64_t timeout_ms = pool->is_alert ? ALERT_MS : CONNECTION_TICK_MS;
    size_t count = pool->count;
    if (!gather_sockets(client, pool, &timeout_ms)) {
        connection_pool_give_up(pool, &(struct outcome){TQ_NO_MEMORY, {"out of memory"}});
        return;
    }
    monitor_unlock(&pool->monitor);
    if (socket_set_poll(&client->polled, pool->wake, (int)timeout_ms))
        eventfd_read(pool->wake, &(eventfd_t){0});
    for (size_t i = 0; i < count; i++)
        pool->at[i]->read_rc = frame_socket_read(&pool->at[i]->socket, &pool->at[i]->read_error);
    monitor_lock(&pool->monitor);
    uint64_t real_ms = clock_ms();
    pool->now_ms += MINIMUM(real_ms - client->real_ms, (uint64_t)CLOCK_STEP_MAX_MS);
    client->real_ms = real_ms;
}

static void step(tq_client *client, struct connection_pool *pool)
{
    connection_pool_step(pool);
    if (pool->is_alert) {
        client->busy_ms = pool->now_ms;
    } else if (pool->now_ms - client->busy_ms >= IDLE_MS) {
        client->busy_ms = pool->now_ms;
        pool_trim(pool->send_memory);
        pool_trim(pool->delivery_memory);
    }
    balancer_step(&client->balancer);
    connection_pool_give_up_if_all_are_out(pool);
    if (client->is_abandoned)
        connection_pool_give_up(pool, &(struct outcome){TQ_UNAVAILABLE, {"the time to stop has run out"}});
    if (pool->must_review_consumers)
        consumers_review(&client->consumers);
}

static void *run(void *arg)
{
    tq_client *client = arg;
    struct connection_pool *pool = &client->pool;
    monitor_lock(&pool->monitor);
    step(client, pool);
    while (!client->is_stopping && connection_pool_is_running(pool)) {
        wait_and_read(client, pool);
        step(client, pool);
        connection_pool_run_callbacks(pool);
    }
    frame_socket_close(&client->balancer.watch.socket);
    monitor_unlock(&pool->monitor);
    return NULL;
}

static void tell_thread(tq_client *client, bool *flag)
{
    lock(client);
    *flag = true;
    unlock(client, TQ_OK);
    connection_pool_wake(&client->pool);
}

/* When no request is pending. */
static void client_free(tq_client *client)
{
    if (client->has_thread) {
        tell_thread(client, &client->is_stopping);
        pthread_join(client->pool.monitor.io_thread, NULL);
    }
    socket_set_release(&client->polled);
    route_cache_release(&client->balancer.cache);
    connection_pool_close(&client->pool);
    free(client);
}

static tq_status start_thread(tq_client *client)
{
    struct connection_pool *pool = lock(client);
    client->real_ms = pool->now_ms;
    errno = spawn_thread(&pool->monitor.io_thread, run, client);
    client->has_thread = errno == 0;
    return unlock(client, client->has_thread ? TQ_OK : status_no_thread());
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
        status = start_thread(client);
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
    tell_thread(client, &client->is_abandoned);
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
