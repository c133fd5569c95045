/* Shared by the role's files. */
#pragma once

#include "replication/role.h"

bool role_may_ask(const struct role *role);
/* The request is to be sent with `wanted` as it stands, but for the master, which is this broker. */
enum role_action role_ask(struct role *role, enum role_errand errand, enum arbiter_operation operation,
                          const struct group_record *wanted);
bool role_record_is_foreign(const struct role *role);
bool role_record_is_lost(const struct role *role);
/* The record names this broker, whose journal is shorter than it was when the record was written. */
bool role_is_rolled_back(const struct role *role);
void role_begin_seeking(struct role *role);

enum role_action master_open_epoch(struct role *role);
enum role_action master_step(struct role *role);
void master_on_outcome(struct role *role, enum role_errand errand, enum arbiter_result result);
