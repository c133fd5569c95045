/* Keeps the name servers told of what a serving core holds, and of whether it drains. */
#pragma once

#include "broker/core/core.h"
#include "replication/replica.h"

/* A zeroed one publishes nothing. */
struct publisher {
    struct core *core;
    struct catalog_watcher watcher;
};

/* Publishes `core` from now on, or nothing if it is NULL. Call it before each replica_publish, and with NULL
 * before the core is closed. */
void publisher_follow(struct publisher *publisher, struct replica *replica, struct core *core);
