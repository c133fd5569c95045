/* The slave's end of the link: it asks a peer to be its master, then stores what it is sent and confirms it.
 */
#pragma once

#include "replication/liveness.h"
#include "replication/mode.h"

struct receiver;

/* Contacts the role's peer, and reports to the role. Sets `*slot`, and clears it when the contact ends. */
void receiver_open(struct receiver **slot, const struct mode *mode, struct liveness *liveness);
/* Reports nothing. Accepts NULL. */
void receiver_close(struct receiver *receiver);

/* Call it whenever the store has moved. */
void receiver_advance(struct receiver *receiver);
void receiver_tick(struct receiver *receiver, uint64_t elapsed_ms);

/* How far it has come, in words; nothing once it is level with the master. */
void receiver_describe_progress(const struct receiver *receiver, char *out, size_t capacity);
