/* The core's life, its rounds of work and its batches. */
#include "broker/core/core.h"

#include "broker/core/access/internal.h"
#include "broker/core/apply.h"
#include "broker/core/routing/internal.h"

#define IDS_PER_EPOCH (1ULL << 36)
#define EPOCHS_SKIPPED_MAX (1ULL << 20)

struct core *core_new(size_t cache_bytes)
{
    struct core *core = NEW(struct core);
    core->base = base_new(cache_bytes, core_apply, core);
    core->checkpoint = checkpoint_new(core->base);
    core->accounts = accounts_new(core->checkpoint);
    core->producers = producers_new(core->checkpoint);
    core->queues = queues_new(core->checkpoint);
    core->streams = streams_new(core->checkpoint);
    core->exchanges = exchanges_new(core->queues);
    core->dispatcher = dispatcher_new(core->exchanges);
    core->transactions = transactions_new(core->dispatcher, core->producers, core->streams);
    core->router = router_new(core->transactions);
    return core;
}

void core_free(struct core *core)
{
    if (core == NULL)
        return;
    core->base->env = (struct core_env){0};
    core->checkpoint->sealing_set = NULL;
    router_free(core->router);
    transactions_free(core->transactions);
    dispatcher_free(core->dispatcher);
    exchanges_free(core->exchanges);
    streams_free(core->streams);
    queues_free(core->queues);
    producers_free(core->producers);
    accounts_free(core->accounts);
    checkpoint_free(core->checkpoint);
    base_free(core->base);
    free(core);
}

/* A broker that is forced to be master does not know which ids the lost master gave out, and clients may
 * still hold them. So each epoch skips more than one can use; the nonce parts two that an adoption has given
 * the same number. */
static void skip_ids(struct base *base, uint64_t number, uint64_t nonce)
{
    if (base->epoch != 0 && number > base->epoch && base->next_id < INT64_MAX / 2)
        base->next_id +=
            MINIMUM(number - base->epoch, EPOCHS_SKIPPED_MAX) * IDS_PER_EPOCH + nonce % (IDS_PER_EPOCH / 2);
    base->epoch = number;
}

void core_begin_epoch(struct core *core, uint64_t number, uint64_t nonce)
{
    skip_ids(core->base, number, nonce);
    TABLE_FOR_EACH (struct transaction, transaction, core->transactions->by_id, by_id)
        if (transaction->xid == NULL)
            transaction_discard(transaction);
    core_flag_delivered(core);
}

void core_flag_delivered(struct core *core)
{
    for (struct queue *queue = core->queues->by_id; queue != NULL; queue = queue->by_id.next)
        for (size_t i = 0; i < queue->level_count; i++)
            if (queue->levels[i] != NULL)
                queue->levels[i]->suspect = queue->levels[i]->mark;
}

void core_start_serving(struct core *core, uint64_t position, const struct core_env *env)
{
    core->base->position = position;
    core->base->env = *env;
    core->base->matcher.formats = env->formats;
    core->queues->offered_before = core->base->next_id;
    for (struct queue *queue = core->queues->by_id; queue != NULL; queue = queue->by_id.next)
        queue_resolve_settings(core->queues, queue);
    queues_disown(core->dispatcher);
    rerouting_put_first(core->transactions);
    for (struct queue *queue = core->queues->by_id; queue != NULL; queue = queue->by_id.next)
        queue_wake(core->queues, queue);
}

void core_refuse_sends(struct core *core, const char *reason)
{
    core->base->refusal = reason;
}

/* Each job has a share of its own, so none can starve another. Returns whether the last one was used up. */
static bool next_share(struct base *base)
{
    bool is_used_up = !base_has_share_left(base);
    base_begin_share(base);
    return is_used_up;
}

bool core_dispatch(struct core *core, bool is_congested)
{
    core->base->now_ms = base_wall_ms(core->base);
    destinations_report(core->queues);
    base_begin_share(core->base);
    dispatcher_serve(core->dispatcher);
    members_rebalance(core->streams);
    bool has_more = next_share(core->base);
    readers_run(core->streams);
    if (!is_congested) {
        retention_run(core->streams);
        has_more |= next_share(core->base);
        maintenance_run(core->router);
        has_more |= next_share(core->base);
        expiries_run(core->queues);
    }
    has_more |= next_share(core->base);
    dispatcher_answer_askers(core->dispatcher);
    return next_share(core->base) || has_more;
}

bool core_has_records(const struct core *core)
{
    return spool_size(core->base->records) > 0 || core->base->owes_records;
}

size_t core_record_bytes(const struct core *core)
{
    return spool_size(core->base->records);
}

struct blob *core_share_payload(const struct core *core, size_t record_bytes)
{
    const struct base *base = core->base;
    if (base->last_body_size == 0 || base->last_body_at < record_bytes)
        return NULL;
    struct blob *batch = spool_space(base->records);
    return blob_part(batch, (struct bytes){batch->data + base->last_body_at, base->last_body_size});
}

uint64_t core_patient_barrier(const struct core *core)
{
    return core->base->position + core_has_records(core);
}

uint64_t core_barrier(struct core *core)
{
    if (!core->base->records_are_awaited && core_has_records(core)) {
        core->base->records_are_awaited = true;
        base_wake(core->base);
    }
    return core_patient_barrier(core);
}

bool core_records_are_awaited(const struct core *core)
{
    return core->base->records_are_awaited;
}

void core_fence(struct core *core)
{
    Record__Fence record = RECORD__FENCE__INIT;
    if (!core_has_records(core))
        base_record(core->base, RECORD__TYPE__FENCE, &record);
}

struct blob *core_take_records(struct core *core)
{
    ASSERT(core_has_records(core));
    for (const struct level *level;
         (level = LIST_POP(const struct level, &core->queues->moved_marks, mark_moved)) != NULL;) {
        Record__Mark mark = RECORD__MARK__INIT;
        mark.queue = level->queue->id;
        mark.rank = level->rank;
        mark.sequence = level->mark;
        base_record(core->base, RECORD__TYPE__MARK, &mark);
    }
    core->base->position++;
    core->base->owes_records = false;
    core->base->last_body_size = 0;
    core->base->records_are_awaited = false;
    return spool_cut(core->base->records);
}

struct core_totals core_totals(const struct core *core)
{
    return core->checkpoint->totals;
}

uint64_t core_work(const struct core *core)
{
    return core->base->work;
}

void core_charge(struct core *core, uint64_t work)
{
    core->base->work += work;
}

uint64_t core_work_share(const struct core *core)
{
    return core->base->work_share;
}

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
        base_record(core->base, RECORD__TYPE__DRAIN, &record);
}

void core_observe(struct core *core, const struct core_observer *observer)
{
    core->base->observer = observer;
}
