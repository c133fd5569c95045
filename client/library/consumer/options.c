#include "client/library/consumer/options.h"

#include "common/text.h"
#include "proto/limits.h"

#include <stdlib.h>

static const tq_consumer_options defaults = {.prefetch = 1024, .prefetch_bytes = 16 * MIB};

tq_status consumer_options_copy(tq_consumer_options *copy, const tq_consumer_options *options)
{
    *copy = options != NULL ? *options : defaults;
    const char *selector = copy->selector;
    copy->selector = NULL;
    return tq_consumer_options_set_selector(copy, selector);
}

tq_status durable_name_set(struct durable_name *durable, const char *name, const char *client_id)
{
    client_id = client_id != NULL ? client_id : "";
    if (!text_is_printable(name, DURABLE_NAME_MAX) ||
        (client_id[0] != '\0' && !text_is_printable(client_id, DURABLE_NAME_MAX)))
        return status_set(TQ_INVALID,
                          "a subscription's name and client id must be 1 to %d bytes of printable UTF-8",
                          DURABLE_NAME_MAX);
    TEXT_COPY(durable->name, name);
    TEXT_COPY(durable->client_id, client_id);
    return TQ_OK;
}

tq_status tq_consumer_options_new(tq_consumer_options **options)
{
    *options = malloc(sizeof **options);
    if (*options == NULL)
        return status_no_memory();
    **options = defaults;
    return TQ_OK;
}

void tq_consumer_options_free(tq_consumer_options *options)
{
    if (options != NULL)
        free(options->selector);
    free(options);
}

tq_status tq_consumer_options_set_prefetch(tq_consumer_options *options, size_t messages)
{
    if (messages == 0 || messages > PREFETCH_MAX)
        return status_set(TQ_INVALID, "the prefetch must be from 1 to %d messages", PREFETCH_MAX);
    options->prefetch = (uint32_t)messages;
    options->has_prefetch = true;
    return TQ_OK;
}

tq_status tq_consumer_options_set_prefetch_bytes(tq_consumer_options *options, size_t bytes)
{
    if (bytes == 0)
        return status_set(TQ_INVALID, "the prefetch must be above 0");
    options->prefetch_bytes = bytes;
    return TQ_OK;
}

tq_status tq_consumer_options_set_selector(tq_consumer_options *options, const char *selector)
{
    char *copy = NULL;
    if (selector != NULL && strlen(selector) > SELECTOR_TEXT_MAX)
        return status_set(TQ_INVALID, "a selector can have at most %d bytes", SELECTOR_TEXT_MAX);
    if (selector != NULL && (copy = strdup(selector)) == NULL)
        return status_no_memory();
    free(options->selector);
    options->selector = copy;
    return TQ_OK;
}

tq_status tq_consumer_options_set_durable(tq_consumer_options *options, const char *name,
                                          const char *client_id)
{
    if (name != NULL)
        return durable_name_set(&options->durable, name, client_id);
    options->durable = (struct durable_name){0};
    return TQ_OK;
}

void tq_consumer_options_set_exclusive(tq_consumer_options *options, bool exclusive)
{
    options->exclusive = exclusive;
}

void tq_consumer_options_set_browse(tq_consumer_options *options, bool browse)
{
    options->browse = browse;
}

tq_status tq_consumer_options_set_start(tq_consumer_options *options, tq_start start, uint64_t at)
{
    if ((unsigned)start > TQ_START_TIME)
        return status_set(TQ_INVALID, "%d is not a place to start", (int)start);
    options->start = start;
    options->start_at = start >= TQ_START_OFFSET ? at : 0;
    return TQ_OK;
}

tq_status tq_consumer_options_set_partition(tq_consumer_options *options, int32_t partition)
{
    if (partition < TQ_ALL_PARTITIONS)
        return status_set(TQ_INVALID, "a partition is 0 or more, or TQ_ALL_PARTITIONS");
    options->partition = (uint32_t)partition + 1;
    return TQ_OK;
}
