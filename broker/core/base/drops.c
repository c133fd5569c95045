#include "broker/core/base/internal.h"

enum {
    REPORT_INTERVAL_MS = 10000
};

const struct drop_label drop_labels[DROP_REASONS] = {
    [DROP_EXPIRED] = {"expired", "their time to live had ended, and no dead-letter queue takes them"},
    [DROP_REJECTED] = {"rejected", "a consumer rejected them, and no dead-letter queue takes them"},
    [DROP_DELIVERY_LIMIT] = {"delivery_limit",
                             "they reached the delivery limit, and no dead-letter queue takes them"},
    [DROP_OVERFLOW] = {"overflow", "their queue or subscription was over its limit"},
    [DROP_UNROUTABLE] = {"unroutable", "no queue or subscription was there for them"},
    [DROP_DUPLICATE] = {"duplicate", "they had been stored before"},
    [DROP_PURGED] = {"purged", "their queue was purged"},
    [DROP_DELETED] = {"deleted", "their queue, subscription or stream was deleted"},
    [DROP_RETENTION] = {"retention", "their stream keeps only newer ones"},
};

uint64_t base_dropped(const struct base *base, enum drop_reason reason)
{
    return base->drops[reason].total;
}

void drops_add(struct base *base, enum drop_reason reason, uint64_t count, const char *what,
               const char *vhost, const char *name)
{
    struct drop_tally *tally = &base->drops[reason];
    if (!base_is_serving(base))
        return;
    if (tally->unreported.count == 0)
        error_format(&tally->unreported.first, "%s %s%s%s", what, name,
                     vhost[0] != '\0' ? " of the virtual host " : "", vhost);
    tally->unreported.count += count;
    tally->total += count;
}

void send_count_drop(struct base *base, const struct send *send, enum drop_reason reason)
{
    const struct route *route = send->route;
    if (route == NULL)
        drops_add(base, reason, 1, "a send to", "", send->destination.name);
    else if (route->exchange.name[0] == '\0')
        drops_add(base, reason, 1, "a send to", route->exchange.vhost, route->keys[0]);
    else
        drops_add(base, reason, 1, "a send to the exchange", route->exchange.vhost, route->exchange.name);
}

bool base_take_drop_report(struct base *base, enum drop_reason reason, bool is_last,
                           struct drop_report *report)
{
    struct drop_tally *tally = &base->drops[reason];
    if (tally->unreported.count == 0 || (!is_last && base->serving_ms < tally->next_report_ms))
        return false;
    *report = tally->unreported;
    tally->unreported.count = 0;
    tally->next_report_ms = base->serving_ms + REPORT_INTERVAL_MS;
    return true;
}
