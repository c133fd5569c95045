#include "client/cli/manage/workflow.h"

#include "common/units.h"

int workflow_call(const struct api *api, const char *group, const struct api_request *request,
                  json_t **answer)
{
    char timeout[UNITS_TEXT_MAX];
    struct view view;
    int exit_code = api_take_view(api, &view);
    const struct group_view *asked = view_find_group(&view, group);
    asked = asked != NULL ? asked : view_find_home(&view, NULL);
    for (size_t i = 0; i < view.group_count && !view_is_served(asked); i++)
        if (asked == NULL || view_is_served(&view.groups[i]))
            asked = &view.groups[i];
    struct api one = api_of_group(api, asked != NULL ? asked->name : group);
    one.is_among_groups = false;
    view_free(&view);
    struct api_request timed = *request;
    timed.parameters[API_PARAMETERS_MAX - 1][0] = "timeout_ms";
    timed.parameters[API_PARAMETERS_MAX - 1][1] = units_format_count(timeout, api->target.timeout_ms);
    return exit_code == EXIT_SUCCESS ? api_call(&one, &timed, answer) : exit_code;
}
