#include "broker/model/work.h"
#include "broker/selector/internal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum {
    INSTRUCTIONS_PER_WORK = 32
};

static const struct value unknown = {.type = VALUE_NULL};

static struct value flag_of(bool flag)
{
    return (struct value){VALUE_FLAG, .flag = flag};
}

static bool is_true(struct value value)
{
    return value.type == VALUE_FLAG && value.flag;
}

/* A property of another type, used as a condition, is false. */
static bool is_false(struct value value)
{
    return value.type != VALUE_NULL && !is_true(value);
}

static bool is_number(struct value value)
{
    return value.type == VALUE_INTEGER || value.type == VALUE_REAL;
}

static double real_of(struct value value)
{
    return value.type == VALUE_REAL ? value.real : (double)value.integer;
}

static struct value either(struct value a, struct value b)
{
    if (is_true(a) || is_true(b))
        return flag_of(true);
    return is_false(a) && is_false(b) ? flag_of(false) : unknown;
}

static struct value both(struct value a, struct value b)
{
    if (is_false(a) || is_false(b))
        return flag_of(false);
    return is_true(a) && is_true(b) ? flag_of(true) : unknown;
}

/* False for values that have no order between them. */
static bool find_order(struct value a, struct value b, int *order)
{
    if (a.type == VALUE_INTEGER && b.type == VALUE_INTEGER)
        *order = (a.integer > b.integer) - (a.integer < b.integer);
    else if (is_number(a) && is_number(b) && !isunordered(real_of(a), real_of(b)))
        *order = (real_of(a) > real_of(b)) - (real_of(a) < real_of(b));
    else if (a.type == VALUE_TEXT && b.type == VALUE_TEXT)
        *order = bytes_compare(a.bytes, b.bytes);
    else if (a.type == VALUE_FLAG && b.type == VALUE_FLAG)
        *order = a.flag - b.flag;
    else
        return false;
    return true;
}

static struct value compare(enum opcode opcode, struct value a, struct value b)
{
    int order;
    if (a.type == VALUE_NULL || b.type == VALUE_NULL)
        return unknown;
    if (!find_order(a, b, &order))
        return flag_of(opcode == OP_UNEQUAL);
    if (order == 0)
        return flag_of(opcode == OP_EQUAL || opcode == OP_AT_MOST || opcode == OP_AT_LEAST);
    if (order < 0)
        return flag_of(opcode == OP_UNEQUAL || opcode == OP_AT_MOST || opcode == OP_LESS);
    return flag_of(opcode == OP_UNEQUAL || opcode == OP_AT_LEAST || opcode == OP_GREATER);
}

static double calculate_reals(enum opcode opcode, double a, double b)
{
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return b != 0 ? a / b : a * copysign(INFINITY, b);
    default:
        return fmod(a, b);
    }
}

static struct value calculate(enum opcode opcode, struct value a, struct value b)
{
    if (!is_number(a) || !is_number(b))
        return unknown;
    if (a.type == VALUE_REAL || b.type == VALUE_REAL || opcode >= OP_DIVIDE)
        return (struct value){VALUE_REAL, .real = calculate_reals(opcode, real_of(a), real_of(b))};
    uint64_t x = (uint64_t)a.integer;
    uint64_t y = (uint64_t)b.integer;
    uint64_t result = opcode == OP_ADD ? x + y : opcode == OP_SUBTRACT ? x - y : x * y;
    return value_of_integer((int64_t)result);
}

