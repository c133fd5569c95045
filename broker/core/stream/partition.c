/* A partition's messages: appending, trimming, and their way into the checkpoint. */
#include "broker/core/stream/internal.h"

struct partition *partition_new(struct stream *stream, uint32_t index)
{
    struct partition *partition = NEW(struct partition);
    partition->stream = stream;
    partition->index = index;
    list_init(&partition->readers);
    list_init(&partition->waiting);
    return partition;
}

static size_t row_cost(const struct blob *row)
{
    return sizeof(struct change) + sizeof *row + row->size;
}

/* Frees the rows before `offset`. */
static void cool(struct partition *partition, uint64_t offset)
{
    if (offset <= partition->hot_from)
        return;
    size_t count = offset - partition->hot_from;
    for (size_t i = 0; i < count; i++) {
        if (partition->hot_from + i >= partition->sealed_to)
            partition->stream->streams->checkpoint->dirty_bytes -= row_cost(partition->rows[i]);
        blob_unref(partition->rows[i]);
    }
    memmove(partition->rows, partition->rows + count, (partition->next - offset) * sizeof(void *));
    partition->hot_from = offset;
    partition->sealed_to = MAXIMUM(partition->sealed_to, offset);
    if (offset < partition->next)
        return;
    free(partition->rows);
    partition->rows = NULL;
    partition->row_capacity = 0;
    list_remove(&partition->resident);
}

void partition_free(struct partition *partition)
{
    readers_detach(partition);
    cool(partition, partition->next);
    list_remove(&partition->due);
    free(partition);
}

static struct partition *find(struct streams *streams, uint64_t id, uint32_t index)
{
    const struct stream *stream = stream_by_id(streams, id);
    return stream != NULL && index < stream->partition_count ? stream->partitions[index] : NULL;
}

static void account(struct stream *stream, uint64_t messages, uint64_t bytes)
{
    stream->messages += messages;
    stream->bytes += bytes;
    stream->streams->checkpoint->totals.stream_messages += messages;
    stream->streams->checkpoint->totals.stream_bytes += bytes;
    stream_touch(stream);
}

bool partition_apply_append(struct streams *streams, const Record__Append *record, struct bytes payload)
{
    struct partition *partition = find(streams, record->stream, record->partition);
    if (partition == NULL || partition->stream->is_deleted || record->stored_ms < partition->last_ms ||
        record->format >= FORMATS || record->priority >= PRIORITIES || record->properties_size > payload.size)
        return false;
    struct blob *row = item_encode(&(struct item){
        .stored_ms = record->stored_ms,
        .bytes_before = partition->bytes_before_next,
        .envelope = {.timestamp_ms = record->timestamp_ms,
                     .properties_size = record->properties_size,
                     .format = (uint8_t)record->format,
                     .priority = (uint8_t)record->priority,
                     .non_persistent = record->non_persistent},
        .payload = payload,
    });
    size_t count = partition->next - partition->hot_from;
    partition->rows = memory_grow(partition->rows, &partition->row_capacity, count + 1, sizeof(void *));
    partition->rows[count] = row;
    partition->first_ms = partition->first == partition->next ? record->stored_ms : partition->first_ms;
    partition->last_ms = record->stored_ms;
    partition->next++;
    partition->bytes_before_next += payload.size;
    streams->checkpoint->dirty_bytes += row_cost(row);
    streams->checkpoint->totals.arrived++;
    account(partition->stream, 1, payload.size);
    list_append(&streams->resident, &partition->resident);
    readers_wake(partition);
    return true;
}

bool partition_apply_trim(struct streams *streams, const Record__Trim *record)
{
    struct partition *partition = find(streams, record->stream, record->partition);
    if (partition == NULL || record->first < partition->first || record->first > partition->next ||
        record->bytes_before < partition->bytes_before_first ||
        record->bytes_before > partition->bytes_before_next)
        return false;
    struct stream *stream = partition->stream;
    for (uint64_t offset = partition->first; offset < MINIMUM(record->first, partition->sealed_to); offset++)
        changeset_add(&streams->checkpoint->deletions, key_of_item(stream->id, partition->index, offset),
                      NULL);
    cool(partition, record->first);
    account(stream, partition->first - record->first, partition->bytes_before_first - record->bytes_before);
    partition->first = record->first;
    partition->first_ms = record->first_ms;
    partition->bytes_before_first = record->bytes_before;
    stream_drop_if_empty(stream);
    return true;
}

static uint32_t choose(struct stream *stream, const struct send *send)
{
    uint64_t key = send->envelope.group;
    if (send->partition != 0)
        return (send->partition - 1) % stream->partition_count;
    /* The lowest bits of FNV-1a depend on the lowest bits of the bytes alone. */
    return (key != 0 ? (uint32_t)(key ^ key >> 32) : stream->turn++) % stream->partition_count;
}

void partition_append(struct stream *stream, const struct send *send, const struct producer *producer,
                      uint64_t sequence)
{
    const struct partition *partition = stream->partitions[choose(stream, send)];
    Record__Append record = RECORD__APPEND__INIT;
    record.stream = stream->id;
    record.partition = partition->index;
    record.stored_ms = MAXIMUM(base_wall_ms(stream->streams->base), partition->last_ms);
    record.timestamp_ms = send->envelope.timestamp_ms;
    record.properties_size = send->envelope.properties_size;
    record.format = send->envelope.format;
    record.priority = send->envelope.priority;
    record.non_persistent = send->envelope.non_persistent;
    record.producer = producer != NULL ? producer->id : 0;
    record.producer_sequence = producer != NULL ? sequence : 0;
    if (send->place != NULL)
        *send->place = (struct stream_place){stream, partition->index, partition->next};
    base_record_within(stream->streams->base, RECORD__TYPE__APPEND, &record, frame_head_bound(0),
                       send->payload);
}

void partition_seal(struct partition *partition, struct changeset *set)
{
    for (; partition->sealed_to < partition->next; partition->sealed_to++)
        changeset_insert(set, key_of_item(partition->stream->id, partition->index, partition->sealed_to),
                         blob_ref(partition->rows[partition->sealed_to - partition->hot_from]));
}

void partitions_evict(struct streams *streams)
{
    LIST_FOR_ITEMS (struct partition, partition, &streams->resident, resident)
        cool(partition, partition->sealed_to);
}

struct partition_facts partition_inspect(const struct stream *stream, uint32_t index)
{
    const struct partition *partition = stream->partitions[index];
    return (struct partition_facts){partition->first, partition->next,
                                    partition->bytes_before_next - partition->bytes_before_first,
                                    partition->first_ms};
}
