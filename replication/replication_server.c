#include "replication/replication_server.h"

#include "common/log.h"
#include "common/memory.h"

enum {
    CALLERS_MAX = 16, /* past it the oldest is dropped */
    FOLLOW_DEADLINE_MS = 5000,
};

struct caller {
    struct list node; /* until it is accepted */
    struct replication_server *server;
    struct channel *channel;
    uint64_t age_ms;
};

struct replication_server {
    struct mode *mode;
    struct store *store;
    struct role *role;
    struct liveness *liveness;
    struct list callers;
    size_t caller_count;
    struct caller *follower;
    struct peer_watch watch;
    uint64_t unreadable_through; /* a read of the journal failed here; earlier ones may have, too */
    struct log_limit complaints;
};

static void hang_up(struct caller *caller, const char *reason)
{
    struct replication_server *server = caller->server;
    if (caller == server->follower) {
        if (reason != NULL)
            log_warning("lost slave %s: %s", server->mode->sender->follower.name, reason);
        sender_close(server->mode->sender);
        server->mode->sender = NULL;
        server->follower = NULL;
        replication_server_update_view(server);
    } else {
        if (reason != NULL && log_limit_allows(&server->complaints, loop_now_ms(server->store->loop)))
            log_warning("closing the replication connection from %s: %s",
                        conn_peer(channel_conn(caller->channel)), reason);
        list_remove(&caller->node);
        server->caller_count--;
    }
    channel_close(caller->channel);
    loop_defer(server->store->loop, server->store->changed);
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
    const struct role *role = caller->server->role;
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

static int read_candidate(const struct replication_server *server, const Stream__Follow *follow,
                          struct candidate *candidate, struct error *err)
{
    const struct journal *journal = server->store->journal;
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
                                candidate->common_position < server->unreadable_through;
    if (!is_whole)
        return error_set(err, ERR_INVALID, "its positions and epochs do not fit together");
    return member_decode(&candidate->member, follow->store_id, follow->name, follow->replication_address,
                         err);
}

static void accept_follower(struct caller *caller, const struct candidate *candidate, uint64_t liveness_id)
{
    struct replication_server *server = caller->server;
    if (server->follower != NULL)
        hang_up(server->follower, "another link replaces it");
    list_remove(&caller->node);
    server->caller_count--;
    Stream__Accept accept = STREAM__ACCEPT__INIT;
    accept.store_id = server->role->config.self.store_id;
    accept.name = server->role->config.self.name;
    accept.history_id = server->store->identity.history_id;
    accept.epoch = server->role->epoch;
    accept.common_position = candidate->common_position;
    accept.snapshot = candidate->needs_snapshot;
    accept.snapshot_bytes = accept.snapshot ? kv_size(server->store->kv) : 0;
    accept.has_liveness = true;
    server->follower = caller;
    server->watch = (struct peer_watch){0};
    liveness_watch_follower(server->liveness, liveness_id);
    server->mode->sender =
        sender_open(server->store, caller->channel, &candidate->member, candidate->newest_format, &accept);
    log_info("broker %s follows, from %s", candidate->member.name,
             accept.snapshot ? "a snapshot" : "the journal");
}

static int on_follow(struct caller *caller, const Stream__Follow *follow, struct error *err)
{
    struct replication_server *server = caller->server;
    struct candidate candidate;
    enum admission admission;
    int rc = read_candidate(server, follow, &candidate, err);
    if (rc != 0)
        return rc;
    view_store(&server->role->view, server->store);
    replication_server_update_view(server);
    if (strcmp(follow->group, server->store->config.group) != 0)
        admission = error_set(err, ADMIT_FOREIGN, "the two brokers are of different groups");
    else
        admission = role_admit(server->role, &candidate, err);
    if (admission == ADMIT_ACCEPT && candidate.needs_snapshot && snapshot_is_unreadable(server->store))
        admission = error_set(err, ADMIT_RETRY, "its checkpoint is damaged, and cannot be copied");
    if (admission == ADMIT_ACCEPT && candidate.needs_snapshot &&
        server->store->checkpoint < server->unreadable_through)
        admission =
            error_set(err, ADMIT_RETRY, "its journal cannot be read, and a checkpoint has yet to replace it");
    if (admission == ADMIT_ACCEPT) {
        accept_follower(caller, &candidate, follow->liveness_id);
        return 0;
    }
    /* It would not call again if its old link were alive. */
    if (admission != ADMIT_OCCUPIED && server->mode->sender != NULL &&
        server->mode->sender->follower.store_id == follow->store_id &&
        address_equal(&server->mode->sender->follower.address, &candidate.member.address) &&
        server->role->required_regressed)
        hang_up(server->follower, err->text);
    decline(caller, admission, err->text);
    return 0;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct caller *caller = arg;
    struct replication_server *server = caller->server;
    if (channel_check_proof(caller->channel, err) != 0)
        return ERR_DENIED;
    loop_defer(server->store->loop, server->store->changed);
    if (caller == server->follower && frame->type == STREAM__TYPE__CONFIRM)
        return sender_on_confirm(server->mode->sender, frame->header, err);
    if (caller != server->follower && frame->type == STREAM__TYPE__FOLLOW)
        return on_follow(caller, frame->header, err);
    return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
}

static void on_sent(void *arg)
{
    const struct caller *caller = arg;
    const struct replication_server *server = caller->server;
    if (caller == server->follower && server->mode->sender->sent < journal_last(server->store->journal))
        loop_defer(server->store->loop, server->store->changed);
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    struct caller *caller = arg;
    hang_up(caller, caller == caller->server->follower || is_malformed ? reason : NULL);
}

void replication_server_adopt(struct replication_server *server, struct conn *conn)
{
    static const struct channel_handler handler = {
        .on_frame = on_frame, .on_sent = on_sent, .on_end = on_end};
    if (server->caller_count == CALLERS_MAX)
        hang_up(CONTAINER_OF(server->callers.next, struct caller, node), "too many connections are waiting");
    struct caller *caller = NEW(struct caller);
    caller->server = server;
    caller->channel = channel_adopt(server->store->loop, conn, &replication_protocol, &handler, caller);
    channel_expect_proof(caller->channel, server->mode->config->secrets);
    list_append(&server->callers, &caller->node);
    server->caller_count++;
}

struct replication_server *replication_server_open(struct mode *mode, struct liveness *liveness)
{
    struct replication_server *server = NEW(struct replication_server);
    *server = (struct replication_server){mode, mode->store, mode->role, .liveness = liveness};
    list_init(&server->callers);
    return server;
}

void replication_server_close(struct replication_server *server)
{
    if (server->follower != NULL)
        hang_up(server->follower, NULL);
    LIST_FOR_ITEMS (struct caller, each, &server->callers, node)
        hang_up(each, NULL);
    free(server);
}

void replication_server_update_view(const struct replication_server *server)
{
    struct role_view *view = &server->role->view;
    const struct sender *sender = server->mode->sender;
    view->follower = sender != NULL ? sender->follower : (struct member){0};
    view->follower_confirmed = sender != NULL ? sender->confirmed : 0;
    view->follower_record_version = sender != NULL ? sender->record_version : 0;
    view->follower_is_close = sender != NULL && sender_follower_is_close(sender);
}

void replication_server_pump(struct replication_server *server)
{
    struct error err;
    if (server->mode->sender == NULL ||
        sender_pump(server->mode->sender, role_has_synced_slave(server->role), &err) == 0)
        return;
    /* Our state is in memory and will reach a checkpoint, so a snapshot can stand in for the bad stretch. */
    uint64_t failed_at = journal_reader_position(server->mode->sender->reader);
    server->unreadable_through = MAXIMUM(server->unreadable_through, failed_at);
    hang_up(server->follower, err.text);
}

void replication_server_tick(struct replication_server *server, uint64_t elapsed_ms)
{
    LIST_FOR_ITEMS (struct caller, caller, &server->callers, node) {
        caller->age_ms += elapsed_ms;
        if (caller->age_ms >= FOLLOW_DEADLINE_MS)
            hang_up(caller, "it did not ask to follow");
    }
    if (server->mode->sender == NULL)
        return;
    sender_tick(server->mode->sender, elapsed_ms);
    enum peer_health health = role_judge_peer(server->role, &server->watch,
                                              conn_bytes_read(channel_conn(server->follower->channel)),
                                              liveness_of_follower(server->liveness), elapsed_ms);
    if (health != PEER_ALIVE)
        hang_up(server->follower, peer_health_text(health));
    else if (journal_wants_space(server->store->journal) && !role_waits_for_follower(server->role))
        hang_up(server->follower, "the disk is too full to keep the journal for it");
}

void replication_server_step_down(struct replication_server *server)
{
    if (server->follower != NULL)
        decline(server->follower, role_yields(server->role) ? ADMIT_YIELD : ADMIT_NOT_MASTER,
                "it has stepped down");
}
