#include "broker/bridge/bridge.h"

#include "broker/bridge/forwarder.h"
#include "broker/bridge/source.h"
#include "broker/core/core.h"
#include "broker/core/stats.h"
#include "broker/model/conventions.h"

#include <inttypes.h>

enum {
    FETCH_GRACE_MS = 1000,
};

static void warn_if_stranded(void *arg, const struct queue_stats *queue)
{
    (void)arg;
    if (queue->subscription == NULL || strcmp(queue->client_id, BRIDGE_CLIENT_ID) != 0 ||
        queue->consumers > 0)
        return;
    if (queue->waiting > 0 || strcmp(queue->destination.name, BRIDGE_CLIENT_ID) != 0)
        log_warning("no bridge takes from the subscription %s of client " BRIDGE_CLIENT_ID
                    ", which has %" PRIu64 " messages; put its section back, or unsubscribe it",
                    queue->subscription, queue->waiting);
}

void bridges_warn_of_leftovers(struct core *core)
{
    queues_visit_stats(core, warn_if_stranded, NULL);
}

int bridges_open(struct host *host, const struct bridge_sections *sections, struct bridge_reports *reports,
                 struct error *err)
{
    for (size_t i = 0; i < sections->count; i++) {
        const struct bridge_settings *settings = sections->at[i];
        struct bridge_report *report = &reports->at[reports->count++];
        *report = (struct bridge_report){.name = settings->name, .loop = host->loop};
        if (settings->kind == BRIDGE_FORWARD)
            forwarder_open(host, settings, report);
        else if (settings->source != NULL)
            drain_open(host, settings, report);
        else
            return error_set(err, ERR_INVALID, "[bridge %s]: only tandemq-broker drains other brokers",
                             settings->name);
    }
    return 0;
}

bool bridges_are_settled(const struct bridge_reports *reports)
{
    for (const struct bridge_report *each = reports->at; each < reports->at + reports->count; each++)
        if (each->fetches > 0 && loop_now_ms(each->loop) - each->fetched_ms < FETCH_GRACE_MS)
            return false;
    return true;
}

static char *shorten(char *out, size_t capacity, const char *detail)
{
    static const char more[] = "... (the API's status has it all)";
    bool fits = strlen(detail) < capacity;
    text_escape(out, fits ? capacity : capacity - strlen(more), detail);
    if (!fits)
        memcpy(out + strlen(out), more, sizeof more);
    return out;
}

void bridges_describe(struct bridge_reports *reports, size_t room, Cluster__Broker *registration)
{
    registration->n_bridges = reports->count;
    registration->bridges = reports->wire_list;
    for (size_t i = 0; i < reports->count; i++) {
        const struct bridge_report *report = &reports->at[i];
        Cluster__Bridge *wire = reports->wire_list[i] = &reports->wire[i];
        size_t share = room / reports->count;
        cluster__bridge__init(wire);
        wire->name = (char *)report->name;
        wire->state = (char *)bridge_state_word(report->state);
        wire->detail = share > 0 ? shorten(reports->details + i * share, share, report->detail) : "";
        wire->moved = report->moved;
        wire->refused = report->refused;
    }
}
