/* What every part stands on: ids, journal records, the clock, the data format and the count of drops. */
#pragma once

#include "broker/model/events.h"
#include "broker/model/send.h"
#include "proto/data_format.h"

enum {
    RECORDS_HEADROOM = 32, /* before the records of a batch */
};

struct base;
struct matcher;

/* ERR_NO_SPACE while sends are refused. */
int base_check_refusal(const struct base *base, struct error *err);

/* False while sends are refused, since a consumer may then fail whatever its message is. */
bool base_may_blame(const struct base *base);

/* What a serving core asks of its surroundings. Whatever the answers lead to is journalled. */
struct core_env {
    /* There is work for core_dispatch, core_take_records or core_next_page. */
    void (*wake)(void *arg);
    uint64_t (*wall_ms)(void *arg);
    void *arg;
    struct policy_source policies;
    const struct format *const *formats; /* by payload_format */
};

struct listing {
    struct destination destination; /* KIND_QUEUE or KIND_STREAM */
    uint32_t partitions;            /* 0 for a queue */
};

struct catalog_watcher {
    /* One has appeared, gained partitions, or gone. It must not call the core. */
    void (*on_change)(void *arg, struct listing listing, bool exists);
    void *arg;
};

/* Journals the rise, unless the core is at that format or past it. */
void base_raise_data_format(struct base *base, enum data_format format);

/* For a feature that writes something of that format. ERR_LIMIT says that `feature` waits for the upgrade. */
int base_require_data_format(const struct base *base, enum data_format format, const char *feature,
                             struct error *err);

struct drop_label {
    const char *name; /* one word */
    const char *text;
};

extern const struct drop_label drop_labels[DROP_REASONS];

/* The core counts its own. This is for a send that its caller confirms without having it stored. */
void send_count_drop(struct base *base, const struct send *send, enum drop_reason reason);

/* Since this core began to serve. */
uint64_t base_dropped(const struct base *base, enum drop_reason reason);

struct drop_report {
    uint64_t count;
    struct error first; /* names where the first of them was */
};

/* Gives the drops since the last report, or false if there are none. Unless it `is_last`, a report follows
 * the one before it by ten seconds at least. */
bool base_take_drop_report(struct base *base, enum drop_reason reason, bool is_last,
                           struct drop_report *report);

struct matcher *base_matcher(struct base *base);
