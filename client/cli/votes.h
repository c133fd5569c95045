/* What a view tells of a group's voters, and what to do about it. */
#pragma once

#include "client/cli/view.h"

/* False also if something else than the name servers keeps its record. */
bool view_has_voters(const struct group_view *group);
/* False also if the name server did not answer or the group has no record. */
bool view_votes(const struct view *view, size_t source, const struct group_view *group);

/* Whether too few of the voting name servers answer for the group record to change. */
bool view_lacks_majority(const struct view *view, const struct group_view *group);

/* What an operator should do about the group as a whole, or NULL. */
const char *view_remedy(const struct view *view, const struct group_view *group);

/* Whether that name server answered, and does not list the broker. */
bool view_misses(const struct view *view, size_t source, const Cluster__Broker *broker);

/* Prints a warning, indented for a list of brokers, for each name server that misses this one. */
void view_print_misses(const struct view *view, const Cluster__Broker *broker);
