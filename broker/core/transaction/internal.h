/* Transactions and their steps, for the parts above them. */
#pragma once

#include "broker/core/dispatch/internal.h"
#include "broker/core/stream/internal.h"
#include "broker/core/transaction/transaction.h"

struct step {
    uint64_t queue; /* 0: a send that no queue wanted */
    struct message message;
    uint64_t acknowledged; /* the entry's sequence; 0 for a send */
    uint32_t deliveries;
    uint32_t strikes;
    uint64_t consumer; /* on the master only */
    uint64_t producer;
    uint64_t producer_sequence;
    uint64_t ttl_ms; /* as in Stage */
};

struct transaction {
    UT_hash_handle by_id;
    UT_hash_handle by_xid;
    struct transactions *transactions;
    uint64_t id;
    struct step *steps;
    size_t step_count;
    size_t step_capacity;
    size_t written_steps; /* that a checkpoint has */
    struct blob *xid;     /* once it is prepared */
    uint64_t owner;       /* likewise: its user's mark */
    bool is_xid_written;
    bool dirty_side; /* see struct checkpoint */
    struct list dirty;
    int doom;
    char *doom_text;
    enum rollback on_failure;
};

/* The wish for the payload of a prepared branch. */
struct fetch {
    void (*done)(void *arg, const struct blob *payload); /* NULL: there is none */
    void *arg;
    uint64_t transaction;
    bool is_out;
};

struct transactions {
    struct base *base;
    struct checkpoint *checkpoint;
    struct producers *producers;
    struct queues *queues;
    struct streams *streams;
    struct dispatcher *dispatcher;
    struct transaction *by_id;
    struct transaction *branches; /* by xid */
    size_t staged_steps;
    struct list dirty;
    struct list sealing; /* those that the checkpoint being sealed still lacks */
    struct fetch fetch;
};

struct transactions *transactions_new(struct dispatcher *dispatcher, struct producers *producers,
                                      struct streams *streams);
void transactions_free(struct transactions *transactions);

static inline bool step_is_send(const struct step *step)
{
    return step->acknowledged == 0 && step->queue != 0;
}

/* Has what now waits to be rerouted go before any further send to a stream. */
void rerouting_put_first(struct transactions *transactions);

/* Finds the transaction, or begins it. */
struct transaction *transaction_by_id(struct transactions *transactions, uint64_t id);
void transaction_add_step(struct transaction *transaction, struct step step);
int transaction_check_room(const struct transaction *transaction, size_t steps, struct error *err);
int transaction_acknowledge(struct transaction *transaction, struct entry *entry, struct error *err);
/* The record borrows from the step and `envelope`. */
Record__Stage step_encode(uint64_t transaction, const struct step *step, Record__Envelope *envelope);
/* The step for one of the record's queues, without its message. */
struct step step_decode(const Record__Stage *record, size_t index);
void transaction_discard(struct transaction *transaction);
/* Rolls it back as a failure does, and returns `rc`. */
int transaction_fail(struct transaction *transaction, int rc);

void branch_ask_for_page(struct transactions *transactions);

/* Call it before a change to what the checkpoint has of it. */
void transaction_touch(struct transaction *transaction);
/* Seals one, or a share of it. False if none is left. */
bool transactions_seal_next(struct transactions *transactions);

/* These return false if the row or the record does not fit the state. */
bool step_restore(struct transactions *transactions, uint64_t id, const Record__Stage *state);
bool transaction_apply_stage(struct transactions *transactions, const Record__Stage *record,
                             struct bytes body);
bool transaction_apply_commit(struct transactions *transactions, const Record__Commit *record);
bool branch_apply(struct transactions *transactions, uint64_t id, const Record__Prepare *record,
                  bool is_restored);
