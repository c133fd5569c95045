#include "broker/protocols/native/framing.h"

#include "proto/client.pb-c.h"

void native_write_preamble(struct client *client)
{
    preamble_write(chain_extend(client_output(client), PREAMBLE_SIZE), &native_protocol);
}

void native_write_ping(struct client *client, struct chain *out)
{
    Native__Ping ping = NATIVE__PING__INIT;
    (void)client;
    frame_append(out, NATIVE__TYPE__PING, &ping, NULL);
}

int native_take_frame(struct client *client, struct native_framing *framing, struct bytes data, size_t *size,
                      native_frame_fn *handle, struct error *err)
{
    struct arena arena;
    struct frame frame;
    *size = PREAMBLE_SIZE;
    if (framing->version == 0)
        return data.size < PREAMBLE_SIZE ? ERR_UNFINISHED
                                         : preamble_read(data.data, &native_protocol, &framing->version, err);
    arena_init(&arena);
    int rc = frame_read(&frame, &native_protocol, data, framing->max_body_size, &arena, err);
    *size = frame.size;
    if (rc == ERR_BUSY)
        rc = ERR_UNFINISHED;
    else if (rc == 0 && (rc = handle(client, &frame, err)) != 0 && rc != ERR_BUSY)
        rc = ERR_INVALID;
    arena_reset(&arena);
    return rc;
}
