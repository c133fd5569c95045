#include "broker/backup/backup_file.h"

#include "broker/backup/progress.h"
#include "broker/store/snapshot.h"
#include "common/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#define PIECE_BYTES (1 * MIB)

struct reading {
    struct backup_file *file;
    struct snapshot_rows rows;
    struct audit *audit;
    bool is_callers_error;
};

static int take_rows(void *arg, struct bytes rows, struct error *err)
{
    struct reading *reading = arg;
    const struct backup_file *file = reading->file;
    int rc = 0;
    for (struct cursor cursor = cursor_over(rows.data, rows.size); rc == 0 && cursor.left > 0;) {
        struct bytes value;
        rc = snapshot_take_row(&reading->rows, &cursor, &value, err);
        if (rc == 0 && !file->skips_audit)
            rc = audit_row(reading->audit, key_bytes(&reading->rows.key), value, err);
        if (rc == 0 && file->on_row != NULL) {
            rc = file->on_row(file->arg, &reading->rows.key, value, err);
            reading->is_callers_error = rc != 0;
        }
    }
    return rc;
}

static int decode_all(const struct backup_file *file, struct backup_decoder *decoder, struct error *err)
{
    struct progress progress = progress_begin(file->activity);
    uint8_t *piece = memory_allocate(PIECE_BYTES);
    int rc = 0;
    for (ssize_t size; rc == 0 && (size = read(file->descriptor, piece, PIECE_BYTES)) != 0;) {
        if (size > 0)
            rc = backup_decode(decoder, (struct bytes){piece, (size_t)size}, err);
        else if (errno != EINTR)
            rc = error_from_errno(err, "cannot read it");
        progress_show(&progress, decoder->offset / MIB, decoder->label.estimated_bytes / MIB, "MiB");
    }
    free(piece);
    progress_end(&progress);
    return rc != 0 ? rc : backup_decode_finish(decoder, err);
}

int backup_file_read(struct backup_file *file, struct error *err)
{
    struct reading reading = {.file = file, .audit = audit_new(NULL)};
    struct backup_decoder decoder = {.on_rows = take_rows, .arg = &reading};
    int rc = decode_all(file, &decoder, err);
    if (rc == 0 && (decoder.position == 0 || decoder.position != reading.rows.position))
        rc = error_set(err, ERR_DAMAGED, "its end and its rows state different positions");
    if (rc == 0)
        rc = audit_end_rows(reading.audit, err);
    file->label = decoder.label;
    file->position = decoder.position;
    file->counts = audit_counts(reading.audit);
    backup_decoder_release(&decoder);
    audit_free(reading.audit);
    return rc == 0 || reading.is_callers_error ? rc : error_wrap(err, rc, "backup %s", file->name);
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
