/* What consumers see of an entry. */
#include "broker/core/queue/internal.h"
#include "broker/model/conventions.h"

static void read_deaths(struct history *history, const Record__Note *note, struct arena *arena)
{
    struct death_record *deaths = arena_allocate(arena, note->n_deaths * sizeof *deaths);
    history->deaths = deaths;
    for (size_t i = 0; deaths != NULL && i < MINIMUM(note->n_deaths, (size_t)DEATH_RECORDS_MAX); i++) {
        const Record__DeathRecord *wire = note->deaths[i];
        enum death death = (enum death)MINIMUM(wire->death, (uint32_t)DEATH_OVERFLOW);
        deaths[history->death_count++] = (struct death_record){
            wire->queue, death, wire->count, wire->time_ms, wire->exchange, wire->key, wire->first};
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
