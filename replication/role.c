/* The role's dealings with the arbiter, and what a broker does while it is not the master. */
#include "replication/role_internal.h"

#include <string.h>

enum {
    ASK_AGAIN_MS = 100,
    READ_AGAIN_MS = 250,
    CONTACT_AGAIN_MS = 100,
    CONTACT_REJECTED_AGAIN_MS = 1000,
    ADOPTION_DEADLINE_MS = 10000, /* for becoming the master */
    OUTRANKED_PATIENCE = 3,       /* in master time-outs */
};

static bool is_self(const struct role *role, const struct member *member)
{
    return member->store_id == role->config.self.store_id;
}

/* The other broker of the record, where the name servers last saw it. */
static void choose_peer(struct role *role)
{
    const struct arbiter_outcome *outcome = &role->last_outcome;
    struct member peer = is_self(role, &role->record.master) ? role->record.slave : role->record.master;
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
    return role->view.history_id != 0 || (role->view.last_position > 0 && !is_self(role, &seen->master));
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
    return !role->config.alone && role->errand == ERRAND_NONE && role->now_ms >= role->ask_at_ms;
}

enum role_action role_ask(struct role *role, enum role_errand errand, enum arbiter_operation operation,
                          const struct group_record *wanted)
{
    role->errand = errand;
    role->wants_read = false;
    role->request = (struct arbiter_request){operation, role->record, *wanted, role->state == ROLE_MASTER,
                                             .is_forced = role->order_is_forced};
    role->request.wanted.master = role->config.self;
    /* A broker that an operator makes the master need not have all that was committed. */
    if (role->state == ROLE_MASTER || errand == ERRAND_ORDER)
        role->request.wanted.commit = MINIMUM(role->view.commit, role->view.synced);
    return ROLE_ASK_ARBITER;
}

/* The next epoch, with this broker as its master. Only one that resumes keeps the slave. */
static struct group_record next_epoch(const struct role *role)
{
    struct group_record wanted = role->record;
    wanted.epoch = MAXIMUM(wanted.epoch, role->view.last_epoch) + 1;
    if (!is_self(role, &wanted.master))
        wanted.slave = (struct member){0};
    return wanted;
}

static bool should_claim(const struct role *role)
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

void role_end_order(struct role *role, int rc)
{
    role->order = ORDER_NONE;
    role->order_is_done = true;
    role->order_rc = rc;
}

void role_await_adoption(struct role *role)
{
    role->order = ORDER_NONE;
    role->order_is_done = false;
    role->awaits_adoption = true;
    role->adopted_version = role->record.version;
    role->adoption_deadline_ms = role->now_ms + ADOPTION_DEADLINE_MS;
}

/* A broker with the adopted record on its disk refuses the old one for good, whoever offers it. */
static bool is_adoption_in_effect(const struct role *role)
{
    const struct role_view *view = &role->view;
    if (role->config.is_kept)
        return role_may_serve(role);
    return role->state == ROLE_MASTER && view->synced >= role->epoch_start &&
           view->saved_record_version >= role->adopted_version &&
           (view->follower_record_version == 0 || view->follower_record_version >= role->adopted_version);
}

static void watch_adoption(struct role *role)
{
    struct error *result = &role->order_result;
    if (is_adoption_in_effect(role))
        role_end_order(role, error_set(result, 0, "there is a new group record, with this broker as master"));
    else if (role->state != ROLE_MASTER && role->now_ms >= role->adoption_deadline_ms)
        role_end_order(
            role, error_set(result, ERR_IO, "this broker has not become the master; the status shows why"));
    role->awaits_adoption = !role->order_is_done;
}

static enum role_action carry_out_order(struct role *role)
{
    /* It has waited for another errand, and must not be applied to a situation that the operator never saw.
     */
    if (role->state != role->order_state || role->record.epoch != role->order_epoch) {
        role_end_order(role, error_set(&role->order_result, ERR_BUSY,
                                       "the broker's role has just changed; look at the status again"));
        return ROLE_WAIT;
    }

