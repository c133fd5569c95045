#include "replication/receiver.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/spool.h"
#include "proto/channel.h"
#include "proto/replication.pb-c.h"

#include <inttypes.h>
#include <stdio.h>

#define UNSENT_MAX (64 * KIB)
#define SPOOL_SHARE 2 /* of a segment, which scales with the machine */

struct receiver {
    struct receiver **slot;
    struct store *store;
    struct role *role;
    const struct applier *applier;
    struct liveness *liveness;
    struct channel *channel;
    struct peer_watch watch;
    uint64_t epoch; /* the master's; 0 until it accepts */
    struct snapshot_sink *snapshot;
    uint64_t snapshot_bytes; /* expected */
    uint64_t master_position;
    uint64_t bytes_received;
    uint64_t confirmed;
    uint64_t confirmed_bytes;
    bool said_behind;
};

void receiver_close(struct receiver *receiver)
{
    if (receiver == NULL)
        return;
    *receiver->slot = NULL;
    snapshot_sink_close(receiver->snapshot);
    channel_close(receiver->channel);
    loop_defer(receiver->store->loop, receiver->store->changed);
    free(receiver);
}

static void end_contact(struct receiver *receiver, enum contact_end end, const char *reason)
{
    if (receiver->epoch != 0)
        log_warning("lost master %s: %s", receiver->role->peer.name, reason);
    role_on_contact_end(receiver->role, end, reason);
    receiver_close(receiver);
}

static void send_confirm(struct receiver *receiver, bool even_if_same)
{
    const struct journal *journal = receiver->store->journal;
    uint64_t unsynced = MINIMUM(journal_unsynced_bytes(journal), receiver->bytes_received);
    Stream__Confirm confirm = STREAM__CONFIRM__INIT;
    confirm.position = receiver->snapshot != NULL ? 0 : journal_synced(journal);
    confirm.bytes_taken = MAXIMUM(receiver->bytes_received - unsynced, receiver->confirmed_bytes);
    confirm.disk_low = receiver->store->is_low_on_space;
    confirm.copy_state = scrub_own_copy(receiver->store);
    confirm.record_version = receiver->store->saved_record_version;
    confirm.is_behind = receiver->applier->is_behind(receiver->applier->arg);
    bool is_news = confirm.position != receiver->confirmed ||
                   confirm.bytes_taken != receiver->confirmed_bytes ||
                   confirm.is_behind != receiver->said_behind;
    if ((!is_news && !even_if_same) || conn_unsent(channel_conn(receiver->channel)) > UNSENT_MAX)
        return;
    receiver->confirmed = confirm.position;
    receiver->said_behind = confirm.is_behind;
    receiver->confirmed_bytes = confirm.bytes_taken;
    channel_send(receiver->channel, STREAM__TYPE__CONFIRM, &confirm, NULL);
}

static void on_accept(struct receiver *receiver, const Stream__Accept *accept)
{
    struct store *store = receiver->store;
    struct role *role = receiver->role;
    if (!role_on_accept(role, accept->epoch, accept->history_id, accept->common_position)) {
        receiver_close(receiver);
        return;
    }
    log_info("following master %s in epoch %" PRIu64 ", from %s", role->peer.name, accept->epoch,
             accept->snapshot ? "a snapshot" : "its journal");
    receiver->epoch = accept->epoch;
    if (accept->has_liveness)
        liveness_call(receiver->liveness, &role->peer.address, true);
    channel_allow_body(receiver->channel, BATCH_SIZE_MAX);
    channel_spool_bodies(receiver->channel, store->config.segment_size / SPOOL_SHARE / SPOOL_BUFFERS_MAX);
    store_join_history(store, accept->history_id);
    if (accept->snapshot) {
        receiver->snapshot = snapshot_sink_open(store);
        receiver->snapshot_bytes = accept->snapshot_bytes;
    } else {
        follower_cut_journal(store, accept->common_position);
    }
    send_confirm(receiver, true);
}

