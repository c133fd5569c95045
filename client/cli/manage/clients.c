/* tandemq connections, disconnect and consumers */
#include "client/cli/manage/listing.h"

static int list(const struct command *command, int word_count, char **words, const struct listing *listing)
{
    struct api api = {0};
    int exit_code = cli_load(command, word_count, words, &api.target, NULL);
    return exit_code != CLI_GO_ON ? exit_code : listing_print(&api, listing, NULL);
}

static int run_connections(const struct command *command, int word_count, char **words)
{
    static const struct listing listing = {"connections",
                                           true,
                                           {{"ID", "id"},
                                            {"PROTOCOL", "protocol"},
                                            {"FROM", "peer"},
                                            {"USER", "user"},
                                            {"TLS", "tls"},
                                            {"AGE", "age_ms"},
                                            {"BYTES IN", "bytes_in"},
                                            {"BYTES OUT", "bytes_out"}},
                                           NULL};
    return list(command, word_count, words, &listing);
}

static int run_consumers(const struct command *command, int word_count, char **words)
{
    static const struct listing listing = {"consumers",
                                           true,
                                           {{"DESTINATION", "destination"},
                                            {"CONSUMER", "peer"},
                                            {"UNACKNOWLEDGED", "unacknowledged"},
                                            {"OLDEST", "oldest_age_ms"},
                                            {"WAITING", "waiting"}},
                                           NULL};
    return list(command, word_count, words, &listing);
}

static int run_disconnect(const struct command *command, int word_count, char **words)
{
    struct api api = {0};
    int exit_code = cli_load(command, word_count, words, &api.target, NULL);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    if (api.target.arguments[0] == NULL)
        return cli_fail(EXIT_USAGE, "disconnect needs an id, as `tandemq connections` shows it");
    return api_call(
        &api, &(struct api_request){"DELETE", "connections", .parameters = {{"id", api.target.arguments[0]}}},
        NULL);
}

static const struct option_spec list_options[] = {JSON_OPTION, API_OPTIONS};

const struct command connections_command = {
    .name = "connections",
    .arguments = "",
    .summary = "list the master's client connections",
    .description = "Lists the master's client connections, oldest first.\n",
    .options = {list_options, COUNT_OF(list_options)},
    .run = run_connections,
};

const struct command consumers_command = {
    .name = "consumers",
    .arguments = "",
    .summary = "list consumers, slowest first",
    .description = "Lists consumers, the one with the oldest unacknowledged message first.\n",
    .options = {list_options, COUNT_OF(list_options)},
    .run = run_consumers,
};

const struct command disconnect_command = {
    .name = "disconnect",
    .arguments = "ID ",
    .summary = "close a client's connection",
    .description = "Closes a client's connection. What it has not acknowledged is delivered again.\n",
    .options = {list_options + 1, COUNT_OF(list_options) - 1, .max_arguments = 1},
    .run = run_disconnect,
};
