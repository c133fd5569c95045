/* Error codes, and the text that goes with one when a person will read it. */
#pragma once

#include "common/check.h"

enum error_code {
    ERR_INVALID = 1, /* the request or its input is wrong */
    ERR_IO,          /* the operating system refused or failed */
    ERR_NOT_FOUND,
    ERR_NO_SPACE,
    ERR_DAMAGED,    /* stored data fails its checks */
    ERR_LIMIT,      /* a stated limit is reached */
    ERR_BUSY,       /* nothing changed; try again later */
    ERR_IN_USE,     /* by somebody else */
    ERR_SYNTAX,     /* in a selector */
    ERR_DENIED,     /* credentials or rights are lacking */
    ERR_UNFINISHED, /* it has given way to others; asked again, it goes on */
};

enum {
    ERROR_TEXT_MAX = 512
};

struct error {
    char text[ERROR_TEXT_MAX];
};

void error_format(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((cold));
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the text and yields `code`. */
#define error_set(err, code, ...) (error_format(err, __VA_ARGS__), (code))
/* Puts "context: " before the text and yields `code`. */
#define error_wrap(err, code, ...) (error_prefix(err, __VA_ARGS__), (code))

/* For a call whose failure nobody is told of. */
#define ERROR_IGNORED (&(struct error){{0}})

/* Sets the text to "context: strerror(errno)" and returns the code that fits errno, never 0. */
int error_from_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