static void on_decline(struct receiver *receiver, const Stream__Decline *decline)
{
    enum contact_end end = CONTACT_DECLINED;
    if (decline->reason == STREAM__DECLINE__REASON__NOT_MASTER ||
        decline->reason == STREAM__DECLINE__REASON__YIELD)
        end = role_compare_with_peer(receiver->role, decline->store_id,
                                     decline->reason == STREAM__DECLINE__REASON__YIELD, decline->last_epoch,
                                     decline->last_position);
    else if (decline->store_id != receiver->role->peer.store_id)
        end = CONTACT_GONE;
    else if (decline->reason == STREAM__DECLINE__REASON__FOREIGN)
        end = CONTACT_FOREIGN;
    else if (decline->reason == STREAM__DECLINE__REASON__DIVERGED)
        end = CONTACT_DIVERGED;
    end_contact(receiver, end, decline->text);
}

static int on_batch(struct receiver *receiver, const struct frame *frame, struct error *err)
{
    const Stream__Batch *header = frame->header;
    struct bytes body = frame->body;
    struct journal *journal = receiver->store->journal;
    struct batch batch;
    if (receiver->snapshot != NULL || applier_is_full(receiver->applier, receiver->store))
        return ERR_BUSY;
    int rc = batch_decode(&batch, body, err);
    if (rc != 0)
        return rc;
    if (BATCH_HEADER_SIZE + batch.records.size != body.size || batch.epoch > receiver->epoch)
        return error_set(err, ERR_INVALID, "a batch has the wrong size or epoch");
    rc = follower_take_format(receiver->store, header->format, err);
    if (rc != 0)
        return rc;
    struct blob *blob = frame->owner != NULL ? blob_ref(frame->owner) : blob_copy(body);
    rc = journal_append(journal, blob, err);
    blob_unref(blob);
    if (rc != 0)
        return rc;
    receiver->bytes_received += body.size;
    journal_advance_commit(journal, header->commit);
    return 0;
}

static int on_snapshot(struct receiver *receiver, const Stream__Snapshot *header, struct bytes body,
                       struct error *err)
{
    if (receiver->snapshot == NULL)
        return error_set(err, ERR_INVALID, "a snapshot was not announced");
    int rc = follower_take_format(receiver->store, header->format, err);
    if (rc == 0)
        rc = snapshot_sink_add(receiver->snapshot, body, header->last, err);
    receiver->bytes_received += rc == 0 ? body.size : 0;
    return rc;
}

static int on_heartbeat(struct receiver *receiver, const Stream__Heartbeat *heartbeat, struct error *err)
{
    struct group_record record;
    int rc = group_record_unpack(
        &record, (struct bytes){heartbeat->group_record.data, heartbeat->group_record.len}, err);
    if (rc != 0)
        return rc;
    role_on_masters_record(receiver->role, &record);
    scrub_hear_peer(receiver->store, heartbeat->copy_state);
    receiver->master_position = heartbeat->last_position;
    /* Until a snapshot is installed the journal is our own old one, of which the master's commit says
     * nothing. */
    if (receiver->snapshot == NULL)
        journal_advance_commit(receiver->store->journal, heartbeat->commit);
    role_on_heartbeat(receiver->role, heartbeat->in_sync);
    return 0;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct receiver *receiver = arg;
    bool is_accepted = receiver->epoch != 0;
    view_store(&receiver->role->view, receiver->store);
    loop_defer(receiver->store->loop, receiver->store->changed);
    if (frame->type == STREAM__TYPE__BATCH && is_accepted)
        return on_batch(receiver, frame, err);
    if (frame->type == STREAM__TYPE__SNAPSHOT && is_accepted)
        return on_snapshot(receiver, frame->header, frame->body, err);
    if (frame->type == STREAM__TYPE__HEARTBEAT && is_accepted)
        return on_heartbeat(receiver, frame->header, err);
    if (frame->type == STREAM__TYPE__ACCEPT && !is_accepted)
        on_accept(receiver, frame->header);
    else if (frame->type == STREAM__TYPE__DECLINE)
        on_decline(receiver, frame->header);
    else
        return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
    return 0;
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    struct receiver *receiver = arg;
    /* A peer that talks nonsense is alive, perhaps of another release, and is no reason to take over. */
    if (is_malformed)
        end_contact(receiver, CONTACT_DECLINED, reason);
    else
        end_contact(receiver, receiver->epoch != 0 ? CONTACT_BROKEN : CONTACT_GONE, reason);
}

