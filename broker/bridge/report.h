/* What an operator is told of a bridge: in the log, and in the status. */
#pragma once

#include "common/loop.h"

#include <stdbool.h>

enum {
    BRIDGE_DETAIL_MAX = 32 << 10, /* enough for every queue of a drain */
};

enum bridge_state {
    BRIDGE_STANDBY, /* the broker does not serve */
    BRIDGE_CONNECTING,
    BRIDGE_RUNNING,
    BRIDGE_IMPAIRED, /* it runs, but leaves some messages where they are */
    BRIDGE_BLOCKED,  /* the side that is to store the messages has no room */
    BRIDGE_DOWN,
};

struct bridge_report {
    const char *name;
    struct loop *loop;
    enum bridge_state state;
    char detail[BRIDGE_DETAIL_MAX]; /* why it is not simply running */
    uint64_t moved;                 /* these two count from the start of the process */
    uint64_t refused;
    size_t fetches;      /* that a drain has under way */
    uint64_t fetched_ms; /* when the last began */

    uint64_t quiet_until_ms;
    uint64_t refusals_quiet_until_ms;
    enum bridge_state logged;
};

const char *bridge_state_word(enum bridge_state state);

/* Trouble is logged at once, and then at most every ten seconds. `detail` is NULL without trouble. */
void report_state(struct bridge_report *report, enum bridge_state state, const char *detail);
/* Counts one message that has not crossed, and logs at the same rate. */
void report_refusal(struct bridge_report *report, const char *fate, const char *cause);
