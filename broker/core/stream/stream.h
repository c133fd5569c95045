/* Streams, their consumer groups, and the two ways to read them. A reader goes through one partition in
 * order, and takes nothing from the queues' cache. For a member the core does the bookkeeping: it divides the
 * partitions among a consumer group's members, and stores as the group's offset that of the oldest message
 * that is not acknowledged. A partition passes to another member only once all that was delivered from it is
 * settled. */
#pragma once

#include "broker/model/stream.h"

struct streams;

/* Creates it, or changes it, which takes the right to administer it. ERR_INVALID for a bad name or for fewer
 * partitions than it has, or ERR_LIMIT. */
int stream_declare(struct streams *streams, const struct user *user, const char *name,
                   const struct stream_settings *settings, struct error *err);
/* Finds it, or creates it as a first use does: with as many partitions as the policy says, or else as are
 * `suggested`, or else one. The caller has checked the user's right. */
int stream_open(struct stream **stream, struct streams *streams, const char *name, uint32_t suggested,
                struct error *err);
/* With its messages and consumer groups. ERR_NOT_FOUND, or ERR_IN_USE while it has members. */
int stream_delete(struct streams *streams, const struct user *user, const char *name, struct error *err);

/* NULL if there is none. Streams and groups are valid until the core next changes by other means than these
 * functions' sends and offsets. */
struct stream *stream_find(struct streams *streams, const char *name);
/* Oldest first. The visitor may only inspect. */
void streams_visit(struct streams *streams, void (*visit)(void *arg, struct stream *stream), void *arg);

struct stream_facts stream_inspect(const struct stream *stream);
struct partition_facts partition_inspect(const struct stream *stream, uint32_t partition);
/* Its settings, with the policy's bounds for those that it lacks. Only on a serving core. */
struct stream_settings stream_settings_in_force(const struct stream *stream);

/* Reads a checkpoint row, and sets all but the partition and the offset. False if the row is malformed. The
 * item borrows from it, and has no owner. */
bool item_decode(struct item *item, struct bytes row);

/* A place as one number, which is never 0 and is the same after a failover. */
uint64_t place_to_handle(struct stream_place place);
/* False if no message that is still kept has this handle. */
bool place_from_handle(struct stream_place *place, struct streams *streams, uint64_t handle);

/* Whether committed transactions' messages have yet to get their offsets. A client's send to a stream must
 * wait meanwhile, or it would overtake them. */
bool streams_are_behind(const struct streams *streams);

struct consumer_group *consumer_group_find(const struct stream *stream, const char *name);
/* Finds or creates it. ERR_INVALID or ERR_LIMIT. */
int consumer_group_open(struct consumer_group **group, struct stream *stream, const char *name,
                        struct error *err);
/* ERR_IN_USE while it has members. */
int consumer_group_delete(struct consumer_group *group, struct error *err);
/* Those that have a name. The visitor may only inspect. */
void consumer_groups_visit(const struct stream *stream,
                           void (*visit)(void *arg, const struct consumer_group *group), void *arg);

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

/* Gives `holder`, which is not 0, the partition for LEASE_MS, unless another has it. A takeover starts that
 * time anew. */
bool consumer_group_lease(struct consumer_group *group, uint32_t partition, uint64_t holder);
/* Does nothing if another has it. */
void consumer_group_end_lease(struct consumer_group *group, uint32_t partition, uint64_t holder);

/* It begins paused. ERR_INVALID, ERR_SYNTAX or ERR_LIMIT. */
int member_open(struct stream_member **member, struct streams *streams, const struct member_spec *spec,
                struct error *err);
void member_resume(struct stream_member *member);
/* Whether member_open had to create its consumer group. */
bool member_has_new_group(const struct stream_member *member);

/* Before the first member_resume: takes back a message that its client got over an earlier connection. */
enum take_back member_take_back(struct stream_member *member, uint64_t id);

/* SETTLE_ACKNOWLEDGE, SETTLE_REQUEUE or SETTLE_SEEN, outside transactions; anything else is ERR_INVALID.
 * ERR_NOT_FOUND: one of them is not held, and the others are settled. */
int member_settle(struct stream_member *member, const struct settle *settle, struct error *err);

void member_close(struct stream_member *member, enum leaving how);

/* It begins paused. ERR_LIMIT. */
int reader_open(struct reader **reader, const struct reader_spec *spec, struct error *err);
/* Accepts NULL. */
void reader_close(struct reader *reader);

/* `wanted` is about how many items it will take, so that no more are read from the disk. */
void reader_resume(struct reader *reader, size_t wanted);
/* Has on_rest called soon, unless it is paused. */
void reader_make_ready(struct reader *reader);
/* The offset of the next item that it will look at. */
uint64_t reader_offset(const struct reader *reader);
