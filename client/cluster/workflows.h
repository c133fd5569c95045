/* The work that spans groups. A broker runs it for its API. The command runs it too, so that it needs nothing
 * of the brokers but its own way to each master. */
#pragma once

#include "client/cluster/api.h"

struct workflow {
    struct api api;     /* leads to all groups */
    struct view view;   /* of them, when it began */
    json_t *parameters; /* strings, with the names that the API has for them */
    json_t *answer;     /* an object */
};

/* Returns a result of api.h. */
typedef int workflow_fn(struct workflow *workflow);

workflow_fn workflow_create;
workflow_fn workflow_begin_drain;
workflow_fn workflow_end_drain;
workflow_fn workflow_retire;

/* Takes over `parameters`. */
struct workflow workflow_of(const struct target *target, json_t *parameters);
int workflow_run(struct workflow *workflow, workflow_fn *run);
void workflow_free(struct workflow *workflow);

/* Empty if it is absent. */
static inline const char *workflow_parameter(const struct workflow *workflow, const char *name)
{
    return json_text_at(workflow->parameters, name, "");
}
