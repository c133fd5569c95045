/* Options from flags, TANDEMQ_* variables and a config file, in that order of precedence.
 * One table row yields all three, and the help text. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    OPTIONS_MAX = 128, /* and 64 in a section */
    OPTION_ARGUMENTS_MAX = 4,
    OPTION_TEXT_MAX = 2048,
    OPTION_LINE_MAX = OPTION_TEXT_MAX + 80, /* holds what options_format writes */
};

struct option_spec;

struct option_type {
    const char *placeholder; /* NULL for a switch, whose flag takes no value */
    int (*parse)(const struct option_spec *spec, const char *text, void *field, struct error *err);
    void (*format)(const void *field, char out[OPTION_TEXT_MAX]);
};

/* Each type, with the field that it fills. */
extern const struct option_type option_switch;    /* bool */
extern const struct option_type option_count;     /* uint64_t */
extern const struct option_type option_size;      /* uint64_t, bytes */
extern const struct option_type option_duration;  /* uint64_t, milliseconds */
extern const struct option_type option_port;      /* uint16_t; "off" is 0 */
extern const struct option_type option_text;      /* char[OPTION_TEXT_MAX] */
extern const struct option_type option_file;      /* the same */
extern const struct option_type option_folder;    /* the same */
extern const struct option_type option_label;     /* char[LABEL_MAX + 1] */
extern const struct option_type option_host;      /* char[HOST_MAX + 1] */
extern const struct option_type option_addresses; /* struct address_list; `least` is the default port */
extern const struct option_type option_networks;  /* struct network_list */

struct option_spec {
    const char *name;
    size_t offset;
    const struct option_type *type;
    const char *preset; /* NULL leaves the field as the caller set it */
    const char *help;
    uint64_t least; /* for numbers */
    uint64_t most;  /* 0: no upper bound */
    bool flag_only; /* an action rather than a setting: no variable, no key, never printed */
};

struct option_section {
    const struct option_table *table;
    void *fields;
    uint64_t *given;
};

struct option_table {
    const struct option_spec *specs;
    size_t count;
    bool has_config_file; /* adds --config FILE */
    size_t max_arguments; /* words that are not options */
    bool ignores_environment;
    /* Optional: gives the options of a [section] of the config file, and the fields that they fill. The
     * loader sets bit i of `*given` when the section sets option i. */
    int (*open_section)(void *config, const char *name, struct option_section *section, struct error *err);
};

struct option_result {
    bool help;    /* --help or -h was given; the fields are not filled */
    bool version; /* likewise for --version */
    const char *arguments[OPTION_ARGUMENTS_MAX];
    size_t argument_count;
};

/* Fills `config` from the presets and the three sources. `words` excludes the program's name.
 * The error names where the bad value came from. Not thread-safe. */
int options_load(const struct option_table *table, int word_count, char **words, void *config,
                 struct option_result *result, struct error *err);

/* One line for each option, with its default. */
void options_print_help(const struct option_table *table, FILE *out);

/* Writes "name = value", which a config file may hold. False, and nothing written, for a flag_only row. */
bool options_format(const struct option_spec *spec, const void *config, char *out, size_t capacity);
