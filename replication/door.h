/* The replication port: it answers brokers that ask to follow, and keeps the link to the one that is
 * accepted. */
#pragma once

#include "replication/role.h"
#include "replication/sender.h"

struct door;

int door_open(struct door **door, struct store *store, struct role *role, const struct address *address,
              const struct cluster_secrets *secrets, struct error *err);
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
