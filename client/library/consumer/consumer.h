/* Consumers. Each has a subscription in every broker group that it reads. A delivered message is in turn
 * `buffered`, `unacked` with the application, and settling in the request queue. All functions need the
 * client's lock. */
#pragma once

#include "client/library/consumer/options.h"
#include "client/library/routing/balancer.h"

struct unacked_entry {
    uint64_t receipt;
    uint64_t id;
    bool removed;
};

/* The messages that the application has received through one subscription and not settled, oldest first.
 * Each has a receipt, which only ever rises. The caller bounds their number. A zeroed one is empty. Entries
 * from `first` to `end` are in use, but some of them may be removed. */
struct unacked {
    struct unacked_entry *entries;
    size_t first;
    size_t end;
    size_t capacity;
    size_t count; /* not removed */
};

/* It stays until its consumer is closed. */
struct subscription {
    tq_consumer *consumer;
    struct connection *connection;
    bool is_wanted;  /* it is subscribed, or is to be as soon as its connection is ready */
    bool is_asking;  /* its Subscribe is in the request queue */
    bool subscribed; /* so it is renewed on each new connection */
    bool resuming;   /* it waits for the answer to that */
    bool browsed;    /* the broker has sent a browser all that there is */
    bool may_create; /* the destination, which no group is known to hold */
    bool said_must_exist;
    bool lacks_consumer_group; /* its broker has said so */
    bool is_latecomer;         /* the consumer was open before it */
    uint64_t route_version; /* when it last asked; if the destination was missing, it waits for a newer one */
    struct list buffered;   /* bounded by the prefetch */
    struct unacked unacked; /* with `settling_count`, at most PREFETCH_MAX */
    size_t settling_count;
};

/* A client's consumers. */
struct consumers {
    struct connection_pool *pool;
    struct balancer *balancer;
    tq_consumer *at[SUBSCRIPTIONS_MAX]; /* by id, modulo their number */
    uint32_t last_id;
};

struct tq_consumer {
    struct consumers *consumers;
    struct connection_pool *pool;
    uint32_t id; /* the same in every group */
    Native__Kind kind;
    char name[DESTINATION_NAME_MAX + 1];
    struct tq_consumer_options options;
    struct route *route;                 /* NULL until it is needed */
    struct subscription **subscriptions; /* by the connection's index; some are NULL */
    size_t subscription_slots;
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
static inline struct subscription *consumer_subscription(const tq_consumer *consumer, size_t connection_index)
{
    return consumer != NULL && connection_index < consumer->subscription_slots
               ? consumer->subscriptions[connection_index]
               : NULL;
}

/* Has the balancer's connections report to them. */
void consumers_init(struct consumers *consumers, struct balancer *balancer);

/* As tq_consumer_open and tq_unsubscribe. */
tq_status consumers_open(struct consumers *consumers, const char *destination,
                         const tq_consumer_options *options, tq_consumer **opened);
tq_status consumers_unsubscribe(struct consumers *consumers, const char *name, const char *client_id);

/* In subscription.c. */

struct subscription *subscription_find(const struct consumers *consumers, const struct connection *connection,
                                       uint32_t consumer_id);
void subscription_free(struct subscription *subscription);

/* Its Subscribe, without `held`, which is about to be sent. */
Native__Subscribe subscription_subscribe_header(struct subscription *subscription);
void subscription_on_subscribed(struct subscription *subscription, const Native__Subscribed *answer);

/* Gives the consumer the subscriptions that the routes call for, and subscribes those whose connections are
 * ready. */
void consumer_review(tq_consumer *consumer);
/* The same for all. Once the client has given up, it fails them. */
void consumers_review(struct consumers *consumers);

/* Fails if one of its groups has been out of reach for the time-out. It takes the lock itself. */
tq_status consumer_check_whole(tq_consumer *consumer);

void consumer_fail(tq_consumer *consumer, tq_status status, const char *cause);

/* In receive.c. */

void subscription_drop_buffered(struct subscription *subscription);

/* That many of its messages have left the request queue. */
void subscription_on_settled(struct subscription *subscription, size_t count);

int subscriptions_on_deliver(struct consumers *consumers, struct connection *connection,
                             const Native__Deliver *deliver, struct bytes payload, struct error *err);
int subscriptions_on_browsed(struct consumers *consumers, struct connection *connection,
                             const Native__Browsed *browsed, struct error *err);

/* In settle.c. Lets the broker show a browser as many more messages as the application has had. */
tq_status subscription_renew_browse(struct subscription *subscription);

/* Across connections, in resume.c. */

void subscriptions_on_lost(void *arg, struct connection *connection);

/* Queues each subscription's Subscribe, which claims the messages that the application has had, and sets
 * `resuming_count`. */
int subscriptions_resume(void *arg, struct connection *connection, struct error *err);

/* The answer to that. Forgets the messages that could not be claimed. */
void subscription_on_resumed(struct subscription *subscription, const Native__Subscribed *subscribed);

/* In unacked.c. The receipt must be above all earlier ones. False if memory runs out. */
bool unacked_add(struct unacked *unacked, uint64_t receipt, uint64_t id);

/* The index of the first entry with a higher receipt, or `end`. */
size_t unacked_after(const struct unacked *unacked, uint64_t receipt);

/* Leaves other entries' indexes as they are. */
void unacked_remove(struct unacked *unacked, size_t index);

/* Writes the `count` ids, and returns the place after them. */
uint64_t *unacked_copy_ids(const struct unacked *unacked, uint64_t *out);

void unacked_clear(struct unacked *unacked);
