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

/* A number above zero, or its digits as text; else 0. */
uint64_t value_as_count(struct value value);
