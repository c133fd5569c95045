#include "client/library/listener/listener.h"

#include <stdlib.h>

const struct tq_listener_options default_listener_options = {
    .workers = 1, .batch = 1, .longest_pause_ms = 5000};

tq_status tq_listener_options_new(tq_listener_options **options)
{
    *options = malloc(sizeof **options);
    if (*options == NULL)
        return status_no_memory();
    **options = default_listener_options;
    return TQ_OK;
}

void tq_listener_options_free(tq_listener_options *options)
{
    free(options);
}

tq_status tq_listener_options_set_workers(tq_listener_options *options, size_t workers)
{
    if (workers == 0 || workers > LISTENER_WORKERS_MAX)
        return status_set(TQ_INVALID, "a listener has from 1 to %d workers", LISTENER_WORKERS_MAX);
    options->workers = workers;
    return TQ_OK;
}

tq_status tq_listener_options_set_batch(tq_listener_options *options, size_t messages)
{
    if (messages == 0 || messages > LISTENER_BATCH_MAX)
        return status_set(TQ_INVALID, "a batch has from 1 to %d messages", LISTENER_BATCH_MAX);
    options->batch = messages;
    return TQ_OK;
}

void tq_listener_options_set_transacted(tq_listener_options *options, bool transacted)
{
    options->transacted = transacted;
}

void tq_listener_options_set_longest_pause_ms(tq_listener_options *options, uint32_t pause_ms)
{
    options->longest_pause_ms = pause_ms;
}

void tq_listener_options_set_on_trouble(tq_listener_options *options, tq_trouble_fn *on_trouble)
{
    options->on_trouble = on_trouble;
}
