/* A member's hold on one partition: what it has been delivered from there, and has not settled. */
#pragma once

#include "broker/core/stream_internal.h"

struct member {
    struct list node;
    struct consumer_group *group;
    struct member_spec spec; /* without its texts */
    struct selector *selector;
    char *label;
    struct list claims; /* in turn */
    size_t claim_count; /* of those that it is to keep */
    size_t share;       /* how many it should have */
    struct loan *loans;
    struct list held; /* in the order of delivery */
    uint32_t held_count;
    uint64_t held_bytes;
    bool is_paused;
    bool has_new_group;
};

struct claim {
    struct list node;
    struct member *member;
    uint32_t partition;
    struct reader *reader;
    struct list loans;   /* by offset */
    uint64_t fresh_from; /* below it, only what is requeued is delivered */
    uint64_t suspect;    /* below it, an earlier member may have seen messages */
    uint64_t seen_to;    /* and below this, this one has */
    bool is_leaving;     /* it delivers nothing new, and ends with its last loan */
};

/* Does nothing if there are too many readers. */
void claim_open(struct member *member, uint32_t partition);
/* `is_known`: nothing from `seen_to` on has reached an application. */
void claim_close(struct claim *claim, bool is_known);
/* Lets the member's claims read, if it has room. */
void claims_resume(struct member *member);
/* Whether any of its messages is held or requeued. */
bool claim_has_loans(const struct claim *claim);
/* When the first message that the member holds was sent; 0 if it holds none, or has not been read again yet.
 */
uint64_t member_oldest_ms(const struct member *member);
/* Messages that it has yet to look at. */
uint64_t claim_backlog(const struct claim *claim);
uint32_t partition_of_id(uint64_t id);
enum reclaim claim_take_back(struct claim *claim, uint64_t id);
