/* Readers: going through a partition, from memory or page by page. */
#include "broker/core/stream/internal.h"
#include "common/chain.h"

#include <inttypes.h>

#define READ_BYTES_MAX (512 * KIB) /* of one page, but for its last row */

enum {
    READ_ROWS_MAX = 2048
};

struct reader {
    struct list node; /* in its partition */
    struct list turn; /* unless it is paused or has the page: ready, cold, stalled or waiting */
    struct streams *streams;
    struct partition *partition; /* NULL once the stream is deleted */
    uint64_t offset;
    struct goal goal;
    uint64_t seek_end; /* the goal lies from `offset` to here */
    size_t wanted;
    bool is_paused;
    size_t wanted_room; /* that the output lacked for the row that it needs, or 0 */
    const struct selector *selector;
    const struct reader_ops *ops;
    void *arg;
};

int reader_open(struct reader **result, const struct reader_spec *spec, struct error *err)
{
    struct streams *streams = spec->from.stream->streams;
    /* The broker's own needs no room. */
    if (streams->reader_count >= READERS_MAX && spec->arg != streams)
        return error_set(err, ERR_LIMIT, "%d partitions are being read, which is the limit", READERS_MAX);
    struct partition *partition = spec->from.stream->partitions[spec->from.partition];
    struct reader *reader = *result = NEW(struct reader);
    *reader = (struct reader){
        .streams = streams,
        .partition = partition,
        .offset = MINIMUM(MAXIMUM(spec->from.offset, partition->first), partition->next),
        .is_paused = true,
        .selector = spec->selector,
        .ops = spec->ops,
        .arg = spec->arg,
    };
    list_append(&partition->readers, &reader->node);
    streams->reader_count++;
    if (spec->from_ms > partition->first_ms)
        reader_seek(reader, (struct goal){spec->from_ms, 0}, partition->next);
    return 0;
}

void reader_close(struct reader *reader)
{
    if (reader == NULL)
        return;
    struct streams *streams = reader->streams;
    streams->paged = streams->paged == reader ? NULL : streams->paged;
    streams->reader_count--;
    list_remove(&reader->node);
    list_remove(&reader->turn);
    free(reader);
}

void reader_seek(struct reader *reader, struct goal goal, uint64_t end)
{
    reader->goal = goal;
    reader->seek_end = MINIMUM(end, reader->partition->next);
}

bool reader_is_seeking(const struct reader *reader)
{
    return reader->offset < reader->seek_end;
}

void reader_make_ready(struct reader *reader)
{
    struct streams *streams = reader->streams;
    if (reader->is_paused || streams->paged == reader || !base_is_serving(streams->base))
        return;
    list_move_to_end(&streams->ready, &reader->turn);
    base_wake(streams->base);
}

void reader_resume(struct reader *reader, size_t wanted)
{
    reader->wanted = wanted;
    if (!reader->is_paused)
        return;
    reader->is_paused = false;
    reader_make_ready(reader);
}

void reader_rewind(struct reader *reader, uint64_t offset)
{
    reader->offset = MINIMUM(reader->offset, offset);
    reader->seek_end = 0;
    reader_make_ready(reader);
}

uint64_t reader_offset(const struct reader *reader)
{
    return reader->offset;
}

void readers_wake(struct partition *partition)
{
    for (struct list *node; (node = list_pop(&partition->waiting)) != NULL;)
        reader_make_ready(CONTAINER_OF(node, struct reader, turn));
}

void readers_detach(struct partition *partition)
{
    for (struct reader *reader; (reader = LIST_POP(struct reader, &partition->readers, node)) != NULL;) {
        reader->partition = NULL;
        list_remove(&reader->turn);
        reader_make_ready(reader);
    }
}

/* The offset of the row that it needs next. */
static uint64_t wanted_offset(struct reader *reader)
{
    reader->offset = MAXIMUM(reader->offset, reader->partition->first);
    return reader_is_seeking(reader) ? reader->offset + (reader->seek_end - reader->offset) / 2
                                     : reader->offset;
}

static bool matches(const struct reader *reader, const struct item *item)
{
    return reader->selector == NULL ||
           message_matches(&reader->streams->base->matcher, reader->selector,
                           &(struct delivery){.envelope = &item->envelope}, item->payload);
}

static struct payload_name name_of(const struct reader *reader, uint64_t offset)
{
    return (struct payload_name){reader->partition->stream->id, reader->partition->index, offset};
}

/* NULL if only the checkpoint has it. */
static struct blob *row_in_memory(const struct reader *reader, uint64_t offset)
{
    const struct partition *partition = reader->partition;
    return offset >= partition->hot_from ? partition->rows[offset - partition->hot_from]
                                         : payload_find(reader->streams->checkpoint, name_of(reader, offset));
}

