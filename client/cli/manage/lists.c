/* tandemq destinations, streams, show, connections and consumers, and disconnect, which takes an id from a
 * list. */
#include "client/cli/manage/listing.h"

static const struct listing destination_listing = {{"destinations", "destinations", true},
                                                   {{"DESTINATION", "destination"},
                                                    {"VHOST", "vhost"},
                                                    {"SUBSCRIPTION", "subscription"},
                                                    {"WAITING", "waiting"},
                                                    {"UNACKNOWLEDGED", "unacknowledged"},
                                                    {"BYTES", "bytes"},
                                                    {"CONSUMERS", "consumers"},
                                                    {"OLDEST", "oldest_age_ms"}}};

static const struct listing connection_listing = {{"connections", "connections", true},
                                                  {{"ID", "id"},
                                                   {"PROTOCOL", "protocol"},
                                                   {"FROM", "peer"},
                                                   {"USER", "user"},
                                                   {"TLS", "tls"},
                                                   {"AGE", "age_ms"},
                                                   {"BYTES IN", "bytes_in"},
                                                   {"BYTES OUT", "bytes_out"}}};

static const struct listing consumer_listing = {{"consumers", "consumers", true},
                                                {{"DESTINATION", "destination"},
                                                 {"CONSUMER", "peer"},
                                                 {"UNACKNOWLEDGED", "unacknowledged"},
                                                 {"OLDEST", "oldest_age_ms"},
                                                 {"WAITING", "waiting"}}};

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

static int run_disconnect(void *arg)
{
    struct invocation *cli = arg;
    struct api_request request = {"DELETE", "connections", .parameters = {{"id", cli->arguments[0]}}};
    if (cli->arguments[0] == NULL)
        cli_refuse("disconnect needs an id, as `tandemq connections` shows it");
    return api_call(&cli->api, &request, NULL);
}

/* Each command takes this table from one of its rows on. */
enum {
    FROM_JSON = 1,
    FROM_TARGET,
};

static const struct option_spec options[] = {
    {COMMAND_FLAG(listing_config, "match", match, option_text, "only those with this in their name")},
    [FROM_JSON] = JSON_OPTION,
    [FROM_TARGET] = API_OPTIONS,
};

const struct command destinations_command = {
    .name = "destinations",
    .summary = "list queues, topics and subscriptions",
    .description = "Lists the queues, topics and subscriptions on which the user has a right.\n",
    .options = {options, COUNT_OF(options)},
    .config = &(struct listing_config){.listing = &destination_listing},
    .run = listing_run,
};

const struct command streams_command = {
    .name = "streams",
    .summary = "list streams",
    .description = "Lists the streams on which the user has a right, each with its greatest lag.\n",
    .options = {options, COUNT_OF(options)},
    .config = &(struct listing_config){.listing = &stream_listing},
    .run = listing_run,
};

const struct command show_command = {
    .name = "show",
    .arguments = "STREAM ",
    .summary = "show a stream's partitions and consumer groups",
    .description = "Shows a stream, its partitions, and each consumer group's lag and offsets.\n",
    .options = {options + FROM_JSON, COUNT_OF(options) - FROM_JSON, .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .run = run_show,
};

const struct command connections_command = {
    .name = "connections",
    .summary = "list the master's client connections",
    .description = "Lists the master's client connections, oldest first.\n",
    .options = {options + FROM_JSON, COUNT_OF(options) - FROM_JSON},
    .config = &(struct listing_config){.listing = &connection_listing},
    .run = listing_run,
};

const struct command consumers_command = {
    .name = "consumers",
    .summary = "list consumers, slowest first",
    .description = "Lists consumers, the one with the oldest unacknowledged message first.\n",
    .options = {options + FROM_JSON, COUNT_OF(options) - FROM_JSON},
    .config = &(struct listing_config){.listing = &consumer_listing},
    .run = listing_run,
};

const struct command disconnect_command = {
    .name = "disconnect",
    .arguments = "ID ",
    .summary = "close a client's connection",
    .description = "Closes a client's connection. What it has not acknowledged is delivered again.\n",
    .options = {options + FROM_TARGET, COUNT_OF(options) - FROM_TARGET, .max_arguments = 1},
    .run = run_disconnect,
};
