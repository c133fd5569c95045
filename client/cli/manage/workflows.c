/* tandemq create, drain and retire, which span groups. */
#include "client/cluster/workflows.h"
#include "client/cli/cli.h"
#include "common/units.h"

#include <inttypes.h>

struct create_config {
    struct invocation cli;
    char groups[OPTION_TEXT_MAX];
    uint64_t partitions;
    char keep_for[OPTION_TEXT_MAX];
    char keep_size[OPTION_TEXT_MAX];
};

/* As the API takes it; empty if the option is not given. */
static const char *read_bound(char out[UNITS_TEXT_MAX], const char *text, const struct option_type *type,
                              const char *flag)
{
    uint64_t bound = 0;
    struct error err;
    if (text[0] == '\0' || strcmp(text, "policy") == 0)
        return text;
    if (type->parse(&(struct option_spec){.type = type, .most = INT64_MAX}, text, &bound, &err) != 0)
        cli_refuse("%s: %s", flag, err.text);
    return units_format_count(out, bound);
}

static int create(struct create_config *config, const struct api_request *request)
{
    struct api *api = &config->cli.api;
    json_t *names = json_array();
    int exit_code = config->groups[0] == '\0' ? api_find_groups(api, names) : EXIT_SUCCESS;
    bool spans_groups = config->groups[0] != '\0' || json_array_size(names) > 0;
    json_decref(names);
    if (exit_code != EXIT_SUCCESS || !spans_groups)
        return exit_code != EXIT_SUCCESS ? exit_code : api_call(api, request, NULL);
    struct workflow workflow = workflow_of(&api->target, json_object());
    for (size_t i = 0; i < API_PARAMETERS_MAX; i++)
        if (request->parameters[i][1] != NULL)
            json_object_set_new(workflow.parameters, request->parameters[i][0],
                                json_string_nocheck(request->parameters[i][1]));
    exit_code = workflow_run(&workflow, workflow_create);
    workflow_free(&workflow);
    return exit_code;
}

static int run_create(void *arg)
{
    struct create_config *config = arg;
    const struct target *target = &config->cli.api.target;
    const char *destination = config->cli.arguments[0];
    char numbers[3][UNITS_TEXT_MAX];
    const char *keep_ms = read_bound(numbers[0], config->keep_for, &option_duration, "--keep-for");
    const char *keep_bytes = read_bound(numbers[1], config->keep_size, &option_size, "--keep-size");
    if (config->groups[0] != '\0' && (target->group[0] != '\0' || target->brokers.count > 0))
        cli_refuse("--groups needs name servers, and goes with neither --group nor --broker");
    if (config->groups[0] != '\0' && text_begins_with(destination, "topic:"))
        cli_refuse("only a queue or a stream can span groups");
    struct api_request request = {
        "PUT", "destinations",
        .parameters = {{"destination", destination},
                       {"groups", config->groups},
                       {"partitions",
                        config->partitions > 0 ? units_format_count(numbers[2], config->partitions) : NULL},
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

struct drain_config {
    struct invocation cli;
    bool undo;
    bool force;
};

static struct workflow leaver_workflow(const struct drain_config *config, const char *command)
{
    const struct target *target = &config->cli.api.target;
    if (target->group[0] == '\0' || target->brokers.count > 0)
        cli_refuse("%s needs name servers, and --group NAME", command);
    return workflow_of(target,
                       json_pack("{ss ss}", "group", target->group, "force", config->force ? "1" : ""));
}

static void print_created(const json_t *answer)
{
    const json_t *created = json_object_get(answer, "created");
    for (size_t i = 0; i < json_array_size(created); i++)
        cli_say("created %s on group %s", json_text_at(json_array_get(created, i), "destination", ""),
                json_text_at(json_array_get(created, i), "group", ""));
}

static void print_remainder(const char *group, const json_t *answer)
{
    static const char *const kinds[][2] = {
        {"messages", "messages in queues"},
        {"unread", "messages that consumer groups have not read"},
        {"unclaimed", "messages in streams without a consumer group, until the streams are deleted there"},
        {"subscriptions", "durable subscriptions"},
        {"transactions", "prepared transactions"},
    };
    uint64_t total = 0;
    cli_say("group %s is draining", group);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        uint64_t count = json_count_at(answer, kinds[i][0]);
        total += count;
        if (count > 0)
            cli_say("  left: %" PRIu64 " %s", count, kinds[i][1]);
    }
    if (total == 0)
        cli_say("  nothing is left to consume; `tandemq retire --group %s` removes it", group);
}

static int run_drain(void *arg)
{
    const struct drain_config *config = arg;
    const char *group = config->cli.api.target.group;
    struct workflow workflow = leaver_workflow(config, "drain");
    int exit_code = workflow_run(&workflow, config->undo ? workflow_end_drain : workflow_begin_drain);
    if (!config->cli.json)
        print_created(workflow.answer);
    json_object_del(workflow.answer, "created");
    if (exit_code == EXIT_SUCCESS && config->cli.json)
        cli_print_json(json_incref(workflow.answer));
    else if (exit_code == EXIT_SUCCESS && config->undo)
        cli_say("group %s takes new messages again", group);
    else if (exit_code == EXIT_SUCCESS)
        print_remainder(group, workflow.answer);
    workflow_free(&workflow);
    return exit_code;
}

static int run_retire(void *arg)
{
    const struct drain_config *config = arg;
    struct workflow workflow = leaver_workflow(config, "retire");
    int exit_code = workflow_run(&workflow, workflow_retire);
    if (exit_code == EXIT_SUCCESS)
        cli_say("group %s is retired; stop its brokers, the slave first", config->cli.api.target.group);
    workflow_free(&workflow);
    return exit_code;
}

static const struct option_spec drain_options[] = {
    {COMMAND_FLAG(drain_config, "undo", undo, option_switch,
                  "let the group take new messages again, also if it is retired")},
    JSON_OPTION,
    API_OPTIONS,
};

static const struct option_spec retire_options[] = {
    {COMMAND_FLAG(drain_config, "force", force, option_switch,
                  "whatever it still holds, which is LOST once its brokers stop")},
    API_OPTIONS,
};

const struct command drain_command = {
    .name = "drain",
    .arguments = "--group NAME ",
    .summary = "send a group's producers to the other groups",
    .description = "Creates on another group the streams that only this one has, tells producers to send\n"
                   "elsewhere, and says what is left to consume. Repeat it to see the progress.\n",
    .options = {drain_options, COUNT_OF(drain_options)},
    .config = &(struct drain_config){},
    .run = run_drain,
};

const struct command retire_command = {
    .name = "retire",
    .arguments = "--group NAME ",
    .summary = "remove a drained group from the cluster",
    .description =
        "Has the name servers forget a draining group once its brokers stop. It is refused while the\n"
        "group has messages, unread stream data, durable subscriptions or prepared transactions.\n",
    .options = {retire_options, COUNT_OF(retire_options)},
    .config = &(struct drain_config){},
    .run = run_retire,
};
