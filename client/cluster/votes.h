/* What a view tells of a group's voters, and what to do about it. */
#pragma once

#include "client/cluster/view.h"

enum vote {
    VOTE_NOT_KNOWN,
    VOTE_YES,
    VOTE_NO, /* in some group */
};

enum vote view_vote(const struct view *view, size_t source);

/* Whether too few of the voting name servers answer for the group record to change. */
bool view_lacks_majority(const struct view *view, const struct group_view *group);

/* What an operator should do about the group as a whole, or NULL. */
const char *view_remedy(const struct view *view, const struct group_view *group);

/* Whether that name server answered, and does not list the broker. */
bool view_misses(const struct view *view, size_t source, const Cluster__Broker *broker);
