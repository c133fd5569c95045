#include "replication/upgrade.h"

#include <string.h>

#define OR_ORDER ", or for `tandemq raise-format`"

bool peer_format_is_same_broker(const struct peer_format *a, const struct peer_format *b)
{
    return strcmp(a->name, b->name) == 0 && address_equal(&a->address, &b->address);
}

/* These two return an index, or the count if there is no such broker. */
static size_t find_same(const struct peer_formats *list, const struct peer_format *peer)
{
    size_t i = 0;
    while (i < list->count && !peer_format_is_same_broker(&list->items[i], peer))
        i++;
    return i;
}

static size_t find_first(const struct peer_formats *list, bool is_older, bool is_away)
{
    size_t i = 0;
    while (i < list->count &&
           ((list->items[i].newest < DATA_FORMAT_NEWEST) != is_older || list->items[i].is_away != is_away))
        i++;
    return i;
}

/* A full list gives up the broker that matters least to the rise. */
static void append(struct peer_formats *list, const struct peer_format *peer)
{
    size_t index = list->count < PEER_FORMATS_MAX ? list->count++ : find_first(list, false, true);
    if (index == list->count)
        index = find_first(list, false, false);
    if (index == list->count)
        index = find_first(list, true, true);
    if (index < list->count)
        list->items[index] = *peer;
}

void peer_formats_add(struct peer_formats *list, const struct peer_format *peer)
{
    size_t same = find_same(list, peer);
    if (same < list->count)
        list->items[same].newest = MINIMUM(list->items[same].newest, peer->newest);
    else
        append(list, peer);
}

/* It takes the place only of a broker that was gone before it came. One that joins beside another is a spare.
 */
static void note_newcomer(struct peer_formats *seen, const struct peer_format *peer)
{
    size_t replaced = find_first(seen, true, true);
    if (replaced < seen->count && peer->newest >= DATA_FORMAT_NEWEST)
        seen->items[replaced] = *peer;
    else
        append(seen, peer);
}

void peer_formats_update(struct peer_formats *seen, const struct peer_formats *registered)
{
    seen->is_current = registered->is_current;
    if (!registered->is_current)
        return;
    for (size_t i = 0; i < registered->count; i++) {
        size_t same = find_same(seen, &registered->items[i]);
        if (same < seen->count)
            seen->items[same] = registered->items[i];
    }
    for (size_t i = 0; i < registered->count; i++)
        if (find_same(seen, &registered->items[i]) == seen->count)
            note_newcomer(seen, &registered->items[i]);
    for (size_t i = 0; i < seen->count; i++)
        seen->items[i].is_away = find_same(registered, &seen->items[i]) == registered->count;
}

static const char *name_first(const struct peer_formats *seen, bool is_older, bool is_away)
{
    size_t index = find_first(seen, is_older, is_away);
    return index < seen->count ? seen->items[index].name : NULL;
}

bool upgrade_may_raise(const struct upgrade_view *view, const struct peer_formats *seen, struct error *wait)
{
    bool follower_is_older = view->follower != NULL && view->follower_newest < DATA_FORMAT_NEWEST;
    const char *older = follower_is_older ? view->follower : name_first(seen, true, false);
    const char *away = name_first(seen, true, true);
    if (older != NULL)
        return error_set(wait, false, "for broker %s to be upgraded", older);
    if (view->second_copy == SECOND_COPY_NONE || view->is_ordered)
        return true;
    if (away != NULL)
        return error_set(wait, false, "for broker %s to return upgraded or be replaced" OR_ORDER, away);
    if (view->is_founding)
        return true;
    if (!view->has_nameservers)
        return error_set(wait, false, "for `tandemq raise-format`, as only name servers can list standbys");
    if (!seen->is_current)
        return error_set(wait, false, "for a name server to list the group's brokers");
    /* A master without a partner cannot tell whether it has none, or one of an older release that is away. */
    if (view->second_copy == SECOND_COPY_STORAGE && name_first(seen, false, false) == NULL)
        return error_set(wait, false, "for an upgraded standby" OR_ORDER);
    if (view->second_copy == SECOND_COPY_SLAVE && !view->follower_is_in_sync)
        return error_set(wait, false, "for an upgraded slave to be in sync" OR_ORDER);
    return true;
}
