#include "client/cli/manage/spanning.h"

#include "client/cli/manage/groups.h"
#include "client/cli/manage/listing.h"

#include <inttypes.h>

enum {
    NUMBER_SIZE = 32,
};

struct sharing {
    const char *stream;
    json_t *rows;
};

static const char *format_number(char out[NUMBER_SIZE], const json_t *object, const char *key)
{
    snprintf(out, NUMBER_SIZE, "%" PRIu64, json_count_at(object, key));
    return json_is_integer(json_object_get(object, key)) ? out : NULL;
}

int spanning_copy_stream(struct api *api, const json_t *row)
{
    char numbers[3][NUMBER_SIZE];
    const json_t *declared = json_object_get(row, "declared");
    struct api_request request = {
        "PUT", "destinations",
        .parameters = {{"destination", json_text_at(row, "destination", "")},
                       {"partitions", format_number(numbers[0], row, "partitions")},
                       {"keep_ms", format_number(numbers[1], declared, "keep_ms")},
                       {"keep_bytes", format_number(numbers[2], declared, "keep_bytes")}}};
    return api_call(api, &request, NULL);
}

static int collect_parts(struct api *api, void *arg)
{
    const struct sharing *sharing = arg;
    json_t *rows = cli_need(json_array());
    int result = listing_fetch(api, &stream_listing,
                               (const char *[]){"match", sharing->stream + strlen("stream:")}, rows);
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(json_text_at(json_array_get(rows, i), "destination", ""), sharing->stream) == 0)
            json_array_append(sharing->rows, json_array_get(rows, i));
    json_decref(rows);
    return result;
}

static int copy_if_lacking(struct api *api, void *arg)
{
    const struct sharing *sharing = arg;
    for (size_t i = 0; i < json_array_size(sharing->rows); i++)
        if (strcmp(json_text_at(json_array_get(sharing->rows, i), "group", api->target.group),
                   api->target.group) == 0)
            return EXIT_SUCCESS;
    return spanning_copy_stream(api, json_array_get(sharing->rows, 0));
}

int spanning_extend_stream(const struct api *api, const char *stream, const json_t *groups,
                           uint64_t partitions)
{
    struct api whole = api_of_group(api, "");
    struct sharing sharing = {stream, cli_need(json_array())};
    int result = groups_visit_all(&whole, collect_parts, &sharing);
    if (partitions != 0)
        json_object_set_new(json_array_get(sharing.rows, 0), "partitions",
                            json_integer((json_int_t)partitions));
    if (result == EXIT_SUCCESS && json_array_size(sharing.rows) > 0)
        result = groups_visit(&whole, groups, copy_if_lacking, &sharing);
    json_decref(sharing.rows);
    return result;
}

static int collect(struct api *api, void *arg)
{
    const struct sharing *sharing = arg;
    return listing_fetch(api, &consumer_group_listing, (const char *[]){"destination", sharing->stream},
                         sharing->rows);
}

static int create_collected(struct api *api, void *arg)
{
    const struct sharing *sharing = arg;
    int result = EXIT_SUCCESS;
    for (size_t i = 0; result == EXIT_SUCCESS && i < json_array_size(sharing->rows); i++) {
        const char *name = json_text_at(json_array_get(sharing->rows, i), "name", "");
        struct api_request request = {
            "PUT", "offsets", {{"destination", sharing->stream}, {"name", name}}, .may_be_absent = true};
        result = api_call(api, &request, NULL);
    }
    return result;
}

int spanning_share_consumer_groups(const struct api *api, const char *stream, const json_t *groups)
{
    struct api whole = api_of_group(api, "");
    struct sharing sharing = {stream, cli_need(json_array())};
    int result = groups_visit_all(&whole, collect, &sharing);
    if (result == EXIT_SUCCESS)
        result = groups_visit(&whole, groups, create_collected, &sharing);
    json_decref(sharing.rows);
    return result == API_ABSENT ? EXIT_SUCCESS : result;
}
