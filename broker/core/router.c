/* Exchanges and their bindings: their lives and their records. */
#include "broker/core/internal.h"
#include "common/text.h"

#define EXCHANGE_KEY_MAX (2 * (DESTINATION_NAME_MAX + 1))

static struct exchange *exchange_find(struct core *core, uint64_t id)
{
    struct exchange *exchange;
    TABLE_FIND_ID(by_id, core->exchanges, id, exchange);
    return exchange;
}

/* 0 if the names are too long. */
static size_t make_key(uint8_t key[EXCHANGE_KEY_MAX], struct destination address)
{
    size_t first = strlen(address.vhost) + 1;
    size_t second = strlen(address.name) + 1;
    if (first + second > EXCHANGE_KEY_MAX)
        return 0;
    put_bytes(put_bytes(key, address.vhost, first), address.name, second);
    return first + second;
}

struct exchange *exchange_at(struct core *core, struct destination address)
{
    uint8_t key[EXCHANGE_KEY_MAX];
    size_t size = core->exchanges == NULL ? 0 : make_key(key, address);
    struct exchange *exchange = NULL;
    if (size > 0)
        TABLE_FIND(by_key, core->exchanges_by_key, key, size, exchange);
    return exchange;
}

bool exchange_add(struct core *core, const Record__Exchange *record, bool is_restored)
{
    uint8_t key[EXCHANGE_KEY_MAX];
    struct destination address = {KIND_EXCHANGE, record->vhost, record->name};
    size_t size = make_key(key, address);
    if (size == 0 || record->type >= EXCHANGE_TYPES || exchange_find(core, record->id) != NULL ||
        exchange_at(core, address) != NULL)
        return false;
    struct exchange *exchange = memory_zeroed(sizeof *exchange + size);
    memcpy(exchange->key, key, size);
    exchange->id = record->id;
    exchange->address =
        (struct destination){KIND_EXCHANGE, exchange->key, exchange->key + strlen(exchange->key) + 1};
    exchange->settings = (struct exchange_settings){
        .type = (enum exchange_type)record->type,
        .alternate = record->n_alternate > 0 ? memory_copy_text(record->alternate[0]) : NULL,
        .is_durable = record->durable,
        .is_internal = record->internal,
        .is_auto_delete = record->auto_delete,
        .is_delayed = record->delayed,
    };
    definition_begin(core, &exchange->definition, key_of(ROW_EXCHANGE, exchange->id), record, is_restored);
    list_init(&exchange->bindings);
    list_init(&exchange->incoming);
    TABLE_ADD_ID(by_id, core->exchanges, exchange->id, exchange);
    TABLE_ADD(by_key, core->exchanges_by_key, exchange->key, size, exchange);
    if (address.vhost[0] == '\0' && strcmp(address.name, TOPIC_EXCHANGE_NAME) == 0)
        core->topic_exchange = exchange;
    return true;
}

static struct binding *find_binding(struct core *core, const struct blob *row)
{
    struct binding *binding;
    TABLE_FIND(by_row, core->bindings_by_row, row->data, row->size, binding);
    return binding;
}

bool binding_apply(struct core *core, uint64_t id, const Record__Binding *record, bool is_restored)
{
    struct exchange *source = record != NULL ? exchange_find(core, record->exchange) : NULL;
    struct exchange *next = source != NULL ? exchange_find(core, record->target) : NULL;
    struct queue *queue = source != NULL ? queue_find(core, record->target) : NULL;
    if ((next == NULL && (queue == NULL || queue->is_deleted)) || strlen(record->key) > DESTINATION_NAME_MAX)
        return false;
    struct binding *binding = NEW(struct binding);
    *binding = (struct binding){.id = id, .source = source, .queue = queue, .next = next};
    definition_begin(core, &binding->definition, key_of(ROW_BINDING, id), record, is_restored);
    const struct blob *row = binding->definition.row;
    if (source->settings.type == EXCHANGE_HEADERS) {
        binding->conditions = record__binding__unpack(NULL, row->size, row->data);
        ASSERT(binding->conditions != NULL);
        header_index_add(&source->header_index, binding);
    }
    core->work += WORK_PER_BINDING;
    list_append(&source->bindings, &binding->in_source);
    list_append(next != NULL ? &next->incoming : &queue->incoming, &binding->in_target);
    TABLE_ADD_ID(by_id, core->bindings, binding->id, binding);
    TABLE_ADD(by_row, core->bindings_by_row, row->data, row->size, binding);
    if (source->settings.type == EXCHANGE_DIRECT || source->settings.type == EXCHANGE_TOPIC)
        pattern_tree_bind_key(&core->routes, &binding->patterns, source->id, record->key,
                              source->settings.type == EXCHANGE_TOPIC, binding);
    return true;
}

