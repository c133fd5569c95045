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
    switch (code) {
    case NATIVE__CODE__OK:
        return TQ_OK;
    case NATIVE__CODE__INVALID:
        return TQ_INVALID;
    case NATIVE__CODE__TOO_LARGE:
        return TQ_TOO_LARGE;
    case NATIVE__CODE__DISK_FULL:
        return TQ_DISK_FULL;
    case NATIVE__CODE__LIMIT:
        return TQ_LIMIT;
    case NATIVE__CODE__AFTER_REFUSAL:
        return TQ_AFTER_REFUSAL;
    case NATIVE__CODE__ROLLED_BACK:
        return TQ_ROLLED_BACK;
    case NATIVE__CODE__NOT_HELD:
        return TQ_NOT_HELD;
    case NATIVE__CODE__NOT_FOUND:
        return TQ_NOT_FOUND;
    case NATIVE__CODE__IN_USE:
        return TQ_IN_USE;
    case NATIVE__CODE__DENIED:
        return TQ_DENIED;
    case NATIVE__CODE__FORGOTTEN:
        return TQ_UNKNOWN;
    default:
        return TQ_FAILED;
    }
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
