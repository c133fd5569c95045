#include "client/net/frame_socket.h"

#include "common/huge_pages.h"
#include "proto/client.pb-c.h"
#include "proto/limits.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define BUFFER_SIZE_LEAST (4 * KIB)
#define READ_SIZE_USUAL (256 * KIB) /* a busy socket's input grows to this */
#define BUFFER_KEPT_MAX (4 * MIB)   /* a larger one is freed once it is empty */

static int buffer_resize(struct frame_socket_buffer *buffer, size_t capacity, struct error *err)
{
    uint8_t *data = in_huge_pages_if_large(realloc(buffer->data, capacity), capacity);
    if (data == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    buffer->data = data;
    buffer->capacity = capacity;
    return 0;
}

static void buffer_compact(struct frame_socket_buffer *buffer)
{
    if (buffer->start == 0)
        return;
    buffer->end -= buffer->start;
    memmove(buffer->data, buffer->data + buffer->start, buffer->end);
    buffer->start = 0;
    if (buffer->end == 0 && buffer->capacity > BUFFER_KEPT_MAX) {
        free(buffer->data);
        *buffer = (struct frame_socket_buffer){0};
    }
}

static uint8_t *buffer_append(struct frame_socket_buffer *buffer, size_t size, struct error *err)
{
    buffer_compact(buffer);
    if (size > buffer->capacity - buffer->end &&
        buffer_resize(buffer, MAXIMUM(buffer->end + size, 2 * buffer->capacity), err) != 0)
        return NULL;
    buffer->end += size;
    return buffer->data + buffer->end - size;
}

static void drop_descriptor(struct frame_socket *socket)
{
    if (socket->state != FRAME_SOCKET_CLOSED && socket->descriptor >= 0)
        close(socket->descriptor);
    tcp_race_end(&socket->race);
    socket->descriptor = -1;
    socket->state = FRAME_SOCKET_CLOSED;
}

static int start_connecting(struct frame_socket *socket, const struct tcp_targets *targets, struct error *err)
{
    drop_descriptor(socket);
    int rc = tcp_race_start(&socket->race, targets, err);
    if (rc == 0)
        socket->state = FRAME_SOCKET_CONNECTING;
    return rc;
}

static int dial(struct frame_socket *socket, struct error *err)
{
    struct tcp_targets targets;
    if (tcp_find_targets(&socket->address, AI_NUMERICHOST, &targets) == 0)
        return start_connecting(socket, &targets, err);
    int rc = host_lookup_start(&socket->address, &socket->descriptor, err);
    if (rc == 0)
        socket->state = FRAME_SOCKET_RESOLVING;
    return rc;
}

static int start(struct frame_socket *socket, unsigned type, const void *header, struct error *err)
{
    uint8_t *preamble = buffer_append(&socket->output, PREAMBLE_SIZE, err);
    if (preamble != NULL)
        preamble_write(preamble, socket->protocol);
    int rc = preamble != NULL ? frame_socket_queue(socket, type, header, err) : ERR_LIMIT;
    if (rc == 0 && socket->state == FRAME_SOCKET_CLOSED)
        rc = dial(socket, err);
    if (rc != 0)
        frame_socket_close(socket);
    return rc;
}

int frame_socket_open(struct frame_socket *socket, const struct protocol *protocol,
                      const struct address *address, struct ssl_ctx_st *trust, unsigned type,
                      const void *header, struct error *err)
{
    *socket = (struct frame_socket){.protocol = protocol, .address = *address, .trust = trust};
    return start(socket, type, header, err);
}

int frame_socket_adopt(struct frame_socket *socket, const struct protocol *protocol,
                       const struct address *address, int descriptor, unsigned type, const void *header,
                       struct error *err)
{
    /* Without TLS, the handshake ends as soon as the descriptor is writable. */
    *socket = (struct frame_socket){FRAME_SOCKET_SHAKING_HANDS, descriptor, .protocol = protocol,
                                    .address = *address, .congested = true};
    return start(socket, type, header, err);
}

void frame_socket_close(struct frame_socket *socket)
{
    tls_free(socket->tls);
    drop_descriptor(socket);
    free(socket->input.data);
    free(socket->output.data);
    arena_reset(&socket->arena);
    *socket = (struct frame_socket){0};
}

int frame_socket_queue(struct frame_socket *socket, unsigned type, const void *header, struct error *err)
{
    uint8_t *place = buffer_append(&socket->output, frame_head_size(header), err);
    if (place == NULL)
        return ERR_LIMIT;
    frame_write_head(place, type, header, 0);
    return 0;
}

size_t frame_socket_write(struct frame_socket *socket, struct iovec *parts, size_t count)
{
    size_t offered = 0;
    size_t taken;
    for (size_t i = 0; i < count; i++)
        offered += parts[i].iov_len;
    if (tcp_write(socket->descriptor, socket->tls, parts, count, &taken, ERROR_IGNORED) != 0)
        taken = 0;
    socket->congested = taken < offered;
    socket->bytes_written += taken;
    return taken;
}

bool frame_socket_flush(struct frame_socket *socket)
{
    struct frame_socket_buffer *output = &socket->output;
    if (socket->state == FRAME_SOCKET_OPEN && output->start < output->end)
        output->start += frame_socket_write(
            socket, &(struct iovec){output->data + output->start, output->end - output->start}, 1);
    return output->start == output->end;
}

void frame_socket_tell(struct frame_socket *socket, unsigned type, const void *header)
{
    frame_socket_queue(socket, type, header, ERROR_IGNORED);
    frame_socket_flush(socket);
}

static int make_room_to_read(struct frame_socket_buffer *input, size_t least, struct error *err)
{
    bool was_filled = input->capacity - input->end < least;
    buffer_compact(input);
    if (input->capacity - input->end >= least && !(was_filled && input->capacity < READ_SIZE_USUAL))
        return 0;
    return buffer_resize(input, MAXIMUM(2 * input->capacity, MAXIMUM(2 * least, BUFFER_SIZE_LEAST)), err);
}

int frame_socket_read(struct frame_socket *socket, struct error *err)
{
    struct frame_socket_buffer *input = &socket->input;
    size_t size = 0;
    if ((socket->ready & ~POLLOUT) == 0)
        return 0;
    int rc = make_room_to_read(input, socket->tls != NULL ? TLS_RECORD_SIZE : 1, err);
    if (rc == 0)
        rc = tcp_read(socket->descriptor, socket->tls, input->data + input->end, input->capacity - input->end,
                      &size, err);
    socket->mismatch = rc == ERR_DENIED; /* a client's certificate is refused only after the handshake */
    input->end += size;
    socket->bytes_read += size;
    return rc != 0 ? ERR_IO : 0;
}

static int shake_hands(struct frame_socket *socket, struct error *err)
{
    int rc = socket->tls != NULL ? tls_shake_hands(socket->tls, &socket->congested, err) : 0;
    socket->state = rc == 0 ? FRAME_SOCKET_OPEN : FRAME_SOCKET_SHAKING_HANDS;
    socket->mismatch = rc == ERR_DENIED;
    frame_socket_flush(socket);
    return rc == 0 || rc == ERR_BUSY ? 0 : ERR_IO;
}

static int finish_connecting(struct frame_socket *socket, struct error *err)
{
    int rc = tcp_race_advance(&socket->race, &socket->descriptor, err);
    if (rc == ERR_BUSY)
        return 0;
    if (rc != 0) {
        drop_descriptor(socket);
        return rc;
    }
    socket->state = FRAME_SOCKET_SHAKING_HANDS;
    rc = socket->trust != NULL
             ? tls_open(&socket->tls, socket->trust, socket->descriptor, socket->address.host, err)
             : 0;
    return rc != 0 ? rc : shake_hands(socket, err);
}

int frame_socket_advance(struct frame_socket *socket, struct error *err)
{
    int rc = 0;
    if (socket->ready == 0)
        return 0;
    if (socket->state == FRAME_SOCKET_RESOLVING) {
        struct tcp_targets targets;
        rc = host_lookup_finish(&targets, socket->descriptor, err);
        rc = rc != 0 ? rc : start_connecting(socket, &targets, err);
    } else if (socket->state == FRAME_SOCKET_CONNECTING) {
        rc = finish_connecting(socket, err);
    } else if (socket->state == FRAME_SOCKET_SHAKING_HANDS) {
        rc = shake_hands(socket, err);
    } else {
        frame_socket_flush(socket);
        rc = frame_socket_read(socket, err);
    }
    socket->ready = 0;
    return rc;
}

int frame_socket_next(struct frame_socket *socket, struct frame *frame, struct error *err)
{
    struct frame_socket_buffer *input = &socket->input;
    _Static_assert(PREAMBLE_SIZE == FRAME_PREFIX_SIZE, "one check serves both");
    if (input->end - input->start < FRAME_PREFIX_SIZE)
        return ERR_BUSY;
    if (!socket->greeted) {
        uint16_t version = 0;
        socket->mismatch = preamble_read(input->data + input->start, socket->protocol, &version, err) != 0;
        if (socket->mismatch)
            return ERR_INVALID;
        socket->greeted = true;
        input->start += PREAMBLE_SIZE;
    }
    struct bytes waiting = {input->data + input->start, input->end - input->start};
    int rc = frame_read(frame, socket->protocol, waiting, MESSAGE_SIZE_CEILING, &socket->arena, err);
    if (rc == 0)
        input->start += frame->size;
    return rc;
}

int frame_socket_answer(struct frame_socket *socket, struct frame *frame, struct error *err)
{
    int rc = frame_socket_advance(socket, err);
    while (rc == 0 && (rc = frame_socket_next(socket, frame, err)) == 0)
        if (socket->protocol != &native_protocol || frame->type != NATIVE__TYPE__PING)
            break;
    return rc;
}

static struct pollfd entry_of(const struct frame_socket *socket)
{
    if (socket->state == FRAME_SOCKET_CONNECTING)
        return socket->race.awaited;
    return (struct pollfd){socket->descriptor, socket->congested ? POLLIN | POLLOUT : POLLIN, 0};
}

void frame_socket_poll(struct frame_socket *socket, int timeout_ms)
{
    struct pollfd entry = entry_of(socket);
    poll(&entry, 1, timeout_ms);
    socket->ready = entry.revents;
}

static bool socket_set_grow(struct socket_set *set)
{
    size_t capacity = MAXIMUM(2 * set->capacity, (size_t)ADDRESS_LIST_MAX);
    struct frame_socket **sockets =
        (struct frame_socket **)reallocarray((void *)set->sockets, capacity, sizeof(struct frame_socket *));
    if (sockets == NULL)
        return false;
    set->sockets = sockets;
    struct pollfd *entries = reallocarray(set->entries, capacity + 1, sizeof *entries);
    if (entries == NULL)
        return false;
    set->entries = entries;
    set->capacity = capacity;
    return true;
}

/* Closed sockets are left out, because poll takes no more entries than the process may have descriptors. */
bool socket_set_add(struct socket_set *set, struct frame_socket *socket)
{
    if (set->count == set->capacity && !socket_set_grow(set))
        return false;
    if (socket->state != FRAME_SOCKET_CLOSED) {
        set->sockets[set->count] = socket;
        set->entries[set->count++] = entry_of(socket);
    }
    return true;
}

bool socket_set_poll(struct socket_set *set, int wake, int timeout_ms)
{
    set->entries[set->count] = (struct pollfd){wake, POLLIN, 0};
    poll(set->entries, set->count + 1, timeout_ms);
    for (size_t i = 0; i < set->count; i++)
        set->sockets[i]->ready = set->entries[i].revents;
    return set->entries[set->count].revents != 0;
}

void socket_set_release(struct socket_set *set)
{
    free((void *)set->sockets);
    free(set->entries);
}
