/* Producers and tokens, for the parts above them. */
#pragma once

#include "broker/core/checkpoint/internal.h"
#include "broker/core/producer/producer.h"

struct range {
    uint64_t first;
    uint64_t last;
};

enum pool_kind {
    POOL_PRODUCERS,
    POOL_TOKENS,
    POOL_WATERMARKS,
    POOLS,
};

struct pool {
    struct producer *by_name;
    struct list by_use;
};

struct token {
    uint8_t digest[16];
};

struct producer {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    struct list by_use;
    struct list dirty;
    uint64_t id;
    uint64_t last_used; /* the next id at the time */
    struct range *ranges;
    size_t range_count;
    size_t range_capacity;
    size_t openings;
    bool is_written;
    enum pool_kind pool;
    struct blob *name;
};

struct producers {
    struct base *base;
    struct checkpoint *checkpoint;
    struct producer *by_id;
    struct pool pools[POOLS];
    struct list dirty;
};

struct producers *producers_new(struct checkpoint *checkpoint);
void producers_free(struct producers *producers);

struct producer *pool_find(const struct pool *pool, struct bytes name);
/* Both are journalled. */
struct producer *pool_add(struct producers *producers, enum pool_kind pool, struct bytes name);
void producer_forget(struct producers *producers, const struct producer *producer);
struct producer *producer_by_id(struct producers *producers, uint64_t id);
void producer_note(struct producers *producers, struct producer *producer, uint64_t sequence);

/* Whether a producer of that name is half of one. */
bool watermark_owns(struct bytes producer_name);

struct token token_of_xid(struct bytes xid);
struct token token_of_send(const struct send *send);
struct producer *token_find(struct producers *producers, struct token token);
struct producer *token_need(struct producers *producers, struct token token);

void producers_seal(struct producers *producers, struct changeset *set);
void producers_finish_restore(struct producers *producers);
/* These return false if the row or the record does not fit the state. For the last, the id 0 is nobody. */
bool producer_restore(struct producers *producers, uint64_t id, const Record__ProducerState *state);
bool producer_apply(struct producers *producers, const Record__Producer *record);
bool producer_count(struct producers *producers, uint64_t id, uint64_t sequence);
