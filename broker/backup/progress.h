/* A line on standard error that says how far a long step has come, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *activity;
    bool is_visible;
    uint64_t shown_ms;
};

struct progress progress_begin(const char *activity);
/* Cheap enough for each row. `total` may be an estimate, or 0 if it is unknown. */
void progress_show(struct progress *progress, uint64_t done, uint64_t total, const char *unit);
/* Erases the line. */
void progress_end(const struct progress *progress);
