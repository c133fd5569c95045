#include "common/log.h"

#include "common/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
    LOG_LINE_MAX = 2560,
    LINES_PER_WINDOW = 20,
    WINDOW_MS = 1000,
};

static void write_to_stderr(enum log_level level, const char *text)
{
    static const char *const names[] = {
        [LOG_INFO] = "info", [LOG_WARNING] = "warning", [LOG_ERROR] = "error"};
    struct timespec now;
    struct tm parts;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    fprintf(stderr, "%s.%03ldZ %s %s\n", date, now.tv_nsec / 1000000, names[level], text);
}

static log_sink_fn *current_sink = write_to_stderr;

void log_set_sink(log_sink_fn *sink)
{
    current_sink = sink;
}

void log_write(enum log_level level, const char *format, ...)
{
    char raw[LOG_LINE_MAX];
    char escaped[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_escape(escaped, sizeof escaped, raw);
    current_sink(level, escaped);
}

bool log_limit_allows(struct log_limit *limit, uint64_t now_ms)
{
    if (now_ms - limit->window_start_ms >= WINDOW_MS) {
        if (limit->count > LINES_PER_WINDOW)
            log_warning("%" PRIu64 " similar lines were left out", limit->count - LINES_PER_WINDOW);
        *limit = (struct log_limit){.window_start_ms = now_ms};
    }
    return ++limit->count <= LINES_PER_WINDOW;
}
