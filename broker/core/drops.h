/* The messages that a master drops on purpose, counted by the reason. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

struct core;
struct send;

enum drop_reason {
    DROP_EXPIRED,
    DROP_REJECTED,
    DROP_DELIVERY_LIMIT,
    DROP_OVERFLOW,
    DROP_UNROUTABLE,
    DROP_DUPLICATE,
    DROP_PURGED,
    DROP_DELETED,
    DROP_RETENTION,
    DROP_REASONS,
};

/* One word, for a label. */
const char *drop_reason_name(enum drop_reason reason);
const char *drop_reason_text(enum drop_reason reason);

/* The core counts its own. This is for a send that its caller confirms without having it stored. */
void send_count_drop(struct core *core, const struct send *send, enum drop_reason reason);

/* Since this core began to serve. */
uint64_t core_dropped(const struct core *core, enum drop_reason reason);

struct drop_report {
    uint64_t count;
    struct error first; /* names where the first of them was */
};

/* Gives the drops since the last report, or false if there are none. Unless it `is_last`, a report follows
 * the one before it by ten seconds at least. */
bool core_take_drop_report(struct core *core, enum drop_reason reason, bool is_last,
                           struct drop_report *report);
