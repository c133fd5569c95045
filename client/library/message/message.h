/* A message. A received one is a single allocation; a part that is set later gets its own. */
#pragma once

#include "client/library/base/pool.h"
#include "client/library/message/destination.h"
#include "common/bytes.h"
#include "common/list.h"

enum {
    BODY_MARKS_SIZE_MAX = 4
};

/* The fields of an encoded Properties that describe the body. A message keeps them apart from its other
 * properties, so that they are read and set without decoding those. */
struct body_marks {
    uint8_t type; /* a BodyType; any above 127 is read as 127 */
    bool compressed;
};

/* Cuts the marks out of the encoded properties, and returns the size of what is left. From a malformed field
 * on, all is left. */
size_t body_marks_extract(struct body_marks *marks, uint8_t *properties, size_t size);

/* Encodes them, to go behind the other properties. Returns the size. */
size_t body_marks_encode(struct body_marks marks, uint8_t out[BODY_MARKS_SIZE_MAX]);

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
