/* Journal records, and the data format that they keep to. */

#include "broker/core/base/internal.h"

#define WORK_SHARE_LEAST 8
#define SPOOL_SHARE 2 /* of the cache */

void base_record_within(struct base *base, Record__Type type, const void *header, size_t head_bound,
                        struct bytes body)
{
    size_t headroom = spool_size(base->records) == 0 ? RECORDS_HEADROOM : 0;
    uint8_t *start = spool_reserve(base->records, headroom + head_bound + body.size) + headroom;
    uint8_t *out = frame_write_head(start, type, header, body.size);
    ASSERT(out <= start + head_bound);
    spool_advance(base->records, headroom + (size_t)(put_bytes(out, body.data, body.size) - start));
    base->batch = spool_space(base->records);
    if (body.size > 0) {
        base->last_body_at = (size_t)(out - base->batch->data);
        base->last_body_size = body.size;
    }
    ASSERT(base->apply(base->apply_arg, type, header, (struct bytes){out, body.size}));
    base_wake(base);
}

void base_record(struct base *base, Record__Type type, const void *header)
{
    base_record_within(base, type, header, frame_head_size(header), (struct bytes){0});
}

int base_check_refusal(const struct base *base, struct error *err)
{
    return base->refusal != NULL ? error_set(err, ERR_NO_SPACE, "%s", base->refusal) : 0;
}

bool base_may_blame(const struct base *base)
{
    return base->refusal == NULL;
}

void base_record_deletion(struct base *base, uint64_t id)
{
    Record__Delete record = RECORD__DELETE__INIT;
    record.id = id;
    base_record(base, RECORD__TYPE__DELETE, &record);
}

void base_raise_data_format(struct base *base, enum data_format format)
{
    Record__Format record = RECORD__FORMAT__INIT;
    record.version = format;
    if (format > base->data_format)
        base_record(base, RECORD__TYPE__FORMAT, &record);
}

int base_require_data_format(const struct base *base, enum data_format format, const char *feature,
                             struct error *err)
{
    if (base->data_format >= format)
        return 0;
    return error_set(err, ERR_LIMIT,
                     "%s waits for the upgrade: it needs data format %d, and this group stays at format %d "
                     "until all of its brokers run a release that knows the newer one",
                     feature, (int)format, (int)base->data_format);
}

bool data_format_apply(struct base *base, uint32_t version)
{
    if (version > DATA_FORMAT_NEWEST)
        return false;
    base->data_format = MAXIMUM(base->data_format, (enum data_format)version);
    return true;
}

void base_announce(const struct base *base, struct listing listing, bool exists)
{
    if (base->catalog_watcher != NULL)
        base->catalog_watcher->on_change(base->catalog_watcher->arg, listing, exists);
}

struct base *base_new(size_t cache_bytes, apply_fn *apply, void *arg)
{
    struct base *base = NEW(struct base);
    *base = (struct base){.next_id = 1,
                          .data_format = DATA_FORMAT_1,
                          .cache_bytes = cache_bytes,
                          .matcher.work = &base->work,
                          .records = spool_new(cache_bytes / SPOOL_SHARE / SPOOL_BUFFERS_MAX),
                          .apply = apply,
                          .apply_arg = arg};
    base->work_share = MINIMUM(WORK_SHARE_LEAST + cache_bytes / KIB, (size_t)WORK_SHARE_MAX);
    return base;
}

void base_free(struct base *base)
{
    spool_free(base->records);
    free(base);
}

struct matcher *base_matcher(struct base *base)
{
    return &base->matcher;
}
