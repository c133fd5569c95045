/* What becomes of a message that is rejected, expires or passes a limit. */
#include "broker/core/queue/internal.h"
#include "broker/model/conventions.h"
#include "common/text.h"

#include <stdio.h>

#define END_OF_CHAIN ".DLQ.DLQ"

/* A longer name than this is cut, and so is not valid. */
typedef char queue_name[DESTINATION_NAME_MAX + 2];

static bool ends_with(const char *text, const char *end)
{
    size_t size = strlen(text);
    return size >= strlen(end) && strcmp(text + size - strlen(end), end) == 0;
}

static void fill_in(queue_name out, const char *pattern, const char *origin)
{
    const char *gap = strstr(pattern, "{}");
    if (gap == NULL)
        text_copy(out, sizeof(queue_name), pattern);
    else
        snprintf(out, sizeof(queue_name), "%.*s%s%s", (int)(gap - pattern), pattern, origin, gap + 2);
    if (name_check((struct destination){KIND_QUEUE, "", out}, false, ERROR_IGNORED) != 0 ||
        strcmp(out, SCHEDULE_NAME) == 0)
        text_copy(out, sizeof(queue_name), DEAD_LETTER_QUEUE_DEFAULT);
}

/* An exchange may give a declared queue dead letters on purpose, to try them again, so there they are like
 * any message. Those that a policy has put there are not. */
static bool is_dead_letter(const struct queue *queue, const struct delivery *dying)
{
    if (dying->history.death == DEATH_NONE)
        return false;
    return queue->declared == NULL ||
           (queue->settings.dead_letter_exchange == NULL &&
            (dying->history.death_count == 0 || strcmp(queue->name, DEAD_LETTER_QUEUE_DEFAULT) == 0));
}

static bool keeps(const struct queue_settings *settings, const struct envelope *envelope, enum death death)
{
    if (settings->dead_letter_queue == NULL)
        return false;
    if (death == DEATH_EXPIRED)
        return settings->dead_letter_expired &&
               (!envelope->non_persistent || settings->dead_letter_expired_non_persistent);
    return !envelope->non_persistent || settings->dead_letter_non_persistent;
}

/* Leaves `out` empty if the message is dropped. */
static void choose_queue(const struct queue *queue, const struct delivery *dying, enum death death,
                         queue_name out)
{
    const struct queue_settings *settings = &queue->settings;
    out[0] = '\0';
    if (queue->is_deleted || queue->kind == RECORD__KIND__SUBSCRIPTION ||
        settings->dead_letter_queue == NULL || death == DEATH_OVERFLOW)
        return;
    /* A dead letter leaves the consumer that has rejected it. The chain of names has an end, where it goes to
     * the back of its queue. */
    if (is_dead_letter(queue, dying))
        fill_in(out, ends_with(queue->name, END_OF_CHAIN) ? "{}" : "{}.DLQ", queue->name);
    else if ((!settings->dead_letter_queue_is_last_resort || death == DEATH_DELIVERY_LIMIT) &&
             keeps(settings, dying->envelope, death))
        fill_in(out, settings->dead_letter_queue, dying->destination.name);
}

static void drop(struct queues *queues, struct entry *entry, const Record__Note *note, const char *vhost)
{
    static const enum drop_reason reasons[] = {[DEATH_NONE] = DROP_REJECTED,
                                               [DEATH_REJECTED] = DROP_REJECTED,
                                               [DEATH_EXPIRED] = DROP_EXPIRED,
                                               [DEATH_DELIVERY_LIMIT] = DROP_DELIVERY_LIMIT,
                                               [DEATH_OVERFLOW] = DROP_OVERFLOW};
    const struct queue *queue = entry->level->queue;
    if (queue->kind == RECORD__KIND__REROUTING)
        drops_add(queues->base, reasons[note->death], 1, "the destination", vhost, note->name);
    else
        queue_count_drop(queues, queue, queue->is_deleted ? DROP_DELETED : reasons[note->death]);
    entry_delete(queues, entry);
}

void death_settle(struct queues *queues, struct entry *entry, const Record__Note *note,
                  struct destination address)
{
    Record__Note kept = *note;
    kept.dead_letter_queue = NULL;
    kept.schedule = NULL;
    if (address.name[0] == '\0')
        drop(queues, entry, note, address.vhost);
    else
        entry_move(queues, entry, queue_need(queues, RECORD__KIND__PLAIN_QUEUE, address.vhost, address.name),
                   0, &kept);
}

/* A dead-letter queue that is over its own length must not take back what it has let go. */
void death_keep_unrouted(struct queues *queues, struct entry *entry, const Record__Note *note)
{
    struct queue_settings settings =
        policy_of(&queues->base->env.policies, (struct destination){KIND_QUEUE, "", note->name}).queue;
    queue_name next = "";
    if (keeps(&settings, &entry->message.envelope, (enum death)note->death))
        fill_in(next, settings.dead_letter_queue, note->name);
    if (note->death == DEATH_OVERFLOW && strcmp(next, note->name) == 0)
        next[0] = '\0';
    death_settle(queues, entry, note, (struct destination){KIND_QUEUE, note->route->vhost, next});
}

