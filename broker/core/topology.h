/* Queues that are declared with settings, and the exchanges that lead to them: AMQP's model. Names here are
 * literal, and live in spaces. The space "" is the one that destinations are in. */
#pragma once

#include "broker/core/core.h"
#include "common/list.h"

#define UNSET UINT64_MAX
#define DELIVERY_LIMIT_NONE INT32_MAX

/* In the space "", what passes it also reaches the topic named by the key, and the other way round. */
#define TOPIC_EXCHANGE_NAME "amq.topic"

/* Of queues whose names end in a random part. */
#define MADE_UP_QUEUE_PREFIX "amq.gen-"
#define REPLY_QUEUE_PREFIX "amq.rabbitmq.reply-to."

enum {
    EXCHANGES_MAX = 100000,
    BINDINGS_MAX = 200000,
    CONDITIONS_MAX = 64,
    BINDING_SIZE_MAX = 8192, /* with its conditions */
};

/* Stored on disk. */
enum overflow {
    OVERFLOW_DROP_OLDEST = 0,
    OVERFLOW_TURN_AWAY = 1,
    OVERFLOW_TURN_AWAY_AND_DEAD_LETTER = 2,
};

/* Numbers may be UNSET. */
struct queue_settings {
    uint64_t message_ttl_ms;
    uint64_t idle_limit_ms; /* without consumers it is deleted after this long, with its messages */
    uint64_t max_length;    /* these two count waiting messages and their bodies */
    uint64_t max_bytes;
    uint64_t delivery_limit; /* returns that a message survives, or DELIVERY_LIMIT_NONE */
    uint64_t max_priority;
    const char *dead_letter_exchange; /* NULL: none */
    const char *dead_letter_key;      /* NULL: the message's own */
    uint64_t declarer;                /* its user's mark, which the core sets */
    enum overflow overflow;
    bool is_durable;     /* only remembered: every queue is */
    bool is_quorum;      /* it has two priorities and a delivery limit, unless it is declared with its own */
    bool is_exclusive;   /* it goes with its owner, or at a takeover */
    bool is_auto_delete; /* it goes with its last consumer */
    bool has_one_active_consumer;
    bool has_full_ranks; /* the core sets it; see Settings in journal.proto */
};

#define QUEUE_SETTINGS_UNSET                          \
    ((struct queue_settings){.message_ttl_ms = UNSET, \
                             .idle_limit_ms = UNSET,  \
                             .max_length = UNSET,     \
                             .max_bytes = UNSET,      \
                             .delivery_limit = UNSET, \
                             .max_priority = UNSET})

/* Whoever has exclusive queues. `queues` needs list_init. */
struct owner {
    struct list queues;
};

/* The pointers are valid until the core changes. */
struct queue_facts {
    const struct queue_settings *settings; /* NULL if its first use created it */
    const struct owner *owner;
    uint64_t waiting;
    uint64_t consumers;
    bool is_purging;
};

/* A made-up name that is free passes, so use it only where no queue is created under a name of the user's
 * choice. */
int queue_check_right(struct core *core, const struct user *user, enum right right, struct place place,
                      struct error *err);
/* False if it does not exist. */
bool queue_inspect(struct core *core, struct place place, struct queue_facts *facts);
/* Creates it, or only renews it if it exists. ERR_INVALID or ERR_LIMIT. */
int queue_declare(struct core *core, const struct user *user, struct place place,
                  const struct queue_settings *settings, struct owner *owner, struct error *err);
/* Counts as a use, so that its idle time starts anew. Does nothing if it does not exist. */
void queue_renew(struct core *core, struct place place);
/* Deletes it with its messages, if it exists. Consumers without on_cancel get a new, empty queue. */
int queue_remove(struct core *core, const struct user *user, struct place place, struct error *err);
/* Begins to drop the messages that wait now; queue_facts.is_purging tells when they are gone. */
int queue_purge(struct core *core, const struct user *user, struct place place, struct error *err);
void owner_leave(struct core *core, struct owner *owner);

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

/* NULL if it does not exist; valid until the core changes. */
const struct exchange_settings *exchange_inspect(struct core *core, struct place place);
/* Does nothing if it exists. ERR_INVALID or ERR_LIMIT. */
int exchange_declare(struct core *core, const struct user *user, struct place place,
                     const struct exchange_settings *settings, struct error *err);
/* Does nothing if it does not exist. ERR_IN_USE if it must be unused, and has bindings. */
int exchange_remove(struct core *core, const struct user *user, struct place place, bool if_unused,
                    struct error *err);

struct condition {
    const char *name;
    struct value value; /* VALUE_NULL: the property need only be there */
    bool is_ignored;    /* it only tells bindings apart */
};

/* Two bindings are the same if all of this is. */
struct binding_spec {
    struct place exchange;
    const char *target;
    bool leads_to_exchange;
    const char *key;
    const struct condition *conditions; /* for EXCHANGE_HEADERS */
    size_t condition_count;
    bool needs_any; /* rather than all of them */
};

/* ERR_NOT_FOUND for either end, ERR_INVALID, or ERR_LIMIT. */
int binding_add(struct core *core, const struct user *user, const struct binding_spec *spec,
                struct error *err);
/* Does nothing if there is no such binding. */
int binding_remove(struct core *core, const struct user *user, const struct binding_spec *spec,
                   struct error *err);
