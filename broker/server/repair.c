#include "broker/server/repair.h"

static struct repair_step wait_because(const char *text)
{
    return (struct repair_step){REPAIR_NOTHING, text};
}

struct repair_step repair_decide(const struct repair_view *view)
{
    if (!view->is_damaged)
        return wait_because("");
    /* A hand-over gives nothing up, and the other copy is unlikely to lack the same rows. */
    if (view->can_hand_over && (view->is_in_the_way || view->peer == COPY_VERIFIED))
        return (struct repair_step){REPAIR_HAND_OVER, "the other broker takes over"};
    switch (view->peer) {
    case COPY_UNKNOWN:
        return wait_because("no other broker vouches for a copy; consume or move what can still be read");
    case COPY_DAMAGED:
        return wait_because("the other copy is damaged too, so both are kept; consume or move what can "
                            "still be read");
    case COPY_SOUND:
        return wait_because("the repair waits until the other broker has checked its copy");
    case COPY_VERIFIED:
        break;
    }
    if (!view->is_following)
        return wait_because("the repair waits until the other broker can take over");
    if (view->needs_two_copies)
        return wait_because(
            "with --min-copies 2 a refill stops the group; when that suits, stop this broker, "
            "move its data folder away, and start it again");
    if (!view->has_room)
        return wait_because("the repair waits for disk space");
    return (struct repair_step){REPAIR_REFILL, "the master refills this broker"};
}
