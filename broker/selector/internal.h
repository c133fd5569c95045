/* A compiled selector is a program for a stack machine, so that neither running nor freeing it recurses. */
#pragma once

#include "broker/selector/selector.h"

enum {
    /* Each level of nesting leaves at most one operand for each level of precedence, and two for BETWEEN. */
    SELECTOR_STACK_MAX = 8 * (SELECTOR_DEPTH_MAX + 1),
    /* In a compiled LIKE pattern. UTF-8 never has these bytes. */
    PATTERN_ANY_ONE = 0xfe,
    PATTERN_ANY_RUN = 0xff,
};

enum opcode {
    OP_CONSTANT,
    OP_LOOKUP,
    /* These replace the top value. */
    OP_SKIP_IF_TRUE,
    OP_SKIP_IF_FALSE,
    OP_NOT,
    OP_NEGATE,
    OP_IS_NULL,
    OP_LIKE,
    OP_IN,
    /* These replace two. */
    OP_OR,
    OP_AND,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_REMAINDER,
    /* These replace three. */
    OP_BETWEEN,
    OP_NOT_BETWEEN,
};

struct instruction {
    enum opcode opcode;
    uint32_t target; /* where a skip leads; for OP_IN, its first choice; for OP_LOOKUP, its name's number */
    uint32_t count;  /* of those choices, which are sorted */
    struct value value; /* a constant, a pattern, or a terminated name */
};

struct selector {
    struct instruction *program;
    size_t length;
    struct bytes *choices;
    uint8_t *texts; /* all names and strings */
    size_t bytes;   /* of memory */
    size_t *tally;  /* that counts those, or NULL */
    struct selector_key key;
    bool converts_text;
    bool has_jms_id;
};

/* For a program that is complete. */
struct selector_key selector_find_key(const struct selector *selector);
/* Text that is neither a number nor a boolean stays text. */
struct value selector_convert(struct value value);

/* For qsort and bsearch over choices. */
int selector_order_choices(const void *a, const void *b);

/* The number of bytes, at least one, of the character at `at`. */
static inline size_t selector_character_size(struct bytes text, size_t at)
{
    size_t end = at + 1;
    while (end < text.size && (text.data[end] & 0xc0) == 0x80)
        end++;
    return end - at;
}

/* For a compiled pattern. Adds its work to `*work`. */
bool selector_is_like(struct bytes text, struct bytes pattern, uint64_t *work);

enum token {
    TOKEN_END,
    TOKEN_BAD,
    TOKEN_NAME,
    TOKEN_LITERAL,
    TOKEN_OPERATOR, /* a comparison or arithmetic */
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_COMMA,
    TOKEN_NOT,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_BETWEEN,
    TOKEN_LIKE,
    TOKEN_ESCAPE,
    TOKEN_IN,
    TOKEN_IS,
    TOKEN_NULL,
};

struct scanner {
    const char *next;
    uint8_t *room; /* for names and strings: twice the selector's size and one byte are enough */

    const char *start; /* of the token */
    enum token token;
    enum opcode opcode;  /* of TOKEN_OPERATOR */
    struct value value;  /* of TOKEN_LITERAL and TOKEN_NAME */
    const char *problem; /* of TOKEN_BAD */
};

/* Moves to the next token. */
void selector_scan(struct scanner *scanner);
