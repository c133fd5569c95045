/* What becomes of a message that is rejected, expires or reaches the delivery limit. */
#include "broker/core/internal.h"
#include "common/text.h"

#include <stdio.h>

#define ERRANDS_NAME "TandemQ.Errands"
#define LAST_RESORT ".DLQ.DLQ"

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
    struct error ignored;
    if (gap == NULL)
        text_copy(out, sizeof(queue_name), pattern);
    else
        snprintf(out, sizeof(queue_name), "%.*s%s%s", (int)(gap - pattern), pattern, origin, gap + 2);
    if (name_check((struct destination){KIND_QUEUE, out}, false, &ignored) != 0 ||
        strcmp(out, SCHEDULE_NAME) == 0)
        text_copy(out, sizeof(queue_name), DEAD_LETTER_QUEUE_DEFAULT);
}

/* Leaves `out` empty if the message is dropped. */
static void choose_queue(struct core *core, struct queue *queue, const struct delivery *dying,
                         enum death death, queue_name out)
{
    const struct policy *policy = queue_policy(core, queue);
    out[0] = '\0';
    if (queue->is_deleted || queue->kind == RECORD__KIND__SUBSCRIPTION || policy->dead_letter_queue == NULL)
        return;
    /* A dead letter that came back to its own queue could be rejected in a tight loop for ever. */
    if (dying->history.death != DEATH_NONE) {
        if (!ends_with(queue->name, LAST_RESORT))
            fill_in(out, "{}.DLQ", queue->name);
    } else if ((death != DEATH_EXPIRED || policy->dead_letter_expired) &&
               (!dying->envelope->non_persistent || policy->dead_letter_non_persistent)) {
        fill_in(out, policy->dead_letter_queue, dying->destination.name);
    }
}

static void lay_to_rest(struct core *core, struct entry *entry, const Record__Note *note)
{
    Record__Note kept = *note;
    kept.dead_letter_queue = NULL;
    if (note->dead_letter_queue[0] == '\0')
        entry_delete(core, entry);
    else
        entry_move(core, entry, queue_need(core, RECORD__KIND__PLAIN_QUEUE, note->dead_letter_queue), 0,
                   &kept);
}

static void send_on_errand(struct core *core, struct entry *entry, const Record__Note *note)
{
    entry_move(core, entry, queue_need(core, RECORD__KIND__ERRANDS, ERRANDS_NAME), 0, note);
}

static void die(struct core *core, struct entry *entry, const struct delivery *dying, enum death death,
                const char *cause)
{
    struct queue *queue = entry->lane->queue;
    struct destination origin =
        dying->history.death != DEATH_NONE ? dying->history.origin : dying->destination;
    queue_name next;
    char text[CAUSE_SIZE_MAX];
    choose_queue(core, queue, dying, death, next);
    text_escape(text, sizeof text, cause);
    Record__Note note = RECORD__NOTE__INIT;
    note.kind = (Record__Kind)origin.kind;
    note.name = (char *)origin.name;
    note.death = death;
    note.cause = text;
    note.original_expires_ms = MAXIMUM(dying->envelope->expires_ms, dying->history.original_expires_ms);
    note.dead_letter_queue = next;
    note.occurrence = dying->history.occurrence;
    const struct core_observer *observer = core->observer;
    if (!queue->is_deleted && observer != NULL && observer->wants_death(observer->arg, origin))
        send_on_errand(core, entry, &note);
    else
        lay_to_rest(core, entry, &note);
}

bool entry_die(struct core *core, struct entry *entry, enum death death, const char *cause)
{
    static const char *const causes[] = {
        [DEATH_REJECTED] = "a consumer rejected it",
        [DEATH_EXPIRED] = "it expired",
        [DEATH_DELIVERY_LIMIT] = "it reached the delivery limit",
    };
    struct arena arena;
    arena_init(&arena);
    struct delivery dying = entry_describe(entry, &arena);
    bool leaves = death != DEATH_DELIVERY_LIMIT || dying.history.death == DEATH_NONE;
    if (entry->lane->queue->kind == RECORD__KIND__SCHEDULE && death == DEATH_EXPIRED)
        send_on_errand(core, entry, message_note(&entry->message, &arena));
    else if (leaves)
        die(core, entry, &dying, death, cause != NULL && cause[0] != '\0' ? cause : causes[death]);
    arena_reset(&arena);
    return leaves;
}

void death_finish(struct core *core, struct entry *entry, const Record__Note *note)
{
    if (core->observer != NULL) {
        struct arena arena;
        arena_init(&arena);
        struct delivery dead = entry_describe(entry, &arena);
        core->observer->on_death(core->observer->arg, &dead, note->dead_letter_queue[0] != '\0');
        arena_reset(&arena);
    }
    lay_to_rest(core, entry, note);
}
