/* Finding what a journal folder holds after any kind of stop. */
#include "broker/store/journal_internal.h"

#include "common/memory.h"
#include "common/text.h"

#include <inttypes.h>

static int note_file(void *arg, const char *name, struct error *err)
{
    struct journal *journal = arg;
    char path[DISK_PATH_MAX];
    char *suffix;
    uint64_t sequence = strtoull(name, &suffix, 10);
    if (strcmp(suffix, SEGMENT_SUFFIX) == 0) {
        GROW(journal->segments, journal->segment_capacity, journal->segment_count + 1);
        journal->segments[journal->segment_count++] = (struct segment){.sequence = sequence};
    } else if (strcmp(suffix, SPARE_SUFFIX) == 0 && sequence != 0 && journal->inspection == NULL) {
        if (journal->spare_count == SPARES_MAX)
            return disk_remove(disk_path(path, journal->folder, "%s", name), err);
        journal->spares[journal->spare_count++] = sequence;
    }
    return 0;
}

static int compare_sequences(const void *left, const void *right)
{
    const struct segment *a = left;
    const struct segment *b = right;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static int read_headers(struct journal *journal, struct error *err)
{
    int rc = disk_list(journal->folder, note_file, journal, err);
    if (rc != 0)
        return rc == ERR_NOT_FOUND ? ERR_DAMAGED : rc;
    if (journal->segment_count == 0)
        return error_set(err, ERR_DAMAGED, "it has no segments");
    qsort(journal->segments, journal->segment_count, sizeof *journal->segments, compare_sequences);
    for (size_t i = 0; rc == 0 && i < journal->segment_count; i++) {
        struct segment_scan scan;
        if (journal->segments[i].sequence != journal->segments[0].sequence + i)
            return error_set(err, ERR_DAMAGED, "segment %" PRIu64 " is missing",
                             journal->segments[0].sequence + i);
        rc = segment_scan_open(&scan, journal->folder, journal->segments[i].sequence, err);
        journal->segments[i] = scan.segment;
        segment_scan_close(&scan);
    }
    return rc;
}

static int note_batches(struct journal *journal, struct bytes batches, uint64_t checkpoint, uint64_t end,
                        struct error *err)
{
    const struct journal_inspection *inspection = journal->inspection;
    int rc = 0;
    while (rc == 0 && batches.size > 0) {
        struct batch batch;
        stripe_take_batch(&batches, &batch);
        if (batch.position > checkpoint && batch.position <= end &&
            !epochs_note(&journal->epochs, (struct epoch){batch.epoch, batch.nonce, batch.position}))
            return error_set(err, ERR_DAMAGED, "batch %" PRIu64 " has an epoch out of order", batch.position);
        if (inspection != NULL && batch.position <= end)
            rc = inspection->visit(inspection->arg, &batch, err);
    }
    return rc;
}

static int scan_segment(struct journal *journal, size_t index, uint64_t checkpoint, struct error *err)
{
    uint64_t end = journal_segment_end(journal, index);
    struct segment_scan scan;
    int rc = segment_scan_open(&scan, journal->folder, journal->segments[index].sequence, err);
    while (rc == 0) {
        struct bytes batches;
        rc = segment_scan_next(&scan, &batches, err);
        if (rc == 0)
            rc = note_batches(journal, batches, checkpoint, end, err);
    }
    if (rc == ERR_NOT_FOUND && end == UINT64_MAX)
        rc = segment_scan_check_end(&scan, err);
    else if (rc == ERR_NOT_FOUND)
        rc = scan.position > end ? 0 : ERR_DAMAGED;
    journal->last = scan.position - 1;
    journal->commit = MAXIMUM(journal->commit, scan.commit);
    segment_scan_close(&scan);
    return rc;
}

/* After the death of the process alone, what it wrote last may be readable and yet not be on the disk. */
static int sync_newest(struct journal *journal, struct error *err)
{
    char path[DISK_PATH_MAX];
    struct file *file = NULL;
    segment_path(path, journal->folder, journal->segments[journal->segment_count - 1].sequence,
                 SEGMENT_SUFFIX);
    int rc = file_open(&file, path, FILE_READ, err);
    if (rc == 0)
        rc = file_sync(file, err);
    file_close(file);
    return rc != 0 ? rc : disk_sync_folder(journal->folder, err);
}

static int scan_segments(struct journal *journal, uint64_t checkpoint, struct error *err)
{
    struct journal_inspection *inspection = journal->inspection;
    journal->commit = checkpoint;
    int rc = read_headers(journal, err);
    size_t index = journal_find_segment(journal, checkpoint + 1);
    if (rc == 0 && index == journal->segment_count)
        rc = error_set(err, ERR_DAMAGED, "it begins after the checkpoint, which is at %" PRIu64, checkpoint);
    for (size_t i = inspection != NULL ? 0 : index; rc == 0 && i < journal->segment_count; i++) {
        if (inspection != NULL) {
            inspection->segments = journal->segment_count;
            inspection->segments_read = i;
        }
        rc = scan_segment(journal, i, checkpoint, err);
    }
    if (rc == 0 && journal->last < journal->commit)
        rc = error_set(err, ERR_DAMAGED, "it ends at %" PRIu64 ", before the commit point %" PRIu64,
                       journal->last, journal->commit);
    return rc;
}

int journal_inspect(const char *folder, uint64_t checkpoint, const struct epochs *epochs,
                    struct journal_inspection *inspection, struct error *err)
{
    struct journal journal = {.inspection = inspection};
    TEXT_COPY(journal.folder, folder);
    for (size_t i = 0; i < epochs->count; i++)
        epochs_note(&journal.epochs, epochs->items[i]);
    int rc = scan_segments(&journal, checkpoint, err);
    inspection->last = journal.last;
    inspection->commit = journal.commit;
    epochs_release(&journal.epochs);
    free(journal.segments);
    return rc == 0 ? 0 : error_wrap(err, rc, "journal %s", folder);
}

int journal_recover(struct journal *journal, uint64_t checkpoint, struct error *err)
{
    int rc = scan_segments(journal, checkpoint, err);
    if (rc == 0)
        rc = sync_newest(journal, err);
    return rc == 0 ? 0 : error_wrap(err, rc, "journal %s", journal->folder);
}
