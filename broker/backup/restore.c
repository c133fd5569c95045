#include "broker/backup/restore.h"

#include "broker/store/draft.h"

struct restoring {
    const char *folder;
    struct draft *draft;
};

static int add_row(void *arg, const struct key *key, struct bytes value, struct error *err)
{
    struct restoring *restoring = arg;
    int rc = restoring->draft == NULL ? draft_open(&restoring->draft, restoring->folder, err) : 0;
    return rc != 0 ? rc : draft_add(restoring->draft, key, value, err);
}

int restore_backup(struct backup_file *file, const char *folder, struct error *err)
{
    struct restoring restoring = {.folder = folder};
    file->activity = "restoring";
    file->on_row = add_row;
    file->arg = &restoring;
    int rc = backup_file_read(file, err);
    if (rc == 0)
        rc = draft_finish(restoring.draft, file->position, file->label.format, err);
    draft_close(restoring.draft);
    file->arg = NULL;
    return rc;
}
