/* For a protocol whose clients read streams by offset, and keep their consumer groups' offsets themselves. A
 * stream that these functions give is one that the session may use; it is valid until the core changes. */
#pragma once

#include "broker/model/stream.h"
#include "broker/session/session.h"

/* For reading. ERR_NOT_FOUND. */
int session_find_stream(struct stream **stream, const struct session *session, const char *name,
                        struct error *err);
/* The place of a message that is still kept. ERR_NOT_FOUND. */
int session_find_place(struct stream_place *place, const struct session *session, uint64_t handle,
                       struct error *err);
/* Finds or creates it, with as many partitions as the policy says, or else as are `suggested`. */
int session_open_stream(struct stream **stream, struct session *session, enum right right, const char *name,
                        uint32_t suggested, struct error *err);

struct place_facts {
    struct stream_facts stream;
    struct partition_facts partition;
    uint64_t handle; /* the place as one number, which is never 0 and is the same after a failover */
};

struct place_facts place_inspect(struct stream_place place);

/* What a consumer group has in the place's partition. Those that change it create it. */
struct group_progress {
    bool exists;
    uint64_t offset;    /* or NO_OFFSET */
    const char *filter; /* or empty */
};

struct group_progress place_find_progress(struct stream_place place, const char *group);
int place_store_offset(struct stream_place place, const char *group, struct error *err);
int place_store_filter(struct stream_place place, const char *group, const char *selector, struct error *err);
/* Takes or gives up the partition's lease. Returns whether `holder`, which is not 0, has it now. */
bool place_lease(struct stream_place place, const char *group, uint64_t holder, bool takes);

/* It lives inside its owner, and reads only while its session's connection has room. */
struct session_reader {
    struct reader *reader;
    size_t wanted; /* about how many items it will take */
};

/* The selector, if any, counts among the broker's until it is freed. ERR_LIMIT. */
int session_reader_open(struct session_reader *reader, struct session *session,
                        const struct reader_spec *spec, struct error *err);
void session_reader_close(struct session_reader *reader);
/* For on_room. */
void session_reader_resume(struct session_reader *reader);
/* Has on_rest called soon, unless it is paused. */
void session_reader_report(struct session_reader *reader);
/* Of the next item that it will look at. */
uint64_t session_reader_offset(const struct session_reader *reader);
