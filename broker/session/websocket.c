#include "broker/session/websocket.h"

#include "common/address.h"
#include "common/memory.h"
#include "common/text.h"

#include <sha1.h>
#include <sodium.h>
#include <stdio.h>
#include <strings.h>
#include <wslay/wslay.h>

#define ACCEPT_SALT "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum {
    KEY_SIZE = 24,
    FINAL_BIT = 0x80,
};

struct websocket {
    wslay_event_context_ptr events;
    bool is_in_control_frame;
    /* During websocket_read. */
    struct bytes input;
    struct buffer *stream;
    struct chain *answers;
};

/* NULL for a header that is absent. */
struct upgrade {
    const char *protocol;
    const char *version;
    const char *key;
    const char *origin;
    const char *subprotocols;
};

static struct upgrade read_upgrade(char *rest)
{
    struct upgrade request = {0};
    const struct {
        const char *name;
        const char **value;
    } headers[] = {
        {"Upgrade", &request.protocol},
        {"Sec-WebSocket-Version", &request.version},
        {"Sec-WebSocket-Key", &request.key},
        {"Origin", &request.origin},
        {"Sec-WebSocket-Protocol", &request.subprotocols},
    };
    for (char *value; (value = strsep(&rest, "\r\n")) != NULL;) {
        const char *name = strsep(&value, ":");
        for (size_t i = 0; value != NULL && i < COUNT_OF(headers); i++)
            if (strcasecmp(name, headers[i].name) == 0)
                *headers[i].value = value + strspn(value, " \t");
    }
    return request;
}

/* Its Host header proves nothing: a page's own name can be made to lead to this broker. */
static bool is_allowed(const char *origin, const char *origins)
{
    const char *start = strstr(origin, "://");
    char host[HOST_MAX + 1];
    if (text_list_has(origins, origin) || text_list_has(origins, "*"))
        return true;
    if (start == NULL)
        return false;
    start += strlen("://") + (start[strlen("://")] == '[');
    text_copy(host, MINIMUM(sizeof host, 1 + strcspn(start, start[-1] == '[' ? "]" : ":")), start);
    return address_is_loopback(host);
}

static void add_text(struct chain *out, const char *text)
{
    put_bytes(chain_extend(out, strlen(text)), text, strlen(text));
}

