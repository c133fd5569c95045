/* A drain's target: the queue here that has the name of the source's. */
#pragma once

#include "broker/bridge/source.h"
#include "broker/core/core.h"

/* How much it can take without dropping or refusing any message. */
struct headroom {
    uint64_t messages; /* these two: UINT64_MAX without a limit */
    uint64_t bytes;
    bool limits_life; /* the queue gives its messages a time to live */
};

/* Of a message that is to fit; zeroed for one that is not known yet. */
struct message_size {
    uint64_t payload;
    uint64_t body;
};

/* The queue need not exist. One that would drop what waits too long has room for one message, while it has a
 * consumer and nothing waits. ERR_BUSY or ERR_NO_SPACE: there is no room now. ERR_INVALID: there never is. */
int headroom_measure(struct headroom *room, struct core *core, struct destination address,
                     struct message_size size, struct error *err);

/* Creates the queue if it is missing. It fails only for lack of room, and has then changed nothing. A message
 * that can never be stored gets its `defect`. */
int target_store(struct source_message *message, struct host *host, const char *vhost, struct error *err);
