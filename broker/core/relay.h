/* For a consumer that takes messages to somewhere else. Each entry that is named must be held by it. */
#pragma once

#include "broker/core/core.h"

/* Of the subscriptions in which messages wait to be taken elsewhere. No consumer replaces one of those. */
#define BRIDGE_CLIENT_ID "TandemQ.Bridge"
/* Of the empty queues by which a drain remembers that it must not go on. */
#define DRAIN_MARKER_PREFIX "TandemQ.Drain."

/* If that durable subscription exists, it keeps what it holds and is from now on to the spec's topics, which
 * must be valid. Returns whether it exists. */
bool subscription_redirect(struct core *core, const struct consumer_spec *spec);

/* Whether somebody would take what is sent to this queue or topic: a consumer that is not passing, or a
 * subscription whose client id is not `ignored_client_id`. */
bool destination_is_wanted(struct core *core, struct destination destination, const char *ignored_client_id);

/* Moves an entry, in one record, to the end of `to`'s subscription, where no other consumer can have it. It
 * is delivered there under its queue's name, with its trail and its expiry. */
void consumer_pass_to(struct consumer *consumer, uint64_t sequence, struct consumer *to);

/* The exchange and keys by which an entry that was passed on had reached its queue, or NULL. It borrows from
 * `space` and the arena. A consumer's callback may call it. */
const struct route *consumer_route_of(struct consumer *consumer, uint64_t sequence, struct route *space,
                                      struct arena *arena);

/* Makes an entry a dead letter in the queue of that valid name, whatever the policies say. */
void consumer_set_aside(struct consumer *consumer, uint64_t sequence, const char *queue, const char *cause);

/* The messages in its subscription, held or not. */
uint64_t consumer_backlog(const struct consumer *consumer);
