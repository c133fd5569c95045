/* What one consumer has been sent over this socket and has not finished with, in order. No I/O.
 *
 * Each dispatch has a tag of its own, which the client echoes as the message id's broker sequence. So a copy
 * that the client has kept from an earlier dispatch is never taken for a later one. */
#pragma once

#include "broker/model/consume.h"

enum dispatch_state {
    DISPATCH_OPEN,
    DISPATCH_IN_TRANSACTION, /* a local one has acknowledged it */
    DISPATCH_IN_BRANCH,
    DISPATCH_UNPROVEN, /* its branch has rolled back, and the client may not know that */
    DISPATCH_OVER,
};

struct dispatch {
    uint64_t tag;
    uint64_t sequence; /* of the core's entry */
    uint32_t claim;    /* the number of the last that has listed it for a branch */
    uint8_t priority;
    uint8_t state;
    bool is_seen; /* the application may have had it */
};

/* As the client names it: two tags, and how many messages its application has had from one to the other. */
struct ack_range {
    uint64_t first; /* 0: the client names none */
    uint64_t last;
    size_t count;
};

/* Zeroed, but for the first group of fields. */
struct dispatched {
    enum custody (*custody_of)(void *arg, uint64_t sequence);
    void *arg;
    bool may_have_copies;       /* stale ones: from an earlier socket, or of what has been sent again */
    bool is_transient;          /* the messages go with the consumer in any case */
    bool sorts_in_transactions; /* the client may sort by priority, and yet name a range */

    struct dispatch *rows; /* by tag */
    size_t start;          /* those before it are over */
    size_t count;
    size_t capacity;
    uint64_t first_tag;
    uint64_t seen_up_to;
    uint64_t rolled_back_up_to;    /* as the client has reported */
    uint32_t claims;               /* so far */
    unsigned priorities;           /* one bit for each that has been sent */
    bool reorders;                 /* the client has been seen to hand messages over by priority */
    struct ack_range branch_range; /* the last that a branch has taken, if the client may still list it */
};

/* Tags must rise. */
void dispatched_add(struct dispatched *list, uint64_t tag, uint64_t sequence, uint8_t priority);
void dispatched_release(struct dispatched *list);

/* The index of the first row from that tag on, or the count. */
size_t dispatched_seek(struct dispatched *list, uint64_t tag);
/* Whether the consumer holds the row's entry. It brings the row's state up to date. */
bool dispatched_holds(struct dispatched *list, size_t index);
/* The index of the row with that tag if the consumer holds its entry, and else the count. */
size_t dispatched_find(struct dispatched *list, uint64_t tag);

/* For a consumer that closes, and names the last tag that it has handed over: marks as seen all that its
 * application may have had. With `is_shared`, that is the highest of several consumers' last. */
void dispatched_mark_exposed(struct dispatched *list, uint64_t last, bool is_shared);
