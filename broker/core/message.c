/* References to messages: their records, their memory, and what consumers see of them. */
#include "broker/core/internal.h"

uint64_t group_of(struct bytes name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < name.size; i++)
        hash = (hash ^ name.data[i]) * 0x100000001b3;
    return name.size == 0 ? 0 : MAXIMUM(hash, 1);
}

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
    *message = (struct message){.note = blob_of(wire->note), .written_by = RESTORED};
    message->envelope = (struct envelope){
        .id = wire->id,
        .size = wire->size,
        .properties_size = wire->properties_size,
        .format = (uint8_t)wire->format,
        .priority = (uint8_t)wire->priority,
        .non_persistent = wire->non_persistent,
        .timestamp_ms = wire->timestamp_ms,
        .expires_ms = wire->expires_ms,
        .group = wire->group,
        .ends_group = wire->ends_group,
        .is_shared = wire->shared,
        .exact_priority = (uint16_t)wire->exact_priority,
        .rank = (uint8_t)wire->rank,
    };
    return true;
}

bool message_receive(struct core *core, struct message *message, const Record__Envelope *wire,
                     struct bytes payload, size_t count)
{
    if (wire == NULL || wire->size != payload.size || wire->id < core->next_id ||
        (wire->shared != 0) != (count > 1) || !message_decode(message, wire))
        return false;
    core_note_id(core, wire->id);
    message->payload = blob_copy(payload);
    message->written_by = 0;
    if (count > 1) {
        message->share = NEW(struct share);
        message->share->holders = 1;
    }
    core->dirty_bytes += payload.size;
    core->totals.bytes += count * payload.size;
    return true;
}

struct message message_copy(const struct message *message)
{
    if (message->payload != NULL)
        blob_ref(message->payload);
    if (message->note != NULL)
        blob_ref(message->note);
    if (message->share != NULL)
        message->share->holders++;
    return *message;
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

void message_discard(struct core *core, struct message *message)
{
    const struct envelope *envelope = &message->envelope;
    if (message->written_by != 0 && envelope->is_shared)
        ids_add(&core->releases, envelope->id);
    else if (message->written_by != 0)
        changeset_add(&core->deletions, key_of(ROW_PAYLOAD, envelope->id), NULL);
    else if (message->share == NULL || message->share->holders == 1)
        core->dirty_bytes -= envelope->size;
    core->totals.bytes -= envelope->size;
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

static void read_deaths(struct history *history, const Record__Note *note, struct arena *arena)
{
    struct death_record *deaths = arena_allocate(arena, note->n_deaths * sizeof *deaths);
    history->deaths = deaths;
    for (size_t i = 0; deaths != NULL && i < MINIMUM(note->n_deaths, (size_t)DEATH_RECORDS_MAX); i++) {
        const Record__DeathRecord *wire = note->deaths[i];
        deaths[history->death_count++] =
            (struct death_record){wire->queue,    (enum death)MINIMUM(wire->death, (uint32_t)DEATH_OVERFLOW),
                                  wire->count,    wire->time_ms,
                                  wire->exchange, wire->key,
                                  wire->first};
    }
}

static struct history read_history(const struct queue *queue, const Record__Note *note, struct arena *arena)
{
    struct history history = {
        .trail = {note->trail, note->first_id},
        .death = (enum death)note->death,
        .origin = {(enum destination_kind)note->kind, queue->vhost, note->name},
        .cause = note->cause,
        .original_expires_ms = note->original_expires_ms,
        .occurrence = note->occurrence,
        .exchange = "",
        .key = queue->name,
    };
    const Record__Route *route = note->route != NULL ? note->route : note->came_by;
    if (route != NULL && route->n_keys > 0) {
        history.exchange = route->exchange;
        history.key = route->keys[0];
    } else if (history.death == DEATH_NONE && kind_is_topic(history.origin.kind)) {
        history.exchange = TOPIC_EXCHANGE_NAME;
        history.key = note->name;
    }
    if (note->n_deaths > 0)
        read_deaths(&history, note, arena);
    return history;
}

struct delivery entry_describe(const struct entry *entry, struct arena *arena)
{
    const struct queue *queue = entry->level->queue;
    const Record__Note *note = message_note(&entry->message, arena);
    struct delivery delivery = {
        .sequence = entry->sequence,
        .destination = queue_destination(queue),
        .envelope = &entry->message.envelope,
        .payload = entry->message.payload,
        .history = read_history(queue, note, arena),
        .deliveries = entry->deliveries,
        .strikes = entry_strikes(entry),
        .hand_backs = entry->hand_backs,
        .redelivered = entry->deliveries > 0 || entry->sequence <= entry->level->suspect,
    };
    if (queue->subscription != NULL && note->route != NULL)
        delivery.destination = (struct destination){KIND_TOPIC, "", delivery.history.key};
    else if (queue->subscription != NULL || queue->kind == RECORD__KIND__REROUTING ||
             (queue->kind == RECORD__KIND__SCHEDULE && note->route == NULL &&
              note->kind != RECORD__KIND__STREAM))
        delivery.destination = delivery.history.origin;
    return delivery;
}
