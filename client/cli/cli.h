/* What the subcommands of `tandemq` share. */
#pragma once

#include "client/cluster/api.h"

#include <stdlib.h>
#include <tandemq.h>

enum {
    EXIT_USAGE = 2,
    EXIT_UNKNOWN = API_UNKNOWN, /* something may or may not have taken effect */
    CLI_POLL_MS = 100,          /* how often a command that waits looks whether it should stop */
};

/* What every command is given. It is the first member of each command's configuration. */
struct invocation {
    struct api api;
    char password_file[OPTION_TEXT_MAX];
    bool json;
    const char *arguments[OPTION_ARGUMENTS_MAX]; /* NULL behind the last */
};

/* An option that says where the cluster is or who asks, for which a variable may stand in. */
#define TARGET_OPTION(name, field, type, text) \
    name, offsetof(struct invocation, field), &(type), .help = (text)
/* Any other option. */
#define COMMAND_FLAG(config, name, field, type, text) \
    name, offsetof(struct config, field), &(type), .help = (text), .flag_only = true

/* clang-format off */
#define TARGET_OPTIONS(timeout_preset, timeout_help) \
    {TARGET_OPTION("nameservers", api.target.nameservers, option_addresses, \
                   "the name servers (default 127.0.0.1)"), .least = PORT_NAMESERVER}, \
    {TARGET_OPTION("broker", api.target.brokers, option_addresses, \
                   "a lone broker, or a pair, as HOST[:PORT], in place of name servers"), .least = PORT_NATIVE}, \
    {TARGET_OPTION("group", api.target.group, option_label, "the group, if there are several")}, \
    {TARGET_OPTION("user", api.target.user, option_text, "who logs in")}, \
    {TARGET_OPTION("password-file", password_file, option_file, "that user's password; or set TANDEMQ_PASSWORD")}, \
    {TARGET_OPTION("tls", api.target.tls, option_switch, "speak TLS, trusting the system's authorities")}, \
    {TARGET_OPTION("tls-ca", api.target.tls_ca, option_file, "speak TLS, trusting this authority")}, \
    {TARGET_OPTION("tls-cert", api.target.tls_cert, option_file, \
                   "a client certificate, which logs in without --user")}, \
    {TARGET_OPTION("tls-key", api.target.tls_key, option_file, "that certificate's key")}, \
    {TARGET_OPTION("timeout", api.target.timeout_ms, option_duration, timeout_help), \
     .preset = (timeout_preset), .least = 1, .most = INT64_MAX}

#define CLIENT_OPTIONS TARGET_OPTIONS("60s", "give up after this long without service")
#define API_OPTIONS \
    TARGET_OPTIONS("10s", "give up after this long without a master"), \
    {TARGET_OPTION("http-port", api.target.http_port, option_port, "with --broker: the port of its API"), \
     .preset = "8161"}
#define JSON_FLAG(text) {COMMAND_FLAG(invocation, "json", json, option_switch, text)}
#define JSON_OPTION JSON_FLAG("print the answer as JSON")
/* clang-format on */

#define DESTINATION_REQUIRED ""

struct command {
    const char *name;
    const char *arguments; /* optional: for the usage line */
    const char *summary;
    const char *description;
    struct option_table options;
    const char *destination;  /* if its first argument is one: the default, or DESTINATION_REQUIRED */
    void *config;             /* with its defaults, for the options to fill; NULL: a bare invocation */
    int (*run)(void *config); /* returns the exit code */
    /* In place of that, for a command that must see its words first. */
    int (*run_words)(const struct command *command, int word_count, char **words);
};

extern const struct command send_command, receive_command, browse_command, unsubscribe_command;
extern const struct command status_command, bench_command;
extern const struct command switchover_command, admit_command, adopt_command, force_master_command;
extern const struct command raise_format_command;
extern const struct command destinations_command, create_command, delete_command, purge_command;
extern const struct command move_command, replay_command, users_command, export_command, import_command;
extern const struct command connections_command, disconnect_command, consumers_command;
extern const struct command streams_command, show_command, seek_command, drain_command, retire_command;
extern const struct command backup_command;

/* Fills the command's configuration and runs it, or prints the help. Returns the exit code. */
int cli_run(const struct command *command, int word_count, char **words);

/* Prints one escaped line on standard error. */
void cli_complain(const char *format, ...) PRINTF_LIKE(1, 2);
#define cli_fail(exit_code, ...) (cli_complain(__VA_ARGS__), (exit_code))

/* The same for a wrong command line, before anything is done. It exits with EXIT_USAGE. */
_Noreturn void cli_refuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints escaped text on standard output; only the newline that is added at its end is a real one. */
void cli_say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints one line on standard output, and takes the reference. */
void cli_print_json(json_t *value);

/* In status.c. Prints a warning, indented for a list of brokers, for each name server that misses this one.
 */
void status_print_misses(const struct view *view, const Cluster__Broker *broker);

/* As cli_fail with EXIT_FAILURE, adding which option may help. */
int cli_fail_with_hint(const char *error);

/* Asks on standard output, and reads standard input. If the answer is no, it says that nothing was done. */
bool cli_is_agreed(void);

/* Opens a client, or says why not and returns NULL. A `window` bounds its sends by their number alone, and 0
 * leaves the library's defaults. */
tq_client *cli_connect(const struct target *target, size_t window);

/* Options that the caller frees, with a prefetch from 1 to PREFETCH_MAX. */
tq_consumer_options *cli_consumer_options(size_t prefetch);

/* Opens a consumer, or says why not and returns NULL. */
tq_consumer *cli_subscribe(tq_client *client, const char *destination, const tq_consumer_options *options);

/* From now on the first SIGINT or SIGTERM interrupts system calls and sets what cli_is_stopping returns.
 * A second one kills. */
void cli_catch_signals(void);
bool cli_is_stopping(void);

/* Returns `memory`; if that is NULL, says so and exits. */
void *cli_need(void *memory);
