/* All that a serving core has which is neither a message nor temporary, for an export. Visitors must not call
 * the core, and what they get is borrowed. */
#pragma once

#include "broker/core/topology.h"

enum definition_kind {
    DEFINED_USER,
    DEFINED_QUEUE,
    DEFINED_TOPIC,
    DEFINED_ROUTER,
    DEFINED_LINK,
    DEFINED_SUBSCRIPTION,
    DEFINITION_KINDS, /* each needs only those before it */
};

/* Only the fields of its kind are set. */
struct defined {
    const struct user_spec *user;
    struct place place;               /* of a queue, a topic or a router */
    const struct queue_traits *queue; /* NULL if its first use created it */
    const struct router_traits *router;
    const struct link_spec *link;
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

/* Makes the durable subscription without consuming, or with `only_checks` nothing. ERR_IN_USE if one of that
 * name differs; else it fails as consumer_open does. */
int subscription_declare(struct core *core, const struct consumer_spec *spec, bool only_checks,
                         struct error *err);
