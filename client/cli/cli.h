/* What the subcommands of `tandemq` share. */
#pragma once

#include "common/address.h"
#include "common/options.h"
#include "common/secret.h"
#include "common/text.h"
#include "common/tls.h"
#include "proto/frame.h"

#include <stdlib.h>
#include <tandemq.h>

enum {
    EXIT_USAGE = 2,
    EXIT_UNKNOWN = 3, /* something may or may not have taken effect */
    CLI_GO_ON = -1,
    CLI_POLL_MS = 100, /* how often a command that waits looks whether it should stop */
};

/* Where the cluster is, and who asks. It is the first member of each command's configuration. */
struct target {
    struct address_list nameservers;
    struct address_list brokers;
    char group[LABEL_MAX + 1];
    uint64_t timeout_ms;
    char user[OPTION_TEXT_MAX];
    char password_file[OPTION_TEXT_MAX];
    bool tls;
    char tls_ca[OPTION_TEXT_MAX];
    char tls_cert[OPTION_TEXT_MAX];
    char tls_key[OPTION_TEXT_MAX];
    /* cli_load sets the rest. */
    bool is_default; /* no address was given */
    char password[SECRET_SIZE_MAX + 1];
    struct ssl_ctx_st *trust;                    /* NULL without TLS */
    const char *arguments[OPTION_ARGUMENTS_MAX]; /* NULL behind the last */
};

/* clang-format off */
#define TARGET_OPTIONS(timeout_preset, timeout_help)                                                       \
    {.name = "nameservers", .offset = offsetof(struct target, nameservers), .type = &option_addresses,     \
     .help = "the name servers (default 127.0.0.1)", .least = PORT_NAMESERVER},                            \
    {.name = "broker", .offset = offsetof(struct target, brokers), .type = &option_addresses,              \
     .help = "a lone broker, or a pair, as HOST[:PORT], in place of name servers", .least = PORT_NATIVE},  \
    {.name = "group", .offset = offsetof(struct target, group), .type = &option_label,                     \
     .help = "the group, if there are several"},                                                           \
    {.name = "user", .offset = offsetof(struct target, user), .type = &option_text,                        \
     .help = "who logs in"},                                                                               \
    {.name = "password-file", .offset = offsetof(struct target, password_file), .type = &option_file,      \
     .help = "that user's password; or set TANDEMQ_PASSWORD"},                                             \
    {.name = "tls", .offset = offsetof(struct target, tls), .type = &option_switch,                        \
     .help = "speak TLS, trusting the system's authorities"},                                              \
    {.name = "tls-ca", .offset = offsetof(struct target, tls_ca), .type = &option_file,                    \
     .help = "speak TLS, trusting this authority"},                                                        \
    {.name = "tls-cert", .offset = offsetof(struct target, tls_cert), .type = &option_file,                \
     .help = "a client certificate, which logs in without --user"},                                        \
    {.name = "tls-key", .offset = offsetof(struct target, tls_key), .type = &option_file,                  \
     .help = "that certificate's key"},                                                                    \
    {.name = "timeout", .offset = offsetof(struct target, timeout_ms), .type = &option_duration,           \
     .preset = (timeout_preset), .help = (timeout_help), .least = 1, .most = INT64_MAX}
/* clang-format on */

#define CLIENT_OPTIONS TARGET_OPTIONS("60s", "give up after this long without service")

struct command {
    const char *name;
    const char *arguments; /* for the usage line */
    const char *summary;
    const char *description;
    struct option_table options;
    int (*run)(const struct command *command, int word_count, char **words); /* returns the exit code */
};

extern const struct command send_command, receive_command, browse_command, unsubscribe_command;
extern const struct command status_command, bench_command;
extern const struct command switchover_command, admit_command, adopt_command, force_master_command;
extern const struct command raise_format_command;
extern const struct command destinations_command, create_command, delete_command, purge_command;
extern const struct command move_command, replay_command, users_command, export_command, import_command;
extern const struct command connections_command, disconnect_command, consumers_command;
extern const struct command streams_command, show_command, seek_command, drain_command, retire_command;
extern const struct command backup_command, restore_command, verify_command, setup_command;

/* Fills the configuration that `target` begins. Returns CLI_GO_ON, or an exit code once it has printed the
 * help or an error. Unless `destination` is NULL, it is replaced by the argument; if it points to NULL, an
 * argument is required. */
int cli_load(const struct command *command, int word_count, char **words, struct target *target,
             const char **destination);

bool cli_has_flag(int word_count, char **words, const char *flag);

/* Prints one escaped line on standard error. */
void cli_complain(const char *format, ...) PRINTF_LIKE(1, 2);
#define cli_fail(exit_code, ...) (cli_complain(__VA_ARGS__), (exit_code))

/* Prints escaped text on standard output; only the newline that is added at its end is a real one. */
void cli_say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Which option may help with that error, as words to follow it; or none. */
const char *cli_hint(const char *error);

/* Asks on standard output, and reads standard input. */
bool cli_is_agreed(void);

/* Opens a client, or says why not and returns NULL. A `window` of 0 leaves the library's default. */
tq_client *cli_connect(const struct target *target, size_t window, size_t window_bytes);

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
