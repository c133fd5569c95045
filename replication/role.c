/* The role's dealings with the arbiter, and what a broker does while it is not the master. */
#include "replication/role_internal.h"

#include <string.h>

enum {
    ASK_AGAIN_MS = 100,
    READ_AGAIN_MS = 250,
    CONTACT_AGAIN_MS = 100,
    CONTACT_REJECTED_AGAIN_MS = 1000,
    OUTRANKED_PATIENCE = 3, /* in master time-outs */
};

bool role_is_self(const struct role *role, const struct member *member)
{
    return member->store_id == role->config.self.store_id;
}

/* The other broker of the record, where the name servers last saw it. */
static void choose_peer(struct role *role)
{
    const struct arbiter_outcome *outcome = &role->last_outcome;
    struct member peer = role_is_self(role, &role->record.master) ? role->record.slave : role->record.master;
    if (peer.store_id == role->peer.store_id)
        peer = role->peer;
    for (size_t i = 0; i < outcome->peer_count; i++)
        if (outcome->peers[i].store_id == peer.store_id)
            peer = outcome->peers[i];
    if (peer.store_id != role->peer.store_id || !address_equal(&peer.address, &role->peer.address)) {
        role->verdict = CONTACT_NONE;
        role->contact_at_ms = role->now_ms;
        role->contact_is_outdated = role->is_in_contact && role->state == ROLE_SEEKING;
    }
    role->peer = peer;
}

void role_begin_seeking(struct role *role)
{
    role->state = ROLE_SEEKING;
    role->is_in_contact = false;
    role->said_in_sync = false;
    role->verdict = CONTACT_NONE;
    role->contact_at_ms = role->now_ms;
    role->read_at_ms = role->now_ms + READ_AGAIN_MS;
    role->wants_read |= !group_record_names(&role->record, role->config.self.store_id);
}

void role_init(struct role *role, const struct role_config *config, const struct group_record *record,
               uint64_t history_id)
{
    *role =
        (struct role){.config = *config, .record = *record, .founding_history_id = history_id, .now_ms = 1};
    role->patient_until_ms = role->now_ms + config->master_timeout_ms;
    role_begin_seeking(role);
    choose_peer(role);
}

void role_tick(struct role *role, uint64_t elapsed_ms)
{
    role->now_ms += elapsed_ms;
}

bool role_record_is_foreign(const struct role *role)
{
    const struct group_record *seen = &role->last_outcome.record;
    if (seen->version == 0 || seen->history_id == role->view.history_id)
        return false;
    /* Data from running alone belongs only to the group that this broker founded with it. */
    return role->view.history_id != 0 || (role->view.last_position > 0 && !role_is_self(role, &seen->master));
}

bool role_record_is_lost(const struct role *role)
{
    const struct arbiter_outcome *outcome = &role->last_outcome;
    bool is_absent = role->has_outcome && outcome->result == ARBITER_SEEN && outcome->record.version == 0;
    return outcome->voters_lost || (is_absent && role->view.history_id != 0);
}

bool role_is_rolled_back(const struct role *role)
{
    return group_record_names(&role->record, role->config.self.store_id) &&
           role->view.last_position < role->record.commit;
}

bool role_may_ask(const struct role *role)
{
    return !role_uses_lock(role) && role->purpose == PURPOSE_NONE && role->now_ms >= role->ask_at_ms;
}

enum role_action role_ask(struct role *role, enum role_purpose purpose, enum arbiter_operation operation,
                          const struct group_record *wanted)
{
    role->purpose = purpose;
    role->wants_read = false;
    role->request = (struct arbiter_request){operation, role->record, *wanted, role->state == ROLE_MASTER,
                                             .is_forced = role->order_is_forced};
    role->request.wanted.master = role->config.self;
    /* A broker that an operator makes the master need not have all that was committed. */
    if (role->state == ROLE_MASTER || purpose == PURPOSE_ORDER)
        role->request.wanted.commit = MINIMUM(role->view.commit, role->view.synced);
    return ROLE_ASK_ARBITER;
}

struct group_record role_next_epoch(const struct role *role)
{
    struct group_record wanted = role->record;
    wanted.epoch = MAXIMUM(wanted.epoch, role->view.last_epoch) + 1;
    if (!role_is_self(role, &wanted.master))
        wanted.slave = (struct member){0};
    return wanted;
}

