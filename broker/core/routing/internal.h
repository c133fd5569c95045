/* Routing, for the rest of the core. */
#pragma once

#include "broker/core/transaction/internal.h"

struct router {
    struct base *base;
    struct checkpoint *checkpoint;
    struct producers *producers;
    struct queues *queues;
    struct streams *streams;
    struct exchanges *exchanges;
    uint64_t routing;              /* counts the messages that were routed */
    struct ids targets;            /* the queues of the latest */
    uint64_t unfinished_rerouting; /* the sequence of one whose routing has given way, or 0 */
    struct verdicts rerouting_verdicts;
};

struct router *router_new(struct transactions *transactions);
void router_free(struct router *router);

/* Sends an entry's message anew, to where the note says, whatever the policies' limits.
 * ERR_LIMIT: its queue cannot be created, or its keys take too many steps. ERR_UNFINISHED: the share is used
 * up, and the entry must stay as it is for another try. After 0, router->targets has the queues that took it.
 */
int router_send_again(struct router *router, const struct entry *entry, const Record__Note *note,
                      uint64_t expires_ms);

bool schedule_is_later(const struct schedule *schedule);
/* The record borrows from the send. */
int schedule_encode(const struct router *router, const struct send *send, const struct schedule *schedule,
                    Record__Schedule *record, struct error *err);
void schedule_run(struct router *router, struct entry *entry, const Record__Note *note);

void maintenance_run(struct router *router);
