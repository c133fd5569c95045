#include "broker/backup/progress.h"

#include "common/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

enum {
    PERIOD_MS = 200
};

struct progress progress_begin(const char *activity)
{
    return (struct progress){.activity = activity, .is_visible = isatty(STDERR_FILENO)};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total, const char *unit)
{
    if (!progress->is_visible)
        return;
    uint64_t now_ms = clock_ms();
    if (now_ms - progress->shown_ms < PERIOD_MS)
        return;
    progress->shown_ms = now_ms;
    if (total > done)
        fprintf(stderr, ERASE_LINE "%s: %" PRIu64 " of about %" PRIu64 " %s", progress->activity, done, total,
                unit);
    else
        fprintf(stderr, ERASE_LINE "%s: %" PRIu64 " %s", progress->activity, done, unit);
}

void progress_end(const struct progress *progress)
{
    if (progress->shown_ms != 0)
        fputs(ERASE_LINE, stderr);
}
