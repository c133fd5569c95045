/* Listing, creating and changing streams. */
#include "broker/admin/streams.h"

#include "broker/core/stream/stream.h"

struct listed {
    const char *name;
    const struct stream *stream;
};

struct stream_list {
    const char *match;
    const struct user *user;
    struct buffer items; /* bounded by STREAMS_MAX */
};

static int check_right(const struct user *user, enum right right, const char *name, struct error *err)
{
    return right == RIGHT_ANY && user_is_monitor(user)
               ? 0
               : user_check(user, right, (struct destination){KIND_STREAM, "", name}, err);
}

struct stream *call_stream(struct call *call, enum right right)
{
    struct destination destination;
    struct error err;
    if (!call_destination(call, "destination", &destination))
        return NULL;
    struct stream *stream = stream_find(call->core->streams, destination.name);
    if (destination.kind != KIND_STREAM)
        call_fail(call, HTTP_BAD_REQUEST, "only a stream has partitions and consumer groups");
    else if (check_right(call->session.user, right, destination.name, &err) != 0)
        call_refuse(call, ERR_DENIED, &err);
    else if (stream == NULL)
        call_fail(call, HTTP_NOT_FOUND, "the stream %s does not exist", destination.name);
    else
        return stream;
    return NULL;
}

static void count_reader(void *arg, const struct consumer_group *group)
{
    struct stream_readers *readers = arg;
    uint64_t lag = consumer_group_inspect(group).lag;
    readers->groups++;
    readers->greatest_lag = MAXIMUM(readers->greatest_lag, lag);
    readers->total_lag += lag;
}

struct stream_readers stream_count_readers(const struct stream *stream)
{
    struct stream_readers readers = {0};
    consumer_groups_visit(stream, count_reader, &readers);
    return readers;
}

static json_t *json_of_bound(uint64_t bound)
{
    return bound == UNSET ? json_null() : json_of_count(bound);
}

json_t *json_of_stream_definition(const struct stream *stream)
{
    struct stream_facts facts = stream_inspect(stream);
    return json_pack("{so so so so}", "name", json_of_text(facts.name), "partitions",
                     json_of_count(facts.partitions), "keep_ms", json_of_bound(facts.declared.keep_ms),
                     "keep_bytes", json_of_bound(facts.declared.keep_bytes));
}

static json_t *json_of_stream(const struct call *call, const void *item)
{
    const struct stream *stream = ((const struct listed *)item)->stream;
    (void)call;
    struct stream_facts facts = stream_inspect(stream);
    struct stream_settings settings = stream_settings_in_force(stream);
    struct stream_readers readers = stream_count_readers(stream);
    return json_pack("{so so so so so so s{so so} so so}", "destination",
                     json_of_destination((struct destination){KIND_STREAM, "", facts.name}), "partitions",
                     json_of_count(facts.partitions), "messages", json_of_count(facts.messages), "bytes",
                     json_of_count(facts.bytes), "keep_ms", json_of_count(settings.keep_ms), "keep_bytes",
                     json_of_count(settings.keep_bytes), "declared", "keep_ms",
                     json_of_bound(facts.declared.keep_ms), "keep_bytes",
                     json_of_bound(facts.declared.keep_bytes), "consumer_groups",
                     json_of_count(readers.groups), "lag", json_of_count(readers.greatest_lag));
}

static void add_stream(void *arg, struct stream *stream)
{
    struct stream_list *list = arg;
    const char *name = stream_inspect(stream).name;
    if ((list->match == NULL || strcasestr(name, list->match) != NULL) &&
        check_right(list->user, RIGHT_ANY, name, ERROR_IGNORED) == 0)
        buffer_append(&list->items, &(struct listed){name, stream}, sizeof(struct listed));
}

static int compare_streams(const void *left, const void *right)
{
    return strcmp(((const struct listed *)left)->name, ((const struct listed *)right)->name);
}

void serve_streams(struct call *call)
{
    static const struct paged_list paged = {"streams", sizeof(struct listed), compare_streams,
                                            .describe = json_of_stream};
    struct stream_list list = {.match = http_parameter(call->request, "match"), .user = call->session.user};
    if (http_parameter(call->request, "destination") == NULL) {
        streams_visit(call->core->streams, add_stream, &list);
    } else {
        struct stream *stream = call_stream(call, RIGHT_ANY);
        if (stream == NULL)
            return;
        add_stream(&list, stream);
    }
    call_answer_page(call, &paged, &list.items);
}

void serve_partitions(struct call *call)
{
    const struct stream *stream = call_stream(call, RIGHT_ANY);
    if (stream == NULL)
        return;
    json_t *list = json_array();
    for (uint32_t i = 0; i < stream_inspect(stream).partitions; i++) {
        struct partition_facts facts = partition_inspect(stream, i);
        json_array_append_new(list, json_pack("{so so so so so}", "partition", json_of_count(i), "first",
                                              json_of_count(facts.first), "next", json_of_count(facts.next),
                                              "bytes", json_of_count(facts.bytes), "oldest_age_ms",
                                              json_of_age(call->admin, facts.first_ms)));
    }
    call_answer(call, HTTP_OK, json_pack("{so}", "partitions", list));
}

/* An absent one stays as it is. */
static bool read_bound(struct call *call, const char *name, uint64_t *bound)
{
    const char *text = http_parameter(call->request, name);
    if (text != NULL && strcmp(text, "policy") == 0)
        *bound = UNSET;
    else if (text != NULL)
        return call_number(call, name, 0, INT64_MAX, bound);
    return true;
}

static bool read_settings(struct call *call, struct stream_settings *settings)
{
    uint64_t partitions;
    if (!call_number(call, "partitions", settings->partitions, STREAM_PARTITIONS_MAX, &partitions))
        return false;
    if (partitions == 0 && http_parameter(call->request, "partitions") != NULL) {
        call_fail(call, HTTP_BAD_REQUEST, "a stream has at least one partition");
        return false;
    }
    settings->partitions = (uint32_t)partitions;
    return read_bound(call, "keep_ms", &settings->keep_ms) &&
           read_bound(call, "keep_bytes", &settings->keep_bytes);
}

void serve_create_stream(struct call *call, const char *name, bool must_exist)
{
    struct stream *stream = stream_find(call->core->streams, name);
    struct stream_settings settings =
        stream != NULL ? stream_inspect(stream).declared : STREAM_SETTINGS_UNSET;
    bool declares = call_has_stream_settings(call);
    const char *deed = stream != NULL && declares ? "changed" : "created";
    struct error err;
    if (!read_settings(call, &settings))
        return;
    int rc = user_check(call->session.user, RIGHT_ANY, (struct destination){KIND_STREAM, "", name}, &err);
    if (rc == 0 && must_exist && stream == NULL)
        rc = error_set(&err, ERR_NOT_FOUND, "the stream %s does not exist", name);
    if (rc == 0)
        rc = declares ? stream_declare(call->core->streams, call->session.user, name, &settings, &err)
                      : stream_open(&stream, call->core->streams, name, 0, &err);
    call_conclude(call, rc, &err, deed, http_parameter(call->request, "destination"));
}

bool call_has_stream_settings(const struct call *call)
{
    return http_parameter(call->request, "partitions") != NULL ||
           http_parameter(call->request, "keep_ms") != NULL ||
           http_parameter(call->request, "keep_bytes") != NULL;
}