static void send_follow(struct receiver *receiver)
{
    const struct store *store = receiver->store;
    const struct epochs *epochs = journal_epochs(store->journal);
    const struct member *self = &receiver->role->config.self;
    char address[ADDRESS_TEXT_MAX];
    Stream__Epoch *items = memory_allocate(epochs->count * sizeof *items);
    Stream__Follow follow = STREAM__FOLLOW__INIT;
    follow.group = (char *)store->config.group;
    follow.name = (char *)self->name;
    follow.store_id = self->store_id;
    follow.history_id = store->identity.history_id;
    follow.replication_address = (char *)address_format(address, &self->address);
    follow.last_position = journal_last(store->journal);
    follow.commit = journal_commit(store->journal);
    follow.newest_format = DATA_FORMAT_NEWEST;
    follow.liveness_id = liveness_id(receiver->liveness);
    follow.n_epochs = epochs->count;
    follow.epochs = memory_allocate(epochs->count * sizeof(void *));
    for (size_t i = 0; i < epochs->count; i++) {
        stream__epoch__init(&items[i]);
        items[i].number = epochs->items[i].number;
        items[i].nonce = epochs->items[i].nonce;
        items[i].first_position = epochs->items[i].first_position;
        follow.epochs[i] = &items[i];
    }
    channel_send(receiver->channel, STREAM__TYPE__FOLLOW, &follow, NULL);
    free(follow.epochs);
    free(items);
}

void receiver_open(struct receiver **slot, const struct mode *mode, struct liveness *liveness)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    struct receiver *receiver = NEW(struct receiver);
    struct loop *loop = mode->store->loop;
    const struct address *peer = &mode->role->peer.address;
    *receiver = (struct receiver){slot, mode->store, mode->role, mode->applier, .liveness = liveness};
    liveness_call(liveness, peer, false);
    receiver->channel =
        channel_new(loop, socket_connect(loop, peer), &replication_protocol, &handler, receiver);
    channel_prove(receiver->channel, mode->config->secrets);
    send_follow(receiver);
    *slot = receiver;
}

void receiver_advance(struct receiver *receiver)
{
    struct error err;
    if (receiver->epoch == 0)
        return;
    int rc = receiver->snapshot != NULL ? snapshot_sink_status(receiver->snapshot, &err) : ERR_BUSY;
    if (rc == 0) {
        rc = applier_install(receiver->applier, receiver->store, receiver->snapshot, &err);
        receiver->snapshot = NULL;
    }
    if (rc != 0 && rc != ERR_BUSY) {
        end_contact(receiver, CONTACT_DECLINED, err.text);
        return;
    }
    send_confirm(receiver, false);
    if (receiver->snapshot != NULL ? snapshot_sink_has_room(receiver->snapshot)
                                   : !applier_is_full(receiver->applier, receiver->store))
        conn_resume(channel_conn(receiver->channel));
}

void receiver_tick(struct receiver *receiver, uint64_t elapsed_ms)
{
    const struct conn *conn = channel_conn(receiver->channel);
    channel_tidy(receiver->channel);
    if (receiver->epoch != 0)
        send_confirm(receiver, true);
    if (conn_is_paused(conn)) {
        receiver->watch = (struct peer_watch){0};
        return;
    }
    enum peer_health health = role_judge_peer(receiver->role, &receiver->watch, conn_bytes_read(conn),
                                              liveness_of_master(receiver->liveness), elapsed_ms);
    if (health != PEER_ALIVE)
        end_contact(receiver, CONTACT_GONE, peer_health_text(health));
}

void receiver_describe_progress(const struct receiver *receiver, char *out, size_t capacity)
{
    if (receiver->snapshot != NULL)
        snprintf(out, capacity, "; %" PRIu64 " of about %" PRIu64 " MiB of a snapshot",
                 receiver->bytes_received / MIB, receiver->snapshot_bytes / MIB);
    else if (receiver->master_position > receiver->confirmed)
        snprintf(out, capacity, "; at position %" PRIu64 " of %" PRIu64, receiver->confirmed,
                 receiver->master_position);
}