/* Shows it the row that it needs, unless that stalls it. False if the row is malformed. */
static bool feed(struct reader *reader, uint64_t offset, struct blob *row)
{
    struct streams *streams = reader->streams;
    bool is_seeking = reader_is_seeking(reader);
    struct item item;
    if (row->size > CHAIN_COUNTS_ABOVE)
        row = payload_share(streams->checkpoint, name_of(reader, offset), row);
    if (!item_decode(&item, blob_bytes(row)))
        return false;
    reader->wanted_room =
        is_seeking ? 0 : output_lack(streams->checkpoint, &item.envelope, row, item.payload);
    if (reader->wanted_room != 0)
        return true;
    item.partition = reader->partition->index;
    item.offset = offset;
    item.owner = row;
    if (is_seeking && item.stored_ms >= reader->goal.stored_ms &&
        item.bytes_before >= reader->goal.bytes_before)
        reader->seek_end = offset;
    else
        reader->offset = offset + 1;
    streams->base->work++;
    if (!is_seeking && matches(reader, &item)) {
        streams->base->work += work_to_deliver(item.payload.size);
        reader->is_paused = !reader->ops->take(reader->arg, &item);
    }
    return true;
}

static bool is_stalled(const struct reader *reader)
{
    return reader->wanted_room != 0 && !output_has_room(reader->streams->checkpoint, reader->wanted_room);
}

/* Lines it up for whatever it needs, and tells its owner, who may close it. */
static void rest(struct reader *reader)
{
    struct streams *streams = reader->streams;
    struct partition *partition = reader->partition;
    enum rest why = REST_FOR_NOW;
    list_remove(&reader->turn);
    if (reader->is_paused || partition == NULL) {
        why = partition == NULL ? REST_FOR_GOOD : REST_PAUSED;
        reader->is_paused = true;
    } else if (wanted_offset(reader) == partition->next) {
        why = REST_AT_END;
        list_append(&partition->waiting, &reader->turn);
    } else if (is_stalled(reader)) {
        output_await(streams->checkpoint, reader->wanted_room);
        list_append(&streams->stalled, &reader->turn);
    } else {
        list_append(wanted_offset(reader) < partition->hot_from ? &streams->cold : &streams->ready,
                    &reader->turn);
    }
    reader->ops->on_rest(reader->arg, why);
}

void readers_run(struct streams *streams)
{
    struct reader *reader;
    while (base_has_share_left(streams->base) &&
           (reader = LIST_POP(struct reader, &streams->ready, turn)) != NULL) {
        const struct partition *partition = reader->partition;
        for (streams->base->work++;
             partition != NULL && !reader->is_paused && base_has_share_left(streams->base);) {
            uint64_t offset = wanted_offset(reader);
            struct blob *row = offset < partition->next ? row_in_memory(reader, offset) : NULL;
            if (row == NULL)
                break;
            ASSERT(feed(reader, offset, row));
            if (reader->wanted_room != 0)
                break;
        }
        rest(reader);
    }
}

/* The reader may have been rewound, or the partition trimmed, since the page was asked for. */
static int take_rows(void *arg, struct error *err)
{
    struct streams *streams = arg;
    const struct page *page = &streams->checkpoint->page;
    struct reader *reader = streams->paged;
    uint64_t from = key_sequence(&page->from);
    streams->paged = NULL;
    if (reader == NULL)
        return 0;
    for (size_t i = 0; i < MAXIMUM(page->rows.count, 1) && reader->partition != NULL && !reader->is_paused &&
                       wanted_offset(reader) == from + i;
         i++) {
        const struct change *row = i < page->rows.count ? &page->rows.changes[i] : NULL;
        if (row == NULL || key_sequence(&row->key) != from + i || !feed(reader, from + i, row->value))
            return error_set(err, ERR_DAMAGED, "the checkpoint lacks offset %" PRIu64 " of the stream %s",
                             from + i, reader->partition->stream->name);
    }
    rest(reader);
    return 0;
}

void readers_ask_for_page(struct streams *streams)
{
    struct page *page = &streams->checkpoint->page;
    for (struct reader *reader; streams->checkpoint->take == NULL &&
                                (reader = LIST_POP(struct reader, &streams->cold, turn)) != NULL;) {
        const struct partition *partition = reader->partition;
        uint64_t from = wanted_offset(reader);
        if (from >= partition->hot_from || row_in_memory(reader, from) != NULL || is_stalled(reader)) {
            reader_make_ready(reader);
            continue;
        }
        size_t rows =
            reader->selector != NULL ? READ_ROWS_MAX : MINIMUM(reader->wanted, (size_t)READ_ROWS_MAX);
        page->from = key_of_item(partition->stream->id, partition->index, from);
        page->to = key_of_item(partition->stream->id, partition->index, partition->hot_from);
        page->max_bytes = MINIMUM(READ_BYTES_MAX, streams->base->cache_bytes / 4);
        streams->paged = reader;
        checkpoint_ask(streams->checkpoint, reader_is_seeking(reader) ? 1 : MAXIMUM(rows, 1), take_rows,
                       streams);
    }
}
