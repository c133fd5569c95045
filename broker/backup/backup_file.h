/* Reading a backup from a file or a pipe, row by row, with every check, and perhaps restoring it. Blocking.
 */
#pragma once

#include "broker/backup/audit.h"
#include "broker/backup/format.h"

struct backup_file {
    const char *name; /* for messages */
    int descriptor;
    bool skips_audit;
    /* Optional: a folder that draft_open accepts. What does not begin as a backup leaves it untouched. */
    const char *restore_to;

    /* Filled in by the reading. */
    struct backup_label label;
    uint64_t position;
    struct audit_counts counts;
};

/* 0 if the file is whole. */
int backup_file_read(struct backup_file *file, struct error *err);

void backup_file_describe(const struct backup_file *file, FILE *out);