static bool should_become_master(const struct role *role)
{
    if (!group_record_names(&role->record, role->config.self.store_id) || role_record_is_foreign(role) ||
        role_is_rolled_back(role))
        return false;
    if (role->peer.store_id == 0)
        return true;
    if (role_yields(role))
        return false;
    /* The better journal should win, but its broker may be unable to reach the name servers. */
    if (role->verdict == CONTACT_OUTRANKS)
        return role->now_ms >= role->verdict_since_ms + OUTRANKED_PATIENCE * role->config.master_timeout_ms;
    return role->verdict == CONTACT_YIELDS ||
           (role->verdict == CONTACT_GONE && role->now_ms >= role->patient_until_ms);
}

static enum role_action step_seeking(struct role *role)
{
    if (role->contact_is_outdated) {
        role->contact_is_outdated = false;
        role->is_in_contact = false;
        return ROLE_HANG_UP;
    }
    if (role->peer.store_id != 0 && !role->is_in_contact && role->now_ms >= role->contact_at_ms) {
        role->is_in_contact = true;
        return ROLE_CONTACT;
    }
    if (!role_may_ask(role))
        return ROLE_WAIT;
    struct group_record wanted = role_next_epoch(role);
    if (should_become_master(role))
        return role_ask(role, PURPOSE_BECOME_MASTER, ARBITER_SWAP, &wanted);
    if (role->found_at_ms != 0 && role->now_ms >= role->found_at_ms) {
        wanted.history_id = role->founding_history_id;
        wanted.slave = (struct member){0};
        return role_ask(role, PURPOSE_BECOME_MASTER, ARBITER_FOUND, &wanted);
    }
    role->wants_read |= role->now_ms >= role->read_at_ms;
    return ROLE_WAIT;
}

static bool is_superseded(const struct role *role, uint64_t epoch)
{
    /* Rule 4. */
    return epoch < role->view.last_epoch || epoch < role->record.epoch;
}

static enum role_action step_not_master(struct role *role)
{
    /* A broker that cannot write plays dead, so that the other one goes on without it. */
    bool must_leave =
        role->view.disk_stalled || (role->state == ROLE_FOLLOWING && is_superseded(role, role->epoch));
    if (must_leave && role->is_in_contact) {
        role_begin_seeking(role);
        return ROLE_HANG_UP;
    }
    if (role->view.disk_stalled)
        return ROLE_WAIT;
    if (role_uses_lock(role)) {
        if (role->view.lock.record.epoch <= role->view.last_epoch)
            return ROLE_WAIT;
        role->record = role->view.lock.record;
        return master_open_epoch(role);
    }
    if (role->has_won) {
        role->has_won = false;
        /* While the answer was on its way, we may have followed a later master. */
        if (role->record.epoch > role->view.last_epoch)
            return master_open_epoch(role);
    }
    return role->state == ROLE_SEEKING ? step_seeking(role) : ROLE_WAIT;
}

enum role_action role_step(struct role *role)
{
    if (role->awaits_adoption)
        order_watch_adoption(role);
    enum role_action action = role->state == ROLE_MASTER ? master_step(role) : step_not_master(role);
    if (action != ROLE_WAIT || role->has_won)
        return action;
    if (role->order != ORDER_NONE && role->purpose == PURPOSE_NONE)
        return order_step(role);
    return role->wants_read && role_may_ask(role) ? role_ask(role, PURPOSE_READ, ARBITER_READ, &role->record)
                                                  : ROLE_WAIT;
}

static void learn_record(struct role *role, const struct arbiter_outcome *outcome)
{
    const struct group_record *record = &outcome->record;
    bool may_found = record->version == 0 && role->view.history_id == 0 && !outcome->peer_has_data &&
                     outcome->stray_peer.store_id == 0;
    /* The wait lets a running master find name servers that were emptied, and tell them of its data. */
    if (!may_found)
        role->found_at_ms = 0;
    else if (role->found_at_ms == 0)
        role->found_at_ms = role->now_ms + role->config.slave_timeout_ms;
    if (record->version == 0 || role_record_is_foreign(role))
        return;
    /* What we knew of the peer is out of date if it has just made itself master. */
    if (record->epoch > MAXIMUM(role->record.epoch, role->epoch) && !role_is_self(role, &record->master)) {
        role->verdict = CONTACT_NONE;
        role->contact_at_ms = role->now_ms;
        role->contact_is_outdated = role->is_in_contact && role->state == ROLE_SEEKING;
        role->yields_until_ms = 0;
    }
    role->record = *record;
    choose_peer(role);
}

