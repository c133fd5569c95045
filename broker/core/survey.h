/* What an operator sees of a serving core, and does to its messages. Visitors must not call the core, and
 * what they get is borrowed. */
#pragma once

#include "broker/core/topology.h"

struct queue_stats {
    uint64_t id;
    struct destination destination; /* of a subscription: its topic */
    const char *subscription;       /* its name; NULL unless it is one */
    const char *client_id;          /* likewise */
    bool is_durable;
    uint64_t waiting;
    uint64_t unacknowledged;
    uint64_t bytes;
    uint64_t consumers;
    uint64_t arrived; /* these two count from when this process loaded it */
    uint64_t departed;
};

/* Queues, topics and subscriptions, oldest first. */
void queues_visit_stats(struct core *core, void (*visit)(void *arg, const struct queue_stats *queue),
                        void *arg);

/* When the oldest message that a queue has was sent, or 0 if it has none. It may also be 0 for a backlog on
 * disk, until the page that this asks for has come. */
uint64_t queue_oldest_ms(struct core *core, uint64_t id);

struct consumer_stats {
    const char *label;
    struct destination destination; /* the first that it takes from */
    uint64_t unacknowledged;
    uint64_t oldest_ms; /* when the first of those was sent, or 0 */
    uint64_t waiting;   /* in its queues or partitions */
};

/* Of queues, and the members of streams. */
void consumers_visit_stats(struct core *core, void (*visit)(void *arg, const struct consumer_stats *consumer),
                           void *arg);

/* Call it before the first consumer_resume. The consumer then gets only entries that exist now, so that one
 * that dies again is not replayed for ever, and gets them whoever has their message group. */
void consumer_become_mover(struct consumer *consumer);

/* Moves an entry that the consumer holds to the end of a queue in the same vhost, as a message without a
 * past. Without `to` that is the queue where it died, and one that a bridge set aside keeps its route. That
 * queue's time to live applies. ERR_NOT_FOUND: it is not held, did not die in a queue, or the queue is gone.
 * ERR_LIMIT: the queue is at its declared length, or would drop a message for it. ERR_INVALID or ERR_LIMIT:
 * the queue cannot be made. The consumer's user must have the right to write there. */
int consumer_move(struct consumer *consumer, uint64_t sequence, const char *to, struct error *err);
