#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void format_with_cause(struct error *err, const char *cause, const char *format, va_list arguments)
{
    vsnprintf(err->text, sizeof err->text, format, arguments);
    error_append(err, ": %s", cause);
}

void error_format(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
}

void error_append(struct error *err, const char *format, ...)
{
    size_t used = strlen(err->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text + used, sizeof err->text - used, format, arguments);
    va_end(arguments);
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    format_with_cause(err, cause.text, format, arguments);
    va_end(arguments);
}

int error_from_errno(struct error *err, const char *format, ...)
{
    int number = errno;
    char scratch[128];
    va_list arguments;
    va_start(arguments, format);
    format_with_cause(err, strerror_r(number, scratch, sizeof scratch), format, arguments);
    va_end(arguments);
    if (number == ENOSPC || number == EDQUOT)
        return ERR_NO_SPACE;
    return number == ENOENT ? ERR_NOT_FOUND : ERR_IO;
}
