/* Destinations, consumers, transactions and duplicate detection, as protocols use them. No sockets, files or
 * clocks.
 *
 * A change takes effect at once and becomes a journal record. Nothing may reach a client, be it an answer or
 * a delivery, before the commit point has passed core_barrier() as it was when that output was made.
 *
 * Whatever takes a user may also fail with ERR_DENIED, and has then changed nothing. */
#pragma once

#include "broker/core/settings.h"
#include "broker/core/user.h"
#include "broker/core/work.h"

enum {
    QUEUES_MAX = 100000, /* with subscriptions and temporary destinations */
    TOPICS_MAX = 100000, /* further ones work, but are not listed */
    CONSUMERS_MAX = 100000,
    ATTACHMENTS_MAX = 200000,    /* pairs of a consumer and a queue that it takes from */
    PATTERN_WORDS_MAX = 1000000, /* of all subscriptions and wildcards, a shared beginning counting once */
    MESSAGE_GROUPS_MAX = 100000, /* past it the message group that has been idle longest loses its consumer */
    HELD_MAX = 500000,           /* unsettled deliveries in all; past it each consumer gets one at a time */
    SELECTORS_SIZE_MAX = 256 << 20, /* compiled; one can take 80 times its text */
    TRANSACTION_STEPS_MAX = 100000,
    STAGED_STEPS_MAX = 500000, /* of all open transactions */
    TRANSACTIONS_MAX = 100000, /* open or prepared */
    XID_SIZE_MAX = 160,
    PRODUCERS_MAX = 100000, /* past it the one that has been idle longest is forgotten */
    TOKENS_MAX = 100000,    /* past it the oldest is forgotten */
    PRODUCER_NAME_MAX = 255,
    PRODUCER_RANGES_MAX = 64,    /* runs of stored sequences; past it the oldest is forgotten */
    SUBSCRIPTION_NAME_MAX = 255, /* also of a client id */
    ORPHAN_PATIENCE_MS = 30000,  /* for which something temporary waits for a client that may return */
};

struct core;
struct producer;
struct selector;
struct consumer;
struct transaction;
struct stream_place;

/* The journal position that all changes so far will have reached. Asking tells that somebody waits for it.
 * Changes that nobody waits for, or only patiently, may linger for a moment to share a sync with the next. */
uint64_t core_barrier(struct core *core);
uint64_t core_patient_barrier(const struct core *core);

/* Moves the barrier past now, so that only a broker that is still the master can reach it. Call it for each
 * new connection: a deposed master that does not know it yet would otherwise tell a client, from its outdated
 * state, that a message is gone or a commit did not happen. */
void core_fence(struct core *core);

/* ERR_NO_SPACE while sends are refused. */
int core_check_refusal(const struct core *core, struct error *err);

/* Destinations. These take one plain name. Queues and topics are also created by their first use. */

/* Does nothing if it exists. A temporary one is then claimed, until destination_delete or
 * destination_abandon. ERR_INVALID, ERR_LIMIT, or ERR_IN_USE if it is claimed already. */
int destination_create(struct core *core, const struct user *user, struct destination destination,
                       struct error *err);
/* With its messages. ERR_NOT_FOUND, or ERR_IN_USE while it has consumers or durable subscriptions. */
int destination_delete(struct core *core, const struct user *user, struct destination destination,
                       struct error *err);
/* For a temporary one's owner: its consumers, which are the owner's too, get nothing more. */
void destination_delete_own(struct core *core, struct destination temporary);
/* A temporary one is deleted unless destination_create claims it within ORPHAN_PATIENCE_MS. A takeover
 * abandons them all. */
void destination_abandon(struct core *core, struct destination destination);

/* The visitor may send, but not delete. */
typedef void destination_fn(void *arg, struct destination destination);
void destinations_visit(struct core *core, destination_fn *visit, void *arg);
void destinations_visit_temporary(struct core *core, destination_fn *visit, void *arg);

