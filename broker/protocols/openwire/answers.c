/* Writing commands, responses and exceptions. */
#include "broker/protocols/openwire/connection.h"
#include "broker/protocols/openwire/java_text.h"

#include <stdarg.h>
#include <stdio.h>

#define XA_EXCEPTION "javax.transaction.xa.XAException"

/* Clients of version 6 turn javax.jms into jakarta.jms, and all read an XA error's code from its text. */
static const struct {
    const char *class_name;
    const char *ending;
} exceptions[] = {
    [EXCEPTION_GENERAL] = {"javax.jms.JMSException", ""},
    [EXCEPTION_ILLEGAL_STATE] = {"javax.jms.IllegalStateException", ""},
    [EXCEPTION_CLIENT_ID] = {"javax.jms.InvalidClientIDException", ""},
    [EXCEPTION_SECURITY] = {"java.lang.SecurityException", ""},
    [EXCEPTION_DESTINATION] = {"javax.jms.InvalidDestinationException", ""},
    [EXCEPTION_SELECTOR] = {"javax.jms.InvalidSelectorException", ""},
    [EXCEPTION_RESOURCE] = {"javax.jms.ResourceAllocationException", ""},
    [EXCEPTION_ROLLED_BACK] = {"javax.jms.TransactionRolledBackException", ""},
    [EXCEPTION_XA_ROLLED_BACK] = {XA_EXCEPTION, "; xaErrorCode:100"},
    [EXCEPTION_XA_UNKNOWN] = {XA_EXCEPTION, "; xaErrorCode:-4"},
    [EXCEPTION_XA_INVALID] = {XA_EXCEPTION, "; xaErrorCode:-5"},
    [EXCEPTION_XA_PROTOCOL] = {XA_EXCEPTION, "; xaErrorCode:-6"},
};

void connection_write(struct connection *connection, struct chain *out, const struct wire_command *command,
                      const struct outgoing *outgoing)
{
    struct buffer *encoded = &server_of(connection)->encoded;
    const struct bytes *content = outgoing != NULL ? &outgoing->command.message.content : NULL;
    struct encoder encoder = {.out = encoded, .version = connection->version, .left_out = content};
    encoded->size = 0;
    buffer_extend(encoded, 4);
    codec_encode(&encoder, command);
    put_u32(encoded->data, (uint32_t)(encoded->size - 4 + (content != NULL ? content->size : 0)));
    if (outgoing != NULL && encoder.gap > 0) {
        uint8_t *head = chain_extend(out, encoder.gap + outgoing->prefix_size);
        put_bytes(put_bytes(head, encoded->data, encoder.gap), outgoing->prefix, outgoing->prefix_size);
        chain_add_part(out, outgoing->blob, outgoing->body);
    }
    size_t rest = encoded->size - encoder.gap;
    put_bytes(chain_extend(out, rest), encoded->data + encoder.gap, rest);
    if (encoded->capacity > SCRATCH_KEPT_MAX)
        buffer_release(encoded);
}

int connection_respond(struct connection *connection, const struct wire_command *request,
                       struct wire_command response)
{
    response.response.request = request->id;
    if (request->wants_response)
        connection_write(connection, client_answer(&connection->client, 0), &response, NULL);
    return 0;
}

int connection_confirm(struct connection *connection, const struct wire_command *request)
{
    return request->wants_response
               ? connection_respond(connection, request, (struct wire_command){.type = TYPE_RESPONSE})
               : 0;
}

static void write_exception(struct connection *connection, struct chain *out,
                            const struct wire_command *request, enum exception exception, const char *reason)
{
    uint8_t text[2 * ERROR_TEXT_MAX + sizeof "; xaErrorCode:100"];
    struct bytes ending = bytes_of_text(exceptions[exception].ending);
    size_t size =
        java_text_from_utf8(text, (struct bytes){(const uint8_t *)reason, strnlen(reason, ERROR_TEXT_MAX)});
    put_bytes(text + size, ending.data, ending.size);
    struct wire_command answer = {
        .type = request->wants_response ? TYPE_EXCEPTION_RESPONSE : TYPE_CONNECTION_ERROR,
        .response = {.request = request->id,
                     .exception = {exceptions[exception].class_name, .text = {text, size + ending.size}}},
    };
    connection_write(connection, out, &answer, NULL);
}

int connection_refuse(struct connection *connection, const struct wire_command *request,
                      enum exception exception, const char *format, ...)
{
    char reason[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    write_exception(connection, client_answer(&connection->client, 0), request, exception, reason);
    return 0;
}

static enum exception exception_of(int rc)
{
    switch (rc) {
    case ERR_INVALID:
    case ERR_NOT_FOUND:
        return EXCEPTION_DESTINATION;
    case ERR_DENIED:
        return EXCEPTION_SECURITY;
    case ERR_SYNTAX:
        return EXCEPTION_SELECTOR;
    case ERR_BUSY:
    case ERR_LIMIT:
    case ERR_NO_SPACE:
        return EXCEPTION_RESOURCE;
    default:
        return EXCEPTION_GENERAL;
    }
}

int connection_conclude(struct connection *connection, const struct wire_command *request, int rc,
                        const struct error *err)
{
    return rc == 0 ? connection_confirm(connection, request)
                   : connection_refuse(connection, request, exception_of(rc), "%s", err->text);
}

int connection_conclude_privately(struct connection *connection, const struct wire_command *request, int rc,
                                  const struct error *err)
{
    if (rc != 0 || !request->wants_response)
        return connection_conclude(connection, request, rc, err);
    struct wire_command response = {.type = TYPE_RESPONSE, .response.request = request->id};
    connection_write(connection, client_private_answer(&connection->client), &response, NULL);
    return 0;
}

/* A ConnectionError would reach the application's exception listener, where a failover must go unnoticed. */
void connection_say_farewell(struct client *client, struct chain *out)
{
    struct connection *connection = connection_of(client);
    if (client->parting == PARTING_FAULT && connection->version != 0)
        write_exception(connection, out, &(struct wire_command){0}, EXCEPTION_GENERAL, client->reason);
}
