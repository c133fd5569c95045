#include "broker/backup/backup_file.h"

#include "broker/backup/progress.h"
#include "broker/store/draft.h"
#include "broker/store/snapshot.h"

#include <time.h>

struct reading {
    struct backup_file *file;
    struct backup_reader reader;
    struct snapshot_rows rows;
    struct audit *audit;
    struct draft *draft;
    bool has_draft_failed;
};

static int restore_row(struct reading *reading, struct bytes value, struct error *err)
{
    int rc = reading->draft == NULL ? draft_open(&reading->draft, reading->file->restore_to, err) : 0;
    if (rc == 0)
        rc = draft_add(reading->draft, &reading->rows.key, value, err);
    reading->has_draft_failed = rc != 0;
    return rc;
}

static int read_chunk(struct reading *reading, struct error *err)
{
    struct bytes rows;
    int rc = backup_read_rows(&reading->reader, &rows, err);
    for (struct cursor cursor = cursor_over(rows.data, rows.size); rc == 0 && cursor.left > 0;) {
        struct bytes value;
        rc = snapshot_take_row(&reading->rows, &cursor, &value, err);
        if (rc == 0 && !reading->file->skips_audit)
            rc = audit_row(reading->audit, key_bytes(&reading->rows.key), value, err);
        if (rc == 0 && reading->file->restore_to != NULL)
            rc = restore_row(reading, value, err);
    }
    return rc;
}

int backup_file_read(struct backup_file *file, struct error *err)
{
    struct reading reading = {file, {.descriptor = file->descriptor}, .audit = audit_new(NULL)};
    struct progress progress = progress_begin(file->restore_to != NULL ? "restoring" : "checking the backup");
    int rc = backup_read_label(&reading.reader, &file->label, err);
    while (rc == 0 && !reading.reader.has_ended) {
        rc = read_chunk(&reading, err);
        progress_show(&progress, reading.reader.offset / MIB, file->label.estimated_bytes / MIB, "MiB");
    }
    progress_end(&progress);
    buffer_release(&reading.reader.part);
    file->position = reading.reader.position;
    if (rc == 0 && (file->position == 0 || file->position != reading.rows.position))
        rc = error_set(err, ERR_DAMAGED, "its end and its rows state different positions");
    if (rc == 0)
        rc = audit_end_rows(reading.audit, err);
    file->counts = audit_counts(reading.audit);
    audit_free(reading.audit);
    if (rc != 0 && !reading.has_draft_failed)
        error_prefix(err, "backup %s", file->name);
    if (rc == 0 && file->restore_to != NULL)
        rc = draft_finish(reading.draft, file->position, file->label.format, err);
    draft_close(reading.draft);
    return rc;
}

void backup_file_describe(const struct backup_file *file, FILE *out)
{
    char taken[sizeof "2000-01-01T00:00:00Z"];
    time_t seconds = (time_t)(file->label.time_ms / 1000);
    struct tm parts;
    bool is_known = gmtime_r(&seconds, &parts) != NULL && strftime(taken, sizeof taken, "%FT%TZ", &parts) > 0;
    fprintf(out, "taken       %s\n", is_known ? taken : "at an unknown time");
    fprintf(out, "group       %s\n", file->label.group[0] != '\0' ? file->label.group : "none");
    fprintf(out, "format      %d\n", (int)file->label.format);
    if (!file->skips_audit)
        audit_describe(&file->counts, file->position, out);
}
