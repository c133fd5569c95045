/* Consumers. Each has a feed from every group that it reads. A delivered message is in turn `buffered`,
 * `held` by the application, and settling in the outbox. All functions need the client's lock. */
#pragma once

#include "client/library/consumer_options.h"
#include "client/library/held.h"
#include "client/library/lane.h"
#include "proto/limits.h"

#include <pthread.h>

/* A subscription in one group. It stays until its consumer is closed. */
struct feed {
    tq_consumer *consumer;
    struct lane *lane;
    bool is_wanted;  /* it is subscribed, or is to be as soon as its lane is ready */
    bool is_asking;  /* its Subscribe is in the outbox */
    bool subscribed; /* so it is renewed on each new connection */
    bool resuming;   /* it waits for the answer to that */
    bool browsed;    /* the broker has sent a browser all that there is */
    bool may_create; /* the destination, which no group is known to hold */
    bool said_must_exist;
    bool lacks_consumer_group; /* its broker has said so */
    bool is_latecomer;         /* the consumer was open before it */
    uint64_t route_version; /* when it last asked; if the destination was missing, it waits for a newer one */
    struct list buffered;   /* bounded by the prefetch */
    struct held held;       /* with `settling_count`, at most PREFETCH_MAX */
    size_t settling_count;
};

struct tq_consumer {
    tq_client *client;
    uint32_t subscription; /* the same in every group */
    Native__Kind kind;
    char name[DESTINATION_NAME_MAX + 1];
    struct tq_consumer_options options;
    struct route *route; /* NULL until it is needed */
    struct feed **feeds; /* by the lane's index; some are NULL */
    size_t feed_slots;
    size_t turn; /* the slot that gave the last message */
    uint64_t last_receipt;
    bool is_open;
    bool is_anywhere; /* some group has accepted it */
    bool is_closing;
    bool has_gap;           /* a broker had given up its subscription, and tq_receive has yet to say so */
    struct outcome failure; /* a master has turned it down, all its groups are lost, or its browse was cut */
    pthread_cond_t arrived; /* tq_receive may have something to return */
};

/* Accepts a NULL consumer. */
static inline struct feed *consumer_feed(const tq_consumer *consumer, size_t lane_index)
{
    return consumer != NULL && lane_index < consumer->feed_slots ? consumer->feeds[lane_index] : NULL;
}

/* In feed.c. */

struct feed *feed_find(const struct lane *lane, uint32_t subscription);
void feed_free(struct feed *feed);

/* Its Subscribe, without `held`, which is about to be sent. */
Native__Subscribe feed_subscribe_header(struct feed *feed);
void feed_on_subscribed(struct feed *feed, const Native__Subscribed *answer);

/* Gives the consumer the feeds that the routes call for, and subscribes those whose lanes are ready. */
void consumer_review(tq_consumer *consumer);
void consumers_review(tq_client *client);

/* Fails if one of its groups has been out of reach for the time-out. It takes the lock itself. */
tq_status consumer_check_whole(tq_consumer *consumer);

void consumer_fail(tq_consumer *consumer, tq_status status, const char *cause);

/* In receive.c. */

void feed_drop_buffered(struct feed *feed);

/* That many of its messages have left the outbox. */
void feed_on_settled(struct feed *feed, size_t count);

int feeds_on_deliver(struct lane *lane, const Native__Deliver *deliver, struct bytes payload,
                     struct error *err);
int feeds_on_browsed(struct lane *lane, const Native__Browsed *browsed, struct error *err);

/* In settle.c. Lets the broker show a browser as many more messages as the application has had. */
tq_status feed_renew_browse(struct feed *feed);

/* Across connections, in resume.c. */

void feeds_on_lost(struct lane *lane);
void consumers_on_failed(tq_client *client);

/* Queues each feed's Subscribe, which claims the messages that the application has had, and sets
 * `resuming_count`. */
int feeds_resume(struct lane *lane, struct error *err);

/* Forgets the messages that could not be claimed. */
int feeds_on_resumed(struct lane *lane, const Native__Subscribed *subscribed, struct error *err);
