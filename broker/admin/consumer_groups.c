/* Listing a stream's consumer groups, moving their offsets, and deleting them. */
#include "broker/admin/streams.h"
#include "broker/core/stream/stream.h"

enum {
    OFFSETS_LISTED_MAX = 50000 /* a page ends early after so many */
};

static json_t *json_of_consumer_group(const struct call *call, const void *item)
{
    const struct stream *stream = call->work;
    const struct consumer_group *group = *(const struct consumer_group *const *)item;
    struct consumer_group_facts facts = consumer_group_inspect(group);
    json_t *offsets = json_array();
    for (uint32_t i = 0; i < stream_inspect(stream).partitions; i++) {
        uint64_t offset = consumer_group_offset(group, i);
        json_array_append_new(offsets, offset == NO_OFFSET ? json_null() : json_of_count(offset));
    }
    return json_pack("{so so so so}", "name", json_of_text(facts.name), "lag", json_of_count(facts.lag),
                     "members", json_of_count(facts.members), "offsets", offsets);
}

static void add_group(void *items, const struct consumer_group *group)
{
    buffer_append(items, &group, sizeof(void *));
}

void serve_consumer_groups(struct call *call)
{
    struct stream *stream = call_stream(call, RIGHT_ANY);
    struct buffer items = {0};
    if (stream == NULL)
        return;
    struct paged_list paged = {"consumer_groups", sizeof(void *), NULL, json_of_consumer_group,
                               OFFSETS_LISTED_MAX / stream_inspect(stream).partitions};
    call->work = stream;
    consumer_groups_visit(stream, add_group, &items);
    call_answer_page(call, &paged, &items);
}

/* The partitions from `from` up to `until` go to their `first` offset, their `end`, or to `offset`. */
struct seek {
    uint64_t from;
    uint64_t until;
    const char *to;
    uint64_t offset;
};

static uint64_t offset_sought(const struct seek *seek, struct partition_facts partition)
{
    return strcmp(seek->to, "first") == 0 ? partition.first
           : strcmp(seek->to, "end") == 0 ? partition.next
                                          : seek->offset;
}

static bool read_seek(struct call *call, const struct stream *stream, struct seek *seek)
{
    uint32_t partitions = stream_inspect(stream).partitions;
    seek->to = http_parameter(call->request, "to");
    bool is_number = seek->to != NULL && seek->to[0] >= '0' && seek->to[0] <= '9';
    if (!call_number(call, "partition", 0, partitions - 1, &seek->from))
        return false;
    seek->until = http_parameter(call->request, "partition") != NULL ? seek->from + 1 : partitions;
    if (!is_number && (seek->to == NULL || (strcmp(seek->to, "first") != 0 && strcmp(seek->to, "end") != 0)))
        call_fail(call, HTTP_BAD_REQUEST, "to must be first, end or an offset");
    else if (is_number && seek->until - seek->from > 1)
        call_fail(call, HTTP_BAD_REQUEST, "to must be first, end, or an offset with its partition");
    else
        return !is_number || call_number(call, "to", 0, partition_inspect(stream, (uint32_t)seek->from).next,
                                         &seek->offset);
    return false;
}

static const char *call_group_name(struct call *call)
{
    const char *name = http_parameter(call->request, "name");
    if (name != NULL && name[0] != '\0')
        return name;
    call_fail(call, HTTP_BAD_REQUEST, "name is required");
    return NULL;
}

void serve_seek(struct call *call)
{
    struct stream *stream = call_stream(call, RIGHT_READ);
    const char *name = stream != NULL ? call_group_name(call) : NULL;
    struct consumer_group *group;
    struct seek seek = {0};
    struct error err;
    bool only_creates =
        http_parameter(call->request, "to") == NULL && http_parameter(call->request, "partition") == NULL;
    if (name == NULL || (!only_creates && !read_seek(call, stream, &seek)))
        return;
    int rc = consumer_group_open(&group, stream, name, &err);
    for (uint32_t i = (uint32_t)seek.from; rc == 0 && i < seek.until; i++)
        rc = consumer_group_set_offset(group, i, offset_sought(&seek, partition_inspect(stream, i)), &err);
    call_conclude(call, rc, &err,
                  only_creates ? "opened the consumer group" : "set the offsets of the consumer group", name);
}

void serve_delete_consumer_group(struct call *call)
{
    struct stream *stream = call_stream(call, RIGHT_READ);
    const char *name = stream != NULL ? call_group_name(call) : NULL;
    struct error err;
    if (name == NULL)
        return;
    struct consumer_group *group = consumer_group_find(stream, name);
    int rc = group != NULL ? consumer_group_delete(group, &err)
                           : error_set(&err, ERR_NOT_FOUND, "the stream %s has no consumer group %.255s",
                                       stream_inspect(stream).name, name);
    call_conclude(call, rc, &err, "deleted the consumer group", name);
}
