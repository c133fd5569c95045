/* Queues that are declared with settings, and the exchanges that lead to them: AMQP's model. Names here are
 * literal, and live in virtual hosts. The vhost "" is the one that destinations are in. */
#pragma once

#include "broker/core/core.h"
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

/* A made-up name that is free passes, so use it only where no queue is created under a name of the user's
 * choice. */
int queue_check_right(struct core *core, const struct user *user, enum right right,
                      struct destination address, struct error *err);
/* False if it does not exist. */
bool queue_inspect(struct core *core, struct destination address, struct queue_facts *facts);
/* The settings that a first use would give it. ERR_LIMIT: it could not be created. */
int queue_plan(struct core *core, struct destination address, struct queue_settings *settings,
               struct error *err);
/* Creates it, or only renews it if it exists. ERR_INVALID or ERR_LIMIT. */
int queue_declare(struct core *core, const struct user *user, struct destination address,
                  const struct queue_settings *settings, struct owner *owner, struct error *err);
/* Counts as a use, so that its idle time starts anew. Does nothing if it does not exist. */
void queue_renew(struct core *core, struct destination address);
/* Deletes it with its messages, if it exists. Consumers without on_cancel get a new, empty queue. */
int queue_remove(struct core *core, const struct user *user, struct destination address, struct error *err);
/* Begins to drop the messages that wait now; queue_facts.is_purging tells when they are gone. */
int queue_purge(struct core *core, const struct user *user, struct destination address, struct error *err);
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
const struct exchange_settings *exchange_inspect(struct core *core, struct destination address);
/* Does nothing if it exists. ERR_INVALID or ERR_LIMIT. */
int exchange_declare(struct core *core, const struct user *user, struct destination address,
                     const struct exchange_settings *settings, struct error *err);
/* Does nothing if it does not exist. ERR_IN_USE if it must be unused, and has bindings. */
int exchange_remove(struct core *core, const struct user *user, struct destination address, bool if_unused,
                    struct error *err);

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

/* ERR_NOT_FOUND for either end, ERR_INVALID, or ERR_LIMIT. */
int binding_add(struct core *core, const struct user *user, const struct binding_spec *spec,
                struct error *err);
/* Does nothing if there is no such binding. */
int binding_remove(struct core *core, const struct user *user, const struct binding_spec *spec,
                   struct error *err);
