#include "proto/frame.h"

#define HEADER_SIZE_MASK 0xffffffU

static const uint8_t preamble_magic[] = {0x89, 'T', 'Q'};

void preamble_write(uint8_t out[PREAMBLE_SIZE], const struct protocol *protocol)
{
    out = put_bytes(out, preamble_magic, sizeof preamble_magic);
    out = put_u8(out, protocol->letter);
    out = put_u16(out, protocol->oldest_version);
    put_u16(out, protocol->newest_version);
}

bool preamble_names(const uint8_t data[PREAMBLE_SIZE], const struct protocol *protocol)
{
    return memcmp(data, preamble_magic, sizeof preamble_magic) == 0 &&
           data[sizeof preamble_magic] == protocol->letter;
}

int preamble_read(const uint8_t data[PREAMBLE_SIZE], const struct protocol *protocol, uint16_t *version,
                  struct error *err)
{
    if ((data[0] == 0x15 || data[0] == 0x16) && data[1] == 3) /* an alert, or a handshake */
        return error_set(err, ERR_INVALID, "the peer speaks TLS, and this side does not");
    if (memcmp(data, preamble_magic, sizeof preamble_magic) != 0)
        return error_set(err, ERR_INVALID, "the peer does not speak a TandemQ protocol");
    struct cursor cursor = cursor_over(data + sizeof preamble_magic, PREAMBLE_SIZE - sizeof preamble_magic);
    if (cursor_u8(&cursor) != protocol->letter)
        return error_set(err, ERR_INVALID, "the peer does not speak the %s protocol; is the port right?",
                         protocol->name);
    uint16_t oldest = cursor_u16(&cursor);
    uint16_t newest = cursor_u16(&cursor);
    *version = MINIMUM(newest, protocol->newest_version);
    if (*version < MAXIMUM(oldest, protocol->oldest_version))
        return error_set(err, ERR_INVALID,
                         "the peer speaks %s protocol versions %u to %u, this side %u to %u", protocol->name,
                         oldest, newest, protocol->oldest_version, protocol->newest_version);
    return 0;
}

static int check_sizes(const struct frame *frame, const struct frame_kind *kind, size_t max_body_size,
                       struct error *err)
{
    const char *name = kind->header->short_name;
    if (frame->header_size > kind->max_header_size)
        return error_set(err, ERR_INVALID, "a %s frame claims a header of %zu bytes; the limit is %zu", name,
                         frame->header_size, kind->max_header_size);
    if (frame->body.size > 0 && !kind->has_body)
        return error_set(err, ERR_INVALID, "a %s frame claims a body, which it cannot have", name);
    if (frame->body.size > max_body_size)
        return error_set(err, ERR_LIMIT, "a %s frame claims a body of %zu bytes; the limit is %zu", name,
                         frame->body.size, max_body_size);
    return 0;
}

int frame_read(struct frame *frame, const struct protocol *protocol, struct bytes data, size_t max_body_size,
               struct arena *arena, struct error *err)
{
    *frame = (struct frame){.size = FRAME_PREFIX_SIZE};
    if (data.size < FRAME_PREFIX_SIZE)
        return ERR_BUSY;
    struct cursor cursor = cursor_over(data.data, data.size);
    uint32_t first = cursor_u32(&cursor);
    frame->type = first >> 24;
    frame->header_size = first & HEADER_SIZE_MASK;
    frame->body.size = cursor_u32(&cursor);
    if (frame->type >= protocol->kind_count || protocol->kinds[frame->type].header == NULL)
        return error_set(err, ERR_INVALID, "unknown %s frame type %u, perhaps of a newer release",
                         protocol->name, frame->type);
    const struct frame_kind *kind = &protocol->kinds[frame->type];
    int rc = check_sizes(frame, kind, max_body_size, err);
    if (rc != 0)
        return rc;
    frame->size += frame->header_size + frame->body.size;
    if (data.size < frame->size)
        return ERR_BUSY;
    frame->body.data = cursor.data + frame->header_size;
    return frame_read_header(frame, protocol, data, arena, err);
}

int frame_read_header(struct frame *frame, const struct protocol *protocol, struct bytes data,
                      struct arena *arena, struct error *err)
{
    const ProtobufCMessageDescriptor *descriptor = protocol->kinds[frame->type].header;
    arena_reset(arena);
    frame->header =
        arena_unpack(arena, descriptor, (struct bytes){data.data + FRAME_PREFIX_SIZE, frame->header_size});
    if (frame->header == NULL)
        return error_set(err, ERR_INVALID, "a %s frame has a malformed header", descriptor->short_name);
    return 0;
}

size_t frame_head_size(const void *header)
{
    return FRAME_PREFIX_SIZE + codec_size(header);
}

uint8_t *frame_write_head(uint8_t *out, unsigned type, const void *header, size_t body_size)
{
    size_t header_size = codec_pack(header, out + FRAME_PREFIX_SIZE);
    ASSERT(type <= UINT8_MAX && header_size <= HEADER_SIZE_MASK && body_size <= UINT32_MAX);
    out = put_u32(out, type << 24 | (uint32_t)header_size);
    return put_u32(out, (uint32_t)body_size) + header_size;
}
