/* Bindings as their users add and remove them. */
#include "broker/core/exchange/internal.h"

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

static int binding_encode(struct exchanges *exchanges, const struct binding_spec *spec,
                          struct binding_wire *wire, struct error *err)
{
    struct destination target = binding_target(spec);
    const struct exchange *source = exchange_at(exchanges, spec->exchange);
    const struct exchange *next = spec->leads_to_exchange ? exchange_at(exchanges, target) : NULL;
    const struct queue *queue = spec->leads_to_exchange ? NULL : destination_find(exchanges->queues, target);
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

static struct binding *find_same(struct exchanges *exchanges, const Record__Binding *record)
{
    struct blob *row = pack_to_blob(record);
    struct binding *binding = TABLE_FIND(by_row, exchanges->bindings_by_row, row->data, row->size);
    blob_unref(row);
    return binding;
}

/* A binding reads from its exchange, and changes what its target gets. */
static int check_binder(struct exchanges *exchanges, const struct user *user, const struct binding_spec *spec,
                        struct error *err)
{
    struct destination target = binding_target(spec);
    int rc = user_check_passage(user, RIGHT_READ, spec->exchange, spec->key, err);
    if (rc != 0)
        return rc;
    return spec->leads_to_exchange ? user_check_passage(user, RIGHT_WRITE, target, NULL, err)
                                   : queue_check_right(exchanges->queues, user, RIGHT_ADMIN, target, err);
}

int binding_add(struct exchanges *exchanges, const struct user *user, const struct binding_spec *spec,
                struct error *err)
{
    struct binding_wire wire;
    int rc = check_binder(exchanges, user, spec, err);
    if (rc == 0)
        rc = binding_encode(exchanges, spec, &wire, err);
    if (rc != 0 || find_same(exchanges, &wire.binding) != NULL)
        return rc;
    if (HASH_CNT(by_id, exchanges->bindings) >= BINDINGS_MAX ||
        exchanges->queues->routes.word_count >= PATTERN_WORDS_MAX)
        return error_set(err, ERR_LIMIT, "the broker can have %d bindings, with %d words in their keys",
                         BINDINGS_MAX, PATTERN_WORDS_MAX);
    Record__Bind record = RECORD__BIND__INIT;
    record.id = exchanges->base->next_id;
    record.binding = &wire.binding;
    base_record(exchanges->base, RECORD__TYPE__BIND, &record);
    return 0;
}

int binding_remove(struct exchanges *exchanges, const struct user *user, const struct binding_spec *spec,
                   struct error *err)
{
    struct binding_wire wire;
    int rc = check_binder(exchanges, user, spec, err);
    const struct binding *binding = rc == 0 && binding_encode(exchanges, spec, &wire, ERROR_IGNORED) == 0
                                        ? find_same(exchanges, &wire.binding)
                                        : NULL;
    if (binding != NULL)
        topology_delete(exchanges, binding->id);
    return rc;
}
