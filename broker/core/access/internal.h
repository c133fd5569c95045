/* Accounts, for the rest of the core. */
#pragma once

#include "broker/core/access/access.h"
#include "broker/core/checkpoint/internal.h"

struct account {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    uint64_t id;
    struct user *user;
    struct definition definition;
};

struct accounts {
    struct base *base;
    struct checkpoint *checkpoint;
    struct account *by_id;
    struct account *by_name;
};

struct accounts *accounts_new(struct checkpoint *checkpoint);
void accounts_free(struct accounts *accounts);

/* Each returns false if the record does not fit the state. */
bool account_add(struct accounts *accounts, const Record__User *record, bool is_restored);
bool account_apply_delete(struct accounts *accounts, uint64_t id);
