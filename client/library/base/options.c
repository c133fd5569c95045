#include "client/library/base/options.h"

#include "client/library/base/vm.h"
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
    if (options != NULL)
        explicit_bzero(options->password, sizeof options->password);
    free(options);
}

tq_status options_check_label(const char *text)
{
    if (!text_is_label(text))
        return status_set(TQ_INVALID, "'%s' is not a name of 1 to %d letters, digits and ._-:", text,
                          LABEL_MAX);
    return TQ_OK;
}

static tq_status set_addresses(struct address_list *list, struct address_list *replaced, const char *text,
                               uint16_t default_port)
{
    struct address_list parsed = {0};
    struct error err;
    if (default_port == PORT_NATIVE && text_begins_with(text, VM_SCHEME)) {
        if (options_check_label(text + strlen(VM_SCHEME)) != TQ_OK)
            return TQ_INVALID;
        parsed.items[parsed.count++] = address_of(text, 0);
    } else if (address_parse_list(&parsed, text, default_port, &err) != 0) {
        return status_set(TQ_INVALID, "%s", err.text);
    }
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
    if (options_check_label(group) != TQ_OK)
        return TQ_INVALID;
    TEXT_COPY(options->group, group);
    return TQ_OK;
}

tq_status tq_options_set_credentials(tq_options *options, const char *user, const char *password)
{
    if (!text_is_printable(user, USER_NAME_MAX))
        return status_set(TQ_INVALID, "a user's name must be 1 to %d bytes of printable UTF-8",
                          USER_NAME_MAX);
    if (strlen(password) > SECRET_SIZE_MAX)
        return status_set(TQ_INVALID, "a password can have %d bytes", SECRET_SIZE_MAX);
    TEXT_COPY(options->user, user);
    TEXT_COPY(options->password, password);
    return TQ_OK;
}

static tq_status check_file_name(const char *text)
{
    if (text[0] == '\0' || strlen(text) > FILE_NAME_MAX)
        return status_set(TQ_INVALID, "a file's name must be 1 to %d bytes", FILE_NAME_MAX);
    return TQ_OK;
}

tq_status tq_options_set_tls(tq_options *options, const char *ca_file)
{
    if (ca_file != NULL && check_file_name(ca_file) != TQ_OK)
        return TQ_INVALID;
    options->uses_tls = true;
    TEXT_COPY(options->tls_ca, ca_file != NULL ? ca_file : "");
    return TQ_OK;
}

tq_status tq_options_set_certificate(tq_options *options, const char *certificate_file, const char *key_file)
{
    if (check_file_name(certificate_file) != TQ_OK || check_file_name(key_file) != TQ_OK)
        return TQ_INVALID;
    options->uses_tls = true;
    TEXT_COPY(options->tls_cert, certificate_file);
    TEXT_COPY(options->tls_key, key_file);
    return TQ_OK;
}

tq_status tq_options_set_timeout_ms(tq_options *options, int64_t timeout_ms)
{
    if (timeout_ms <= 0 && timeout_ms != TQ_FOREVER)
        return status_set(TQ_INVALID, "the time-out must be above 0, or TQ_FOREVER");
    options->timeout_ms = timeout_ms == TQ_FOREVER ? UINT64_MAX : (uint64_t)timeout_ms;
    return TQ_OK;
}

static tq_status set_window(size_t *bound, size_t value)
{
    if (value == 0)
        return status_set(TQ_INVALID, "the window must be above 0");
    *bound = value;
    return TQ_OK;
}

tq_status tq_options_set_window(tq_options *options, size_t messages)
{
    return set_window(&options->window, messages);
}

tq_status tq_options_set_window_bytes(tq_options *options, size_t bytes)
{
    return set_window(&options->window_bytes, bytes);
}
