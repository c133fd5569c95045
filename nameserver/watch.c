#include "nameserver/watch.h"

#include "proto/limits.h"

enum {
    UNSENT_MAX = 32 * 1024,
    FRAMES_PER_TURN = 1024, /* so that votes and queries get their turn */
};

struct watcher {
    struct list node;
    struct list behind;
    struct watches *watches;
    struct channel *channel;
    struct watch *table;
    struct list stale;
    bool lacks_layout;
    bool lacks_all_routes;
    bool is_surplus;
};

struct watch {
    UT_hash_handle by_place;
    struct list in_place;
    struct list stale;
    struct watcher *watcher;
    struct place *place;
};

static bool is_owed(const struct watcher *watcher)
{
    return watcher->lacks_layout || watcher->lacks_all_routes || !list_is_empty(&watcher->stale);
}

void watcher_resume(struct watcher *watcher)
{
    if (watcher == NULL || !is_owed(watcher))
        return;
    if (list_is_empty(&watcher->watches->behind))
        timer_start(watcher->watches->next_turn, 0);
    list_append(&watcher->watches->behind, &watcher->behind);
}

static void send_layout(struct watcher *watcher)
{
    const struct groups *groups = watcher->watches->groups;
    Cluster__Layout__Entry entries[GROUPS_MAX];
    Cluster__Layout__Entry *list[GROUPS_MAX];
    char *removed[GROUPS_MAX];
    Cluster__Layout layout = CLUSTER__LAYOUT__INIT;
    layout.groups = list;
    layout.removed = removed;
    for (size_t i = 0; i < groups->listed_count; i++) {
        cluster__layout__entry__init(&entries[i]);
        entries[i].name = groups->listed[i]->name;
        entries[i].serving = groups->listed[i]->status.is_serving;
        entries[i].draining = groups->listed[i]->status.is_draining;
        entries[i].founded_ms = groups->listed[i]->status.founded_ms;
        list[layout.n_groups++] = &entries[i];
    }
    for (struct group *group = groups->table; group != NULL; group = group->by_name.next)
        if (group->status.is_retired && !group->status.is_listed)
            removed[layout.n_removed++] = group->name;
    const struct group *chosen = groups_default(groups);
    layout.default_group = (char *)(chosen != NULL ? chosen->name : groups->default_name);
    channel_send(watcher->channel, CLUSTER__TYPE__LAYOUT, &layout, NULL);
    watcher->lacks_layout = false;
}

static void send_route(struct watcher *watcher, struct place *place)
{
    const struct groups *groups = watcher->watches->groups;
    struct holder holders[GROUPS_MAX];
    char *names[GROUPS_MAX];
    char *unsure[GROUPS_MAX];
    Cluster__Destination destination = CLUSTER__DESTINATION__INIT;
    destination.kind = (Cluster__Kind)place->key[0];
    destination.name = place->key + 1;
    Cluster__Route route = CLUSTER__ROUTE__INIT;
    route.destination = &destination;
    route.groups = names;
    route.unsure = unsure;
    route.n_groups = catalog_holders(groups, destination.kind, destination.name, holders);
    for (size_t i = 0; i < route.n_groups; i++)
        names[i] = (char *)holders[i].group->name;
    for (size_t i = 0; i < groups->listed_count; i++)
        if (!groups->listed[i]->status.has_catalog)
            unsure[route.n_unsure++] = groups->listed[i]->name;
    channel_send(watcher->channel, CLUSTER__TYPE__ROUTE, &route, NULL);
}

/* The layout goes first, because routes name its groups. Returns the number of frames. */
static size_t catch_up(struct watcher *watcher)
{
    size_t count = 0;
    for (struct watch *watch = watcher->table; watcher->lacks_all_routes && watch != NULL;
         watch = watch->by_place.next)
        list_append(&watcher->stale, &watch->stale);
    watcher->lacks_all_routes = false;
    for (; is_owed(watcher) && conn_unsent(channel_conn(watcher->channel)) < UNSENT_MAX; count++) {
        if (watcher->lacks_layout)
            send_layout(watcher);
        else
            send_route(watcher, CONTAINER_OF(list_pop(&watcher->stale), struct watch, stale)->place);
    }
    return count;
}

static void take_turn(void *arg)
{
    struct watches *watches = arg;
    for (size_t count = 0; count < FRAMES_PER_TURN && !list_is_empty(&watches->behind);)
        count += catch_up(CONTAINER_OF(list_pop(&watches->behind), struct watcher, behind));
    if (!list_is_empty(&watches->behind))
        timer_start(watches->next_turn, 0);
}

static void on_layout(void *arg)
{
    struct watches *watches = arg;
    LIST_FOR_ITEMS (struct watcher, watcher, &watches->watchers, node) {
        watcher->lacks_layout = true;
        watcher_resume(watcher);
    }
}

