/* Consumers of a stream for which the core does the bookkeeping. It divides the partitions among a consumer
 * group's members, and stores as the group's offset that of the oldest message that is not acknowledged. A
 * partition passes to another member only once all that was delivered from it is settled. */
#pragma once

#include "broker/core/reader.h"

struct member;

enum stream_start {
    START_FIRST,
    START_END,
    START_OFFSET,
    START_TIME,
};

struct member_spec {
    const char *stream;
    const char *group;
    /* The group is the member's own, and goes with it: at once, or after ORPHAN_PATIENCE_MS if it may return.
     */
    bool is_temporary;
    uint32_t partition;      /* ANY_PARTITION, unless it is temporary and reads just one */
    enum stream_start start; /* only for a group that is new */
    uint64_t start_at;       /* the offset, or the time in ms */
    const char *selector;    /* optional */
    struct prefetch prefetch;
    const struct user *user;
    const char *label; /* optional: how an operator knows it */
    /* Returns whether it can take more; if not, it is paused. It may call core_barrier only. */
    bool (*deliver)(void *arg, uint64_t id, const struct item *item, bool is_redelivered);
    void *arg;
};

/* It begins paused. ERR_INVALID, ERR_SYNTAX or ERR_LIMIT. */
int member_open(struct member **member, struct core *core, const struct member_spec *spec, struct error *err);
void member_resume(struct member *member);
/* Whether member_open had to create its consumer group. */
bool member_has_new_group(const struct member *member);

/* Before the first member_resume: takes back a message that its client got over an earlier connection. */
enum take_back member_take_back(struct member *member, uint64_t id);

/* SETTLE_ACKNOWLEDGE, SETTLE_REQUEUE or SETTLE_SEEN, outside transactions; anything else is ERR_INVALID.
 * ERR_NOT_FOUND: one of them is not held, and the others are settled. */
int member_settle(struct member *member, const struct settle *settle, struct error *err);

enum leaving {
    LEAVING_IN_ORDER, /* it has marked as seen all that its application has had */
    LEAVING_FOR_NOW,
    LEAVING_ABRUPTLY,
};

void member_close(struct member *member, enum leaving how);