/* Whether a consumer of `pattern` would get what is sent to `destination`. */
bool destination_matches(struct destination pattern, struct destination destination);

/* For a protocol that refuses a producer before its first send. The name may be composite. */
int destination_check_right(struct core *core, const struct user *user, enum right right,
                            struct destination destination, struct error *err);

/* Whether a send would get ERR_BUSY. The name may be composite. */
bool destination_is_full(struct core *core, struct destination destination);

/* Whether any subscription's pattern matches the topic. */
bool topic_has_subscribers(struct core *core, const char *name);

/* Client ids: one connection at a time has each. */

/* ERR_INVALID or ERR_IN_USE. */
int client_id_claim(struct core *core, const char *client_id, struct error *err);
void client_id_release(struct core *core, const char *client_id);

/* A lost connection looks like its client's death, which a message may have caused. If the client comes back,
 * it was not. The name is the same for each connection of one running client. */

/* False while sends are refused, since a consumer may then fail whatever its message is. */
bool core_may_blame(const struct core *core);
/* Notes the strikes from here to client_loss_end. */
void client_loss_begin(struct core *core, struct bytes name);
void client_loss_end(struct core *core);
/* Takes them back, within ORPHAN_PATIENCE_MS. */
void client_pardon(struct core *core, struct bytes name);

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

/* A zeroed one means now, and once. */
struct schedule {
    uint64_t delay_ms;
    uint64_t period_ms;
    uint64_t repeats; /* after the first time; UINT64_MAX: for ever */
    const char *cron; /* optional, five fields in UTC: all of the above starts anew at each such minute */
};

enum outcome {
    OUTCOME_STORED,
    OUTCOME_UNROUTED,    /* no queue is for it */
    OUTCOME_TURNED_AWAY, /* by the declared length of a queue; others may have it */
};

/* What subscribers' selectors have said of one message so far. A zeroed one is empty. */
struct verdicts {
    uint64_t *at; /* twice a queue's id, plus one if it wants the message */
    size_t count;
    size_t capacity;
    size_t sorted; /* those of earlier tries */
};

/* Leaves it empty, for another message. */
void verdicts_clear(struct verdicts *verdicts);

struct send {
    struct destination destination;
    struct envelope envelope;
    struct bytes payload;
    struct schedule schedule;
    struct trail trail;
    const char *client_id;     /* optional; its no_local subscriptions do not get the message */
    uint64_t connection;       /* optional, as in struct subscriber */
    struct producer *producer; /* optional; in a transaction the sequence counts from the commit on */
    uint64_t sequence;
    struct transaction *transaction; /* optional */
    bool may_overfill;               /* the caller holds the producer back while destination_is_full */
    bool expiry_is_relative;   /* to its timestamp; in a transaction it counts from the commit instead */
    bool is_mandatory;         /* the caller gives it back if it is unrouted, so that is no drop */
    bool hears_of_refusal;     /* likewise if a queue turns it away, for the caller tells the sender */
    bool is_notice;            /* the broker's own: it creates no topic, and no limit refuses it */
    struct consumer *only_for; /* optional: of the topic's subscribers, this one alone gets it */
    const struct route *route; /* optional: in place of the destination */
    /* Optional: how it reached the same queue in another broker. Consumers and dead-lettering see this. */
    const struct route *came_by;
    /* Optional, in place of a producer: of the sends to one destination with this token, only the first is
     * stored. */
    struct bytes token;
    const struct user *user;
    uint32_t partition; /* of a stream, plus one; 0: the envelope's group chooses, or else each in turn */
    struct stream_place *place; /* optional: gets where a stream has put it, unless it is delayed or staged */
    enum outcome *outcome;      /* optional; without it, to be turned away by all its queues is ERR_LIMIT */
    struct verdicts *verdicts;  /* optional: lets selectors that take long give way */
    uint64_t work_max;          /* optional: routing that takes more is given up */
};

