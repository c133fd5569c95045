#include "broker/admin/cluster/spanning.h"

#include "broker/admin/cluster/workflow.h"
#include "common/units.h"

const struct api_list stream_list = {"streams", "streams", true};

const json_t *spanning_find_part(const json_t *rows, const char *stream, const char *group)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_text_at(row, "destination", ""), stream) == 0 &&
            (group == NULL || strcmp(json_text_at(row, "group", group), group) == 0))
            return row;
    }
    return NULL;
}

static const char *format_number(char out[UNITS_TEXT_MAX], const json_t *object, const char *key)
{
    return json_is_integer(json_object_get(object, key)) ? units_format_count(out, json_count_at(object, key))
                                                         : NULL;
}

int spanning_copy_stream(const struct api *api, const char *group, const json_t *row, const char *partitions)
{
    char numbers[3][UNITS_TEXT_MAX];
    struct api one = api_of_group(api, group);
    const json_t *declared = json_object_get(row, "declared");
    struct api_request request = {
        "PUT", "destinations",
        .parameters = {
            {"destination", json_text_at(row, "destination", "")},
            {"partitions", partitions[0] != '\0' ? partitions : format_number(numbers[0], row, "partitions")},
            {"keep_ms", format_number(numbers[1], declared, "keep_ms")},
            {"keep_bytes", format_number(numbers[2], declared, "keep_bytes")}}};
    return api_call(&one, &request, NULL);
}

int spanning_share_consumer_groups(struct api *api, const char *stream, const json_t *groups)
{
    struct api_query readers = {{"offsets", "consumer_groups", true}, {"destination", stream}, json_array()};
    int result = groups_visit_all(api, group_fetch, &readers);
    for (size_t i = 0; result == API_OK && i < json_array_size(readers.rows); i++) {
        const char *name = json_text_at(json_array_get(readers.rows, i), "name", "");
        struct api_request request = {
            "PUT", "offsets", {{"destination", stream}, {"name", name}}, .may_be_absent = true};
        result = groups_visit(api, groups, group_call, &request);
    }
    json_decref(readers.rows);
    return MAXIMUM(result, API_OK);
}

/* If some group has the stream, copies it to those of `groups` that lack it. */
static int extend_stream(struct workflow *workflow, const char *stream, const json_t *groups)
{
    struct api_query parts = {stream_list, {"match", strchr(stream, ':') + 1}, json_array()};
    int result = groups_visit_all(&workflow->api, group_fetch, &parts);
    const json_t *model = spanning_find_part(parts.rows, stream, NULL);
    for (size_t i = 0; result == API_OK && model != NULL && i < json_array_size(groups); i++) {
        const char *group = json_string_value(json_array_get(groups, i));
        if (spanning_find_part(parts.rows, stream, group) == NULL)
            result = spanning_copy_stream(&workflow->api, group, model,
                                          workflow_parameter(workflow, "partitions"));
    }
    json_decref(parts.rows);
    return result;
}

static int pick_named(struct workflow *workflow, const char *list, json_t *names)
{
    for (const char *rest = list; rest != NULL;
         rest = strchr(rest, ',') != NULL ? strchr(rest, ',') + 1 : NULL) {
        char name[2 * LABEL_MAX];
        text_copy(name, MINIMUM(strcspn(rest, ",") + 1, sizeof name), rest);
        const struct group_view *group = view_find_group(&workflow->view, name);
        if (group == NULL || group->is_retired)
            return api_fail(&workflow->api, HTTP_NOT_FOUND,
                            "the cluster has no group '%s', so nothing was created", name);
        json_array_append_new(names, json_string(name));
    }
    return API_OK;
}

/* An empty list stands for the group that takes new destinations. */
static int pick_groups(struct workflow *workflow, const char *list, json_t *names)
{
    const struct view *view = &workflow->view;
    if (list[0] != '\0' && strcmp(list, "all") != 0)
        return pick_named(workflow, list, names);
    for (const struct group_view *group = view->groups; group < view->groups + view->group_count; group++)
        if (list[0] == '\0' ? group == view_find_home(view, NULL) : view_takes_work(group))
            json_array_append_new(names, json_string(group->name));
    return json_array_size(names) > 0
               ? API_OK
               : api_fail(&workflow->api, HTTP_CONFLICT, "no group is there that is not draining");
}

static struct api_request creation(const struct workflow *workflow, bool only_changes)
{
    return (struct api_request){"PUT",
                                "destinations",
                                {{"destination", workflow_parameter(workflow, "destination")},
                                 {"existing", only_changes ? "1" : NULL},
                                 {"partitions", workflow_parameter(workflow, "partitions")},
                                 {"keep_ms", workflow_parameter(workflow, "keep_ms")},
                                 {"keep_bytes", workflow_parameter(workflow, "keep_bytes")}},
                                .may_be_absent = only_changes};
}

/* Without a list of groups it changes those that have the destination, and creates it only if none has. */
static int create(struct workflow *workflow)
{
    const char *destination = workflow_parameter(workflow, "destination");
    const char *list = workflow_parameter(workflow, "groups");
    bool is_stream = strncmp(destination, "stream:", strlen("stream:")) == 0;
    struct api_request request = creation(workflow, true);
    int result = list[0] == '\0' ? groups_visit_all(&workflow->api, group_call, &request) : API_ABSENT;
    if (result != API_ABSENT)
        return result;
    json_t *names = json_array();
    request = creation(workflow, false);
    result = pick_groups(workflow, list, names);
    if (result == API_OK && is_stream)
        result = extend_stream(workflow, destination, names);
    if (result == API_OK)
        result = groups_visit(&workflow->api, names, group_call, &request);
    if (result == API_OK && is_stream)
        result = spanning_share_consumer_groups(&workflow->api, destination, names);
    json_decref(names);
    return result;
}

void serve_cluster_create(struct call *call)
{
    struct destination destination;
    if (!call_destination(call, "destination", &destination))
        return;
    if (destination.kind == KIND_TOPIC && http_parameter(call->request, "groups") != NULL)
        call_fail(call, HTTP_BAD_REQUEST, "only a queue or a stream can span groups");
    else
        workflow_start(call, create, NULL);
}
