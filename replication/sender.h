/* The master's end of the link: it streams a snapshot if need be, then the journal, and takes confirms. */
#pragma once

#include "broker/store/snapshot.h"
#include "proto/channel.h"
#include "proto/replication.pb-c.h"

/* Others read these fields; only the sender changes them. */
struct sender {
    struct store *store;
    struct channel *channel; /* borrowed */
    struct member follower;
    uint32_t follower_newest_format;
    struct snapshot_source *snapshot; /* until all of it is sent */
    struct journal_reader *reader;
    uint64_t sent; /* the last position that the follower may have */
    uint64_t confirmed;
    uint64_t bytes_sent;
    uint64_t bytes_taken;
    bool has_confirmed;
    bool disk_low;
    bool is_behind;
    bool said_in_sync;
    uint64_t said_record_version;
    uint64_t record_version; /* on the follower's disk */

    /* Producers' allowance while the follower catches up. */
    int64_t credit;
    uint64_t appended_bytes;
};

/* Sends the Accept. */
struct sender *sender_open(struct store *store, struct channel *channel, const struct member *follower,
                           uint32_t newest_format, const Stream__Accept *accept);
void sender_close(struct sender *sender);

/* Sends what the link has room for. An error is a failed read of the journal. */
int sender_pump(struct sender *sender, bool in_sync, struct error *err);

int sender_on_confirm(struct sender *sender, const Stream__Confirm *confirm, struct error *err);

/* Sends a heartbeat. */
void sender_tick(struct sender *sender, uint64_t elapsed_ms);

bool sender_follower_is_close(const struct sender *sender);

/* True while producers must wait, or a follower that is catching up might never get there. */
bool sender_holds_producers(const struct sender *sender);
