/* The core's state from checkpoint rows. */
#include "broker/core/access/internal.h"
#include "broker/core/core.h"
#include "broker/core/transaction/internal.h"

static const ProtobufCMessageDescriptor *const descriptors[UINT8_MAX + 1] = {
    [ROW_CORE] = &record__core_state__descriptor,
    [ROW_PRODUCER] = &record__producer_state__descriptor,
    [ROW_QUEUE] = &record__queue_state__descriptor,
    [ROW_EXCHANGE] = &record__exchange__descriptor,
    [ROW_BINDING] = &record__binding__descriptor,
    [ROW_STEP] = &record__stage__descriptor,
    [ROW_USER] = &record__user__descriptor,
    [ROW_STREAM] = &record__stream_state__descriptor,
    [ROW_CONSUMER_GROUP] = &record__consumer_group_state__descriptor,
    [ROW_BRANCH] = &record__prepare__descriptor,
};

static bool restore_core(struct core *core, const Record__CoreState *state)
{
    core->base->next_id = state->next_id;
    core->base->epoch = state->epoch;
    core->is_draining = state->draining;
    return data_format_apply(core->base, state->format);
}

/* False if the row does not fit those before it. */
static bool restore(struct core *core, enum row_kind kind, uint64_t id, const void *row)
{
    switch (kind) {
    case ROW_CORE:
        return id == 0 && restore_core(core, row);
    case ROW_PRODUCER:
        return producer_restore(core->producers, id, row);
    case ROW_QUEUE:
        return queue_restore(core->queues, id, row);
    case ROW_EXCHANGE:
        return ((const Record__Exchange *)row)->id == id && exchange_add(core->exchanges, row, true);
    case ROW_BINDING:
        return binding_apply(core->exchanges, id, row, true);
    case ROW_STEP:
        return step_restore(core->transactions, id, row);
    case ROW_USER:
        return ((const Record__User *)row)->id == id && account_add(core->accounts, row, true);
    case ROW_STREAM:
        return stream_restore(core->streams, row) && ((const Record__StreamState *)row)->stream->id == id;
    case ROW_CONSUMER_GROUP:
        return consumer_group_restore(core->streams, row) &&
               ((const Record__ConsumerGroupState *)row)->group->id == id;
    case ROW_BRANCH:
        return branch_apply(core->transactions, id, row, true);
    default:
        return false;
    }
}

int core_restore_row(struct core *core, struct bytes key, struct bytes value, struct error *err)
{
    struct cursor cursor = cursor_over(key.data, key.size);
    uint8_t kind = cursor_u8(&cursor);
    uint64_t id = cursor_u64(&cursor);
    if (descriptors[kind] == NULL)
        return error_set(err, ERR_INVALID, "the checkpoint has a row of unknown kind %u; run a newer release",
                         kind);
    struct arena arena = {0};
    const void *row = arena_unpack(&arena, descriptors[kind], value);
    bool fits = row != NULL && !cursor.overrun && restore(core, (enum row_kind)kind, id, row);
    arena_reset(&arena);
    return fits ? 0 : error_set(err, ERR_DAMAGED, "the checkpoint has a malformed row of kind %c", kind);
}

void core_finish_restore(struct core *core)
{
    if (core->checkpoint->totals.messages > 0)
        core->queues->expiries.cold_from = (struct moment){0};
    producers_finish_restore(core->producers);
}
