/* The JMSMessageID of a message whose sender gave it none: a prefix, and three numbers behind colons. */
#pragma once

#include "broker/core/message.h"

struct core;

enum {
    JMS_ID_PERIOD_BITS = 16, /* of milliseconds */
    /* A client's audit steps through every number between two sequences of one producer. */
    JMS_ID_SEQUENCE_BITS = 20,
};

struct jms_id {
    int64_t series;
    int64_t producer;
    int64_t sequence;
};

static inline struct jms_id jms_id_numbered(int64_t series, uint64_t number)
{
    return (struct jms_id){series, (int64_t)(number >> JMS_ID_SEQUENCE_BITS),
                           (int64_t)(number & ((1U << JMS_ID_SEQUENCE_BITS) - 1))};
}

/* The time keeps a new cluster's ids apart from an earlier one's. */
static inline struct jms_id jms_id_of(const struct envelope *envelope)
{
    return jms_id_numbered((int64_t)(envelope->timestamp_ms >> JMS_ID_PERIOD_BITS), envelope->id);
}

/* Lets selectors find such ids. The prefix is borrowed. */
void core_set_jms_id_prefix(struct core *core, const char *prefix);
