/* Copying a checkpoint to another broker, row by row, while the store goes on working.
 * A chunk is whole rows: key size u8 | value size u32 | key | value. The store's `changed` task tells when
 * a call that returned ERR_BUSY is worth repeating. */
#pragma once

#include "broker/store/store.h"

struct snapshot_source;

/* True for a minute after a snapshot has met damage, which the next would meet too. */
bool snapshot_is_unreadable(const struct store *store);

struct snapshot_source *snapshot_source_open(struct store *store);
/* Gives a reference to the next chunk. */
int snapshot_source_next(struct snapshot_source *source, struct blob **chunk, bool *last, struct error *err);
/* The position that the snapshot stands for, once a chunk has been given. */
uint64_t snapshot_source_position(const struct snapshot_source *source);
/* Accepts NULL. */
void snapshot_source_close(struct snapshot_source *source);

/* How far somebody has read a snapshot's chunks. A zeroed one is ready. */
struct snapshot_rows {
    struct key key;    /* of the latest row */
    uint64_t position; /* known from the first row on */
};

/* Takes the next row off a chunk, and checks that it is in order. Any thread. */
int snapshot_take_row(struct snapshot_rows *rows, struct cursor *chunk, struct bytes *value,
                      struct error *err);

/* Builds a new generation beside the open one, which stays whole until the new one is complete. */
struct snapshot_sink;

struct snapshot_sink *snapshot_sink_open(struct store *store);
bool snapshot_sink_has_room(const struct snapshot_sink *sink);
int snapshot_sink_add(struct snapshot_sink *sink, struct bytes chunk, bool last, struct error *err);
/* 0 once the last chunk is durable. */
int snapshot_sink_status(const struct snapshot_sink *sink, struct error *err);
/* After a status of 0: replaces the store's journal and checkpoint, which nobody may be using. Blocking.
 * After ERR_NO_SPACE the store has the old ones. */
int snapshot_sink_install(struct snapshot_sink *sink, struct error *err);
/* Removes what was not installed. Accepts NULL. */
void snapshot_sink_close(struct snapshot_sink *sink);
