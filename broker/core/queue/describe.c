/* What consumers see of an entry. */
#include "broker/core/queue/internal.h"
#include "broker/model/conventions.h"

static OUT_OF_LINE void read_deaths(struct history *history, const Record__Note *note, struct arena *arena)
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

static void read_history(struct history *history, const struct queue *queue, const Record__Note *note,
                         struct arena *arena)
{
    history->trail = (struct trail){note->trail, note->first_id};
    history->death = (enum death)note->death;
    history->origin = (struct destination){(enum destination_kind)note->kind, queue->vhost, note->name};
    history->cause = note->cause;
    history->original_expires_ms = note->original_expires_ms;
    history->occurrence = note->occurrence;
    history->exchange = "";
    history->key = queue->name;
    history->deaths = NULL;
    history->death_count = 0;
    const Record__Route *route = note->route != NULL ? note->route : note->came_by;
    if (route != NULL && route->n_keys > 0) {
        history->exchange = route->exchange;
        history->key = route->keys[0];
    } else if (history->death == DEATH_NONE && kind_is_topic(history->origin.kind)) {
        history->exchange = TOPIC_EXCHANGE_NAME;
        history->key = note->name;
    }
    if (note->n_deaths > 0)
        read_deaths(history, note, arena);
}

/* Field by field, in place: building it elsewhere and copying it would take a tenth of a delivery's time. */
void entry_describe(struct delivery *delivery, const struct entry *entry, struct arena *arena)
{
    const struct queue *queue = entry->level->queue;
    const Record__Note *note = message_note(&entry->message, arena);
    delivery->sequence = entry->sequence;
    delivery->destination = queue_destination(queue);
    delivery->envelope = &entry->message.envelope;
    delivery->payload = entry->message.payload;
    delivery->deliveries = entry->deliveries;
    delivery->strikes = entry_strikes(entry);
    delivery->hand_backs = entry->hand_backs;
    delivery->redelivered = entry->deliveries > 0 || entry->sequence <= entry->level->suspect;
    delivery->opens_group = false;
    delivery->now_ms = 0;
    read_history(&delivery->history, queue, note, arena);
    if (queue->subscription != NULL && note->route != NULL)
        delivery->destination = (struct destination){KIND_TOPIC, "", delivery->history.key};
    else if (queue->subscription != NULL || queue->kind == RECORD__KIND__REROUTING ||
             (queue->kind == RECORD__KIND__SCHEDULE && note->route == NULL &&
              note->kind != RECORD__KIND__STREAM))
        delivery->destination = delivery->history.origin;
}
