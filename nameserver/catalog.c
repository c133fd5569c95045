#include "nameserver/catalog.h"

#include "proto/limits.h"

/* A group holds a destination. */
struct holding {
    struct list in_group;
    struct list in_place;
    struct group *group;
    struct place *place;
    uint64_t upload; /* that named it last */
    uint32_t partitions;
};

int catalog_check(const Cluster__Destination *destination, struct error *err)
{
    if (destination->kind != CLUSTER__KIND__QUEUE && destination->kind != CLUSTER__KIND__STREAM)
        return error_set(err, ERR_INVALID, "a destination is neither a queue nor a stream");
    if (!text_is_printable(destination->name, DESTINATION_NAME_MAX))
        return error_set(err, ERR_INVALID, "a destination's name is not 1 to %d bytes of printable UTF-8",
                         DESTINATION_NAME_MAX);
    return 0;
}

struct place *place_find(const struct groups *groups, Cluster__Kind kind, const char *name)
{
    char key[1 + DESTINATION_NAME_MAX + 1] = {(char)kind};
    size_t size = strlen(name);
    if (size > DESTINATION_NAME_MAX)
        return NULL;
    memcpy(key + 1, name, size + 1);
    return TABLE_FIND(by_key, groups->places, key, 1 + size);
}

struct place *place_get(struct groups *groups, const Cluster__Destination *destination)
{
    struct place *place = place_find(groups, destination->kind, destination->name);
    if (place != NULL)
        return place;
    size_t size = strlen(destination->name);
    place = memory_zeroed(sizeof *place + 1 + size + 1);
    list_init(&place->holdings);
    list_init(&place->watches);
    place->key[0] = (char)destination->kind;
    memcpy(place->key + 1, destination->name, size + 1);
    TABLE_ADD(by_key, groups->places, place->key, 1 + size, place);
    return place;
}

void place_release(struct groups *groups, struct place *place)
{
    if (!list_is_empty(&place->holdings) || !list_is_empty(&place->watches))
        return;
    HASH_DELETE(by_key, groups->places, place);
    free(place);
}

static void announce(struct groups *groups, struct place *place)
{
    if (groups->observer.on_route != NULL)
        groups->observer.on_route(groups->observer.arg, place);
}

static struct holding *find_holding(const struct place *place, const struct group *group)
{
    if (place == NULL)
        return NULL;
    LIST_FOR_ITEMS (struct holding, holding, &place->holdings, in_place)
        if (holding->group == group)
            return holding;
    return NULL;
}

static struct holding *add_holding(struct groups *groups, struct group *group,
                                   const Cluster__Destination *item)
{
    struct holding *holding = NEW(struct holding);
    holding->group = group;
    holding->place = place_get(groups, item);
    list_append(&holding->place->holdings, &holding->in_place);
    group->catalog.count++;
    groups->holding_count++;
    announce(groups, holding->place);
    return holding;
}

static void remove_holding(struct groups *groups, struct holding *holding)
{
    list_remove(&holding->in_group);
    list_remove(&holding->in_place);
    holding->group->catalog.count--;
    groups->holding_count--;
    announce(groups, holding->place);
    place_release(groups, holding->place);
    free(holding);
}

static void remove_older(struct groups *groups, struct group *group, uint64_t upload)
{
    LIST_FOR_ITEMS (struct holding, holding, &group->catalog.holdings, in_group) {
        if (holding->upload >= upload)
            break;
        remove_holding(groups, holding);
    }
}

void catalog_drop(struct groups *groups, struct group *group)
{
    remove_older(groups, group, UINT64_MAX);
    group->catalog.is_whole = false;
}

