#include "client/library/io_thread.h"

#include "common/clock.h"
#include "common/spawn.h"

#include <errno.h>
#include <sys/eventfd.h>

enum {
    ALERT_MS = 1,
    CLOCK_STEP_MAX_MS = 500,
    IDLE_MS = 250, /* then the client keeps no spare memory */
};

static bool gather_sockets(struct io_thread *thread, const struct connection_pool *pool, uint64_t *timeout_ms)
{
    thread->polled.count = 0;
    bool fits = socket_set_add(&thread->polled, &thread->consumers->balancer->watch.socket);
    for (size_t i = 0; i < pool->count; i++) {
        struct connection *connection = pool->at[i];
        fits &= socket_set_add(&thread->polled, &connection->socket);
        fits &= search_add_sockets(&connection->search, &thread->polled);
        if (!connection_is_connected(connection) && !connection_is_removed(connection))
            *timeout_ms = MINIMUM(*timeout_ms, connection_retry_pause_ms(connection));
    }
    return fits;
}

/* Releases the lock to wait, and to read the masters' sockets. */
static void wait_and_read(struct io_thread *thread, struct connection_pool *pool)
{
    uint64_t timeout_ms = pool->is_alert ? ALERT_MS : CONNECTION_TICK_MS;
    size_t count = pool->count;
    if (!gather_sockets(thread, pool, &timeout_ms)) {
        connection_pool_give_up(pool, &(struct outcome){TQ_NO_MEMORY, {"out of memory"}});
        return;
    }
    monitor_unlock(&pool->monitor);
    if (socket_set_poll(&thread->polled, pool->wake, (int)timeout_ms))
        eventfd_read(pool->wake, &(eventfd_t){0});
    for (size_t i = 0; i < count; i++)
        pool->at[i]->read_rc = frame_socket_read(&pool->at[i]->socket, &pool->at[i]->read_error);
    monitor_lock(&pool->monitor);
    uint64_t real_ms = clock_ms();
    pool->now_ms += MINIMUM(real_ms - thread->real_ms, (uint64_t)CLOCK_STEP_MAX_MS);
    thread->real_ms = real_ms;
}

static void step(struct io_thread *thread, struct connection_pool *pool)
{
    connection_pool_step(pool);
    if (pool->is_alert) {
        thread->busy_ms = pool->now_ms;
    } else if (pool->now_ms - thread->busy_ms >= IDLE_MS) {
        thread->busy_ms = pool->now_ms;
        pool_trim(pool->send_memory);
        pool_trim(pool->delivery_memory);
    }
    balancer_step(thread->consumers->balancer);
    connection_pool_give_up_if_all_are_out(pool);
    if (thread->is_abandoned)
        connection_pool_give_up(pool, &(struct outcome){TQ_UNAVAILABLE, {"the time to stop has run out"}});
    if (pool->must_review_consumers)
        consumers_review(thread->consumers);
}

static void *run(void *arg)
{
    struct io_thread *thread = arg;
    struct connection_pool *pool = thread->consumers->pool;
    monitor_lock(&pool->monitor);
    step(thread, pool);
    while (!thread->is_stopping && connection_pool_is_running(pool)) {
        wait_and_read(thread, pool);
        step(thread, pool);
        connection_pool_run_callbacks(pool);
    }
    frame_socket_close(&thread->consumers->balancer->watch.socket);
    monitor_unlock(&pool->monitor);
    return NULL;
}

tq_status io_thread_start(struct io_thread *thread, struct consumers *consumers)
{
    struct monitor *monitor = &consumers->pool->monitor;
    struct error err;
    *thread = (struct io_thread){consumers, .real_ms = consumers->pool->now_ms};
    monitor_lock(monitor);
    int number = spawn_thread(&monitor->io_thread, run, thread);
    monitor_unlock(monitor);
    if (number == 0)
        return TQ_OK;
    thread->consumers = NULL;
    errno = number;
    error_from_errno(&err, "cannot start the client's thread");
    return status_set(TQ_NO_MEMORY, "%s", err.text);
}

static void tell(struct io_thread *thread, bool *flag)
{
    struct connection_pool *pool = thread->consumers->pool;
    monitor_lock(&pool->monitor);
    *flag = true;
    monitor_unlock(&pool->monitor);
    connection_pool_wake(pool);
}

void io_thread_abandon(struct io_thread *thread)
{
    tell(thread, &thread->is_abandoned);
}

void io_thread_stop(struct io_thread *thread)
{
    if (thread->consumers == NULL)
        return;
    tell(thread, &thread->is_stopping);
    pthread_join(thread->consumers->pool->monitor.io_thread, NULL);
    socket_set_release(&thread->polled);
}
