/* Consumers. A delivered message is in turn `buffered`, `held` by the application, and settling in the
 * outbox. All functions need the client's lock. */
#pragma once

#include "client/library/consumer_options.h"
#include "client/library/held.h"
#include "common/bytes.h"
#include "common/list.h"
#include "proto/limits.h"

#include <pthread.h>

struct tq_consumer {
    tq_client *client;
    uint32_t subscription;
    Native__Kind kind;
    char name[DESTINATION_NAME_MAX + 1];
    struct tq_consumer_options options;
    bool subscribed;        /* so it is renewed on each new connection */
    bool resuming;          /* it waits for the answer to that */
    bool browsed;           /* the broker has sent a browser all that there is */
    struct outcome failure; /* a new master has turned it down, or its browse was cut */
    pthread_cond_t arrived; /* tq_receive may have something to return */
    struct list buffered;   /* bounded by the prefetch */
    struct held held;       /* with `settling_count`, at most PREFETCH_MAX */
    size_t settling_count;
};

tq_consumer *consumer_find(const tq_client *client, uint32_t subscription);

/* Its Subscribe, without `held`. */
Native__Subscribe consumer_subscribe_header(tq_consumer *consumer);

void consumer_drop_buffered(tq_consumer *consumer);

/* That many of its messages have left the outbox. */
void consumer_on_settled(tq_consumer *consumer, size_t count);

int consumers_on_deliver(tq_client *client, const Native__Deliver *deliver, struct bytes payload,
                         struct error *err);

int consumers_on_browsed(tq_client *client, const Native__Browsed *browsed, struct error *err);

/* In settle.c. Lets the broker show a browser as many more messages as the application has had. */
tq_status consumer_renew_browse(tq_consumer *consumer);

/* Across connections, in resume.c. */

void consumers_on_lost(tq_client *client);
void consumers_on_failed(tq_client *client);

/* Queues each consumer's Subscribe, which claims the messages that the application has had, and sets
 * `resuming_count`. */
int consumers_resume(tq_client *client, struct error *err);

/* Forgets the messages that could not be claimed. */
int consumers_on_resumed(tq_client *client, const Native__Subscribed *subscribed, struct error *err);
