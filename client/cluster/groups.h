/* Taking one step in several groups of a cluster. Results are those of api.h. */
#pragma once

#include "client/cluster/api.h"

/* `api` leads to one group. */
typedef int group_step_fn(struct api *api, void *arg);

/* Takes the step for each of `names`, also after one has failed, and returns the worst result. So what one
 * group has is not absent. */
int groups_visit(struct api *api, const json_t *names, group_step_fn *step, void *arg);
/* The same for the group or the broker of the target, or else for every group that is not retired. */
int groups_visit_all(struct api *api, group_step_fn *step, void *arg);
/* Makes a failure of API_ABSENT, and passes other results on. */
int groups_conclude(const struct api *api, int result);

/* A step that sends a struct api_request, and ignores the answer. */
int group_call(struct api *api, void *request);
/* That step in all groups, concluded. */
int groups_call_all(struct api *api, struct api_request *request);

struct api_list {
    const char *route;
    const char *key; /* of the list in its answers */
    bool is_paged;
};

struct api_query {
    struct api_list list;
    const char *filter[2]; /* optional: a parameter's name and value */
    json_t *rows;
};

/* A step that adds to the rows of a struct api_query, each with its `group` if there are several. API_ABSENT:
 * the filter names a destination that the group lacks. */
int group_fetch(struct api *api, void *query);
