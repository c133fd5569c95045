/* tandemq streams, show and seek */
#include "client/cli/manage/listing.h"

struct seek_config {
    struct invocation cli;
    char consumer_group[OPTION_TEXT_MAX];
    char partition[OPTION_TEXT_MAX];
    char to[OPTION_TEXT_MAX];
};

static const struct listing stream_listing = {{"streams", "streams", true},
                                              {{"STREAM", "destination"},
                                               {"PARTITIONS", "partitions"},
                                               {"MESSAGES", "messages"},
                                               {"BYTES", "bytes"},
                                               {"KEEP FOR", "keep_ms"},
                                               {"KEEP BYTES", "keep_bytes"},
                                               {"CONSUMER GROUPS", "consumer_groups"},
                                               {"LAG", "lag"}}};

static const struct listing partition_listing = {{"partitions", "partitions", false},
                                                 {{"PARTITION", "partition"},
                                                  {"FIRST", "first"},
                                                  {"NEXT", "next"},
                                                  {"BYTES", "bytes"},
                                                  {"OLDEST", "oldest_age_ms"}}};

static const struct listing consumer_group_listing = {
    {"offsets", "consumer_groups", true},
    {{"CONSUMER GROUP", "name"}, {"LAG", "lag"}, {"OFFSETS", "offsets"}}};

static const struct listing *const shown[] = {&stream_listing, &partition_listing, &consumer_group_listing};

static int fetch_shown(struct api *api, void *queries)
{
    int result = API_OK;
    for (size_t i = 0; result == API_OK && i < COUNT_OF(shown); i++)
        result = group_fetch(api, (struct api_query *)queries + i);
    return result;
}

static int run_show(void *arg)
{
    struct invocation *cli = arg;
    struct api_query queries[COUNT_OF(shown)];
    json_t *lists = json_object();
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        queries[i] = (struct api_query){shown[i]->list, {"destination", cli->arguments[0]}, json_array()};
        json_object_set_new(lists, shown[i]->list.key, queries[i].rows);
    }
    int exit_code = groups_conclude(&cli->api, groups_visit_all(&cli->api, fetch_shown, queries));
    if (exit_code == EXIT_SUCCESS && cli->json)
        cli_print_json(json_incref(lists));
    for (size_t i = 0; exit_code == EXIT_SUCCESS && !cli->json && i < COUNT_OF(shown); i++) {
        fputs(i > 0 ? "\n" : "", stdout);
        listing_print_table(shown[i], queries[i].rows);
    }
    json_decref(lists);
    return exit_code;
}

static int run_seek(void *arg)
{
    struct seek_config *config = arg;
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

static const struct option_spec list_options[] = {
    {MATCH_FLAG},
    JSON_OPTION,
    API_OPTIONS,
};

static const struct option_spec seek_options[] = {
    {COMMAND_FLAG(seek_config, "consumer-group", consumer_group, option_text, "whose offsets to set")},
    {COMMAND_FLAG(seek_config, "to", to, option_text, "first, end, or the next offset to consume")},
    {COMMAND_FLAG(seek_config, "partition", partition, option_text, "only in this one")},
    API_OPTIONS,
};

const struct command streams_command = {
    .name = "streams",
    .summary = "list streams",
    .description = "Lists the streams on which the user has a right, each with its greatest lag.\n",
    .options = {list_options, COUNT_OF(list_options)},
    .config = &(struct listing_config){.listing = &stream_listing},
    .run = listing_run,
};

const struct command show_command = {
    .name = "show",
    .arguments = "STREAM ",
    .summary = "show a stream's partitions and consumer groups",
    .description = "Shows a stream, its partitions, and each consumer group's lag and offsets.\n",
    .options = {list_options + 1, COUNT_OF(list_options) - 1, .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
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
    .destination = DESTINATION_REQUIRED,
    .config = &(struct seek_config){},
    .run = run_seek,
};
