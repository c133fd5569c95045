#include "common/options.h"

#include "common/text.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <unistd.h>

#define VARIABLE_PREFIX "TANDEMQ_"

enum {
    LETTERS_PER_SLIP = 5,
    SLIPS_MAX = 2,
    OPTION_NAME_MAX = 64,
    CONFIG_LINE_MAX = 4096,
};

struct loader {
    const struct option_table *table;
    void *config;
    struct option_section top; /* the program's own table and fields */
    struct error *err;
    const char *flags[OPTIONS_MAX]; /* the value that the command line gives each option */
    const char *path;
    FILE *file;
    int line;
    int lines[OPTIONS_MAX]; /* where the file, or its section, sets each option */
    uint64_t *given;        /* in a section, which `table` and `config` then stand for */
    int rc;
};

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[OPTION_NAME_MAX + 1];
    size_t size = strnlen(b, OPTION_NAME_MAX);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *a != '\0'; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t best = MINIMUM(MINIMUM(row[j], row[j - 1]) + 1, diagonal + (*a != b[j - 1]));
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[size];
}

/* Returns its distance, and the name as it was compared: in lower case, and with '-' for '_'. */
static size_t find_nearest(const struct loader *loader, const char *given, size_t size, bool is_flag,
                           char name[OPTION_NAME_MAX + 1], size_t *index)
{
    const struct option_spec *specs = loader->table->specs;
    text_copy(name, MINIMUM(size, (size_t)OPTION_NAME_MAX) + 1, given);
    for (char *c = name; *c != '\0'; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < loader->table->count; i++) {
        size_t distance = specs[i].flag_only && !is_flag ? SIZE_MAX : edit_distance(name, specs[i].name);
        if (distance < best) {
            best = distance;
            *index = i;
        }
    }
    return best;
}

static int find_option(const struct loader *loader, const char *given, size_t size, const char *dashes,
                       size_t *index)
{
    char name[OPTION_NAME_MAX + 1];
    if (find_nearest(loader, given, size, *dashes != '\0', name, index) == 0)
        return 0;
    return error_set(loader->err, ERR_INVALID, "unknown option '%s%s'; the nearest is '%s%s'", dashes, name,
                     dashes, loader->table->specs[*index].name);
}

static int set_option(const struct loader *loader, size_t index, const char *text)
{
    const struct option_spec *spec = &loader->table->specs[index];
    return spec->type->parse(spec, text, (char *)loader->config + spec->offset, loader->err);
}

/* `next` is the following word, or NULL; `*took_next` says whether it served as the value. */
static int read_flag(struct loader *loader, const char *word, const char *next, bool *took_next)
{
    const char *name = word + strspn(word, "-");
    size_t size = strcspn(name, "=");
    const char **value = &loader->path;
    bool is_switch = false;
    if (!loader->table->has_config_file || size != strlen("config") || strncmp(name, "config", size) != 0) {
        size_t index = 0;
        int rc = find_option(loader, name, size, "--", &index);
        if (rc != 0)
            return rc;
        value = &loader->flags[index];
        is_switch = loader->table->specs[index].type->placeholder == NULL;
    }
    *took_next = name[size] == '\0' && !is_switch;
    if (*took_next && (next == NULL || strncmp(next, "--", 2) == 0))
        return error_set(loader->err, ERR_INVALID, "%s needs a value", word);
    *value = *took_next ? next : name[size] == '=' ? name + size + 1 : "true";
    return 0;
}

static int read_words(struct loader *loader, int count, char **words, struct option_result *result)
{
    for (int i = 0; i < count; i++) {
        result->help = strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0;
        result->version = strcmp(words[i], "--version") == 0;
        if (result->help || result->version)
            return 0;
        if (words[i][0] == '-' && words[i][1] != '\0') {
            bool took_next = false;
            int rc = read_flag(loader, words[i], i + 1 < count ? words[i + 1] : NULL, &took_next);
            if (rc != 0)
                return rc;
            i += took_next;
        } else if (result->argument_count < loader->table->max_arguments) {
            result->arguments[result->argument_count++] = words[i];
        } else if (i > 0 && strncmp(words[i - 1], "--", 2) == 0 && strchr(words[i - 1], '=') == NULL) {
            return error_set(loader->err, ERR_INVALID,
                             "unexpected argument '%s'; a switch takes a value only as %s=%s", words[i],
                             words[i - 1], words[i]);
        } else {
            return error_set(loader->err, ERR_INVALID, "unexpected argument '%s'", words[i]);
        }
    }
    return 0;
}

