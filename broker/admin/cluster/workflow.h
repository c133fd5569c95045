/* A call's work with the name servers and the groups' masters. It blocks, so it has a thread of its own. It
 * is a client of every group, this broker's too, with the caller's login: each checks the rights itself. */
#pragma once

#include "broker/admin/cluster/routes.h"
#include "client/cluster/api.h"

struct workflow {
    struct api api;     /* leads to all groups */
    struct view view;   /* of them, when it began */
    json_t *parameters; /* the call's, as strings; `group` is this broker's unless it is given */
    json_t *answer;     /* an object, to which a failure adds its text */
};

/* On the workflow's thread. Returns a result of api.h. */
typedef int workflow_fn(struct workflow *workflow);

/* Answers the call when `run` has returned; or, after API_OK, has `then` do so unless that is NULL. The work
 * is cut short if the caller hangs up. */
void workflow_start(struct call *call, workflow_fn *run, void (*then)(struct call *call));

/* Empty if it is absent. */
static inline const char *workflow_parameter(const struct workflow *workflow, const char *name)
{
    return json_text_at(workflow->parameters, name, "");
}
