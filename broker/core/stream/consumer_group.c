/* What a stream remembers of a consumer group: its offsets, its leases and its filter. */
#include "broker/core/stream/internal.h"

#include <inttypes.h>

enum {
    FIELDS_PER_OFFSET = 3
};

static struct consumer_group *find_by_id(struct streams *streams, uint64_t id)
{
    return TABLE_FIND_ID(by_id, streams->groups, id);
}

struct consumer_group *consumer_group_find(const struct stream *stream, const char *name)
{
    return TABLE_FIND_TEXT(by_name, stream->groups, name);
}

static void touch(struct consumer_group *group)
{
    list_append(&group->stream->streams->dirty_groups, &group->dirty);
}

static void add_offsets(struct consumer_group *group, uint32_t old_count)
{
    uint32_t count = group->stream->partition_count;
    group->offsets = memory_resize(group->offsets, count * sizeof *group->offsets);
    for (uint32_t i = old_count; i < count; i++)
        group->offsets[i] = (struct group_offset){.offset = NO_OFFSET};
    group->stream->streams->offset_count += count - old_count;
}

void consumer_group_widen(struct consumer_group *group, uint32_t old_count)
{
    add_offsets(group, old_count);
    touch(group);
    members_rebalance_later(group);
}

static struct consumer_group *add(struct stream *stream, const Record__ConsumerGroup *record)
{
    if (stream == NULL || stream->is_deleted || record->id == 0 ||
        consumer_group_find(stream, record->name) != NULL)
        return NULL;
    struct consumer_group *group = NEW(struct consumer_group);
    group->stream = stream;
    group->id = record->id;
    group->name = memory_copy_text(record->name);
    group->filter = memory_copy_text("");
    group->start_ms = record->start_ms;
    group->is_temporary = record->temporary;
    list_init(&group->members);
    add_offsets(group, 0);
    base_note_id(stream->streams->base, group->id);
    TABLE_ADD_ID(by_id, stream->streams->groups, group->id, group);
    TABLE_ADD(by_name, stream->groups, group->name, strlen(group->name), group);
    return group;
}

bool consumer_group_apply(struct streams *streams, const Record__ConsumerGroup *record, bool is_restored)
{
    struct consumer_group *group = find_by_id(streams, record->id);
    group = group != NULL ? group : add(stream_by_id(streams, record->stream), record);
    if (group == NULL)
        return false;
    streams->filter_bytes += strlen(record->filter) - strlen(group->filter);
    free(group->filter);
    group->filter = memory_copy_text(record->filter);
    group->is_written |= is_restored;
    if (!is_restored)
        touch(group);
    return true;
}

static void set_stored(struct consumer_group *group, size_t partition, const uint64_t *fields)
{
    struct group_offset *stored = &group->offsets[partition];
    group->lease_count += (uint32_t)(fields[2] != 0) - (uint32_t)(stored->holder != 0);
    stored->offset = fields[0] - 1;
    stored->mark = fields[1];
    stored->holder = fields[2];
}

bool consumer_group_apply_stored(struct streams *streams, const Record__Offset *record)
{
    struct consumer_group *group = find_by_id(streams, record->group);
    if (group == NULL || record->partition >= group->stream->partition_count)
        return false;
    set_stored(group, record->partition, (uint64_t[]){record->offset, record->mark, record->holder});
    touch(group);
    return true;
}

void consumer_group_free(struct consumer_group *group)
{
    struct streams *streams = group->stream->streams;
    ASSERT(group->member_count == 0);
    if (group->is_written)
        changeset_add(&streams->checkpoint->deletions, key_of(ROW_CONSUMER_GROUP, group->id), NULL);
    streams->offset_count -= group->stream->partition_count;
    streams->filter_bytes -= strlen(group->filter);
    HASH_DELETE(by_id, streams->groups, group);
    HASH_DELETE(by_name, group->stream->groups, group);
    list_remove(&group->dirty);
    list_remove(&group->unbalanced);
    free(group->offsets);
    free(group->filter);
    free(group->name);
    free(group);
}

bool consumer_group_apply_delete(struct streams *streams, uint64_t id)
{
    struct consumer_group *group = find_by_id(streams, id);
    if (group != NULL)
        consumer_group_free(group);
    return group != NULL;
}

