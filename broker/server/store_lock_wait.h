/* Where a broker waits for the lock of a shared store. It has no data to show yet, so it only registers with
 * the name servers, answers the health checks, and passes clients on. */
#pragma once

#include "broker/server/broker.h"

struct store_lock_wait;

/* Whether the folder has its mark. Without one it may be the empty folder beneath a missing mount, where a
 * broker would found a second store. */
bool shared_store_is_mounted(const struct broker_config *config);

/* Calls `on_free` again and again while the store is there and nobody holds the lock, with its own ports
 * closed. Borrows the configuration. */
int store_lock_wait_open(struct store_lock_wait **wait, struct loop *loop, const struct broker_config *config,
                         callback_fn *on_free, void *arg, struct error *err);
/* The group's other brokers, as it has seen them while it waited. */
const struct peer_formats *store_lock_wait_peers(const struct store_lock_wait *wait);
/* Accepts NULL. */
void store_lock_wait_close(struct store_lock_wait *wait);
