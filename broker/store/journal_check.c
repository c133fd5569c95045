/* Reading the segments of an open journal again, for the scrub. */
#include "broker/store/journal_internal.h"

uint64_t journal_newest_segment(const struct journal *journal)
{
    return journal->segments[journal->segment_count - 1].sequence;
}

uint64_t journal_disk_bytes(const struct journal *journal)
{
    uint64_t bytes = journal->offset;
    for (size_t i = 0; i + 1 < journal->segment_count; i++)
        bytes += journal->segments[i].size;
    return bytes;
}

bool journal_plan_check(const struct journal *journal, struct segment_check *check)
{
    uint64_t oldest = journal->segments[0].sequence;
    check->sequence = MAXIMUM(check->sequence, MAXIMUM(oldest, journal->abandoned_through + 1));
    if (check->sequence > journal_newest_segment(journal))
        return false;
    check->last_position = MINIMUM(journal_segment_end(journal, check->sequence - oldest), journal->synced);
    return true;
}

int journal_check_segment(const struct journal *journal, const struct segment_check *check, uint64_t *bytes,
                          struct error *err)
{
    struct segment_scan scan;
    int rc = segment_scan_open(&scan, journal->folder, check->sequence, err);
    for (struct bytes batches; rc == 0 && scan.position <= check->last_position;)
        rc = segment_scan_next(&scan, &batches, err);
    *bytes = scan.offset;
    segment_scan_close(&scan);
    return rc == ERR_NOT_FOUND ? ERR_DAMAGED : rc;
}

bool journal_abandon_segment(struct journal *journal, const struct segment_check *check)
{
    struct segment_check now = *check;
    if (!journal_plan_check(journal, &now) || now.sequence != check->sequence ||
        now.last_position < check->last_position)
        return false;
    journal->abandoned_through = check->sequence;
    if (check->sequence == journal_newest_segment(journal)) {
        journal->must_roll = true;
        journal->must_write = true;
    }
    return true;
}
