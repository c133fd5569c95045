/* Trimming streams to their bounds, and emptying deleted ones. The master searches one partition at a time
 * for the oldest message that stays, and journals that. */
#include "broker/core/stream/internal.h"

enum {
    TRIM_STEP = 16384,    /* messages in one record */
    SLACK_SHARE = 16,     /* of the time that messages are kept: they may stay this much longer, */
    SLACK_MAX_MS = 60000, /* so that a trim is worth its search */
};

struct stream_settings stream_policy(const struct streams *streams, const char *name)
{
    return policy_of(&streams->base->env.policies, (struct destination){KIND_STREAM, "", name}).stream;
}

struct stream_settings stream_settings_in_force(const struct stream *stream)
{
    struct stream_settings policy =
        stream->has_policy ? stream->policy : stream_policy(stream->streams, stream->name);
    return (struct stream_settings){stream->partition_count,
                                    stream->keep_ms != UNSET ? stream->keep_ms : policy.keep_ms,
                                    stream->keep_bytes != UNSET ? stream->keep_bytes : policy.keep_bytes};
}

/* A stream that is too large loses from the partitions that have more than an even share. */
static uint64_t excess_bytes(const struct partition *partition, uint64_t keep_bytes)
{
    const struct stream *stream = partition->stream;
    uint64_t bytes = partition->bytes_before_next - partition->bytes_before_first;
    uint64_t share = keep_bytes / stream->partition_count;
    return keep_bytes == 0 || stream->bytes <= keep_bytes || bytes <= share
               ? 0
               : MINIMUM(stream->bytes - keep_bytes, bytes - share);
}

static bool find_goal(const struct partition *partition, struct goal *goal)
{
    const struct stream *stream = partition->stream;
    struct stream_settings settings = stream_settings_in_force(stream);
    uint64_t now_ms = base_wall_ms(stream->streams->base);
    uint64_t slack_ms = MINIMUM(settings.keep_ms / SLACK_SHARE, (uint64_t)SLACK_MAX_MS);
    uint64_t excess = excess_bytes(partition, settings.keep_bytes);
    bool is_old = settings.keep_ms != 0 && partition->first_ms + settings.keep_ms + slack_ms < now_ms;
    goal->stored_ms = stream->is_deleted ? UINT64_MAX : is_old ? now_ms - settings.keep_ms : 0;
    goal->bytes_before = partition->bytes_before_first + excess;
    return partition->first < partition->next && (stream->is_deleted || is_old || excess > 0);
}

void retention_check(struct stream *stream)
{
    struct streams *streams = stream->streams;
    struct goal ignored;
    if (!stream->has_policy)
        stream->policy = stream_policy(streams, stream->name);
    stream->has_policy = true;
    for (uint32_t i = 0; i < stream->partition_count && stream->messages > 0; i++) {
        if (find_goal(stream->partitions[i], &ignored)) {
            list_append(&streams->due, &stream->partitions[i]->due);
            base_wake(streams->base);
        }
    }
}

static bool take_survivor(void *arg, const struct item *item)
{
    struct streams *streams = arg;
    Record__Trim *record = &streams->trimmer.record;
    record->first = item->offset;
    record->first_ms = item->stored_ms;
    record->bytes_before = item->bytes_before;
    return false;
}

/* A page may come while the core is not to act by itself, so the record waits for retention_run. */
static void end_search(void *arg, enum rest rest)
{
    struct streams *streams = arg;
    struct trimmer *trimmer = &streams->trimmer;
    if (rest == REST_FOR_NOW)
        return;
    if (rest == REST_AT_END) {
        const struct partition *partition =
            stream_by_id(streams, trimmer->record.stream)->partitions[trimmer->record.partition];
        trimmer->record.first = partition->next;
        trimmer->record.bytes_before = partition->bytes_before_next;
    }
    trimmer->has_record = rest != REST_FOR_GOOD;
    reader_close(trimmer->reader);
    trimmer->reader = NULL;
    base_wake(streams->base);
}

static void begin_search(struct streams *streams, struct partition *partition, struct goal goal)
{
    static const struct reader_ops ops = {take_survivor, end_search};
    struct trimmer *trimmer = &streams->trimmer;
    record__trim__init(&trimmer->record);
    trimmer->record.stream = partition->stream->id;
    trimmer->record.partition = partition->index;
    struct reader_spec spec = {.from = {partition->stream, partition->index, 0}, .ops = &ops, .arg = streams};
    ASSERT(reader_open(&trimmer->reader, &spec, ERROR_IGNORED) == 0);
    reader_seek(trimmer->reader, goal, partition->first + TRIM_STEP);
    reader_resume(trimmer->reader, 1);
}

static void trim(struct streams *streams, Record__Trim *record)
{
    const struct stream *stream = stream_by_id(streams, record->stream);
    struct partition *partition = stream->partitions[record->partition];
    bool is_overtaken = record->first_ms == 0 && record->first < partition->next; /* all was to go */
    if (is_overtaken || record->first - partition->first == TRIM_STEP)
        list_append(&streams->due, &partition->due);
    if (is_overtaken)
        return;
    drops_add(streams->base, stream->is_deleted ? DROP_DELETED : DROP_RETENTION,
              record->first - partition->first, "the stream", "", stream->name);
    base_record(streams->base, RECORD__TYPE__TRIM, record);
}

void retention_run(struct streams *streams)
{
    struct trimmer *trimmer = &streams->trimmer;
    struct goal goal;
    if (trimmer->has_record)
        trim(streams, &trimmer->record);
    trimmer->has_record = false;
    for (struct list *node; trimmer->reader == NULL && (node = list_pop(&streams->due)) != NULL;)
        if (find_goal(CONTAINER_OF(node, struct partition, due), &goal))
            begin_search(streams, CONTAINER_OF(node, struct partition, due), goal);
}
