/* Routers and their links: their lives and their records. */
#include "broker/core/internal.h"
#include "common/text.h"

#define ROUTER_KEY_MAX (2 * (DESTINATION_NAME_MAX + 1))

static struct router *router_find(struct core *core, uint64_t id)
{
    struct router *router;
    TABLE_FIND_ID(by_id, core->routers, id, router);
    return router;
}

/* 0 if the names are too long. */
static size_t make_key(uint8_t key[ROUTER_KEY_MAX], struct place place)
{
    size_t first = strlen(place.space) + 1;
    size_t second = strlen(place.name) + 1;
    if (first + second > ROUTER_KEY_MAX)
        return 0;
    put_bytes(put_bytes(key, place.space, first), place.name, second);
    return first + second;
}

struct router *router_at(struct core *core, struct place place)
{
    uint8_t key[ROUTER_KEY_MAX];
    size_t size = core->routers == NULL ? 0 : make_key(key, place);
    struct router *router = NULL;
    if (size > 0)
        TABLE_FIND(by_key, core->routers_by_key, key, size, router);
    return router;
}

bool router_add(struct core *core, const Record__Router *record, bool is_restored)
{
    uint8_t key[ROUTER_KEY_MAX];
    struct place place = {record->space, record->name};
    size_t size = make_key(key, place);
    if (size == 0 || record->type >= ROUTER_TYPES || router_find(core, record->id) != NULL ||
        router_at(core, place) != NULL)
        return false;
    struct router *router = memory_zeroed(sizeof *router + size);
    memcpy(router->key, key, size);
    router->id = record->id;
    router->place = (struct place){router->key, router->key + strlen(router->key) + 1};
    router->traits = (struct router_traits){
        .type = (enum router_type)record->type,
        .alternate = record->n_alternate > 0 ? memory_copy_text(record->alternate[0]) : NULL,
        .is_durable = record->durable,
        .is_internal = record->internal,
        .is_auto_delete = record->auto_delete,
        .is_delayed = record->delayed,
    };
    definition_begin(core, &router->definition, key_of(ROW_ROUTER, router->id), record, is_restored);
    list_init(&router->links);
    list_init(&router->incoming);
    TABLE_ADD_ID(by_id, core->routers, router->id, router);
    TABLE_ADD(by_key, core->routers_by_key, router->key, size, router);
    if (place.space[0] == '\0' && strcmp(place.name, TOPIC_ROUTER_NAME) == 0)
        core->topic_router = router;
    return true;
}

static struct link *find_link(struct core *core, const struct blob *row)
{
    struct link *link;
    TABLE_FIND(by_row, core->links_by_row, row->data, row->size, link);
    return link;
}

bool link_apply(struct core *core, uint64_t id, const Record__Link *record, bool is_restored)
{
    struct router *source = record != NULL ? router_find(core, record->router) : NULL;
    struct router *next = source != NULL ? router_find(core, record->target) : NULL;
    struct queue *queue = source != NULL ? queue_find(core, record->target) : NULL;
    if ((next == NULL && (queue == NULL || queue->is_deleted)) || strlen(record->key) > DESTINATION_NAME_MAX)
        return false;
    struct link *link = NEW(struct link);
    *link = (struct link){.id = id, .source = source, .queue = queue, .next = next};
    definition_begin(core, &link->definition, key_of(ROW_LINK, id), record, is_restored);
    const struct blob *row = link->definition.row;
    if (source->traits.type == ROUTER_HEADERS) {
        link->conditions = record__link__unpack(NULL, row->size, row->data);
        ASSERT(link->conditions != NULL);
        header_index_add(&source->header_index, link);
    }
    core->work += WORK_PER_BINDING;
    list_append(&source->links, &link->in_source);
    list_append(next != NULL ? &next->incoming : &queue->incoming, &link->in_target);
    TABLE_ADD_ID(by_id, core->links, link->id, link);
    TABLE_ADD(by_row, core->links_by_row, row->data, row->size, link);
    if (source->traits.type == ROUTER_DIRECT || source->traits.type == ROUTER_TOPIC)
        patterns_bind_key(&core->routes, &link->bindings, source->id, record->key,
                          source->traits.type == ROUTER_TOPIC, link);
    return true;
}

