/* Passwords and the cluster secret. They come from files, so that no list of processes shows them. */
#pragma once

#include "common/error.h"

#include <stdio.h>

enum {
    SECRET_SIZE_MAX = 1024,
    CLUSTER_SECRET_SIZE_LEAST = 16,
    CLUSTER_SECRETS_MAX = 2,
};

/* The first is shown to others. The second is only accepted, so that the secret can change in steps. */
struct cluster_secrets {
    size_t count;
    char at[CLUSTER_SECRETS_MAX][SECRET_SIZE_MAX + 1];
};

/* The file's one line, without a byte order mark or its line end. No error quotes the file's contents. */
int secret_read(char secret[SECRET_SIZE_MAX + 1], const char *path, struct error *err);
/* The same for the next line of a stream, which errors call `name`. */
int secret_read_from(char secret[SECRET_SIZE_MAX + 1], FILE *file, const char *name, struct error *err);
/* One a line. Blank lines do not count. */
int cluster_secrets_read(struct cluster_secrets *secrets, const char *path, struct error *err);
