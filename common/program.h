/* How a server reads its command line, so that all of them do it alike. */
#pragma once

#include "common/address.h"
#include "common/options.h"
#include "common/secret.h"
#include "common/tls.h"

enum {
    EXIT_USAGE = 2
};

/* The options that every server has. It is the first member of the server's configuration. */
struct program_options {
    char host[HOST_MAX + 1];
    char data[OPTION_TEXT_MAX];
    char secret_file[OPTION_TEXT_MAX];
    struct cluster_secrets secrets; /* from that file */
    char tls_cert[OPTION_TEXT_MAX];
    char tls_key[OPTION_TEXT_MAX];
    char tls_client_ca[OPTION_TEXT_MAX];
    char tls_ca[OPTION_TEXT_MAX]; /* an option only of servers that call others */
    const char *tls_name;         /* optional: by which such servers call this one */
    bool tls_optional;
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
    {PROGRAM_OPTION("data", data, option_folder, NULL, "data folder, created if need be; required"), 0, 0, false}, \
    {PROGRAM_OPTION("secret-file", secret_file, option_file, NULL, \
                    "the cluster secret, which brokers and name servers prove to each other"), 0, 0, false}, \
    {PROGRAM_OPTION("tls-cert", tls_cert, option_file, NULL, \
                    "certificate and chain; with it every port speaks TLS. SIGHUP reads it again"), 0, 0, false}, \
    {PROGRAM_OPTION("tls-key", tls_key, option_file, NULL, "that certificate's key"), 0, 0, false}, \
    {PROGRAM_OPTION("tls-client-ca", tls_client_ca, option_file, NULL, \
                    "every connection needs a certificate from this authority"), 0, 0, false}, \
    {PROGRAM_OPTION("tls-optional", tls_optional, option_switch, "false", \
                    "accept plain connections too, while clients move to TLS"), 0, 0, false}, \
    {PROGRAM_OPTION("insecure", insecure, option_switch, "false", \
                    "listen off loopback without credentials"), 0, 0, false}, \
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

/* As options_load, and then checks and completes the configuration. */
int program_load(const struct program *program, int word_count, char **words, void *config,
                 struct option_result *result, struct error *err);

/* Fills `config` and returns, or exits: after --help, --version, --print-config or --check-config, and with
 * one line and EXIT_USAGE for a bad option. */
void program_configure(const struct program *program, int argc, char **argv, void *config);

/* For `complete`: refuses to listen off loopback unless the credential that `option` names is given. */
int program_need_credential(const struct program_options *options, bool is_given, const char *option,
                            struct error *err);

/* Reads the TLS files. A context that the options do not call for is NULL, as both are after an error. */
int program_load_tls(const struct program_options *options, struct ssl_ctx_st **accepting,
                     struct ssl_ctx_st **dialing, struct error *err);

/* Prints "name: text" to standard error, escaped, and returns `status`. */
int program_fail(const struct program *program, const struct error *err, int status);
