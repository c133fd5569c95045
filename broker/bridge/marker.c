#include "broker/bridge/marker.h"

#include "broker/model/conventions.h"
#include "broker/session/destinations.h"

#include <inttypes.h>

void markers_init(struct marker markers[MARKER_KINDS], const struct source_call *call)
{
    const struct bridge_settings *settings = call->settings;
    char source[OPTION_TEXT_MAX + DESTINATION_NAME_MAX + 2];
    snprintf(source, sizeof source, "%s\n%s", settings->virtual_host, call->queue);
    uint64_t hash = group_of(bytes_of_text(source));
    snprintf(markers[MARKER_UNSTORED].name, sizeof markers->name, DRAIN_MARKER_PREFIX "%s.%016" PRIx64,
             settings->name, hash);
    snprintf(markers[MARKER_UNSTORABLE].name, sizeof markers->name,
             DRAIN_MARKER_PREFIX "%s.%016" PRIx64 ".%" PRIu64, settings->name, hash, call->max_message_size);
}

/* For one that exists, it counts as a use. */
static int declare(const struct marker *marker, struct session *session, struct error *err)
{
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    settings.is_durable = true;
    return session_declare_queue(session, (struct destination){KIND_QUEUE, "", marker->name}, &settings, err);
}

int marker_set(struct marker *marker, struct session *session, struct error *err)
{
    int rc = declare(marker, session, err);
    marker->is_own = rc == 0;
    return rc;
}

void marker_clear(struct marker *marker, struct session *session)
{
    if (marker->is_own)
        session_remove_queue(session, (struct destination){KIND_QUEUE, "", marker->name}, ERROR_IGNORED);
    marker->is_own = false;
}

int markers_check(const struct marker markers[MARKER_KINDS], struct session *session, struct error *err)
{
    static const char *const advice[MARKER_KINDS] = {
        [MARKER_UNSTORED] =
            "messages went back to the source before they were stored, and another try could use "
            "up their delivery limit. Lift that limit",
        [MARKER_UNSTORABLE] =
            "a message there cannot be stored, and each try counts toward its delivery limit. "
            "Raise --max-message-size if it is over that. Or take it out",
    };
    int rc = 0;
    for (size_t kind = 0; kind < MARKER_KINDS; kind++) {
        const struct marker *marker = &markers[kind];
        struct queue_facts facts;
        if (marker->is_own ||
            !session_inspect_queue(session, (struct destination){KIND_QUEUE, "", marker->name}, &facts))
            continue;
        declare(marker, session, err);
        rc = error_set(err, ERR_IN_USE, "stopped: %s, and then run: tandemq delete queue:%s", advice[kind],
                       marker->name);
    }
    return rc;
}
