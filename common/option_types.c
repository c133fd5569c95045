/* How each kind of option is read and printed. */
#include "common/address.h"
#include "common/options.h"
#include "common/text.h"
#include "common/units.h"

#include <strings.h>

static int parse_switch(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    (void)spec;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *(bool *)field = i % 2 == 1;
            return 0;
        }
    }
    return error_set(err, ERR_INVALID, "'%s' is neither true nor false", text);
}

static void format_switch(const void *field, char *out)
{
    text_copy(out, OPTION_TEXT_MAX, *(const bool *)field ? "true" : "false");
}

static int parse_number(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    int (*parse)(const char *text, uint64_t *value, struct error *err) = units_parse_count;
    uint64_t *value = field;
    char bound[OPTION_TEXT_MAX];
    if (spec->type != &option_count)
        parse = spec->type == &option_size ? units_parse_size : units_parse_duration;
    if (parse(text, value, err) != 0)
        return ERR_INVALID;
    bool low = *value < spec->least;
    if (!low && (spec->most == 0 || *value <= spec->most))
        return 0;
    spec->type->format(low ? &spec->least : &spec->most, bound);
    return error_set(err, ERR_INVALID, "'%s' is out of range: at %s %s", text, low ? "least" : "most", bound);
}

static void format_count(const void *field, char *out)
{
    units_format_count(out, *(const uint64_t *)field);
}

static void format_size(const void *field, char *out)
{
    units_format_size(out, *(const uint64_t *)field);
}

static void format_duration(const void *field, char *out)
{
    units_format_duration(out, *(const uint64_t *)field);
}

static int parse_port(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    uint64_t port = 0;
    (void)spec;
    if (strcasecmp(text, "off") != 0 &&
        (units_parse_count(text, &port, err) != 0 || port == 0 || port > UINT16_MAX))
        return error_set(err, ERR_INVALID, "'%s' is not a port from 1 to 65535, or off", text);
    *(uint16_t *)field = (uint16_t)port;
    return 0;
}

static void format_port(const void *field, char *out)
{
    uint16_t port = *(const uint16_t *)field;
    if (port == 0)
        text_copy(out, OPTION_TEXT_MAX, "off");
    else
        snprintf(out, OPTION_TEXT_MAX, "%u", port);
}

static int parse_text(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    (void)spec;
    if (*text != '\0' && !text_is_printable(text, OPTION_TEXT_MAX - 1))
        return error_set(err, ERR_INVALID, "the value must be printable and under %d bytes", OPTION_TEXT_MAX);
    text_copy(field, OPTION_TEXT_MAX, text);
    return 0;
}

static void format_text(const void *field, char *out)
{
    text_copy(out, OPTION_TEXT_MAX, field);
}

static int parse_label(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    if (!text_is_label(text) && (*text != '\0' || spec->preset != NULL))
        return error_set(err, ERR_INVALID, "'%s' is not a name of 1 to %d letters, digits and ._-:", text,
                         LABEL_MAX);
    text_copy(field, LABEL_MAX + 1, text);
    return 0;
}

static int parse_host(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    struct address address = {0};
    int rc = text[0] == '\0' && spec->preset == NULL ? 0 : address_parse(&address, text, 0, err);
    if (rc != 0)
        return rc;
    if (address.port != 0)
        return error_set(err, ERR_INVALID, "'%s' has a port; ports have options of their own", text);
    text_copy(field, HOST_MAX + 1, address.host);
    return 0;
}

static int parse_addresses(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    return address_parse_list(field, text, (uint16_t)spec->least, err);
}

static void format_addresses(const void *field, char *out)
{
    const struct address_list *list = field;
    _Static_assert(ADDRESS_LIST_MAX * ADDRESS_TEXT_MAX < OPTION_TEXT_MAX, "a full list fits");
    *out = '\0';
    for (size_t i = 0; i < list->count; i++) {
        if (i > 0)
            *out++ = ',';
        out += strlen(address_format(out, &list->items[i]));
    }
}

static int parse_networks(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    (void)spec;
    return network_list_parse(field, text, err);
}

static void format_networks(const void *field, char out[OPTION_TEXT_MAX])
{
    const struct network_list *list = field;
    out[0] = '\0';
    for (size_t i = 0; i < list->count; i++) {
        char text[ADDRESS_TEXT_MAX];
        size_t used = strlen(out);
        snprintf(out + used, OPTION_TEXT_MAX - used, "%s%s", i > 0 ? "," : "",
                 network_format(text, &list->items[i]));
    }
}

const struct option_type option_switch = {NULL, parse_switch, format_switch};
const struct option_type option_count = {"N", parse_number, format_count};
const struct option_type option_size = {"SIZE", parse_number, format_size};
const struct option_type option_duration = {"TIME", parse_number, format_duration};
const struct option_type option_port = {"PORT", parse_port, format_port};
const struct option_type option_text = {"TEXT", parse_text, format_text};
const struct option_type option_file = {"FILE", parse_text, format_text};
const struct option_type option_folder = {"DIR", parse_text, format_text};
const struct option_type option_label = {"NAME", parse_label, format_text};
const struct option_type option_host = {"HOST", parse_host, format_text};
const struct option_type option_addresses = {"A,B,C", parse_addresses, format_addresses};
const struct option_type option_networks = {"A,B/24", parse_networks, format_networks};
