#include "replication/door.h"

#include "common/log.h"
#include "common/memory.h"
#include "replication/receiver.h"

#include <inttypes.h>

enum {
    CALLERS_MAX = 16, /* past it the oldest is dropped */
    FOLLOW_DEADLINE_MS = 5000,
};

struct caller {
    struct list node; /* until it is accepted */
    struct door *door;
    struct channel *channel;
    uint64_t age_ms;
};

struct door {
    struct store *store;
    struct role *role;
    const struct cluster_secrets *secrets;
    struct liveness *liveness;
    struct list callers;
    size_t caller_count;
    struct caller *follower;
    struct sender *sender;
    struct peer_watch watch;
    uint64_t unreadable_through; /* a read of the journal failed here; earlier ones may have, too */
    struct log_limit complaints;
};

static void hang_up(struct caller *caller, const char *reason)
{
    struct door *door = caller->door;
    if (caller == door->follower) {
        if (reason != NULL)
            log_warning("lost slave %s: %s", door->sender->follower.name, reason);
        sender_close(door->sender);
        door->sender = NULL;
        door->follower = NULL;
        door_update_view(door);
    } else {
        if (reason != NULL && log_limit_allows(&door->complaints, loop_now_ms(door->store->loop)))
            log_warning("closing the replication connection from %s: %s",
                        conn_peer(channel_conn(caller->channel)), reason);
        list_remove(&caller->node);
        door->caller_count--;
    }
    channel_close(caller->channel);
    loop_defer(door->store->loop, door->store->changed);
    free(caller);
}

static void decline(struct caller *caller, enum admission admission, const char *text)
{
    static const Stream__Decline__Reason reasons[] = {
        [ADMIT_RETRY] = STREAM__DECLINE__REASON__RETRY,
        [ADMIT_NOT_MASTER] = STREAM__DECLINE__REASON__NOT_MASTER,
        [ADMIT_YIELD] = STREAM__DECLINE__REASON__YIELD,
        [ADMIT_FOREIGN] = STREAM__DECLINE__REASON__FOREIGN,
        [ADMIT_DIVERGED] = STREAM__DECLINE__REASON__DIVERGED,
        [ADMIT_OCCUPIED] = STREAM__DECLINE__REASON__OCCUPIED,
        [ADMIT_OUTDATED] = STREAM__DECLINE__REASON__OUTDATED,
    };
    const struct role *role = caller->door->role;
    Stream__Decline answer = STREAM__DECLINE__INIT;
    answer.reason = reasons[admission];
    answer.text = (char *)text;
    answer.store_id = role->config.self.store_id;
    answer.last_epoch = role->view.last_epoch;
    answer.last_position = role->view.last_position;
    channel_send(caller->channel, STREAM__TYPE__DECLINE, &answer, NULL);
    bool needs_operator =
        admission == ADMIT_FOREIGN || admission == ADMIT_DIVERGED || admission == ADMIT_OUTDATED;
    hang_up(caller, needs_operator ? text : NULL);
}

static int read_candidate(const struct door *door, const Stream__Follow *follow, struct candidate *candidate,
                          struct error *err)
{
    const struct journal *journal = door->store->journal;
    struct epochs epochs = {0};
    bool is_whole =
        follow->commit <= follow->last_position && (follow->n_epochs == 0) == (follow->last_position == 0);
    for (size_t i = 0; is_whole && i < follow->n_epochs; i++) {
        const Stream__Epoch *epoch = follow->epochs[i];
        is_whole = epoch->first_position <= follow->last_position &&
                   epochs_note(&epochs, (struct epoch){epoch->number, epoch->nonce, epoch->first_position});
    }
    *candidate = (struct candidate){
        .history_id = follow->history_id,
        .last_epoch = epochs_newest(&epochs).number,
        .last_position = follow->last_position,
        .commit = follow->commit,
        .newest_format = format_or_first(follow->newest_format),
        .common_position = epochs_common_position(journal_epochs(journal), journal_last(journal), &epochs,
                                                  follow->last_position),
    };
    epochs_release(&epochs);
    bool is_too_old = epochs_have_forgotten(journal_epochs(journal), follow->last_position);
    if (is_too_old)
        candidate->common_position = follow->last_position;
    candidate->needs_snapshot = is_too_old || candidate->common_position + 1 < journal_first(journal) ||
                                candidate->common_position < door->unreadable_through;
    if (!is_whole)
        return error_set(err, ERR_INVALID, "its positions and epochs do not fit together");
    return member_decode(&candidate->member, follow->store_id, follow->name, follow->replication_address,
                         err);
}

