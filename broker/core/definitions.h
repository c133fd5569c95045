/* All that a serving core has which is neither a message nor temporary, for an export. Visitors must not call
 * the core, and what they get is borrowed. */
#pragma once

#include "broker/model/consume.h"
#include "broker/model/topology.h"

struct core;

enum definition_kind {
    DEFINED_USER,
    DEFINED_QUEUE,
    DEFINED_TOPIC,
    DEFINED_EXCHANGE,
    DEFINED_BINDING,
    DEFINED_SUBSCRIPTION,
    DEFINITION_KINDS, /* each needs only those before it */
};

/* Only the fields of its kind are set. */
struct defined {
    const struct user_spec *user;
    struct destination address;         /* of a queue, a topic or an exchange */
    const struct queue_settings *queue; /* NULL if its first use created it */
    const struct exchange_settings *exchange;
    const struct binding_spec *binding;
    const struct consumer_spec *subscription;
};

/* A walk over what existed when it began, which may go on after the core has changed. */
struct definition_walk {
    uint64_t from;
    uint64_t to;
};

struct definition_walk definitions_begin(const struct core *core);
/* Visits the next `most` of one kind. Returns whether there may be more. */
bool definitions_visit(struct core *core, enum definition_kind kind, struct definition_walk *walk,
                       size_t most, void (*visit)(void *arg, const struct defined *defined), void *arg);
