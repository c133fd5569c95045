/* How a destination treats its messages. There is one set of settings for every protocol: a declaration and
 * the policies each give some, and settings_resolve joins them. docs/messaging.md describes their effects. */
#pragma once

#include "broker/model/message.h"

#define UNSET UINT64_MAX

/* Stored on disk, up to the ones that turn away. */
enum overflow {
    OVERFLOW_DROP_OLDEST = 0,
    OVERFLOW_TURN_AWAY = 1, /* the message's other queues still take it */
    OVERFLOW_TURN_AWAY_AND_DEAD_LETTER = 2,
    OVERFLOW_HOLD,   /* its producer waits */
    OVERFLOW_REFUSE, /* no queue takes it */
};

struct length_limit {
    uint64_t messages; /* these two may be UNSET */
    uint64_t bytes;
    enum overflow overflow;
};

static inline bool limit_is_passed(const struct length_limit *limit, uint64_t messages, uint64_t bytes)
{
    return messages > limit->messages || bytes > limit->bytes;
}

/* The texts are borrowed. A subscription has those of its topic. */
struct queue_settings {
    struct length_limit waiting;      /* counts the messages that wait, and their bodies */
    struct length_limit stored;       /* counts unacknowledged ones too, and whole payloads */
    uint64_t subscriber_backlog;      /* in bytes; 0: no bound */
    uint64_t message_ttl_ms;          /* from its arrival in the queue; may be UNSET */
    uint64_t max_ttl_ms;              /* from its send; 0: no bound */
    uint64_t idle_limit_ms;           /* without consumers it is deleted after this long; may be UNSET */
    uint64_t delivery_limit;          /* 0: none; may be UNSET */
    uint64_t max_priority;            /* may be UNSET */
    const char *dead_letter_exchange; /* NULL: none */
    const char *dead_letter_key;      /* NULL: the message's own */
    const char *dead_letter_queue;    /* NULL: none. "{}" stands for the origin's name */
    uint64_t declarer;                /* its user's mark, which the core sets */
    bool dead_letter_expired;
    bool dead_letter_non_persistent; /* those that are rejected or reach the limit */
    bool dead_letter_expired_non_persistent;
    /* It takes only what reaches the limit, and what the dead-letter exchange finds no queue for. */
    bool dead_letter_queue_is_last_resort;
    bool is_idle_only_when_empty;
    bool is_durable;     /* only remembered: every queue is */
    bool is_quorum;      /* it has two priorities and a delivery limit, unless it is declared with its own */
    bool is_exclusive;   /* it goes with its owner, or at a takeover */
    bool is_auto_delete; /* it goes with its last consumer */
    bool has_one_active_consumer;
    bool has_full_ranks; /* the core sets it; see Settings in journal.proto */
};

/* What a declaration begins with. */
#define QUEUE_SETTINGS_UNSET                                                  \
    ((struct queue_settings){.waiting = {UNSET, UNSET, OVERFLOW_DROP_OLDEST}, \
                             .stored = {UNSET, UNSET, OVERFLOW_HOLD},         \
                             .message_ttl_ms = UNSET,                         \
                             .idle_limit_ms = UNSET,                          \
                             .delivery_limit = UNSET,                         \
                             .max_priority = UNSET,                           \
                             .is_idle_only_when_empty = true})

/* The bounds are 0 for none, or UNSET to follow the policy. */
struct stream_settings {
    uint32_t partitions; /* 0: as many as it has, or for a new one as the policy says */
    uint64_t keep_ms;
    uint64_t keep_bytes;
};

#define STREAM_SETTINGS_UNSET ((struct stream_settings){0, UNSET, UNSET})

struct policy {
    struct queue_settings queue;
    struct stream_settings stream;
};

struct policy policy_defaults(void);

/* Where policies come from. */
struct policy_source {
    /* Changes the defaults in `policy` to what holds for a destination. NULL: they all stay. */
    void (*apply)(void *arg, struct destination destination, struct policy *policy);
    void *arg;
};

struct policy policy_of(const struct policy_source *source, struct destination destination);
/* What is in force. `declared` is NULL for a destination that its first use has created. */
struct queue_settings settings_resolve(const struct policy_source *source, struct destination destination,
                                       const struct queue_settings *declared);