/* inih cuts a section's name short and does not report an empty section, so these lines never reach it. */
static int enter_section(struct loader *loader, char *text)
{
    struct option_section section;
    char *end = strchr(text, ']');
    while (end != NULL && strchr("#;", end[1 + strspn(end + 1, " \t\r\n")]) == NULL)
        end = strchr(end + 1, ']');
    if (end == NULL)
        return error_set(loader->err, ERR_INVALID, "expected '[section]'");
    while (end > text && isblank((unsigned char)end[-1]))
        end--;
    *end = '\0';
    text += strspn(text, " \t");
    if (loader->top.table->open_section == NULL)
        return error_set(loader->err, ERR_INVALID, "unknown section [%s]; options stand outside sections",
                         text);
    int rc = loader->top.table->open_section(loader->top.fields, text, &section, loader->err);
    if (rc != 0)
        return rc;
    loader->table = section.table;
    loader->config = section.fields;
    loader->given = section.given;
    memset(loader->lines, 0, sizeof loader->lines);
    return 0;
}

static char *take_line(struct loader *loader, char *line)
{
    char *start = line + (loader->line == 1 ? bytes_order_mark_size(bytes_of_text(line)) : 0);
    start += strspn(start, " \t");
    if (*start != '[')
        return line;
    loader->rc = enter_section(loader, start + 1);
    line[0] = '\0';
    return loader->rc == 0 ? line : NULL;
}

static char *read_line(char *line, int capacity, void *arg)
{
    struct loader *loader = arg;
    if (loader->rc != 0 || fgets(line, capacity, loader->file) == NULL)
        return NULL;
    loader->line++;
    /* Text pasted from a web page brings no-break spaces, which nobody can see. */
    for (char *space = line; (space = strstr(space, "\xc2\xa0")) != NULL;) {
        memmove(space + 1, space + 2, strlen(space + 2) + 1);
        *space = ' ';
    }
    const char *carriage = strchr(line, '\r');
    if (carriage != NULL && carriage[strspn(carriage, "\r\n")] != '\0') {
        loader->rc =
            error_set(loader->err, ERR_INVALID, "lines end in CR alone; save the file with LF or CRLF");
        return NULL;
    }
    if (strchr(line, '\n') != NULL || (feof(loader->file) && line[0] != '\0'))
        return take_line(loader, line);
    loader->rc = error_set(loader->err, ERR_INVALID,
                           "the line is over %d bytes, or the file is not UTF-8 text", CONFIG_LINE_MAX - 2);
    return NULL;
}

/* A quoted value is taken as it stands. In any other, '#' or ';' after a blank starts a comment. */
static int strip_value(char *out, size_t capacity, const char *value, struct error *err)
{
    const char *end = value;
    if (*value == '"' || *value == '\'') {
        end = strchr(value + 1, *value);
        const char *rest = end == NULL ? NULL : end + 1 + strspn(end + 1, " \t");
        if (rest == NULL || strchr("#;", *rest) == NULL)
            return error_set(err, ERR_INVALID, "the quotes do not enclose the whole value");
        value++;
    } else {
        while (*end != '\0' &&
               !(strchr("#;", *end) != NULL && (end == value || isblank((unsigned char)end[-1]))))
            end++;
        if (end > value && *end == ';' && end[1] != '\0' && !isblank((unsigned char)end[1]))
            return error_set(err, ERR_INVALID,
                             "a list has commas between its items, and a comment begins with #");
        while (end > value && isblank((unsigned char)end[-1]))
            end--;
    }
    text_copy(out, MINIMUM((size_t)(end - value) + 1, capacity), value);
    return 0;
}

static int set_from_file(struct loader *loader, const char *key, const char *value)
{
    size_t index = 0;
    char text[CONFIG_LINE_MAX];
    int rc = find_option(loader, key, strlen(key), "", &index);
    if (rc != 0)
        return loader->given == NULL
                   ? rc
                   : error_wrap(loader->err, rc, "in a section (other options go above the first one)");
    if (loader->given != NULL)
        *loader->given |= 1ULL << index;
    if (loader->lines[index] != 0)
        return error_set(loader->err, ERR_INVALID, "%s is already set on line %d", key, loader->lines[index]);
    loader->lines[index] = loader->line;
    rc = strip_value(text, sizeof text, value, loader->err);
    if (rc == 0)
        rc = set_option(loader, index, text);
    return rc == 0 ? 0 : error_wrap(loader->err, rc, "%s", key);
}

static int on_pair(void *arg, const char *section, const char *key, const char *value)
{
    struct loader *loader = arg;
    (void)section;
    loader->rc = set_from_file(loader, key, value);
    return loader->rc == 0;
}

