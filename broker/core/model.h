/* The core's data, shared by its files. */
#pragma once

#include "broker/core/drive.h"
#include "common/list.h"
#include "common/table.h"
#include "proto/journal.pb-c.h"

/* Checkpoints are numbered from 1 in each run; what was restored or paged in counts as written by the first.
 */
#define RESTORED 1

enum entry_state {
    ENTRY_WAITING,
    ENTRY_HELD,    /* by a consumer */
    ENTRY_LOCKED,  /* acknowledged in an open transaction */
    ENTRY_REMOVED, /* but the checkpoint may still have its row, which paging must not bring back */
};

struct message {
    struct envelope envelope;
    struct blob *payload; /* NULL while it is only in the checkpoint */
    uint64_t written_by;  /* the checkpoint that has the payload, or 0 */
};

/* A message's place in a queue. */
struct entry {
    UT_hash_handle by_sequence;
    struct list node; /* by state: in its lane, its consumer, its transaction, or among the buried */
    struct list dirty;
    struct lane *lane;
    struct consumer *consumer;
    struct message message;
    uint64_t sequence;
    uint64_t written_by; /* the newest checkpoint that has its row, or 0 */
    uint32_t deliveries;
    enum entry_state state;
};

/* The entries of one queue and priority.
 *
 *     ---- all in memory ----[cold_from ... some only in the checkpoint ... cold_to)---- all in memory ----
 */
struct lane {
    struct queue *queue;
    uint8_t priority;
    struct list waiting; /* by sequence */
    struct entry *hint;  /* the last one inserted out of turn */
    uint64_t cold_from;
    uint64_t cold_to;
    uint64_t reclaim_wanted; /* a sequence that consumer_reclaim waits for */
    uint64_t mark;           /* nothing after it has been delivered */
    uint64_t suspect;        /* the mark when this epoch began */
    struct list mark_moved;  /* linked while the mark is not yet in a record */
};

struct queue {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    uint64_t id;
    char *name;
    uint64_t messages;
    uint64_t bytes;
    struct lane *lanes[PRIORITIES];
    struct list takers; /* consumers with room, in turn */
    size_t consumer_count;
    struct list ready; /* these four: its places in the core's lists */
    struct list starved;
    struct list resident;
    struct list dirty;
};

struct consumer {
    struct core *core;
    struct queue *queue;
    struct list taker;
    struct list held; /* in the order of delivery */
    uint32_t held_count;
    uint64_t held_bytes;
    struct prefetch prefetch;
    bool paused;
    deliver_fn *deliver;
    void *arg;
};

struct step {
    struct queue *queue;
    struct message message;
    uint64_t acknowledged; /* the entry's sequence; 0 for a send */
};

struct transaction {
    UT_hash_handle by_id;
    struct core *core;
    uint64_t id;
    struct step *steps;
    size_t step_count;
    size_t step_capacity;
    size_t written_steps; /* that a checkpoint has */
    struct list locked;   /* entries; on the master only */
    struct list dirty;
    int doom;
    char *doom_text;
};

struct range {
    uint64_t first;
    uint64_t last;
};

struct producer {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    struct list by_use;
    struct list dirty;
    uint64_t id;
    uint64_t last_used; /* core->next_id at the time */
    struct range *ranges;
    size_t range_count;
    size_t range_capacity;
    size_t openings;
    bool is_written;
    struct blob *name;
};

struct core {
    uint64_t next_id; /* one series for messages, entries, queues, producers and transactions */
    struct queue *queues;
    struct queue *queues_by_name;
    struct entry *entries;
    struct transaction *transactions;
    struct producer *producers;
    struct producer *producers_by_name;
    struct list producers_by_use;
    struct core_totals totals;
    size_t staged_steps;

    /* Serving. */
    void (*wake)(void *arg);
    void *wake_arg;
    const char *refusal;
    uint64_t position; /* of the last batch taken */
    struct buffer records;
    struct list moved_marks;
    struct list ready; /* queues worth a look by dispatch */
    size_t consumer_count;
    size_t held_count;

