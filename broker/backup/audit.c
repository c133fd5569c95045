#include "broker/backup/audit.h"

#include "broker/core/checkpoint/keys.h"
#include "broker/core/core.h"
#include "broker/core/stream/stream.h"
#include "broker/store/store.h"
#include "common/memory.h"
#include "proto/frame.h"
#include "proto/journal.pb-c.h"

#include <inttypes.h>

struct queue_tally {
    uint64_t id;
    uint64_t stated;
    uint64_t found;
};

/* One side of a relation adds a hash of each item, and the other subtracts it, so whole rows leave zero. */
struct balances {
    uint64_t payloads; /* wanted by entries, steps and counts, against those that exist */
    uint64_t copies;   /* of shared payloads, against their counts */
    uint64_t expiries; /* entries that expire, against the index */
    uint64_t items;    /* the offsets that streams state, against those that exist */
};

struct audit {
    struct kv *kv;
    struct core *core;
    struct arena arena;
    uint64_t rows;
    struct queue_tally *queues; /* by id */
    size_t queue_count;
    size_t queue_capacity;
    size_t stream_count;
    size_t current_queue; /* entries come queue by queue */
    struct balances balances;
};

/* Each bit of the number changes half of the result's. */
static uint64_t scatter(uint64_t number)
{
    for (int round = 0; round < 3; round++)
        number = (number ^ number >> 31) * 0x9e3779b97f4a7c15 + 1;
    return number ^ number >> 29;
}

static int malformed(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "it is malformed");
}

static int look_up_payload(const struct audit *audit, const Record__Envelope *envelope, struct error *err)
{
    struct key key = key_of(ROW_PAYLOAD, envelope->id);
    struct blob *payload = NULL;
    int rc = kv_get(audit->kv, &key, &payload, err);
    if (rc == ERR_NOT_FOUND || (rc == 0 && payload->size != envelope->size))
        rc = error_set(err, ERR_DAMAGED, "its message %" PRIu64 " %s", envelope->id,
                       rc == 0 ? "has the wrong size" : "is missing");
    blob_unref(payload);
    return rc;
}

static int refer(struct audit *audit, const Record__Envelope *envelope, struct error *err)
{
    if (envelope == NULL || envelope->id == 0 || envelope->priority >= PRIORITIES ||
        envelope->format >= FORMATS || envelope->properties_size > envelope->size)
        return malformed(err);
    *(envelope->shared ? &audit->balances.copies : &audit->balances.payloads) += scatter(envelope->id);
    return audit->kv != NULL ? look_up_payload(audit, envelope, err) : 0;
}

static int check_queue(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    const Record__QueueState *state = arena_unpack(&audit->arena, &record__queue_state__descriptor, value);
    if (state == NULL)
        return malformed(err);
    GROW(audit->queues, audit->queue_capacity, audit->queue_count + 1);
    audit->queues[audit->queue_count++] = (struct queue_tally){cursor_u64(&key), state->messages, 0};
    return 0;
}

static int check_step(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    const Record__Stage *step = arena_unpack(&audit->arena, &record__stage__descriptor, value);
    (void)key;
    if (step == NULL)
        return malformed(err);
    return step->acknowledged == 0 && step->n_queues > 0 ? refer(audit, step->envelope, err) : 0;
}

static int check_references(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    struct cursor cursor = cursor_over(value.data, value.size);
    uint64_t hash = scatter(cursor_u64(&key));
    uint32_t count = cursor_u32(&cursor);
    audit->balances.copies -= count * hash;
    audit->balances.payloads += hash;
    return count == 0 || cursor.left > 0 ? malformed(err) : 0;
}

static const Record__Envelope *envelope_of_entry(struct audit *audit, struct bytes value)
{
    const Record__EntryState *state = arena_unpack(&audit->arena, &record__entry_state__descriptor, value);
    return state != NULL ? state->envelope : NULL;
}

static int check_expiry(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    const Record__Envelope *envelope = envelope_of_entry(audit, value);
    uint64_t time_ms = cursor_u64(&key);
    audit->balances.expiries -= scatter(scatter(time_ms) + cursor_u64(&key));
    return envelope != NULL && envelope->expires_ms == time_ms ? 0 : malformed(err);
}

static int check_entry(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    const Record__Envelope *envelope = envelope_of_entry(audit, value);
    uint64_t queue = cursor_u64(&key);
    if (envelope == NULL || envelope->rank != cursor_u8(&key))
        return malformed(err);
    while (audit->current_queue < audit->queue_count && audit->queues[audit->current_queue].id < queue)
        audit->current_queue++;
    if (audit->current_queue == audit->queue_count || audit->queues[audit->current_queue].id != queue)
        return error_set(err, ERR_DAMAGED, "its queue %" PRIu64 " is missing", queue);
    audit->queues[audit->current_queue].found++;
    if (envelope->expires_ms != 0)
        audit->balances.expiries += scatter(scatter(envelope->expires_ms) + cursor_u64(&key));
    return refer(audit, envelope, err);
}

static uint64_t scatter_item(uint64_t stream, uint64_t partition, uint64_t offset)
{
    return scatter(scatter(scatter(stream) + partition) + offset);
}

/* The core has restored the row, so it is well-formed. Each item adds the hash of its offset and takes away
 * that of the next, so those of a partition add up to this. */
static int check_stream(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    const Record__StreamState *state = arena_unpack(&audit->arena, &record__stream_state__descriptor, value);
    uint64_t id = cursor_u64(&key);
    if (state == NULL)
        return malformed(err);
    for (size_t i = 0; i < state->stream->partitions; i++) {
        const uint64_t *fields = state->partitions + i * (state->n_partitions / state->stream->partitions);
        audit->balances.items -= scatter_item(id, i, fields[0]) - scatter_item(id, i, fields[1]);
    }
    audit->stream_count++;
    return 0;
}

