#include "broker/bridge/drain.h"

#include "broker/bridge/queue_drain.h"
#include "broker/session/service.h"
#include "common/memory.h"

struct drain {
    struct service service;
    struct bridge_report *report;
    size_t count;
    struct queue_drain queues[];
};

/* The bridge has the state of its worst queue, but is only impaired while another flows. */
static void report_queues(void *arg)
{
    const struct drain *drain = arg;
    enum bridge_state worst = BRIDGE_RUNNING;
    bool is_connecting = false;
    bool flows = false;
    char detail[BRIDGE_DETAIL_MAX];
    detail[0] = '\0';
    for (const struct queue_drain *each = drain->queues; each < drain->queues + drain->count; each++) {
        size_t size = strlen(detail);
        worst = MAXIMUM(worst, each->state);
        is_connecting |= each->state == BRIDGE_CONNECTING;
        flows |= each->state == BRIDGE_RUNNING;
        if (each->state > BRIDGE_RUNNING &&
            snprintf(detail + size, sizeof detail - size, "%s%s: %s", size > 0 ? "; " : "",
                     each->batch.call.queue, each->trouble.text) < 0)
            detail[size] = '\0';
    }
    if (worst == BRIDGE_RUNNING)
        report_state(drain->report, is_connecting ? BRIDGE_CONNECTING : BRIDGE_RUNNING, NULL);
    else
        report_state(drain->report, flows ? BRIDGE_IMPAIRED : worst, detail);
}

static void on_start(void *arg)
{
    struct drain *drain = arg;
    report_state(drain->report, BRIDGE_CONNECTING, NULL);
    for (size_t i = 0; i < drain->count; i++)
        queue_drain_start(&drain->queues[i]);
}

static void on_stop(void *arg)
{
    struct drain *drain = arg;
    report_state(drain->report, BRIDGE_STANDBY, NULL);
    for (size_t i = 0; i < drain->count; i++)
        queue_drain_stop(&drain->queues[i]);
}

static void release(void *arg)
{
    struct drain *drain = arg;
    for (size_t i = 0; i < drain->count; i++)
        queue_drain_release(&drain->queues[i]);
    free(drain);
}

void drain_open(struct host *host, const struct bridge_settings *settings, struct bridge_report *report)
{
    static const struct service_ops ops = {.on_start = on_start, .on_stop = on_stop, .release = release};
    struct drain *drain = memory_zeroed(sizeof *drain + settings->queues.count * sizeof *drain->queues);
    drain->report = report;
    drain->count = settings->queues.count;
    for (size_t i = 0; i < drain->count; i++) {
        struct queue_drain *queue = &drain->queues[i];
        queue->host = host;
        queue->report = report;
        queue->vhost = settings->vhost;
        queue->on_change = report_queues;
        queue->arg = drain;
        queue_drain_init(queue, settings, settings->queues.at[i]);
    }
    service_add(&drain->service, host, &ops, drain);
}
