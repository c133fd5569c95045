/* Reading a backup from a file or a pipe, row by row, with every check. Blocking. */
#pragma once

#include "broker/backup/audit.h"
#include "broker/backup/format.h"

#include <stdio.h>

struct backup_file {
    const char *name; /* for messages */
    int descriptor;
    const char *activity; /* for the progress line */
    bool skips_audit;
    /* Optional. An error ends the reading. */
    int (*on_row)(void *arg, const struct key *key, struct bytes value, struct error *err);
    void *arg;

    /* Filled in by the reading. */
    struct backup_label label;
    uint64_t position;
    struct audit_counts counts;
};

/* 0 if the file is whole. */
int backup_file_read(struct backup_file *file, struct error *err);

void backup_file_describe(const struct backup_file *file, FILE *out);
