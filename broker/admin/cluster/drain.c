/* Taking a group out of its cluster: what the other groups and the name servers must do about it. */
#include "broker/admin/cluster/spanning.h"
#include "broker/admin/cluster/workflow.h"
#include "common/clock.h"

#include <poll.h>

enum {
    RETIRE_POLL_MS = 20
};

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
        bool is_lone = spanning_find_part(elsewhere.rows, stream, NULL) == NULL;
        result = is_lone ? spanning_copy_stream(all, heir, row, "") : API_OK;
        if (result == API_OK && is_lone)
            json_array_append_new(created, json_pack("{ss ss}", "destination", stream, "group", heir));
        if (result == API_OK && json_count_at(row, "consumer_groups") > 0)
            result = spanning_share_consumer_groups(all, stream, others);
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

/* Sends the request to the group that the call names, after `prepare` unless that is NULL. */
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

/* Waits until it holds for the group that the call names. */
static bool comes_true(struct workflow *workflow, bool (*holds)(const struct view *view))
{
    struct target target = api_of_group(&workflow->api, workflow_parameter(workflow, "group")).target;
    struct error ignored;
    for (uint64_t started_ms = clock_ms();; poll(NULL, 0, RETIRE_POLL_MS)) {
        view_free(&workflow->view);
        view_take(&workflow->view, &target, VIEW_WAIT_MS, &ignored);
        if (holds(&workflow->view))
            return true;
        if (api_is_time_up(&target, started_ms))
            return false;
    }
}

/* A retirement is in the group record, which the master changes only after the drain has ended. */
static bool is_in_service(const struct view *view)
{
    const Cluster__Broker *master = view->group_count == 1 ? view->groups[0].master : NULL;
    return master != NULL && !view->groups[0].is_retired &&
           (master->record == NULL || !master->record->retired);
}

/* One that has not learnt it would list the group for ever. */
static bool is_retired_everywhere(const struct view *view)
{
    for (size_t i = 0; i < view->source_count; i++) {
        const Cluster__Routes *routes = view_routes(view, i);
        if (routes == NULL || routes->n_groups != 1 || routes->groups[0]->record == NULL ||
            !routes->groups[0]->record->retired)
            return false;
    }
    return true;
}

static int begin_drain(struct workflow *workflow)
{
    return ask_group(workflow, provide_heir, &(struct api_request){"PUT", .route = "drain"});
}

static int end_drain(struct workflow *workflow)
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

static int retire(struct workflow *workflow)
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

void serve_cluster_begin_drain(struct call *call)
{
    workflow_start(call, begin_drain, NULL);
}

void serve_cluster_end_drain(struct call *call)
{
    workflow_start(call, end_drain, NULL);
}

void serve_cluster_retire(struct call *call)
{
    workflow_start(call, retire, NULL);
}
