/* What an operator sees of a serving core. Visitors must not call the core, and what they get is borrowed. */
#pragma once

#include "broker/model/message.h"

struct core;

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
