/* Calling the master's HTTP API. */
#pragma once

#include "client/cli/cli.h"
#include "common/json.h"

struct view;

enum {
    API_PARAMETERS_MAX = 6,
    API_ABSENT = -2, /* in place of an exit code */
};

/* The first member of the configuration of a command that uses the API. */
struct api {
    struct target target;
    uint16_t port;
    bool json;
    struct address master; /* once it is found */
    bool is_among_groups;  /* so what it prints names its group */
    struct error absence;  /* after API_ABSENT */
};

/* clang-format off */
#define API_OPTIONS                                                                               \
    TARGET_OPTIONS("10s", "give up after this long without a master"),                            \
    {.name = "http-port", .offset = offsetof(struct api, port), .type = &option_port,             \
     .preset = "8161", .help = "with --broker: the port of its API"}
#define COMMAND_FLAG(config, name, field, type, text) \
    name, offsetof(struct config, field), &(type), .help = (text), .flag_only = true

#define JSON_OPTION                                                                               \
    {.name = "json", .offset = offsetof(struct api, json), .type = &option_switch,                \
     .help = "print the answer as JSON", .flag_only = true}
/* clang-format on */

struct api_request {
    const char *method;
    const char *route;                             /* behind /api/v1/ */
    const char *parameters[API_PARAMETERS_MAX][2]; /* one with a NULL or empty value is left out */
    struct bytes body;
    bool may_be_absent;                       /* "not found" is API_ABSENT, and nothing is said */
    FILE *sink;                               /* optional: gets a good answer in place of the caller */
    void (*on_refusal)(const json_t *answer); /* optional: before the error is said */
    /* Optional: called every second while standard error is a terminal. It may call the API. */
    void (*describe_progress)(struct api *api, const struct api_request *request, uint64_t received,
                              struct error *line);
};

/* Returns an exit code, and has then said what went wrong. `answer` may be NULL; else the caller frees it. */
int api_call(struct api *api, const struct api_request *request, json_t **answer);
/* The same, saying nothing. NULL if it fails. */
json_t *api_peek(struct api *api, const struct api_request *request);

/* If the command is for several groups, adds their names. Otherwise it finds the one master. Returns an exit
 * code, as the next does. */
int api_find_groups(struct api *api, json_t *names);
/* Call view_free whatever the result. */
int api_take_view(const struct api *api, struct view *view);
/* A copy that leads to that group. */
struct api api_of_group(const struct api *api, const char *name);

static inline uint64_t json_count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}
