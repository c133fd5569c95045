/* A stream's life: its name, its settings, its row in the checkpoint, and its end. */
#include "broker/core/stream/internal.h"

#include <inttypes.h>

/* A handle is a stream's number, a partition, and the lowest bits of an offset. */
enum {
    OFFSET_BITS = 36,
    PARTITION_BITS = 10,
    NUMBERS = 1 << (HANDLE_BITS - PARTITION_BITS - OFFSET_BITS),
    FIELDS_PER_PARTITION = 6,
};

#define OFFSET_MASK ((1ULL << OFFSET_BITS) - 1)
#define KEEP_MAX_MS (100ULL * 366 * 24 * 3600 * 1000)

_Static_assert((int)NUMBERS > (int)STREAMS_MAX && 1 << PARTITION_BITS >= STREAM_PARTITIONS_MAX,
               "each place has a handle");

struct stream *stream_by_id(struct streams *streams, uint64_t id)
{
    return TABLE_FIND_ID(by_id, streams->by_id, id);
}

struct stream *stream_find(struct streams *streams, const char *name)
{
    return TABLE_FIND_TEXT(by_name, streams->by_name, name);
}

static struct stream *find_by_number(struct streams *streams, uint64_t number)
{
    return TABLE_FIND_ID(by_number, streams->by_number, number);
}

void stream_touch(struct stream *stream)
{
    list_append(&stream->streams->dirty, &stream->dirty);
}

static struct stream *add(struct streams *streams, const Record__Stream *record, bool is_deleted)
{
    if (!is_deleted &&
        (stream_find(streams, record->name) != NULL || find_by_number(streams, record->number) != NULL))
        return NULL;
    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){.streams = streams, .id = record->id, .number = record->number};
    stream->name = memory_copy_text(record->name);
    stream->is_deleted = is_deleted;
    base_note_id(streams->base, stream->id);
    TABLE_ADD_ID(by_id, streams->by_id, stream->id, stream);
    if (!is_deleted) {
        TABLE_ADD(by_name, streams->by_name, stream->name, strlen(stream->name), stream);
        TABLE_ADD_ID(by_number, streams->by_number, stream->number, stream);
    }
    return stream;
}

static struct stream *define(struct streams *streams, const Record__Stream *record, bool is_deleted)
{
    if (record == NULL || record->id == 0 || record->number == 0 || record->number >= NUMBERS ||
        record->partitions == 0 || record->partitions > STREAM_PARTITIONS_MAX)
        return NULL;
    struct stream *stream = stream_by_id(streams, record->id);
    stream = stream != NULL ? stream : add(streams, record, is_deleted);
    if (stream == NULL || record->partitions < stream->partition_count)
        return NULL;
    uint32_t old_count = stream->partition_count;
    stream->keep_ms = record->keep_ms - 1;
    stream->keep_bytes = record->keep_bytes - 1;
    stream->partitions = memory_resize(stream->partitions, record->partitions * sizeof(void *));
    for (; stream->partition_count < record->partitions; stream->partition_count++)
        stream->partitions[stream->partition_count] = partition_new(stream, stream->partition_count);
    streams->partition_count += stream->partition_count - old_count;
    for (struct consumer_group *group = stream->groups; group != NULL; group = group->by_name.next)
        consumer_group_widen(group, old_count);
    return stream;
}

bool stream_apply(struct streams *streams, const Record__Stream *record)
{
    struct stream *stream = define(streams, record, false);
    if (stream != NULL)
        stream_touch(stream);
    return stream != NULL;
}

static void retire(struct stream *stream)
{
    if (stream->is_deleted)
        return;
    stream->is_deleted = true;
    HASH_DELETE(by_name, stream->streams->by_name, stream);
    HASH_DELETE(by_number, stream->streams->by_number, stream);
    while (stream->groups != NULL)
        consumer_group_free(stream->groups);
    for (uint32_t i = 0; i < stream->partition_count; i++)
        readers_detach(stream->partitions[i]);
}

static void stream_free(struct stream *stream)
{
    struct streams *streams = stream->streams;
    retire(stream);
    for (uint32_t i = 0; i < stream->partition_count; i++)
        partition_free(stream->partitions[i]);
    streams->partition_count -= stream->partition_count;
    HASH_DELETE(by_id, streams->by_id, stream);
    list_remove(&stream->dirty);
    free(stream->partitions);
    free(stream->name);
    free(stream);
}

void stream_drop_if_empty(struct stream *stream)
{
    if (!stream->is_deleted || stream->messages > 0)
        return;
    if (stream->is_written)
        changeset_add(&stream->streams->checkpoint->deletions, key_of(ROW_STREAM, stream->id), NULL);
    stream_free(stream);
}

bool stream_apply_delete(struct streams *streams, uint64_t id)
{
    struct stream *stream = stream_by_id(streams, id);
    if (stream == NULL)
        return false;
    retire(stream);
    stream_touch(stream);
    stream_drop_if_empty(stream);
    return true;
}

