/* Checkpoints, pages and room in the output: what the parts share of memory and the disk. */
#include "broker/core/core.h"
#include "broker/core/transaction/internal.h"

bool core_may_seal(const struct core *core)
{
    return core->checkpoint->written == core->checkpoint->sealed && !core_has_records(core) &&
           !eviction_is_under_way(core->queues);
}

bool core_is_sealing(const struct core *core)
{
    return core->checkpoint->sealing_set != NULL;
}

void core_seal_checkpoint(struct core *core, struct changeset *set)
{
    ASSERT(core_may_seal(core));
    checkpoint_begin_seal(core->checkpoint, set);
    Record__CoreState state = RECORD__CORE_STATE__INIT;
    state.next_id = core->base->next_id;
    state.epoch = core->base->epoch;
    state.draining = core->is_draining;
    state.format = core->base->data_format > DATA_FORMAT_1 ? core->base->data_format : 0;
    changeset_add(set, key_of(ROW_CORE, 0), pack_to_blob(&state));
    streams_seal(core->streams, set);
    producers_seal(core->producers, set);
    queues_begin_seal(core->queues);
    list_splice(&core->transactions->sealing, &core->transactions->dirty);
}

bool core_tend_memory(struct core *core)
{
    base_begin_share(core->base);
    while (core->checkpoint->sealing_set != NULL && base_has_share_left(core->base))
        if (!transactions_seal_next(core->transactions) && !queues_seal_next(core->queues))
            core->checkpoint->sealing_set = NULL;
    eviction_run(core->queues);
    return !base_has_share_left(core->base);
}

bool core_checkpoint_is_complete(const struct core *core)
{
    return core->checkpoint->sealed_releases.count == 0 && !core_is_sealing(core);
}

void core_checkpoint_written(struct core *core)
{
    core->checkpoint->written_during_page = core->checkpoint->take != NULL;
    if (core->checkpoint->written_during_page)
        return;
    core->checkpoint->written = core->checkpoint->sealed;
    partitions_evict(core->streams);
    eviction_begin(core->queues);
}

/* Those who want pages take turns. */
static void ask_for_page(struct core *core, unsigned turn)
{
    switch (turn) {
    case 0:
        references_ask_for_page(core->checkpoint);
        break;
    case 1:
        take_back_ask_for_page(core->dispatcher);
        break;
    case 2:
        queues_ask_for_page(core->queues);
        break;
    case 3:
        expiries_ask_for_page(core->queues);
        break;
    case 4:
        readers_ask_for_page(core->streams);
        break;
    default:
        branch_ask_for_page(core->transactions);
    }
}

struct page *core_next_page(struct core *core)
{
    static const unsigned askers = 6;
    if (core->checkpoint->take != NULL || eviction_is_under_way(core->queues))
        return NULL;
    for (unsigned i = 0; core->checkpoint->take == NULL && i < askers; i++)
        ask_for_page(core, core->page_turn++ % askers);
    return core->checkpoint->take != NULL ? &core->checkpoint->page : NULL;
}

static void end_page(struct core *core)
{
    changeset_release(&core->checkpoint->page.rows);
    core->checkpoint->page.max_bytes = 0;
    core->checkpoint->take = NULL;
    if (core->checkpoint->written_during_page)
        core_checkpoint_written(core);
    else if (core->queues->paging.loaded_bytes > core->base->cache_bytes / 2)
        eviction_begin(core->queues);
}

int core_page_loaded(struct core *core, struct error *err)
{
    int rc = core->checkpoint->take(core->checkpoint->take_arg, err);
    end_page(core);
    return rc;
}

void core_page_failed(struct core *core)
{
    core->transactions->fetch.is_out = false;
    end_page(core);
}

bool core_awaits_output_room(const struct core *core)
{
    return !list_is_empty(&core->queues->stalled) || !list_is_empty(&core->streams->stalled);
}

/* They go first, or a consumer that has just made the room would always take it again. */
void core_note_output_room(struct core *core)
{
    if (!output_has_room(core->checkpoint, core->checkpoint->payloads.least_wanted))
        return;
    core->checkpoint->payloads.least_wanted = 0;
    if (!core_awaits_output_room(core))
        return;
    while (!list_is_empty(&core->queues->stalled)) {
        struct queue *queue = CONTAINER_OF(core->queues->stalled.prev, struct queue, stalled);
        list_remove(&queue->stalled);
        list_remove(&queue->ready);
        list_insert_before(core->queues->ready.next, &queue->ready);
    }
    list_splice(&core->streams->stalled, &core->streams->ready);
    list_splice(&core->streams->ready, &core->streams->stalled);
    base_wake(core->base);
}
