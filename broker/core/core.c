/* The core's life and its batches. */
#include "broker/core/stream_internal.h"

#define RECORDS_KEPT_CAPACITY (8 * MIB)
#define WORK_SHARE_LEAST 8
#define IDS_PER_EPOCH (1ULL << 36)
#define EPOCHS_SKIPPED_MAX (1ULL << 20)

struct core *core_new(size_t cache_bytes)
{
    struct core *core = NEW(struct core);
    struct list *lists[] = {
        &core->pools[POOL_PRODUCERS].by_use,
        &core->pools[POOL_TOKENS].by_use,
        &core->pools[POOL_WATERMARKS].by_use,
        &core->dirty_definitions,
        &core->groups_by_use,
        &core->moved_marks,
        &core->ready,
        &core->maintenance,
        &core->asking,
        &core->temporaries,
        &core->dirty_entries,
        &core->dirty_queues,
        &core->dirty_producers,
        &core->dirty_transactions,
        &core->buried,
        &core->sealing.entries,
        &core->sealing.queues,
        &core->sealing.transactions,
        &core->eviction.queues,
        &core->payloads.stalled_queues,
        &core->payloads.stalled_readers,
        &core->paging.needs,
        &core->paging.takers_back,
        &core->paging.resident,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    streams_init(&core->streams);
    core->next_id = 1;
    core->data_format = DATA_FORMAT_1;
    core->sealed = RESTORED;
    core->written = RESTORED;
    core->paging.cache_bytes = cache_bytes;
    core->expiries.cold_from = (struct moment){UINT64_MAX, UINT64_MAX};
    return core;
}

void core_free(struct core *core)
{
    if (core == NULL)
        return;
    ASSERT(core->consumers == NULL && core->client_ids == NULL);
    core->env = (struct core_env){0};
    core->sealing.set = NULL;
    streams_release(core);
    lost_clients_free(core);
    payloads_release(core);
    while (core->transactions != NULL)
        transaction_discard(core->transactions);
    while (core->entries != NULL)
        entry_free(core, core->entries);
    while (core->queues != NULL)
        queue_free(core, core->queues);
    while (core->exchanges != NULL)
        exchange_free(core, core->exchanges);
    while (core->accounts != NULL)
        account_free(core, core->accounts);
    while (core->producers != NULL)
        producer_free(core, core->producers);
    changeset_release(&core->deletions);
    changeset_release(&core->paging.page.rows);
    buffer_release(&core->records);
    buffer_release(&core->events);
    verdicts_clear(&core->rerouting_verdicts);
    free(core->expiries.heap);
    free(core->paging.sequences.at);
    free(core->targets.at);
    free(core->spent_exchanges.at);
    free(core->releases.at);
    free(core->sealed_releases.at);
    free(core);
}

/* A broker that is forced to be master does not know which ids the lost master gave out, and clients may
 * still hold them. So each epoch skips more than one can use; the nonce parts two that an adoption has given
 * the same number. */
static void skip_ids(struct core *core, uint64_t number, uint64_t nonce)
{
    uint64_t passed =
        core->epoch != 0 && number > core->epoch ? MINIMUM(number - core->epoch, EPOCHS_SKIPPED_MAX) : 0;
    if (passed > 0 && core->next_id < INT64_MAX / 2)
        core->next_id += passed * IDS_PER_EPOCH + nonce % (IDS_PER_EPOCH / 2);
    core->epoch = number;
}

void core_begin_epoch(struct core *core, uint64_t number, uint64_t nonce)
{
    skip_ids(core, number, nonce);
    struct transaction *transaction;
    struct transaction *next;
    HASH_ITER (by_id, core->transactions, transaction, next)
        if (transaction->xid == NULL)
            transaction_discard(transaction);
    core_flag_delivered(core);
}

void core_flag_delivered(struct core *core)
{
    for (struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next)
        for (size_t i = 0; i < queue->level_count; i++)
            if (queue->levels[i] != NULL)
                queue->levels[i]->suspect = queue->levels[i]->mark;
}

void core_start_serving(struct core *core, uint64_t position, const struct core_env *env)
{
    core->position = position;
    core->env = *env;
    core->offered_before = core->next_id;
    for (struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next)
        queue_resolve_settings(core, queue);
    queues_disown(core);
    rerouting_put_first(core);
    for (struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next)
        queue_wake(core, queue);
}

void core_refuse_sends(struct core *core, const char *reason)
{
    core->refusal = reason;
}

bool core_has_records(const struct core *core)
{
    return core->records.size > 0 || !list_is_empty(&core->moved_marks);
}

size_t core_record_bytes(const struct core *core)
{
    return core->records.size;
}

uint64_t core_patient_barrier(const struct core *core)
{
    return core->position + core_has_records(core);
}

uint64_t core_barrier(struct core *core)
{
    if (!core->records_are_awaited && core_has_records(core)) {
        core->records_are_awaited = true;
        core_wake(core);
    }
    return core_patient_barrier(core);
}

bool core_records_are_awaited(const struct core *core)
{
    return core->records_are_awaited;
}

void core_fence(struct core *core)
{
    Record__Fence record = RECORD__FENCE__INIT;
    if (!core_has_records(core))
        core_record(core, RECORD__TYPE__FENCE, &record, (struct bytes){0});
}

struct bytes core_take_records(struct core *core)
{
    ASSERT(core_has_records(core));
    for (struct list *node; (node = list_pop(&core->moved_marks)) != NULL;) {
        const struct level *level = CONTAINER_OF(node, struct level, mark_moved);
        Record__Mark mark = RECORD__MARK__INIT;
        mark.queue = level->queue->id;
        mark.rank = level->rank;
        mark.sequence = level->mark;
        core_record(core, RECORD__TYPE__MARK, &mark, (struct bytes){0});
    }
    core->position++;
    core->records_are_awaited = false;
    return buffer_bytes(&core->records);
}

void core_drop_records(struct core *core)
{
    core->records.size = 0;
    if (core->records.capacity > RECORDS_KEPT_CAPACITY)
        buffer_release(&core->records);
}

struct core_totals core_totals(const struct core *core)
{
    return core->totals;
}

uint64_t core_work(const struct core *core)
{
    return core->work;
}

void core_charge(struct core *core, uint64_t work)
{
    core->work += work;
}

uint64_t core_work_share(const struct core *core)
{
    return MINIMUM(WORK_SHARE_LEAST + core->paging.cache_bytes / KIB, (size_t)WORK_SHARE_MAX);
}

bool core_tend_memory(struct core *core)
{
    core_begin_share(core);
    sealing_run(core);
    eviction_run(core);
    return !core_has_share_left(core);
}

int core_check_refusal(const struct core *core, struct error *err)
{
    return core->refusal != NULL ? error_set(err, ERR_NO_SPACE, "%s", core->refusal) : 0;
}