/* False if there is no room. */
static bool apply_item(struct groups *groups, struct group *group, const Cluster__Destination *item)
{
    struct group_catalog *catalog = &group->catalog;
    struct holding *holding = find_holding(place_find(groups, item->kind, item->name), group);
    if (item->gone) {
        if (holding != NULL)
            remove_holding(groups, holding);
        return true;
    }
    if (holding == NULL &&
        (catalog->count == HOLDINGS_PER_GROUP_MAX || groups->holding_count == HOLDINGS_MAX))
        return false;
    if (holding == NULL)
        holding = add_holding(groups, group, item);
    holding->partitions = item->partitions;
    holding->upload = catalog->upload;
    list_move_to_end(&catalog->holdings, &holding->in_group);
    return true;
}

/* Epochs of different histories do not compare, so there the record decides. */
static void begin_upload(struct groups *groups, struct group *group, const Cluster__Broker *broker,
                         uint64_t epoch, uint64_t *upload)
{
    struct group_catalog *catalog = &group->catalog;
    uint64_t history_id = broker->record != NULL ? broker->record->history_id : 0;
    bool is_current = history_id == catalog->history_id
                          ? epoch >= catalog->epoch
                          : catalog->upload == 0 || history_id == group->acceptor.record.history_id;
    *upload = is_current ? ++groups->uploads : 0;
    if (!is_current)
        return;
    catalog->history_id = history_id;
    catalog->epoch = epoch;
    catalog->upload = *upload;
    catalog->has_overflowed = false;
}

int catalog_apply(struct groups *groups, const Cluster__Broker *broker, uint64_t *upload,
                  const Cluster__Catalog *part, struct error *err)
{
    struct group *group = groups_find(groups, broker->group);
    struct group_catalog *catalog = &group->catalog;
    for (size_t i = 0; i < part->n_items; i++)
        if (catalog_check(part->items[i], err) != 0)
            return ERR_INVALID;
    if (part->begins)
        begin_upload(groups, group, broker, part->epoch, upload);
    if (*upload == 0 || *upload != catalog->upload)
        return 0;
    bool fits = true;
    for (size_t i = 0; i < part->n_items; i++)
        fits &= apply_item(groups, group, part->items[i]);
    if (part->ends)
        remove_older(groups, group, catalog->upload);
    catalog->has_overflowed |= !fits;
    catalog->is_whole = (catalog->is_whole || part->ends) && !catalog->has_overflowed;
    groups_review(groups, group);
    return fits
               ? 0
               : error_set(err, ERR_LIMIT,
                           "the catalog of group %s does not fit: the limits are %d destinations for a group "
                           "and %d for all",
                           broker->group, HOLDINGS_PER_GROUP_MAX, HOLDINGS_MAX);
}

static int compare_holders(const void *a, const void *b)
{
    const struct group *first = ((const struct holder *)a)->group;
    const struct group *second = ((const struct holder *)b)->group;
    return group_is_older(first, second) ? -1 : group_is_older(second, first);
}

size_t catalog_holders(const struct groups *groups, Cluster__Kind kind, const char *name,
                       struct holder out[GROUPS_MAX])
{
    const struct place *place = place_find(groups, kind, name);
    size_t count = 0;
    if (place == NULL)
        return 0;
    LIST_FOR_ITEMS (const struct holding, holding, &place->holdings, in_place)
        if (holding->group->status.is_listed)
            out[count++] = (struct holder){holding->group, holding->partitions};
    qsort(out, count, sizeof *out, compare_holders);
    return count;
}

size_t catalog_select(const struct groups *groups, const char *name, const Cluster__Destination *destination,
                      struct holder out[GROUPS_MAX])
{
    size_t count = 0;
    if (destination != NULL) {
        size_t found = catalog_holders(groups, destination->kind, destination->name, out);
        for (size_t i = 0; i < found; i++)
            if (name == NULL || strcmp(name, out[i].group->name) == 0)
                out[count++] = out[i];
        return count;
    }
    const struct group *group = name == NULL ? groups->table : groups_find(groups, name);
    for (; group != NULL; group = name == NULL ? group->by_name.next : NULL)
        if (group_is_known(group))
            out[count++] = (struct holder){group, 0};
    return count;
}
