#include "broker/bridge/batch.h"

#include "common/clock.h"

enum {
    FETCH_WAIT_MS = 100,
    FETCH_TIME_MS = 50, /* what is taken is at risk until it is committed */
};

static void clear_message(struct source_message *message)
{
    buffer_release(&message->payload);
    buffer_release(&message->route);
    buffer_release(&message->receipt);
    free(message->defect);
    *message = (struct source_message){0};
}

static void clear(struct drain_batch *batch)
{
    while (batch->count > 0)
        clear_message(&batch->messages[--batch->count]);
    batch->stored = batch->committed = batch->acknowledged = 0;
}

static void note_result(struct drain_batch *batch, int rc, const struct error *err)
{
    if (rc == 0 || batch->rc != 0)
        return;
    batch->rc = rc;
    batch->err = *err;
}

void batch_open(void *arg)
{
    struct drain_batch *batch = arg;
    batch->has_lost_delivery = batch->has_lost_redelivery = batch->is_owed = false;
    batch->rc = batch->ops->open(&batch->source, &batch->call, &batch->err);
}

static void flush(struct drain_batch *batch)
{
    struct error err;
    if (batch->ops->flush != NULL)
        note_result(batch, batch->ops->flush(batch->source, &err), &err);
}

static bool is_owed(const struct drain_batch *batch)
{
    return batch->ops->is_owing != NULL && batch->ops->is_owing(batch->source);
}

static int fetch_messages(struct drain_batch *batch)
{
    uint64_t deadline_ms = clock_ms() + FETCH_TIME_MS;
    uint64_t bytes = 0;
    bool is_ordered = is_owed(batch);
    do {
        struct source_message *message = &batch->messages[batch->count];
        int rc = batch->ops->fetch(batch->source, message, batch->room.messages,
                                   batch->count == 0 ? FETCH_WAIT_MS : 0, &batch->err);
        if (rc != 0) {
            batch->has_lost_redelivery = message->is_redelivered;
            clear_message(message);
            return rc;
        }
        bytes += message->payload.size;
    } while (++batch->count < MINIMUM(batch->room.messages, BATCH_MAX) && bytes < batch->room.bytes &&
             clock_ms() < deadline_ms && (!is_ordered || is_owed(batch)));
    return 0;
}

void batch_fetch(void *arg)
{
    struct drain_batch *batch = arg;
    bool was_owed = batch->is_owed;
    bool may_order = batch->ops->order != NULL && batch->order >= SOURCE_ORDER_MIN && !was_owed;
    clear(batch);
    int rc = may_order ? batch->ops->order(batch->source, batch->order, &batch->err) : 0;
    if (rc == 0)
        rc = fetch_messages(batch);
    batch->rc = rc == ERR_BUSY ? 0 : rc;
    batch->has_lost_delivery = batch->rc != 0 && rc != ERR_DENIED;
    batch->is_owed = batch->rc == 0 && is_owed(batch);
    if (was_owed && !batch->is_owed)
        flush(batch);
}

static void acknowledge_committed(struct drain_batch *batch)
{
    struct error err;
    for (int rc = 0; batch->acknowledged < batch->committed; batch->acknowledged++) {
        const struct source_message *message = &batch->messages[batch->acknowledged];
        if (rc == 0 && message->defect == NULL)
            rc = batch->ops->acknowledge(batch->source, buffer_bytes(&message->receipt), &err);
        note_result(batch, rc, &err);
    }
    flush(batch);
}

void batch_acknowledge(void *arg)
{
    struct drain_batch *batch = arg;
    struct error err;
    if (batch->acknowledged < batch->committed)
        acknowledge_committed(batch);
    else if (batch->rc == 0 && batch->ops->keep_alive != NULL)
        note_result(batch, batch->ops->keep_alive(batch->source, &err), &err);
}

void batch_close(void *arg)
{
    struct drain_batch *batch = arg;
    acknowledge_committed(batch);
    if (batch->rc == 0 || batch->rc == ERR_LIMIT)
        batch->ops->disconnect(batch->source);
    batch->ops->close(batch->source);
    batch->source = NULL;
    clear(batch);
}
