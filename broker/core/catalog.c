#include "broker/core/core.h"
#include "broker/core/queue/internal.h"
#include "broker/core/stream/internal.h"

void catalog_visit(struct core *core, void (*visit)(void *arg, struct listing listing), void *arg)
{
    for (const struct queue *queue = core->queues->by_id; queue != NULL; queue = queue->by_id.next)
        if (queue_is_in_catalog(queue) && !queue->is_deleted)
            visit(arg, (struct listing){queue_destination(queue), 0});
    for (const struct stream *stream = core->streams->by_name; stream != NULL; stream = stream->by_name.next)
        visit(arg, stream_listing(stream));
}

void catalog_watch(struct core *core, const struct catalog_watcher *watcher)
{
    core->base->catalog_watcher = watcher;
}

void core_set_draining(struct core *core, bool is_draining)
{
    Record__Drain record = RECORD__DRAIN__INIT;
    record.draining = is_draining;
    if (is_draining != core->is_draining)
        base_record(core->base, RECORD__TYPE__DRAIN, &record, (struct bytes){0});
}

bool core_is_draining(const struct core *core)
{
    return core->is_draining;
}

void core_observe(struct core *core, const struct core_observer *observer)
{
    core->base->observer = observer;
}
