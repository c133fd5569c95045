/* What a master does: commit, add and drop its slave, and step down. */
#include "replication/role_internal.h"

#include <inttypes.h>

enum {
    ADD_DELAY_LEAST_MS = 250,
    ADD_DELAY_MOST_MS = 4000,
    FLAP_WINDOW_MS = 15000, /* a slave that is dropped again within this is added more slowly */
    YIELD_PATIENCE = 2,     /* in master time-outs */
};

static bool has_required(const struct role *role)
{
    return role->required.store_id != 0;
}

bool role_waits_for_follower(const struct role *role)
{
    return has_required(role) && role->view.follower.store_id == role->required.store_id;
}

static bool record_has_required(const struct role *role)
{
    return has_required(role) && role->record.slave.store_id == role->required.store_id;
}

bool role_has_synced_slave(const struct role *role)
{
    return role->state == ROLE_MASTER && role_waits_for_follower(role) && record_has_required(role) &&
           !role->swap_in_doubt && role->purpose != PURPOSE_DROP && role->confirmed >= role->epoch_start;
}

enum role_action master_open_epoch(struct role *role)
{
    role->state = ROLE_MASTER;
    role->is_in_contact = false;
    role->contact_is_outdated = false;
    role->said_in_sync = false;
    role->epoch = role->record.epoch;
    role->epoch_start = role->view.last_position + 1;
    role->required = role->record.slave;
    role->confirmed = role->view.commit;
    role->required_regressed = false;
    role->swap_in_doubt = false;
    role->must_step_down = false;
    role->is_handing_over = false;
    role->linked_at_ms = role->now_ms;
    role->drop_at_ms = role->now_ms + role->config.slave_timeout_ms;
    role->dropped_at_ms = 0;
    role->add_delay_ms = 0;
    return ROLE_OPEN_EPOCH;
}

uint64_t role_commit_point(const struct role *role)
{
    if (role->state != ROLE_MASTER || role->must_step_down ||
        (!has_required(role) && role->config.min_copies > 1))
        return 0;
    uint64_t position = has_required(role) ? MINIMUM(role->view.synced, role->confirmed) : role->view.synced;
    if (role_uses_lock(role))
        position = MINIMUM(position, role->view.lock.stored);
    /* Rule 2: what earlier epochs left commits only together with this epoch's first batch. */
    return position >= role->epoch_start ? position : 0;
}

bool role_may_serve(const struct role *role)
{
    if (role->state != ROLE_MASTER || role->is_handing_over || role->view.commit < role->epoch_start ||
        role->view.lock.is_away)
        return false;
    if (role->config.min_copies > 1)
        return role_waits_for_follower(role) && record_has_required(role);
    return !has_required(role) || role->now_ms < role->linked_at_ms + role->config.master_timeout_ms;
}

int role_check_hand_over(const struct role *role, bool reaches_arbiter, struct error *err)
{
    const char *name = role->config.self.name;
    const char *arbiter = arbiter_name(role->config.arbiter);
    if (role->config.second_copy == SECOND_COPY_STORAGE)
        return error_set(err, ERR_INVALID, "with %s, hand over by stopping or restarting the master",
                         arbiter);
    if (role->state != ROLE_MASTER)
        return error_set(err, ERR_INVALID, "broker %s is not the master", name);
    if (!role_has_synced_slave(role))
        return error_set(err, ERR_INVALID, "broker %s has no in-sync slave to hand over to", name);
    if (!reaches_arbiter)
        return error_set(err, ERR_BUSY,
                         "broker %s reaches no majority of %s, so the slave could not take over", name,
                         arbiter);
    return 0;
}

void role_hand_over(struct role *role)
{
    role->is_handing_over = role_has_synced_slave(role);
}

static void begin_yielding(struct role *role)
{
    role->must_step_down = true;
    role->yields_until_ms = role->now_ms + YIELD_PATIENCE * role->config.master_timeout_ms;
}

static void follow_link(struct role *role)
{
    const struct role_view *view = &role->view;
    bool may_add = role->config.min_copies > 1 || role->now_ms >= role->dropped_at_ms + role->add_delay_ms;
    /* We wait for a slave before we ask to record it, as that swap may land without our hearing of it. */
    if (!has_required(role) && view->follower.store_id != 0 && view->follower_is_close && may_add)
        role->required = view->follower;
    if (!role_waits_for_follower(role))
        return;
    role->required = view->follower;
    role->confirmed = MAXIMUM(role->confirmed, view->follower_confirmed);
    role->linked_at_ms = role->now_ms;
    role->drop_at_ms = role->now_ms;
}

static bool should_drop(const struct role *role)
{
    if (!has_required(role) || role_waits_for_follower(role))
        return false;
    if (role->required_regressed)
        return true;
    if (role->config.min_copies > 1)
        return role->view.follower.store_id != 0 && role->view.follower_is_close;
    return role->now_ms >= role->drop_at_ms;
}

static bool should_add(const struct role *role)
{
    if (!role_waits_for_follower(role) || (record_has_required(role) && !role->swap_in_doubt))
        return false;
    /* Rule 3. */
    return role->confirmed >= role->view.commit && role->confirmed >= role->epoch_start;
}

