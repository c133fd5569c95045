#include "broker/core/stream_internal.h"

static bool is_in_catalog(const struct queue *queue)
{
    return queue->kind == RECORD__KIND__PLAIN_QUEUE && queue_is_listed(queue);
}

static struct listing listing_of(const struct stream *stream)
{
    return (struct listing){{KIND_STREAM, "", stream->name}, stream->partition_count};
}

void catalog_visit(struct core *core, void (*visit)(void *arg, struct listing listing), void *arg)
{
    for (const struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next)
        if (is_in_catalog(queue) && !queue->is_deleted)
            visit(arg, (struct listing){queue_destination(queue), 0});
    for (const struct stream *stream = core->streams.by_name; stream != NULL; stream = stream->by_name.next)
        visit(arg, listing_of(stream));
}

void catalog_watch(struct core *core, const struct catalog_watcher *watcher)
{
    core->catalog_watcher = watcher;
}

static void announce(const struct core *core, struct listing listing, bool exists)
{
    if (core->catalog_watcher != NULL)
        core->catalog_watcher->on_change(core->catalog_watcher->arg, listing, exists);
}

void catalog_announce_queue(const struct core *core, const struct queue *queue)
{
    if (is_in_catalog(queue))
        announce(core, (struct listing){queue_destination(queue), 0}, !queue->is_deleted);
}

void catalog_announce_stream(const struct stream *stream, bool exists)
{
    announce(stream->core, listing_of(stream), exists);
}

void core_set_draining(struct core *core, bool is_draining)
{
    Record__Drain record = RECORD__DRAIN__INIT;
    record.draining = is_draining;
    if (is_draining != core->is_draining)
        core_record(core, RECORD__TYPE__DRAIN, &record, (struct bytes){0});
}

bool core_is_draining(const struct core *core)
{
    return core->is_draining;
}
