/* tandemq drain and retire: taking a group out of its cluster. */
#include "client/cli/manage/workflow.h"

#include <inttypes.h>

struct drain_config {
    struct invocation cli;
    bool undo;
    bool force;
};

static int call(const struct drain_config *config, const char *command, struct api_request *request,
                json_t **answer)
{
    const struct target *target = &config->cli.api.target;
    if (target->group[0] == '\0' || target->brokers.count > 0)
        return cli_fail(EXIT_USAGE, "%s needs name servers, and --group NAME", command);
    return workflow_call(&config->cli.api, target->group, request, answer);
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
    print_created(answer);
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
    json_t *answer = NULL;
    struct api_request request = {config->undo ? "DELETE" : "PUT",
                                  "cluster/drain",
                                  {{"group", group}},
                                  .on_refusal = config->cli.json ? NULL : print_created};
    int exit_code = call(config, "drain", &request, &answer);
    if (exit_code != EXIT_SUCCESS)
        return exit_code;
    if (config->cli.json) {
        json_object_del(answer, "created");
        cli_print_json(json_incref(answer));
    } else if (config->undo) {
        cli_say("group %s takes new messages again", group);
    } else {
        print_remainder(group, answer);
    }
    json_decref(answer);
    return EXIT_SUCCESS;
}

static int run_retire(void *arg)
{
    const struct drain_config *config = arg;
    const char *group = config->cli.api.target.group;
    struct api_request request = {"POST", "cluster/retire",
                                  .parameters = {{"group", group}, {"force", config->force ? "1" : NULL}}};
    int exit_code = call(config, "retire", &request, NULL);
    if (exit_code == EXIT_SUCCESS)
        cli_say("group %s is retired; stop its brokers, the slave first", group);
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
