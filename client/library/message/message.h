/* A message. A received one is a single allocation; a part that is set later gets its own. */
#pragma once

#include "client/library/base/pool.h"
#include "client/library/message/body_marks.h"
#include "client/library/message/destination.h"
#include "common/bytes.h"
#include "common/list.h"

struct tq_message {
    struct list link; /* in a consumer's prefetch buffer */
    struct bytes body;
    uint8_t *own_body; /* NULL until the body is set */
    size_t own_body_capacity;
    struct bytes properties;     /* encoded, without the marks */
    uint8_t *own_properties;     /* NULL until a property is set */
    Native__Properties *decoded; /* NULL until a property is read */
    struct body_marks marks;
    int8_t priority; /* relative to the normal one */
    uint8_t death;   /* a tq_death */
    bool non_persistent;
    bool redelivered;
    uint32_t deliveries;
    uint64_t id;
    uint64_t timestamp_ms;
    uint64_t expires_ms;
    uint64_t delay_ms;
    uint64_t ttl_ms;
    uint64_t offset;
    uint32_t partition;
    uint32_t connection_index;
    const char *group;
    const char *destination; /* with the group, these are constants, or lie behind the payload */
    const char *death_origin;
    const char *death_cause;
    uint64_t receipt; /* finds it among those that its consumer holds */
    uint8_t payload[];
};

#define KEY_PROPERTY "JMSXGroupID"

/* The payload must be at least `deliver->properties_size` long. NULL if memory runs out. */
tq_message *message_from_delivery(struct pool *pool, const Native__Deliver *deliver, struct bytes payload,
                                  struct destination subscribed, const char *group);
