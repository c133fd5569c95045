/* What the subcommands of `tandemq` share. */
#pragma once

#include "common/address.h"
#include "common/options.h"
#include "common/text.h"
#include "proto/frame.h"

#include <stdlib.h>
#include <tandemq.h>

enum {
    EXIT_USAGE = 2,
    EXIT_UNKNOWN = 3, /* something may or may not have taken effect */
    CLI_GO_ON = -1,
    CLI_POLL_MS = 100, /* how often a command that waits looks whether it should stop */
};

/* Where the cluster is. It is the first member of each command's configuration. */
struct target {
    struct address_list nameservers;
    struct address_list brokers;
    char group[LABEL_MAX + 1];
    uint64_t timeout_ms;
    bool is_default; /* no address was given */
};

/* clang-format off */
#define TARGET_OPTIONS(timeout_preset, timeout_help)                                                       \
    {.name = "nameservers", .offset = offsetof(struct target, nameservers), .type = &option_addresses,     \
     .help = "the name servers (default 127.0.0.1)", .least = PORT_NAMESERVER},                            \
    {.name = "broker", .offset = offsetof(struct target, brokers), .type = &option_addresses,              \
     .help = "a lone broker, or a pair, as HOST[:PORT], in place of name servers", .least = PORT_NATIVE},  \
    {.name = "group", .offset = offsetof(struct target, group), .type = &option_label,                     \
     .help = "the group, if there are several"},                                                           \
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

/* Fills the configuration that `target` begins. Returns CLI_GO_ON, or an exit code once it has printed the
 * help or an error. Unless `destination` is NULL, it is replaced by the argument; if it points to NULL, an
 * argument is required. */
int cli_load(const struct command *command, int word_count, char **words, struct target *target,
             const char **destination);

/* Prints one escaped line on standard error. */
void cli_complain(const char *format, ...) PRINTF_LIKE(1, 2);
#define cli_fail(exit_code, ...) (cli_complain(__VA_ARGS__), (exit_code))

/* Prints escaped text on standard output; only the newline that is added at its end is a real one. */
void cli_say(const char *format, ...) PRINTF_LIKE(1, 2);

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
