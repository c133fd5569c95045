/* A header field or property of a message of any protocol. A zeroed one is absent. */
#pragma once

#include "common/bytes.h"

/* Stored on disk. */
enum value_type {
    VALUE_NULL,
    VALUE_FLAG,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT, /* UTF-8, not terminated */
    VALUE_DATA,
    VALUE_TYPES,
};

struct value {
    enum value_type type;
    union {
        bool flag;
        int64_t integer;
        double real;
        struct bytes bytes; /* borrowed */
    };
};

static inline struct value value_of_text(struct bytes text)
{
    return (struct value){VALUE_TEXT, .bytes = text};
}

static inline struct value value_of_integer(int64_t integer)
{
    return (struct value){VALUE_INTEGER, .integer = integer};
}

/* Both read a number of any type, or one that is written as text, and give the nearest limit for one that is
 * past the range. An absent value leaves `*number` as it is. False for anything else; the first also refuses
 * a fraction. */
bool value_to_integer(struct value value, int64_t *number);
bool value_round_up(struct value value, int64_t *number);
