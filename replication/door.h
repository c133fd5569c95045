/* Answers brokers that ask to follow, and keeps the link to the one that is accepted. */
#pragma once

#include "replication/liveness.h"
#include "replication/sender.h"

struct door;

/* Borrows all that it is given. */
struct door *door_open(struct store *store, struct role *role, struct liveness *liveness,
                       const struct cluster_secrets *secrets);
/* Owns a connection to the replication port. */
void door_adopt(struct door *door, struct conn *conn);
/* Accepts NULL. */
void door_close(struct door *door);

/* NULL without a follower. */
const struct sender *door_sender(const struct door *door);
/* Brings the parts of the role's view that the link decides up to date. */
void door_update_view(const struct door *door);

void door_pump(struct door *door);
void door_tick(struct door *door, uint64_t elapsed_ms);

/* Tells the follower that this broker is no longer the master, and ends the link. */
void door_step_down(struct door *door);
