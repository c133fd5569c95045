#include "broker/model/value.h"

#include <math.h>
#include <stdlib.h>

enum {
    NUMBER_TEXT_MAX = 255
};

/* A null unless all of it is a decimal number. */
static struct value parse_number(struct bytes text)
{
    char copy[NUMBER_TEXT_MAX + 1];
    char *end;
    if (text.size == 0 || text.size > NUMBER_TEXT_MAX)
        return (struct value){0};
    *put_bytes((uint8_t *)copy, text.data, text.size) = '\0';
    if (strspn(copy, "+-.0123456789eE") != text.size)
        return (struct value){0};
    struct value value = {VALUE_INTEGER, .integer = strtoll(copy, &end, 10)};
    if (*end != '\0')
        value = (struct value){VALUE_REAL, .real = strtod(copy, &end)};
    return *end == '\0' ? value : (struct value){0};
}

static bool read_number(struct value value, bool may_round, int64_t *number)
{
    if (value.type == VALUE_NULL)
        return true;
    if (value.type == VALUE_TEXT)
        value = parse_number(value.bytes);
    if (value.type == VALUE_INTEGER) {
        *number = value.integer;
        return true;
    }
    if (value.type != VALUE_REAL || isnan(value.real))
        return false;
    double whole = ceil(value.real);
    if (!may_round && whole != value.real)
        return false;
    *number = whole >= (double)INT64_MAX   ? INT64_MAX
              : whole <= (double)INT64_MIN ? INT64_MIN
                                           : (int64_t)whole;
    return true;
}

bool value_to_integer(struct value value, int64_t *number)
{
    return read_number(value, false, number);
}

bool value_round_up(struct value value, int64_t *number)
{
    return read_number(value, true, number);
}
