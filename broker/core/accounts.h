/* The users that a group has stored. They are journalled like all else, so a slave knows them too. */
#pragma once

#include "broker/core/user.h"

struct core;

/* Adds the user, or replaces the one of that name unless nothing differs. ERR_INVALID or ERR_LIMIT. */
int account_put(struct core *core, const struct user_spec *spec, struct error *err);
/* ERR_NOT_FOUND. */
int account_remove(struct core *core, const char *name, struct error *err);

/* These work on any core. Users are borrowed. */
struct user *account_find(struct core *core, const char *name);
size_t account_count(const struct core *core);
void accounts_visit(struct core *core, void (*visit)(void *arg, const struct user *user), void *arg);
