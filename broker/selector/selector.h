/* Message selectors: the SQL-92 subset that JMS defines, with three-valued logic. As in ActiveMQ,
 * / and % yield real numbers, and values of unlike types are unequal. Integers have 64 bits and wrap. */
#pragma once

#include "broker/model/value.h"
#include "common/error.h"

/* Behind this prefix, text that meets a number or a boolean is read as one. */
#define SELECTOR_CONVERTS_TEXT "convert_string_expressions:"

enum {
    SELECTOR_SIZE_MAX = 32 * 1024, /* bytes of UTF-8 */
    SELECTOR_DEPTH_MAX = 64,       /* of parentheses and unary operators */
    SELECTOR_NAMES_MAX = 256,      /* that differ */
    SELECTOR_PATTERN_MAX = 1024,   /* bytes of a LIKE pattern */
};

struct selector;

/* A blank text gives NULL, which matches everything. ERR_SYNTAX says what is wrong and where. */
int selector_compile(struct selector **selector, const char *text, struct error *err);
/* Adds its bytes of memory to `*tally` until it is freed. Both accept NULL. */
void selector_count_in(struct selector *selector, size_t *tally);
void selector_free(struct selector *selector);

/* Gives a header field or a property. What the value borrows lives until selector_matches returns. */
typedef struct value selector_lookup_fn(void *arg, const char *name);

/* False also if the outcome is unknown. It looks no name up twice, and adds its own work to `*work`. */
bool selector_matches(const struct selector *selector, selector_lookup_fn *lookup, void *arg, uint64_t *work);

/* Many selectors begin with `name = constant`, and match nothing without that. A print stands for a name and
 * its value, so that a message's is made once, and is then compared with all of theirs. */
struct selector_key {
    const char *name; /* NULL if it has none */
    uint64_t print;   /* never 0 */
};

enum {
    PRINT_VALUE_BITS = 16, /* the rest are the name's */
};

/* Accepts NULL. */
struct selector_key selector_key(const struct selector *selector);
/* For a message in which the key's name has that value. */
uint64_t selector_print(struct selector_key key, struct value value);

static inline bool prints_share_name(uint64_t a, uint64_t b)
{
    return (a ^ b) >> PRINT_VALUE_BITS == 0;
}

/* Whether a message with that print, or 0 for none yet, cannot match. */
static inline bool selector_key_rules_out(struct selector_key key, uint64_t print)
{
    return print != key.print && prints_share_name(print, key.print);
}

/* Whether one of its strings begins with ID:, as every id does that a JMS client shows. */
bool selector_has_jms_id(const struct selector *selector);
