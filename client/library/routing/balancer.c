#include "client/library/routing/balancer.h"

#include "client/library/message/message.h"

enum {
    DISTRUST_MS = 3000
};

void balancer_init(struct balancer *balancer, struct connection_pool *pool)
{
    balancer->pool = pool;
    balancer->watch =
        (struct route_watch){&balancer->cache, &pool->options.nameservers, .trust = pool->trust};
    route_cache_init(&balancer->cache);
}

struct connection *balancer_connect(struct balancer *balancer, struct broker_group *group)
{
    if (group->connection == NULL &&
        (group->connection = connection_open(balancer->pool, group->name)) != NULL) {
        group->connection->group = group;
        connection_pool_wake(balancer->pool);
    }
    return group->connection;
}

struct route *balancer_route(struct balancer *balancer, struct destination destination)
{
    _Static_assert((int)WATCHED_ROUTES_MAX > (int)SUBSCRIPTIONS_MAX, "some route has no consumer");
    struct route_cache *cache = &balancer->cache;
    struct route *route = route_cache_use(cache, destination);
    if (route != NULL)
        return route;
    if (cache->route_count == WATCHED_ROUTES_MAX) {
        struct route *oldest = CONTAINER_OF(cache->by_use.next, struct route, by_use);
        route_watch_forget(&balancer->watch, oldest);
        route_cache_remove(cache, oldest);
        balancer->unrouted_number = balancer->pool->outcomes.last_number;
    }
    connection_pool_wake(balancer->pool);
    return route_cache_add(cache, destination, balancer->pool->now_ms);
}

/* While just one group is left, everything goes there, and no route is needed. */
static void find_only_group(struct balancer *balancer)
{
    const struct route_cache *cache = &balancer->cache;
    struct connection_pool *pool = balancer->pool;
    struct broker_group *left = NULL;
    size_t count = 0;
    for (size_t i = 0; i < cache->group_count; i++) {
        left = cache->groups[i]->is_removed ? left : cache->groups[i];
        count += !cache->groups[i]->is_removed;
    }
    if (pool->only != NULL)
        balancer->unrouted_number = pool->outcomes.last_number;
    if (count > 0)
        pool->only = count == 1 ? balancer_connect(balancer, left) : NULL;
}

/* A client that has had no master yet, or only in groups that are gone, tries one that is said to have it. */
static void keep_a_connection(struct balancer *balancer)
{
    struct broker_group *best = NULL;
    for (size_t i = 0; i < balancer->cache.group_count; i++) {
        struct broker_group *group = balancer->cache.groups[i];
        if (group->is_removed)
            continue;
        if (group->connection != NULL && (balancer->pool->is_welcomed || group->is_serving))
            return;
        if (best == NULL || (group->is_serving && !best->is_serving))
            best = group;
    }
    if (best != NULL)
        balancer_connect(balancer, best);
}

/* A name server that is cut off from the brokers would give old routes for ever. */
static void check_trust(struct balancer *balancer)
{
    const struct connection_pool *pool = balancer->pool;
    struct route_watch *watch = &balancer->watch;
    bool misses_master = false;
    for (size_t i = 0; i < pool->count; i++)
        misses_master |= connection_is_served(pool->at[i]) && !pool->at[i]->group->is_serving;
    if (!misses_master || watch->nameservers->count == 1 || watch->socket.state == FRAME_SOCKET_CLOSED)
        balancer->trusted_ms = pool->now_ms;
    if (pool->now_ms - MAXIMUM(balancer->trusted_ms, watch->dialed_ms) < DISTRUST_MS)
        return;
    error_format(&watch->reason, "it does not see every master");
    route_watch_move_on(watch);
}

/* The first connection's search has shown a name server that answers, and whether there are several groups.
 */
static bool begin_watching(struct balancer *balancer)
{
    struct connection_pool *pool = balancer->pool;
    struct connection *first = pool->at[0];
    const struct master_search *search = &first->search.state;
    if (pool->options.nameservers.count == 0 || pool->options.group[0] != '\0' || search->group[0] == '\0' ||
        !(search->has_seen_several_groups || first->is_welcomed))
        return false;
    first->group = route_cache_group(&balancer->cache, search->group);
    if (first->group == NULL)
        return false;
    first->group->connection = first;
    if (search->has_seen_several_groups)
        pool->only = NULL;
    balancer->cache.begun_ms = pool->now_ms;
    balancer->watch.server = search->last_nameserver;
    return true;
}

