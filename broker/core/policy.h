/* How a destination's messages are limited, expired and dead-lettered. docs/messaging.md describes each
 * field. For numbers, 0 means no bound. A subscription follows its topic's policy. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DEAD_LETTER_QUEUE_DEFAULT "ActiveMQ.DLQ"

enum when_full {
    FULL_HOLD,
    FULL_REFUSE,
    FULL_DROP_OLDEST,
};

struct policy {
    uint64_t max_messages;
    uint64_t max_size;
    uint64_t subscriber_backlog;
    uint64_t delivery_limit;
    uint64_t max_ttl_ms;
    uint64_t remove_idle_after_ms;
    uint64_t partitions; /* these three: of a stream */
    uint64_t keep_ms;
    uint64_t keep_bytes;
    const char *dead_letter_queue; /* borrowed; NULL: none. "{}" stands for the origin's name */
    enum when_full when_full;
    bool dead_letter_expired;
    bool dead_letter_non_persistent; /* those that are rejected or reach the limit */
    bool dead_letter_expired_non_persistent;
    /* It takes only what reaches the limit, and what the queue's dead-letter exchange finds no queue for. */
    bool dead_letter_queue_is_last_resort;
};

#define POLICY_DEFAULTS                                 \
    ((struct policy){                                   \
        .subscriber_backlog = 256 << 20,                \
        .delivery_limit = 20,                           \
        .keep_ms = 72ULL * 3600 * 1000,                 \
        .dead_letter_queue = DEAD_LETTER_QUEUE_DEFAULT, \
        .dead_letter_expired = true,                    \
        .dead_letter_non_persistent = true,             \
    })
