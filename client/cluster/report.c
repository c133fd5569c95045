
#include "client/cluster/view.h"
#include "proto/data_format.h"

const char *report_group_state(const struct group_view *group)
{
    return group->master != NULL ? group->master->state : "no-master";
}

const char *report_broker_role(const Cluster__Broker *broker)
{
    return broker->role == CLUSTER__ROLE__MASTER  ? "master"
           : broker->role == CLUSTER__ROLE__SLAVE ? "slave"
                                                  : "waiting";
}

static json_t *json_of_place(const Cluster__Broker *broker)
{
    if (broker == NULL)
        return json_null();
    return json_pack("{so so so}", "name", json_of_text(broker->name), "host", json_of_text(broker->host),
                     "port", json_of_count(broker->port));
}

static json_t *json_of_misses(const struct view *view, const Cluster__Broker *broker)
{
    char address[ADDRESS_TEXT_MAX];
    json_t *misses = json_array();
    for (size_t i = 0; i < view->source_count; i++)
        if (view_misses(view, i, broker))
            json_array_append_new(misses, json_of_text(address_format(address, &view->sources[i].address)));
    return misses;
}

static json_t *json_of_scrub(const Cluster__Scrub *scrub)
{
    if (scrub == NULL)
        return json_null();
    return json_pack("{so so so so sb so}", "percent", json_of_count(scrub->percent), "passes",
                     json_of_count(scrub->passes), "findings", json_of_count(scrub->findings), "repairs",
                     json_of_count(scrub->repairs), "damaged", scrub->damaged, "repair",
                     json_of_text(scrub->repair));
}

static json_t *json_of_broker(const struct view *view, const Cluster__Broker *broker)
{
    json_t *object = json_of_place(broker);
    bool has_role = !view->direct || broker->serving;
    json_object_set_new(object, "role", has_role ? json_string(report_broker_role(broker)) : json_null());
    json_object_set_new(object, "state", json_of_text(broker->state));
    json_object_set_new(object, "detail", json_of_text(broker->detail));
    json_object_set_new(object, "remedy", json_of_text(broker->remedy));
    json_object_set_new(object, "epoch", has_role ? json_of_count(broker->epoch) : json_null());
    json_object_set_new(object, "position", view->direct ? json_null() : json_of_count(broker->position));
    json_object_set_new(object, "messages", view->direct ? json_null() : json_of_count(broker->messages));
    json_object_set_new(object, "store_id", view->direct ? json_null() : json_of_store_id(broker->store_id));
    json_object_set_new(object, "version", view->direct ? json_null() : json_of_text(broker->release));
    json_object_set_new(object, "newest_data_format",
                        has_role ? json_of_count(format_or_first(broker->newest_format)) : json_null());
    json_object_set_new(object, "missing_at", view->direct ? json_null() : json_of_misses(view, broker));
    json_object_set_new(object, "disk_low", json_boolean(broker->disk_low));
    json_object_set_new(object, "scrub", json_of_scrub(broker->scrub));
    return object;
}

static json_t *json_of_laggards(const Cluster__Broker *master)
{
    json_t *laggards = json_array();
    for (size_t i = 0; master != NULL && i < master->n_laggards; i++) {
        const Cluster__Laggard *laggard = master->laggards[i];
        json_array_append_new(
            laggards,
            json_pack("{so so so so so}", "subscriber", json_of_text(laggard->subscriber), "topic",
                      json_of_text(laggard->topic), "messages", json_of_count(laggard->messages), "bytes",
                      json_of_count(laggard->bytes), "dropped", json_of_count(laggard->dropped)));
    }
    return laggards;
}

static json_t *json_of_bridges(const Cluster__Broker *master)
{
    json_t *bridges = json_array();
    for (size_t i = 0; master != NULL && i < master->n_bridges; i++) {
        const Cluster__Bridge *bridge = master->bridges[i];
        json_array_append_new(
            bridges, json_pack("{so so so so so}", "name", json_of_text(bridge->name), "state",
                               json_of_text(bridge->state), "detail", json_of_text(bridge->detail), "moved",
                               json_of_count(bridge->moved), "refused", json_of_count(bridge->refused)));
    }
    return bridges;
}

static json_t *json_of_group(const struct view *view, const struct group_view *group)
{
    json_t *slave = json_of_place(group->slave);
    if (group->slave != NULL)
        json_object_set_new(slave, "in_sync", json_boolean(group->in_sync));
    json_t *brokers = json_array();
    for (size_t i = 0; i < group->broker_count; i++)
        json_array_append_new(brokers, json_of_broker(view, group->brokers[i]));
    const char *remedy = view_remedy(view, group);
    const Cluster__Broker *master = group->master;
    return json_pack("{so so so so so so so so ss sb sb sb so so}", "name", json_of_text(group->name),
                     "epoch", json_of_count(group->epoch), "state", json_of_text(report_group_state(group)),
                     "master", json_of_place(group->master), "slave", slave, "brokers", brokers,
                     "slow_subscribers", json_of_laggards(group->master), "bridges",
                     json_of_bridges(group->master), "remedy", remedy != NULL ? remedy : "", "default",
                     group->is_default, "draining", group->is_draining, "retired", group->is_retired,
                     "data_format",
                     master != NULL ? json_of_count(format_or_first(master->data_format)) : json_null(),
                     "upgrade_wait", json_of_text(master != NULL ? master->upgrade_wait : ""));
}

static json_t *json_of_nameserver(const struct view *view, size_t index)
{
    const struct probe *source = &view->sources[index];
    const Cluster__Routes *routes = view_routes(view, index);
    enum vote vote = view_vote(view, index);
    return json_pack("{ss si sb so so so}", "host", source->address.host, "port", source->address.port,
                     "reachable", routes != NULL, "votes",
                     vote == VOTE_NOT_KNOWN ? json_null() : json_boolean(vote == VOTE_YES), "store_id",
                     routes != NULL ? json_of_store_id(routes->store_id) : json_null(), "detail",
                     json_of_text(routes != NULL ? "" : source->failure.text));
}

json_t *report_json(const struct view *view)
{
    json_t *groups = json_array();
    json_t *nameservers = json_array();
    for (size_t i = 0; i < view->group_count; i++)
        json_array_append_new(groups, json_of_group(view, &view->groups[i]));
    for (size_t i = 0; !view->direct && i < view->source_count; i++)
        json_array_append_new(nameservers, json_of_nameserver(view, i));
    return json_pack("{so so}", "groups", groups, "nameservers", nameservers);
}
