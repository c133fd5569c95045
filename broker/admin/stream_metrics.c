#include "broker/admin/metrics.h"
#include "broker/admin/streams.h"
#include "broker/core/stream/stream.h"
#include "common/memory.h"

#include <inttypes.h>

struct series {
    const char *stream;
    const char *consumer_group; /* NULL for the stream's own */
    uint64_t size;              /* its bytes, or the group's lag */
    uint64_t messages;
    size_t order;
};

/* It is bounded by the core's limit on its kind. */
struct series_list {
    struct series *at;
    size_t count;
    size_t capacity;
};

struct stats {
    struct series_list streams;
    struct series_list groups;
};

static void add(struct series_list *list, struct series series)
{
    GROW(list->at, list->capacity, list->count + 1);
    series.order = list->count;
    list->at[list->count++] = series;
}

static void add_group(void *arg, const struct consumer_group *group)
{
    struct stats *stats = arg;
    struct consumer_group_facts facts = consumer_group_inspect(group);
    const char *stream = stats->streams.at[stats->streams.count - 1].stream;
    add(&stats->groups, (struct series){stream, facts.name, .size = facts.lag});
}

static void add_stream(void *arg, struct stream *stream)
{
    struct stats *stats = arg;
    struct stream_facts facts = stream_inspect(stream);
    add(&stats->streams, (struct series){facts.name, .size = facts.bytes, .messages = facts.messages});
    consumer_groups_visit(stream, add_group, stats);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct series *a = left;
    const struct series *b = right;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size)
                              : (a->order > b->order) - (a->order < b->order);
}

/* Returns how many it has left out. */
static size_t keep_largest(struct series_list *list)
{
    size_t omitted = list->count - MINIMUM(list->count, (size_t)SERIES_SHOWN_MAX);
    if (list->count > SERIES_SHOWN_MAX)
        qsort(list->at, list->count, sizeof *list->at, compare_sizes);
    list->count -= omitted;
    return omitted;
}

static void put_single(FILE *out, const struct admin *admin, const char *name, uint64_t value,
                       const char *help)
{
    metric_describe(out, name, help);
    metric_begin(out, admin, name);
    fprintf(out, "} %" PRIu64 "\n", value);
}

static void put_list(FILE *out, const struct admin *admin, const char *name, const struct series_list *list,
                     size_t field, const char *help)
{
    if (list->count > 0)
        metric_describe(out, name, help);
    for (size_t i = 0; i < list->count; i++) {
        metric_begin(out, admin, name);
        metric_label(out, ",stream", list->at[i].stream);
        if (list->at[i].consumer_group != NULL)
            metric_label(out, ",consumer_group", list->at[i].consumer_group);
        fprintf(out, "} %" PRIu64 "\n", *(const uint64_t *)((const char *)&list->at[i] + field));
    }
}

void metrics_put_streams(FILE *out, const struct admin *admin)
{
    struct stats stats = {0};
    streams_visit(admin->host->core->streams, add_stream, &stats);
    put_single(out, admin, "draining", core_is_draining(admin->host->core),
               "1 while producers are told to send to other groups.");
    put_single(out, admin, "streams_omitted", keep_largest(&stats.streams),
               "Streams that have no series, because larger ones fill the limit.");
    put_single(out, admin, "consumer_groups_omitted", keep_largest(&stats.groups),
               "Consumer groups that have no series, because those further behind fill the limit.");
    put_list(out, admin, "stream_messages", &stats.streams, offsetof(struct series, messages),
             "Messages that are kept.");
    put_list(out, admin, "stream_bytes", &stats.streams, offsetof(struct series, size), "Their size.");
    put_list(out, admin, "consumer_group_lag", &stats.groups, offsetof(struct series, size),
             "Messages that are kept from its stored offsets on.");
    free(stats.streams.at);
    free(stats.groups.at);
}