static Record__ConsumerGroup encode(const struct consumer_group *group)
{
    Record__ConsumerGroup record = RECORD__CONSUMER_GROUP__INIT;
    record.id = group->id;
    record.stream = group->stream->id;
    record.name = group->name;
    record.filter = group->filter;
    record.start_ms = group->start_ms;
    record.temporary = group->is_temporary;
    return record;
}

void consumer_groups_seal(struct streams *streams, struct changeset *set)
{
    uint64_t fields[FIELDS_PER_OFFSET * STREAM_PARTITIONS_MAX];
    for (struct consumer_group *group;
         (group = LIST_POP(struct consumer_group, &streams->dirty_groups, dirty)) != NULL;) {
        Record__ConsumerGroup definition = encode(group);
        Record__ConsumerGroupState state = RECORD__CONSUMER_GROUP_STATE__INIT;
        state.group = &definition;
        state.offsets = fields;
        for (uint32_t i = 0; i < group->stream->partition_count; i++) {
            fields[state.n_offsets++] = group->offsets[i].offset + 1;
            fields[state.n_offsets++] = group->offsets[i].mark;
            fields[state.n_offsets++] = group->offsets[i].holder;
        }
        changeset_add(set, key_of(ROW_CONSUMER_GROUP, group->id), pack_to_blob(&state));
        group->is_written = true;
    }
}

bool consumer_group_restore(struct streams *streams, const Record__ConsumerGroupState *state)
{
    if (state->group == NULL || !consumer_group_apply(streams, state->group, true))
        return false;
    struct consumer_group *group = find_by_id(streams, state->group->id);
    if (state->n_offsets != (size_t)FIELDS_PER_OFFSET * group->stream->partition_count)
        return false;
    for (size_t i = 0; i < group->stream->partition_count; i++)
        set_stored(group, i, state->offsets + i * FIELDS_PER_OFFSET);
    return true;
}

int consumer_group_check_new(const struct streams *streams, const char *name, uint32_t partitions,
                             struct error *err)
{
    if (name_check_subscriber(name, "a consumer group's name", err) != 0)
        return ERR_INVALID;
    if (HASH_CNT(by_id, streams->groups) >= CONSUMER_GROUPS_MAX ||
        streams->offset_count + partitions > GROUP_OFFSETS_MAX)
        return error_set(err, ERR_LIMIT, "a broker can have %d consumer groups, with %d offsets in all",
                         CONSUMER_GROUPS_MAX, GROUP_OFFSETS_MAX);
    return 0;
}

int consumer_group_create(struct consumer_group **group, struct stream *stream, Record__ConsumerGroup *record,
                          struct error *err)
{
    struct streams *streams = stream->streams;
    int rc = consumer_group_check_new(streams, record->name, stream->partition_count, err);
    if (rc != 0)
        return rc;
    record->id = streams->base->next_id;
    record->stream = stream->id;
    base_record(streams->base, RECORD__TYPE__CONSUMER_GROUP, record);
    *group = find_by_id(streams, record->id);
    return 0;
}

int consumer_group_open(struct consumer_group **group, struct stream *stream, const char *name,
                        struct error *err)
{
    Record__ConsumerGroup record = RECORD__CONSUMER_GROUP__INIT;
    record.name = (char *)name;
    *group = consumer_group_find(stream, name);
    return *group != NULL ? 0 : consumer_group_create(group, stream, &record, err);
}

static int check_unused(const struct consumer_group *group, struct error *err)
{
    return group->member_count == 0
               ? 0
               : error_set(err, ERR_IN_USE, "the consumer group %s still has a consumer", group->name);
}

int consumer_group_delete(struct consumer_group *group, struct error *err)
{
    int rc = check_unused(group, err);
    if (rc == 0)
        base_record_deletion(group->stream->streams->base, group->id);
    return rc;
}

void consumer_groups_visit(const struct stream *stream,
                           void (*visit)(void *arg, const struct consumer_group *group), void *arg)
{
    for (const struct consumer_group *group = stream->groups; group != NULL; group = group->by_name.next)
        if (!group->is_temporary)
            visit(arg, group);
}

