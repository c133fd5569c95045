/* Exchanges and their bindings: their lives and their records. */

#include "broker/core/exchange/internal.h"
#include "broker/model/conventions.h"

#define EXCHANGE_KEY_MAX (2 * (DESTINATION_NAME_MAX + 1))

static struct exchange *exchange_find(struct exchanges *exchanges, uint64_t id)
{
    return TABLE_FIND_ID(by_id, exchanges->by_id, id);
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

struct exchange *exchange_at(struct exchanges *exchanges, struct destination address)
{
    uint8_t key[EXCHANGE_KEY_MAX];
    size_t size = exchanges->by_id == NULL ? 0 : make_key(key, address);
    return size > 0 ? TABLE_FIND(by_key, exchanges->by_key, key, size) : NULL;
}

bool exchange_add(struct exchanges *exchanges, const Record__Exchange *record, bool is_restored)
{
    uint8_t key[EXCHANGE_KEY_MAX];
    struct destination address = {KIND_EXCHANGE, record->vhost, record->name};
    size_t size = make_key(key, address);
    if (size == 0 || record->type >= EXCHANGE_TYPES || exchange_find(exchanges, record->id) != NULL ||
        exchange_at(exchanges, address) != NULL)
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
    definition_begin(exchanges->checkpoint, &exchange->definition, key_of(ROW_EXCHANGE, exchange->id), record,
                     is_restored);
    list_init(&exchange->bindings);
    list_init(&exchange->incoming);
    TABLE_ADD_ID(by_id, exchanges->by_id, exchange->id, exchange);
    TABLE_ADD(by_key, exchanges->by_key, exchange->key, size, exchange);
    if (address.vhost[0] == '\0' && strcmp(address.name, TOPIC_EXCHANGE_NAME) == 0)
        exchanges->topic_exchange = exchange;
    return true;
}

bool binding_apply(struct exchanges *exchanges, uint64_t id, const Record__Binding *record, bool is_restored)
{
    struct exchange *source = record != NULL ? exchange_find(exchanges, record->exchange) : NULL;
    struct exchange *next = source != NULL ? exchange_find(exchanges, record->target) : NULL;
    struct queue *queue = source != NULL ? queue_find(exchanges->queues, record->target) : NULL;
    if ((next == NULL && (queue == NULL || queue->is_deleted)) || strlen(record->key) > DESTINATION_NAME_MAX)
        return false;
    struct binding *binding = NEW(struct binding);
    *binding = (struct binding){.id = id, .source = source, .queue = queue, .next = next};
    definition_begin(exchanges->checkpoint, &binding->definition, key_of(ROW_BINDING, id), record,
                     is_restored);
    const struct blob *row = binding->definition.row;
    if (source->settings.type == EXCHANGE_HEADERS) {
        binding->conditions = record__binding__unpack(NULL, row->size, row->data);
        ASSERT(binding->conditions != NULL);
        header_index_add(&source->header_index, binding);
    }
    exchanges->base->work += WORK_PER_BINDING;
    list_append(&source->bindings, &binding->in_source);
    list_append(next != NULL ? &next->incoming : &queue->incoming, &binding->in_target);
    TABLE_ADD_ID(by_id, exchanges->bindings, binding->id, binding);
    TABLE_ADD(by_row, exchanges->bindings_by_row, row->data, row->size, binding);
    if (source->settings.type == EXCHANGE_DIRECT || source->settings.type == EXCHANGE_TOPIC)
        pattern_tree_bind_key(&exchanges->queues->routes, &binding->patterns, source->id, record->key,
                              source->settings.type == EXCHANGE_TOPIC, binding);
    return true;
}

static void binding_free(struct exchanges *exchanges, struct binding *binding)
{
    struct exchange *source = binding->source;
    pattern_tree_unbind(&exchanges->queues->routes, &binding->patterns);
    header_index_remove(&source->header_index, binding);
    exchanges->base->work += WORK_PER_BINDING;
    list_remove(&binding->in_source);
    list_remove(&binding->in_target);
    HASH_DELETE(by_id, exchanges->bindings, binding);
    HASH_DELETE(by_row, exchanges->bindings_by_row, binding);
    definition_end(exchanges->checkpoint, &binding->definition);
    if (binding->conditions != NULL)
        record__binding__free_unpacked(binding->conditions, NULL);
    free(binding);
    if (base_is_serving(exchanges->base) && source->settings.is_auto_delete &&
        list_is_empty(&source->bindings))
        ids_add(&exchanges->spent, source->id);
}

void bindings_free_incoming(struct exchanges *exchanges, struct list *incoming)
{
    for (struct list *node; (node = list_pop(incoming)) != NULL;)
        binding_free(exchanges, CONTAINER_OF(node, struct binding, in_target));
}

static void exchange_free(struct exchanges *exchanges, struct exchange *exchange)
{
    for (struct list *node; (node = list_pop(&exchange->bindings)) != NULL;)
        binding_free(exchanges, CONTAINER_OF(node, struct binding, in_source));
    bindings_free_incoming(exchanges, &exchange->incoming);
    HASH_DELETE(by_id, exchanges->by_id, exchange);
    HASH_DELETE(by_key, exchanges->by_key, exchange);
    definition_end(exchanges->checkpoint, &exchange->definition);
    if (exchanges->topic_exchange == exchange)
        exchanges->topic_exchange = NULL;
    free((char *)exchange->settings.alternate);
    free(exchange);
}

bool topology_apply_delete(struct exchanges *exchanges, uint64_t id)
{
    struct exchange *exchange = exchange_find(exchanges, id);
    struct binding *binding = TABLE_FIND_ID(by_id, exchanges->bindings, id);
    if (exchange != NULL)
        exchange_free(exchanges, exchange);
    else if (binding != NULL)
        binding_free(exchanges, binding);
    return exchange != NULL || binding != NULL;
}

void topology_delete(struct exchanges *exchanges, uint64_t id)
{
    base_record_deletion(exchanges->base, id);
    while (exchanges->spent.count > 0) {
        uint64_t spent = exchanges->spent.at[--exchanges->spent.count];
        if (exchange_find(exchanges, spent) != NULL)
            base_record_deletion(exchanges->base, spent);
    }
}

const struct exchange_settings *exchange_inspect(struct exchanges *exchanges, struct destination address)
{
    const struct exchange *exchange = exchange_at(exchanges, address);
    return exchange != NULL ? &exchange->settings : NULL;
}

int exchange_declare(struct exchanges *exchanges, const struct user *user, struct destination address,
                     const struct exchange_settings *settings, struct error *err)
{
    if (exchange_at(exchanges, address) != NULL)
        return user_check(user, RIGHT_ANY, address, err);
    int rc = user_check(user, RIGHT_ADMIN, address, err);
    if (rc == 0 && settings->alternate != NULL)
        rc = user_check_passage(user, RIGHT_WRITE,
                                destination_beside(address, KIND_EXCHANGE, settings->alternate), NULL, err);
    if (rc == 0)
        rc = name_check_literal(address, err);
    if (rc != 0)
        return rc;
    if (HASH_CNT(by_id, exchanges->by_id) >= EXCHANGES_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d exchanges, which is the limit", EXCHANGES_MAX);
    Record__Exchange record = RECORD__EXCHANGE__INIT;
    record.id = exchanges->base->next_id;
    record.vhost = (char *)address.vhost;
    record.name = (char *)address.name;
    record.type = settings->type;
    record.n_alternate = settings->alternate != NULL;
    record.alternate = (char **)&settings->alternate;
    record.durable = settings->is_durable;
    record.internal = settings->is_internal;
    record.auto_delete = settings->is_auto_delete;
    record.delayed = settings->is_delayed;
    base_record(exchanges->base, RECORD__TYPE__EXCHANGE, &record);
    return 0;
}

int exchange_remove(struct exchanges *exchanges, const struct user *user, struct destination address,
                    bool if_unused, struct error *err)
{
    const struct exchange *exchange = exchange_at(exchanges, address);
    if (user_check(user, RIGHT_ADMIN, address, err) != 0)
        return ERR_DENIED;
    if (exchange != NULL && if_unused && !list_is_empty(&exchange->bindings))
        return error_set(err, ERR_IN_USE, "the exchange %s has bindings", address.name);
    if (exchange != NULL)
        topology_delete(exchanges, exchange->id);
    return 0;
}

struct exchanges *exchanges_new(struct queues *queues)
{
    struct exchanges *exchanges = NEW(struct exchanges);
    *exchanges = (struct exchanges){.base = queues->base, .checkpoint = queues->checkpoint, .queues = queues};
    return exchanges;
}

void exchanges_free(struct exchanges *exchanges)
{
    while (exchanges->by_id != NULL)
        exchange_free(exchanges, exchanges->by_id);
    free(exchanges->spent.at);
    free(exchanges);
}
