#include "client/cluster/view.h"

/* False also if something else than the name servers keeps its record. */
static bool has_voters(const struct group_view *group)
{
    return group->record != NULL && group->record->n_voters > 0;
}

static bool is_among(const struct view *view, size_t source, const uint64_t *voters, size_t count)
{
    const Cluster__Routes *routes = view_routes(view, source);
    for (size_t i = 0; routes != NULL && i < count; i++)
        if (voters[i] == routes->store_id)
            return true;
    return false;
}

static bool votes_in(const struct view *view, size_t source, const struct group_view *group)
{
    return group->record != NULL && is_among(view, source, group->record->voters, group->record->n_voters);
}

enum vote view_vote(const struct view *view, size_t source)
{
    enum vote vote = VOTE_NOT_KNOWN;
    for (size_t i = 0; view_routes(view, source) != NULL && i < view->group_count; i++)
        if (has_voters(&view->groups[i]) && vote != VOTE_NO)
            vote = votes_in(view, source, &view->groups[i]) ? VOTE_YES : VOTE_NO;
    return vote;
}

static bool lacks_most_of(const struct view *view, const uint64_t *voters, size_t count)
{
    size_t present = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_present = false;
        for (size_t source = 0; source < view->source_count; source++)
            is_present |= is_among(view, source, &voters[i], 1);
        present += is_present;
    }
    /* With a shorter list than the group's, the others may well be up. */
    return count > 0 && view->source_count >= count && 2 * present <= count;
}

static bool lacks_old_voters(const struct view *view, const struct group_view *group)
{
    return group->record != NULL && view->source_count >= group->record->n_voters &&
           lacks_most_of(view, group->record->old_voters, group->record->n_old_voters);
}

bool view_lacks_majority(const struct view *view, const struct group_view *group)
{
    return lacks_old_voters(view, group) ||
           (group->record != NULL && lacks_most_of(view, group->record->voters, group->record->n_voters));
}

static const char *compare_settings(const struct group_view *group)
{
    for (size_t i = 1; i < group->broker_count; i++)
        if (group->brokers[i]->min_copies != group->brokers[0]->min_copies)
            return "the brokers differ in --min-copies, so a failover changes what is promised; give them "
                   "the same";
    return NULL;
}

const char *view_remedy(const struct view *view, const struct group_view *group)
{
    size_t voting = 0;
    size_t answering = 0;
    for (size_t i = 0; i < view->source_count; i++) {
        voting += votes_in(view, i, group);
        answering += view_routes(view, i) != NULL;
    }
    if (lacks_old_voters(view, group))
        return "an admit is unfinished, so there is no failover without most of the former voters; bring "
               "them back, or if they are lost for good, start empty ones in their place and run "
               "`tandemq adopt`";
    if (voting == answering && view_lacks_majority(view, group))
        return "most name servers do not answer, so there is no failover; bring them back before you stop a "
               "broker";
    if (!has_voters(group) || voting == answering)
        return compare_settings(group);
    if (2 * voting > group->record->n_voters)
        return "a name server has no vote; run `tandemq admit`";
    return "the name servers that vote are no majority; if the other voters are lost for good, run "
           "`tandemq adopt`";
}

bool view_misses(const struct view *view, size_t source, const Cluster__Broker *broker)
{
    const Cluster__Routes *routes = view_routes(view, source);
    for (size_t i = 0; routes != NULL && i < routes->n_groups; i++) {
        const Cluster__Group *group = routes->groups[i];
        for (size_t j = 0; strcmp(group->name, broker->group) == 0 && j < group->n_brokers; j++)
            if (group->brokers[j]->store_id == broker->store_id)
                return false;
    }
    return routes != NULL;
}