static void accept_follower(struct caller *caller, const struct candidate *candidate, uint64_t liveness_id)
{
    struct door *door = caller->door;
    if (door->follower != NULL)
        hang_up(door->follower, "another link replaces it");
    list_remove(&caller->node);
    door->caller_count--;
    Stream__Accept accept = STREAM__ACCEPT__INIT;
    accept.store_id = door->role->config.self.store_id;
    accept.name = door->role->config.self.name;
    accept.history_id = door->store->identity.history_id;
    accept.epoch = door->role->epoch;
    accept.common_position = candidate->common_position;
    accept.snapshot = candidate->needs_snapshot;
    accept.snapshot_bytes = accept.snapshot ? kv_size(door->store->kv) : 0;
    accept.has_liveness = true;
    door->follower = caller;
    door->watch = (struct peer_watch){0};
    liveness_watch_follower(door->liveness, liveness_id);
    door->sender =
        sender_open(door->store, caller->channel, &candidate->member, candidate->newest_format, &accept);
    log_info("broker %s follows, from %s", candidate->member.name,
             accept.snapshot ? "a snapshot" : "the journal");
}

static int on_follow(struct caller *caller, const Stream__Follow *follow, struct error *err)
{
    struct door *door = caller->door;
    struct candidate candidate;
    enum admission admission;
    int rc = read_candidate(door, follow, &candidate, err);
    if (rc != 0)
        return rc;
    view_store(&door->role->view, door->store);
    door_update_view(door);
    if (strcmp(follow->group, door->store->config.group) != 0)
        admission = error_set(err, ADMIT_FOREIGN, "the two brokers are of different groups");
    else
        admission = role_admit(door->role, &candidate, err);
    if (admission == ADMIT_ACCEPT && candidate.needs_snapshot && snapshot_is_unreadable(door->store))
        admission = error_set(err, ADMIT_RETRY, "its checkpoint is damaged, and cannot be copied");
    if (admission == ADMIT_ACCEPT && candidate.needs_snapshot &&
        door->store->checkpoint < door->unreadable_through)
        admission =
            error_set(err, ADMIT_RETRY, "its journal cannot be read, and a checkpoint has yet to replace it");
    if (admission == ADMIT_ACCEPT) {
        accept_follower(caller, &candidate, follow->liveness_id);
        return 0;
    }
    /* It would not call again if its old link were alive. */
    if (admission != ADMIT_OCCUPIED && door->sender != NULL &&
        door->sender->follower.store_id == follow->store_id &&
        address_equal(&door->sender->follower.address, &candidate.member.address) &&
        door->role->required_regressed)
        hang_up(door->follower, err->text);
    decline(caller, admission, err->text);
    return 0;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct caller *caller = arg;
    struct door *door = caller->door;
    if (channel_check_proof(caller->channel, err) != 0)
        return ERR_DENIED;
    loop_defer(door->store->loop, door->store->changed);
    if (caller == door->follower && frame->type == STREAM__TYPE__CONFIRM)
        return sender_on_confirm(door->sender, frame->header, err);
    if (caller != door->follower && frame->type == STREAM__TYPE__FOLLOW)
        return on_follow(caller, frame->header, err);
    return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
}

