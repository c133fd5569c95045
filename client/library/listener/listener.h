/* A listener and its workers. They use clients as an application would. */
#pragma once

#include "client/library/base/options.h"
#include "client/library/consumer/options.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    LISTENER_WORKERS_MAX = 256,
    LISTENER_BATCH_MAX = 4096,
};

struct tq_listener_options {
    size_t workers;
    size_t batch;
    bool transacted;
    uint32_t longest_pause_ms;
    tq_trouble_fn *on_trouble;
};

/* Once its thread runs, all of it belongs to that, except that the listener's lock guards changes of
 * `client`. */
struct listener_worker {
    tq_listener *listener;
    pthread_t thread;
    bool has_thread;
    tq_client *client;
    tq_consumer *consumer;
    tq_message **batch; /* handled, and not yet acknowledged */
    size_t batch_count;
    uint64_t sequence; /* the number of the client's latest send that has been flushed */
    bool in_transaction;
    int64_t pause_ms;     /* after the next failure */
    struct outcome doubt; /* the first failure to settle since the stop began */
};

struct tq_listener {
    /* These never change. */
    struct tq_options options;
    struct tq_consumer_options consumer_options;
    struct tq_listener_options own;
    char *destination;
    tq_handler_fn *handler;
    void *arg;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool stopping; /* changed under the lock, and read without */
    bool abandoned;       /* no new client may be started */
    size_t running_count;
    struct listener_worker workers[];
};

/* Gives the worker a client and a consumer. Whatever the result, listener_worker_close frees what it got. */
tq_status listener_worker_open(struct listener_worker *worker);
void listener_worker_close(struct listener_worker *worker);

/* The thread of an open worker, until the listener stops. It closes the worker. */
void *listener_worker_run(void *arg);

/* The listener that this thread works for, or NULL. */
const tq_listener *listener_of_this_thread(void);
