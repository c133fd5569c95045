/* Having a broker carry out a workflow that spans groups. */
#pragma once

#include "client/cli/cli.h"

/* As api_call, for a route under cluster/ whose last parameter is free for the time-out. It asks the master
 * of `group`, where the user has an account for sure, or if that has none, another group's. */
int workflow_call(const struct api *api, const char *group, const struct api_request *request,
                  json_t **answer);