/* 0: stored in every queue that it is for, now or, for a duplicate, earlier.
 * ERR_BUSY: a queue is full, and its policy is to hold producers. Nothing has changed.
 * ERR_UNFINISHED: likewise nothing; send it again with the same `verdicts`, and no `work_max`.
 * Otherwise nothing is stored, and a transaction is doomed: ERR_INVALID for a bad name or schedule,
 * ERR_NOT_FOUND for a temporary destination that is gone, ERR_LIMIT, or ERR_NO_SPACE. */
int core_send(struct core *core, const struct send *send, struct error *err);

/* Consuming. */

/* All of it is borrowed. */
struct delivery {
    uint64_t sequence; /* names the entry; the same after a failover */
    struct destination
        destination; /* the queue; for a subscriber, and in the schedule, where it was sent to */
    const struct envelope *envelope;
    struct blob *payload;
    struct history history;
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

/* Neither callback may call the core, but for core_barrier and consumer_pause. */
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
    /* Optional: its queue is deleted. It keeps what it holds. This may call core_barrier only. */
    void (*on_cancel)(void *arg);
    const struct user *user; /* borrowed until the consumer is closed */
    const struct consumer_ops *ops;
    void *arg;
};

/* Once `*bytes`, which is borrowed, has reached the limit, a large payload is delivered only if it is on loan
 * already, or small beside a reserve of a third more. The caller counts there what consumers have yet to
 * read, and tells when that may have shrunk. */
void core_limit_output(struct core *core, const size_t *bytes, size_t limit);
void core_note_output_room(struct core *core);
bool core_awaits_output_room(const struct core *core);

/* Counts it among the broker's selectors until it is freed, which the caller must do after ERR_LIMIT too.
 * Accepts NULL. */
int core_admit_selector(struct core *core, struct selector *selector, struct error *err);

/* The consumer begins paused. ERR_INVALID, ERR_SYNTAX, ERR_LIMIT, ERR_NOT_FOUND for a temporary destination
 * that is gone, or ERR_IN_USE for a subscription that has a consumer, or a queue that is another's alone. */
int consumer_open(struct consumer **consumer, struct core *core, const struct consumer_spec *spec,
                  struct error *err);
void consumer_resume(struct consumer *consumer);
void consumer_pause(struct consumer *consumer);
void consumer_set_prefetch(struct consumer *consumer, struct prefetch prefetch);

/* Whether consumer_open had to create its subscription. */
bool consumer_has_new_subscription(const struct consumer *consumer);

/* It takes nothing more, for good, but keeps what it holds. */
void consumer_stop(struct consumer *consumer);

/* Has on_dry called once there is nothing for it, on disk either. Its next delivery cancels that. */
void consumer_ask_if_dry(struct consumer *consumer);

/* What it holds regains its place in the queue and counts as delivered once more; the oldest of that, and all
 * that is marked as seen, get a strike. A subscription that is not durable is deleted: at once, or with
 * `may_return`, if it has a name, after ORPHAN_PATIENCE_MS without a consumer. A takeover does the latter. */
void consumer_close(struct consumer *consumer, bool may_return);

/* Deletes a durable subscription. ERR_NOT_FOUND or ERR_IN_USE. */
int subscription_delete(struct core *core, const struct user *user, const char *client_id, const char *name,
                        struct error *err);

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

/* ERR_NOT_FOUND: one of them is not held by the consumer. The others are settled, and a transaction is
 * doomed. */
int consumer_settle(struct consumer *consumer, const struct settle *settle, struct error *err);

bool consumer_holds(const struct consumer *consumer, uint64_t sequence);
/* Whether a transaction that has not ended has acknowledged it. */
bool consumer_finds_locked(const struct consumer *consumer, uint64_t sequence);

/* For an orderly close: pauses it, and settles all that it holds as SETTLE_UNSURE. */
void consumer_return_all(struct consumer *consumer);