    /* Changes that no checkpoint has yet. */
    struct list dirty_entries;
    struct list dirty_queues;
    struct list dirty_producers;
    struct list dirty_transactions;
    struct changeset deletions;
    size_t dirty_bytes;
    uint64_t sealed;    /* the newest checkpoint's number */
    uint64_t written;   /* the newest that paging may rely on */
    struct list buried; /* removed entries whose rows the sealed checkpoint deletes */

    /* Paging. */
    size_t cache_bytes;
    size_t loaded_bytes;  /* since the last eviction */
    struct list starved;  /* queues that want a page */
    struct list resident; /* queues with waiting entries in memory */
    struct page page;
    struct lane *page_lane; /* NULL unless the page is out */
    uint64_t *page_sequences;
    size_t page_capacity;
    bool written_during_page;
};

/* apply.c */
/* Journals a record and applies it. `header` is a protobuf-c message. */
void core_record(struct core *core, Record__Type type, const void *header, struct bytes body);
Record__Envelope envelope_encode(const struct envelope *envelope);
bool envelope_decode(struct envelope *envelope, const Record__Envelope *wire);

/* queue.c */
struct queue *queue_add(struct core *core, uint64_t id, const char *name);
struct queue *queue_find(struct core *core, uint64_t id);
int queue_open(struct core *core, const char *name, struct queue **queue, struct error *err);
void queue_free(struct core *core, struct queue *queue);
void queue_wake(struct core *core, struct queue *queue);
struct lane *queue_lane(struct queue *queue, uint8_t priority);
/* The highest priority that may have a waiting entry, or NULL. */
struct lane *queue_first_lane(const struct queue *queue);
/* NULL if the lane is empty, or an earlier entry may be paged out. */
struct entry *lane_head(const struct lane *lane);
/* Both take over the message's payload reference. */
void queue_enqueue(struct core *core, struct queue *queue, uint64_t sequence, struct message message);
struct entry *entry_new(struct core *core, struct lane *lane, uint64_t sequence, struct message message);
/* False if no such entry can exist. */
bool queue_remove(struct core *core, struct queue *queue, uint64_t sequence, const struct envelope *envelope);
/* Finds the entry, or brings back a paged-out one without its payload. NULL if it cannot exist. */
struct entry *queue_recall(struct core *core, struct queue *queue, uint64_t sequence,
                           const struct envelope *envelope);
struct entry *entry_find(struct core *core, uint64_t sequence);
void entry_touch(struct core *core, struct entry *entry);
void entry_detach(struct entry *entry);
void entry_make_waiting(struct core *core, struct entry *entry);
void entry_free(struct core *core, struct entry *entry);
/* For a message that nothing refers to any more. */
void message_discard(struct core *core, struct message *message);

static inline bool lane_is_cold_at(const struct lane *lane, uint64_t sequence)
{
    return sequence >= lane->cold_from && sequence < lane->cold_to;
}

static inline struct entry *entry_at(struct list *node)
{
    return CONTAINER_OF(node, struct entry, node);
}

/* consumer.c */
void consumer_release(struct consumer *consumer, struct entry *entry);
void entry_requeue(struct core *core, struct entry *entry);

/* producer.c */
struct producer *producer_new(struct core *core, uint64_t id, struct bytes name);
struct producer *producer_by_id(struct core *core, uint64_t id);
void producer_note(struct core *core, struct producer *producer, uint64_t sequence);
void producer_touch(struct core *core, struct producer *producer);
void producer_free(struct core *core, struct producer *producer);

/* transaction.c */
/* Finds the transaction, or begins it. */
struct transaction *transaction_by_id(struct core *core, uint64_t id);
void transaction_add_step(struct transaction *transaction, struct step step);
int transaction_stage(struct transaction *transaction, struct queue *queue, const struct envelope *envelope,
                      uint64_t acknowledged, struct bytes payload, struct error *err);
Record__Stage step_encode(uint64_t transaction, const struct step *step, Record__Envelope *envelope);
/* Carries out the steps and frees the transaction. False if one of them is impossible. */
bool transaction_carry_out(struct transaction *transaction, uint64_t first_sequence);
void transaction_discard(struct transaction *transaction);

/* paging.c */
void queue_starve(struct core *core, struct queue *queue);

static inline void core_note_id(struct core *core, uint64_t id)
{
    core->next_id = MAXIMUM(core->next_id, id + 1);
}
