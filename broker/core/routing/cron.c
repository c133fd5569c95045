#include "broker/core/routing/cron.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MINUTE,
    HOUR,
    DAY,
    MONTH,
    WEEKDAY,
    FIELDS,
    MINUTES_A_DAY = 24 * 60,
    DAYS_SEARCHED = 8 * 366, /* the longest wait for a 29 February */
};

static const struct {
    unsigned long least;
    unsigned long most;
} bounds[FIELDS] = {{0, 59}, {0, 23}, {1, 31}, {1, 12}, {0, 7}};

struct cron {
    uint64_t allowed[FIELDS]; /* one bit for each value */
    bool is_any[FIELDS];
};

static bool read_number(const char **text, unsigned long *number)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoul(*text, &end, 10);
    *text = end;
    return true;
}

static bool skip(const char **text, char symbol)
{
    bool is_there = **text == symbol;
    *text += is_there;
    return is_there;
}

static bool read_item(const char **text, struct cron *cron, size_t field)
{
    unsigned long first = bounds[field].least;
    unsigned long last = bounds[field].most;
    unsigned long step = 1;
    if (!skip(text, '*') && !skip(text, '?')) {
        if (!read_number(text, &first))
            return false;
        last = **text == '/' ? last : first;
        if (skip(text, '-') && !read_number(text, &last))
            return false;
    }
    if (skip(text, '/') && !read_number(text, &step))
        return false;
    if (first < bounds[field].least || last > bounds[field].most || first > last || step == 0 ||
        step > bounds[field].most + 1)
        return false;
    for (unsigned long value = first; value <= last; value += step)
        cron->allowed[field] |= 1ULL << (field == WEEKDAY ? value % 7 : value);
    return true;
}

static bool read_entry(const char *text, struct cron *cron)
{
    for (size_t field = 0; field < FIELDS; field++) {
        size_t blanks = strspn(text, " \t");
        if (field > 0 && blanks == 0)
            return false;
        text += blanks;
        cron->is_any[field] = *text == '*' || *text == '?';
        do {
            if (!read_item(&text, cron, field))
                return false;
        } while (skip(&text, ','));
    }
    return text[strspn(text, " \t")] == '\0';
}

static bool allows(const struct cron *cron, size_t field, int value)
{
    return (cron->allowed[field] >> value & 1) != 0;
}

/* If both kinds of day are named, either will do. */
static bool allows_day(const struct cron *cron, uint64_t day)
{
    time_t start = (time_t)(day * MINUTES_A_DAY * 60);
    struct tm date;
    if (gmtime_r(&start, &date) == NULL || !allows(cron, MONTH, date.tm_mon + 1))
        return false;
    bool by_date = allows(cron, DAY, date.tm_mday);
    bool by_weekday = allows(cron, WEEKDAY, date.tm_wday);
    return cron->is_any[DAY] || cron->is_any[WEEKDAY] ? by_date && by_weekday : by_date || by_weekday;
}

int cron_next(const char *entry, uint64_t after_ms, uint64_t *next_ms, struct error *err)
{
    struct cron cron = {0};
    if (!read_entry(entry, &cron))
        return error_set(err, ERR_INVALID, "a cron entry must be: minute hour day month weekday");
    uint64_t first = after_ms / 60000 + 1;
    for (uint64_t day = first / MINUTES_A_DAY; day <= first / MINUTES_A_DAY + DAYS_SEARCHED; day++) {
        if (!allows_day(&cron, day))
            continue;
        for (int minute = 0; minute < MINUTES_A_DAY; minute++) {
            uint64_t when = day * MINUTES_A_DAY + (uint64_t)minute;
            if (when >= first && allows(&cron, HOUR, minute / 60) && allows(&cron, MINUTE, minute % 60)) {
                *next_ms = when * 60000;
                return 0;
            }
        }
    }
    return error_set(err, ERR_INVALID, "the cron entry names a day that never comes");
}
