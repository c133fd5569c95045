#include "broker/model/settings.h"

#include "broker/model/conventions.h"
#include "broker/model/names.h"

enum {
    DELIVERY_LIMIT_DEFAULT = 20,
    QUORUM_DELIVERY_LIMIT = 21,
};

struct policy policy_defaults(void)
{
    struct policy policy = {QUEUE_SETTINGS_UNSET, {.keep_ms = 72ULL * 3600 * 1000}};
    policy.queue.subscriber_backlog = 256 << 20;
    policy.queue.delivery_limit = DELIVERY_LIMIT_DEFAULT;
    policy.queue.dead_letter_queue = DEAD_LETTER_QUEUE_DEFAULT;
    policy.queue.dead_letter_expired = true;
    policy.queue.dead_letter_non_persistent = true;
    return policy;
}

static struct policy apply(const struct policy_source *source, struct destination destination,
                           struct policy policy)
{
    /* A temporary destination follows the sections for its lasting kind. */
    if (kind_is_temporary(destination.kind))
        destination.kind = kind_is_topic(destination.kind) ? KIND_TOPIC : KIND_QUEUE;
    if (source->apply != NULL)
        source->apply(source->arg, destination, &policy);
    return policy;
}

struct policy policy_of(const struct policy_source *source, struct destination destination)
{
    return apply(source, destination, policy_defaults());
}

/* A declared queue drops what expires or is rejected, as AMQP has it, and has no delivery limit, unless
 * somebody asks for more. A quorum queue that has a place for dead letters has the usual limit. */
struct queue_settings settings_resolve(const struct policy_source *source, struct destination destination,
                                       const struct queue_settings *declared)
{
    static const char unnamed[] = DEAD_LETTER_QUEUE_DEFAULT;
    if (declared == NULL)
        return policy_of(source, destination).queue;

    struct policy defaults = policy_defaults();
    defaults.queue.dead_letter_queue = unnamed;
    defaults.queue.delivery_limit = UNSET;
    struct queue_settings policy = apply(source, destination, defaults).queue;
    struct queue_settings settings = *declared;
    settings.stored = policy.stored;
    settings.max_ttl_ms = policy.max_ttl_ms;
    settings.dead_letter_queue = policy.dead_letter_queue;
    settings.dead_letter_expired = policy.dead_letter_expired;
    settings.dead_letter_non_persistent = policy.dead_letter_non_persistent;
    settings.dead_letter_expired_non_persistent = policy.dead_letter_expired_non_persistent;
    settings.dead_letter_queue_is_last_resort = policy.dead_letter_queue == unnamed;
    settings.is_idle_only_when_empty = declared->idle_limit_ms == UNSET;
    if (settings.idle_limit_ms == UNSET)
        settings.idle_limit_ms = policy.idle_limit_ms;
    if (settings.delivery_limit == UNSET)
        settings.delivery_limit = policy.delivery_limit;

    bool has_place = settings.dead_letter_exchange != NULL ||
                     (settings.dead_letter_queue != NULL && !settings.dead_letter_queue_is_last_resort);
    if (settings.delivery_limit == UNSET)
        settings.delivery_limit = settings.is_quorum && has_place ? QUORUM_DELIVERY_LIMIT : 0;
    return settings;
}
