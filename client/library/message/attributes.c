/* What a message has beside its body and its properties. */
#include "client/library/message/message.h"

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
