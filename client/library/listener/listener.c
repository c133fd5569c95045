/* Configuring, starting and stopping a listener. */
#include "client/library/listener/listener.h"

#include "client/library/client.h"
#include "client/library/message/destination.h"
#include "common/clock.h"
#include "common/spawn.h"

#include <stdlib.h>

enum {
    PREFETCH_LEAST = 32 /* small, so that the first worker does not take a short backlog for itself */
};

static const tq_listener_options defaults = {.workers = 1, .batch = 1, .longest_pause_ms = 5000};

tq_status tq_listener_options_new(tq_listener_options **options)
{
    *options = malloc(sizeof **options);
    if (*options == NULL)
        return status_no_memory();
    **options = defaults;
    return TQ_OK;
}

void tq_listener_options_free(tq_listener_options *options)
{
    free(options);
}

tq_status tq_listener_options_set_workers(tq_listener_options *options, size_t workers)
{
    if (workers == 0 || workers > LISTENER_WORKERS_MAX)
        return status_set(TQ_INVALID, "a listener has from 1 to %d workers", LISTENER_WORKERS_MAX);
    options->workers = workers;
    return TQ_OK;
}

tq_status tq_listener_options_set_batch(tq_listener_options *options, size_t messages)
{
    if (messages == 0 || messages > LISTENER_BATCH_MAX)
        return status_set(TQ_INVALID, "a batch has from 1 to %d messages", LISTENER_BATCH_MAX);
    options->batch = messages;
    return TQ_OK;
}

void tq_listener_options_set_transacted(tq_listener_options *options, bool transacted)
{
    options->transacted = transacted;
}

void tq_listener_options_set_longest_pause_ms(tq_listener_options *options, uint32_t pause_ms)
{
    options->longest_pause_ms = pause_ms;
}

void tq_listener_options_set_on_trouble(tq_listener_options *options, tq_trouble_fn *on_trouble)
{
    options->on_trouble = on_trouble;
}

static void listener_free(tq_listener *listener)
{
    for (size_t i = 0; i < listener->own.workers; i++) {
        listener_worker_close(&listener->workers[i]);
        free((void *)listener->workers[i].batch);
    }
    pthread_cond_destroy(&listener->changed);
    pthread_mutex_destroy(&listener->lock);
    free(listener->consumer_options.selector);
    free(listener->destination);
    free(listener);
}

static tq_listener *listener_new(const char *destination, const tq_consumer_options *consumer_options,
                                 const tq_listener_options *own)
{
    tq_listener *listener = calloc(1, sizeof *listener + own->workers * sizeof *listener->workers);
    if (listener == NULL)
        return NULL;
    listener->own = *own;
    pthread_mutex_init(&listener->lock, NULL);
    pthread_cond_init(&listener->changed, NULL);
    listener->destination = strdup(destination);
    bool is_whole = listener->destination != NULL &&
                    consumer_options_copy(&listener->consumer_options, consumer_options) == TQ_OK;
    if (!listener->consumer_options.has_prefetch)
        listener->consumer_options.prefetch = (uint32_t)MAXIMUM(2 * own->batch, (size_t)PREFETCH_LEAST);
    for (size_t i = 0; i < own->workers; i++) {
        struct listener_worker *worker = &listener->workers[i];
        worker->listener = listener;
        worker->batch = (tq_message **)calloc(own->batch, sizeof(tq_message *));
        is_whole = is_whole && worker->batch != NULL;
    }
    if (is_whole)
        return listener;
    listener_free(listener);
    return NULL;
}

