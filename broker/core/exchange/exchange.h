/* Exchanges and their bindings. */
#pragma once

#include "broker/model/topology.h"
#include "broker/model/user.h"

struct exchanges;

/* NULL if it does not exist; valid until the core changes. */
const struct exchange_settings *exchange_inspect(struct exchanges *exchanges, struct destination address);
/* Does nothing if it exists. ERR_INVALID or ERR_LIMIT. */
int exchange_declare(struct exchanges *exchanges, const struct user *user, struct destination address,
                     const struct exchange_settings *settings, struct error *err);
/* Does nothing if it does not exist. ERR_IN_USE if it must be unused, and has bindings. */
int exchange_remove(struct exchanges *exchanges, const struct user *user, struct destination address,
                    bool if_unused, struct error *err);

/* ERR_NOT_FOUND for either end, ERR_INVALID, or ERR_LIMIT. */
int binding_add(struct exchanges *exchanges, const struct user *user, const struct binding_spec *spec,
                struct error *err);
/* Does nothing if there is no such binding. */
int binding_remove(struct exchanges *exchanges, const struct user *user, const struct binding_spec *spec,
                   struct error *err);
