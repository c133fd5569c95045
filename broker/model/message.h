/* Destinations and messages, as the core and every protocol see them. */
#pragma once

#include "broker/model/value.h"
#include "common/buffer.h"

enum {
    PRIORITIES = 10, /* higher ones are delivered first */
    PRIORITY_NORMAL = 4,
    COMPOSITE_PARTS_MAX = 64,
    CAUSE_SIZE_MAX = 512, /* a longer one is cut */
    CRON_SIZE_MAX = 255,
    ROUTE_KEYS_MAX = 64,
    DEATH_RECORDS_MAX = 16, /* past it the oldest are forgotten */
};

/* The queue in which scheduled messages wait. Consuming one there cancels it. */
#define SCHEDULE_NAME "TandemQ.Scheduled"

/* Stored on disk, up to KIND_STREAM. */
enum destination_kind {
    KIND_QUEUE = 0,
    KIND_TOPIC = 1,
    KIND_TEMPORARY_QUEUE = 2,
    KIND_TEMPORARY_TOPIC = 3,
    KINDS, /* of queues and topics */
    KIND_STREAM = 4,
    KIND_EXCHANGE,
};

/* The address of anything that messages go to, in every protocol. The texts are borrowed.
 *
 * A name is words between dots. Sends and consumers may give several names with commas between them, each
 * optionally behind queue:// or topic://. For a consumer the word * is any word, and > any number of them.
 * The names of exchanges and of declared queues are literal. */
struct destination {
    enum destination_kind kind;
    const char *vhost; /* "" is the default one, and the only one with topics and streams */
    const char *name;
};

/* Another one in the same virtual host. */
static inline struct destination destination_beside(struct destination other, enum destination_kind kind,
                                                    const char *name)
{
    return (struct destination){kind, other.vhost, name};
}

/* The exchange without a name leads to the queues that the keys name. */
struct route {
    struct destination exchange;
    const char *const *keys; /* each of at most DESTINATION_NAME_MAX bytes */
    size_t key_count;        /* at least one */
};

/* The protocol whose bytes a payload holds. Stored on disk. */
enum payload_format {
    FORMAT_NATIVE = 0,
    FORMAT_OPENWIRE = 1,
    FORMAT_AMQP = 2,
    FORMAT_ROCKETMQ = 3,
    FORMATS,
};

/* What the core knows of a message. Where the payload says otherwise, this holds. */
struct envelope {
    uint64_t id; /* set by the core */
    uint64_t timestamp_ms;
    uint64_t expires_ms; /* 0: never */
    uint64_t group;      /* from group_of; 0: none */
    uint32_t size;       /* set by the core */
    uint32_t properties_size;
    uint16_t exact_priority; /* one more than a priority of 0 to 255, for queues declared with those */
    uint8_t format;
    uint8_t priority;
    uint8_t rank; /* set by the core */
    bool non_persistent;
    bool ends_group;
    bool is_shared; /* set by the core: several queues refer to the payload */
};

/* The expiry of a message that only a consumer gets which is there, and has room, when it arrives. */
#define EXPIRES_UNLESS_TAKEN 1

/* The expiry to tell a consumer, whose client might else discard a message that has reached it in time. */
static inline uint64_t envelope_deadline_ms(const struct envelope *envelope)
{
    return envelope->expires_ms != EXPIRES_UNLESS_TAKEN ? envelope->expires_ms : 0;
}

/* The expiry for a time that a sender has named. */
static inline uint64_t expiry_at(uint64_t wall_ms)
{
    return wall_ms + (wall_ms == EXPIRES_UNLESS_TAKEN);
}

/* When a time to live ends; for 0, EXPIRES_UNLESS_TAKEN. */
uint64_t expiry_after(uint64_t now_ms, uint64_t ttl_ms);

/* 0 for an empty name. */
uint64_t group_of(struct bytes name);

/* Stored on disk. */
enum death {
    DEATH_NONE = 0,
    DEATH_REJECTED = 1,
    DEATH_EXPIRED = 2,
    DEATH_DELIVERY_LIMIT = 3,
    DEATH_OVERFLOW = 4,
};

/* Deaths of one kind in one queue that has a dead-letter exchange. The rest is as at the first of them. */
struct death_record {
    const char *queue;
    enum death death;
    uint64_t count;
    uint64_t time_ms;
    const char *exchange;
    const char *key;
    bool is_first; /* of all the message's deaths */
};

/* What a selector calls a trail's sites. */
#define TRAIL_PROPERTY "JMS_TandemQ_Trail"

enum {
    TRAIL_SITE_SIZE = 17,
    TRAIL_SITES_MAX = 16,
};

/* Where a message has been before it came to this group. */
struct trail {
    const char *sites; /* oldest first, 16 hex digits and a comma for each; NULL or empty: it began here */
    uint64_t first_id; /* its id at the first of them */
};

/* What has happened to a message in the broker. */
struct history {
    struct trail trail;
    enum death death;
    struct destination origin; /* with a death: where */
    const char *cause;         /* with a death: why, as printable UTF-8 */
    uint64_t original_expires_ms;
    uint64_t occurrence;  /* of a scheduled message, from 1; 0 for any other */
    const char *exchange; /* that it last came by, or would have */
    const char *key;
    const struct death_record *deaths; /* newest first */
    size_t death_count;
};

struct arena;
struct error;
struct user;

typedef void property_fn(void *arg, struct bytes name, struct value value);

/* How to read one protocol's payloads. */
struct format {
    /* A property, or a header field that the envelope lacks. It may borrow from the payload and the arena.
     * `*memo` is NULL at a message's first look-up, and may keep what that has decoded for the next. */
    struct value (*lookup)(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo);
    /* The message as a native payload, the form through which protocols exchange messages. A result over
     * `max_size` is avoided by leaving the body compressed. NULL for the native format itself. */
    struct blob *(*to_native)(const struct envelope *envelope, struct bytes payload, size_t max_size,
                              uint32_t *properties_size);
    /* For a payload that another broker has stored: fails unless `user` could have had it stored here.
     * NULL: such messages travel as native ones. */
    int (*check)(const struct envelope *envelope, struct bytes payload, const struct user *user,
                 struct error *err);
    /* Gives all that `lookup` can find; of several with one name, that finds the first. The visitor may keep
     * what it gets, which borrows as a look-up's value does. */
    void (*visit)(const struct envelope *envelope, struct bytes payload, struct arena *arena,
                  property_fn *visit, void *arg);
    /* The bytes that a look-up may search. NULL: the envelope's properties_size. */
    size_t (*measure_properties)(struct bytes payload);
    /* Optional: whether to_native would inflate it. */
    bool (*is_compressed)(struct bytes payload);
};
