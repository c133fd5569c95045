/* Routing, for the rest of the core. */
#pragma once

#include "broker/core/routing/routing.h"
#include "broker/core/transaction/internal.h"

struct router {
    struct base *base;
    struct producers *producers;
    struct queues *queues;
    struct streams *streams;
    struct exchanges *exchanges;
    uint64_t routing;              /* counts the messages that were routed */
    struct ids targets;            /* the queues of the latest */
    uint64_t unfinished_rerouting; /* the sequence of one whose routing has given way, or 0 */
    struct verdicts rerouting_verdicts;
};

/* One send on its way. The queues' ids are in router->targets. */
struct routing {
    struct router *router;
    const struct send *send;
    const Record__Note *past;   /* of a message that the core sends again; else empty */
    Record__Schedule *schedule; /* NULL: now */
    Record__Schedule schedule_space;
    struct parts parts;               /* one, for a send to an exchange */
    size_t ends[COMPOSITE_PARTS_MAX]; /* of each part's queues */
    uint64_t max_ttl_ms[COMPOSITE_PARTS_MAX];
    struct stream *stream; /* that takes it now, in place of any queue */
    struct queue *full;    /* one that has reached its policy's limit */
    struct queue *refuser; /* one that has turned it away, and does not dead-letter it */
    unsigned lag;
    bool is_turned_away;
    bool needs_time;     /* a queue is declared with a time to live */
    bool has_ttl_policy; /* a queue's policy caps it */
    bool is_unfinished;
    uint64_t selector_work;
    uint64_t work_end;   /* when it is given up */
    bool has_properties; /* one serves all selectors and bindings */
    struct delivery subject;
    struct message_properties properties;
};

struct router *router_new(struct transactions *transactions);
void router_free(struct router *router);

/* Fills in `routing`, and creates the destinations that it must. */
int routing_run(struct routing *routing, struct router *router, const struct send *send,
                const Record__Note *past, struct error *err);

/* Sends an entry's message anew, to where the note says, whatever the policies' limits.
 * ERR_LIMIT: its queue cannot be created, or its keys take too many steps. ERR_UNFINISHED: the share is used
 * up, and the entry must stay as it is for another try. After 0, router->targets has its queues. */
int router_send_again(struct router *router, const struct entry *entry, const Record__Note *note,
                      uint64_t expires_ms);

/* The record borrows from the send. */
int schedule_encode(const struct send *send, const struct schedule *schedule, uint64_t now_ms,
                    Record__Schedule *record, struct error *err);
void schedule_run(struct router *router, struct entry *entry, const Record__Note *note);

void maintenance_run(struct router *router);
