/* Calling a master's HTTP API. Functions that return an int give one of the results below, and have then told
 * the target's on_failure what went wrong. */
#pragma once

#include "client/cluster/view.h"
#include "common/http/status.h"

enum {
    API_PARAMETERS_MAX = 5,
};

/* Of several results the greatest counts. From API_OK on they are the command's exit codes. */
enum {
    API_ABSENT = -2, /* see `may_be_absent` */
    API_OK = 0,
    API_FAILED = 1,
    API_UNKNOWN = 3, /* the request may have taken effect */
};

struct api {
    struct target target;
    struct address master; /* once it is found */
    bool is_among_groups;  /* so what it tells names its group */
    struct error absence;  /* after API_ABSENT */
};

struct api_request {
    const char *method;
    const char *route;                             /* behind /api/v1/ */
    const char *parameters[API_PARAMETERS_MAX][2]; /* one with a NULL or empty value is left out */
    struct bytes body;
    bool may_be_absent;                       /* "not found" is API_ABSENT, and nothing is told */
    bool is_quiet;                            /* no failure is told */
    FILE *sink;                               /* optional: gets a good answer in place of the caller */
    void (*on_refusal)(const json_t *answer); /* optional: before the error is told */
    /* Optional: called every second while standard error is a terminal. It may call the API. */
    void (*describe_progress)(struct api *api, const struct api_request *request, uint64_t received,
                              struct error *line);
};

/* `answer` may be NULL; else the caller frees it. */
int api_call(struct api *api, const struct api_request *request, json_t **answer);

/* Tells of a failure that the caller has found. Returns API_FAILED. */
int api_fail(const struct api *api, unsigned status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Renews a view, which may be zeroed, until `holds`. False once the time-out is reached, or it is to stop. */
bool api_await_view(const struct target *target, struct view *view,
                    bool (*holds)(const struct view *view, const void *arg), const void *arg);

/* If the target is several groups, adds their names. Otherwise it finds the one master. */
int api_find_groups(struct api *api, json_t *names);
/* Of all groups. Call view_free whatever the result. */
int api_take_view(const struct api *api, struct view *view);
/* A copy that leads to that group, or with an empty name to all. */
struct api api_of_group(const struct api *api, const char *name);

/* In groups.c: a step that is taken in several groups. `api` leads to one of them. */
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