void balancer_step(struct balancer *balancer)
{
    struct connection_pool *pool = balancer->pool;
    uint64_t edition = balancer->cache.edition;
    if (!connection_pool_is_running(pool) || (balancer->cache.begun_ms == 0 && !begin_watching(balancer)))
        return;
    if (route_watch_step(&balancer->watch, pool->now_ms)) {
        find_only_group(balancer);
        keep_a_connection(balancer);
    }
    check_trust(balancer);
    route_cache_tick(&balancer->cache, pool->now_ms, pool->options.timeout_ms);
    if (balancer->cache.edition != edition)
        connection_pool_note_change(pool);
}

static tq_status pick_group(struct balancer *balancer, struct broker_group *group, struct pick *pick)
{
    if (group == NULL)
        return status_set(TQ_UNAVAILABLE, "the name server's default group does not exist");
    *pick = (struct pick){balancer_connect(balancer, group), false};
    return pick->connection != NULL ? TQ_OK : TQ_NO_MEMORY;
}

tq_status balancer_pick_default(struct balancer *balancer, struct pick *pick)
{
    *pick = (struct pick){balancer->pool->only, balancer->pool->only == NULL};
    if (balancer->pool->only != NULL)
        return TQ_OK;
    if (balancer->cache.has_layout)
        return pick_group(balancer, balancer->cache.default_group, pick);
    return balancer->cache.is_layout_overdue ? route_watch_explain(&balancer->watch) : TQ_OK;
}

static bool is_any_owed(const struct balancer *balancer, uint64_t number)
{
    for (size_t i = 0; i < balancer->pool->count; i++)
        if (connection_owes(balancer->pool->at[i], number))
            return true;
    return false;
}

static size_t list_targets(const struct route_cache *cache, const struct route *route,
                           struct broker_group **out)
{
    size_t count = 0;
    for (size_t i = 0; i < route->holders.count; i++)
        if (!route->holders.at[i]->is_draining && !route->holders.at[i]->is_removed)
            out[count++] = route->holders.at[i];
    if (count == 0 && (out[0] = route_cache_home(cache)) != NULL)
        count = 1;
    return count;
}

static bool are_same(const struct group_set *set, struct broker_group *const *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!group_set_has(set, groups[i]))
            return false;
    return count == set->count;
}

/* False if memory runs out. */
static bool update_balance(struct balancer *balancer, struct route *route)
{
    struct balance *balance = &route->balance;
    struct broker_group *targets[GROUPS_MAX];
    size_t count = list_targets(&balancer->cache, route, targets);
    if (balance->edition == 0) {
        balance->barrier = balancer->unrouted_number;
        balance->turn =
            balancer->pool->at[0]->search.client_id[0]; /* random, or short runs would favour one group */
    }
    if (balance->edition != 0 && !are_same(&balance->targets, targets, count)) {
        bool is_tangled = is_any_owed(balancer, MAXIMUM(balance->barrier, balancer->unrouted_number));
        if (!group_set_assign(&balance->earlier, balance->targets.at,
                              is_tangled ? 0 : balance->targets.count))
            return false;
        balance->barrier = balancer->pool->outcomes.last_number;
        balancer->pool->transaction.has_seen_keys_move |= balancer->pool->transaction.connection != NULL;
    }
    if (!group_set_assign(&balance->targets, targets, count))
        return false;
    balance->edition = balancer->cache.edition;
    return true;
}

/* Rendezvous hashing: a group that comes or goes moves only the keys that it gains or had. */
static struct broker_group *group_of_key(const struct group_set *groups, const char *key)
{
    struct broker_group *best = NULL;
    uint64_t best_score = 0;
    for (size_t i = 0; i < groups->count; i++) {
        uint64_t score = route_cache_hash(key, groups->at[i]->hash);
        if (best == NULL || score > best_score) {
            best = groups->at[i];
            best_score = score;
        }
    }
    return best;
}

