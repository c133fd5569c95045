/* The mode on PostgreSQL: the database holds the lock, the journal's second copy and a snapshot.
 * docs/postgresql.md gives the tables. */
#pragma once

#include "replication/mode.h"

struct database_config {
    const char *connection; /* libpq's connection string or URI */
    char password[SECRET_SIZE_MAX + 1];
};

/* Loads libpq, and checks the connection string. Call it first. */
int database_prepare(const struct database_config *config, struct error *err);
/* The mode's configuration is a struct database_config. */
mode_open_fn database_open;
