#include "client/cli/manage/groups.h"

static int worse(int a, int b)
{
    _Static_assert(API_ABSENT < EXIT_SUCCESS, "what one group has is found");
    return MAXIMUM(a, b);
}

int groups_visit(struct api *api, const json_t *names, group_step_fn *step, void *arg)
{
    int result = API_ABSENT;
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct api one = api_of_group(api, json_string_value(json_array_get(names, i)));
        int own = step(&one, arg);
        if (own == API_ABSENT)
            api->absence = one.absence;
        result = worse(result, own);
    }
    return result;
}

int groups_visit_all(struct api *api, group_step_fn *step, void *arg)
{
    json_t *names = cli_need(json_array());
    int result = api_find_groups(api, names);
    if (result == EXIT_SUCCESS)
        result = json_array_size(names) > 0 ? groups_visit(api, names, step, arg) : step(api, arg);
    json_decref(names);
    return result;
}

int groups_conclude(const struct api *api, int result)
{
    return result == API_ABSENT ? cli_fail(EXIT_FAILURE, "%s", api->absence.text) : result;
}

static int call_one(struct api *api, void *request)
{
    return api_call(api, request, NULL);
}

int groups_call_all(struct api *api, const struct api_request *request)
{
    struct api_request copy = *request;
    return groups_conclude(api, groups_visit_all(api, call_one, &copy));
}
