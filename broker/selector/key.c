/* The equality that a selector needs, and its print. */
#include "broker/selector/internal.h"

enum {
    EQUALITY_LENGTH = 3
};

/* Those that the broker answers may change between deliveries. */
static bool is_fixed(const char *name)
{
    return !text_begins_with(name, "JMS") || strcmp(name, "JMSCorrelationID") == 0 ||
           strcmp(name, "JMSType") == 0;
}

/* Values that are equal have one hash, whether or not text is read as a number. */
static uint64_t hash_of(struct value value)
{
    value = selector_convert(value);
    double number = value.type == VALUE_INTEGER ? (double)value.integer
                    : value.type == VALUE_REAL  ? value.real + 0.0 /* which has no sign if it is zero */
                                                : value.type == VALUE_FLAG && value.flag;
    return bytes_hash(value.type == VALUE_TEXT ? value.bytes
                                               : (struct bytes){(const uint8_t *)&number, sizeof number});
}

uint64_t selector_print(struct selector_key key, struct value value)
{
    uint64_t hash = hash_of(value) * 0x9e3779b97f4a7c15;
    return key.print >> PRINT_VALUE_BITS << PRINT_VALUE_BITS | hash >> (64 - PRINT_VALUE_BITS);
}

struct selector_key selector_find_key(const struct selector *selector)
{
    const struct instruction *program = selector->program;
    size_t next = EQUALITY_LENGTH;
    while (next < selector->length && program[next].opcode == OP_SKIP_IF_FALSE)
        next = program[next].target;
    if (next != selector->length || program[EQUALITY_LENGTH - 1].opcode != OP_EQUAL)
        return (struct selector_key){0};
    const struct instruction *name = &program[program[0].opcode != OP_LOOKUP];
    const struct instruction *constant = &program[program[0].opcode == OP_LOOKUP];
    if (name->opcode != OP_LOOKUP || constant->opcode != OP_CONSTANT)
        return (struct selector_key){0};
    struct selector_key key = {(const char *)name->value.bytes.data, 0};
    key.print = (bytes_hash(bytes_of_text(key.name)) * 0x9e3779b97f4a7c15) | 1ULL << 63;
    key.print = selector_print(key, constant->value);
    return is_fixed(key.name) ? key : (struct selector_key){0};
}

struct selector_key selector_key(const struct selector *selector)
{
    return selector != NULL ? selector->key : (struct selector_key){0};
}