/* Another connection in which the key may still have unconfirmed sends, or NULL. */
static struct connection *find_left_behind(struct balancer *balancer, struct balance *balance,
                                           const char *key, const struct broker_group *group)
{
    if (balance->barrier != 0 && !is_any_owed(balancer, balance->barrier))
        balance->barrier = 0;
    const struct broker_group *earlier = balance->barrier != 0 ? group_of_key(&balance->earlier, key) : NULL;
    for (size_t i = 0; balance->barrier != 0 && i < balancer->pool->count; i++) {
        struct connection *connection = balancer->pool->at[i];
        if (connection->group != group && (earlier == NULL || connection->group == earlier) &&
            connection_owes(connection, MINIMUM(balance->barrier, connection->requests.last_send_number)))
            return connection;
    }
    return NULL;
}

static tq_status pick_by_key(struct balancer *balancer, struct balance *balance, const char *key,
                             struct pick *pick)
{
    struct broker_group *group = group_of_key(&balance->targets, key);
    *pick = (struct pick){find_left_behind(balancer, balance, key, group), true};
    return pick->connection != NULL ? TQ_OK : pick_group(balancer, group, pick);
}

/* Higher is better. A full window is worth waiting for, since its master is at work. */
static int rate(const struct broker_group *group)
{
    const struct connection *connection = group->connection;
    if (connection == NULL ? group->is_serving : connection_is_promising(connection))
        return connection == NULL || !connection_is_full(connection) ? 3 : 2;
    return connection == NULL || connection->outage.status == TQ_OK;
}

static struct broker_group *take_turn(struct balance *balance)
{
    size_t best = 0;
    int best_rating = -1;
    for (size_t i = 1; i <= balance->targets.count && best_rating < 3; i++) {
        size_t index = (balance->turn + i) % balance->targets.count;
        int rating = rate(balance->targets.at[index]);
        if (rating > best_rating) {
            best = index;
            best_rating = rating;
        }
    }
    balance->turn = best;
    return balance->targets.count > 0 ? balance->targets.at[best] : NULL;
}

/* A transaction keeps to its group or, before it has one, to that of the message that was received last. A
 * draining group will do, or what it holds could never be worked off. */
static struct broker_group *group_of_transaction(const struct balancer *balancer, const struct route *route)
{
    const struct transaction *transaction = &balancer->pool->transaction;
    const struct connection *connection =
        transaction->connection != NULL ? transaction->connection : balancer->last_source;
    if (!transaction->open || connection == NULL ||
        (transaction->connection == NULL && !connection_is_served(connection)))
        return NULL;
    return group_set_has(&route->holders, connection->group) ? connection->group : NULL;
}

/* Empty if it has none. */
static const char *find_key(struct arena *arena, struct bytes encoded)
{
    if (memmem(encoded.data, encoded.size, KEY_PROPERTY, strlen(KEY_PROPERTY)) == NULL)
        return "";
    const Native__Properties *properties = arena_unpack(arena, &native__properties__descriptor, encoded);
    for (size_t i = 0; properties != NULL && i < properties->n_items; i++)
        if (properties->items[i]->value_case == NATIVE__PROPERTY__VALUE_TEXT &&
            strcmp(properties->items[i]->name, KEY_PROPERTY) == 0)
            return properties->items[i]->text;
    return "";
}

static tq_status pick_by_route(struct balancer *balancer, struct route *route, struct bytes properties,
                               struct pick *pick)
{
    struct arena arena;
    arena_init(&arena);
    const char *key = find_key(&arena, properties);
    struct broker_group *group = group_of_transaction(balancer, route);
    tq_status status = key[0] != '\0' && !(group != NULL && balancer->pool->transaction.has_seen_keys_move)
                           ? pick_by_key(balancer, &route->balance, key, pick)
                           : pick_group(balancer, group != NULL ? group : take_turn(&route->balance), pick);
    arena_reset(&arena);
    return status;
}

tq_status balancer_pick(struct balancer *balancer, struct destination destination, struct bytes properties,
                        struct pick *pick)
{
    if (destination_reach(destination) != REACH_ROUTED)
        return balancer_pick_default(balancer, pick);
    struct route *route = balancer_route(balancer, destination);
    *pick = (struct pick){NULL, true};
    if (route == NULL)
        return status_no_memory();
    if (!route_is_known(route))
        return route->is_overdue ? route_watch_explain(&balancer->watch) : TQ_OK;
    if (route->balance.edition != balancer->cache.edition && !update_balance(balancer, route))
        return status_no_memory();
    return pick_by_route(balancer, route, properties, pick);
}
