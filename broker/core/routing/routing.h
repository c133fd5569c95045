/* Sending: finding the queues that a message is for, and storing it there. */
#pragma once

#include "broker/model/send.h"

struct router;

/* Whether a send would get ERR_BUSY. The name may be composite. */
bool destination_is_full(struct router *router, struct destination destination);

/* 0: stored in every queue that it is for, now or, for a duplicate, earlier.
 * ERR_BUSY: a queue is full, and its policy is to hold producers. Nothing has changed.
 * ERR_UNFINISHED: likewise nothing; send it again with the same `verdicts`, and no `work_max`.
 * Otherwise nothing is stored, and a transaction is doomed: ERR_INVALID for a bad name or schedule,
 * ERR_NOT_FOUND for a temporary destination that is gone, ERR_LIMIT, or ERR_NO_SPACE. */
int router_send(struct router *router, const struct send *send, struct error *err);
