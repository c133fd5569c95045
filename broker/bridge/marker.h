/* What a drain must remember through a restart or a failover: that a message has gone back to the source, and
 * would go back again. Each return counts toward the source's delivery limit, which a client cannot see.
 *
 * A marker is an empty queue, so it is replicated, and an operator can delete it. One that outlives the
 * connection that set it stops the drain of its queue. */
#pragma once

#include "broker/bridge/source.h"

enum marker_kind {
    MARKER_UNSTORED,   /* a message may be taken and not yet stored */
    MARKER_UNSTORABLE, /* one is taken that cannot be stored with this --max-message-size */
    MARKER_KINDS,
};

struct marker {
    char name[DESTINATION_NAME_MAX + 1];
    bool is_own; /* the present connection has set it */
};

void markers_init(struct marker markers[MARKER_KINDS], const struct source_call *call);

/* Repeat it while it is needed, so that the queue is not removed as idle. ERR_LIMIT. */
int marker_set(struct marker *marker, struct session *session, struct error *err);
/* Only an own one is deleted. */
void marker_clear(struct marker *marker, struct session *session);

/* Fails, with advice for the operator, while one is left from an earlier connection. Repeat it as well. */
int markers_check(const struct marker markers[MARKER_KINDS], struct session *session, struct error *err);
