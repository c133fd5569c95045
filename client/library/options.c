#include "client/library/options.h"

#include "proto/frame.h"

#include <stdlib.h>

const struct tq_options default_options = {
    .nameservers = {.items = {{"127.0.0.1", PORT_NAMESERVER}}, .count = 1},
    .timeout_ms = 60000,
    .window = 8192,
    .window_bytes = 16 * MIB,
};

tq_status tq_options_new(tq_options **options)
{
    *options = malloc(sizeof **options);
    if (*options == NULL)
        return status_no_memory();
    **options = default_options;
    return TQ_OK;
}

void tq_options_free(tq_options *options)
{
    free(options);
}

static tq_status set_addresses(struct address_list *list, struct address_list *replaced, const char *text,
                               uint16_t default_port)
{
    struct address_list parsed = {0};
    struct error err;
    if (address_parse_list(&parsed, text, default_port, &err) != 0)
        return status_set(TQ_INVALID, "%s", err.text);
    if (parsed.count == 0)
        return status_set(TQ_INVALID, "the list of addresses is empty");
    *list = parsed;
    replaced->count = 0;
    return TQ_OK;
}

tq_status tq_options_set_nameservers(tq_options *options, const char *addresses)
{
    return set_addresses(&options->nameservers, &options->brokers, addresses, PORT_NAMESERVER);
}

tq_status tq_options_set_brokers(tq_options *options, const char *addresses)
{
    return set_addresses(&options->brokers, &options->nameservers, addresses, PORT_NATIVE);
}

tq_status tq_options_set_group(tq_options *options, const char *group)
{
    if (!text_is_label(group))
        return status_set(TQ_INVALID, "'%s' is not a name of 1 to %d letters, digits and ._-:", group,
                          LABEL_MAX);
    TEXT_COPY(options->group, group);
    return TQ_OK;
}

tq_status tq_options_set_timeout_ms(tq_options *options, int64_t timeout_ms)
{
    if (timeout_ms <= 0 && timeout_ms != TQ_FOREVER)
        return status_set(TQ_INVALID, "the time-out must be above 0, or TQ_FOREVER");
    options->timeout_ms = timeout_ms == TQ_FOREVER ? UINT64_MAX : (uint64_t)timeout_ms;
    return TQ_OK;
}

static tq_status set_bound(size_t *bound, size_t value, const char *name)
{
    if (value == 0)
        return status_set(TQ_INVALID, "the %s must be above 0", name);
    *bound = value;
    return TQ_OK;
}

tq_status tq_options_set_window(tq_options *options, size_t messages)
{
    return set_bound(&options->window, messages, "window");
}

tq_status tq_options_set_window_bytes(tq_options *options, size_t bytes)
{
    return set_bound(&options->window_bytes, bytes, "window");
}
