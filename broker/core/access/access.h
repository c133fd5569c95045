/* The users that a group has stored. They are journalled like all else, so a slave knows them too. */
#pragma once

#include "broker/model/user.h"

struct accounts;

/* Adds the user, or replaces the one of that name unless nothing differs. ERR_INVALID or ERR_LIMIT. */
int account_put(struct accounts *accounts, const struct user_spec *spec, struct error *err);
/* ERR_NOT_FOUND. */
int account_remove(struct accounts *accounts, const char *name, struct error *err);

/* These work on any core. Users are borrowed. */
struct user *account_find(struct accounts *accounts, const char *name);
size_t account_count(const struct accounts *accounts);
void accounts_visit(struct accounts *accounts, void (*visit)(void *arg, const struct user *user), void *arg);
