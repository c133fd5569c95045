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

tq_status tq_message_set_body_type(tq_message *message, tq_body_type type)
{
    if ((unsigned)type >= TQ_BODY_OTHER)
        return status_set(TQ_INVALID, "%d is not a body type that can be sent", (int)type);
    message->marks.type = (uint8_t)type;
    return TQ_OK;
}

tq_body_type tq_message_body_type(const tq_message *message)
{
    return message->marks.type < TQ_BODY_OTHER ? (tq_body_type)message->marks.type : TQ_BODY_OTHER;
}

bool tq_message_is_compressed(const tq_message *message)
{
    return message->marks.compressed;
}

void tq_message_set_persistent(tq_message *message, bool persistent)
{
    message->non_persistent = !persistent;
}

bool tq_message_is_persistent(const tq_message *message)
{
    return !message->non_persistent;
}

tq_status tq_message_set_priority(tq_message *message, int priority)
{
    if (priority < 0 || priority > TQ_PRIORITY_MAX)
        return status_set(TQ_INVALID, "the priority must be from 0 to %d", TQ_PRIORITY_MAX);
    message->priority = (int8_t)(priority - TQ_PRIORITY_NORMAL);
    return TQ_OK;
}

int tq_message_priority(const tq_message *message)
{
    return message->priority + TQ_PRIORITY_NORMAL;
}

void tq_message_set_delay_ms(tq_message *message, uint64_t delay_ms)
{
    message->delay_ms = delay_ms;
}

void tq_message_set_ttl_ms(tq_message *message, uint64_t ttl_ms)
{
    message->ttl_ms = ttl_ms;
}

uint64_t tq_message_id(const tq_message *message)
{
    return message->id;
}

uint64_t tq_message_timestamp_ms(const tq_message *message)
{
    return message->timestamp_ms;
}

uint64_t tq_message_expires_ms(const tq_message *message)
{
    return message->expires_ms;
}

bool tq_message_is_redelivered(const tq_message *message)
{
    return message->redelivered;
}

uint32_t tq_message_deliveries(const tq_message *message)
{
    return message->deliveries;
}

const char *tq_message_destination(const tq_message *message)
{
    return message->destination;
}

tq_death tq_message_death(const tq_message *message)
{
    return (tq_death)message->death;
}

const char *tq_message_death_origin(const tq_message *message)
{
    return message->death_origin;
}

const char *tq_message_death_cause(const tq_message *message)
{
    return message->death_cause;
}

const char *tq_message_group(const tq_message *message)
{
    return message->group;
}

uint32_t tq_message_partition(const tq_message *message)
{
    return message->partition;
}

uint64_t tq_message_offset(const tq_message *message)
{
    return message->offset;
}

tq_status tq_message_set_key(tq_message *message, const char *key)
{
    return tq_message_set_text(message, KEY_PROPERTY, key);
}

const char *tq_message_key(tq_message *message)
{
    const char *key = "";
    tq_message_get_text(message, KEY_PROPERTY, &key);
    return key;
}