    struct group_record wanted = role->state == ROLE_MASTER ? role->record : next_epoch(role);
    if (role->order == ORDER_ADMIT)
        return role_ask(role, ERRAND_ORDER, role->order_is_half_done ? ARBITER_SWAP : ARBITER_ADMIT, &wanted);
    if (role->order == ORDER_RETIRE) {
        wanted.is_retired = true;
        return role_ask(role, ERRAND_ORDER, ARBITER_SWAP, &wanted);
    }
    wanted.slave = (struct member){0};
    if (role->order == ORDER_FORCE_MASTER)
        return role_ask(role, ERRAND_ORDER, ARBITER_SWAP, &wanted);
    wanted.history_id = role->view.history_id;
    return role_ask(role, ERRAND_ORDER, ARBITER_ADOPT, &wanted);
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
    struct group_record wanted = next_epoch(role);
    if (should_claim(role))
        return role_ask(role, ERRAND_CLAIM, ARBITER_SWAP, &wanted);
    if (role->found_at_ms != 0 && role->now_ms >= role->found_at_ms) {
        wanted.history_id = role->founding_history_id;
        wanted.slave = (struct member){0};
        return role_ask(role, ERRAND_CLAIM, ARBITER_FOUND, &wanted);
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
    if (role->config.alone) {
        uint64_t epoch = role->config.is_kept ? role->view.keeper.epoch : role->view.last_epoch + 1;
        if (epoch <= role->view.last_epoch)
            return ROLE_WAIT;
        role->record.epoch = epoch;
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
        watch_adoption(role);
    enum role_action action = role->state == ROLE_MASTER ? master_step(role) : step_not_master(role);
    if (action != ROLE_WAIT || role->has_won)
        return action;
    if (role->order != ORDER_NONE && role->errand == ERRAND_NONE)
        return carry_out_order(role);
    return role->wants_read && role_may_ask(role) ? role_ask(role, ERRAND_READ, ARBITER_READ, &role->record)
                                                  : ROLE_WAIT;
}

/* The other broker's read can outbid a write that has already landed. The next round then only sees it. */
static bool has_taken_effect(const struct role *role, const struct arbiter_outcome *outcome)
{
    if (role->order_is_half_done)
        return role->record.old_voters.count == 0;
    if (outcome->result != ARBITER_SEEN || !outcome->was_proposed)
        return outcome->result == ARBITER_WON;
    if (role->order == ORDER_ADMIT)
        return outcome->record.old_voters.count > 0;
    /* A running master is also the master of the old record. */
    if (role->order == ORDER_ADOPT &&
        group_record_adoptions(&outcome->record) <= group_record_adoptions(&role->request.known))
        return false;
    return role->order == ORDER_RETIRE ? outcome->record.is_retired : is_self(role, &outcome->record.master);
}

static void finish_order(struct role *role, const struct arbiter_outcome *outcome)
{
    static const char *const results[] = {
        [ORDER_ADMIT] = "the configured name servers now vote",
        [ORDER_FORCE_MASTER] = "the group record names this broker as master",
        [ORDER_RETIRE] = "the group is retired, and goes from the routes when its brokers have stopped",
    };
    struct error *result = &role->order_result;
    bool has_effect = has_taken_effect(role, outcome);
    /* An operator who is told of success may stop an old voter, which only the second swap can spare. */
    if (has_effect && role->order == ORDER_ADMIT && !role->order_is_half_done)
        role->order_is_half_done = true;
    else if (has_effect && role->order == ORDER_ADOPT)
        role_await_adoption(role);
    else if (has_effect)
        role_end_order(role, error_set(result, 0, "%s", results[role->order]));
    else if (outcome->result == ARBITER_UNKNOWN && role->order_is_half_done)
        role_end_order(role,
                       error_set(result, ERR_IO,
                                 "it is unfinished, so keep the former voters running and repeat it: %s",
                                 outcome->why.text));
    else if (outcome->result == ARBITER_UNKNOWN)
        role_end_order(
            role, error_set(result, ERR_IO, "%s: %s",
                            outcome->was_proposed ? "it may not have taken effect" : "nothing was changed",
                            outcome->why.text));
    else if (role->order == ORDER_ADOPT)
        role_end_order(role, error_set(result, ERR_INVALID,
                                       "the group record is held by %s, so there is nothing to adopt",
                                       keeper_name(role->config.arbiter)));
    else
        role_end_order(role, error_set(result, ERR_BUSY,
                                       "the group record is not what it was; look at the status again"));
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
    if (record->epoch > MAXIMUM(role->record.epoch, role->epoch) && !is_self(role, &record->master)) {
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
    enum role_errand errand = role->errand;
    /* While the answer was on its way, our master may have told us of a later record. */
    bool is_late = outcome->record.history_id == role->record.history_id &&
                   outcome->record.version < role->record.version;
    bool won = outcome->result == ARBITER_WON && !is_late;
    role->errand = ERRAND_NONE;
    role->last_outcome = *outcome;
    role->has_outcome = true;
    role->read_at_ms = role->now_ms + READ_AGAIN_MS;
    if (outcome->result != ARBITER_UNKNOWN && !is_late)
        learn_record(role, outcome);
    if (outcome->result == ARBITER_UNKNOWN || outcome->record.version == 0 || role_record_is_foreign(role))
        role->ask_at_ms = role->now_ms + ASK_AGAIN_MS;
    if (errand == ERRAND_ORDER)
        finish_order(role, outcome);
    if (role->state == ROLE_MASTER)
        master_on_outcome(role, errand, outcome->result);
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

enum contact_end role_weigh_peer(const struct role *role, uint64_t store_id, bool yields, uint64_t last_epoch,
                                 uint64_t last_position)
{
    const struct role_view *view = &role->view;
    if (store_id != role->peer.store_id)
        return CONTACT_GONE;
    if (yields)
        return CONTACT_YIELDS;
    /* Either may claim safely. But if one has silently lost its tail, only the other still has everything. */
    if (last_epoch != view->last_epoch)
        return last_epoch > view->last_epoch ? CONTACT_OUTRANKS : CONTACT_YIELDS;
    if (last_position != view->last_position)
        return last_position > view->last_position ? CONTACT_OUTRANKS : CONTACT_YIELDS;
    return is_self(role, &role->record.master) ? CONTACT_OUTRANKS : CONTACT_YIELDS;
}

bool role_yields(const struct role *role)
{
    return role->now_ms < role->yields_until_ms || role->view.disk_stalled;
}

static int check_force(const struct role *role, struct error *err)
{
    if (role->state != ROLE_SEEKING || role->verdict >= CONTACT_DECLINED)
        return error_set(err, ERR_INVALID, "the group has a running master");
    if (role->record.version == 0 || role_record_is_lost(role) || role_record_is_foreign(role))
        return error_set(err, ERR_INVALID, "there is no record of this broker's history");
    return 0;
}

/* What only the name servers can tell, the proposer checks. */
static int check_adopt(const struct role *role, struct error *err)
{
    bool is_turned_away = role->state == ROLE_SEEKING &&
                          (role->verdict == CONTACT_DECLINED || role->verdict == CONTACT_DIVERGED);
    if (role->state == ROLE_FOLLOWING || is_turned_away)
        return error_set(err, ERR_INVALID,
                         "broker %s is running as master; adopt the group there, which loses nothing",
                         role->peer.name);
    if (role->view.history_id == 0)
        return error_set(err, ERR_INVALID, "this broker has never been part of the group");
    return 0;
}

int role_order(struct role *role, enum role_order order, struct error *err)
{
    bool is_forced = order == ORDER_FORCE_ADOPT;
    order = is_forced ? ORDER_ADOPT : order;
    if (role->config.is_kept ||
        (order == ORDER_ADMIT && role->config.arbiter != CLUSTER__KEEPER__NAMESERVERS))
        return error_set(err, ERR_INVALID, "a group that is run with %s has no use for this command",
                         keeper_name(role->config.arbiter));
    if (role->config.alone)
        return error_set(err, ERR_INVALID, "this broker runs alone, without name servers");
    if (role->order != ORDER_NONE || role->awaits_adoption)
        return error_set(err, ERR_BUSY, "another command is in progress");
    if (order == ORDER_ADMIT && role->state != ROLE_MASTER)
        return error_set(err, ERR_INVALID, "only the master can admit name servers");
    if (order == ORDER_ADMIT && role->record.old_voters.count > 0)
        return error_set(err, ERR_BUSY,
                         "an earlier admit is unfinished; repeat this when most of the former voters answer");
    if (order == ORDER_RETIRE && !role_may_serve(role))
        return error_set(err, ERR_INVALID, "only a serving master can retire its group");
    if (order == ORDER_RETIRE && role->view.takes_producers)
        return error_set(err, ERR_INVALID, "the group must be drained before it is retired");
    if (order == ORDER_ADOPT && check_adopt(role, err) != 0)
        return ERR_INVALID;
    if (order == ORDER_FORCE_MASTER && check_force(role, err) != 0)
        return ERR_INVALID;
    role->order = order;
    role->order_state = role->state;
    role->order_epoch = role->record.epoch;
    role->order_is_half_done = false;
    role->order_is_forced = is_forced;
    role->order_is_done = false;
    return 0;
}
