#include "client/library/routing/route_cache.h"

#include <stdlib.h>

enum {
    UNSURE_PATIENCE_MS = 2000 /* for masters to send their catalogs to a name server that has just started */
};

void route_cache_init(struct route_cache *cache)
{
    cache->edition = 1;
    list_init(&cache->by_use);
    list_init(&cache->unasked);
    list_init(&cache->unknown);
}

/* FNV-1a, then SplitMix64's finish, which spreads each bit over all. */
uint64_t route_cache_hash(const char *text, uint64_t seed)
{
    uint64_t hash = seed ^ 0xcbf29ce484222325;
    for (; *text != '\0'; text++)
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
    return hash ^ (hash >> 31);
}

static struct broker_group *find_group(const struct route_cache *cache, const char *name)
{
    uint64_t hash = route_cache_hash(name, 0);
    for (size_t i = 0; i < cache->group_count; i++)
        if (cache->groups[i]->hash == hash && strcmp(cache->groups[i]->name, name) == 0)
            return cache->groups[i];
    return NULL;
}

struct broker_group *route_cache_group(struct route_cache *cache, const char *name)
{
    struct broker_group *group = find_group(cache, name);
    if (group != NULL || cache->group_count == GROUPS_MAX || !text_is_label(name))
        return group;
    group = calloc(1, sizeof *group);
    if (group == NULL)
        return NULL;
    TEXT_COPY(group->name, name);
    group->hash = route_cache_hash(name, 0);
    group->founded_ms = UINT64_MAX;
    cache->groups[cache->group_count++] = group;
    return group;
}

struct broker_group *route_cache_home(const struct route_cache *cache)
{
    struct broker_group *home = cache->default_group;
    for (size_t i = 0; home != NULL && home->is_draining && i < cache->group_count; i++)
        if (!cache->groups[i]->is_draining && !cache->groups[i]->is_removed)
            home = cache->groups[i];
    return home;
}

bool group_set_has(const struct group_set *set, const struct broker_group *group)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->at[i] == group)
            return true;
    return false;
}

bool group_set_assign(struct group_set *set, struct broker_group *const *groups, size_t count)
{
    struct broker_group **at = (struct broker_group **)calloc(count + 1, sizeof(struct broker_group *));
    if (at == NULL)
        return false;
    for (size_t i = 0; i < count; i++)
        at[i] = groups[i];
    free((void *)set->at);
    *set = (struct group_set){at, count};
    return true;
}

/* The pointer to the route, or the NULL that ends its bucket. */
static struct route **find_route(struct route_cache *cache, struct destination destination)
{
    struct route **slot = &cache->buckets[route_cache_hash(destination.name, 0) % ROUTE_BUCKETS];
    while (*slot != NULL &&
           ((*slot)->kind != destination.kind || strcmp((*slot)->name, destination.name) != 0))
        slot = &(*slot)->next;
    return slot;
}

void route_cache_remove(struct route_cache *cache, struct route *route)
{
    *find_route(cache, (struct destination){route->kind, route->name}) = route->next;
    cache->route_count--;
    list_remove(&route->by_use);
    list_remove(&route->unasked);
    list_remove(&route->unknown);
    free((void *)route->holders.at);
    free((void *)route->balance.targets.at);
    free((void *)route->balance.earlier.at);
    free(route);
}

void route_cache_release(struct route_cache *cache)
{
    LIST_FOR_ITEMS (struct route, each, &cache->by_use, by_use)
        route_cache_remove(cache, each);
    for (size_t i = 0; i < cache->group_count; i++)
        free(cache->groups[i]);
}

struct route *route_cache_add(struct route_cache *cache, struct destination destination, uint64_t now_ms)
{
    size_t size = strlen(destination.name) + 1;
    struct route *route = calloc(1, sizeof *route + size);
    if (route == NULL)
        return NULL;
    route->kind = destination.kind;
    memcpy(route->name, destination.name, size);
    route->asked_ms = now_ms;
    *find_route(cache, destination) = route;
    cache->route_count++;
    list_append(&cache->unasked, &route->unasked);
    list_append(&cache->unknown, &route->unknown);
    list_append(&cache->by_use, &route->by_use);
    return route;
}

struct route *route_cache_use(struct route_cache *cache, struct destination destination)
{
    struct route *route = *find_route(cache, destination);
    if (route != NULL && route->consumer_count == 0)
        list_move_to_end(&cache->by_use, &route->by_use);
    return route;
}

void route_pin(struct route *route)
{
    route->consumer_count++;
    list_remove(&route->by_use);
}

void route_unpin(struct route_cache *cache, struct route *route)
{
    if (--route->consumer_count == 0)
        list_append(&cache->by_use, &route->by_use);
}