static void mark_stale(struct watch *watch)
{
    list_append(&watch->watcher->stale, &watch->stale);
    watcher_resume(watch->watcher);
}

static void on_route(void *arg, struct place *place)
{
    struct watches *watches = arg;
    if (place != NULL) {
        LIST_FOR_ITEMS (struct watch, each, &place->watches, in_place)
            mark_stale(each);
        return;
    }
    LIST_FOR_ITEMS (struct watcher, watcher, &watches->watchers, node) {
        watcher->lacks_all_routes = watcher->table != NULL;
        watcher_resume(watcher);
    }
}

static struct watch *find_watch(const struct watcher *watcher, const Cluster__Destination *destination)
{
    const struct place *place = place_find(watcher->watches->groups, destination->kind, destination->name);
    return TABLE_FIND(by_place, watcher->table, &place, sizeof(void *));
}

static int add_watch(struct watcher *watcher, const Cluster__Destination *destination, struct error *err)
{
    struct watches *watches = watcher->watches;
    if (catalog_check(destination, err) != 0)
        return ERR_INVALID;
    struct watch *watch = find_watch(watcher, destination);
    if (watch == NULL) {
        watch = NEW(struct watch);
        watch->watcher = watcher;
        watch->place = place_get(watches->groups, destination);
        list_append(&watch->place->watches, &watch->in_place);
        TABLE_ADD(by_place, watcher->table, &watch->place, sizeof(void *), watch);
        watches->watch_count++;
    }
    list_append(&watcher->stale, &watch->stale);
    return 0;
}

static void remove_watch(struct watcher *watcher, struct watch *watch)
{
    if (watch == NULL)
        return;
    HASH_DELETE(by_place, watcher->table, watch);
    list_remove(&watch->in_place);
    list_remove(&watch->stale);
    place_release(watcher->watches->groups, watch->place);
    watcher->watches->watch_count--;
    free(watch);
}

static struct watcher *watcher_new(struct watches *watches, struct channel *channel)
{
    struct watcher *watcher = NEW(struct watcher);
    watcher->watches = watches;
    watcher->channel = channel;
    watcher->lacks_layout = true;
    list_init(&watcher->stale);
    list_append(&watches->watchers, &watcher->node);
    watcher->is_surplus = ++watches->watcher_count > watches->watcher_limit;
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    if (watcher == NULL)
        return;
    while (watcher->table != NULL)
        remove_watch(watcher, watcher->table);
    list_remove(&watcher->node);
    list_remove(&watcher->behind);
    watcher->watches->watcher_count--;
    free(watcher);
}

bool watcher_is_surplus(const struct watcher *watcher)
{
    return watcher != NULL && watcher->is_surplus;
}

static int check_limits(struct watcher *watcher, const Cluster__Watch *request, struct error *err)
{
    size_t count = request->n_add > 0 ? watcher->watches->watch_count : 0;
    watcher->is_surplus |= count > WATCHES_MAX;
    if (count > (size_t)2 * WATCHES_MAX)
        return error_set(err, ERR_LIMIT, "clients watch too many routes: the limit is %d", WATCHES_MAX);
    if (HASH_CNT(by_place, watcher->table) > WATCHED_ROUTES_MAX)
        return error_set(err, ERR_LIMIT, "a client may watch %d routes", WATCHED_ROUTES_MAX);
    return 0;
}

int watches_apply(struct watches *watches, struct watcher **slot, struct channel *channel,
                  const Cluster__Watch *request, struct error *err)
{
    struct watcher *watcher = *slot != NULL ? *slot : watcher_new(watches, channel);
    *slot = watcher;
    for (size_t i = 0; i < request->n_remove; i++)
        remove_watch(watcher, find_watch(watcher, request->remove[i]));
    for (size_t i = 0; i < request->n_add; i++)
        if (add_watch(watcher, request->add[i], err) != 0)
            return ERR_INVALID;
    if (request->n_add + request->n_remove == 0 && !watcher->lacks_layout) {
        Cluster__Layout same = CLUSTER__LAYOUT__INIT;
        same.unchanged = true;
        channel_send(channel, CLUSTER__TYPE__LAYOUT, &same, NULL);
    }
    catch_up(watcher);
    return check_limits(watcher, request, err);
}

void watches_init(struct watches *watches, struct loop *loop, struct groups *groups)
{
    *watches = (struct watches){
        .groups = groups, .watcher_limit = WATCHERS_MAX, .next_turn = timer_new(loop, take_turn, watches)};
    list_init(&watches->watchers);
    list_init(&watches->behind);
    groups->observer = (struct groups_observer){on_layout, on_route, watches};
}

void watches_close(struct watches *watches)
{
    watches->groups->observer = (struct groups_observer){0};
    timer_free(watches->next_turn);
}
