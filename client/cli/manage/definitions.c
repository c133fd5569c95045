/* tandemq export and import */
#include "client/cli/cli.h"

#include <errno.h>
#include <inttypes.h>

#define DOCUMENT_SIZE_MAX (32 * MIB)

struct import_config {
    struct invocation cli;
    char vhost[OPTION_TEXT_MAX];
};

static int run_export(void *arg)
{
    struct invocation *cli = arg;
    return api_call(&cli->api, &(struct api_request){"GET", "definitions", .sink = stdout}, NULL);
}

static int read_document(const char *path, uint8_t *space, size_t *size)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    *size = file != NULL ? fread(space, 1, DOCUMENT_SIZE_MAX + 1, file) : 0;
    int exit_code = EXIT_SUCCESS;
    if (file == NULL || ferror(file))
        exit_code = cli_fail(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
    else if (*size > DOCUMENT_SIZE_MAX)
        exit_code = cli_fail(EXIT_FAILURE, "%s is over %d MiB; import it in parts", path,
                             (int)(DOCUMENT_SIZE_MAX / MIB));
    if (file != NULL && file != stdin)
        fclose(file);
    return exit_code;
}

static void print_summary(const json_t *answer)
{
    json_t *counts = json_object_get(answer, "imported");
    const json_t *skipped = json_object_get(answer, "skipped");
    for (void *at = json_object_iter(counts); at != NULL; at = json_object_iter_next(counts, at))
        cli_say("%s: %" PRIu64, json_object_iter_key(at), json_count_at(counts, json_object_iter_key(at)));
    for (size_t i = 0; i < json_array_size(skipped); i++)
        if (json_is_string(json_array_get(skipped, i)))
            cli_say("NOT imported: %s", json_string_value(json_array_get(skipped, i)));
}

static void print_unsupported(const json_t *answer)
{
    const json_t *names = json_object_get(answer, "unsupported");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_is_string(json_array_get(names, i)))
            cli_complain("cannot import %s", json_string_value(json_array_get(names, i)));
}

static int run_import(void *arg)
{
    struct import_config *config = arg;
    json_t *answer = NULL;
    size_t size = 0;
    if (config->cli.arguments[0] == NULL)
        cli_refuse("import needs a file, or - for standard input");
    uint8_t *document = cli_need(malloc(DOCUMENT_SIZE_MAX + 1));
    int exit_code = read_document(config->cli.arguments[0], document, &size);
    struct api_request request = {
        "POST", "definitions", {{"vhost", config->vhost}}, {document, size}, .on_refusal = print_unsupported};
    if (exit_code == EXIT_SUCCESS)
        exit_code = api_call(&config->cli.api, &request, &answer);
    if (exit_code == EXIT_SUCCESS && config->cli.json)
        cli_print_json(json_incref(answer));
    else if (exit_code == EXIT_SUCCESS)
        print_summary(answer);
    json_decref(answer);
    free(document);
    return exit_code;
}

static const struct option_spec export_options[] = {API_OPTIONS};

static const struct option_spec import_options[] = {
    {COMMAND_FLAG(import_config, "vhost", vhost, option_text,
                  "the virtual host for an export of one virtual host")},
    JSON_OPTION,
    API_OPTIONS,
};

const struct command export_command = {
    .name = "export",
    .summary = "print the definitions: users, queues, bindings and so on",
    .description =
        "Prints users, queues, topics, streams, exchanges, bindings and durable subscriptions as JSON,\n"
        "without messages.\n"
        "It holds the hashes of passwords, so keep it private.\n",
    .options = {export_options, COUNT_OF(export_options)},
    .run = run_export,
};

const struct command import_command = {
    .name = "import",
    .arguments = "FILE ",
    .summary = "add the definitions of an export, also of RabbitMQ's",
    .description =
        "Adds what an export of TandemQ or of RabbitMQ defines. It deletes nothing, and replaces "
        "only users.\n"
        "It imports nothing if it cannot carry a setting that decides where messages go, and names each.\n",
    .options = {import_options, COUNT_OF(import_options), .max_arguments = 1},
    .config = &(struct import_config){},
    .run = run_import,
};
