/* Converted payloads, kept while somebody is being sent them. */
#include "broker/model/work.h"
#include "broker/session/internal.h"

#define SWEEP_FROM (4 * MIB)

struct conversion_key {
    struct blob *source;
    uint64_t form;
};

struct conversion {
    UT_hash_handle by_key;
    struct conversion_key key;
    struct converted result;
};

void conversions_sweep(struct host *host, bool drops_all)
{
    TABLE_FOR_EACH (struct conversion, conversion, host->conversions, by_key) {
        if (conversion->result.blob->references > 1 && !drops_all)
            continue;
        HASH_DELETE(by_key, host->conversions, conversion);
        blob_end_loan(conversion->key.source, &host->large_output_bytes);
        blob_unref(conversion->key.source);
        blob_unref(conversion->result.blob);
        free(conversion);
    }
    host->converted_bytes = 0;
}

static void keep(struct host *host, struct conversion_key key, struct converted result)
{
    struct conversion *conversion = NEW(struct conversion);
    if (host->converted_bytes >= SWEEP_FROM)
        conversions_sweep(host, false);
    host->converted_bytes += result.blob->size;
    conversion->key = key;
    conversion->result = result;
    blob_ref(result.blob);
    blob_begin_loan(blob_ref(key.source), &host->large_output_bytes);
    TABLE_ADD(by_key, host->conversions, &conversion->key, sizeof key, conversion);
}

struct converted host_convert(struct host *host, struct blob *source, uint64_t form,
                              struct converted (*convert)(const void *arg), const void *arg)
{
    struct conversion_key key = {source, form};
    struct conversion *found = NULL;
    if (source->loans > 0)
        found = TABLE_FIND(by_key, host->conversions, &key, sizeof key);
    if (found != NULL)
        return (struct converted){blob_ref(found->result.blob), found->result.properties_size};
    struct converted result = convert(arg);
    if (host->core != NULL)
        core_charge(host->core, 1 + work_to_copy(source->size + result.blob->size));
    /* One that has a single consumer is not worth it unless it is large. */
    if (result.blob->size > (source->references > 2 ? CHAIN_SHARES_FROM : CHAIN_COUNTS_ABOVE))
        keep(host, key, result);
    return result;
}
