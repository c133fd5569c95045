#include "client/cluster/api.h"

#include "common/units.h"

#define PAGE_SIZE "1000"

int groups_visit(struct api *api, const json_t *names, group_step_fn *step, void *arg)
{
    int result = API_ABSENT;
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct api one = api_of_group(api, json_string_value(json_array_get(names, i)));
        int own = step(&one, arg);
        if (own == API_ABSENT)
            api->absence = one.absence;
        result = MAXIMUM(result, own);
    }
    return result;
}

int groups_visit_all(struct api *api, group_step_fn *step, void *arg)
{
    json_t *names = json_array();
    int result = api_find_groups(api, names);
    if (result == API_OK)
        result = json_array_size(names) > 0 ? groups_visit(api, names, step, arg) : step(api, arg);
    json_decref(names);
    return result;
}

int groups_conclude(const struct api *api, int result)
{
    return result == API_ABSENT ? api_fail(api, HTTP_NOT_FOUND, "%s", api->absence.text) : result;
}

int group_call(struct api *api, void *request)
{
    return api_call(api, request, NULL);
}

int groups_call_all(struct api *api, struct api_request *request)
{
    return groups_conclude(api, groups_visit_all(api, group_call, request));
}

int group_fetch(struct api *api, void *arg)
{
    const struct api_query *query = arg;
    const struct api_list *list = &query->list;
    size_t count = 0;
    for (bool has_more = true; has_more;) {
        char offset[UNITS_TEXT_MAX];
        json_t *answer = NULL;
        struct api_request request = {"GET",
                                      list->route,
                                      {{"offset", list->is_paged ? units_format_count(offset, count) : NULL},
                                       {"limit", list->is_paged ? PAGE_SIZE : NULL},
                                       {query->filter[0], query->filter[1]}},
                                      .may_be_absent = true};
        int rc = api_call(api, &request, &answer);
        if (rc != API_OK)
            return rc;
        json_t *page = json_object_get(answer, list->key);
        for (size_t i = 0; api->is_among_groups && i < json_array_size(page); i++)
            json_object_set_new(json_array_get(page, i), "group", json_string(api->target.group));
        json_array_extend(query->rows, page);
        count += json_array_size(page);
        has_more = list->is_paged && json_array_size(page) > 0 && count < json_count_at(answer, "total");
        json_decref(answer);
    }
    return API_OK;
}
