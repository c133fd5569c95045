#include "client/cli/cli.h"

#include "client/library/base/options.h"
#include "client/library/message/destination.h"

#include <signal.h>
#include <stdarg.h>

enum {
    LINE_SIZE = 2048,
    DEFAULT_NAMESERVER_WAIT_MS = 5000,
};

static atomic_bool stopping;

static void print_escaped(FILE *out, const char *prefix, const char *format, va_list arguments)
{
    char raw[LINE_SIZE];
    char escaped[2 * LINE_SIZE];
    vsnprintf(raw, sizeof raw, format, arguments);
    text_escape(escaped, sizeof escaped, raw);
    fprintf(out, "%s%s\n", prefix, escaped);
}

void cli_complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stderr, "tandemq: ", format, arguments);
    va_end(arguments);
}

void cli_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stderr, "tandemq: ", format, arguments);
    va_end(arguments);
    _Exit(EXIT_USAGE);
}

void cli_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stdout, "", format, arguments);
    va_end(arguments);
}

void cli_print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
}

int cli_fail_with_hint(const char *error)
{
    static const char *const hints[][2] = {
        {"speaks TLS, and this side does not", " (use --tls-ca)"},
        {"a password are needed", " (use --user and --password-file)"},
        {"certificate required", " (use --tls-cert and --tls-key)"},
        {"so one must be named", " (use --group)"},
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (strstr(error, hints[i][0]) != NULL)
            return cli_fail(EXIT_FAILURE, "%s%s", error, hints[i][1]);
    return cli_fail(EXIT_FAILURE, "%s", error);
}

bool cli_is_agreed(void)
{
    char answer[16] = "";
    fputs("Type yes to go on: ", stdout);
    fflush(stdout);
    if (fgets(answer, sizeof answer, stdin) == NULL)
        putchar('\n');
    answer[strcspn(answer, "\r\n")] = '\0';
    return strcmp(answer, "yes") == 0 || cli_fail(false, "nothing was done: answer yes, or pass --yes");
}

void *cli_need(void *memory)
{
    if (memory == NULL)
        exit(cli_fail(EXIT_FAILURE, "out of memory"));
    return memory;
}

static void print_help(const struct command *command)
{
    printf("Usage: tandemq %s %s[OPTIONS]\n\n%s\nOptions:\n", command->name,
           command->arguments != NULL ? command->arguments : "", command->description);
    options_print_help(&command->options, stdout);
    printf("\nVariables stand in for the options that say where the cluster is and who asks, such as\n"
           "TANDEMQ_NAMESERVERS, TANDEMQ_USER, TANDEMQ_PASSWORD_FILE and TANDEMQ_TLS_CA.\n");
}

static bool has_flag(int word_count, char **words, const char *flag)
{
    for (int i = 0; i < word_count; i++)
        if (strcspn(words[i], "=") == strlen(flag) && text_begins_with(words[i], flag))
            return true;
    return false;
}

/* A flag for one kind of address beats a variable for the other. */
static void choose_addresses(struct target *target, int word_count, char **words)
{
    if (target->nameservers.count > 0 && target->brokers.count > 0) {
        bool broker_flag = has_flag(word_count, words, "--broker");
        if (broker_flag == has_flag(word_count, words, "--nameservers"))
            cli_refuse("give either name servers or a broker, not both");
        (broker_flag ? &target->nameservers : &target->brokers)->count = 0;
    }
    target->is_default = target->nameservers.count + target->brokers.count == 0;
    if (target->is_default)
        target->nameservers = default_options.nameservers;
}

static void load_credentials(struct target *target, const char *password_file)
{
    const char *variable = getenv("TANDEMQ_PASSWORD");
    struct tls_files files = {target->tls_cert, target->tls_key, target->tls_ca};
    struct error err;
    bool has_user = target->user[0] != '\0';
    bool has_file = password_file[0] != '\0';
    bool uses_variable = has_user && !has_file && variable != NULL && variable[0] != '\0';
    if (has_user != (has_file || uses_variable))
        cli_refuse("--user goes together with --password-file or TANDEMQ_PASSWORD");
    if (uses_variable && strlen(variable) > SECRET_SIZE_MAX)
        cli_refuse("a password can have %d bytes", SECRET_SIZE_MAX);
    TEXT_COPY(target->password, uses_variable ? variable : "");
    target->tls |= files.certificate[0] != '\0' || files.key[0] != '\0' || files.authority[0] != '\0';
    if ((has_file && secret_read(target->password, password_file, &err) != 0) ||
        (target->tls && tls_context_for_dialing(&target->trust, &files, &err) != 0))
        cli_refuse("%s", err.text);
}

static void check_destination(const struct command *command, const char **argument)
{
    if (*argument == NULL && command->destination[0] == '\0')
        cli_refuse("%s needs a destination, such as queue:orders", command->name);
    *argument = *argument != NULL ? *argument : command->destination;
    if (destination_parse(&(struct destination){0}, *argument) != TQ_OK)
        cli_refuse("%s", tq_last_error());
}

static void on_failure(void *arg, unsigned status, const char *text)
{
    (void)arg;
    (void)status;
    cli_fail_with_hint(text);
}

int cli_run(const struct command *command, int word_count, char **words)
{
    static struct invocation bare;
    struct invocation *cli = command->config != NULL ? command->config : &bare;
    struct target *target = &cli->api.target;
    struct option_result result;
    struct error err;
    if (options_load(&command->options, word_count, words, cli, &result, &err) != 0)
        cli_refuse("%s", err.text);
    if (result.help)
        print_help(command);
    if (result.version)
        printf("tandemq %s\n", tq_version());
    if (result.help || result.version)
        return EXIT_SUCCESS;
    memcpy(cli->arguments, result.arguments, sizeof cli->arguments);
    target->on_failure = on_failure;
    target->stopping = &stopping;
    if (command->destination != NULL)
        check_destination(command, cli->arguments);
    choose_addresses(target, word_count, words);
    load_credentials(target, cli->password_file);
    return command->run(cli);
}

/* Someone who named no address has most likely forgotten to, and should not wait a minute to learn that. */
static bool is_default_there(const struct target *target)
{
    struct view view;
    struct error err;
    int rc =
        view_take(&view, target, MINIMUM(target->timeout_ms, (uint64_t)DEFAULT_NAMESERVER_WAIT_MS), &err);
    view_free(&view);
    if (rc != 0)
        cli_complain("%s", err.text);
    return rc == 0;
}

tq_client *cli_connect(const struct target *target, size_t window)
{
    struct tq_options options = {.nameservers = target->nameservers,
                                 .brokers = target->brokers,
                                 .timeout_ms = target->timeout_ms,
                                 .window = window > 0 ? window : default_options.window,
                                 .window_bytes = window > 0 ? SIZE_MAX : default_options.window_bytes,
                                 .uses_tls = target->tls};
    tq_client *client = NULL;
    if (target->is_default && !is_default_there(target))
        return NULL;
    TEXT_COPY(options.group, target->group);
    TEXT_COPY(options.tls_ca, target->tls_ca);
    TEXT_COPY(options.tls_cert, target->tls_cert);
    TEXT_COPY(options.tls_key, target->tls_key);
    if ((target->user[0] != '\0' &&
         tq_options_set_credentials(&options, target->user, target->password) != TQ_OK) ||
        tq_client_open(&options, &client) != TQ_OK)
        cli_fail_with_hint(tq_last_error());
    explicit_bzero(options.password, sizeof options.password);
    return client;
}

tq_consumer_options *cli_consumer_options(size_t prefetch)
{
    tq_consumer_options *options = NULL;
    tq_consumer_options_new(&options);
    tq_status status = tq_consumer_options_set_prefetch(cli_need(options), prefetch);
    ASSERT(status == TQ_OK);
    return options;
}

tq_consumer *cli_subscribe(tq_client *client, const char *destination, const tq_consumer_options *options)
{
    tq_consumer *consumer = NULL;
    if (tq_consumer_open(client, destination, options, &consumer) != TQ_OK)
        cli_complain("cannot subscribe to %s: %s", destination, tq_last_error());
    return consumer;
}

static void on_signal(int number)
{
    (void)number;
    stopping = true;
}

void cli_catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool cli_is_stopping(void)
{
    return stopping;
}