static void seal(struct stream *stream, struct changeset *set)
{
    Record__Stream definition = RECORD__STREAM__INIT;
    definition.id = stream->id;
    definition.name = stream->name;
    definition.number = (uint32_t)stream->number;
    definition.partitions = stream->partition_count;
    definition.keep_ms = stream->keep_ms + 1;
    definition.keep_bytes = stream->keep_bytes + 1;
    Record__StreamState state = RECORD__STREAM_STATE__INIT;
    state.stream = &definition;
    state.deleted = stream->is_deleted;
    state.partitions = memory_allocate(sizeof(uint64_t) * FIELDS_PER_PARTITION * stream->partition_count);
    for (uint32_t i = 0; i < stream->partition_count; i++) {
        struct partition *each = stream->partitions[i];
        uint64_t fields[FIELDS_PER_PARTITION] = {each->first,
                                                 each->next,
                                                 each->first_ms,
                                                 each->last_ms,
                                                 each->bytes_before_first,
                                                 each->bytes_before_next};
        memcpy(state.partitions + state.n_partitions, fields, sizeof fields);
        state.n_partitions += FIELDS_PER_PARTITION;
        partition_seal(each, set);
    }
    changeset_add(set, key_of(ROW_STREAM, stream->id), pack_to_blob(&state));
    stream->is_written = true;
    free(state.partitions);
}

void streams_seal(struct streams *streams, struct changeset *set)
{
    for (struct list *node; (node = list_pop(&streams->dirty)) != NULL;)
        seal(CONTAINER_OF(node, struct stream, dirty), set);
    consumer_groups_seal(streams, set);
}

bool stream_restore(struct streams *streams, const Record__StreamState *state)
{
    struct stream *stream = define(streams, state->stream, state->deleted);
    if (stream == NULL || state->n_partitions != (size_t)FIELDS_PER_PARTITION * stream->partition_count)
        return false;
    stream->is_written = true;
    for (size_t i = 0; i < stream->partition_count; i++) {
        struct partition *each = stream->partitions[i];
        const uint64_t *fields = state->partitions + i * FIELDS_PER_PARTITION;
        if (fields[0] > fields[1] || fields[4] > fields[5])
            return false;
        each->first = fields[0];
        each->hot_from = each->sealed_to = each->next = fields[1];
        each->first_ms = fields[2];
        each->last_ms = fields[3];
        each->bytes_before_first = fields[4];
        each->bytes_before_next = fields[5];
        stream->messages += each->next - each->first;
        stream->bytes += each->bytes_before_next - each->bytes_before_first;
    }
    streams->checkpoint->totals.stream_messages += stream->messages;
    streams->checkpoint->totals.stream_bytes += stream->bytes;
    return true;
}

