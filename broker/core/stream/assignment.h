/* A member's hold on one partition: what it has been delivered from there, and has not settled. */
#pragma once

#include "broker/core/stream/internal.h"

struct stream_member {
    struct list node;
    struct consumer_group *group;
    struct member_spec spec; /* without its texts */
    struct selector *selector;
    char *label;
    struct list assignments; /* in turn */
    size_t assignment_count; /* of those that it is to keep */
    size_t share;            /* how many it should have */
    struct pending *pending;
    struct list held; /* in the order of delivery */
    uint32_t held_count;
    uint64_t held_bytes;
    bool is_paused;
    bool has_new_group;
};

struct assignment {
    struct list node;
    struct stream_member *member;
    uint32_t partition;
    struct reader *reader;
    struct list pending; /* by offset */
    uint64_t fresh_from; /* below it, only what is requeued is delivered */
    uint64_t suspect;    /* below it, an earlier member may have seen messages */
    uint64_t seen_to;    /* and below this, this one has */
    bool is_leaving;     /* it delivers nothing new, and ends with its last pending message */
};

/* Does nothing if there are too many readers. */
void assignment_open(struct stream_member *member, uint32_t partition);
/* `is_known`: nothing from `seen_to` on has reached an application. */
void assignment_close(struct assignment *assignment, bool is_known);
/* Lets the member's assignments read, if it has room. */
void assignments_resume(struct stream_member *member);
/* Whether any of its messages is held or requeued. */
bool assignment_has_pending(const struct assignment *assignment);
/* When the first message that the member holds was sent; 0 if it holds none, or has not been read again yet.
 */
uint64_t member_oldest_ms(const struct stream_member *member);
/* Messages that it has yet to look at. */
uint64_t assignment_backlog(const struct assignment *assignment);
uint32_t partition_of_id(uint64_t id);
enum take_back assignment_take_back(struct assignment *assignment, uint64_t id);
