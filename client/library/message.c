#include "client/library/message.h"

#include "proto/limits.h"

#include <stdlib.h>

static tq_message *message_over(struct pool *pool, struct bytes payload, size_t properties_size)
{
    tq_message *message = pool_take(pool, sizeof *message + payload.size + 1);
    if (message == NULL)
        return NULL;
    *message = (tq_message){
        .properties = {message->payload, properties_size},
        .body = {message->payload + properties_size, payload.size - properties_size},
    };
    put_u8(put_bytes(message->payload, payload.data, payload.size), 0);
    return message;
}

tq_message *message_from_delivery(struct pool *pool, const Native__Deliver *deliver, struct bytes payload)
{
    tq_message *message = message_over(pool, payload, deliver->properties_size);
    if (message == NULL)
        return NULL;
    message->non_persistent = deliver->non_persistent;
    message->redelivered = deliver->redelivered;
    message->deliveries = deliver->deliveries;
    message->id = deliver->id;
    message->timestamp_ms = deliver->timestamp_ms;
    return message;
}

tq_status tq_message_new(tq_message **message)
{
    *message = message_over(NULL, (struct bytes){0}, 0);
    return *message == NULL ? status_no_memory() : TQ_OK;
}

void tq_message_free(tq_message *message)
{
    if (message == NULL)
        return;
    tq_message_clear_properties(message);
    free(message->own_body);
    pool_give(message);
}

tq_status tq_message_set_body(tq_message *message, const void *data, size_t size)
{
    if (size > MESSAGE_SIZE_CEILING)
        return status_set(TQ_TOO_LARGE, "a body of %zu bytes is more than any broker accepts", size);
    bool fits = size < message->own_body_capacity;
    uint8_t *body = fits ? message->own_body : malloc(size + 1);
    if (body == NULL)
        return status_no_memory();
    if (size > 0)
        memmove(body, data, size); /* `data` may be part of the old body */
    body[size] = 0;
    if (!fits) {
        free(message->own_body);
        message->own_body = body;
        message->own_body_capacity = size + 1;
    }
    message->body = (struct bytes){body, size};
    return TQ_OK;
}

const void *tq_message_body(const tq_message *message)
{
    return message->body.data;
}

size_t tq_message_body_size(const tq_message *message)
{
    return message->body.size;
}

void tq_message_set_persistent(tq_message *message, bool persistent)
{
    message->non_persistent = !persistent;
}

bool tq_message_is_persistent(const tq_message *message)
{
    return !message->non_persistent;
}

uint64_t tq_message_id(const tq_message *message)
{
    return message->id;
}

uint64_t tq_message_timestamp_ms(const tq_message *message)
{
    return message->timestamp_ms;
}

bool tq_message_is_redelivered(const tq_message *message)
{
    return message->redelivered;
}

uint32_t tq_message_deliveries(const tq_message *message)
{
    return message->deliveries;
}
