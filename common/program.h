/* How a server reads its command line, so that all of them do it alike. */
#pragma once

#include "common/address.h"
#include "common/options.h"

enum {
    EXIT_USAGE = 2
};

/* The options that every server has. It is the first member of the server's configuration. */
struct program_options {
    char host[HOST_MAX + 1];
    char data[OPTION_TEXT_MAX];
    bool insecure;
    bool log_json;
    bool print_config;
    bool check_config;
};

#define PROGRAM_OPTION(name, field, type, preset, help) \
    name, offsetof(struct program_options, field), &(type), preset, help

/* clang-format off */
#define PROGRAM_OPTION_SPECS \
    {PROGRAM_OPTION("host", host, option_host, "127.0.0.1", "address of every listener"), 0, 0, false}, \
    {PROGRAM_OPTION("data", data, option_text, NULL, "data folder, created if need be; required"), 0, 0, false}, \
    {PROGRAM_OPTION("insecure", insecure, option_switch, "false", \
                    "listen off loopback, although nobody is authenticated"), 0, 0, false}, \
    {PROGRAM_OPTION("log-json", log_json, option_switch, "false", \
                    "log one JSON object a line, with time, level and message"), 0, 0, false}, \
    {PROGRAM_OPTION("print-config", print_config, option_switch, "false", \
                    "print the effective configuration and exit"), 0, 0, true}, \
    {PROGRAM_OPTION("check-config", check_config, option_switch, "false", \
                    "check the configuration and exit"), 0, 0, true}
/* clang-format on */

struct program {
    const char *name;
    const char *usage;
    struct option_table options;
    /* Optional: checks what no single option can, and fills in what follows from others. */
    int (*complete)(void *config, struct error *err);
    /* Optional: prints the config file's sections. */
    void (*print_sections)(const void *config, FILE *out);
};

/* Fills `config` and returns, or exits: after --help, --version, --print-config or --check-config, and with
 * one line and EXIT_USAGE for a bad option. */
void program_configure(const struct program *program, int argc, char **argv, void *config);

/* The effective configuration, as one line for the log. */
void program_describe(const struct program *program, const void *config, char *out, size_t capacity);

/* Prints "name: text" to standard error, escaped, and returns `status`. */
int program_fail(const struct program *program, const struct error *err, int status);
