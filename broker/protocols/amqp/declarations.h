/* What the arguments of a queue, an exchange and a binding mean. Tables are checked ones, and errors are
 * reply codes. */
#pragma once

#include "broker/protocols/amqp/fields.h"
#include "broker/protocols/amqp/methods.h"
#include "broker/session/host.h"

static inline const char *vhost_from_text(const char *vhost)
{
    return strcmp(vhost, "/") == 0 ? "" : vhost;
}

/* `listed` is the option that names the virtual hosts beside /. */
int vhost_check(const char *vhost, const char *listed, struct error *err);

static inline const char *vhost_to_text(const char *vhost)
{
    return vhost[0] != '\0' ? vhost : "/";
}

/* Settings, and the texts that they point to. The caller sets the flags that a declaration has beside its
 * table. */
struct queue_declaration {
    struct queue_settings settings; /* from QUEUE_SETTINGS_UNSET */
    bool has_type;
    short_text dead_letter_exchange;
    short_text dead_letter_key;
};

struct exchange_declaration {
    struct exchange_settings settings;
    short_text alternate;
};

int queue_declaration_read(struct queue_declaration *declaration, struct bytes table, struct error *err);
int exchange_declaration_read(struct exchange_declaration *declaration, const char *type, struct bytes table,
                              struct error *err);

/* Whether either gives it a meaning. They pass over any other. */
bool declaration_knows_argument(const char *name);

void queue_declaration_write(struct buffer *table, const struct queue_settings *settings);
/* Returns the type. */
const char *exchange_declaration_write(struct buffer *table, const struct exchange_settings *settings);

/* The first argument that differs, or NULL. `declared` is NULL for a queue that another protocol created,
 * which is as durable as anyone likes. */
const char *queue_settings_differ(const struct queue_settings *given, const struct queue_settings *declared);
const char *exchange_settings_differ(const struct exchange_settings *a, const struct exchange_settings *b);

struct binding_conditions {
    struct condition at[CONDITIONS_MAX];
    short_text names[CONDITIONS_MAX];
};

/* Adds them to the spec, which borrows them and the table. `source` may be NULL. */
int binding_conditions_read(struct binding_spec *spec, struct binding_conditions *conditions,
                            struct bytes table, const struct exchange_settings *source, struct error *err);

/* amq.direct and its kin, which every virtual host has. NULL for any other name. */
const struct exchange_settings *standard_exchange(const char *name);
/* Fails as the core does. */
int standard_exchanges_declare(struct host *host, const char *vhost, struct error *err);
