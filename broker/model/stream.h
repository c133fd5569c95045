/* Streams: messages that are kept by age and size, and read by offset. A stream has partitions, each with
 * gapless offsets from 0, and consumer groups, each with a stored offset in every partition. A send to a
 * destination of KIND_STREAM appends to it, and its first use creates a stream. */
#pragma once

#include "broker/model/consume.h"
#include "broker/model/settings.h"
#include "broker/selector/selector.h"

struct consumer_group;
struct stream_member;
struct reader;
struct stream;

#define NO_OFFSET UINT64_MAX
#define ANY_PARTITION UINT32_MAX

enum {
    STREAMS_MAX = 100000,
    STREAM_PARTITIONS_MAX = 1024,
    PARTITIONS_MAX = 200000, /* of all streams */
    CONSUMER_GROUPS_MAX = 100000,
    GROUP_OFFSETS_MAX = 1000000, /* pairs of a consumer group and a partition */
    GROUP_FILTERS_SIZE_MAX = 16 << 20,
    READERS_MAX = 200000,
    LEASE_MS = 60000,
    HANDLE_BITS = 63,
};

struct stream_facts {
    const char *name;
    uint32_t partitions;
    struct stream_settings declared;
    uint64_t messages;
    uint64_t bytes; /* of their payloads */
};

struct partition_facts {
    uint64_t first; /* the oldest offset that is kept */
    uint64_t next;
    uint64_t bytes;
    uint64_t first_ms; /* when the oldest was stored; 0 if it is empty */
};

/* Where a message is. */
struct stream_place {
    struct stream *stream;
    uint32_t partition;
    uint64_t offset;
};

struct consumer_group_facts {
    const char *name;
    uint64_t lag; /* messages that are kept from its offsets on; all of a partition in which it has none */
    uint64_t members;
};

/* A stored message. All of it is borrowed. */
struct item {
    uint32_t partition;
    uint64_t offset;
    uint64_t stored_ms;    /* never less than that of the one before it */
    uint64_t bytes_before; /* of all payloads that the partition has ever had */
    struct envelope envelope;
    struct bytes payload;
    struct blob *owner; /* which the payload lies in */
};

/* Why a run of items has ended. */
enum rest {
    REST_PAUSED,   /* `take` has asked for that */
    REST_FOR_NOW,  /* it goes on by itself, after a page or the others' turn */
    REST_AT_END,   /* it goes on by itself when there is more */
    REST_FOR_GOOD, /* the stream is deleted */
};

/* Neither is called from inside a reader_ function. */
struct reader_ops {
    /* Returns whether it wants more. It may journal, but must not send to a stream or close a reader. */
    bool (*take)(void *arg, const struct item *item);
    /* It may do anything. */
    void (*on_rest)(void *arg, enum rest rest);
};

struct reader_spec {
    struct stream_place from;  /* an offset that is no longer kept means the oldest that is */
    uint64_t from_ms;          /* optional: it skips what was stored before then */
    struct selector *selector; /* optional; borrowed until the reader is closed */
    const struct reader_ops *ops;
    void *arg;
};

enum stream_start {
    START_FIRST,
    START_END,
    START_OFFSET,
    START_TIME,
};

struct member_spec {
    const char *stream;
    const char *group;
    /* The group is its own, and goes with it: at once, or after ORPHAN_PATIENCE_MS if it may return. */
    bool is_temporary;
    uint32_t partition;      /* ANY_PARTITION, unless it is temporary and reads just one */
    enum stream_start start; /* only for a group that is new */
    uint64_t start_at;       /* the offset, or the time in ms */
    const char *selector;    /* optional */
    struct prefetch prefetch;
    const struct user *user;
    const char *label; /* optional: how an operator knows it */
    /* Returns whether it can take more; if not, it is paused. It may only write output. */
    bool (*deliver)(void *arg, uint64_t id, const struct item *item, bool is_redelivered);
    void *arg;
};

enum leaving {
    LEAVING_IN_ORDER, /* it has marked as seen all that its application has had */
    LEAVING_FOR_NOW,
    LEAVING_ABRUPTLY,
};
