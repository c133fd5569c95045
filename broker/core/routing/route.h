/* Finding the queues that a message is for. */
#pragma once

#include "broker/core/routing/internal.h"
#include "broker/model/names.h"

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
    bool is_turned_away;
    bool needs_time;     /* a queue is declared with a time to live */
    bool has_ttl_policy; /* a queue's policy caps it */
    bool is_unfinished;
    uint64_t selector_work;
    uint64_t work_end;   /* of the work */
    bool has_properties; /* one serves all selectors and bindings */
    struct delivery subject;
    struct message_properties properties;
};

/* Reads `core`, `send` and `past`, and sets the rest. It creates the destinations that it must. */
int routing_run(struct routing *routing, struct error *err);
