/* IEEE 754 numbers, as they are on the wire. */
#pragma once

#include "broker/model/value.h"

/* A real number shares its bits with the integer. */
static inline struct value value_of_double_bits(uint64_t bits)
{
    return (struct value){VALUE_REAL, .integer = (int64_t)bits};
}

static inline struct value value_of_float_bits(uint32_t bits)
{
    float real;
    memcpy(&real, &bits, sizeof real);
    return (struct value){VALUE_REAL, .real = real};
}
