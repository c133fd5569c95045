#include "common/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <strings.h>

enum {
    FRACTION_SCALE_MAX = 1000
};

/* Tables go from the largest unit down. The first spelling is the one that is printed. */
struct unit {
    uint64_t factor;
    const char *spellings[6];
};

static const struct unit size_units[] = {
    {1ULL << 40, {"TiB", "TB", "Ti", "T"}},
    {1ULL << 30, {"GiB", "GB", "Gi", "G"}},
    {1ULL << 20, {"MiB", "MB", "Mi", "M"}},
    {1ULL << 10, {"KiB", "KB", "Ki", "K"}},
    {1, {"B", "bytes", ""}},
};

static const struct unit duration_units[] = {
    {86400000, {"d", "day", "days"}},           {3600000, {"h", "hour", "hours"}},
    {60000, {"min", "m", "minute", "minutes"}}, {1000, {"s", "sec", "second", "seconds"}},
    {1, {"ms", "msec", "milliseconds"}},
};

static const struct unit count_units[] = {{1, {""}}};

static uint64_t factor_of(const char *name, const struct unit *units, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (const char *const *spelling = units[i].spellings; *spelling != NULL; spelling++)
            if (strcasecmp(*spelling, name) == 0)
                return units[i].factor;
    return 0;
}

static bool parse(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
    uint64_t digits = 0;
    uint64_t scale = 1;
    bool in_fraction = false;
    if (!isdigit((unsigned char)*text))
        return false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        scale *= in_fraction ? 10 : 1;
        if (scale > FRACTION_SCALE_MAX || __builtin_mul_overflow(digits, 10, &digits) ||
            __builtin_add_overflow(digits, *text - '0', &digits))
            return false;
    }
    while (*text == ' ' || *text == '\t')
        text++;
    uint64_t factor = digits == 0 && *text == '\0' ? 1 : factor_of(text, units, count);
    /* "1.000" bytes or messages is a thousand to half of the world, so the smallest unit has no fractions. */
    if (factor == 0 || (factor == 1 && in_fraction) || __builtin_mul_overflow(digits, factor, &digits))
        return false;
    *value = digits / scale;
    return true;
}

int units_parse_count(const char *text, uint64_t *count, struct error *err)
{
    if (!parse(text, count_units, COUNT_OF(count_units), count))
        return error_set(err, ERR_INVALID, "'%s' is not a whole number", text);
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    if (!parse(text, size_units, COUNT_OF(size_units), bytes))
        return error_set(err, ERR_INVALID, "'%s' is not a size such as 4096, 512KiB or 64MiB", text);
    return 0;
}

int units_parse_duration(const char *text, uint64_t *milliseconds, struct error *err)
{
    if (!parse(text, duration_units, COUNT_OF(duration_units), milliseconds))
        return error_set(err, ERR_INVALID, "'%s' is not a duration such as 250ms, 2s or 5min", text);
    return 0;
}

static const char *format(char *out, uint64_t value, const struct unit *unit)
{
    while (unit->factor > 1 && (value == 0 || value % unit->factor != 0))
        unit++;
    snprintf(out, UNITS_TEXT_MAX, "%" PRIu64 "%s", value / unit->factor, unit->spellings[0]);
    return out;
}

const char *units_format_count(char out[UNITS_TEXT_MAX], uint64_t count)
{
    snprintf(out, UNITS_TEXT_MAX, "%" PRIu64, count);
    return out;
}

const char *units_format_size(char out[UNITS_TEXT_MAX], uint64_t bytes)
{
    return format(out, bytes, size_units);
}

const char *units_format_duration(char out[UNITS_TEXT_MAX], uint64_t milliseconds)
{
    return format(out, milliseconds, duration_units);
}

const char *units_format_age(char out[UNITS_TEXT_MAX], uint64_t milliseconds)
{
    const struct unit *unit = duration_units;
    while (unit->factor > 1 && milliseconds < 2 * unit->factor)
        unit++;
    return format(out, milliseconds - milliseconds % unit->factor, unit);
}
