#include "replication/sender.h"

#include "common/memory.h"

/* In parts of a segment, which scales with the machine. */
#define UNSENT_PARTS 8
#define CLOSE_PARTS 2
#define CREDIT_PARTS 4
/* While a follower catches up, producers may add half of what it takes in, and at least this share of a
 * segment each second, so that a follower that has stopped slows them but never halts them. */
#define LEAST_RATE_PARTS 4

static uint64_t segment_part(const struct sender *sender, uint64_t parts)
{
    return sender->store->config.segment_size / parts;
}

static void add_credit(struct sender *sender, uint64_t bytes)
{
    int64_t most = (int64_t)segment_part(sender, CREDIT_PARTS);
    uint64_t appended = journal_appended_bytes(sender->store->journal);
    int64_t credit = sender->credit + (int64_t)bytes - (int64_t)(appended - sender->appended_bytes);
    sender->credit =
        sender_follower_is_close(sender) ? most : MAXIMUM(MINIMUM(credit, most), -most / CREDIT_PARTS);
    sender->appended_bytes = appended;
}

bool sender_holds_producers(const struct sender *sender)
{
    uint64_t spent = journal_appended_bytes(sender->store->journal) - sender->appended_bytes;
    return sender->credit < (int64_t)spent && !sender_follower_is_close(sender);
}

bool sender_follower_is_close(const struct sender *sender)
{
    return sender->has_confirmed && sender->sent == journal_last(sender->store->journal) &&
           sender->bytes_sent - sender->bytes_taken <= segment_part(sender, CLOSE_PARTS);
}

struct sender *sender_open(struct store *store, struct channel *channel, const struct member *follower,
                           uint32_t newest_format, const Stream__Accept *accept)
{
    struct sender *sender = NEW(struct sender);
    sender->store = store;
    sender->channel = channel;
    sender->follower = *follower;
    sender->follower_newest_format = newest_format;
    sender->snapshot = accept->snapshot ? snapshot_source_open(store) : NULL;
    /* The snapshot will be of this checkpoint or a later one. The reader keeps the journal from being
     * trimmed. */
    sender->reader = journal_reader_open(
        store->journal, (accept->snapshot ? store->checkpoint : accept->common_position) + 1);
    sender->sent = accept->snapshot ? 0 : accept->common_position;
    sender->appended_bytes = journal_appended_bytes(store->journal);
    sender->credit = (int64_t)segment_part(sender, CREDIT_PARTS);
    channel_send(channel, STREAM__TYPE__ACCEPT, accept, NULL);
    return sender;
}

void sender_close(struct sender *sender)
{
    snapshot_source_close(sender->snapshot);
    journal_reader_close(sender->reader);
    free(sender);
}

static void send_body(struct sender *sender, Stream__Type type, const void *header, struct blob *body)
{
    ASSERT(sender->store->identity.format <= sender->follower_newest_format);
    channel_send(sender->channel, type, header, body);
    sender->bytes_sent += body->size;
}

static int send_chunk(struct sender *sender, struct error *err)
{
    struct blob *chunk;
    bool last;
    int rc = snapshot_source_next(sender->snapshot, &chunk, &last, err);
    if (rc != 0 && rc != ERR_BUSY && rc != ERR_DAMAGED)
        store_fail(sender->store, rc, err);
    if (rc != 0)
        return rc;
    Stream__Snapshot header = STREAM__SNAPSHOT__INIT;
    header.last = last;
    header.format = sender->store->identity.format;
    send_body(sender, STREAM__TYPE__SNAPSHOT, &header, chunk);
    blob_unref(chunk);
    if (last) {
        sender->sent = snapshot_source_position(sender->snapshot);
        snapshot_source_close(sender->snapshot);
        sender->snapshot = NULL;
    }
    return 0;
}

static int send_batch(struct sender *sender, struct error *err)
{
    struct blob *batch;
    uint64_t position = journal_reader_position(sender->reader);
    int rc = journal_reader_next(sender->reader, UINT64_MAX, &batch, err);
    if (rc != 0)
        return rc;
    if (position > sender->sent) {
        Stream__Batch header = STREAM__BATCH__INIT;
        header.commit = journal_commit(sender->store->journal);
        header.format = sender->store->identity.format;
        send_body(sender, STREAM__TYPE__BATCH, &header, batch);
        sender->sent = position;
    }
    blob_unref(batch);
    return 0;
}

static void send_heartbeat(struct sender *sender)
{
    Stream__Heartbeat heartbeat = STREAM__HEARTBEAT__INIT;
    heartbeat.commit = journal_commit(sender->store->journal);
    heartbeat.last_position = journal_last(sender->store->journal);
    heartbeat.in_sync = sender->said_in_sync;
    heartbeat.copy_state = scrub_own_copy(sender->store);
    const struct group_record *record = &sender->store->identity.record;
    struct blob *packed = record->version != sender->said_record_version ? group_record_pack(record) : NULL;
    if (packed != NULL)
        heartbeat.group_record = (ProtobufCBinaryData){packed->size, packed->data};
    sender->said_record_version = record->version;
    channel_send(sender->channel, STREAM__TYPE__HEARTBEAT, &heartbeat, NULL);
    blob_unref(packed);
}

static bool has_room(const struct sender *sender)
{
    return conn_unsent(channel_conn(sender->channel)) < segment_part(sender, UNSENT_PARTS);
}

int sender_pump(struct sender *sender, bool in_sync, struct error *err)
{
    int rc = 0;
    while (rc == 0 && has_room(sender))
        rc = sender->snapshot != NULL ? send_chunk(sender, err) : send_batch(sender, err);
    if (in_sync != sender->said_in_sync) {
        sender->said_in_sync = in_sync;
        send_heartbeat(sender);
    }
    return rc == ERR_BUSY ? 0 : rc;
}

int sender_on_confirm(struct sender *sender, const Stream__Confirm *confirm, struct error *err)
{
    if (confirm->position > sender->sent || confirm->position < sender->confirmed ||
        confirm->bytes_taken > sender->bytes_sent || confirm->bytes_taken < sender->bytes_taken)
        return error_set(err, ERR_INVALID, "it confirms what it was never sent, or takes a confirm back");
    uint64_t progress = confirm->bytes_taken - sender->bytes_taken;
    sender->confirmed = confirm->position;
    sender->bytes_taken = confirm->bytes_taken;
    sender->disk_low = confirm->disk_low;
    scrub_hear_peer(sender->store, confirm->copy_state);
    sender->is_behind = confirm->is_behind;
    sender->record_version = confirm->record_version;
    sender->has_confirmed = confirm->position > 0;
    add_credit(sender, progress / 2);
    return 0;
}

void sender_tick(struct sender *sender, uint64_t elapsed_ms)
{
    if (has_room(sender))
        send_heartbeat(sender);
    add_credit(sender, segment_part(sender, LEAST_RATE_PARTS) * elapsed_ms / 1000);
}