struct consumer_group_facts consumer_group_inspect(const struct consumer_group *group)
{
    struct consumer_group_facts facts = {group->name, 0, group->member_count};
    for (uint32_t i = 0; i < group->stream->partition_count; i++) {
        const struct partition *partition = group->stream->partitions[i];
        uint64_t offset = group->offsets[i].offset;
        facts.lag += partition->next - MAXIMUM(offset != NO_OFFSET ? offset : 0, partition->first);
    }
    return facts;
}

uint64_t consumer_group_offset(const struct consumer_group *group, uint32_t partition)
{
    return partition < group->stream->partition_count ? group->offsets[partition].offset : NO_OFFSET;
}

void consumer_group_record(struct consumer_group *group, uint32_t partition, struct group_offset stored)
{
    const struct group_offset *old = &group->offsets[partition];
    Record__Offset record = RECORD__OFFSET__INIT;
    record.group = group->id;
    record.partition = partition;
    record.offset = stored.offset + 1;
    record.mark = stored.mark;
    record.holder = stored.holder;
    if (stored.offset != old->offset || stored.mark != old->mark || stored.holder != old->holder)
        base_record(group->stream->streams->base, RECORD__TYPE__OFFSET, &record);
}

int consumer_group_set_offset(struct consumer_group *group, uint32_t partition, uint64_t offset,
                              struct error *err)
{
    const struct stream *stream = group->stream;
    if (partition >= stream->partition_count)
        return error_set(err, ERR_INVALID, "the stream %s has no partition %" PRIu32, stream->name,
                         partition);
    if (offset > stream->partitions[partition]->next)
        return error_set(err, ERR_INVALID, "offset %" PRIu64 " is past the partition's end, %" PRIu64, offset,
                         stream->partitions[partition]->next);
    struct group_offset stored = group->offsets[partition];
    stored.offset = offset;
    int rc = check_unused(group, err);
    if (rc == 0)
        consumer_group_record(group, partition, stored);
    return rc;
}

int consumer_group_set_filter(struct consumer_group *group, const char *selector, struct error *err)
{
    struct streams *streams = group->stream->streams;
    size_t size = strlen(selector);
    if (strcmp(selector, group->filter) == 0)
        return 0;
    if (size > SELECTOR_SIZE_MAX ||
        streams->filter_bytes + size - strlen(group->filter) > GROUP_FILTERS_SIZE_MAX)
        return error_set(err, ERR_LIMIT,
                         "a filter can have %d bytes, and those of all consumer groups %d MiB",
                         SELECTOR_SIZE_MAX, GROUP_FILTERS_SIZE_MAX >> 20);
    Record__ConsumerGroup record = encode(group);
    record.filter = (char *)selector;
    base_record(streams->base, RECORD__TYPE__CONSUMER_GROUP, &record);
    return 0;
}

const char *consumer_group_filter(const struct consumer_group *group)
{
    return group->filter;
}

static void set_holder(struct consumer_group *group, uint32_t partition, uint64_t holder)
{
    struct group_offset stored = group->offsets[partition];
    stored.holder = holder;
    consumer_group_record(group, partition, stored);
    group->offsets[partition].lease_age_ms = 0;
}

bool consumer_group_lease(struct consumer_group *group, uint32_t partition, uint64_t holder)
{
    if (partition >= group->stream->partition_count ||
        (group->offsets[partition].holder != 0 && group->offsets[partition].holder != holder))
        return false;
    set_holder(group, partition, holder);
    return true;
}

void consumer_group_end_lease(struct consumer_group *group, uint32_t partition, uint64_t holder)
{
    if (partition < group->stream->partition_count && group->offsets[partition].holder == holder)
        set_holder(group, partition, 0);
}

void consumer_groups_sweep(struct streams *streams, uint64_t elapsed_ms)
{
    TABLE_FOR_EACH (struct consumer_group, group, streams->groups, by_id) {
        for (uint32_t i = 0; group->lease_count > 0 && i < group->stream->partition_count; i++)
            if (group->offsets[i].holder != 0 && (group->offsets[i].lease_age_ms += elapsed_ms) > LEASE_MS)
                set_holder(group, i, 0);
        group->idle_ms = group->is_temporary && group->member_count == 0 ? group->idle_ms + elapsed_ms : 0;
        if (group->idle_ms > ORPHAN_PATIENCE_MS)
            base_record_deletion(streams->base, group->id);
    }
}
