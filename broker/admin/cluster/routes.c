#include "broker/admin/cluster/workflow.h"

static int report(struct workflow *workflow)
{
    json_object_update_new(workflow->answer, report_json(&workflow->view));
    return API_OK;
}

void serve_cluster(struct call *call)
{
    workflow_start(call, report, NULL);
}

void serve_cluster_create(struct call *call)
{
    const char *groups = http_parameter(call->request, "groups");
    struct destination destination;
    if (!call_destination(call, "destination", &destination))
        return;
    if (groups != NULL && groups[0] == '\0')
        call_fail(call, HTTP_BAD_REQUEST, "groups is empty; give names as a,b or all, or leave it out");
    else if (groups != NULL && destination.kind == KIND_TOPIC)
        call_fail(call, HTTP_BAD_REQUEST, "only a queue or a stream can span groups");
    else
        workflow_start(call, workflow_create, NULL);
}

static void start_for_named_group(struct call *call, workflow_fn *run)
{
    const char *group = http_parameter(call->request, "group");
    if (group == NULL || group[0] == '\0')
        call_fail(call, HTTP_BAD_REQUEST, "group must name the broker group that is meant");
    else
        workflow_start(call, run, NULL);
}

void serve_cluster_begin_drain(struct call *call)
{
    start_for_named_group(call, workflow_begin_drain);
}

void serve_cluster_end_drain(struct call *call)
{
    start_for_named_group(call, workflow_end_drain);
}

void serve_cluster_retire(struct call *call)
{
    start_for_named_group(call, workflow_retire);
}

static int check_order(struct workflow *workflow, Native__Command__Action action)
{
    const struct group_view *group = view_find_group(&workflow->view, workflow_parameter(workflow, "group"));
    struct error err = {"the name servers do not know this broker's group"};
    if (group != NULL && order_choose_broker(&workflow->view, group, action,
                                             workflow_parameter(workflow, "broker"), &err) != NULL)
        return API_OK;
    return api_fail(&workflow->api, HTTP_CONFLICT, "%s", err.text);
}

static int check_adopt(struct workflow *workflow)
{
    return check_order(workflow, NATIVE__COMMAND__ACTION__ADOPT);
}

static int check_force_master(struct workflow *workflow)
{
    return check_order(workflow, NATIVE__COMMAND__ACTION__FORCE_MASTER);
}

static void adopt(struct call *call)
{
    uint64_t is_forced;
    if (call_number(call, "force", 0, 1, &is_forced))
        call_command(call, is_forced ? COMMAND_FORCE_ADOPT : COMMAND_ADOPT);
}

static void force_master(struct call *call)
{
    call_command(call, COMMAND_FORCE_MASTER);
}

/* Only name servers can tell that another broker is ahead of this one. */
static void check_and_order(struct call *call, workflow_fn *check, void (*order)(struct call *call))
{
    if (call->admin->config->nameservers.count > 0)
        workflow_start(call, check, order);
    else
        order(call);
}

void serve_adopt(struct call *call)
{
    check_and_order(call, check_adopt, adopt);
}

void serve_force_master(struct call *call)
{
    check_and_order(call, check_force_master, force_master);
}

void serve_admit(struct call *call)
{
    call_command(call, COMMAND_ADMIT);
}

void serve_raise_format(struct call *call)
{
    call_command(call, COMMAND_RAISE_FORMAT);
}