static void link_free(struct core *core, struct link *link)
{
    struct router *source = link->source;
    patterns_unbind(&core->routes, &link->bindings);
    header_index_remove(&source->header_index, link);
    core->work += WORK_PER_BINDING;
    list_remove(&link->in_source);
    list_remove(&link->in_target);
    HASH_DELETE(by_id, core->links, link);
    HASH_DELETE(by_row, core->links_by_row, link);
    definition_end(core, &link->definition);
    if (link->conditions != NULL)
        record__link__free_unpacked(link->conditions, NULL);
    free(link);
    if (core_is_serving(core) && source->traits.is_auto_delete && list_is_empty(&source->links))
        ids_add(&core->spent_routers, source->id);
}

void links_free_incoming(struct core *core, struct list *incoming)
{
    for (struct list *node; (node = list_pop(incoming)) != NULL;)
        link_free(core, CONTAINER_OF(node, struct link, in_target));
}

void router_free(struct core *core, struct router *router)
{
    for (struct list *node; (node = list_pop(&router->links)) != NULL;)
        link_free(core, CONTAINER_OF(node, struct link, in_source));
    links_free_incoming(core, &router->incoming);
    HASH_DELETE(by_id, core->routers, router);
    HASH_DELETE(by_key, core->routers_by_key, router);
    definition_end(core, &router->definition);
    if (core->topic_router == router)
        core->topic_router = NULL;
    free((char *)router->traits.alternate);
    free(router);
}

bool topology_apply_delete(struct core *core, uint64_t id)
{
    struct router *router = router_find(core, id);
    struct link *link;
    TABLE_FIND_ID(by_id, core->links, id, link);
    if (router != NULL)
        router_free(core, router);
    else if (link != NULL)
        link_free(core, link);
    return router != NULL || link != NULL;
}

void topology_delete(struct core *core, uint64_t id)
{
    Record__Delete record = RECORD__DELETE__INIT;
    record.id = id;
    core_record(core, RECORD__TYPE__DELETE, &record, (struct bytes){0});
    while (core->spent_routers.count > 0) {
        record.id = core->spent_routers.at[--core->spent_routers.count];
        if (router_find(core, record.id) != NULL)
            core_record(core, RECORD__TYPE__DELETE, &record, (struct bytes){0});
    }
}

const struct router_traits *router_inspect(struct core *core, struct place place)
{
    const struct router *router = router_at(core, place);
    return router != NULL ? &router->traits : NULL;
}

