/* Runs a workflow for a call. It blocks, so it has a thread of its own. It is a client of every group, this
 * broker's too, with the caller's login: each checks the rights itself. */
#pragma once

#include "broker/admin/cluster/routes.h"
#include "client/cluster/workflows.h"

/* Answers the call when `run` has returned; or, after API_OK, has `then` do so unless that is NULL. The work
 * is cut short if the caller hangs up. `group` is this broker's unless the call gives it. */
void workflow_start(struct call *call, workflow_fn *run, void (*then)(struct call *call));
