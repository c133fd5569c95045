#include "broker/session/conversions.h"

#include "broker/core/core.h"
#include "broker/model/work.h"
#include "common/chain.h"
#include "common/table.h"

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

static void drop(struct conversions *conversions, struct conversion *conversion)
{
    HASH_DELETE(by_key, conversions->kept, conversion);
    blob_end_loan(conversion->key.source, conversions->output_bytes);
    blob_unref(conversion->key.source);
    blob_unref(conversion->result.blob);
    free(conversion);
}

void conversions_sweep(struct conversions *conversions)
{
    TABLE_FOR_EACH (struct conversion, conversion, conversions->kept, by_key)
        if (conversion->result.blob->references == 1)
            drop(conversions, conversion);
    conversions->bytes_since_sweep = 0;
}

void conversions_release(struct conversions *conversions)
{
    while (conversions->kept != NULL)
        drop(conversions, conversions->kept);
}

static void keep(struct conversions *conversions, struct conversion_key key, struct converted result)
{
    struct conversion *conversion = NEW(struct conversion);
    if (conversions->bytes_since_sweep >= SWEEP_FROM)
        conversions_sweep(conversions);
    conversions->bytes_since_sweep += result.blob->size;
    conversion->key = key;
    conversion->result = result;
    blob_ref(result.blob);
    blob_begin_loan(blob_ref(key.source), conversions->output_bytes);
    TABLE_ADD(by_key, conversions->kept, &conversion->key, sizeof key, conversion);
}

struct converted conversions_get(struct conversions *conversions, struct blob *source, uint64_t form,
                                 convert_fn *convert, const void *arg)
{
    struct conversion_key key = {source, form};
    struct conversion *found = NULL;
    if (source->loans > 0)
        found = TABLE_FIND(by_key, conversions->kept, &key, sizeof key);
    if (found != NULL)
        return (struct converted){blob_ref(found->result.blob), found->result.properties_size};
    struct converted result = convert(arg);
    if (conversions->core != NULL)
        core_charge(conversions->core, 1 + work_to_copy(source->size + result.blob->size));
    /* One that has a single consumer is not worth it unless it is large. */
    if (result.blob->size > (source->references > 2 ? CHAIN_SHARES_FROM : CHAIN_COUNTS_ABOVE))
        keep(conversions, key, result);
    return result;
}
