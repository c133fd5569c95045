/* tandemq create */
#include "client/cli/manage/workflow.h"
#include "common/units.h"

struct create_config {
    struct invocation cli;
    char groups[OPTION_TEXT_MAX];
    uint64_t partitions;
    char keep_for[OPTION_TEXT_MAX];
    char keep_size[OPTION_TEXT_MAX];
};

/* As the API takes it; empty if the option is not given. */
static int read_bound(char out[UNITS_TEXT_MAX], const char *text, const struct option_type *type,
                      const char *flag)
{
    static const struct option_spec range = {.most = INT64_MAX};
    uint64_t bound = 0;
    struct error err;
    if (text[0] == '\0' || strcmp(text, "policy") == 0 || strcmp(text, "0") == 0)
        text_copy(out, UNITS_TEXT_MAX, text);
    else if (type->parse(&range, text, &bound, &err) == 0)
        units_format_count(out, bound);
    else
        return cli_fail(EXIT_USAGE, "%s: %s", flag, err.text);
    return CLI_GO_ON;
}

static int create(struct create_config *config, struct api_request *request)
{
    struct api *api = &config->cli.api;
    json_t *names = json_array();
    int exit_code = config->groups[0] == '\0' ? api_find_groups(api, names) : EXIT_SUCCESS;
    bool spans_groups = config->groups[0] != '\0' || json_array_size(names) > 0;
    char first[LABEL_MAX + 1];
    json_decref(names);
    if (exit_code != EXIT_SUCCESS || !spans_groups)
        return exit_code != EXIT_SUCCESS ? exit_code : api_call(api, request, NULL);
    text_copy(first, MINIMUM(strcspn(config->groups, ",") + 1, sizeof first), config->groups);
    request->route = "cluster/destinations";
    return workflow_call(api, first, request, NULL);
}

static int run_create(void *arg)
{
    struct create_config *config = arg;
    const struct target *target = &config->cli.api.target;
    const char *destination = config->cli.arguments[0];
    char partitions[UNITS_TEXT_MAX];
    char keep_ms[UNITS_TEXT_MAX];
    char keep_bytes[UNITS_TEXT_MAX];
    if (read_bound(keep_ms, config->keep_for, &option_duration, "--keep-for") != CLI_GO_ON ||
        read_bound(keep_bytes, config->keep_size, &option_size, "--keep-size") != CLI_GO_ON)
        return EXIT_USAGE;
    if (config->groups[0] != '\0' && (target->group[0] != '\0' || target->brokers.count > 0))
        return cli_fail(EXIT_USAGE,
                        "--groups needs name servers, and goes with neither --group nor --broker");
    if (config->groups[0] != '\0' && strncmp(destination, "topic:", strlen("topic:")) == 0)
        return cli_fail(EXIT_USAGE, "only a queue or a stream can span groups");
    struct api_request request = {
        "PUT", "destinations",
        .parameters = {{"destination", destination},
                       {"groups", config->groups},
                       {"partitions",
                        config->partitions > 0 ? units_format_count(partitions, config->partitions) : NULL},
                       {"keep_ms", keep_ms},
                       {"keep_bytes", keep_bytes}}};
    return create(config, &request);
}

static const struct option_spec create_options[] = {
    {COMMAND_FLAG(create_config, "groups", groups, option_text,
                  "on each of these groups, as a,b; or on all that are not draining")},
    {COMMAND_FLAG(create_config, "partitions", partitions, option_count,
                  "of a stream, on each group; it cannot lose any"),
     .least = 1, .most = INT32_MAX},
    {COMMAND_FLAG(create_config, "keep-for", keep_for, option_text,
                  "how long a stream keeps a message: a time, 0 for ever, or policy")},
    {COMMAND_FLAG(create_config, "keep-size", keep_size, option_text,
                  "how much a stream keeps: a size, 0 for no bound, or policy")},
    API_OPTIONS,
};

const struct command create_command = {
    .name = "create",
    .arguments = "DESTINATION ",
    .summary = "create a queue, a topic or a stream; change a stream",
    .description = "Creates a destination, unless it exists. Its first use would do that too, on one group.\n"
                   "For a stream that exists, it changes what the options name.\n",
    .options = {create_options, COUNT_OF(create_options), .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct create_config){},
    .run = run_create,
};
