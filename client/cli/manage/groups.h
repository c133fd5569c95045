/* Commands that reach several groups of a cluster. */
#pragma once

#include "client/cli/manage/api.h"

/* `api` leads to one group. Returns an exit code, or API_ABSENT. */
typedef int group_step_fn(struct api *api, void *arg);

/* Takes the step for each of `names`, also after one has failed, and returns the worst exit code. If the
 * result of all is API_ABSENT, it returns that. */
int groups_visit(struct api *api, const json_t *names, group_step_fn *step, void *arg);

/* The same for the group that --group or --broker names, or else for every group that is not retired. */
int groups_visit_all(struct api *api, group_step_fn *step, void *arg);

/* An exit code for such a result. For API_ABSENT it says what was not found. */
int groups_conclude(const struct api *api, int result);

/* Sends the request to all, and ignores their answers. Returns an exit code. */
int groups_call_all(struct api *api, const struct api_request *request);
