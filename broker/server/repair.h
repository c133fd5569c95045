/* What a broker does about damage that the scrub has found in its checkpoint. A damaged copy is mostly good,
 * so it is given up only for one that has been read whole since. No I/O. */
#pragma once

#include "broker/store/scrub.h"

struct repair_view {
    bool is_damaged;
    bool is_in_the_way; /* a client waits for rows that cannot be read */
    enum copy_state peer;
    bool is_following;
    bool can_hand_over; /* a master with an in-sync slave and an arbiter */
    bool needs_two_copies;
    bool has_room; /* for an empty store */
};

enum repair_action {
    REPAIR_NOTHING,
    REPAIR_HAND_OVER,
    REPAIR_REFILL, /* set the data aside, and copy the master's */
};

struct repair_step {
    enum repair_action action;
    const char *text; /* for people; empty without damage */
};

struct repair_step repair_decide(const struct repair_view *view);
