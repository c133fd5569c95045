#include "broker/server/publisher.h"

static void on_change(void *roster, struct listing listing, bool exists)
{
    Cluster__Kind kind =
        listing.destination.kind == KIND_STREAM ? CLUSTER__KIND__STREAM : CLUSTER__KIND__QUEUE;
    if (exists)
        roster_put(roster, kind, listing.destination.name, listing.partitions);
    else
        roster_remove(roster, kind, listing.destination.name);
}

static void on_listing(void *roster, struct listing listing)
{
    on_change(roster, listing, true);
}

void publisher_follow(struct publisher *publisher, struct replica *replica, struct core *core)
{
    struct roster *roster = replica_roster(replica);
    if (core != NULL)
        replica_set_draining(replica, core_is_draining(core));
    if (roster == NULL || core == publisher->core)
        return;
    if (publisher->core != NULL)
        catalog_watch(publisher->core, NULL);
    publisher->core = core;
    roster_reset(roster, core != NULL ? replica_role(replica)->epoch : 0);
    if (core == NULL)
        return;
    publisher->watcher = (struct catalog_watcher){on_change, roster};
    catalog_visit(core, on_listing, roster);
    catalog_watch(core, &publisher->watcher);
}
