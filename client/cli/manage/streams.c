/* tandemq streams, show and seek */
#include "client/cli/manage/groups.h"
#include "client/cli/manage/listing.h"
#include "client/cli/messages/json.h"

struct streams_config {
    struct api api;
    char match[OPTION_TEXT_MAX];
    char consumer_group[OPTION_TEXT_MAX];
    char partition[OPTION_TEXT_MAX];
    char to[OPTION_TEXT_MAX];
};

const struct listing stream_listing = {"streams",
                                       true,
                                       {{"STREAM", "destination"},
                                        {"PARTITIONS", "partitions"},
                                        {"MESSAGES", "messages"},
                                        {"BYTES", "bytes"},
                                        {"KEEP FOR", "keep_ms"},
                                        {"KEEP BYTES", "keep_bytes"},
                                        {"CONSUMER GROUPS", "consumer_groups"},
                                        {"LAG", "lag"}},
                                       "streams"};

static const struct listing partition_listing = {"partitions",
                                                 false,
                                                 {{"PARTITION", "partition"},
                                                  {"FIRST", "first"},
                                                  {"NEXT", "next"},
                                                  {"BYTES", "bytes"},
                                                  {"OLDEST", "oldest_age_ms"}},
                                                 "partitions"};

const struct listing consumer_group_listing = {
    "consumer_groups", true, {{"CONSUMER GROUP", "name"}, {"LAG", "lag"}, {"OFFSETS", "offsets"}}, "offsets"};

static int run_streams(const struct command *command, int word_count, char **words)
{
    struct streams_config config = {0};
    int exit_code = cli_load(command, word_count, words, &config.api.target, NULL);
    return exit_code != CLI_GO_ON ? exit_code : listing_print(&config.api, &stream_listing, config.match);
}

static const struct listing *const shown[] = {&stream_listing, &partition_listing, &consumer_group_listing};

struct showing {
    const char *stream;
    json_t *lists; /* under their keys */
};

static int fetch_shown(struct api *api, void *arg)
{
    const struct showing *showing = arg;
    int result = EXIT_SUCCESS;
    for (size_t i = 0; result == EXIT_SUCCESS && i < COUNT_OF(shown); i++)
        result = listing_fetch(api, shown[i], (const char *[]){"destination", showing->stream},
                               json_object_get(showing->lists, shown[i]->key));
    return result;
}

static int run_show(const struct command *command, int word_count, char **words)
{
    struct streams_config config = {0};
    struct showing showing = {0};
    int exit_code = cli_load(command, word_count, words, &config.api.target, &showing.stream);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    showing.lists = cli_need(json_object());
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set_new(showing.lists, shown[i]->key, json_array());
    exit_code = groups_conclude(&config.api, groups_visit_all(&config.api, fetch_shown, &showing));
    if (exit_code == EXIT_SUCCESS && config.api.json)
        json_print(json_incref(showing.lists));
    for (size_t i = 0; exit_code == EXIT_SUCCESS && !config.api.json && i < COUNT_OF(shown); i++) {
        fputs(i > 0 ? "\n" : "", stdout);
        listing_print_table(shown[i], json_object_get(showing.lists, shown[i]->key));
    }
    json_decref(showing.lists);
    return exit_code;
}

static int run_seek(const struct command *command, int word_count, char **words)
{
    struct streams_config config = {0};
    const char *stream = NULL;
    int exit_code = cli_load(command, word_count, words, &config.api.target, &stream);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    if (config.consumer_group[0] == '\0' || config.to[0] == '\0')
        return cli_fail(EXIT_USAGE, "seek needs --consumer-group NAME and --to first, end or an offset");
    /* Each group numbers its own partitions and offsets. */
    bool is_for_all = config.partition[0] == '\0' && (config.to[0] < '0' || config.to[0] > '9');
    struct api_request request = {"PUT",
                                  "offsets",
                                  {{"destination", stream},
                                   {"name", config.consumer_group},
                                   {"partition", config.partition},
                                   {"to", config.to}},
                                  .may_be_absent = is_for_all};
    return is_for_all ? groups_call_all(&config.api, &request) : api_call(&config.api, &request, NULL);
}

static const struct option_spec list_options[] = {
    {COMMAND_FLAG(streams_config, "match", match, option_text, "only those with this in their name")},
    JSON_OPTION,
    API_OPTIONS,
};

static const struct option_spec seek_options[] = {
    {COMMAND_FLAG(streams_config, "consumer-group", consumer_group, option_text, "whose offsets to set")},
    {COMMAND_FLAG(streams_config, "to", to, option_text, "first, end, or the next offset to consume")},
    {COMMAND_FLAG(streams_config, "partition", partition, option_text, "only in this one")},
    API_OPTIONS,
};

const struct command streams_command = {
    .name = "streams",
    .arguments = "",
    .summary = "list streams",
    .description = "Lists the streams on which the user has a right, each with its greatest lag.\n",
    .options = {list_options, COUNT_OF(list_options)},
    .run = run_streams,
};

const struct command show_command = {
    .name = "show",
    .arguments = "STREAM ",
    .summary = "show a stream's partitions and consumer groups",
    .description = "Shows a stream, its partitions, and each consumer group's lag and offsets.\n",
    .options = {list_options + 1, COUNT_OF(list_options) - 1, .max_arguments = 1},
    .run = run_show,
};

const struct command seek_command = {
    .name = "seek",
    .arguments = "STREAM --consumer-group NAME --to WHERE ",
    .summary = "set a consumer group's offsets",
    .description =
        "Sets where a consumer group goes on, and creates the group if need be. Stop its consumers\n"
        "first: native ones make this fail, and RocketMQ's would store their own offsets again.\n",
    .options = {seek_options, COUNT_OF(seek_options), .max_arguments = 1},
    .run = run_seek,
};