void route_cache_ask_again(struct route_cache *cache)
{
    for (size_t i = 0; i < ROUTE_BUCKETS; i++)
        for (struct route *route = cache->buckets[i]; route != NULL; route = route->next)
            list_append(&cache->unasked, &route->unasked);
}

static int compare_ages(const void *a, const void *b)
{
    const struct broker_group *first = *(struct broker_group *const *)a;
    const struct broker_group *second = *(struct broker_group *const *)b;
    if (first->founded_ms != second->founded_ms)
        return first->founded_ms < second->founded_ms ? -1 : 1;
    return strcmp(first->name, second->name);
}

static void take_entry(struct route_cache *cache, const Cluster__Layout__Entry *entry)
{
    struct broker_group *group = route_cache_group(cache, entry->name);
    /* A name server that was away when the group was retired still lists it, but never as serving. */
    if (group == NULL || (group->is_removed && !entry->serving))
        return;
    group->founded_ms = entry->founded_ms;
    group->is_marked = true;
    group->is_removed = false;
    group->is_serving = entry->serving;
    group->is_draining = entry->draining || (group->is_draining && !entry->serving);
}

/* An emptied name server may not have heard of the default group yet, and would name another. */
static void take_default(struct route_cache *cache, const char *name)
{
    const struct broker_group *old = cache->default_group;
    if (old != NULL && !old->is_marked && !old->is_removed)
        return;
    struct broker_group *group = find_group(cache, name);
    cache->default_group = group != NULL && !group->is_removed ? group : NULL;
}

void route_cache_take_layout(struct route_cache *cache, const Cluster__Layout *layout)
{
    for (size_t i = 0; i < cache->group_count; i++)
        cache->groups[i]->is_marked = cache->groups[i]->is_serving = false;
    for (size_t i = 0; i < layout->n_groups; i++)
        take_entry(cache, layout->groups[i]);
    for (size_t i = 0; i < layout->n_removed; i++) {
        struct broker_group *group = find_group(cache, layout->removed[i]);
        if (group != NULL)
            group->is_removed = true;
    }
    qsort((void *)cache->groups, cache->group_count, sizeof(struct broker_group *), compare_ages);
    take_default(cache, layout->default_group);
    cache->has_layout = true;
    cache->edition++;
}

static void mark(struct route_cache *cache, char *const *names, size_t count, const struct group_set *among)
{
    for (size_t i = 0; i < count; i++) {
        struct broker_group *group = find_group(cache, names[i]);
        if (group != NULL && (among == NULL || group_set_has(among, group)))
            group->is_marked = true;
    }
}

bool route_cache_take_route(struct route_cache *cache, const Cluster__Route *answer, uint64_t now_ms)
{
    Native__Kind kind =
        answer->destination->kind == CLUSTER__KIND__STREAM ? NATIVE__KIND__STREAM : NATIVE__KIND__QUEUE;
    struct route *route = *find_route(cache, (struct destination){kind, answer->destination->name});
    struct broker_group *holders[GROUPS_MAX];
    size_t count = 0;
    if (route == NULL)
        return true;
    for (size_t i = 0; i < cache->group_count; i++)
        cache->groups[i]->is_marked =
            !cache->groups[i]->is_serving && group_set_has(&route->holders, cache->groups[i]);
    mark(cache, answer->groups, answer->n_groups, NULL);
    mark(cache, answer->unsure, answer->n_unsure, &route->holders);
    for (size_t i = 0; i < cache->group_count; i++)
        if (cache->groups[i]->is_marked)
            holders[count++] = cache->groups[i];
    if (!group_set_assign(&route->holders, holders, count))
        return false;
    route->version++;
    route->is_answered = true;
    if (answer->n_unsure == 0)
        list_remove(&route->unknown);
    if (answer->n_unsure == 0 || cache->unsure_since_ms == 0)
        cache->unsure_since_ms = answer->n_unsure > 0 ? now_ms : 0;
    cache->edition++;
    return true;
}

void route_cache_tick(struct route_cache *cache, uint64_t now_ms, uint64_t timeout_ms)
{
    if (!cache->has_layout && !cache->is_layout_overdue && now_ms - cache->begun_ms >= timeout_ms) {
        cache->is_layout_overdue = true;
        cache->edition++;
    }
    LIST_FOR_EACH (node, &cache->unknown) {
        struct route *route = CONTAINER_OF(node, struct route, unknown);
        bool is_late = now_ms - route->asked_ms >= timeout_ms;
        if (route->is_answered && (is_late || now_ms - cache->unsure_since_ms >= UNSURE_PATIENCE_MS))
            list_remove(node);
        else if (is_late && !route->is_overdue)
            route->is_overdue = true;
        else
            continue;
        cache->edition++;
    }
}