int router_declare(struct core *core, const struct user *user, struct place place,
                   const struct router_traits *traits, struct error *err)
{
    if (router_at(core, place) != NULL)
        return user_check_router(user, RIGHT_ANY, place, err);
    int rc = user_check_router(user, RIGHT_ADMIN, place, err);
    if (rc == 0 && traits->alternate != NULL)
        rc = user_check_passage(user, RIGHT_WRITE, (struct place){place.space, traits->alternate}, NULL, err);
    if (rc == 0)
        rc = place_check(place, "an exchange", err);
    if (rc != 0)
        return rc;
    if (HASH_CNT(by_id, core->routers) >= ROUTERS_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d exchanges, which is the limit", ROUTERS_MAX);
    Record__Router record = RECORD__ROUTER__INIT;
    record.id = core->next_id;
    record.space = (char *)place.space;
    record.name = (char *)place.name;
    record.type = traits->type;
    record.n_alternate = traits->alternate != NULL;
    record.alternate = (char **)&traits->alternate;
    record.durable = traits->is_durable;
    record.internal = traits->is_internal;
    record.auto_delete = traits->is_auto_delete;
    record.delayed = traits->is_delayed;
    core_record(core, RECORD__TYPE__ROUTER, &record, (struct bytes){0});
    return 0;
}

int router_remove(struct core *core, const struct user *user, struct place place, bool if_unused,
                  struct error *err)
{
    const struct router *router = router_at(core, place);
    if (user_check_router(user, RIGHT_ADMIN, place, err) != 0)
        return ERR_DENIED;
    if (router != NULL && if_unused && !list_is_empty(&router->links))
        return error_set(err, ERR_IN_USE, "the exchange %s has bindings", place.name);
    if (router != NULL)
        topology_delete(core, router->id);
    return 0;
}

/* A Link, and what it points to. */
struct link_wire {
    Record__Link link;
    Record__Condition conditions[CONDITIONS_MAX];
    Record__Condition *pointers[CONDITIONS_MAX];
};

static Record__Condition condition_encode(const struct condition *condition)
{
    const struct value *value = &condition->value;
    Record__Condition wire = RECORD__CONDITION__INIT;
    wire.name = (char *)condition->name;
    wire.ignored = condition->is_ignored;
    wire.type = value->type;
    wire.integer = value->type == VALUE_INTEGER ? value->integer : value->type == VALUE_FLAG && value->flag;
    wire.real = value->type == VALUE_REAL ? value->real : 0;
    if (value->type == VALUE_TEXT || value->type == VALUE_DATA)
        wire.data = (ProtobufCBinaryData){value->bytes.size, (uint8_t *)value->bytes.data};
    return wire;
}

static int compare_conditions(const void *a, const void *b)
{
    return strcmp(((const Record__Condition *)a)->name, ((const Record__Condition *)b)->name);
}

static int link_encode(struct core *core, const struct link_spec *spec, struct link_wire *wire,
                       struct error *err)
{
    struct place target = {spec->router.space, spec->target};
    const struct router *source = router_at(core, spec->router);
    const struct router *next = spec->leads_to_router ? router_at(core, target) : NULL;
    const struct queue *queue = spec->leads_to_router ? NULL : queue_at(core, target);
    ASSERT(spec->condition_count <= CONDITIONS_MAX && strlen(spec->key) <= DESTINATION_NAME_MAX);
    if (source == NULL || (next == NULL && queue == NULL))
        return error_set(err, ERR_NOT_FOUND, "no %s '%s'",
                         source == NULL || spec->leads_to_router ? "exchange" : "queue",
                         source == NULL ? spec->router.name : spec->target);
    if (next != NULL && next->traits.is_delayed)
        return error_set(err, ERR_INVALID, "a delayed exchange cannot be the destination of a binding");
    record__link__init(&wire->link);
    wire->link.router = source->id;
    wire->link.target = next != NULL ? next->id : queue->id;
    wire->link.key = (char *)spec->key;
    wire->link.needs_any = spec->needs_any;
    wire->link.n_conditions = spec->condition_count;
    wire->link.conditions = wire->pointers;
    for (size_t i = 0; i < spec->condition_count; i++) {
        wire->conditions[i] = condition_encode(&spec->conditions[i]);
        wire->pointers[i] = &wire->conditions[i];
    }
    qsort(wire->conditions, spec->condition_count, sizeof *wire->conditions, compare_conditions);
    if (record__link__get_packed_size(&wire->link) > LINK_SIZE_MAX)
        return error_set(err, ERR_LIMIT, "a binding with its arguments can have %d bytes", LINK_SIZE_MAX);
    return 0;
}

static struct link *find_same(struct core *core, const Record__Link *record)
{
    struct blob *row = pack_to_blob(record);
    struct link *link = find_link(core, row);
    blob_unref(row);
    return link;
}

/* A link reads from its router, and changes what its target gets. */
static int check_linker(struct core *core, const struct user *user, const struct link_spec *spec,
                        struct error *err)
{
    struct place target = {spec->router.space, spec->target};
    int rc = user_check_passage(user, RIGHT_READ, spec->router, spec->key, err);
    if (rc != 0)
        return rc;
    return spec->leads_to_router ? user_check_passage(user, RIGHT_WRITE, target, NULL, err)
                                 : queue_check_right(core, user, RIGHT_ADMIN, target, err);
}

int link_add(struct core *core, const struct user *user, const struct link_spec *spec, struct error *err)
{
    struct link_wire wire;
    int rc = check_linker(core, user, spec, err);
    if (rc == 0)
        rc = link_encode(core, spec, &wire, err);
    if (rc != 0 || find_same(core, &wire.link) != NULL)
        return rc;
    if (HASH_CNT(by_id, core->links) >= LINKS_MAX || core->routes.word_count >= PATTERN_WORDS_MAX)
        return error_set(err, ERR_LIMIT, "the broker can have %d bindings, with %d words in their keys",
                         LINKS_MAX, PATTERN_WORDS_MAX);
    Record__Bind record = RECORD__BIND__INIT;
    record.id = core->next_id;
    record.link = &wire.link;
    core_record(core, RECORD__TYPE__BIND, &record, (struct bytes){0});
    return 0;
}

int link_remove(struct core *core, const struct user *user, const struct link_spec *spec, struct error *err)
{
    struct link_wire wire;
    struct error ignored;
    int rc = check_linker(core, user, spec, err);
    const struct link *link =
        rc == 0 && link_encode(core, spec, &wire, &ignored) == 0 ? find_same(core, &wire.link) : NULL;
    if (link != NULL)
        topology_delete(core, link->id);
    return rc;
}