static int read_file(struct loader *loader)
{
    loader->file = fopen(loader->path, "re");
    if (loader->file == NULL)
        return error_from_errno(loader->err, "config file %s", loader->path);
    ini_max_line = CONFIG_LINE_MAX;
    ini_allow_multiline = false;
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    int bad_line = ini_parse_stream(read_line, loader, on_pair, loader);
    if (loader->rc == 0 && ferror(loader->file))
        loader->rc = error_from_errno(loader->err, "cannot read");
    if (loader->rc == 0 && bad_line != 0)
        loader->rc = error_set(loader->err, ERR_INVALID, "expected 'name = value'");
    fclose(loader->file);
    loader->table = loader->top.table;
    loader->config = loader->top.fields;
    return loader->rc == 0 ? 0 : error_wrap(loader->err, loader->rc, "%s:%d", loader->path, loader->line);
}

static int override_option(const struct loader *loader, size_t index)
{
    const struct option_spec *spec = &loader->table->specs[index];
    if (loader->flags[index] != NULL) {
        int rc = set_option(loader, index, loader->flags[index]);
        return rc == 0 ? 0 : error_wrap(loader->err, rc, "--%s", spec->name);
    }
    char variable[OPTION_NAME_MAX + sizeof VARIABLE_PREFIX];
    snprintf(variable, sizeof variable, VARIABLE_PREFIX "%s", spec->name);
    for (char *c = variable; *c != '\0'; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *text = spec->flag_only || loader->table->ignores_environment ? NULL : getenv(variable);
    int rc = text == NULL || *text == '\0' ? 0 : set_option(loader, index, text);
    return rc == 0 ? 0 : error_wrap(loader->err, rc, "%s", variable);
}

/* Other programs' variables share the prefix, so only one that is nearly an option's counts as a slip. */
static int check_variables(const struct loader *loader)
{
    for (char **each = environ; each != NULL && *each != NULL; each++) {
        char name[OPTION_NAME_MAX + 1];
        size_t index = 0;
        if (!text_begins_with(*each, VARIABLE_PREFIX))
            continue;
        const char *given = *each + strlen(VARIABLE_PREFIX);
        size_t size = strcspn(given, "=");
        size_t distance = find_nearest(loader, given, size, false, name, &index);
        if (distance > 0 && distance <= size / LETTERS_PER_SLIP && distance <= SLIPS_MAX)
            return error_set(loader->err, ERR_INVALID, "unknown variable %s%.*s; the nearest option is --%s",
                             VARIABLE_PREFIX, (int)size, given, loader->table->specs[index].name);
    }
    return 0;
}

int options_load(const struct option_table *table, int word_count, char **words, void *config,
                 struct option_result *result, struct error *err)
{
    ASSERT(table->count > 0 && table->count <= OPTIONS_MAX && table->max_arguments <= OPTION_ARGUMENTS_MAX);
    struct loader loader = {.table = table, .config = config, .top = {table, config, NULL}, .err = err};
    *result = (struct option_result){0};
    loader.path = table->has_config_file && !table->ignores_environment ? getenv("TANDEMQ_CONFIG") : NULL;
    int rc = read_words(&loader, word_count, words, result);
    if (rc != 0 || result->help || result->version)
        return rc;
    for (size_t i = 0; i < table->count; i++)
        ASSERT(table->specs[i].preset == NULL || set_option(&loader, i, table->specs[i].preset) == 0);
    if (loader.path != NULL && *loader.path != '\0')
        rc = read_file(&loader);
    for (size_t i = 0; rc == 0 && i < table->count; i++)
        rc = override_option(&loader, i);
    return rc == 0 && table->has_config_file && !table->ignores_environment ? check_variables(&loader) : rc;
}

static void print_help_line(FILE *out, const char *name, const char *placeholder, const char *help,
                            const char *preset)
{
    char flag[2 * OPTION_NAME_MAX];
    snprintf(flag, sizeof flag, "--%s %s", name, placeholder != NULL ? placeholder : "");
    fprintf(out, "  %-26s %s", flag, help);
    if (preset != NULL && placeholder != NULL)
        fprintf(out, " (default %s)", preset);
    fputc('\n', out);
}

void options_print_help(const struct option_table *table, FILE *out)
{
    if (table->has_config_file)
        print_help_line(out, "config", "FILE", "read options from FILE, one 'name = value' a line", NULL);
    for (const struct option_spec *spec = table->specs; spec < table->specs + table->count; spec++)
        print_help_line(out, spec->name, spec->type->placeholder, spec->help, spec->preset);
    print_help_line(out, "help", NULL, "show this text", NULL);
    print_help_line(out, "version", NULL, "show the version", NULL);
}

bool options_format(const struct option_spec *spec, const void *config, char *out, size_t capacity)
{
    char value[OPTION_TEXT_MAX];
    if (spec->flag_only)
        return false;
    spec->type->format((const char *)config + spec->offset, value);
    const char *quote = strpbrk(value, "#; '\"") == NULL ? "" : strchr(value, '"') == NULL ? "\"" : "'";
    snprintf(out, capacity, "%s = %s%s%s", spec->name, quote, value, quote);
    return true;
}
