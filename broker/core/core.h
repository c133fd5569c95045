/* Queues, consumers, transactions and duplicate detection, as protocols use them. No sockets, files or
 * clocks.
 *
 * A change takes effect at once and becomes a journal record. Nothing may reach a client, be it an answer or
 * a delivery, before the commit point has passed core_barrier() as it was when that output was made. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum {
    PRIORITIES = 10, /* higher ones are delivered first */
    PRIORITY_NORMAL = 4,
    QUEUES_MAX = 100000,
    CONSUMERS_MAX = 100000,
    HELD_MAX = 500000, /* unsettled deliveries in all; past it each consumer gets one at a time */
    TRANSACTION_STEPS_MAX = 100000,
    STAGED_STEPS_MAX = 500000, /* of all open transactions */
    PRODUCERS_MAX = 100000,    /* past it the one that has been idle longest is forgotten */
    PRODUCER_NAME_MAX = 255,
    PRODUCER_RANGES_MAX = 64, /* runs of stored sequences; past it the oldest is forgotten */
};

/* The protocol whose bytes a payload holds. Stored on disk. */
enum payload_format {
    FORMAT_NATIVE = 0,
};

struct envelope {
    uint64_t id; /* set by the core */
    uint64_t timestamp_ms;
    uint32_t size;
    uint32_t properties_size;
    uint8_t format;
    uint8_t priority;
    bool non_persistent;
};

struct core;
struct producer;
struct consumer;
struct transaction;

/* The journal position that all changes so far will have reached. */
uint64_t core_barrier(const struct core *core);

/* Moves the barrier past now, so that only a broker that is still the master can reach it. Call it for each
 * new connection: a deposed master that does not know it yet would otherwise tell a client, from its outdated
 * state, that a message is gone or a commit did not happen. */
void core_fence(struct core *core);

/* Producers: the identities under which sends and commits count once. */

/* NULL if the name is not known. An open producer is not forgotten. */
struct producer *producer_find(struct core *core, struct bytes name);
struct producer *producer_add(struct core *core, struct bytes name);
/* Pairs with either of them. */
void producer_close(struct core *core, struct producer *producer, bool forget);

enum recollection {
    SEQUENCE_STORED,
    SEQUENCE_NEW,       /* above all that is stored */
    SEQUENCE_SKIPPED,   /* not stored, though a later one is */
    SEQUENCE_FORGOTTEN, /* older than the runs that are remembered */
};

enum recollection producer_recall(const struct producer *producer, uint64_t sequence);

/* Sending. */

struct send {
    const char *queue; /* created on first use */
    struct envelope envelope;
    struct bytes payload;
    struct producer *producer; /* optional; ignored in a transaction, which counts as a whole */
    uint64_t sequence;
    struct transaction *transaction; /* optional */
};

/* 0: stored, now or, for a duplicate, earlier. Otherwise nothing is stored, and a transaction is doomed:
 * ERR_INVALID for a bad name, ERR_LIMIT, or ERR_NO_SPACE. */
int core_send(struct core *core, const struct send *send, struct error *err);

/* Consuming. */

struct delivery {
    uint64_t sequence; /* names the entry; the same after a failover */
    const struct envelope *envelope;
    struct blob *payload; /* borrowed */
    uint32_t deliveries;  /* earlier ones that ended without an acknowledgement */
    bool redelivered;     /* some consumer may have seen it */
};

/* Returns whether the consumer can take more; if not, it is paused. It must not call the core, but for
 * core_barrier. */
typedef bool deliver_fn(void *arg, const struct delivery *delivery);

/* A consumer gets no more while what it holds has reached either bound. */
struct prefetch {
    uint32_t messages;
    uint64_t bytes; /* 0: no bound */
};

/* The consumer begins paused. */
int consumer_open(struct consumer **consumer, struct core *core, const char *queue, struct prefetch prefetch,
                  deliver_fn *deliver, void *arg, struct error *err);
void consumer_resume(struct consumer *consumer);

/* Its unsettled messages regain their places in the queue, and count as delivered once more. */
void consumer_close(struct consumer *consumer);

enum settlement {
    SETTLE_ACKNOWLEDGE,
    SETTLE_REQUEUE, /* it regains its place, and counts as delivered once more */
};

/* Settles the listed entries; with `cumulative`, each one and all that the consumer got before it. In a
 * transaction they are acknowledged at its commit, and leave the prefetch window now.
 * ERR_NOT_FOUND: one of them is not held by the consumer. The others are settled, and a transaction is
 * doomed. */
int consumer_settle(struct consumer *consumer, const uint64_t *sequences, size_t count, bool cumulative,
                    enum settlement how, struct transaction *transaction, struct error *err);

/* Returns all that it holds as if it had never been delivered, and pauses it. */
void consumer_return_unseen(struct consumer *consumer);

enum reclaim {
    RECLAIM_HELD,
    RECLAIM_GONE,
    RECLAIM_TAKEN, /* by another consumer */
    RECLAIM_LATER, /* it is being paged in: ask again */
};

/* Gives the consumer an entry that its client got over an earlier connection, without delivering it again. */
enum reclaim consumer_reclaim(struct consumer *consumer, uint64_t sequence);

/* Transactions. Commit and rollback free the transaction, whatever they return. */

struct transaction *transaction_begin(struct core *core);

/* Makes the commit fail with this error, unless an earlier one does. */
void transaction_doom(struct transaction *transaction, int rc, const struct error *err);

/* With a producer, producer_recall tells afterwards whether it happened; a repeat is rolled
 * back and returns 0. A doomed transaction is rolled back, and returns its error. */
int transaction_commit(struct transaction *transaction, struct producer *producer, uint64_t sequence,
                       struct error *err);

/* What it acknowledged is requeued. */
void transaction_rollback(struct transaction *transaction);
