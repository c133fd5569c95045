/* The data of streams, for the rest of the core. */
#pragma once

#include "broker/core/producer/internal.h"
#include "broker/core/stream/stream.h"

/* The search for the oldest message of a partition that stays. */
struct trimmer {
    struct reader *reader;
    Record__Trim record;
    bool has_record;
};

struct streams {
    struct base *base;
    struct checkpoint *checkpoint;
    struct stream *by_id;
    struct stream *by_name;
    struct stream *by_number;
    struct consumer_group *groups;
    size_t partition_count;
    size_t offset_count;
    size_t filter_bytes;
    struct list dirty;
    struct list dirty_groups;
    struct list resident; /* partitions with rows in memory */

    /* Serving. */
    size_t reader_count;
    size_t member_count;
    size_t pending_count;
    struct list ready;    /* readers */
    struct list cold;     /* readers that want a page */
    struct list stalled;  /* readers that wait for room in the output */
    struct reader *paged; /* the one that the page is out for */
    struct list unbalanced;
    struct list due; /* partitions to trim */
    /* Rerouted messages below this may be committed ones that lack their offsets; or 0. */
    uint64_t committed_before;
    struct trimmer trimmer;
};

/* -- trimmed --[first -- only on disk --[hot_from -- in both --[sealed_to -- only in memory --[next */
struct partition {
    struct stream *stream;
    uint32_t index;
    uint64_t first;
    uint64_t hot_from;
    uint64_t sealed_to;
    uint64_t next;
    uint64_t first_ms;
    uint64_t last_ms;
    uint64_t bytes_before_first;
    uint64_t bytes_before_next;
    struct blob **rows; /* from `hot_from` on */
    size_t row_capacity;
    struct list readers;
    struct list waiting;  /* those of them that are at its end */
    struct list resident; /* these two: its places in the lists of struct streams */
    struct list due;
};

struct stream {
    UT_hash_handle by_id;
    UT_hash_handle by_name; /* these two: unless it is deleted */
    UT_hash_handle by_number;
    struct streams *streams;
    uint64_t id;
    uint64_t number; /* in handles */
    char *name;
    uint64_t keep_ms;
    uint64_t keep_bytes;
    struct partition **partitions;
    uint32_t partition_count;
    uint32_t turn; /* the partition for the next message without a key */
    uint64_t messages;
    uint64_t bytes;
    struct consumer_group *groups;
    struct list dirty;
    struct stream_settings policy; /* once it has been asked for */
    bool has_policy;
    bool is_written;
    bool is_deleted; /* it is being emptied */
};

/* A consumer group in one partition. */
struct group_offset {
    uint64_t offset; /* or NO_OFFSET */
    uint64_t mark;   /* nothing from here on has been delivered to a member */
    uint64_t holder; /* of its lease, or 0 */
    uint64_t lease_age_ms;
    struct assignment *assignment;
};

struct consumer_group {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    struct stream *stream;
    uint64_t id;
    char *name;
    char *filter;
    uint64_t start_ms;            /* where its members begin a partition that has no offset */
    struct group_offset *offsets; /* one for each partition */
    struct list members;          /* oldest first */
    size_t member_count;
    struct list dirty;
    struct list unbalanced;
    uint64_t idle_ms;
    uint32_t lease_count;
    bool is_temporary;
    bool is_written;
};

struct stream_member {
    struct list node;
    struct streams *streams;
    struct consumer_group *group;
    struct member_spec spec; /* without its texts */
    struct selector *selector;
    char *label;
    struct list assignments; /* in turn */
    size_t assignment_count; /* of those that it is to keep */
    size_t share;            /* how many it should have */
    struct pending *pending;
    struct list held; /* in the order of delivery */
    uint32_t held_count;
    uint64_t held_bytes;
    bool is_paused;
    bool has_new_group;
};

/* A member's hold on one partition: what it has been delivered from there, and has not settled. */
struct assignment {
    struct list node;
    struct stream_member *member;
    uint32_t partition;
    struct reader *reader;
    struct list pending; /* by offset */
    uint64_t fresh_from; /* below it, only what is requeued is delivered */
    uint64_t suspect;    /* below it, an earlier member may have seen messages */
    uint64_t seen_to;    /* and below this, this one has */
    bool is_leaving;     /* it delivers nothing new, and ends with its last pending message */
};

/* What a search looks for: the first item that has reached both. */
struct goal {
    uint64_t stored_ms;
    uint64_t bytes_before;
};

