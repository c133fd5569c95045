#include "common/program.h"

#include "common/text.h"

#include <stdlib.h>
#include <string.h>

#define OPTION_LINE_MAX (OPTION_TEXT_MAX + 80)

static int check_common(const struct program_options *options, struct error *err)
{
    if (options->data[0] == '\0')
        return error_set(err, ERR_INVALID, "--data is required: it names the data folder");
    if (!address_is_loopback(options->host) && !options->insecure)
        return error_set(err, ERR_INVALID,
                         "--host %s is not a loopback address, and connections are neither authenticated nor "
                         "encrypted; pass --insecure if the network is trusted",
                         options->host);
    return 0;
}

static void print_config(const struct program *program, const void *config)
{
    char line[OPTION_LINE_MAX];
    for (size_t i = 0; i < program->options.count; i++)
        if (options_format(&program->options.specs[i], config, line, sizeof line))
            puts(line);
    if (program->print_sections != NULL)
        program->print_sections(config, stdout);
}

int program_fail(const struct program *program, const struct error *err, int status)
{
    char text[2 * ERROR_TEXT_MAX];
    text_escape(text, sizeof text, err->text);
    fprintf(stderr, "%s: %s\n", program->name, text);
    return status;
}

void program_configure(const struct program *program, int argc, char **argv, void *config)
{
    const struct program_options *common = config;
    struct option_result result;
    struct error err;
    int rc = options_load(&program->options, argc - 1, argv + 1, config, &result, &err);
    if (result.help) {
        printf("%s\n\nOptions, each also a TANDEMQ_* variable and a key of the config file:\n",
               program->usage);
        options_print_help(&program->options, stdout);
        exit(EXIT_SUCCESS);
    }
    if (result.version) {
        printf("%s %s\n", program->name, TANDEMQ_VERSION);
        exit(EXIT_SUCCESS);
    }
    if (rc == 0)
        rc = check_common(common, &err);
    if (rc == 0 && program->complete != NULL)
        rc = program->complete(config, &err);
    if (rc != 0)
        exit(program_fail(program, &err, EXIT_USAGE));
    if (common->print_config)
        print_config(program, config);
    else if (common->check_config)
        puts("the configuration is valid");
    if (common->print_config || common->check_config)
        exit(EXIT_SUCCESS);
}

void program_describe(const struct program *program, const void *config, char *out, size_t capacity)
{
    char line[OPTION_LINE_MAX];
    snprintf(out, capacity, "%s %s", program->name, TANDEMQ_VERSION);
    for (size_t i = 0; i < program->options.count; i++) {
        size_t used = strlen(out);
        if (options_format(&program->options.specs[i], config, line, sizeof line))
            snprintf(out + used, capacity - used, "%s %s", i == 0 ? ":" : ";", line);
    }
}
