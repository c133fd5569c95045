/* A client's one lock, and how threads wait under it. */
#pragma once

#include "client/library/base/status.h"

#include <pthread.h>

struct monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a request has ended, or a connection or a route has changed */
    bool has_news;          /* `changed` is to be signalled when the lock is released */
    pthread_t io_thread;    /* which runs the callbacks */
};

static inline void monitor_lock(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
}

/* Signalling afterwards spares the woken threads a second wait, for the lock. */
static inline void monitor_unlock(struct monitor *monitor)
{
    bool has_news = monitor->has_news;
    monitor->has_news = false;
    pthread_mutex_unlock(&monitor->lock);
    if (has_news)
        pthread_cond_broadcast(&monitor->changed);
}

/* TQ_INVALID on the I/O thread, where waiting would never end. */
static inline tq_status monitor_may_wait(const struct monitor *monitor)
{
    if (pthread_equal(pthread_self(), monitor->io_thread))
        return status_set(TQ_INVALID, "this call would wait, which a callback must not");
    return TQ_OK;
}

/* Releases the lock until `changed` is signalled. Call connection_push first. */
static inline void monitor_wait(struct monitor *monitor)
{
    if (monitor->has_news) {
        /* This thread made the news, so it may be just what it is about to wait for. */
        monitor->has_news = false;
        pthread_cond_broadcast(&monitor->changed);
        return;
    }
    pthread_cond_wait(&monitor->changed, &monitor->lock);
}