static void write_consent(struct chain *out, const struct upgrade *request, const char *const *subprotocols)
{
    uint8_t digest[SHA1_DIGEST_LENGTH];
    char accept[sodium_base64_ENCODED_LEN(SHA1_DIGEST_LENGTH, sodium_base64_VARIANT_ORIGINAL)];
    SHA1_CTX hash;
    SHA1Init(&hash);
    SHA1Update(&hash, (const uint8_t *)request->key, KEY_SIZE);
    SHA1Update(&hash, (const uint8_t *)ACCEPT_SALT, strlen(ACCEPT_SALT));
    SHA1Final(digest, &hash);
    sodium_bin2base64(accept, sizeof accept, digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL);
    add_text(out, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n");
    add_text(out, "Sec-WebSocket-Accept: ");
    add_text(out, accept);
    for (size_t i = 0; request->subprotocols != NULL && subprotocols[i] != NULL; i++) {
        if (text_list_has(request->subprotocols, subprotocols[i])) {
            add_text(out, "\r\nSec-WebSocket-Protocol: ");
            add_text(out, subprotocols[i]);
            break;
        }
    }
    add_text(out, "\r\n\r\n");
}

static int refuse(struct chain *out, const char *status, const char *why, struct error *err)
{
    char text[2 * ERROR_TEXT_MAX];
    snprintf(text, sizeof text,
             "HTTP/1.1 %s\r\nSec-WebSocket-Version: 13\r\nContent-Type: text/plain\r\nContent-Length: "
             "%zu\r\nConnection: close\r\n\r\n%s\n",
             status, strlen(why) + 1, why);
    add_text(out, text);
    return error_set(err, ERR_INVALID, "%s", why);
}

static ssize_t give_input(wslay_event_context_ptr events, uint8_t *out, size_t capacity, int flags, void *arg)
{
    struct bytes *input = &((struct websocket *)arg)->input;
    size_t size = MINIMUM(capacity, input->size);
    (void)flags;
    if (size == 0) {
        wslay_event_set_error(events, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(out, input->data, size);
    *input = (struct bytes){input->data + size, input->size - size};
    return (ssize_t)size;
}

static ssize_t take_output(wslay_event_context_ptr events, const uint8_t *data, size_t size, int flags,
                           void *arg)
{
    (void)events;
    (void)flags;
    put_bytes(chain_extend(((struct websocket *)arg)->answers, size), data, size);
    return (ssize_t)size;
}

static void on_frame_start(wslay_event_context_ptr events,
                           const struct wslay_event_on_frame_recv_start_arg *frame, void *arg)
{
    (void)events;
    ((struct websocket *)arg)->is_in_control_frame = wslay_is_ctrl_frame(frame->opcode);
}

static void on_frame_chunk(wslay_event_context_ptr events,
                           const struct wslay_event_on_frame_recv_chunk_arg *chunk, void *arg)
{
    struct websocket *websocket = arg;
    (void)events;
    if (!websocket->is_in_control_frame)
        buffer_append(websocket->stream, chunk->data, chunk->data_length);
}

static struct websocket *websocket_new(void)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = give_input,
        .send_callback = take_output,
        .on_frame_recv_start_callback = on_frame_start,
        .on_frame_recv_chunk_callback = on_frame_chunk,
    };
    struct websocket *websocket = NEW(struct websocket);
    ASSERT(wslay_event_context_server_init(&websocket->events, &callbacks, websocket) == 0);
    wslay_event_config_set_no_buffering(websocket->events, 1);
    return websocket;
}

int websocket_accept(struct websocket **websocket, struct bytes data, size_t *size,
                     const struct websocket_offer *offer, const char *origins, struct chain *answer,
                     struct error *err)
{
    char text[UPGRADE_SIZE_MAX + 1];
    const uint8_t *end = memmem(data.data, MINIMUM(data.size, (size_t)UPGRADE_SIZE_MAX), "\r\n\r\n", 4);
    if (end == NULL)
        return data.size < UPGRADE_SIZE_MAX
                   ? ERR_BUSY
                   : refuse(answer, "431 Request Header Fields Too Large", "the request is too large", err);
    *size = (size_t)(end - data.data) + 4;
    *put_bytes((uint8_t *)text, data.data, *size) = '\0';
    struct upgrade request = read_upgrade(text);
    struct error usage;
    error_format(&usage, "this port speaks %s, plain or over WebSocket 13", offer->protocol);
    if (request.protocol == NULL || strcasecmp(request.protocol, "websocket") != 0 ||
        request.version == NULL || strcmp(request.version, "13") != 0 || request.key == NULL ||
        strlen(request.key) != KEY_SIZE)
        return refuse(answer, "400 Bad Request", usage.text, err);
    if (request.origin != NULL && !is_allowed(request.origin, origins))
        return refuse(answer, "403 Forbidden",
                      "the page's origin is not among the broker's --websocket-origins", err);
    write_consent(answer, &request, offer->subprotocols);
    *websocket = websocket_new();
    return 0;
}

void websocket_free(struct websocket *websocket)
{
    if (websocket != NULL)
        wslay_event_context_free(websocket->events);
    free(websocket);
}

bool websocket_read(struct websocket *websocket, struct bytes data, struct buffer *stream,
                    struct chain *answers)
{
    websocket->input = data;
    websocket->stream = stream;
    websocket->answers = answers;
    bool is_whole = wslay_event_recv(websocket->events) == 0 && wslay_event_send(websocket->events) == 0;
    return is_whole && wslay_event_want_read(websocket->events);
}

/* The library cannot write a header apart from its payload, which is shared. */
void websocket_begin_message(struct chain *out, size_t size, bool is_text)
{
    size_t width = size < 126 ? 0 : size <= UINT16_MAX ? 2 : 8;
    uint8_t *header =
        put_u8(chain_extend(out, 2 + width), FINAL_BIT | (is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME));
    put_integer(put_u8(header, width == 0 ? (uint8_t)size : width == 2 ? 126 : 127), size, width);
}

void websocket_write_close(struct chain *out)
{
    put_u16(put_u8(put_u8(chain_extend(out, 4), FINAL_BIT | WSLAY_CONNECTION_CLOSE), 2),
            WSLAY_CODE_NORMAL_CLOSURE);
}