static int check_item(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    struct item item;
    uint64_t stream = cursor_u64(&key);
    uint16_t partition = cursor_u16(&key);
    uint64_t offset = cursor_u64(&key);
    audit->balances.items +=
        scatter_item(stream, partition, offset) - scatter_item(stream, partition, offset + 1);
    return item_decode(&item, value) ? 0 : malformed(err);
}

static int check_payload(struct audit *audit, struct cursor key, struct bytes value, struct error *err)
{
    (void)value;
    (void)err;
    audit->balances.payloads -= scatter(cursor_u64(&key));
    return 0;
}

static const struct {
    enum row_kind kind;
    size_t key_size; /* after the kind */
    int (*check)(struct audit *audit, struct cursor key, struct bytes value, struct error *err);
} checks[] = {
    {ROW_QUEUE, 8, check_queue},           {ROW_STEP, 8 + 8, check_step},
    {ROW_REFERENCES, 8, check_references}, {ROW_EXPIRY, 8 + 8, check_expiry},
    {ROW_ENTRY, 8 + 1 + 8, check_entry},   {ROW_PAYLOAD, 8, check_payload},
    {ROW_STREAM, 8, check_stream},         {ROW_ITEM, 8 + 2 + 8, check_item},
};

static int check_row(struct audit *audit, struct bytes key, struct bytes value, struct error *err)
{
    bool is_restored = bytes_compare(key, key_bytes(&CORE_RESTORE_FROM)) >= 0 &&
                       bytes_compare(key, key_bytes(&CORE_RESTORE_TO)) < 0;
    int rc = is_restored ? core_restore_row(audit->core, key, value, err) : 0;
    if (rc != 0)
        return rc;
    struct cursor cursor = cursor_over(key.data, key.size);
    uint8_t kind = cursor_u8(&cursor);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (checks[i].kind == kind)
            return cursor.left == checks[i].key_size ? checks[i].check(audit, cursor, value, err)
                                                     : malformed(err);
    if (is_restored || bytes_compare(key, key_bytes(&STORE_STATE_KEY)) == 0)
        return 0;
    return error_set(err, ERR_INVALID, "it is of an unknown kind; run a newer release");
}

int audit_row(struct audit *audit, struct bytes key, struct bytes value, struct error *err)
{
    int rc = check_row(audit, key, value, err);
    arena_reset(&audit->arena);
    audit->rows++;
    if (rc == 0)
        return 0;
    char digits[2 * KEY_SIZE_MAX + 1] = "";
    for (size_t i = 1; i < MINIMUM(key.size, (size_t)KEY_SIZE_MAX); i++)
        snprintf(digits + 2 * (i - 1), sizeof "ff", "%02x", key.data[i]);
    return error_wrap(err, rc, "checkpoint row %c %s", key.size > 0 ? key.data[0] : '?', digits);
}

int audit_end_rows(struct audit *audit, struct error *err)
{
    core_finish_restore(audit->core);
    for (size_t i = 0; i < audit->queue_count; i++) {
        const struct queue_tally *queue = &audit->queues[i];
        if (queue->found != queue->stated)
            return error_set(err, ERR_DAMAGED,
                             "the checkpoint has %" PRIu64 " entries of queue %" PRIu64 ", not %" PRIu64,
                             queue->found, queue->id, queue->stated);
    }
    if (audit->balances.copies != 0)
        return error_set(err, ERR_DAMAGED, "the checkpoint miscounts the copies of a shared message");
    if (audit->balances.payloads != 0)
        return error_set(err, ERR_DAMAGED, "the checkpoint's messages are not those that its entries name");
    if (audit->balances.items != 0)
        return error_set(err, ERR_DAMAGED,
                         "the checkpoint's streams do not have the offsets that they state");
    if (audit->balances.expiries != 0)
        return error_set(err, ERR_DAMAGED, "the checkpoint's index of expiry does not match its entries");
    return 0;
}

int audit_batch(struct audit *audit, const struct batch *batch, struct error *err)
{
    if (batch->records.size == 0)
        core_begin_epoch(audit->core, batch->epoch, batch->nonce);
    else if (core_replay(audit->core, batch->records, err) != 0)
        return error_wrap(err, ERR_DAMAGED, "cannot apply batch %" PRIu64, batch->position);
    return 0;
}

struct audit_counts audit_counts(const struct audit *audit)
{
    struct core_totals totals = core_totals(audit->core);
    return (struct audit_counts){audit->rows, audit->queue_count + audit->stream_count,
                                 totals.messages + totals.stream_messages,
                                 totals.bytes + totals.stream_bytes};
}

struct audit *audit_new(struct kv *kv)
{
    struct audit *audit = NEW(struct audit);
    audit->kv = kv;
    audit->core = core_new(0);
    return audit;
}

void audit_free(struct audit *audit)
{
    if (audit == NULL)
        return;
    core_free(audit->core);
    free(audit->queues);
    free(audit);
}

void audit_describe(const struct audit_counts *counts, uint64_t position, FILE *out)
{
    fprintf(out, "checkpoint  %" PRIu64 " rows, with %" PRIu64 " destinations, at position %" PRIu64 "\n",
            counts->rows, counts->destinations, position);
    fprintf(out, "messages    %" PRIu64 ", of %" PRIu64 " bytes\n", counts->messages, counts->message_bytes);
}