void role_on_outcome(struct role *role, const struct arbiter_outcome *outcome)
{
    enum role_purpose purpose = role->purpose;
    /* While the answer was on its way, our master may have told us of a later record. */
    bool is_late = outcome->record.history_id == role->record.history_id &&
                   outcome->record.version < role->record.version;
    bool won = outcome->result == ARBITER_WON && !is_late;
    role->purpose = PURPOSE_NONE;
    role->last_outcome = *outcome;
    role->has_outcome = true;
    role->read_at_ms = role->now_ms + READ_AGAIN_MS;
    if (outcome->result != ARBITER_UNKNOWN && !is_late)
        learn_record(role, outcome);
    if (outcome->result == ARBITER_UNKNOWN || outcome->record.version == 0 || role_record_is_foreign(role))
        role->ask_at_ms = role->now_ms + ASK_AGAIN_MS;
    if (purpose == PURPOSE_ORDER)
        order_on_outcome(role, outcome);
    if (role->state == ROLE_MASTER)
        master_on_outcome(role, purpose, outcome->result);
    else if (won && !role->request.keeps_epoch)
        role->has_won = true;
}

void role_on_version_hint(struct role *role, uint64_t version)
{
    /* A read also writes the record to a name server that has missed it. */
    role->wants_read |= version != role->record.version;
}

bool role_on_accept(struct role *role, uint64_t epoch, uint64_t history_id, uint64_t common_position)
{
    const struct role_view *view = &role->view;
    if (history_id != role->record.history_id || (view->history_id == 0 && view->last_position > 0)) {
        role_on_contact_end(role, CONTACT_FOREIGN, "its data has another history");
    } else if (is_superseded(role, epoch)) {
        role_on_contact_end(role, CONTACT_GONE, "it serves an epoch that is over");
    } else if (common_position < view->commit || common_position > view->last_position) {
        role_on_contact_end(role, CONTACT_DIVERGED, "it lacks what this broker has committed");
    } else {
        role->state = ROLE_FOLLOWING;
        role->epoch = epoch;
        role->verdict = CONTACT_NONE;
        role->contact_is_outdated = false;
        role->patient_until_ms = 0;
        role->yields_until_ms = 0;
    }
    return role->state == ROLE_FOLLOWING;
}

void role_on_heartbeat(struct role *role, bool in_sync)
{
    /* With the record at hand, a take-over needs no read first. */
    role->wants_read |= in_sync && !role->said_in_sync;
    role->said_in_sync = in_sync;
}

static bool have_same_voters(const struct group_record *a, const struct group_record *b)
{
    return a->voters.count == b->voters.count &&
           memcmp(a->voters.ids, b->voters.ids, a->voters.count * sizeof *a->voters.ids) == 0;
}

/* Our own name servers may no longer be the group's, and would then never tell us so. */
void role_on_masters_record(struct role *role, const struct group_record *record)
{
    const struct group_record *own = &role->record;
    if (record->history_id != own->history_id || record->version <= own->version ||
        record->epoch != role->epoch ||
        (group_record_adoptions(record) == group_record_adoptions(own) && have_same_voters(record, own)))
        return;
    role->record = *record;
    role->has_won = false;
    choose_peer(role);
}

void role_on_contact_end(struct role *role, enum contact_end end, const char *text)
{
    if (role->state == ROLE_FOLLOWING)
        role_begin_seeking(role);
    else
        role->contact_at_ms =
            role->now_ms + (end >= CONTACT_FOREIGN ? CONTACT_REJECTED_AGAIN_MS : CONTACT_AGAIN_MS);
    role->is_in_contact = false;
    if (role->contact_is_outdated) {
        role->contact_is_outdated = false;
        return;
    }
    if (end != role->verdict)
        role->verdict_since_ms = role->now_ms;
    role->verdict = end;
    error_format(&role->verdict_text, "%s", text);
}

enum contact_end role_compare_with_peer(const struct role *role, uint64_t store_id, bool yields,
                                        uint64_t last_epoch, uint64_t last_position)
{
    const struct role_view *view = &role->view;
    if (store_id != role->peer.store_id)
        return CONTACT_GONE;
    if (yields)
        return CONTACT_YIELDS;
    /* Either may take over safely. But if one has silently lost its tail, only the other still has
     * everything. */
    if (last_epoch != view->last_epoch)
        return last_epoch > view->last_epoch ? CONTACT_OUTRANKS : CONTACT_YIELDS;
    if (last_position != view->last_position)
        return last_position > view->last_position ? CONTACT_OUTRANKS : CONTACT_YIELDS;
    return role_is_self(role, &role->record.master) ? CONTACT_OUTRANKS : CONTACT_YIELDS;
}

bool role_yields(const struct role *role)
{
    return role->now_ms < role->yields_until_ms || role->view.disk_stalled;
}
