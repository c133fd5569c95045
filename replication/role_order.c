/* An operator's orders: which are allowed, what they ask of the arbiter, and when they are done. */
#include "replication/role_internal.h"

enum {
    ADOPTION_DEADLINE_MS = 10000 /* for becoming the master */
};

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
    if (role_uses_lock(role))
        return role_may_serve(role);
    return role->state == ROLE_MASTER && view->synced >= role->epoch_start &&
           view->saved_record_version >= role->adopted_version &&
           (view->follower_record_version == 0 || view->follower_record_version >= role->adopted_version);
}

void order_watch_adoption(struct role *role)
{
    struct error *result = &role->order_result;
    if (is_adoption_in_effect(role))
        role_end_order(role, error_set(result, 0, "there is a new group record, with this broker as master"));
    else if (role->state != ROLE_MASTER && role->now_ms >= role->adoption_deadline_ms)
        role_end_order(
            role, error_set(result, ERR_IO, "this broker has not become the master; the status shows why"));
    role->awaits_adoption = !role->order_is_done;
}

enum role_action order_step(struct role *role)
{
    /* It has waited for another request, and must not be applied to a situation that the operator never saw.
     */
    if (role->state != role->order_state || role->record.epoch != role->order_epoch) {
        role_end_order(role, error_set(&role->order_result, ERR_BUSY,
                                       "the broker's role has just changed; look at the status again"));
        return ROLE_WAIT;
    }

    struct group_record wanted = role->state == ROLE_MASTER ? role->record : role_next_epoch(role);
    if (role->order == ORDER_ADMIT)
        return role_ask(role, PURPOSE_ORDER, role->order_is_half_done ? ARBITER_SWAP : ARBITER_ADMIT,
                        &wanted);
    if (role->order == ORDER_RETIRE) {
        wanted.is_retired = true;
        return role_ask(role, PURPOSE_ORDER, ARBITER_SWAP, &wanted);
    }
    wanted.slave = (struct member){0};
    if (role->order == ORDER_FORCE_MASTER)
        return role_ask(role, PURPOSE_ORDER, ARBITER_SWAP, &wanted);
    wanted.history_id = role->view.history_id;
    return role_ask(role, PURPOSE_ORDER, ARBITER_ADOPT, &wanted);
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
    return role->order == ORDER_RETIRE ? outcome->record.is_retired
                                       : role_is_self(role, &outcome->record.master);
}

void order_on_outcome(struct role *role, const struct arbiter_outcome *outcome)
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
                                       arbiter_name(role->config.arbiter)));
    else
        role_end_order(role, error_set(result, ERR_BUSY,
                                       "the group record is not what it was; look at the status again"));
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
    if (role_uses_lock(role) ||
        (order == ORDER_ADMIT && role->config.arbiter != CLUSTER__KEEPER__NAMESERVERS))
        return error_set(err, ERR_INVALID, "a group that is run with %s has no use for this command",
                         arbiter_name(role->config.arbiter));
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