static void reroute_later(struct queues *queues, struct entry *entry, const Record__Note *note)
{
    entry_move(queues, entry, queue_need(queues, RECORD__KIND__REROUTING, "", REROUTING_NAME), 0, note);
}

/* Puts this death in front of the earlier ones, in place of any that it repeats. */
static void add_death(Record__Note *note, const Record__Note *past, Record__DeathRecord *record)
{
    record->count = 1;
    record->first = past->n_deaths == 0;
    note->deaths[note->n_deaths++] = record;
    for (size_t i = 0; i < past->n_deaths; i++) {
        Record__DeathRecord *earlier = past->deaths[i];
        if (earlier->death == record->death && strcmp(earlier->queue, record->queue) == 0) {
            *record = *earlier;
            record->count++;
        } else if (note->n_deaths < DEATH_RECORDS_MAX) {
            note->deaths[note->n_deaths++] = earlier;
        }
    }
}

/* A queue's message that waits for a bridge dies as it would have in its queue. */
static struct queue *home_of(struct queues *queues, const struct entry *entry, const struct delivery *dying)
{
    struct queue *queue = entry->level->queue;
    struct queue *origin =
        queue->subscription != NULL && !queue->is_deleted && dying->destination.kind == KIND_QUEUE
            ? destination_find(queues, dying->destination)
            : NULL;
    return origin != NULL ? origin : queue;
}

static void send_to_exchange(struct queues *queues, const struct queue *queue, struct entry *entry,
                             const struct delivery *dying, Record__Note note, const Record__Note *past)
{
    Record__DeathRecord *deaths[DEATH_RECORDS_MAX];
    Record__DeathRecord record = RECORD__DEATH_RECORD__INIT;
    record.queue = queue->name;
    record.death = note.death;
    record.time_ms = base_wall_ms(queues->base);
    record.exchange = (char *)dying->history.exchange;
    record.key = (char *)dying->history.key;
    note.deaths = deaths;
    add_death(&note, past, &record);

    struct route own;
    struct route route = {
        {KIND_EXCHANGE, queue->vhost, queue->settings.dead_letter_exchange}, &dying->history.key, 1};
    if (queue->settings.dead_letter_key != NULL) {
        route.keys = &queue->settings.dead_letter_key;
    } else if (route_decode(past->route, &own) != NULL) {
        route.keys = own.keys;
        route.key_count = own.key_count;
    }
    Record__Route wire;
    note.route = route_encode(&route, &wire);
    reroute_later(queues, entry, &note);
}

static void die(struct queues *queues, struct entry *entry, const struct delivery *dying,
                const Record__Note *past, enum death death, const char *cause)
{
    struct queue *queue = home_of(queues, entry, dying);
    struct destination origin = is_dead_letter(queue, dying) ? dying->history.origin : dying->destination;
    const struct core_observer *observer = queues->base->observer;
    queue_name next;
    char text[CAUSE_SIZE_MAX];
    text_escape(text, sizeof text, cause);
    Record__Note note = RECORD__NOTE__INIT;
    note.kind = (Record__Kind)origin.kind;
    note.name = (char *)origin.name;
    note.death = death;
    note.cause = text;
    note.original_expires_ms = MAXIMUM(dying->envelope->expires_ms, dying->history.original_expires_ms);
    note.occurrence = dying->history.occurrence;
    if (queue->settings.dead_letter_exchange != NULL && !queue->is_deleted) {
        send_to_exchange(queues, queue, entry, dying, note, past);
        return;
    }
    choose_queue(queue, dying, death, next);
    note.dead_letter_queue = next;
    if (!queue->is_deleted && queue_is_listed(queue) && observer != NULL &&
        observer->wants_death(observer->arg, origin))
        reroute_later(queues, entry, &note);
    else
        death_settle(queues, entry, &note, (struct destination){KIND_QUEUE, queue->vhost, next});
}

bool entry_die(struct queues *queues, struct entry *entry, enum death death, const char *cause)
{
    static const char *const causes[] = {
        [DEATH_REJECTED] = "a consumer rejected it",
        [DEATH_EXPIRED] = "it expired",
        [DEATH_DELIVERY_LIMIT] = "it reached the delivery limit",
        [DEATH_OVERFLOW] = "its queue was at its length limit",
    };
    struct arena arena;
    arena_init(&arena);
    const struct queue *queue = entry->level->queue;
    const Record__Note *past = message_note(&entry->message, &arena);
    struct delivery dying;
    entry_describe(&dying, entry, &arena);
    bool leaves = death != DEATH_DELIVERY_LIMIT || !is_dead_letter(queue, &dying);
    if (queue->kind == RECORD__KIND__SCHEDULE && death == DEATH_EXPIRED)
        reroute_later(queues, entry, past);
    else if (leaves)
        die(queues, entry, &dying, past, death, cause != NULL && cause[0] != '\0' ? cause : causes[death]);
    arena_reset(&arena);
    return leaves;
}
