#include "common/program.h"

#include "common/text.h"

#include <stdlib.h>

int program_need_credential(const struct program_options *options, bool is_given, const char *option,
                            struct error *err)
{
    if (is_given || options->insecure || address_is_loopback(options->host))
        return 0;
    return error_set(err, ERR_INVALID,
                     "--host %s is not a loopback address, so it needs %s; or pass --insecure if all who can "
                     "reach it are trusted",
                     options->host, option);
}

int program_load_tls(const struct program_options *options, struct ssl_ctx_st **accepting,
                     struct ssl_ctx_st **dialing, struct error *err)
{
    struct tls_files files = {options->tls_cert, options->tls_key, options->tls_client_ca};
    *accepting = *dialing = NULL;
    int rc = options->tls_cert[0] != '\0' ? tls_context_for_accepting(accepting, &files, err) : 0;
    files.authority = options->tls_ca;
    if (rc == 0 && options->tls_ca[0] != '\0')
        rc = tls_context_for_dialing(dialing, &files, err);
    const char *name = *dialing != NULL ? options->tls_name : NULL;
    if (rc == 0 && *accepting != NULL && tls_context_check_own(*accepting, name, *dialing, err) != 0)
        rc = error_wrap(err, ERR_INVALID, "the certificate %s", options->tls_cert);
    if (rc != 0) {
        tls_context_free(*accepting);
        tls_context_free(*dialing);
        *accepting = *dialing = NULL;
    }
    return rc;
}

static int check_tls(const struct program_options *options, struct error *err)
{
    struct ssl_ctx_st *accepting;
    struct ssl_ctx_st *dialing;
    bool has_certificate = options->tls_cert[0] != '\0';
    bool wants_certificates = options->tls_client_ca[0] != '\0';
    if (has_certificate != (options->tls_key[0] != '\0'))
        return error_set(err, ERR_INVALID, "--tls-cert and --tls-key must be given together");
    if (!has_certificate && (wants_certificates || options->tls_optional))
        return error_set(err, ERR_INVALID, "--tls-client-ca and --tls-optional need --tls-cert");
    if (wants_certificates && options->tls_optional)
        return error_set(err, ERR_INVALID, "with --tls-optional anybody could get round --tls-client-ca");
    int rc = program_load_tls(options, &accepting, &dialing, err);
    tls_context_free(accepting);
    tls_context_free(dialing);
    return rc;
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

int program_load(const struct program *program, int word_count, char **words, void *config,
                 struct option_result *result, struct error *err)
{
    int rc = options_load(&program->options, word_count, words, config, result, err);
    if (rc != 0 || result->help || result->version)
        return rc;
    struct program_options *common = config;
    if (common->data[0] == '\0')
        return error_set(err, ERR_INVALID, "--data is required: it names the data folder");
    if (common->secret_file[0] != '\0' &&
        (rc = cluster_secrets_read(&common->secrets, common->secret_file, err)) != 0)
        return error_wrap(err, rc, "--secret-file");
    if (program->complete != NULL)
        rc = program->complete(config, err);
    return rc != 0 ? rc : check_tls(config, err);
}

void program_configure(const struct program *program, int argc, char **argv, void *config)
{
    struct program_options *common = config;
    struct option_result result;
    struct error err;
    int rc = program_load(program, argc - 1, argv + 1, config, &result, &err);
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
    if (rc != 0)
        exit(program_fail(program, &err, EXIT_USAGE));
    if (common->print_config)
        print_config(program, config);
    else if (common->check_config)
        puts("the configuration is valid");
    if (common->print_config || common->check_config)
        exit(EXIT_SUCCESS);
}
