/* Queues and topics. A first use creates them too. Whatever takes a user may fail with ERR_DENIED, and has
 * then changed nothing. */
#pragma once

#include "broker/model/events.h"
#include "broker/model/topology.h"

struct queues;

/* Does nothing if it exists. A temporary one is then claimed, until destination_delete or
 * destination_abandon. ERR_INVALID, ERR_LIMIT, or ERR_IN_USE if it is claimed already. */
int destination_create(struct queues *queues, const struct user *user, struct destination destination,
                       struct error *err);
/* A temporary one is deleted unless destination_create claims it within ORPHAN_PATIENCE_MS. A takeover
 * abandons them all. */
void destination_abandon(struct queues *queues, struct destination destination);
/* The visitor may send, but not delete. */
void destinations_visit(struct queues *queues, destination_fn *visit, void *arg);
void destinations_visit_temporary(struct queues *queues, destination_fn *visit, void *arg);

/* For a protocol that refuses a producer before its first send. The name may be composite. */
int destination_check_right(struct queues *queues, const struct user *user, enum right right,
                            struct destination destination, struct error *err);

/* Whether any subscription's pattern matches the topic. */
bool topic_has_subscribers(struct queues *queues, const char *name);

/* A lost connection looks like its client's death, which a message may have caused. If the client comes back,
 * it was not. The name is the same for each connection of one running client. This notes the strikes from
 * here to client_loss_end. */
void client_loss_begin(struct queues *queues, struct bytes name);
void client_loss_end(struct queues *queues);
/* Takes them back, within ORPHAN_PATIENCE_MS. */
void client_pardon(struct queues *queues, struct bytes name);

/* A made-up name that is free passes, so use it only where no queue is created under a name of the user's
 * choice. */
int queue_check_right(struct queues *queues, const struct user *user, enum right right,
                      struct destination address, struct error *err);
/* False if it does not exist. */
bool queue_inspect(struct queues *queues, struct destination address, struct queue_facts *facts);
/* The settings that a first use would give it. ERR_LIMIT: it could not be created. */
int queue_plan(struct queues *queues, struct destination address, struct queue_settings *settings,
               struct error *err);
/* Creates it, or only renews it if it exists. ERR_INVALID or ERR_LIMIT. */
int queue_declare(struct queues *queues, const struct user *user, struct destination address,
                  const struct queue_settings *settings, struct owner *owner, struct error *err);
/* Counts as a use, so that its idle time starts anew. Does nothing if it does not exist. */
void queue_renew(struct queues *queues, struct destination address);
/* Begins to drop the messages that wait now, and delivers nothing meanwhile; queue_facts.is_purging tells
 * when they are gone. */
int queue_purge(struct queues *queues, const struct user *user, struct destination address,
                struct error *err);

/* Whether a queue that destination_is_full has found full has got room since the last call. */
bool queues_take_room_event(struct queues *queues);
