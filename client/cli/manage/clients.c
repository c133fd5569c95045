/* tandemq connections, disconnect and consumers */
#include "client/cli/manage/listing.h"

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

static int run_disconnect(void *arg)
{
    struct invocation *cli = arg;
    struct api_request request = {"DELETE", "connections", .parameters = {{"id", cli->arguments[0]}}};
    if (cli->arguments[0] == NULL)
        cli_refuse("disconnect needs an id, as `tandemq connections` shows it");
    return api_call(&cli->api, &request, NULL);
}

static const struct option_spec list_options[] = {JSON_OPTION, API_OPTIONS};

const struct command connections_command = {
    .name = "connections",
    .summary = "list the master's client connections",
    .description = "Lists the master's client connections, oldest first.\n",
    .options = {list_options, COUNT_OF(list_options)},
    .config = &(struct listing_config){.listing = &connection_listing},
    .run = listing_run,
};

const struct command consumers_command = {
    .name = "consumers",
    .summary = "list consumers, slowest first",
    .description = "Lists consumers, the one with the oldest unacknowledged message first.\n",
    .options = {list_options, COUNT_OF(list_options)},
    .config = &(struct listing_config){.listing = &consumer_listing},
    .run = listing_run,
};

const struct command disconnect_command = {
    .name = "disconnect",
    .arguments = "ID ",
    .summary = "close a client's connection",
    .description = "Closes a client's connection. What it has not acknowledged is delivered again.\n",
    .options = {list_options + 1, COUNT_OF(list_options) - 1, .max_arguments = 1},
    .run = run_disconnect,
};
