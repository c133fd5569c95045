/* Raises the group's data format when upgrade.c allows it. */
#include "common/log.h"
#include "replication/replica_internal.h"
#include "replication/sender.h"

static struct upgrade_view upgrade_view_of(const struct replica *replica)
{
    const struct sender *sender = replica->mode->sender;
    return (struct upgrade_view){
        .second_copy = replica->role.config.second_copy,
        .has_nameservers = replica->config.nameservers->count > 0,
        .follower = sender != NULL ? sender->follower.name : NULL,
        .follower_newest = sender != NULL ? sender->follower_newest_format : 0,
        .follower_is_in_sync = role_has_synced_slave(&replica->role),
    };
}

static bool try_rise(struct replica *replica, const struct upgrade_view *view, struct error *wait)
{
    if (!upgrade_may_raise(view, nameserver_client_peer_formats(replica->nameservers), wait))
        return false;
    store_raise_format(replica->store, DATA_FORMAT_NEWEST);
    return true;
}

void replica_advance_upgrade(struct replica *replica)
{
    struct role *role = &replica->role;
    struct error wait;
    wait.text[0] = '\0';
    if (replica->store->identity.format < DATA_FORMAT_NEWEST && role_may_serve(role)) {
        struct upgrade_view view = upgrade_view_of(replica);
        try_rise(replica, &view, &wait);
    }
    if (strcmp(wait.text, replica->upgrade_wait.text) != 0) {
        TEXT_COPY(replica->upgrade_wait.text, wait.text);
        nameserver_client_note_change(replica->nameservers);
        if (wait.text[0] != '\0')
            log_info("the rise to data format %d waits %s", DATA_FORMAT_NEWEST, wait.text);
    }
    if (replica->ordered_rise_position == 0)
        return;
    if (role->state != ROLE_MASTER)
        role_end_order(role, error_set(&role->order_result, ERR_IO,
                                       "the broker is no longer the master; the status shows the format"));
    else if (role->view.commit >= replica->ordered_rise_position)
        role_end_order(
            role, error_set(&role->order_result, 0, "the group's data has format %d", DATA_FORMAT_NEWEST));
    if (role->order_is_done)
        replica->ordered_rise_position = 0;
}

void replica_rise_if_founding(struct replica *replica)
{
    struct upgrade_view view = upgrade_view_of(replica);
    struct error ignored;
    view.is_founding = replica_status(replica).is_new_group;
    if (view.is_founding)
        try_rise(replica, &view, &ignored);
}

int replica_order_rise(struct replica *replica, struct error *err)
{
    struct role *role = &replica->role;
    struct upgrade_view view = upgrade_view_of(replica);
    bool has_risen = replica->store->identity.format == DATA_FORMAT_NEWEST;
    struct error wait;
    view.is_ordered = true;
    if (!replica->is_serving || !role_may_serve(role))
        return error_set(err, ERR_INVALID, "only a serving master can raise the data format");
    if (!has_risen && !try_rise(replica, &view, &wait))
        return error_set(err, ERR_INVALID, "the data format waits %s or stopped", wait.text);
    role->order_is_done = false;
    replica->ordered_rise_position = journal_last(replica->store->journal) + !has_risen;
    return 0;
}

void replica_recall_peers(struct replica *replica, const struct peer_formats *seen)
{
    struct peer_formats *peers = nameserver_client_peer_formats(replica->nameservers);
    *peers = *seen;
    peers->is_current = false;
}
