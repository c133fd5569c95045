#include "client/library/message/message.h"

#include "proto/limits.h"

#include <stdlib.h>

static tq_message *message_over(struct pool *pool, struct bytes payload, size_t properties_size,
                                size_t texts_size)
{
    tq_message *message = pool_take(pool, sizeof *message + payload.size + 1 + texts_size);
    if (message == NULL)
        return NULL;
    *message = (tq_message){
        .properties = {message->payload, properties_size},
        .body = {message->payload + properties_size, payload.size - properties_size},
        .group = "",
        .destination = "",
        .death_origin = "",
        .death_cause = "",
    };
    put_u8(put_bytes(message->payload, payload.data, payload.size), 0);
    return message;
}

static struct destination origin_of(const Native__Death *death)
{
    return (struct destination){death->kind, death->name};
}

static size_t death_texts_size(const Native__Death *death)
{
    return death == NULL ? 0 : destination_text_size(origin_of(death)) + strlen(death->cause) + 1;
}

static void note_death(tq_message *message, const Native__Death *death, char *texts)
{
    bool is_known =
        death->reason > NATIVE__DEATH__REASON__NO_REASON && (int)death->reason <= (int)TQ_DEATH_LENGTH_LIMIT;
    message->death = is_known ? (uint8_t)death->reason : (uint8_t)TQ_DEATH_OTHER;
    message->death_origin = texts;
    char *cause = destination_write(texts, origin_of(death));
    message->death_cause = memcpy(cause, death->cause, strlen(death->cause) + 1);
}

tq_message *message_from_delivery(struct pool *pool, const Native__Deliver *deliver, struct bytes payload,
                                  struct destination subscribed, const char *group)
{
    struct destination source =
        deliver->name[0] == '\0' ? subscribed : (struct destination){deliver->kind, deliver->name};
    tq_message *message =
        message_over(pool, payload, deliver->properties_size,
                     strlen(group) + 1 + destination_text_size(source) + death_texts_size(deliver->death));
    if (message == NULL)
        return NULL;
    message->properties.size =
        body_marks_extract(&message->marks, message->payload, message->properties.size);
    message->priority = (int8_t)MINIMUM(MAXIMUM(deliver->priority, -TQ_PRIORITY_NORMAL),
                                        TQ_PRIORITY_MAX - TQ_PRIORITY_NORMAL);
    message->non_persistent = deliver->non_persistent;
    message->redelivered = deliver->redelivered;
    message->deliveries = deliver->deliveries;
    message->id = deliver->id;
    message->partition = deliver->partition;
    message->offset = deliver->offset;
    message->timestamp_ms = deliver->timestamp_ms;
    message->expires_ms = deliver->expires_ms;
    char *texts = (char *)message->payload + payload.size + 1;
    message->group = texts;
    texts = stpcpy(texts, group) + 1;
    message->destination = texts;
    texts = destination_write(texts, source);
    if (deliver->death != NULL)
        note_death(message, deliver->death, texts);
    return message;
}

tq_status tq_message_new(tq_message **message)
{
    *message = message_over(NULL, (struct bytes){0}, 0, 0);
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
    message->marks.compressed = false;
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
