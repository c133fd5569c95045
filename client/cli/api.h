/* Calling the master's HTTP API. */
#pragma once

#include "client/cli/cli.h"
#include "common/json.h"

enum {
    API_PARAMETERS_MAX = 6
};

/* The first member of the configuration of a command that uses the API. */
struct api {
    struct target target;
    uint16_t port;
    bool json;
    struct address master; /* once it is found */
};

/* clang-format off */
#define API_OPTIONS                                                                               \
    TARGET_OPTIONS("10s", "give up after this long without a master"),                            \
    {.name = "http-port", .offset = offsetof(struct api, port), .type = &option_port,             \
     .preset = "8161", .help = "with --broker: the port of its API"}
#define JSON_OPTION                                                                               \
    {.name = "json", .offset = offsetof(struct api, json), .type = &option_switch,                \
     .help = "print the answer as JSON", .flag_only = true}
/* clang-format on */

struct api_request {
    const char *method;
    const char *route;                             /* behind /api/v1/ */
    const char *parameters[API_PARAMETERS_MAX][2]; /* one with a NULL or empty value is left out */
    struct bytes body;
    FILE *sink; /* optional: gets a good answer in place of the caller */
    /* Optional: called every second while standard error is a terminal. It may call the API. */
    void (*describe_progress)(struct api *api, const struct api_request *request, uint64_t received,
                              struct error *line);
};

/* Returns an exit code, and has then said what went wrong. `answer` may be NULL; else the caller frees it. */
int api_call(struct api *api, const struct api_request *request, json_t **answer);
/* The same, saying nothing. NULL if it fails. */
json_t *api_peek(struct api *api, const struct api_request *request);

static inline uint64_t json_count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}
