/* Calling a master's HTTP API. Functions that return an int give one of the results below, and have then told
 * the target's on_failure what went wrong. */
#pragma once

#include "client/cluster/view.h"
#include "common/http/status.h"
#include "common/json.h"

enum {
    API_PARAMETERS_MAX = 6,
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
    FILE *sink;                               /* optional: gets a good answer in place of the caller */
    void (*on_refusal)(const json_t *answer); /* optional: before the error is told */
    /* Optional: called every second while standard error is a terminal. It may call the API. */
    void (*describe_progress)(struct api *api, const struct api_request *request, uint64_t received,
                              struct error *line);
};

/* `answer` may be NULL; else the caller frees it. */
int api_call(struct api *api, const struct api_request *request, json_t **answer);
/* The same, telling nothing. NULL if it fails. */
json_t *api_peek(struct api *api, const struct api_request *request);

/* Tells of a failure that the caller has found. Returns API_FAILED. */
int api_fail(const struct api *api, unsigned status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Whether a wait that began then has reached the time-out, or is to stop. */
bool api_is_time_up(const struct target *target, uint64_t started_ms);

/* If the target is several groups, adds their names. Otherwise it finds the one master. */
int api_find_groups(struct api *api, json_t *names);
/* Of all groups. Call view_free whatever the result. */
int api_take_view(const struct api *api, struct view *view);
/* A copy that leads to that group, or with an empty name to all. */
struct api api_of_group(const struct api *api, const char *name);