static void binding_free(struct core *core, struct binding *binding)
{
    struct exchange *source = binding->source;
    pattern_tree_unbind(&core->routes, &binding->patterns);
    header_index_remove(&source->header_index, binding);
    core->work += WORK_PER_BINDING;
    list_remove(&binding->in_source);
    list_remove(&binding->in_target);
    HASH_DELETE(by_id, core->bindings, binding);
    HASH_DELETE(by_row, core->bindings_by_row, binding);
    definition_end(core, &binding->definition);
    if (binding->conditions != NULL)
        record__binding__free_unpacked(binding->conditions, NULL);
    free(binding);
    if (core_is_serving(core) && source->settings.is_auto_delete && list_is_empty(&source->bindings))
        ids_add(&core->spent_exchanges, source->id);
}

void bindings_free_incoming(struct core *core, struct list *incoming)
{
    for (struct list *node; (node = list_pop(incoming)) != NULL;)
        binding_free(core, CONTAINER_OF(node, struct binding, in_target));
}

void exchange_free(struct core *core, struct exchange *exchange)
{
    for (struct list *node; (node = list_pop(&exchange->bindings)) != NULL;)
        binding_free(core, CONTAINER_OF(node, struct binding, in_source));
    bindings_free_incoming(core, &exchange->incoming);
    HASH_DELETE(by_id, core->exchanges, exchange);
    HASH_DELETE(by_key, core->exchanges_by_key, exchange);
    definition_end(core, &exchange->definition);
    if (core->topic_exchange == exchange)
        core->topic_exchange = NULL;
    free((char *)exchange->settings.alternate);
    free(exchange);
}

bool topology_apply_delete(struct core *core, uint64_t id)
{
    struct exchange *exchange = exchange_find(core, id);
    struct binding *binding;
    TABLE_FIND_ID(by_id, core->bindings, id, binding);
    if (exchange != NULL)
        exchange_free(core, exchange);
    else if (binding != NULL)
        binding_free(core, binding);
    return exchange != NULL || binding != NULL;
}

void topology_delete(struct core *core, uint64_t id)
{
    Record__Delete record = RECORD__DELETE__INIT;
    record.id = id;
    core_record(core, RECORD__TYPE__DELETE, &record, (struct bytes){0});
    while (core->spent_exchanges.count > 0) {
        record.id = core->spent_exchanges.at[--core->spent_exchanges.count];
        if (exchange_find(core, record.id) != NULL)
            core_record(core, RECORD__TYPE__DELETE, &record, (struct bytes){0});
    }
}

const struct exchange_settings *exchange_inspect(struct core *core, struct destination address)
{
    const struct exchange *exchange = exchange_at(core, address);
    return exchange != NULL ? &exchange->settings : NULL;
}

