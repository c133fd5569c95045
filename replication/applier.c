#include "replication/applier.h"

#include "common/log.h"

#include <inttypes.h>

bool applier_is_full(const struct applier *applier, const struct store *store)
{
    return journal_unsynced_bytes(store->journal) >= store->config.segment_size / 2 ||
           applier->is_full(applier->arg);
}

int applier_install(const struct applier *applier, struct store *store, struct snapshot_sink *snapshot,
                    struct error *err)
{
    applier->unload(applier->arg);
    int rc = snapshot_sink_install(snapshot, err);
    applier->load(applier->arg);
    snapshot_sink_close(snapshot);
    if (rc == 0)
        log_info("installed a snapshot at position %" PRIu64, store->checkpoint);
    return rc;
}

int follower_take_format(struct store *store, uint64_t format, struct error *err)
{
    if (format > DATA_FORMAT_NEWEST)
        return error_set(err, ERR_INVALID,
                         "the group's data has format %" PRIu64
                         " and this release reads up to %d; run a newer release",
                         format, DATA_FORMAT_NEWEST);
    store_raise_format(store, (enum data_format)format);
    return 0;
}

void follower_cut_journal(struct store *store, uint64_t position)
{
    uint64_t last = journal_last(store->journal);
    if (position >= last)
        return;
    log_info("cutting %" PRIu64 " unconfirmed batches after position %" PRIu64, last - position, position);
    journal_truncate(store->journal, position);
}
