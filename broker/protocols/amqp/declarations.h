/* What the arguments of a queue, an exchange and a binding mean. Tables are checked ones, and errors are
 * reply codes. */
#pragma once

#include "broker/core/topology.h"
#include "broker/protocols/amqp/fields.h"
#include "broker/protocols/amqp/methods.h"

static inline const char *space_of_vhost(const char *vhost)
{
    return strcmp(vhost, "/") == 0 ? "" : vhost;
}

/* `listed` is the option that names the virtual hosts beside /. */
int vhost_check(const char *vhost, const char *listed, struct error *err);

static inline const char *vhost_of_space(const char *space)
{
    return space[0] != '\0' ? space : "/";
}

/* Traits, and the texts that they point to. The caller sets the flags that a declaration has beside its
 * table. */
struct queue_declaration {
    struct queue_traits traits; /* from QUEUE_TRAITS_UNSET */
    bool has_type;
    short_text dead_letter_exchange;
    short_text dead_letter_key;
};

struct exchange_declaration {
    struct router_traits traits;
    short_text alternate;
};

int queue_declaration_read(struct queue_declaration *declaration, struct bytes table, struct error *err);
int exchange_declaration_read(struct exchange_declaration *declaration, const char *type, struct bytes table,
                              struct error *err);

/* Whether either gives it a meaning. They pass over any other. */
bool declaration_knows_argument(const char *name);

void queue_declaration_write(struct buffer *table, const struct queue_traits *traits);
/* Returns the type. */
const char *exchange_declaration_write(struct buffer *table, const struct router_traits *traits);

/* The first argument that differs, or NULL. `declared` is NULL for a queue that another protocol created,
 * which is as durable as anyone likes. */
const char *queue_traits_differ(const struct queue_traits *given, const struct queue_traits *declared);
const char *router_traits_differ(const struct router_traits *a, const struct router_traits *b);

struct binding_conditions {
    struct condition at[CONDITIONS_MAX];
    short_text names[CONDITIONS_MAX];
};

/* Adds them to the spec, which borrows them and the table. `source` may be NULL. */
int binding_conditions_read(struct link_spec *spec, struct binding_conditions *conditions, struct bytes table,
                            const struct router_traits *source, struct error *err);

/* amq.direct and its kin, which every virtual host has. NULL for any other name. */
const struct router_traits *standard_exchange(const char *name);
/* Fails as the core does. */
int standard_exchanges_declare(struct core *core, const char *space, struct error *err);
