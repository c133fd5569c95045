#include "client/library/connection/pool.h"

#include "common/clock.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    GOODBYE_WAIT_MS = 250
};

tq_status connection_pool_open(struct connection_pool *pool, const struct tq_options *options)
{
    struct error err;
    pool->options = *options;
    pool->now_ms = clock_ms();
    pthread_mutex_init(&pool->monitor.lock, NULL);
    pthread_cond_init(&pool->monitor.changed, NULL);
    list_init(&pool->outcomes.finished);
    pool->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->wake < 0)
        return status_no_thread();
    pool->send_memory = pool_new();
    pool->delivery_memory = pool_new();
    if (pool->send_memory == NULL || pool->delivery_memory == NULL)
        return status_no_memory();
    struct tls_files files = {options->tls_cert, options->tls_key, options->tls_ca};
    int rc = options->uses_tls ? tls_context_for_dialing(&pool->trust, &files, &err) : 0;
    if (rc != 0)
        return status_set(rc == ERR_INVALID ? TQ_INVALID : TQ_FAILED, "%s", err.text);
    pool->only = connection_open(pool, options->group);
    return pool->only != NULL ? TQ_OK : TQ_NO_MEMORY;
}

void connection_pool_close(struct connection_pool *pool)
{
    uint64_t deadline_ms = clock_ms() + GOODBYE_WAIT_MS;
    for (size_t i = 0; i < pool->count; i++)
        connection_say_goodbye(pool->at[i]);
    for (size_t i = 0; i < pool->count; i++)
        connection_close(pool->at[i], deadline_ms);
    if (pool->wake >= 0)
        close(pool->wake);
    tls_context_free(pool->trust);
    pool_close(pool->send_memory);
    pool_close(pool->delivery_memory);
    pthread_cond_destroy(&pool->monitor.changed);
    pthread_mutex_destroy(&pool->monitor.lock);
    explicit_bzero(pool->options.password, sizeof pool->options.password);
}

void connection_pool_wake(struct connection_pool *pool)
{
    eventfd_write(pool->wake, 1);
}

void connection_pool_note_change(struct connection_pool *pool)
{
    pool->monitor.has_news = pool->must_review_consumers = true;
}

tq_status connection_pool_flush(struct connection_pool *pool, bool only_sends)
{
    struct outcomes *outcomes = &pool->outcomes;
    uint64_t number = outcomes->last_number;
    for (size_t i = 1; i < pool->count; i++)
        connection_hurry(pool->at[i]);
    for (size_t i = 0; i < pool->count; i++)
        connection_await_through(
            pool->at[i], only_sends ? MINIMUM(number, pool->at[i]->requests.last_send_number) : number);
    uint64_t due = outcomes->callbacks_due;
    while (outcomes->callbacks_run < due)
        monitor_wait(&pool->monitor);
    tq_status status = status_report(&outcomes->unreported);
    outcomes->unreported.status = TQ_OK;
    for (size_t i = 0; status != TQ_OK && i < pool->count; i++)
        pool->at[i]->requests.refusal_told = pool->at[i]->requests.refused;
    return status;
}

void connection_pool_give_up(struct connection_pool *pool, const struct outcome *failure)
{
    if (!connection_pool_is_running(pool))
        return;
    pool->failure = *failure;
    for (size_t i = 0; i < pool->count; i++)
        connection_give_up(pool->at[i], &pool->failure);
}

void connection_pool_give_up_if_all_are_out(struct connection_pool *pool)
{
    const struct outcome *failure = NULL;
    for (size_t i = 0; i < pool->count; i++) {
        if (pool->at[i]->outage.status == TQ_OK)
            return;
        if (failure == NULL || !connection_is_removed(pool->at[i]))
            failure = &pool->at[i]->outage;
    }
    if (failure != NULL)
        connection_pool_give_up(pool, failure);
}

static void count_connected_time(struct connection_pool *pool)
{
    uint64_t gain_ms = 0; /* by the first connection that is served, since each sees the same time pass */
    bool has_served = false;
    bool is_whole = true;
    for (size_t i = 0; i < pool->count; i++) {
        struct connection *connection = pool->at[i];
        bool is_served = connection_is_served(connection);
        if (is_served && !has_served)
            gain_ms = connection->connected_ms;
        has_served |= is_served;
        is_whole &= is_served || connection->subscription_count == 0 || connection->outage.status != TQ_OK;
        connection->connected_ms = 0;
    }
    if (is_whole)
        pool->connected_ms += gain_ms;
}

void connection_pool_step(struct connection_pool *pool)
{
    bool has_written = false;
    for (size_t i = 0; i < pool->count && connection_pool_is_running(pool); i++)
        has_written |= connection_step(pool->at[i]);
    pool->is_alert = has_written;
    count_connected_time(pool);
}

void connection_pool_run_callbacks(struct connection_pool *pool)
{
    struct outcomes *outcomes = &pool->outcomes;
    while (!list_is_empty(&outcomes->finished)) {
        struct list due;
        uint64_t due_count = outcomes->callbacks_due;
        list_init(&due);
        list_splice(&due, &outcomes->finished);
        pthread_mutex_unlock(&pool->monitor.lock);
        LIST_FOR_EACH (node, &due) {
            struct request *request = request_of(node);
            tq_status status = request->send.status;
            if (status != TQ_OK)
                status_format("%s",
                              request->send.cause != NULL ? request->send.cause : tq_status_text(status));
            request->send.on_outcome(request->send.arg, status);
            free(request->send.cause);
            pool_give(request);
        }
        monitor_lock(&pool->monitor);
        outcomes->callbacks_run = due_count;
        pool->monitor.has_news = true;
    }
}
