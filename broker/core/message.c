/* References to messages: their records, their memory, and what consumers and selectors see of them. */
#include "broker/core/internal.h"
#include "broker/core/selector.h"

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
    wire.note = binary_of(message->note);
    return wire;
}

bool message_decode(struct message *message, const Record__Envelope *wire)
{
    if (wire == NULL || wire->id == 0 || wire->priority >= PRIORITIES || wire->format >= FORMATS ||
        wire->properties_size > wire->size)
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
    return note != NULL && (unsigned)note->kind < KINDS && note->death <= DEATH_DELIVERY_LIMIT ? note : &none;
}

struct delivery entry_describe(const struct entry *entry, struct arena *arena)
{
    const struct queue *queue = entry->lane->queue;
    const Record__Note *note = message_note(&entry->message, arena);
    struct destination noted = {(enum destination_kind)note->kind, note->name};
    bool is_noted = queue->subscription != NULL || queue->kind == RECORD__KIND__ERRANDS;
    return (struct delivery){
        .sequence = entry->sequence,
        .destination = is_noted ? noted : queue_destination(queue),
        .envelope = &entry->message.envelope,
        .payload = entry->message.payload,
        .history = {(enum death)note->death, noted, note->cause, note->original_expires_ms, note->occurrence},
        .deliveries = entry->deliveries,
        .strikes = entry->strikes,
        .redelivered = entry->deliveries > 0 || entry->sequence <= entry->lane->suspect,
    };
}

struct inquiry {
    const struct format *format;
    const struct delivery *subject;
    struct bytes payload;
    const void *memo;
    struct arena arena;
};

static struct value integer_value(uint64_t number)
{
    return (struct value){VALUE_INTEGER, .integer = (int64_t)number};
}

static struct value text_value(const char *text)
{
    return (struct value){VALUE_TEXT, .bytes = {(const uint8_t *)text, strlen(text)}};
}

static struct value header_field(const struct delivery *subject, const char *name)
{
    const struct envelope *envelope = subject->envelope;
    if (strcmp(name, "JMSPriority") == 0)
        return integer_value(envelope->priority);
    if (strcmp(name, "JMSDeliveryMode") == 0)
        return text_value(envelope->non_persistent ? "NON_PERSISTENT" : "PERSISTENT");
    if (strcmp(name, "JMSTimestamp") == 0)
        return integer_value(envelope->timestamp_ms);
    if (strcmp(name, "JMSExpiration") == 0)
        return integer_value(envelope->expires_ms);
    if (strcmp(name, "JMSRedelivered") == 0)
        return (struct value){VALUE_FLAG, .flag = subject->redelivered};
    if (strcmp(name, "JMSXDeliveryCount") == 0)
        return integer_value(1 + (uint64_t)MAXIMUM(subject->deliveries, subject->redelivered));
    return (struct value){0};
}

static struct value look_up(void *arg, const char *name)
{
    struct inquiry *inquiry = arg;
    const struct delivery *subject = inquiry->subject;
    if (subject->history.death != DEATH_NONE && strcmp(name, "dlqDeliveryFailureCause") == 0)
        return text_value(subject->history.cause);
    struct value value = strncmp(name, "JMS", 3) == 0 ? header_field(subject, name) : (struct value){0};
    return value.type != VALUE_NULL ? value
                                    : inquiry->format->lookup(subject->envelope, inquiry->payload, name,
                                                              &inquiry->arena, &inquiry->memo);
}

bool message_matches(const struct core *core, const struct selector *selector, const struct delivery *subject,
                     struct bytes payload)
{
    struct inquiry inquiry;
    inquiry.format = core->env.formats[subject->envelope->format];
    inquiry.subject = subject;
    inquiry.payload = payload;
    inquiry.memo = NULL;
    arena_init(&inquiry.arena);
    bool matches = selector_matches(selector, look_up, &inquiry);
    arena_reset(&inquiry.arena);
    return matches;
}
