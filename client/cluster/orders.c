#include "client/cluster/view.h"
#include "proto/master_search.h"

#include <inttypes.h>

static const Cluster__Broker *find_named(const struct view *view, const struct group_view *group,
                                         const char *name, struct error *err)
{
    const Cluster__Broker *named = NULL;
    if (view->direct && (view->source_count > 1 || name[0] != '\0'))
        return error_set(err, NULL,
                         "with --broker, give the address of the one broker that is meant, and no --name");
    if (view->direct)
        return group->brokers[0];
    if (name[0] == '\0')
        return error_set(err, NULL,
                         "group %s has no master, so --name must say which broker; `tandemq status` shows "
                         "how far each has come",
                         group->name);
    for (size_t i = 0; i < group->broker_count; i++) {
        if (strcmp(group->brokers[i]->name, name) != 0)
            continue;
        if (named != NULL)
            return error_set(err, NULL, "two brokers are named %s; choose one with --broker HOST", name);
        named = group->brokers[i];
    }
    return named != NULL
               ? named
               : error_set(err, NULL, "no broker named %s is registered in group %s", name, group->name);
}

/* The named broker, unless a running one has more of the group's history. */
static const Cluster__Broker *find_foremost(const struct view *view, const struct group_view *group,
                                            const char *name, struct error *err)
{
    const Cluster__Broker *broker = find_named(view, group, name, err);
    for (size_t i = 0; broker != NULL && i < group->broker_count; i++) {
        const Cluster__Broker *other = group->brokers[i];
        bool is_ahead =
            other->epoch != broker->epoch ? other->epoch > broker->epoch : other->position > broker->position;
        if (is_ahead && strcmp(other->state, "foreign") != 0)
            return error_set(err, NULL,
                             "broker %s has more than %s (epoch %" PRIu64 ", position %" PRIu64
                             "); choose that one, or stop it first to give up what it holds",
                             other->name, broker->name, other->epoch, other->position);
    }
    return broker;
}

const Cluster__Broker *order_choose_broker(const struct view *view, const struct group_view *group,
                                           Native__Command__Action action, const char *name,
                                           struct error *err)
{
    const Cluster__Broker *master = group->master;
    const Cluster__Broker *running =
        listed_newest(group->brokers, group->broker_count, CLUSTER__ROLE__MASTER);
    if (action == NATIVE__COMMAND__ACTION__FORCE_MASTER && running != NULL)
        return error_set(err, NULL, "%s is running as master of group %s, so no other can be forced",
                         running->name, group->name);
    if (action == NATIVE__COMMAND__ACTION__FORCE_MASTER ||
        (action == NATIVE__COMMAND__ACTION__ADOPT && master == NULL))
        return find_foremost(view, group, name, err);
    if (action == NATIVE__COMMAND__ACTION__SWITCHOVER && view_lacks_majority(view, group))
        return error_set(err, NULL,
                         "no majority of the voting name servers answers, so the slave could not take over");
    if (master == NULL)
        return error_set(err, NULL, "there is no master; `tandemq status` says why");
    if (name[0] != '\0' && strcmp(name, master->name) != 0)
        return error_set(err, NULL,
                         "%s is running as master, and adopting there loses nothing; choose that broker",
                         master->name);
    if (action == NATIVE__COMMAND__ACTION__RAISE_FORMAT && master->newest_format == 0)
        return error_set(err, NULL, "master %s must be upgraded first", master->name);
    return master;
}