int selector_order_choices(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

static struct value apply_unary(const struct selector *selector, const struct instruction *instruction,
                                struct value value, uint64_t *work)
{
    if (instruction->opcode == OP_IS_NULL)
        return flag_of(value.type == VALUE_NULL);
    if (value.type == VALUE_NULL)
        return unknown;
    switch (instruction->opcode) {
    case OP_NOT:
        return flag_of(!is_true(value));
    case OP_NEGATE:
        return calculate(OP_MULTIPLY, value, value_of_integer(-1));
    case OP_LIKE:
        return flag_of(value.type == VALUE_TEXT &&
                       selector_is_like(value.bytes, instruction->value.bytes, work));
    default:
        if (value.type != VALUE_TEXT)
            return unknown;
        return flag_of(bsearch(&value.bytes, selector->choices + instruction->target, instruction->count,
                               sizeof(struct bytes), selector_order_choices) != NULL);
    }
}

static struct value apply(enum opcode opcode, const struct value *operands)
{
    struct value a = operands[0];
    struct value b = operands[1];
    switch (opcode) {
    case OP_OR:
        return either(a, b);
    case OP_AND:
        return both(a, b);
    case OP_BETWEEN:
        return both(compare(OP_AT_LEAST, a, b), compare(OP_AT_MOST, a, operands[2]));
    case OP_NOT_BETWEEN:
        return either(compare(OP_LESS, a, b), compare(OP_GREATER, a, operands[2]));
    default:
        return opcode < OP_ADD ? compare(opcode, a, b) : calculate(opcode, a, b);
    }
}

static size_t operand_count(enum opcode opcode)
{
    return opcode >= OP_BETWEEN ? 3 : opcode >= OP_OR ? 2 : opcode > OP_LOOKUP;
}

struct value selector_convert(struct value value)
{
    char text[64];
    char *end;
    if (value.type != VALUE_TEXT || value.bytes.size == 0 || value.bytes.size >= sizeof text)
        return value;
    const char *last = (const char *)put_bytes((uint8_t *)text, value.bytes.data, value.bytes.size);
    text[value.bytes.size] = '\0';
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return flag_of(strcasecmp(text, "true") == 0);
    errno = 0;
    struct value number = {VALUE_INTEGER, .integer = strtoll(text, &end, 10)};
    if (end != last || errno != 0)
        number = (struct value){VALUE_REAL, .real = strtod(text, &end)};
    return end == last ? number : value;
}

static void convert_operands(enum opcode opcode, struct value *operands)
{
    size_t count = operand_count(opcode);
    bool is_comparison = (opcode > OP_AND && opcode < OP_ADD) || opcode >= OP_BETWEEN;
    bool are_all_text = true;
    for (size_t i = 0; i < count; i++)
        are_all_text &= operands[i].type == VALUE_TEXT;
    if (opcode == OP_LIKE || opcode == OP_IN || (is_comparison && are_all_text))
        return;
    for (size_t i = 0; i < count; i++)
        operands[i] = selector_convert(operands[i]);
}

/* The properties that one run has asked for, by their names' numbers. */
struct findings {
    selector_lookup_fn *lookup;
    void *arg;
    uint64_t known[SELECTOR_NAMES_MAX / 64];
    struct value *values;
};

static struct value find(struct findings *findings, const struct instruction *instruction)
{
    uint32_t number = instruction->target;
    uint64_t bit = 1ULL << number % 64;
    if ((findings->known[number / 64] & bit) == 0)
        findings->values[number] =
            findings->lookup(findings->arg, (const char *)instruction->value.bytes.data);
    findings->known[number / 64] |= bit;
    return findings->values[number];
}

bool selector_matches(const struct selector *selector, selector_lookup_fn *lookup, void *arg, uint64_t *work)
{
    struct value stack[SELECTOR_STACK_MAX];
    struct value values[SELECTOR_NAMES_MAX];
    struct findings findings = {lookup, arg, .values = values};
    size_t height = 0;
    if (selector == NULL)
        return true;
    *work += 1 + selector->length / INSTRUCTIONS_PER_WORK;
    for (size_t next = 0; next < selector->length; height++) {
        const struct instruction *instruction = &selector->program[next++];
        enum opcode opcode = instruction->opcode;
        ASSERT(height >= operand_count(opcode) && height < SELECTOR_STACK_MAX);
        height -= operand_count(opcode);
        struct value *top = &stack[height];
        if (selector->converts_text)
            convert_operands(opcode, top);
        if (opcode >= OP_OR && top[0].type == VALUE_TEXT && top[1].type == VALUE_TEXT)
            *work += work_to_copy(MINIMUM(top[0].bytes.size, top[1].bytes.size));
        if (opcode == OP_CONSTANT)
            *top = instruction->value;
        else if (opcode == OP_LOOKUP)
            *top = find(&findings, instruction);
        else if (opcode >= OP_OR)
            *top = apply(opcode, top);
        else if (opcode >= OP_NOT)
            *top = apply_unary(selector, instruction, *top, work);
        else if (opcode == OP_SKIP_IF_TRUE ? is_true(*top) : is_false(*top))
            next = instruction->target;
    }
    ASSERT(height == 1);
    return is_true(selector->converts_text ? selector_convert(stack[0]) : stack[0]);
}
