/* Queues that are declared with settings, and the exchanges that lead to them. Names here are literal. */
#pragma once

#include "broker/model/settings.h"
#include "common/list.h"

enum {
    EXCHANGES_MAX = 100000,
    BINDINGS_MAX = 200000,
    CONDITIONS_MAX = 64,
    BINDING_SIZE_MAX = 8192, /* with its conditions */
};

/* Whoever has exclusive queues. `queues` needs list_init. */
struct owner {
    struct list queues;
};

/* The pointers are valid until the core changes. */
struct queue_facts {
    const struct queue_settings *declared; /* NULL if its first use created it */
    const struct queue_settings *settings; /* in force */
    const struct owner *owner;
    uint64_t waiting;
    uint64_t waiting_body_bytes; /* counted only where they are limited */
    uint64_t messages;           /* these two: with the unacknowledged ones */
    uint64_t bytes;
    uint64_t consumers;
    bool is_purging;
};

/* Stored on disk. */
enum exchange_type {
    EXCHANGE_DIRECT = 0,
    EXCHANGE_FANOUT = 1,
    EXCHANGE_TOPIC = 2, /* in a binding's key, the word * is any word and # any number of them */
    EXCHANGE_HEADERS = 3,
    EXCHANGE_TYPES,
};

struct exchange_settings {
    enum exchange_type type;
    const char *alternate; /* optional: gets what no binding wants */
    bool is_durable;       /* only remembered */
    bool is_internal;      /* likewise */
    bool is_auto_delete;   /* it goes with its last binding */
    bool is_delayed;       /* a message waits for as many milliseconds as its property x-delay says */
};

struct condition {
    const char *name;
    struct value value; /* VALUE_NULL: the property need only be there */
    bool is_ignored;    /* it only tells bindings apart */
};

/* Two bindings are the same if all of this is. */
struct binding_spec {
    struct destination exchange;
    const char *target;
    bool leads_to_exchange;
    const char *key;
    const struct condition *conditions; /* for EXCHANGE_HEADERS */
    size_t condition_count;
    bool needs_any; /* rather than all of them */
};

static inline struct destination binding_target(const struct binding_spec *spec)
{
    return destination_beside(spec->exchange, spec->leads_to_exchange ? KIND_EXCHANGE : KIND_QUEUE,
                              spec->target);
}
