/* A view as `tandemq status --json` and /api/v1/cluster give it. */
#pragma once

#include "client/cluster/view.h"
#include "common/json.h"

json_t *report_json(const struct view *view);

/* One word each. */
const char *report_group_state(const struct group_view *group);
const char *report_broker_role(const Cluster__Broker *broker);
