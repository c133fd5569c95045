#include "broker/backup/verify.h"

#include "broker/backup/audit.h"
#include "broker/backup/progress.h"
#include "broker/store/offline.h"

#include <inttypes.h>

struct verifying {
    struct offline_store store;
    struct audit *audit;
    struct progress progress;
    struct journal_inspection journal;
    uint64_t batches;
};

static int check_rows(struct verifying *work, struct error *err)
{
    struct kv_scan *scan = kv_scan_open(work->store.kv, &(struct key){0}, &STORE_END_KEY);
    uint64_t total = kv_size(work->store.kv);
    struct bytes key;
    struct bytes value;
    int rc;
    work->progress = progress_begin("checking the checkpoint");
    for (uint64_t done = 0; (rc = kv_scan_next(scan, &key, &value, err)) == 0;
         done += key.size + value.size) {
        progress_show(&work->progress, done / MIB, total / MIB, "MiB");
        rc = audit_row(work->audit, key, value, err);
        if (rc != 0)
            break;
    }
    progress_end(&work->progress);
    kv_scan_close(scan);
    return rc == ERR_NOT_FOUND ? audit_end_rows(work->audit, err) : rc;
}

static int check_batch(void *arg, const struct batch *batch, struct error *err)
{
    struct verifying *work = arg;
    work->batches++;
    progress_show(&work->progress, work->journal.segments_read, work->journal.segments, "segments");
    return batch->position > work->store.checkpoint ? audit_batch(work->audit, batch, err) : 0;
}

static int check_journal(struct verifying *work, struct error *err)
{
    work->progress = progress_begin("checking the journal");
    work->journal = (struct journal_inspection){.visit = check_batch, .arg = work};
    int rc = offline_inspect_journal(&work->store, &work->journal, err);
    progress_end(&work->progress);
    return rc;
}

static void describe(const struct verifying *work, FILE *out)
{
    const struct identity *identity = &work->store.identity;
    struct audit_counts counts = audit_counts(work->audit);
    fprintf(out, "store id    %016" PRIx64 "\n", identity->store_id);
    fprintf(out, "group       %s\n", identity->history_id != 0 ? identity->group : "none");
    fprintf(out, "format      %d\n", (int)identity->format);
    fprintf(out,
            "journal     %" PRIu64 " batches in %zu segments, to position %" PRIu64 ", committed to %" PRIu64
            "\n",
            work->batches, work->journal.segments, work->journal.last, work->journal.commit);
    audit_describe(&counts, work->store.checkpoint, out);
}

int verify_folder(const char *folder, FILE *out, struct error *err)
{
    struct verifying work = {0};
    int rc = offline_open(&work.store, folder, err);
    if (rc == 0) {
        work.audit = audit_new(work.store.kv);
        rc = check_rows(&work, err);
    }
    if (rc == 0)
        rc = check_journal(&work, err);
    if (rc == 0)
        describe(&work, out);
    audit_free(work.audit);
    offline_close(&work.store);
    return rc == 0 ? 0
                   : error_wrap(err, rc, "data folder %s%s", folder, rc == ERR_DAMAGED ? " is damaged" : "");
}