enum role_action master_step(struct role *role)
{
    follow_link(role);
    role->is_handing_over &= role_has_synced_slave(role);
    if ((role->is_handing_over && role->view.commit == role->view.last_position) ||
        (role->view.disk_stalled && role_waits_for_follower(role) && record_has_required(role)))
        begin_yielding(role);
    role->must_step_down |= role_uses_lock(role) && role->view.lock.record.epoch != role->epoch;
    if (role->must_step_down) {
        role_begin_seeking(role);
        role->patient_until_ms = 0;
        return ROLE_STEP_DOWN;
    }
    if (!role_may_ask(role) || role->order != ORDER_NONE)
        return ROLE_WAIT;
    struct group_record wanted = role->record;
    if (should_drop(role)) {
        wanted.slave = (struct member){0};
        return role_ask(role, PURPOSE_DROP, ARBITER_SWAP, &wanted);
    }
    if (should_add(role)) {
        wanted.slave = role->required;
        return role_ask(role, PURPOSE_ADD, ARBITER_SWAP, &wanted);
    }
    if (role->record.old_voters.count > 0)
        return role_ask(role, PURPOSE_CONFIRM_VOTERS, ARBITER_SWAP, &wanted);
    if (role->record.is_retired && role->view.takes_producers) {
        wanted.is_retired = false;
        return role_ask(role, PURPOSE_REINSTATE, ARBITER_SWAP, &wanted);
    }
    return ROLE_WAIT;
}

static void stop_requiring(struct role *role)
{
    bool is_flapping = role->dropped_at_ms != 0 && role->now_ms < role->dropped_at_ms + FLAP_WINDOW_MS;
    uint64_t longer = MINIMUM(MAXIMUM(2 * role->add_delay_ms, ADD_DELAY_LEAST_MS), ADD_DELAY_MOST_MS);
    role->add_delay_ms = is_flapping ? longer : 0;
    role->dropped_at_ms = role->now_ms;
    role->required = (struct member){0};
    role->required_regressed = false;
    role->confirmed = 0;
}

void master_on_outcome(struct role *role, enum role_purpose purpose, enum arbiter_result result)
{
    if (role->record.epoch != role->epoch || role->record.master.store_id != role->config.self.store_id ||
        role_record_is_foreign(role))
        role->must_step_down = true;
    if (result == ARBITER_WON)
        role->swap_in_doubt = false;
    else if (purpose == PURPOSE_ADD || purpose == PURPOSE_DROP)
        role->swap_in_doubt = true;
    /* Rule 1: a record that shows no slave proves nothing, as a swap that adds it may still land. */
    if (purpose == PURPOSE_DROP && result == ARBITER_WON)
        stop_requiring(role);
}

static enum admission admit_required(struct role *role, const struct candidate *candidate, struct error *why)
{
    role->required_regressed |=
        candidate->needs_snapshot || candidate->common_position < MINIMUM(role->confirmed, role->view.commit);
    if (role->required_regressed)
        return error_set(why, ADMIT_RETRY,
                         "the slave has less than it confirmed, so it must leave the group record first");
    if (candidate->common_position < candidate->last_position && role->view.commit < role->epoch_start) {
        /* What it has beyond our journal may be confirmed work that our disk has lost. */
        begin_yielding(role);
        return error_set(why, ADMIT_YIELD, "the in-sync slave's journal is longer than the master's");
    }
    role->confirmed = MINIMUM(role->confirmed, candidate->common_position);
    return ADMIT_ACCEPT;
}

enum admission role_admit(struct role *role, const struct candidate *candidate, struct error *why)
{
    const struct member *follower = &role->view.follower;
    uint64_t store_id = candidate->member.store_id;
    if (store_id == role->config.self.store_id)
        return error_set(why, ADMIT_FOREIGN,
                         "both brokers have the same store id: one data folder is a copy of the other");
    if (role->state != ROLE_MASTER || role->must_step_down)
        return error_set(why, role_yields(role) ? ADMIT_YIELD : ADMIT_NOT_MASTER, "it is not the master");
    if (candidate->history_id != role->view.history_id &&
        (candidate->history_id != 0 || candidate->last_position > 0))
        return error_set(why, ADMIT_FOREIGN, "the two brokers hold data of different histories");
    if (store_id == follower->store_id && !address_equal(&candidate->member.address, &follower->address))
        return error_set(why, ADMIT_OCCUPIED, "broker %s has the same store id, and is linked",
                         follower->name);
    role->wants_read |= candidate->last_epoch > role->epoch;
    bool is_required = store_id == role->required.store_id;
    enum admission admission = is_required ? admit_required(role, candidate, why) : ADMIT_ACCEPT;
    if (admission != ADMIT_ACCEPT)
        return admission;
    if (candidate->common_position < candidate->commit)
        return error_set(why, ADMIT_DIVERGED,
                         "the slave has committed up to position %" PRIu64
                         ", but the master's journal is the same only up to %" PRIu64,
                         candidate->commit, candidate->common_position);
    if (candidate->newest_format < role->view.format)
        return error_set(why, ADMIT_OUTDATED,
                         "the group's data has format %u, and the release of broker %s reads up to %u; "
                         "upgrade that broker",
                         role->view.format, candidate->member.name, candidate->newest_format);
    if (follower->store_id != 0 && follower->store_id != store_id && !is_required)
        return error_set(why, ADMIT_OCCUPIED, "the group already has a slave, %s", follower->name);
    return ADMIT_ACCEPT;
}
