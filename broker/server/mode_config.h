/* The options that choose who decides which broker is the master. docs/modes.md compares the choices. */
#pragma once

#include "common/options.h"
#include "replication/outside/database.h"
#include "replication/outside/etcd.h"

struct mode_config {
    char arbiter[OPTION_TEXT_MAX];
    char arbiter_ca[OPTION_TEXT_MAX];
    char arbiter_cert[OPTION_TEXT_MAX];
    char arbiter_key[OPTION_TEXT_MAX];
    char arbiter_user[OPTION_TEXT_MAX];
    char arbiter_password_file[OPTION_TEXT_MAX];
    char connection[OPTION_TEXT_MAX];
    char database_password_file[OPTION_TEXT_MAX];
    bool shared_store;

    /* What follows from them. */
    Cluster__Keeper arbiter_kind;
    struct etcd_config etcd;
    struct database_config database;
    mode_open_fn *open; /* mode_load sets it for a mode that is not built in */
    const void *open_arg;
};

int mode_config_complete(struct mode_config *config, struct error *err);

/* Loads the libraries that the options call for, and sets `config->open`. The simulator lacks it. */
int mode_load(struct mode_config *config, struct error *err);

/* Whether something else than a slave has the second copy. */
static inline bool mode_uses_storage(const struct mode_config *config)
{
    return config->arbiter_kind == CLUSTER__KEEPER__DATABASE ||
           config->arbiter_kind == CLUSTER__KEEPER__SHARED_STORE;
}
