/* The AMQ_SCHEDULED_* properties, by which a sender delays or repeats a message. */
#pragma once

#include "broker/model/send.h"
#include "broker/protocols/openwire/commands.h"

/* Fills in the schedule, whose cron entry lives in the arena. If the message has one, its properties are
 * rewritten into `properties`: without those, so that passing it on does not schedule it again, and with a
 * job id. ERR_INVALID: a value is not a number, or is out of range. */
int scheduling_take(struct schedule *schedule, struct wire_message *message, struct buffer *properties,
                    struct arena *arena, struct error *err);
