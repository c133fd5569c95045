/* Consumers, and the handing of entries to them. */
#pragma once

#include "broker/model/consume.h"
#include "broker/model/topology.h"

struct dispatcher;

/* With its messages. ERR_NOT_FOUND, or ERR_IN_USE while it has consumers or durable subscriptions. */
int destination_delete(struct dispatcher *dispatcher, const struct user *user, struct destination destination,
                       struct error *err);
/* For a temporary one's owner: its consumers, which are the owner's too, get nothing more. */
void destination_delete_own(struct dispatcher *dispatcher, struct destination temporary);
/* Deletes it with its messages, if it exists. Consumers without on_cancel get a new, empty queue. */
int queue_remove(struct dispatcher *dispatcher, const struct user *user, struct destination address,
                 struct error *err);
void owner_leave(struct dispatcher *dispatcher, struct owner *owner);

/* The consumer begins paused. ERR_INVALID, ERR_SYNTAX, ERR_LIMIT, ERR_NOT_FOUND for a temporary destination
 * that is gone, or ERR_IN_USE for a subscription that has a consumer, or a queue that is another's alone. */
int consumer_open(struct consumer **consumer, struct dispatcher *dispatcher, const struct consumer_spec *spec,
                  struct error *err);
void consumer_resume(struct consumer *consumer);
void consumer_pause(struct consumer *consumer);
void consumer_set_prefetch(struct consumer *consumer, struct prefetch prefetch);

/* Whether consumer_open had to create its subscription. */
bool consumer_has_new_subscription(const struct consumer *consumer);

/* It takes nothing more, for good, but keeps what it holds. */
void consumer_stop(struct consumer *consumer);

/* Has on_dry called once there is nothing for it, on disk either. Its next delivery cancels that. */
void consumer_ask_if_dry(struct consumer *consumer);

/* What it holds regains its place in the queue and counts as delivered once more; the oldest of that, and all
 * that is marked as seen, get a strike. A subscription that is not durable is deleted: at once, or with
 * `may_return`, if it has a name, after ORPHAN_PATIENCE_MS without a consumer. A takeover does the latter. */
void consumer_close(struct consumer *consumer, bool may_return);

/* Makes the durable subscription without consuming, or with `only_checks` nothing. ERR_IN_USE if one of that
 * name differs; else it fails as consumer_open does. */
int subscription_declare(struct dispatcher *dispatcher, const struct consumer_spec *spec, bool only_checks,
                         struct error *err);
/* Deletes a durable subscription. ERR_NOT_FOUND or ERR_IN_USE. */
int subscription_delete(struct dispatcher *dispatcher, const struct user *user, const char *client_id,
                        const char *name, struct error *err);

enum custody consumer_find_custody(const struct consumer *consumer, uint64_t sequence);

/* Pauses it, and returns what it got after the entry `last_seen` as if that had never been delivered: all
 * that is not marked as seen, if it does not hold that entry. */
void consumer_return_unseen(struct consumer *consumer, uint64_t last_seen);

/* For an orderly close: pauses it, and settles all that it holds as SETTLE_UNSURE. */
void consumer_return_all(struct consumer *consumer);

/* Gives the consumer entries that its client got over an earlier connection, without delivering them again.
 * NULL: some are being paged in; ask again, with the same list. Otherwise one result for each, which the
 * caller frees. */
enum take_back *consumer_take_back(struct consumer *consumer, const uint64_t *sequences, size_t count);

/* Call it before the first consumer_resume. The consumer then gets only entries that exist now, so that one
 * that dies again is not replayed for ever, and gets them whoever has their message group. */
void consumer_become_mover(struct consumer *consumer);

/* Moves an entry that the consumer holds to the end of a queue in the same vhost, as a message without a
 * past. Without `to` that is the queue where it died, and one that a bridge set aside keeps its route. That
 * queue's time to live applies. ERR_NOT_FOUND: it is not held, did not die in a queue, or the queue is gone.
 * ERR_LIMIT: the queue is at its declared length, or would drop a message for it. ERR_INVALID or ERR_LIMIT:
 * the queue cannot be made. The consumer's user must have the right to write there. */
int consumer_move(struct consumer *consumer, uint64_t sequence, const char *to, struct error *err);

/* The rest is for a consumer that takes messages to somewhere else. It must hold each entry that is named. */

/* If that durable subscription exists, it keeps what it holds and is from now on to the spec's topics, which
 * must be valid. Returns whether it exists. */
bool subscription_redirect(struct dispatcher *dispatcher, const struct consumer_spec *spec);

/* Whether somebody would take what is sent to this queue or topic: a consumer that is not passing, or a
 * subscription whose client id is not `ignored_client_id`. */
bool destination_is_wanted(struct dispatcher *dispatcher, struct destination destination,
                           const char *ignored_client_id);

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