int exchange_declare(struct core *core, const struct user *user, struct destination address,
                     const struct exchange_settings *settings, struct error *err)
{
    if (exchange_at(core, address) != NULL)
        return user_check(user, RIGHT_ANY, address, err);
    int rc = user_check(user, RIGHT_ADMIN, address, err);
    if (rc == 0 && settings->alternate != NULL)
        rc = user_check_passage(user, RIGHT_WRITE,
                                destination_beside(address, KIND_EXCHANGE, settings->alternate), NULL, err);
    if (rc == 0)
        rc = name_check_literal(address, err);
    if (rc != 0)
        return rc;
    if (HASH_CNT(by_id, core->exchanges) >= EXCHANGES_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d exchanges, which is the limit", EXCHANGES_MAX);
    Record__Exchange record = RECORD__EXCHANGE__INIT;
    record.id = core->next_id;
    record.vhost = (char *)address.vhost;
    record.name = (char *)address.name;
    record.type = settings->type;
    record.n_alternate = settings->alternate != NULL;
    record.alternate = (char **)&settings->alternate;
    record.durable = settings->is_durable;
    record.internal = settings->is_internal;
    record.auto_delete = settings->is_auto_delete;
    record.delayed = settings->is_delayed;
    core_record(core, RECORD__TYPE__EXCHANGE, &record, (struct bytes){0});
    return 0;
}

int exchange_remove(struct core *core, const struct user *user, struct destination address, bool if_unused,
                    struct error *err)
{
    const struct exchange *exchange = exchange_at(core, address);
    if (user_check(user, RIGHT_ADMIN, address, err) != 0)
        return ERR_DENIED;
    if (exchange != NULL && if_unused && !list_is_empty(&exchange->bindings))
        return error_set(err, ERR_IN_USE, "the exchange %s has bindings", address.name);
    if (exchange != NULL)
        topology_delete(core, exchange->id);
    return 0;
}

/* A Binding, and what it points to. */
struct binding_wire {
    Record__Binding binding;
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

static int binding_encode(struct core *core, const struct binding_spec *spec, struct binding_wire *wire,
                          struct error *err)
{
    struct destination target = binding_target(spec);
    const struct exchange *source = exchange_at(core, spec->exchange);
    const struct exchange *next = spec->leads_to_exchange ? exchange_at(core, target) : NULL;
    const struct queue *queue = spec->leads_to_exchange ? NULL : destination_find(core, target);
    ASSERT(spec->condition_count <= CONDITIONS_MAX && strlen(spec->key) <= DESTINATION_NAME_MAX);
    if (source == NULL || (next == NULL && queue == NULL))
        return error_set(err, ERR_NOT_FOUND, "no %s '%s'",
                         source == NULL || spec->leads_to_exchange ? "exchange" : "queue",
                         source == NULL ? spec->exchange.name : spec->target);
    if (next != NULL && next->settings.is_delayed)
        return error_set(err, ERR_INVALID, "a delayed exchange cannot be the destination of a binding");
    record__binding__init(&wire->binding);
    wire->binding.exchange = source->id;
    wire->binding.target = next != NULL ? next->id : queue->id;
    wire->binding.key = (char *)spec->key;
    wire->binding.needs_any = spec->needs_any;
    wire->binding.n_conditions = spec->condition_count;
    wire->binding.conditions = wire->pointers;
    for (size_t i = 0; i < spec->condition_count; i++) {
        wire->conditions[i] = condition_encode(&spec->conditions[i]);
        wire->pointers[i] = &wire->conditions[i];
    }
    qsort(wire->conditions, spec->condition_count, sizeof *wire->conditions, compare_conditions);
    if (record__binding__get_packed_size(&wire->binding) > BINDING_SIZE_MAX)
        return error_set(err, ERR_LIMIT, "a binding with its arguments can have %d bytes", BINDING_SIZE_MAX);
    return 0;
}

static struct binding *find_same(struct core *core, const Record__Binding *record)
{
    struct blob *row = pack_to_blob(record);
    struct binding *binding = find_binding(core, row);
    blob_unref(row);
    return binding;
}

/* A binding reads from its exchange, and changes what its target gets. */
static int check_binder(struct core *core, const struct user *user, const struct binding_spec *spec,
                        struct error *err)
{
    struct destination target = binding_target(spec);
    int rc = user_check_passage(user, RIGHT_READ, spec->exchange, spec->key, err);
    if (rc != 0)
        return rc;
    return spec->leads_to_exchange ? user_check_passage(user, RIGHT_WRITE, target, NULL, err)
                                   : queue_check_right(core, user, RIGHT_ADMIN, target, err);
}

int binding_add(struct core *core, const struct user *user, const struct binding_spec *spec,
                struct error *err)
{
    struct binding_wire wire;
    int rc = check_binder(core, user, spec, err);
    if (rc == 0)
        rc = binding_encode(core, spec, &wire, err);
    if (rc != 0 || find_same(core, &wire.binding) != NULL)
        return rc;
    if (HASH_CNT(by_id, core->bindings) >= BINDINGS_MAX || core->routes.word_count >= PATTERN_WORDS_MAX)
        return error_set(err, ERR_LIMIT, "the broker can have %d bindings, with %d words in their keys",
                         BINDINGS_MAX, PATTERN_WORDS_MAX);
    Record__Bind record = RECORD__BIND__INIT;
    record.id = core->next_id;
    record.binding = &wire.binding;
    core_record(core, RECORD__TYPE__BIND, &record, (struct bytes){0});
    return 0;
}

int binding_remove(struct core *core, const struct user *user, const struct binding_spec *spec,
                   struct error *err)
{
    struct binding_wire wire;
    struct error ignored;
    int rc = check_binder(core, user, spec, err);
    const struct binding *binding =
        rc == 0 && binding_encode(core, spec, &wire, &ignored) == 0 ? find_same(core, &wire.binding) : NULL;
    if (binding != NULL)
        topology_delete(core, binding->id);
    return rc;
}
