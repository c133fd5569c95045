/* tandemq unsubscribe */
#include "client/cli/cli.h"
#include "client/library/consumer/options.h"

struct unsubscribe_config {
    struct invocation cli;
    char durable[OPTION_TEXT_MAX];
    char client_id[OPTION_TEXT_MAX];
};

static int run_unsubscribe(void *arg)
{
    const struct unsubscribe_config *config = arg;
    if (config->durable[0] == '\0')
        return cli_fail(EXIT_USAGE, "unsubscribe needs --durable NAME");
    if (durable_name_set(&(struct durable_name){0}, config->durable, config->client_id) != TQ_OK)
        return cli_fail(EXIT_USAGE, "%s", tq_last_error());
    tq_client *client = cli_connect(&config->cli.api.target, 0, 0);
    if (client == NULL)
        return EXIT_FAILURE;
    tq_status status = tq_unsubscribe(client, config->durable, config->client_id);
    int exit_code = EXIT_SUCCESS;
    if (status != TQ_OK)
        exit_code = cli_fail(status == TQ_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILURE, "%s", tq_last_error());
    tq_client_close(client);
    return exit_code;
}

static const struct option_spec unsubscribe_options[] = {
    {COMMAND_FLAG(unsubscribe_config, "durable", durable, option_text, "the subscription's name")},
    {COMMAND_FLAG(unsubscribe_config, "client-id", client_id, option_text,
                  "the JMS client id that the name belongs to")},
    CLIENT_OPTIONS,
};

const struct command unsubscribe_command = {
    .name = "unsubscribe",
    .arguments = "--durable NAME ",
    .summary = "delete a durable subscription",
    .description =
        "Deletes a durable subscription that has no consumer, with the messages that wait in it.\n",
    .options = {unsubscribe_options, COUNT_OF(unsubscribe_options)},
    .config = &(struct unsubscribe_config){},
    .run = run_unsubscribe,
};
