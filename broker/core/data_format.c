#include "broker/core/data_format.h"

#include "broker/core/internal.h"

enum data_format core_data_format(const struct core *core)
{
    return core->data_format;
}

void core_raise_data_format(struct core *core, enum data_format format)
{
    Record__Format record = RECORD__FORMAT__INIT;
    record.version = format;
    if (format > core->data_format)
        core_record(core, RECORD__TYPE__FORMAT, &record, (struct bytes){0});
}

int core_require_data_format(const struct core *core, enum data_format format, const char *feature,
                             struct error *err)
{
    if (core->data_format >= format)
        return 0;
    return error_set(err, ERR_LIMIT,
                     "%s waits for the upgrade: it needs data format %d, and this group stays at format %d "
                     "until all of its brokers run a release that knows the newer one",
                     feature, (int)format, (int)core->data_format);
}

bool data_format_apply(struct core *core, uint32_t version)
{
    if (version > DATA_FORMAT_NEWEST)
        return false;
    core->data_format = MAXIMUM(core->data_format, (enum data_format)version);
    return true;
}
