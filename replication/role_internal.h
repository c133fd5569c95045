/* Shared by the role's files. */
#pragma once

#include "replication/role.h"

static inline bool role_uses_lock(const struct role *role)
{
    return role->config.second_copy != SECOND_COPY_SLAVE;
}

bool role_is_self(const struct role *role, const struct member *member);
/* The next epoch, with this broker as its master. Only one that resumes keeps the slave. */
struct group_record role_next_epoch(const struct role *role);
bool role_may_ask(const struct role *role);
/* The request is to be sent with `wanted` as it stands, but for the master, which is this broker. */
enum role_action role_ask(struct role *role, enum role_purpose purpose, enum arbiter_operation operation,
                          const struct group_record *wanted);
bool role_record_is_foreign(const struct role *role);
bool role_record_is_lost(const struct role *role);
/* The record names this broker, whose journal is shorter than it was when the record was written. */
bool role_is_rolled_back(const struct role *role);
void role_begin_seeking(struct role *role);

/* For an order that waits while nothing is with the arbiter. */
enum role_action order_step(struct role *role);
void order_on_outcome(struct role *role, const struct arbiter_outcome *outcome);
void order_watch_adoption(struct role *role);

enum role_action master_open_epoch(struct role *role);
enum role_action master_step(struct role *role);
void master_on_outcome(struct role *role, enum role_purpose purpose, enum arbiter_result result);
