/* Producers: the identities under which sends and commits count once. */
#pragma once

#include "broker/model/limits.h"
#include "broker/model/send.h"

struct producer;
struct producers;

/* NULL if the name is not known. An open producer is not forgotten. */
struct producer *producer_find(struct producers *producers, struct bytes name);
struct producer *producer_add(struct producers *producers, struct bytes name);
/* Pairs with either of them. */
void producer_close(struct producers *producers, struct producer *producer, bool forget);

struct bytes producer_name(const struct producer *producer);
enum recollection producer_recall(const struct producer *producer, uint64_t sequence);

/* A watermark is how far a sender of rising sequences has come, so that its repeats are known however much
 * else is sent meanwhile. It is two producers in a pool of their own: one has the highest sequence that was
 * stored, and the other the latest that were refused. */
enum {
    WATERMARKS_MAX = 10000, /* past it the one that has been idle longest is forgotten */
    WATERMARK_NAME_MAX = 128,
    WATERMARK_REFUSALS_MAX = PRODUCER_RANGES_MAX - 1, /* that are certain to be remembered */
};

/* Valid until the core opens another. */
struct watermark {
    struct producers *producers;
    struct producer *stored;
    struct producer *refused;
};

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_STORED,
    VERDICT_REFUSED,
};

/* Creates it if need be. */
struct watermark watermark_open(struct producers *producers, struct bytes name);
/* For a sender whose sequences have gone back. */
struct watermark watermark_reset(struct producers *producers, struct bytes name);

bool watermark_has_passed(const struct watermark *watermark, uint64_t sequence);
/* Every sequence that it has passed counts as stored, unless it was, or may have been, refused. */
enum verdict watermark_recall(const struct watermark *watermark, uint64_t sequence);
/* Journals the verdict, which is not VERDICT_UNKNOWN. */
void watermark_note(const struct watermark *watermark, uint64_t sequence, enum verdict verdict);
