/* What each journal record does. The same code runs on the master, on the slave and in recovery. */
#include "broker/core/apply.h"

#include "broker/core/access/internal.h"
#include "broker/core/core.h"
#include "broker/core/transaction/internal.h"

static bool apply_delete(struct core *core, const Record__Delete *record)
{
    struct queue *queue = queue_find(core->queues, record->id);
    if (queue == NULL)
        return topology_apply_delete(core->exchanges, record->id) ||
               account_apply_delete(core->accounts, record->id) ||
               stream_apply_delete(core->streams, record->id) ||
               consumer_group_apply_delete(core->streams, record->id);
    queue_touch(core->queues, queue);
    bindings_free_incoming(core->exchanges, &queue->incoming);
    queue_mark_deleted(core->queues, queue);
    queue_wake(core->queues, queue);
    queue_drop_if_empty(core->queues, queue);
    return true;
}

static OUT_OF_LINE bool apply_other(struct core *core, Record__Type type, const void *header,
                                    struct bytes body)
{
    const Record__Append *append = header;
    const Record__Bind *bind = header;
    const Record__Begin *begin = header;
    switch (type) {
    case RECORD__TYPE__QUEUE:
        return queues_apply_queue(core->queues, header);
    case RECORD__TYPE__REMOVE:
        return queues_apply_remove(core->queues, header);
    case RECORD__TYPE__RETURN:
        return queues_apply_return(core->queues, header);
    case RECORD__TYPE__MARK:
        return queues_apply_mark(core->queues, header);
    case RECORD__TYPE__MOVE:
        return queues_apply_move(core->queues, header);
    case RECORD__TYPE__USE:
        return queues_apply_use(core->queues, header);
    case RECORD__TYPE__DELETE:
        return apply_delete(core, header);
    case RECORD__TYPE__BEGIN:
        return begin->transaction >= core->base->next_id &&
               transaction_by_id(core->transactions, begin->transaction) != NULL;
    case RECORD__TYPE__STAGE:
        return transaction_apply_stage(core->transactions, header, body);
    case RECORD__TYPE__PREPARE:
        return branch_apply(core->transactions, ((const Record__Prepare *)header)->transaction, header,
                            false);
    case RECORD__TYPE__COMMIT:
        return transaction_apply_commit(core->transactions, header);
    case RECORD__TYPE__ABORT:
        transaction_discard(
            transaction_by_id(core->transactions, ((const Record__Abort *)header)->transaction));
        return true;
    case RECORD__TYPE__PRODUCER:
        return producer_apply(core->producers, header);
    case RECORD__TYPE__EXCHANGE:
        return exchange_add(core->exchanges, header, false);
    case RECORD__TYPE__BIND:
        return bind->id >= core->base->next_id &&
               binding_apply(core->exchanges, bind->id, bind->binding, false);
    case RECORD__TYPE__USER:
        return account_add(core->accounts, header, false);
    case RECORD__TYPE__STREAM_SETTINGS:
        return stream_apply(core->streams, header);
    case RECORD__TYPE__APPEND:
        return partition_apply_append(core->streams, append, body) &&
               producer_count(core->producers, append->producer, append->producer_sequence);
    case RECORD__TYPE__TRIM:
        return partition_apply_trim(core->streams, header);
    case RECORD__TYPE__CONSUMER_GROUP:
        return consumer_group_apply(core->streams, header, false);
    case RECORD__TYPE__OFFSET:
        return consumer_group_apply_stored(core->streams, header);
    case RECORD__TYPE__DRAIN:
        core->is_draining = ((const Record__Drain *)header)->draining;
        return true;
    case RECORD__TYPE__FORMAT:
        return data_format_apply(core->base, ((const Record__Format *)header)->version);
    default:
        return type == RECORD__TYPE__FENCE;
    }
}

bool core_apply(void *arg, Record__Type type, const void *header, struct bytes body)
{
    struct core *core = arg;
    const Record__Enqueue *enqueue = header;
    core->base->work += WORK_PER_RECORD + work_to_copy(body.size);
    if (type != RECORD__TYPE__ENQUEUE)
        return apply_other(core, type, header, body);
    return queues_apply_enqueue(core->queues, enqueue, body) &&
           producer_count(core->producers, enqueue->producer, enqueue->producer_sequence);
}

int core_replay_some(struct core *core, struct blob *batch, struct bytes *records, uint64_t work_end,
                     struct error *err)
{
    struct arena arena;
    arena_init(&arena);
    int rc = 0;
    core->base->batch = batch;
    while (rc == 0 && records->size > 0 && core->base->work < work_end) {
        struct frame frame;
        rc = frame_read(&frame, &journal_protocol, *records, records->size, &arena, err);
        if (rc == ERR_BUSY)
            rc = error_set(err, ERR_INVALID, "a record is cut short");
        else if (rc == 0 && !core_apply(core, (Record__Type)frame.type, frame.header, frame.body))
            rc = error_set(err, ERR_INVALID, "a record of type %u does not fit what came before it",
                           frame.type);
        else if (rc == 0)
            *records = (struct bytes){records->data + frame.size, records->size - frame.size};
    }
    arena_reset(&arena);
    return rc;
}

int core_replay(struct core *core, struct bytes records, struct error *err)
{
    return core_replay_some(core, NULL, &records, UINT64_MAX, err);
}
