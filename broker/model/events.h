/* What the core tells of its own accord. */
#pragma once

#include "broker/model/consume.h"

typedef void destination_fn(void *arg, struct destination destination);

struct core_observer {
    void (*on_destination)(void *arg, struct destination destination, bool exists);
    /* Whether to call on_death for a message that dies there. It may call topic_has_subscribers only. */
    bool (*wants_death)(void *arg, struct destination origin);
    /* `is_kept`: it goes to a dead-letter queue. */
    void (*on_death)(void *arg, const struct delivery *dead, bool is_kept);
    void *arg;
};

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
