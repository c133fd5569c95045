/* Consumers: how they are opened, what they get, and how they settle it. */
#pragma once

#include "broker/model/user.h"

struct consumer;
struct transaction;

/* All of it is borrowed. */
struct delivery {
    uint64_t sequence; /* names the entry; the same after a failover */
    /* The queue; for a subscriber, and in the schedule, where it was sent to. */
    struct destination destination;
    const struct envelope *envelope;
    struct blob *payload;
    struct history history;
    uint64_t now_ms;     /* by the wall clock, when this round of deliveries began; 0 outside of one */
    uint32_t deliveries; /* earlier ones that ended without an acknowledgement */
    uint32_t strikes;    /* those of them that it may be to blame for; the delivery limit counts these */
    uint8_t hand_backs;  /* those of them that ended in SETTLE_HAND_BACK, up to 255 */
    bool redelivered;    /* some consumer may have seen it */
    bool opens_group;    /* the first of its group for this consumer */
};

/* A consumer gets no more while its window has reached either bound. The window is what it holds and has not
 * marked as seen. */
struct prefetch {
    uint32_t messages;
    uint64_t bytes; /* 0: no bound */
};

/* The callbacks may write output and pause consumers, and do nothing else with the core. */
struct consumer_ops {
    /* Returns whether the consumer can take more; if not, it is paused. */
    bool (*deliver)(void *arg, const struct delivery *delivery);
    /* Answers consumer_ask_if_dry, and tells a browser that it has seen all. The consumer is then paused. */
    void (*on_dry)(void *arg);
};

/* A consumer of topics takes from a queue of its own, its subscription. */
struct subscriber {
    const char *client_id; /* optional */
    /* Optional. With the client id it names the subscription, which a later consumer takes over if its topic,
     * selector and no_local are the same, and else replaces. */
    const char *name;
    bool is_durable;
    bool no_local;
    /* Optional: tells its connection from later ones with the same client id, whose sends are not local. */
    uint64_t connection;
};

struct consumer_spec {
    struct destination destination;
    const char *selector; /* optional */
    struct subscriber subscriber;
    struct prefetch prefetch;
    int priority;       /* one with room takes messages before all of a lower priority */
    bool is_exclusive;  /* one of these at a time is its queue's only consumer; priority and age decide */
    bool is_browser;    /* it is shown what waits or is held now, and takes nothing; its callback paces it */
    bool wants_notices; /* it creates no topic, and is served before other consumers */
    const char *label;  /* optional: names it in the status */
    bool is_literal;    /* the destination is one queue, which must exist */
    bool is_sole;       /* it admits no other consumer, and must find none */
    bool is_passing;    /* it does not count as a consumer, nor wait for an exclusive one */
    /* Optional: its queue is deleted. It keeps what it holds. As for the other callbacks. */
    void (*on_cancel)(void *arg);
    const struct user *user; /* borrowed until the consumer is closed */
    const struct consumer_ops *ops;
    void *arg;
};

enum settlement {
    SETTLE_ACKNOWLEDGE,
    SETTLE_REQUEUE,   /* it regains its place, counts as delivered once more, and gets a strike */
    SETTLE_REJECT,    /* it is dead-lettered */
    SETTLE_EXPIRE,    /* the client found it expired */
    SETTLE_SEEN,      /* it stays held, but leaves the window */
    SETTLE_UNSEEN,    /* it regains its place as if it had never been delivered */
    SETTLE_UNSURE,    /* as SETTLE_REQUEUE, without the strike */
    SETTLE_HAND_BACK, /* as SETTLE_UNSURE, from an application that has certainly had it */
};

struct settle {
    enum settlement how;
    const uint64_t *sequences;
    size_t count;
    bool cumulative; /* each one, and all that the consumer got before it */
    /* Optional, to acknowledge at its commit. The entries leave the window now. */
    struct transaction *transaction;
    const char *cause; /* optional, for SETTLE_REJECT */
};

enum take_back {
    TAKE_BACK_HELD,
    TAKE_BACK_GONE,
    TAKE_BACK_TAKEN, /* by another consumer, or by a transaction */
};

/* What becomes of the entries that it acknowledged. */
enum rollback {
    ROLLBACK_REQUEUE,
    /* Their consumers hold them again, as seen; those of closed consumers are requeued. It counts as a
     * delivery and a strike, but the limit waits for the consumer to let go. */
    ROLLBACK_KEEP,
};

/* Who has an entry that a consumer was given. */
enum custody {
    CUSTODY_CONSUMER,
    CUSTODY_TRANSACTION, /* one that has not ended has acknowledged it */
    CUSTODY_NOBODY,
};
