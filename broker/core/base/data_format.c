#include "broker/core/base/internal.h"

enum data_format base_data_format(const struct base *base)
{
    return base->data_format;
}

void base_raise_data_format(struct base *base, enum data_format format)
{
    Record__Format record = RECORD__FORMAT__INIT;
    record.version = format;
    if (format > base->data_format)
        base_record(base, RECORD__TYPE__FORMAT, &record, (struct bytes){0});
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