struct streams *streams_new(struct checkpoint *checkpoint);
void streams_free(struct streams *streams);

static inline bool member_reads(const struct member_spec *spec, uint32_t partition)
{
    return spec->partition == ANY_PARTITION || spec->partition == partition;
}

static inline struct listing stream_listing(const struct stream *stream)
{
    return (struct listing){{KIND_STREAM, "", stream->name}, stream->partition_count};
}

/* Each `apply` and `restore` returns false if the record or row does not fit the state. */
bool stream_apply(struct streams *streams, const Record__Stream *record);
bool stream_apply_delete(struct streams *streams, uint64_t id);
bool stream_restore(struct streams *streams, const Record__StreamState *state);
struct stream *stream_by_id(struct streams *streams, uint64_t id);
/* How many it has, or would have after stream_open. The name must be valid. */
uint32_t stream_plan_partitions(struct streams *streams, const char *name, uint32_t suggested);
void stream_touch(struct stream *stream);
/* May free it. */
void stream_drop_if_empty(struct stream *stream);
void streams_seal(struct streams *streams, struct changeset *set);

/* An item's row, which is also its form in memory, from its time, bytes before, envelope and payload. */
struct blob *item_encode(const struct item *item);

struct partition *partition_new(struct stream *stream, uint32_t index);
void partition_free(struct partition *partition);
bool partition_apply_append(struct streams *streams, const Record__Append *record, struct bytes payload);
bool partition_apply_trim(struct streams *streams, const Record__Trim *record);
/* Journals a send, and tells it where it went. */
void partition_append(struct stream *stream, const struct send *send, const struct producer *producer,
                      uint64_t sequence);
void partition_seal(struct partition *partition, struct changeset *set);
/* Frees the rows that the checkpoint has. */
void partitions_evict(struct streams *streams);

/* Moves a new reader to the goal, but no further than `end`. */
void reader_seek(struct reader *reader, struct goal goal, uint64_t end);
void reader_rewind(struct reader *reader, uint64_t offset);
bool reader_is_seeking(const struct reader *reader);
void readers_wake(struct partition *partition);
void readers_detach(struct partition *partition);
void readers_run(struct streams *streams);
void readers_ask_for_page(struct streams *streams);

struct stream_settings stream_policy(const struct streams *streams, const char *name);
/* Has the partitions trimmed that are past the stream's bounds. */
void retention_check(struct stream *stream);
void retention_run(struct streams *streams);

bool consumer_group_apply(struct streams *streams, const Record__ConsumerGroup *record, bool is_restored);
bool consumer_group_apply_stored(struct streams *streams, const Record__Offset *record);
bool consumer_group_apply_delete(struct streams *streams, uint64_t id);
bool consumer_group_restore(struct streams *streams, const Record__ConsumerGroupState *state);
/* Whether consumer_group_create would succeed, on a stream with so many partitions. */
int consumer_group_check_new(const struct streams *streams, const char *name, uint32_t partitions,
                             struct error *err);
/* Journals a new group, of which the record gives the name and the rest. */
int consumer_group_create(struct consumer_group **group, struct stream *stream, Record__ConsumerGroup *record,
                          struct error *err);
/* Journals whatever differs. */
void consumer_group_record(struct consumer_group *group, uint32_t partition, struct group_offset stored);
/* The stream has more partitions than `old_count`. */
void consumer_group_widen(struct consumer_group *group, uint32_t old_count);
void consumer_group_free(struct consumer_group *group);
void consumer_groups_seal(struct streams *streams, struct changeset *set);
void consumer_groups_sweep(struct streams *streams, uint64_t elapsed_ms);

void members_rebalance_later(struct consumer_group *group);
void members_rebalance(struct streams *streams);

/* Does nothing if there are too many readers. */
void assignment_open(struct stream_member *member, uint32_t partition);
/* `is_known`: nothing from `seen_to` on has reached an application. */
void assignment_close(struct assignment *assignment, bool is_known);
/* Lets the member's assignments read, if it has room. */
void assignments_resume(struct stream_member *member);
/* Whether any of its messages is held or requeued. */
bool assignment_has_pending(const struct assignment *assignment);
/* When the first message that the member holds was sent; 0 if none, or if it is not yet read again. */
uint64_t member_oldest_ms(const struct stream_member *member);
/* Messages that it has yet to look at. */
uint64_t assignment_backlog(const struct assignment *assignment);
