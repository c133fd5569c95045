/* References to messages: their records, their memory, and what consumers see of them. */
#include "broker/core/checkpoint/internal.h"

Record__Envelope message_encode(const struct message *message)
{
    const struct envelope *envelope = &message->envelope;
    Record__Envelope wire = RECORD__ENVELOPE__INIT;
    wire.id = envelope->id;
    wire.size = envelope->size;
    wire.properties_size = envelope->properties_size;
    wire.format = envelope->format;
    wire.priority = envelope->priority;
    wire.non_persistent = envelope->non_persistent;
    wire.timestamp_ms = envelope->timestamp_ms;
    wire.expires_ms = envelope->expires_ms;
    wire.group = envelope->group;
    wire.ends_group = envelope->ends_group;
    wire.shared = envelope->is_shared;
    wire.exact_priority = envelope->exact_priority;
    wire.rank = envelope->rank;
    wire.note = binary_of(message->note);
    return wire;
}

bool message_decode(struct message *message, const Record__Envelope *wire)
{
    if (wire == NULL || wire->id == 0 || wire->priority >= PRIORITIES || wire->rank >= RANKS ||
        wire->format >= FORMATS || wire->properties_size > wire->size)
        return false;
    /* Field by field, since a literal would be cleared first. */
    struct envelope *envelope = &message->envelope;
    envelope->id = wire->id;
    envelope->timestamp_ms = wire->timestamp_ms;
    envelope->expires_ms = wire->expires_ms;
    envelope->group = wire->group;
    envelope->size = wire->size;
    envelope->properties_size = wire->properties_size;
    envelope->exact_priority = (uint16_t)wire->exact_priority;
    envelope->format = (uint8_t)wire->format;
    envelope->priority = (uint8_t)wire->priority;
    envelope->rank = (uint8_t)wire->rank;
    envelope->non_persistent = wire->non_persistent;
    envelope->ends_group = wire->ends_group;
    envelope->is_shared = wire->shared;
    message->payload = NULL;
    message->note = blob_of(wire->note);
    message->share = NULL;
    message->written_by = RESTORED;
    return true;
}

bool message_receive(struct checkpoint *checkpoint, struct message *message, const Record__Envelope *wire,
                     struct bytes payload, size_t count)
{
    if (wire == NULL || wire->size != payload.size || wire->id < checkpoint->base->next_id ||
        (wire->shared != 0) != (count > 1) || !message_decode(message, wire))
        return false;
    base_note_id(checkpoint->base, wire->id);
    message->payload = blob_part(checkpoint->base->batch, payload);
    message->written_by = 0;
    if (count > 1) {
        message->share = NEW(struct share);
        message->share->holders = 1;
    }
    checkpoint->dirty_bytes += payload.size;
    checkpoint->largest_payload = MAXIMUM(checkpoint->largest_payload, payload.size);
    checkpoint->totals.bytes += count * payload.size;
    return true;
}

void message_copy(struct message *copy, const struct message *message)
{
    *copy = *message;
    if (message->payload != NULL)
        blob_ref(message->payload);
    if (message->note != NULL)
        blob_ref(message->note);
    if (message->share != NULL)
        message->share->holders++;
}

void message_release(struct message *message)
{
    if (message->share != NULL && --message->share->holders == 0)
        free(message->share);
    blob_unref(message->payload);
    blob_unref(message->note);
    message->share = NULL;
    message->payload = NULL;
    message->note = NULL;
}

void message_discard(struct checkpoint *checkpoint, struct message *message)
{
    const struct envelope *envelope = &message->envelope;
    if (message->written_by != 0 && envelope->is_shared)
        ids_add(&checkpoint->releases, envelope->id);
    else if (message->written_by != 0)
        changeset_add(&checkpoint->deletions, key_of(ROW_PAYLOAD, envelope->id), NULL);
    else if (message->share == NULL || message->share->holders == 1)
        checkpoint->dirty_bytes -= envelope->size;
    checkpoint->totals.bytes -= envelope->size;
    message_release(message);
}

void message_unload(struct message *message)
{
    if (message->written_by == 0)
        return;
    blob_unref(message->payload);
    message->payload = NULL;
}

const Record__Note *message_note(const struct message *message, struct arena *arena)
{
    static const Record__Note none = RECORD__NOTE__INIT;
    const Record__Note *note =
        message->note == NULL ? NULL
                              : arena_unpack(arena, &record__note__descriptor, blob_bytes(message->note));
    return note != NULL && (unsigned)note->kind <= KIND_STREAM && note->death <= DEATH_OVERFLOW ? note
                                                                                                : &none;
}

Record__Route *route_encode(const struct route *route, Record__Route *wire)
{
    if (route == NULL)
        return NULL;
    record__route__init(wire);
    wire->vhost = (char *)route->exchange.vhost;
    wire->exchange = (char *)route->exchange.name;
    wire->n_keys = route->key_count;
    wire->keys = (char **)route->keys;
    return wire;
}

const struct route *route_decode(const Record__Route *wire, struct route *route)
{
    if (wire == NULL || wire->n_keys == 0)
        return NULL;
    *route = (struct route){
        {KIND_EXCHANGE, wire->vhost, wire->exchange}, (const char *const *)wire->keys, wire->n_keys};
    return route;
}
