/* Streams: messages that are kept by age and size, and read by offset. A stream has partitions, each with
 * gapless offsets from 0, and consumer groups, each with a stored offset in every partition.
 *
 * core_send appends to a destination of KIND_STREAM, and its first use creates a stream. */
#pragma once

#include "broker/core/core.h"

#define NO_OFFSET UINT64_MAX
#define ANY_PARTITION UINT32_MAX

enum {
    STREAMS_MAX = 100000,
    STREAM_PARTITIONS_MAX = 1024,
    PARTITIONS_MAX = 200000, /* of all streams */
    CONSUMER_GROUPS_MAX = 100000,
    GROUP_OFFSETS_MAX = 1000000, /* pairs of a consumer group and a partition */
    GROUP_FILTERS_SIZE_MAX = 16 << 20,
    HANDLE_BITS = 63,
};

struct stream;
struct consumer_group;

/* Creates it, or changes it, which takes the right to administer it. ERR_INVALID for a bad name or for fewer
 * partitions than it has, or ERR_LIMIT. */
int stream_declare(struct core *core, const struct user *user, const char *name,
                   const struct stream_settings *settings, struct error *err);
/* Finds it, or creates it as a first use does: with as many partitions as the policy says, or else as are
 * `suggested`, or else one. The caller has checked the user's right. */
int stream_open(struct stream **stream, struct core *core, const char *name, uint32_t suggested,
                struct error *err);
/* With its messages and consumer groups. ERR_NOT_FOUND, or ERR_IN_USE while it has members. */
int stream_delete(struct core *core, const struct user *user, const char *name, struct error *err);

/* NULL if there is none. Streams and groups are valid until the core next changes by other means than these
 * functions' sends and offsets. */
struct stream *stream_find(struct core *core, const char *name);
/* Oldest first. The visitor may only inspect. */
void streams_visit(struct core *core, void (*visit)(void *arg, struct stream *stream), void *arg);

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

struct stream_facts stream_inspect(const struct stream *stream);
struct partition_facts partition_inspect(const struct stream *stream, uint32_t partition);
/* Its settings, with the policy's bounds for those that it lacks. Only on a serving core. */
struct stream_settings stream_settings_in_force(const struct stream *stream);

/* Where a message is. */
struct stream_place {
    struct stream *stream;
    uint32_t partition;
    uint64_t offset;
};

/* A place as one number, which is never 0 and is the same after a failover. */
uint64_t place_to_handle(struct stream_place place);
/* False if no message that is still kept has this handle. */
bool place_from_handle(struct stream_place *place, struct core *core, uint64_t handle);

/* Whether committed transactions' messages have yet to get their offsets. A client's send to a stream must
 * wait meanwhile, or it would overtake them. */
bool streams_are_behind(const struct core *core);

/* Consumer groups. The caller has checked the user's right to read the stream. */

struct consumer_group *consumer_group_find(const struct stream *stream, const char *name);
/* Finds or creates it. ERR_INVALID or ERR_LIMIT. */
int consumer_group_open(struct consumer_group **group, struct stream *stream, const char *name,
                        struct error *err);
/* ERR_IN_USE while it has members. */
int consumer_group_delete(struct consumer_group *group, struct error *err);
/* Those that have a name. The visitor may only inspect. */
void consumer_groups_visit(const struct stream *stream,
                           void (*visit)(void *arg, const struct consumer_group *group), void *arg);

struct consumer_group_facts {
    const char *name;
    uint64_t lag; /* messages that are kept from its offsets on; all of a partition in which it has none */
    uint64_t members;
};

struct consumer_group_facts consumer_group_inspect(const struct consumer_group *group);

/* The next offset to consume, or NO_OFFSET. */
uint64_t consumer_group_offset(const struct consumer_group *group, uint32_t partition);
/* It may move back. ERR_INVALID: there is no such partition, or the offset is past its end. ERR_IN_USE: the
 * group has members, which keep its offsets themselves. */
int consumer_group_set_offset(struct consumer_group *group, uint32_t partition, uint64_t offset,
                              struct error *err);

/* Remembers a selector for a protocol whose clients state it apart from their reads. ERR_LIMIT. */
int consumer_group_set_filter(struct consumer_group *group, const char *selector, struct error *err);
/* Empty if none has been set. */
const char *consumer_group_filter(const struct consumer_group *group);

enum {
    LEASE_MS = 60000
};

/* Gives `holder`, which is not 0, the partition for LEASE_MS, unless another has it. A takeover starts that
 * time anew. */
bool consumer_group_lease(struct consumer_group *group, uint32_t partition, uint64_t holder);
/* Does nothing if another has it. */
void consumer_group_end_lease(struct consumer_group *group, uint32_t partition, uint64_t holder);