static tq_status check_fit(const char *text, const tq_consumer_options *consumer_options,
                           const tq_listener_options *own)
{
    struct destination destination;
    tq_status status = destination_parse(&destination, text);
    if (status != TQ_OK)
        return status;
    if (destination.kind == NATIVE__KIND__TOPIC && own->workers > 1)
        return status_set(TQ_INVALID,
                          "a topic's listener has one worker, since each would get every message");
    bool has_group = consumer_options != NULL && consumer_options->durable.name[0] != '\0';
    if (destination.kind == NATIVE__KIND__STREAM && (!has_group || own->transacted))
        return status_set(TQ_INVALID, "a stream's listener needs a consumer group, and cannot be transacted");
    if (consumer_options != NULL && consumer_options->browse)
        return status_set(TQ_INVALID, "a listener cannot browse");
    return TQ_OK;
}

/* The lock holds the threads back until all are there. */
static tq_status start_threads(tq_listener *listener)
{
    pthread_mutex_lock(&listener->lock);
    for (size_t i = 0; i < listener->own.workers && !listener->stopping; i++) {
        struct listener_worker *worker = &listener->workers[i];
        worker->has_thread = spawn_thread(&worker->thread, listener_worker_run, worker) == 0;
        listener->running_count += worker->has_thread;
        listener->stopping = !worker->has_thread;
    }
    bool has_failed = listener->stopping;
    pthread_mutex_unlock(&listener->lock);
    return has_failed ? status_set(TQ_NO_MEMORY, "cannot start a worker's thread") : TQ_OK;
}

tq_status tq_listener_start(const tq_options *options, const char *destination,
                            const tq_consumer_options *consumer_options,
                            const tq_listener_options *listener_options, tq_handler_fn *handler, void *arg,
                            tq_listener **started)
{
    const tq_listener_options *own = listener_options != NULL ? listener_options : &defaults;
    *started = NULL;
    tq_status status = check_fit(destination, consumer_options, own);
    if (status != TQ_OK)
        return status;
    tq_listener *listener = listener_new(destination, consumer_options, own);
    if (listener == NULL)
        return status_no_memory();
    listener->options = options != NULL ? *options : default_options;
    listener->handler = handler;
    listener->arg = arg;
    for (size_t i = 0; i < own->workers && status == TQ_OK; i++)
        status = listener_worker_open(&listener->workers[i]);
    if (status == TQ_OK)
        status = start_threads(listener);
    if (status == TQ_OK) {
        *started = listener;
        return TQ_OK;
    }
    struct outcome failure = status_keep(status);
    tq_listener_stop(listener, TQ_FOREVER);
    return status_report(&failure);
}

static void wait_for_workers(tq_listener *listener, int64_t timeout_ms)
{
    struct timespec deadline = clock_after(timeout_ms);
    pthread_mutex_lock(&listener->lock);
    listener->stopping = true;
    pthread_cond_broadcast(&listener->changed);
    for (int rc = 0; rc == 0 && listener->running_count > 0;)
        rc = pthread_cond_clockwait(&listener->changed, &listener->lock, CLOCK_MONOTONIC, &deadline);
    listener->abandoned = true;
    for (size_t i = 0; i < listener->own.workers; i++)
        if (listener->workers[i].has_thread && listener->workers[i].client != NULL)
            client_abandon(listener->workers[i].client);
    pthread_mutex_unlock(&listener->lock);
}

tq_status tq_listener_stop(tq_listener *listener, int64_t timeout_ms)
{
    struct outcome doubt = {TQ_OK, {""}};
    if (listener == NULL)
        return TQ_OK;
    if (timeout_ms < TQ_FOREVER)
        return status_set(TQ_INVALID, "the time-out must be 0 or more, or TQ_FOREVER");
    if (listener_of_this_thread() == listener)
        return status_set(TQ_INVALID, "a listener cannot be stopped from its own callbacks");
    wait_for_workers(listener, timeout_ms);
    for (size_t i = 0; i < listener->own.workers; i++) {
        struct listener_worker *worker = &listener->workers[i];
        if (worker->has_thread)
            pthread_join(worker->thread, NULL);
        if (doubt.status == TQ_OK)
            doubt = worker->doubt;
    }
    listener_free(listener);
    return status_report(&doubt);
}
