#include "client/library/base/status.h"

#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local struct error last_error;

void status_format(const char *format, ...)
{
    struct error raw;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw.text, sizeof raw.text, format, arguments);
    va_end(arguments);
    text_escape(last_error.text, sizeof last_error.text, raw.text);
}

struct outcome status_keep(tq_status status)
{
    return (struct outcome){status, status == TQ_OK ? (struct error){""} : last_error};
}

tq_status status_report(const struct outcome *outcome)
{
    return outcome->status == TQ_OK ? TQ_OK : status_set(outcome->status, "%s", outcome->cause.text);
}

tq_status status_from_code(Native__Code code)
{
    static const tq_status statuses[] = {
        [NATIVE__CODE__INVALID] = TQ_INVALID,
        [NATIVE__CODE__TOO_LARGE] = TQ_TOO_LARGE,
        [NATIVE__CODE__DISK_FULL] = TQ_DISK_FULL,
        [NATIVE__CODE__LIMIT] = TQ_LIMIT,
        [NATIVE__CODE__AFTER_REFUSAL] = TQ_AFTER_REFUSAL,
        [NATIVE__CODE__ROLLED_BACK] = TQ_ROLLED_BACK,
        [NATIVE__CODE__NOT_HELD] = TQ_NOT_HELD,
        [NATIVE__CODE__NOT_FOUND] = TQ_NOT_FOUND,
        [NATIVE__CODE__IN_USE] = TQ_IN_USE,
        [NATIVE__CODE__DENIED] = TQ_DENIED,
        [NATIVE__CODE__FORGOTTEN] = TQ_UNKNOWN,
    };
    tq_status status = (size_t)code < COUNT_OF(statuses) ? statuses[code] : TQ_FAILED;
    return status == TQ_OK && code != NATIVE__CODE__OK ? TQ_FAILED : status; /* a gap in the table */
}

const char *tq_last_error(void)
{
    return last_error.text;
}

const char *tq_status_text(tq_status status)
{
    static const char *const texts[] = {
        [TQ_OK] = "ok",
        [TQ_UNKNOWN] = "outcome unknown",
        [TQ_TIMEOUT] = "timed out",
        [TQ_INVALID] = "invalid",
        [TQ_NO_MEMORY] = "out of memory",
        [TQ_UNAVAILABLE] = "unavailable",
        [TQ_TOO_LARGE] = "too large",
        [TQ_DISK_FULL] = "disk full",
        [TQ_LIMIT] = "limit reached",
        [TQ_AFTER_REFUSAL] = "behind a refused send",
        [TQ_ROLLED_BACK] = "rolled back",
        [TQ_NOT_HELD] = "not held",
        [TQ_NOT_FOUND] = "not found",
        [TQ_FAILED] = "failed",
        [TQ_IN_USE] = "in use",
        [TQ_END] = "no more messages",
        [TQ_INTERRUPTED] = "interrupted",
        [TQ_DENIED] = "denied",
    };
    return texts[(size_t)status < COUNT_OF(texts) ? status : TQ_FAILED];
}

const char *tq_version(void)
{
    return TANDEMQ_VERSION;
}
