/* The cluster's status, and the orders that an operator gives to one broker after reading it. */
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
