/* tandemq delete, purge, move, replay and seek */
#include "client/cli/cli.h"
#include "common/units.h"

#include <inttypes.h>

#define NOT_GIVEN "\n" /* no option can be that */

struct destinations_config {
    struct invocation cli;
    const char *route;
    char vhost[OPTION_TEXT_MAX];
    char selector[OPTION_TEXT_MAX];
    char consumer_group[OPTION_TEXT_MAX];
    char partition[OPTION_TEXT_MAX];
    char to[OPTION_TEXT_MAX];
    uint64_t count;
    bool yes;
};

/* False if that cannot be learnt. */
static bool count_waiting(struct api *api, const char *destination, const char *vhost, uint64_t *count)
{
    struct api_request request = {"GET",
                                  "destinations",
                                  {{"match", strchr(destination, ':') + 1}, {"limit", "1000"}},
                                  .is_quiet = true};
    json_t *answer = NULL;
    api_call(api, &request, &answer);
    const json_t *rows = json_object_get(answer, "destinations");
    bool is_known = answer != NULL && json_count_at(answer, "total") == json_array_size(rows);
    *count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_text_at(row, "destination", ""), destination) == 0 &&
            strcmp(json_text_at(row, "vhost", ""), vhost[0] != '\0' ? vhost : "/") == 0) {
            *count = json_count_at(row, "waiting");
            is_known = true;
        }
    }
    json_decref(answer);
    return is_known;
}

/* The request's first two parameters are the queue and its virtual host. */
static void describe_rest(struct api *api, const struct api_request *request, uint64_t received,
                          struct error *line)
{
    uint64_t count;
    (void)received;
    if (count_waiting(api, request->parameters[0][1], request->parameters[1][1], &count))
        error_format(line, "%" PRIu64 " messages are still in the queue", count);
}

struct destruction {
    struct api_request request; /* its first two parameters are the destination and its virtual host */
    uint64_t count;             /* of messages */
    bool is_known;
};

static bool count_kept(struct api *api, const char *stream, uint64_t *count)
{
    struct api_request request = {"GET", "streams", {{"destination", stream}}, .may_be_absent = true};
    json_t *answer = NULL;
    int result = api_call(api, &request, &answer);
    *count = json_count_at(json_array_get(json_object_get(answer, "streams"), 0), "messages");
    json_decref(answer);
    return result == EXIT_SUCCESS || result == API_ABSENT;
}

/* A missing master or a failed login should come before the question, and before any group has lost anything.
 */
static int count_at_stake(struct api *api, void *arg)
{
    struct destruction *destruction = arg;
    const char *destination = destruction->request.parameters[0][1];
    uint64_t count = 0;
    int exit_code = api_call(api, &(struct api_request){"GET", .route = "status"}, NULL);
    if (exit_code == EXIT_SUCCESS && text_begins_with(destination, "stream:") &&
        !count_kept(api, destination, &count))
        return EXIT_FAILURE;
    if (exit_code == EXIT_SUCCESS && text_begins_with(destination, "queue:"))
        destruction->is_known &=
            count_waiting(api, destination, destruction->request.parameters[1][1], &count);
    destruction->count += count;
    return exit_code;
}

static bool is_loss_agreed(const struct destruction *destruction)
{
    const char *destination = destruction->request.parameters[0][1];
    if (text_begins_with(destination, "topic:") ||
        (text_begins_with(destination, "stream:") && strcmp(destruction->request.route, "messages") == 0))
        return true; /* it holds none, or the broker will refuse */
    if (text_begins_with(destination, "stream:"))
        cli_say("%s keeps %" PRIu64 " messages, which will be LOST with its consumer groups' offsets.",
                destination, destruction->count);
    else if (destruction->is_known)
        cli_say("%s has %" PRIu64 " messages waiting, which will be LOST.", destination, destruction->count);
    else
        cli_say("The messages that wait in %s will be LOST.", destination);
    return cli_is_agreed();
}

static int destroy_in_group(struct api *api, void *arg)
{
    const struct destruction *destruction = arg;
    json_t *answer = NULL;
    int result = api_call(api, &destruction->request, &answer);
    if (json_object_get(answer, "purged") != NULL)
        cli_say("purged %" PRIu64 " messages%s%s", json_count_at(answer, "purged"),
                api->is_among_groups ? " in group " : "", api->is_among_groups ? api->target.group : "");
    json_decref(answer);
    return result;
}

static int destroy(void *arg)
{
    struct destinations_config *config = arg;
    struct destruction destruction = {{"DELETE",
                                       config->route,
                                       {{"destination", config->cli.arguments[0]}, {"vhost", config->vhost}},
                                       .may_be_absent = true,
                                       .describe_progress = describe_rest},
                                      .is_known = true};
    int exit_code = groups_visit_all(&config->cli.api, count_at_stake, &destruction);
    if (exit_code != EXIT_SUCCESS)
        return exit_code;
    if (!config->yes && !is_loss_agreed(&destruction))
        return EXIT_FAILURE;
    return groups_conclude(&config->cli.api,
                           groups_visit_all(&config->cli.api, destroy_in_group, &destruction));
}

static int run_delete(void *arg)
{
    struct destinations_config *config = arg;
    struct api_request request = {
        "DELETE",
        "offsets",
        {{"destination", config->cli.arguments[0]}, {"name", config->consumer_group}},
        .may_be_absent = true};
    if (config->consumer_group[0] == '\0')
        cli_refuse("--consumer-group needs a name");
    return strcmp(config->consumer_group, NOT_GIVEN) != 0 ? groups_call_all(&config->cli.api, &request)
                                                          : destroy(config);
}

