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

/* Whether one of its strings begins with ID:, as every id does that a JMS client shows. */
bool selector_has_jms_id(const struct selector *selector);
