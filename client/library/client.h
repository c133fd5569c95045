/* A client's state. One lock guards all of it, and that of its consumers, unless a field says otherwise. */
#pragma once

#include "client/library/outbox.h"
#include "client/library/search.h"
#include "client/library/session.h"
#include "client/library/transaction.h"
#include "proto/limits.h"

#include <pthread.h>

enum client_state {
    CLIENT_SEARCHING,
    CLIENT_RESUMING, /* welcomed; requests wait until the consumers have their messages back */
    CLIENT_READY,
    CLIENT_FAILED, /* for good */
};

struct tq_client {
    struct tq_options options;  /* never changes */
    struct pool *send_pool;     /* likewise */
    struct pool *delivery_pool; /* likewise */
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a request has ended, or the state has changed */
    bool has_news;          /* `changed` is to be signalled when the lock is released */
    enum client_state state;
    struct outcome failure; /* why it has failed */
    struct wire wire;       /* to the master; its reading side belongs to the client's thread */
    size_t max_message_size;
    struct session session;
    struct outbox outbox;
    struct transaction transaction;
    tq_consumer *consumers[SUBSCRIPTIONS_MAX]; /* by subscription, modulo their number */
    uint32_t last_subscription;
    size_t resuming_count; /* of consumers that wait for their Subscribed */
};

/* The halves of tq_client_open. Whatever the second returns, the client is left for tq_client_close. */
tq_status client_start(const tq_options *options, tq_client **started);
tq_status client_wait_for_welcome(tq_client *client);

void client_lock(tq_client *client);
void client_unlock(tq_client *client);

/* TQ_INVALID on the client's own thread, where waiting would never end. */
tq_status client_may_wait(const tq_client *client);

/* Releases the lock until `changed` is signalled. Call session_push first. */
void client_wait(tq_client *client);

/* Writes the outbox, and waits for the outcome of the waiter's request. */
tq_status client_await(tq_client *client, struct waiter *waiter);

/* Waits until all requests up to this number have their outcomes. */
void client_drain(tq_client *client, uint64_t number);
