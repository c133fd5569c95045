/* tandemq unsubscribe */
#include "client/cli/cli.h"
#include "client/library/consumer/options.h"

struct unsubscribe_config {
    struct target target;
    char durable[OPTION_TEXT_MAX];
    char client_id[OPTION_TEXT_MAX];
};

static int run_unsubscribe(const struct command *command, int word_count, char **words)
{
    struct unsubscribe_config config = {0};
    int exit_code = cli_load(command, word_count, words, &config.target, NULL);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    if (config.durable[0] == '\0')
        return cli_fail(EXIT_USAGE, "unsubscribe needs --durable NAME");
    if (durable_name_set(&(struct durable_name){0}, config.durable, config.client_id) != TQ_OK)
        return cli_fail(EXIT_USAGE, "%s", tq_last_error());
    tq_client *client = cli_connect(&config.target, 0, 0);
    if (client == NULL)
        return EXIT_FAILURE;
    tq_status status = tq_unsubscribe(client, config.durable, config.client_id);
    exit_code = EXIT_SUCCESS;
    if (status != TQ_OK)
        exit_code = cli_fail(status == TQ_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILURE, "%s", tq_last_error());
    tq_client_close(client);
    return exit_code;
}

static const struct option_spec unsubscribe_options[] = {
    {"durable", offsetof(struct unsubscribe_config, durable), &option_text, .help = "the subscription's name",
     .flag_only = true},
    {"client-id", offsetof(struct unsubscribe_config, client_id), &option_text,
     .help = "the JMS client id that the name belongs to", .flag_only = true},
    CLIENT_OPTIONS,
};

const struct command unsubscribe_command = {
    .name = "unsubscribe",
    .arguments = "--durable NAME ",
    .summary = "delete a durable subscription",
    .description =
        "Deletes a durable subscription that has no consumer, with the messages that wait in it.\n",
    .options = {unsubscribe_options, COUNT_OF(unsubscribe_options)},
    .run = run_unsubscribe,
};