static void on_sent(void *arg)
{
    const struct caller *caller = arg;
    const struct door *door = caller->door;
    if (caller == door->follower && door->sender->sent < journal_last(door->store->journal))
        loop_defer(door->store->loop, door->store->changed);
}

static void on_end(void *arg, enum channel_end end, const char *reason)
{
    struct caller *caller = arg;
    hang_up(caller, caller == caller->door->follower || end >= CHANNEL_MALFORMED ? reason : NULL);
}

void door_adopt(struct door *door, struct conn *conn)
{
    static const struct channel_handler handler = {
        .on_frame = on_frame, .on_sent = on_sent, .on_end = on_end};
    if (door->caller_count == CALLERS_MAX)
        hang_up(CONTAINER_OF(door->callers.next, struct caller, node), "too many connections are waiting");
    struct caller *caller = NEW(struct caller);
    caller->door = door;
    caller->channel = channel_adopt(door->store->loop, conn, &replication_protocol, &handler, caller);
    channel_expect_proof(caller->channel, door->secrets);
    list_append(&door->callers, &caller->node);
    door->caller_count++;
}

struct door *door_open(struct store *store, struct role *role, struct liveness *liveness,
                       const struct cluster_secrets *secrets)
{
    struct door *door = NEW(struct door);
    *door = (struct door){.store = store, .role = role, .secrets = secrets, .liveness = liveness};
    list_init(&door->callers);
    return door;
}

void door_close(struct door *door)
{
    if (door == NULL)
        return;
    if (door->follower != NULL)
        hang_up(door->follower, NULL);
    LIST_FOR_EACH (node, &door->callers)
        hang_up(CONTAINER_OF(node, struct caller, node), NULL);
    free(door);
}

const struct sender *door_sender(const struct door *door)
{
    return door->sender;
}

void door_update_view(const struct door *door)
{
    struct role_view *view = &door->role->view;
    const struct sender *sender = door->sender;
    view->follower = sender != NULL ? sender->follower : (struct member){0};
    view->follower_confirmed = sender != NULL ? sender->confirmed : 0;
    view->follower_record_version = sender != NULL ? sender->record_version : 0;
    view->follower_is_close = sender != NULL && sender_follower_is_close(sender);
}

void door_pump(struct door *door)
{
    struct error err;
    if (door->sender == NULL || sender_pump(door->sender, role_has_synced_slave(door->role), &err) == 0)
        return;
    /* Our state is in memory and will reach a checkpoint, so a snapshot can stand in for the bad stretch. */
    uint64_t failed_at = journal_reader_position(door->sender->reader);
    door->unreadable_through = MAXIMUM(door->unreadable_through, failed_at);
    hang_up(door->follower, err.text);
}

void door_tick(struct door *door, uint64_t elapsed_ms)
{
    LIST_FOR_EACH (node, &door->callers) {
        struct caller *caller = CONTAINER_OF(node, struct caller, node);
        caller->age_ms += elapsed_ms;
        if (caller->age_ms >= FOLLOW_DEADLINE_MS)
            hang_up(caller, "it did not ask to follow");
    }
    if (door->sender == NULL)
        return;
    sender_tick(door->sender, elapsed_ms);
    enum peer_health health =
        role_judge_peer(door->role, &door->watch, conn_bytes_read(channel_conn(door->follower->channel)),
                        liveness_of_follower(door->liveness), elapsed_ms);
    if (health != PEER_ALIVE)
        hang_up(door->follower, peer_health_text(health));
    else if (journal_wants_space(door->store->journal) && !role_waits_for_follower(door->role))
        hang_up(door->follower, "the disk is too full to keep the journal for it");
}

void door_step_down(struct door *door)
{
    if (door->follower != NULL)
        decline(door->follower, role_yields(door->role) ? ADMIT_YIELD : ADMIT_NOT_MASTER,
                "it has stepped down");
}