/* Pauses it, and returns what it got after the entry `last_seen` as if that had never been delivered: all
 * that is not marked as seen, if it does not hold that entry. */
void consumer_return_unseen(struct consumer *consumer, uint64_t last_seen);

enum take_back {
    TAKE_BACK_HELD,
    TAKE_BACK_GONE,
    TAKE_BACK_TAKEN, /* by another consumer, or by a transaction */
};

/* Gives the consumer entries that its client got over an earlier connection, without delivering them again.
 * NULL: some are being paged in; ask again, with the same list. Otherwise one result for each, which the
 * caller frees. */
enum take_back *consumer_take_back(struct consumer *consumer, const uint64_t *sequences, size_t count);

/* Transactions. Commit and rollback free the transaction, whatever they return. */

/* Past TRANSACTIONS_MAX it begins doomed. */
struct transaction *transaction_begin(struct core *core);

/* Makes the commit fail with this error, unless an earlier one does. */
void transaction_doom(struct transaction *transaction, int rc, const struct error *err);
/* Whether it has neither sent nor acknowledged, and is not doomed. */
bool transaction_is_empty(const struct transaction *transaction);

/* With a producer, producer_recall tells afterwards whether it happened; a repeat is rolled
 * back and returns 0. A doomed transaction is rolled back, and returns its error. */
int transaction_commit(struct transaction *transaction, struct producer *producer, uint64_t sequence,
                       struct error *err);

/* What becomes of the entries that it acknowledged. */
enum rollback {
    ROLLBACK_REQUEUE,
    /* Their consumers hold them again, as seen; those of closed consumers are requeued. It counts as a
     * delivery and a strike, but the limit waits for the consumer to let go. */
    ROLLBACK_KEEP,
};

void transaction_rollback(struct transaction *transaction, enum rollback how);
/* How a commit or prepare that fails rolls it back; by default ROLLBACK_KEEP. */
void transaction_on_failure(struct transaction *transaction, enum rollback how);

/* XA. An xid is 1 to XID_SIZE_MAX bytes that the core only compares. */

/* Makes it a prepared branch, which takes no more steps and which the core owns: it outlives connections and
 * takeovers, and keeps what it acknowledged locked. On an error it is rolled back: it was
 * doomed, or ERR_IN_USE, another branch has the xid. */
int transaction_prepare(struct transaction *transaction, const struct user *user, struct bytes xid,
                        struct error *err);
/* A prepared branch, to commit or roll back at once; NULL if there is none. */
struct transaction *branch_find(struct core *core, struct bytes xid);
/* A branch is for the user that prepared it, and for administrators. ERR_DENIED if it is another's. */
int branch_check_owner(struct core *core, const struct user *user, struct bytes xid, struct error *err);
/* Has `done` called with the payload of a branch's first send: at once if that is in memory, else after a
 * page, and with NULL if the branch has ended by then. ERR_BUSY: another is being fetched. */
int branch_fetch(struct transaction *branch, void (*done)(void *arg, const struct blob *payload), void *arg);
/* `done` is not called after all. */
void branch_cancel_fetch(struct core *core);
void branches_visit(struct core *core, const struct user *user, void (*visit)(void *arg, struct bytes xid),
                    void *arg);
/* Whether a prepared branch with this xid has committed. It is remembered as a token. */
bool branch_has_committed(struct core *core, struct bytes xid);

/* Events. The callbacks run at the start of a dispatch, and may send. */

struct core_observer {
    void (*on_destination)(void *arg, struct destination destination, bool exists);
    /* Whether to call on_death for a message that dies there. It may call topic_has_subscribers only. */
    bool (*wants_death)(void *arg, struct destination origin);
    /* `is_kept`: it goes to a dead-letter queue. */
    void (*on_death)(void *arg, const struct delivery *dead, bool is_kept);
    void *arg;
};

/* There is one observer, which is borrowed; NULL removes it. */
void core_observe(struct core *core, const struct core_observer *observer);
