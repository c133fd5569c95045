/* The AMQ_SCHEDULED_* properties, by which a sender delays or repeats a message. */
#include "broker/protocols/openwire/connection.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/protocols/openwire/stored.h"

#define PREFIX "AMQ_SCHEDULED_"
#define JOB_ID "scheduledJobId"

static const char *const names[] = {PREFIX "DELAY", PREFIX "PERIOD", PREFIX "REPEAT",
                                    PREFIX "CRON",  JOB_ID,          NULL};

enum {
    DELAY,
    PERIOD,
    REPEAT,
    CRON,
};

static int read_schedule(struct schedule *schedule, struct bytes properties, struct arena *arena,
                         struct error *err)
{
    struct property property;
    int64_t numbers[CRON] = {0};
    for (size_t i = 0; i < CRON; i++)
        if (primitives_find(properties, bytes_of_text(names[i]), &property) &&
            (!(i == REPEAT ? value_to_integer : value_round_up)(property.value, &numbers[i]) ||
             numbers[i] < (i == REPEAT ? -1 : 0)))
            return error_set(err, ERR_INVALID, "%s must be a whole number, and not negative", names[i]);
    if (primitives_find(properties, bytes_of_text(names[CRON]), &property) &&
        property.value.type != VALUE_NULL) {
        if (property.value.type != VALUE_TEXT)
            return error_set(err, ERR_INVALID, "%s must be a string", names[CRON]);
        schedule->cron = arena_copy_text(arena, property.value.bytes);
    }
    /* As in ActiveMQ, the first period is waited for too, unless there is a delay. */
    schedule->delay_ms = (uint64_t)(numbers[DELAY] != 0 ? numbers[DELAY] : numbers[PERIOD]);
    schedule->period_ms = (uint64_t)numbers[PERIOD];
    schedule->repeats = (uint64_t)numbers[REPEAT];
    return 0;
}

int scheduling_take(struct schedule *schedule, struct wire_message *message, struct buffer *properties,
                    struct arena *arena, struct error *err)
{
    if (message->properties.size == 0 ||
        memmem(message->properties.data, message->properties.size, PREFIX, strlen(PREFIX)) == NULL)
        return 0;
    int rc = read_schedule(schedule, message->properties, arena, err);
    if (rc != 0 || (schedule->delay_ms == 0 && schedule->repeats == 0 && schedule->cron == NULL))
        return rc;
    primitives_begin(properties);
    primitives_add_others(properties, message->properties, names);
    primitives_add(properties, bytes_of_text(JOB_ID), stored_message_id(&message->id, arena));
    message->properties = buffer_bytes(properties);
    return 0;
}
