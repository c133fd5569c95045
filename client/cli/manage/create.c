/* tandemq create */
#include "client/cli/manage/groups.h"
#include "client/cli/manage/spanning.h"
#include "client/cli/view.h"

#include <inttypes.h>

enum {
    NUMBER_SIZE = 32,
    DESTINATION = 0, /* the indexes of these parameters */
    EXISTING = 1,
};

struct create_config {
    struct api api;
    char groups[OPTION_TEXT_MAX];
    uint64_t partitions;
    char keep_for[OPTION_TEXT_MAX];
    char keep_size[OPTION_TEXT_MAX];
};

/* As the API takes it; empty if the option is not given. */
static int read_bound(char out[NUMBER_SIZE], const char *text, const struct option_type *type,
                      const char *flag)
{
    static const struct option_spec range = {.most = INT64_MAX};
    uint64_t bound = 0;
    struct error err;
    if (text[0] == '\0' || strcmp(text, "policy") == 0 || strcmp(text, "0") == 0)
        text_copy(out, NUMBER_SIZE, text);
    else if (type->parse(&range, text, &bound, &err) == 0)
        snprintf(out, NUMBER_SIZE, "%" PRIu64, bound);
    else
        return cli_fail(EXIT_USAGE, "%s: %s", flag, err.text);
    return CLI_GO_ON;
}

static int call_group(struct api *api, void *request)
{
    return api_call(api, request, NULL);
}

static int pick_named(json_t *names, const struct view *view, char *list)
{
    for (const char *name; (name = strsep(&list, ",")) != NULL;) {
        const struct group_view *group = view_find_group(view, name);
        if (group == NULL || view_is_retired(group))
            return cli_fail(EXIT_FAILURE, "the cluster has no group '%s', so nothing was created", name);
        json_array_append_new(names, json_string(name));
    }
    return EXIT_SUCCESS;
}

/* An empty list stands for the group that takes new destinations. */
static int pick_groups(json_t *names, const struct view *view, char *list)
{
    if (list[0] != '\0' && strcmp(list, "all") != 0)
        return pick_named(names, view, list);
    const struct group_view *home = view_find_home(view, NULL);
    for (const struct group_view *group = view->groups; group < view->groups + view->group_count; group++)
        if (list[0] == '\0' ? group == home : !group->is_draining && !view_is_retired(group))
            json_array_append_new(names, json_string(group->name));
    return json_array_size(names) > 0 ? EXIT_SUCCESS
                                      : cli_fail(EXIT_FAILURE, "no group is there that is not draining");
}

static int create_on_groups(struct create_config *config, struct api_request *request)
{
    json_t *names = cli_need(json_array());
    struct view view;
    int exit_code = api_take_view(&config->api, &view);
    if (exit_code == EXIT_SUCCESS)
        exit_code = pick_groups(names, &view, config->groups);
    const char *destination = request->parameters[DESTINATION][1];
    bool is_stream = strncmp(destination, "stream:", strlen("stream:")) == 0;
    if (exit_code == EXIT_SUCCESS && is_stream)
        exit_code = spanning_extend_stream(&config->api, destination, names, config->partitions);
    if (exit_code == EXIT_SUCCESS)
        exit_code = groups_visit(&config->api, names, call_group, request);
    if (exit_code == EXIT_SUCCESS && is_stream)
        exit_code = spanning_share_consumer_groups(&config->api, destination, names);
    view_free(&view);
    json_decref(names);
    return exit_code;
}

/* Among several groups it changes those that have the destination, and creates it only if none has. */
static int create_where_due(struct create_config *config, struct api_request *request)
{
    struct api_request change = *request;
    json_t *names = cli_need(json_array());
    int result = api_find_groups(&config->api, names);
    change.parameters[EXISTING][1] = "1";
    change.may_be_absent = true;
    if (result == EXIT_SUCCESS)
        result = json_array_size(names) > 0 ? groups_visit(&config->api, names, call_group, &change)
                                            : api_call(&config->api, request, NULL);
    json_decref(names);
    return result == API_ABSENT ? create_on_groups(config, request) : result;
}

static int run_create(const struct command *command, int word_count, char **words)
{
    struct create_config config = {0};
    const char *destination = NULL;
    char partitions[NUMBER_SIZE] = "";
    char keep_ms[NUMBER_SIZE];
    char keep_bytes[NUMBER_SIZE];
    int exit_code = cli_load(command, word_count, words, &config.api.target, &destination);
    if (exit_code == CLI_GO_ON)
        exit_code = read_bound(keep_ms, config.keep_for, &option_duration, "--keep-for");
    if (exit_code == CLI_GO_ON)
        exit_code = read_bound(keep_bytes, config.keep_size, &option_size, "--keep-size");
    if (exit_code != CLI_GO_ON)
        return exit_code;
    if (config.partitions > 0)
        snprintf(partitions, sizeof partitions, "%" PRIu64, config.partitions);
    struct api_request request = {"PUT", "destinations",
                                  .parameters = {{"destination", destination},
                                                 [EXISTING] = {"existing", NULL},
                                                 {"partitions", partitions},
                                                 {"keep_ms", keep_ms},
                                                 {"keep_bytes", keep_bytes}}};
    if (config.groups[0] == '\0')
        return create_where_due(&config, &request);
    if (config.api.target.group[0] != '\0' || config.api.target.brokers.count > 0)
        return cli_fail(EXIT_USAGE,
                        "--groups needs name servers, and goes with neither --group nor --broker");
    if (strncmp(destination, "topic:", strlen("topic:")) == 0)
        return cli_fail(EXIT_USAGE, "only a queue or a stream can span groups");
    return create_on_groups(&config, &request);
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
    .run = run_create,
};
