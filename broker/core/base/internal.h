/* The base, for the parts above it. */
#pragma once

#include "broker/core/base/base.h"
#include "broker/model/limits.h"
#include "broker/model/names.h"
#include "broker/model/properties.h"
#include "broker/model/work.h"
#include "common/list.h"
#include "common/spool.h"
#include "common/table.h"
#include "proto/journal.pb-c.h"
#include "proto/pack.h"

struct ids {
    uint64_t *at;
    size_t count;
    size_t capacity;
};

struct drop_tally {
    uint64_t total;
    uint64_t next_report_ms; /* on the clock of serving_ms */
    struct drop_report unreported;
};

/* False if the record does not fit the state. `header` is a protobuf-c message. */
typedef bool apply_fn(void *arg, Record__Type type, const void *header, struct bytes body);

struct base {
    uint64_t next_id; /* one series for messages, entries, queues, producers and transactions */
    uint64_t epoch;
    enum data_format data_format;
    size_t cache_bytes;
    uint64_t work;
    uint64_t work_share;
    uint64_t work_end; /* of the share at hand */
    struct matcher matcher;
    apply_fn *apply;
    void *apply_arg;
    struct blob *batch; /* that the record lies in, while one is applied */

    /* Serving. */
    struct core_env env;
    const char *refusal;
    uint64_t position; /* of the last batch taken */
    struct spool *records;
    size_t last_body_at; /* these two: in the open batch, of the latest record that has one */
    size_t last_body_size;
    bool records_are_awaited;
    bool owes_records; /* that are made only when the batch ends */
    uint64_t now_ms;   /* of this dispatch */
    uint64_t serving_ms;
    struct drop_tally drops[DROP_REASONS];
    const struct core_observer *observer;
    const struct catalog_watcher *catalog_watcher;
};

struct base *base_new(size_t cache_bytes, apply_fn *apply, void *arg);
void base_free(struct base *base);

static inline void base_note_id(struct base *base, uint64_t id)
{
    base->next_id = MAXIMUM(base->next_id, id + 1);
}

static inline bool base_is_serving(const struct base *base)
{
    return base->env.wake != NULL;
}

static inline void base_wake(const struct base *base)
{
    base->env.wake(base->env.arg);
}

static inline uint64_t base_wall_ms(const struct base *base)
{
    return base->env.wall_ms(base->env.arg);
}

static inline void base_begin_share(struct base *base)
{
    base->work_end = base->work + base->work_share;
}

static inline bool base_has_share_left(const struct base *base)
{
    return base->work < base->work_end;
}

/* Whether the core may go on with work of its own in this dispatch. */
static inline bool base_may_work(const struct base *base)
{
    return base_has_share_left(base) && spool_size(base->records) < base->cache_bytes / 64;
}

/* A large payload is not copied, but some protocols read it through. */
static inline uint64_t work_to_deliver(size_t size)
{
    return WORK_PER_ENTRY + work_to_copy(size) / 4;
}

static inline void ids_add(struct ids *ids, uint64_t id)
{
    GROW(ids->at, ids->capacity, ids->count + 1);
    ids->at[ids->count++] = id;
}

static inline int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static inline void ids_sort(struct ids *ids)
{
    if (ids->count > 1)
        qsort(ids->at, ids->count, sizeof *ids->at, compare_ids);
}

static inline ProtobufCBinaryData binary_of(const struct blob *blob)
{
    return blob == NULL ? (ProtobufCBinaryData){0} : (ProtobufCBinaryData){blob->size, (uint8_t *)blob->data};
}

/* NULL for no bytes. */
static inline struct blob *blob_of(ProtobufCBinaryData binary)
{
    return binary.len == 0 ? NULL : blob_copy((struct bytes){binary.data, binary.len});
}

/* The lesser of two, where 0 stands for none. */
static inline uint64_t least_given(uint64_t a, uint64_t b)
{
    return a == 0 || b == 0 ? a + b : MINIMUM(a, b);
}

/* Makes it expire then at the latest, unless that is 0. */
static inline void envelope_cap(struct envelope *envelope, uint64_t latest_ms)
{
    envelope->expires_ms = least_given(envelope->expires_ms, latest_ms);
}

/* Journals a record and applies it. `header` is a protobuf-c message. */
void base_record(struct base *base, Record__Type type, const void *header);
/* The same with a body, given a frame_head_bound. */
void base_record_within(struct base *base, Record__Type type, const void *header, size_t head_bound,
                        struct bytes body);

/* Journals the deletion of whatever has the id. */
void base_record_deletion(struct base *base, uint64_t id);

/* False for a format that this release does not know. */
bool data_format_apply(struct base *base, uint32_t version);

/* Only a serving core counts. `what` is the kind of thing that has the name. */
void drops_add(struct base *base, enum drop_reason reason, uint64_t count, const char *what,
               const char *vhost, const char *name);

/* Tells the catalog's watcher. */
void base_announce(const struct base *base, struct listing listing, bool exists);
