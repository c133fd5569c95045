/* The JMSMessageID of a message whose sender gave it none: a prefix, and three numbers behind colons. */
#pragma once

#include "broker/model/message.h"

#define JMS_ID_MARK "ID:" /* a client puts it before an id that lacks it */

enum {
    JMS_ID_PERIOD_BITS = 16, /* of milliseconds */
    /* A client's audit steps through every number between two sequences of one producer. */
    JMS_ID_SEQUENCE_BITS = 20,
    JMS_ID_NUMBERS_SIZE = 3 * sizeof ":-9223372036854775808",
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

static inline uint8_t *put_jms_id_part(uint8_t *out, int64_t number)
{
    char space[DECIMAL_SIZE];
    struct bytes digits = decimal_of(number < 0 ? -(uint64_t)number : (uint64_t)number, space);
    return put_bytes(put_bytes(out, ":-", number < 0 ? 2 : 1), digits.data, digits.size);
}

/* Writes fewer than JMS_ID_NUMBERS_SIZE bytes, and no NUL. */
static inline uint8_t *put_jms_id(uint8_t *out, struct jms_id id)
{
    return put_jms_id_part(put_jms_id_part(put_jms_id_part(out, id.series), id.producer), id.sequence);
}