static int run_move(void *arg)
{
    struct destinations_config *config = arg;
    struct invocation *cli = &config->cli;
    char limit[UNITS_TEXT_MAX];
    json_t *answer = NULL;
    if (strcmp(config->route, "move") == 0 && cli->arguments[1] == NULL)
        cli_refuse("move needs two queues, such as queue:orders queue:parked");
    struct api_request request = {
        "POST",
        config->route,
        {{"destination", cli->arguments[0]},
         {"vhost", config->vhost},
         {"to", cli->arguments[1]},
         {"selector", config->selector},
         {"limit", config->count > 0 ? units_format_count(limit, config->count) : NULL}},
        .describe_progress = describe_rest};
    int exit_code = api_call(&cli->api, &request, &answer);
    if (exit_code == EXIT_SUCCESS && cli->json)
        cli_print_json(json_incref(answer));
    else if (exit_code == EXIT_SUCCESS)
        cli_say("moved %" PRIu64 " messages, and skipped %" PRIu64 "%s", json_count_at(answer, "moved"),
                json_count_at(answer, "skipped"),
                json_is_true(json_object_get(answer, "complete"))
                    ? ""
                    : "; it has stopped before the queue's end");
    json_decref(answer);
    return exit_code;
}

static int run_seek(void *arg)
{
    struct destinations_config *config = arg;
    if (config->consumer_group[0] == '\0' || config->to[0] == '\0')
        cli_refuse("seek needs --consumer-group NAME and --to first, end or an offset");
    /* Each group numbers its own partitions and offsets. */
    bool is_for_all = config->partition[0] == '\0' && (config->to[0] < '0' || config->to[0] > '9');
    struct api_request request = {"PUT",
                                  "offsets",
                                  {{"destination", config->cli.arguments[0]},
                                   {"name", config->consumer_group},
                                   {"partition", config->partition},
                                   {"to", config->to}},
                                  .may_be_absent = is_for_all};
    return is_for_all ? groups_call_all(&config->cli.api, &request)
                      : api_call(&config->cli.api, &request, NULL);
}

#define VHOST_FLAG                                                 \
    COMMAND_FLAG(destinations_config, "vhost", vhost, option_text, \
                 "the queue's AMQP virtual host, unless that is /")

static const struct option_spec destroy_options[] = {
    {COMMAND_FLAG(destinations_config, "consumer-group", consumer_group, option_text,
                  "delete only this consumer group of the stream")},
    {COMMAND_FLAG(destinations_config, "yes", yes, option_switch, "do not ask first")},
    {VHOST_FLAG},
    API_OPTIONS,
};

static const struct option_spec move_options[] = {
    {COMMAND_FLAG(destinations_config, "selector", selector, option_text,
                  "only messages that match this JMS selector")},
    {COMMAND_FLAG(destinations_config, "count", count, option_count, "at most this many"), .least = 1,
     .most = INT64_MAX},
    {VHOST_FLAG},
    JSON_OPTION,
    API_OPTIONS,
};

static const struct option_spec seek_options[] = {
    {COMMAND_FLAG(destinations_config, "consumer-group", consumer_group, option_text,
                  "whose offsets to set")},
    {COMMAND_FLAG(destinations_config, "to", to, option_text, "first, end, or the next offset to consume")},
    {COMMAND_FLAG(destinations_config, "partition", partition, option_text, "only in this one")},
    API_OPTIONS,
};

const struct command delete_command = {
    .name = "delete",
    .arguments = "DESTINATION ",
    .summary = "delete a queue, a topic, a stream or a consumer group",
    .description = "Deletes a destination with its messages, on every group. It must have no consumer.\n",
    .options = {destroy_options, COUNT_OF(destroy_options), .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct destinations_config){.route = "destinations", .consumer_group = NOT_GIVEN},
    .run = run_delete,
};

const struct command purge_command = {
    .name = "purge",
    .arguments = "QUEUE ",
    .summary = "drop the messages that wait in a queue",
    .description = "Drops the messages that wait in a queue now. Those that consumers hold stay.\n",
    .options = {destroy_options + 1, COUNT_OF(destroy_options) - 1, .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct destinations_config){.route = "messages"},
    .run = destroy,
};

const struct command move_command = {
    .name = "move",
    .arguments = "QUEUE QUEUE ",
    .summary = "move messages to another queue",
    .description =
        "Moves the messages that wait in one queue to the end of another. A failover may cut that short,\n"
        "but loses and doubles nothing.\n",
    .options = {move_options, COUNT_OF(move_options), .max_arguments = 2},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct destinations_config){.route = "move"},
    .run = run_move,
};

const struct command replay_command = {
    .name = "replay",
    .arguments = "[QUEUE] ",
    .summary = "send dead letters back to where they died",
    .description = "Moves the dead letters in a queue, by default queue:ActiveMQ.DLQ, back to the queues "
                   "where they died.\n",
    .options = {move_options, COUNT_OF(move_options), .max_arguments = 1},
    .destination = "queue:ActiveMQ.DLQ",
    .config = &(struct destinations_config){.route = "replay"},
    .run = run_move,
};

const struct command seek_command = {
    .name = "seek",
    .arguments = "STREAM --consumer-group NAME --to WHERE ",
    .summary = "set a consumer group's offsets",
    .description =
        "Sets where a consumer group goes on, and creates the group if need be. Stop its consumers\n"
        "first: native ones make this fail, and RocketMQ's would store their own offsets again.\n",
    .options = {seek_options, COUNT_OF(seek_options), .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct destinations_config){},
    .run = run_seek,
};
