#include "broker/server/publisher.h"

static void on_change(void *feed, struct listing listing, bool exists)
{
    Cluster__Kind kind =
        listing.destination.kind == KIND_STREAM ? CLUSTER__KIND__STREAM : CLUSTER__KIND__QUEUE;
    if (exists)
        catalog_feed_put(feed, kind, listing.destination.name, listing.partitions);
    else
        catalog_feed_remove(feed, kind, listing.destination.name);
}

static void on_listing(void *feed, struct listing listing)
{
    on_change(feed, listing, true);
}

void publisher_follow(struct publisher *publisher, struct replica *replica, struct core *core)
{
    struct catalog_feed *feed = replica_catalog_feed(replica);
    if (core != NULL)
        replica_set_draining(replica, core_is_draining(core));
    if (feed == NULL || core == publisher->core)
        return;
    if (publisher->core != NULL)
        catalog_watch(publisher->core, NULL);
    publisher->core = core;
    catalog_feed_reset(feed, core != NULL ? replica_role(replica)->epoch : 0);
    if (core == NULL)
        return;
    publisher->watcher = (struct catalog_watcher){on_change, feed};
    catalog_visit(core, on_listing, feed);
    catalog_watch(core, &publisher->watcher);
}