/* `stream` is NULL for a new one. */
static int check_growth(const struct streams *streams, const struct stream *stream, uint32_t partitions,
                        struct error *err)
{
    uint32_t old_count = stream != NULL ? stream->partition_count : 0;
    size_t group_count = stream != NULL ? HASH_CNT(by_name, stream->groups) : 0;
    if (partitions < old_count)
        return error_set(err, ERR_INVALID, "the stream has %" PRIu32 " partitions, and cannot lose any",
                         old_count);
    if (partitions > STREAM_PARTITIONS_MAX)
        return error_set(err, ERR_INVALID, "a stream can have %d partitions", STREAM_PARTITIONS_MAX);
    if (stream == NULL && HASH_CNT(by_id, streams->by_id) >= STREAMS_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d streams, which is the limit", STREAMS_MAX);
    if (streams->partition_count + partitions - old_count > PARTITIONS_MAX)
        return error_set(err, ERR_LIMIT, "a broker can have %d partitions", PARTITIONS_MAX);
    if (streams->offset_count + group_count * (partitions - old_count) > GROUP_OFFSETS_MAX)
        return error_set(err, ERR_LIMIT, "a broker can have %d offsets of consumer groups",
                         GROUP_OFFSETS_MAX);
    return 0;
}

/* Starting from the id, it is unlikely that a deleted stream's number and handles come back soon. */
static uint32_t find_free_number(struct streams *streams)
{
    uint64_t number = streams->base->next_id * 40503 % NUMBERS;
    while (number == 0 || find_by_number(streams, number) != NULL)
        number = (number + 1) % NUMBERS;
    return (uint32_t)number;
}

uint32_t stream_plan_partitions(struct streams *streams, const char *name, uint32_t suggested)
{
    const struct stream *stream = stream_find(streams, name);
    uint32_t usual = stream != NULL ? stream->partition_count : stream_policy(streams, name).partitions;
    return usual != 0 ? usual : MAXIMUM(suggested, 1);
}

static int record_stream(struct streams *streams, const char *name, struct stream_settings settings,
                         uint32_t suggested, struct error *err)
{
    const struct stream *old = stream_find(streams, name);
    int rc = name_check((struct destination){KIND_STREAM, "", name}, false, err);
    if (rc != 0)
        return rc;
    Record__Stream record = RECORD__STREAM__INIT;
    record.partitions =
        settings.partitions != 0 ? settings.partitions : stream_plan_partitions(streams, name, suggested);
    rc = check_growth(streams, old, record.partitions, err);
    if (rc != 0)
        return rc;
    bool is_news = old == NULL || record.partitions > old->partition_count;
    record.id = old != NULL ? old->id : streams->base->next_id;
    record.name = (char *)name;
    record.number = old != NULL ? (uint32_t)old->number : find_free_number(streams);
    record.keep_ms = settings.keep_ms + 1;
    record.keep_bytes = settings.keep_bytes + 1;
    base_record(streams->base, RECORD__TYPE__STREAM_SETTINGS, &record);
    if (is_news)
        base_announce(streams->base, stream_listing(stream_by_id(streams, record.id)), true);
    return 0;
}

int stream_declare(struct streams *streams, const struct user *user, const char *name,
                   const struct stream_settings *settings, struct error *err)
{
    int rc = user_check(user, RIGHT_ADMIN, (struct destination){KIND_STREAM, "", name}, err);
    if (rc == 0 && settings->keep_ms != UNSET && settings->keep_ms > KEEP_MAX_MS)
        return error_set(err, ERR_INVALID, "a stream can keep messages for 100 years, or with 0 for ever");
    return rc != 0 ? rc : record_stream(streams, name, *settings, 0, err);
}

int stream_open(struct stream **stream, struct streams *streams, const char *name, uint32_t suggested,
                struct error *err)
{
    *stream = stream_find(streams, name);
    if (*stream != NULL)
        return 0;
    int rc = record_stream(streams, name, STREAM_SETTINGS_UNSET, suggested, err);
    *stream = stream_find(streams, name);
    return rc;
}

int stream_delete(struct streams *streams, const struct user *user, const char *name, struct error *err)
{
    struct destination destination = {KIND_STREAM, "", name};
    struct stream *stream = stream_find(streams, name);
    int rc = user_check(user, RIGHT_ADMIN, destination, err);
    if (rc == 0)
        rc = name_check(destination, false, err);
    if (rc != 0 || stream == NULL)
        return rc != 0 ? rc : error_set(err, ERR_NOT_FOUND, "the stream %s does not exist", name);
    for (const struct consumer_group *group = stream->groups; group != NULL; group = group->by_name.next)
        if (group->member_count > 0)
            return error_set(err, ERR_IN_USE, "the stream %s still has a consumer", name);
    base_announce(streams->base, stream_listing(stream), false);
    base_record_deletion(streams->base, stream->id);
    return 0;
}

void streams_visit(struct streams *streams, void (*visit)(void *arg, struct stream *stream), void *arg)
{
    for (struct stream *stream = streams->by_name; stream != NULL; stream = stream->by_name.next)
        visit(arg, stream);
}

struct stream_facts stream_inspect(const struct stream *stream)
{
    return (struct stream_facts){stream->name,
                                 stream->partition_count,
                                 {stream->partition_count, stream->keep_ms, stream->keep_bytes},
                                 stream->messages,
                                 stream->bytes};
}

uint64_t place_to_handle(struct stream_place place)
{
    return (place.stream->number << PARTITION_BITS | place.partition) << OFFSET_BITS |
           (place.offset & OFFSET_MASK);
}

bool place_from_handle(struct stream_place *place, struct streams *streams, uint64_t handle)
{
    place->stream = find_by_number(streams, handle >> (PARTITION_BITS + OFFSET_BITS));
    place->partition = (uint32_t)(handle >> OFFSET_BITS) % (1 << PARTITION_BITS);
    if (place->stream == NULL || place->partition >= place->stream->partition_count)
        return false;
    const struct partition *partition = place->stream->partitions[place->partition];
    place->offset = partition->first + ((handle - partition->first) & OFFSET_MASK);
    return place->offset < partition->next;
}

bool streams_are_behind(const struct streams *streams)
{
    return streams->committed_before != 0;
}

struct streams *streams_new(struct checkpoint *checkpoint)
{
    struct streams *streams = NEW(struct streams);
    *streams = (struct streams){.base = checkpoint->base, .checkpoint = checkpoint};
    struct list *lists[] = {&streams->dirty, &streams->dirty_groups, &streams->resident,   &streams->ready,
                            &streams->cold,  &streams->stalled,      &streams->unbalanced, &streams->due};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    return streams;
}

void streams_free(struct streams *streams)
{
    reader_close(streams->trimmer.reader);
    ASSERT(streams->reader_count == 0);
    TABLE_FOR_EACH (struct stream, stream, streams->by_id, by_id)
        stream_free(stream);
    free(streams);
}
