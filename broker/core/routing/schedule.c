/* Delayed and repeating messages. One waits in the schedule with its due time as its expiry, moves to the
 * rerouted messages then, and is sent from there like a new message. */
#include "broker/core/routing/cron.h"
#include "broker/core/routing/internal.h"

#define SPAN_MAX_MS (100ULL * 366 * 24 * 3600 * 1000)
/* Stands for a time to live of 0. A release that does not know it keeps the message. */
#define TTL_OF_NOTHING (SPAN_MAX_MS + 1)

enum {
    RETRY_MS = 1000
};

static int begin_round(Record__Schedule *record, uint64_t now_ms, struct error *err)
{
    /* The clock's value is rounded down, and nothing may come early. */
    uint64_t start_ms = now_ms + 1;
    int rc = record->cron[0] == '\0' ? 0 : cron_next(record->cron, now_ms, &start_ms, err);
    record->due_ms = start_ms + record->delay_ms;
    record->repeats_left = record->repeats;
    return rc;
}

int schedule_encode(const struct send *send, const struct schedule *schedule, uint64_t now_ms,
                    Record__Schedule *record, struct error *err)
{
    const struct envelope *envelope = &send->envelope;
    uint64_t sent_ms = envelope->timestamp_ms != 0 ? envelope->timestamp_ms : now_ms;
    if (schedule->delay_ms > SPAN_MAX_MS || schedule->period_ms > SPAN_MAX_MS)
        return error_set(err, ERR_INVALID, "a delay or a period can be 100 years at most");
    if (schedule->cron != NULL && strlen(schedule->cron) > CRON_SIZE_MAX)
        return error_set(err, ERR_INVALID, "a cron entry can have %d bytes", CRON_SIZE_MAX);
    record__schedule__init(record);
    record->delay_ms = schedule->delay_ms;
    record->period_ms = schedule->period_ms;
    record->repeats = schedule->repeats;
    record->cron = schedule->cron != NULL ? (char *)schedule->cron : record->cron;
    record->client_id = send->client_id != NULL ? (char *)send->client_id : record->client_id;
    if (envelope->expires_ms == EXPIRES_UNLESS_TAKEN)
        record->ttl_ms = TTL_OF_NOTHING;
    else if (envelope->expires_ms != 0)
        record->ttl_ms =
            envelope->expires_ms > sent_ms ? MINIMUM(envelope->expires_ms - sent_ms, SPAN_MAX_MS) : 1;
    return begin_round(record, now_ms, err);
}

/* Returns whether there is a next time. Times that were missed are not made up for by haste. */
static bool advance(Record__Schedule *schedule, uint64_t now_ms)
{
    if (schedule->repeats_left == 0)
        return schedule->cron[0] != '\0' && begin_round(schedule, now_ms, ERROR_IGNORED) == 0;
    schedule->repeats_left -= schedule->repeats_left != UINT64_MAX;
    schedule->due_ms += schedule->period_ms;
    if (schedule->due_ms <= now_ms)
        schedule->due_ms = now_ms + schedule->period_ms;
    return true;
}

static uint64_t expiry_when_due(const Record__Schedule *schedule, uint64_t now_ms)
{
    if (schedule->ttl_ms == TTL_OF_NOTHING)
        return EXPIRES_UNLESS_TAKEN;
    return schedule->ttl_ms != 0 ? now_ms + schedule->ttl_ms : 0;
}

void schedule_run(struct router *router, struct entry *entry, const Record__Note *note)
{
    Record__Schedule schedule = *note->schedule;
    Record__Note next = *note;
    next.schedule = &schedule;
    next.occurrence++;
    /* The last time frees as much disk as it takes; any other adds to it. */
    bool goes_on = advance(&schedule, router->base->now_ms);
    int rc = goes_on && router->base->refusal != NULL
                 ? ERR_NO_SPACE
                 : router_send_again(router, entry, &next, expiry_when_due(&schedule, router->base->now_ms));
    if (rc == ERR_UNFINISHED)
        return;
    if (rc == ERR_NO_SPACE || rc == ERR_LIMIT) {
        schedule = *note->schedule;
        schedule.due_ms = router->base->now_ms + RETRY_MS;
        next.occurrence--;
    } else if (note->death != DEATH_NONE && note->route != NULL && (rc != 0 || router->targets.count == 0)) {
        death_keep_unrouted(router->queues, entry, note);
        return;
    } else if (rc != 0 || !goes_on) {
        entry_delete(router->queues, entry);
        return;
    }
    entry_move(router->queues, entry, queue_need(router->queues, RECORD__KIND__SCHEDULE, "", SCHEDULE_NAME),
               schedule.due_ms, &next);
}
