/* Creating destinations on several groups, and taking a group out of its cluster. A stream's new part on
 * another group gets the settings of the others, and their consumer groups, which then miss nothing there. */
#include "client/cluster/workflows.h"

#include "common/units.h"

static const struct api_list stream_list = {"streams", "streams", true};

/* The first of the rows of stream_list that is of that stream, and of `group` unless that is NULL; or NULL.
 */
static const json_t *find_part(const json_t *rows, const char *stream, const char *group)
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

/* Gives a group the stream that such a row describes, with `partitions` unless that is empty. */
static int copy_stream(const struct api *api, const char *group, const json_t *row, const char *partitions)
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

/* Creates the consumer groups that the stream has anywhere on those of `groups` that hold it. Their offsets
 * stay as they are. */
static int share_consumer_groups(struct api *api, const char *stream, const json_t *groups)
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
    const json_t *model = find_part(parts.rows, stream, NULL);
    for (size_t i = 0; result == API_OK && model != NULL && i < json_array_size(groups); i++) {
        const char *group = json_string_value(json_array_get(groups, i));
        if (find_part(parts.rows, stream, group) == NULL)
            result = copy_stream(&workflow->api, group, model, workflow_parameter(workflow, "partitions"));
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
int workflow_create(struct workflow *workflow)
{
    const char *destination = workflow_parameter(workflow, "destination");
    const char *list = workflow_parameter(workflow, "groups");
    bool is_stream = text_begins_with(destination, "stream:");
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
        result = share_consumer_groups(&workflow->api, destination, names);
    json_decref(names);
    return result;
}

/* A RocketMQ producer would find nowhere to send: it creates only topics that have no route at all. */
static int hand_on_streams(struct workflow *workflow, struct api *leaver, const json_t *others,
                           const char *heir)
{
    struct api *all = &workflow->api;
    struct api_query own = {stream_list, .rows = json_array()};
    struct api_query elsewhere = {stream_list, .rows = json_array()};
    json_t *created = json_array();
    json_object_set_new(workflow->answer, "created", created);
    int result = group_fetch(leaver, &own);
    if (result == API_OK && json_array_size(own.rows) > 0)
        result = groups_visit(all, others, group_fetch, &elsewhere);
    for (size_t i = 0; result == API_OK && i < json_array_size(own.rows); i++) {
        const json_t *row = json_array_get(own.rows, i);
        const char *stream = json_text_at(row, "destination", "");
        bool is_lone = find_part(elsewhere.rows, stream, NULL) == NULL;
        result = is_lone ? copy_stream(all, heir, row, "") : API_OK;
        if (result == API_OK && is_lone)
            json_array_append_new(created, json_pack("{ss ss}", "destination", stream, "group", heir));
        if (result == API_OK && json_count_at(row, "consumer_groups") > 0)
            result = share_consumer_groups(all, stream, others);
    }
    json_decref(elsewhere.rows);
    json_decref(own.rows);
    return result;
}

static int provide_heir(struct workflow *workflow, struct api *leaver)
{
    const struct view *view = &workflow->view;
    const char *name = leaver->target.group;
    const struct group_view *heir = view_find_home(view, name);
    if (heir == NULL)
        return api_fail(leaver, HTTP_CONFLICT, "no other group could take the work of %s; add one first",
                        name);
    json_t *others = json_array();
    int result = API_OK;
    for (const struct group_view *group = view->groups; group < view->groups + view->group_count; group++) {
        if (strcmp(group->name, name) == 0 || !view_takes_work(group))
            continue;
        json_array_append_new(others, json_string(group->name));
        if (group->master == NULL && result == API_OK)
            result = api_fail(leaver, HTTP_CONFLICT, "group %s would get the work of %s, and has no master",
                              group->name, name);
    }
    if (result == API_OK)
        result = hand_on_streams(workflow, leaver, others, heir->name);
    json_decref(others);
    return result;
}

/* Sends the request to the group that the parameters name, after `prepare` unless that is NULL. */
static int ask_group(struct workflow *workflow, int (*prepare)(struct workflow *workflow, struct api *leaver),
                     const struct api_request *request)
{
    const char *name = workflow_parameter(workflow, "group");
    struct api leaver = api_of_group(&workflow->api, name);
    json_t *answer = NULL;
    leaver.is_among_groups = false;
    if (view_find_group(&workflow->view, name) == NULL)
        return api_fail(&leaver, HTTP_NOT_FOUND, "the cluster has no group %s", name);
    int result = prepare != NULL ? prepare(workflow, &leaver) : API_OK;
    if (result == API_OK)
        result = api_call(&leaver, request, &answer);
    json_object_update_new(workflow->answer, answer);
    return result;
}

/* Waits until it holds for the group that the parameters name. */
static bool comes_true(struct workflow *workflow, bool (*holds)(const struct view *view, const void *arg))
{
    struct api leaver = api_of_group(&workflow->api, workflow_parameter(workflow, "group"));
    return api_await_view(&leaver.target, &workflow->view, holds, NULL);
}

/* A retirement is in the group record, which the master changes only after the drain has ended. */
static bool is_in_service(const struct view *view, const void *arg)
{
    (void)arg;
    const Cluster__Broker *master = view->group_count == 1 ? view->groups[0].master : NULL;
    return master != NULL && !view->groups[0].is_retired &&
           (master->record == NULL || !master->record->retired);
}

/* One that has not learnt it would list the group for ever. */
static bool is_retired_everywhere(const struct view *view, const void *arg)
{
    (void)arg;
    for (size_t i = 0; i < view->source_count; i++) {
        const Cluster__Routes *routes = view_routes(view, i);
        if (routes == NULL || routes->n_groups != 1 || routes->groups[0]->record == NULL ||
            !routes->groups[0]->record->retired)
            return false;
    }
    return true;
}

int workflow_begin_drain(struct workflow *workflow)
{
    return ask_group(workflow, provide_heir, &(struct api_request){"PUT", .route = "drain"});
}

int workflow_end_drain(struct workflow *workflow)
{
    int result = ask_group(workflow, NULL, &(struct api_request){"DELETE", .route = "drain"});
    if (result != API_OK || comes_true(workflow, is_in_service))
        return result;
    api_fail(&workflow->api, HTTP_UNAVAILABLE,
             "the drain has ended, but %s may still be retired; keep its brokers running, "
             "and repeat this when `tandemq status` shows no trouble",
             workflow_parameter(workflow, "group"));
    return API_UNKNOWN;
}

int workflow_retire(struct workflow *workflow)
{
    struct api_request request = {"POST", "retire",
                                  .parameters = {{"force", workflow_parameter(workflow, "force")}}};
    int result = ask_group(workflow, NULL, &request);
    if (result != API_OK || comes_true(workflow, is_retired_everywhere))
        return result;
    api_fail(&workflow->api, HTTP_UNAVAILABLE,
             "not every name server knows that %s is retired; keep its brokers running, and "
             "repeat this when all answer",
             workflow_parameter(workflow, "group"));
    return API_UNKNOWN;
}

struct workflow workflow_of(const struct target *target, json_t *parameters)
{
    struct workflow workflow = {.api.target = *target, .parameters = parameters, .answer = json_object()};
    workflow.api.target.group[0] = '\0';
    return workflow;
}

int workflow_run(struct workflow *workflow, workflow_fn *run)
{
    int result = api_take_view(&workflow->api, &workflow->view);
    return result == API_OK ? groups_conclude(&workflow->api, run(workflow)) : result;
}

void workflow_free(struct workflow *workflow)
{
    view_free(&workflow->view);
    json_decref(workflow->parameters);
    json_decref(workflow->answer);
}
