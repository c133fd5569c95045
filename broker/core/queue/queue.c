/* A queue's life: its names, its bindings, and its end. */

#include "broker/core/queue/internal.h"
#include "broker/model/conventions.h"

#define QUEUE_KEY_MAX (1 + SUBSCRIPTION_NAME_MAX + 1 + DESTINATION_NAME_MAX)

struct queue *queue_find(struct queues *queues, uint64_t id)
{
    if (queues->last_found == NULL || queues->last_found->id != id)
        queues->last_found = TABLE_FIND_ID(by_id, queues->by_id, id);
    return queues->last_found;
}

/* 0 if the names are too long. */
static size_t make_key(uint8_t key[QUEUE_KEY_MAX], Record__Kind kind, const char *scope, const char *name)
{
    size_t first = strlen(scope) + 1;
    size_t second = strlen(name);
    if (1 + first + second > QUEUE_KEY_MAX)
        return 0;
    put_bytes(put_bytes(put_u8(key, (uint8_t)kind), scope, first), name, second);
    return 1 + first + second;
}

struct queue *queue_find_by_name(struct queues *queues, Record__Kind kind, const char *scope,
                                 const char *name)
{
    const struct queue *last = queues->last_found;
    if (last != NULL && last->kind == kind && last->key != NULL && last->subscription == NULL &&
        strcmp(last->name, name) == 0 && strcmp(last->vhost, scope) == 0)
        return queues->last_found;
    uint8_t key[QUEUE_KEY_MAX];
    size_t size = make_key(key, kind, scope, name);
    queues->last_found = size == 0 ? NULL : TABLE_FIND(by_key, queues->by_key, key, size);
    return queues->last_found;
}

static bool give_name(struct queues *queues, struct queue *queue, const char *scope, const char *name)
{
    uint8_t key[QUEUE_KEY_MAX];
    size_t size = make_key(key, queue->kind, scope, name);
    if (size == 0 || TABLE_FIND(by_key, queues->by_key, key, size) != NULL)
        return false;
    queue->key = blob_copy((struct bytes){key, size});
    TABLE_ADD(by_key, queues->by_key, queue->key->data, size, queue);
    return true;
}

static bool define(struct queues *queues, struct queue *queue, const Record__Subscription *subscription)
{
    if (queue->kind == RECORD__KIND__SUBSCRIPTION || queue->kind == RECORD__KIND__DURABLE_SUBSCRIPTION)
        return subscription != NULL && subscription_add(queues, queue, subscription) &&
               (subscription->name[0] == '\0' ||
                give_name(queues, queue, subscription->client_id, subscription->name));
    if (name_check_literal(queue_destination(queue), ERROR_IGNORED) != 0)
        return false;
    struct destination feeder = {KIND_TOPIC, "", name_of_feeder(queue_destination(queue))};
    pattern_tree_bind(&queues->routes, &queue->patterns, &feeder, feeder.name != NULL, queue);
    return give_name(queues, queue, queue->vhost, queue->name);
}

struct queue *queue_add(struct queues *queues, const Record__Queue *record)
{
    if (record == NULL || record->id == 0 || (unsigned)record->kind > RECORD__KIND__REROUTING ||
        record->kind == RECORD__KIND__STREAM || queue_find(queues, record->id) != NULL)
        return NULL;
    struct queue *queue = NEW(struct queue);
    queue->id = record->id;
    queue->kind = record->kind;
    queue->name = memory_copy_text(record->name);
    queue->vhost = memory_copy_text(record->vhost);
    queue->declared = record->settings != NULL ? settings_decode(record->settings) : NULL;
    list_init(&queue->incoming);
    list_init(&queue->attachments);
    list_init(&queue->takers);
    list_init(&queue->heirs);
    TABLE_ADD_ID(by_id, queues->by_id, queue->id, queue);
    queues->topic_count += queue->kind == RECORD__KIND__TOPIC;
    if (kind_is_temporary((enum destination_kind)queue->kind))
        list_append(&queues->temporaries, &queue->in_temporaries);
    base_note_id(queues->base, queue->id);
    if (!define(queues, queue, record->subscription))
        return NULL;
    queue_resolve_settings(queues, queue);
    return queue;
}

Record__Queue queue_encode(const struct queue *queue, Record__Subscription *wire, Record__Settings *settings)
{
    const struct subscription *subscription = queue->subscription;
    Record__Queue record = RECORD__QUEUE__INIT;
    record.id = queue->id;
    record.name = queue->name;
    record.kind = queue->kind;
    record.vhost = queue->vhost;
    if (queue->declared != NULL) {
        *settings = settings_encode(queue->declared);
        record.settings = settings;
    }
    if (subscription == NULL)
        return record;
    record__subscription__init(wire);
    wire->kind = (Record__Kind)subscription->kind;
    wire->client_id = subscription->client_id;
    wire->name = subscription->name;
    wire->selector = subscription->selector_text;
    wire->no_local = subscription->no_local;
    record.subscription = wire;
    return record;
}

struct queue *queue_create(struct queues *queues, Record__Queue *record)
{
    record->id = queues->base->next_id;
    base_record(queues->base, RECORD__TYPE__QUEUE, record);
    struct queue *queue = queue_find(queues, record->id);
    destination_announce(queues, queue);
    return queue;
}

static void take_name(struct queues *queues, struct queue *queue)
{
    if (queue->key != NULL)
        HASH_DELETE(by_key, queues->by_key, queue);
    blob_unref(queue->key);
    queue->key = NULL;
    pattern_tree_unbind(&queues->routes, &queue->patterns);
    list_remove(&queue->owned);
}

void queue_mark_deleted(struct queues *queues, struct queue *queue)
{
    queue->is_deleted = true;
    if (queue->is_room_awaited)
        queue_note_room(queues, queue);
    take_name(queues, queue);
}

void queue_free_dropped(struct queue *queue)
{
    for (size_t i = 0; i < queue->level_count; i++) {
        if (queue->levels[i] != NULL)
            free(queue->levels[i]->revisits.at);
        free(queue->levels[i]);
    }
    free(queue->levels);
    if (queue->subscription != NULL) {
        selector_free(queue->subscription->selector);
        free(queue->subscription->selector_text);
        free(queue->subscription->name);
        free(queue->subscription->client_id);
    }
    if (queue->declared != NULL) {
        free((char *)queue->declared->dead_letter_exchange);
        free((char *)queue->declared->dead_letter_key);
    }
    free(queue->subscription);
    free(queue->declared);
    free(queue->vhost);
    free(queue->name);
    free(queue);
}

static void queue_free(struct queues *queues, struct queue *queue)
{
    struct list *places[] = {&queue->resident,  &queue->dirty,          &queue->ready,  &queue->maintenance,
                             &queue->need.node, &queue->in_temporaries, &queue->stalled};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        list_remove(places[i]);
    for (size_t i = 0; i < queue->level_count; i++)
        if (queue->levels[i] != NULL)
            list_remove(&queue->levels[i]->mark_moved);
    take_name(queues, queue);
    HASH_DELETE(by_id, queues->by_id, queue);
    queues->last_found = NULL;
    queues->topic_count -= queue->kind == RECORD__KIND__TOPIC;
    queue->is_dropped = true;
    if (queue->entry_count == 0)
        queue_free_dropped(queue);
}

void queue_drop_if_empty(struct queues *queues, struct queue *queue)
{
    if (!queue->is_deleted || queue->messages > 0)
        return;
    if (queue->is_written)
        changeset_add(&queues->checkpoint->deletions, key_of(ROW_QUEUE, queue->id), NULL);
    queue_free(queues, queue);
}

struct level *queue_level(struct queue *queue, uint8_t rank)
{
    if (rank >= queue->level_count)
        queue->levels = memory_resize(queue->levels, (rank + 1U) * sizeof(void *));
    while (queue->level_count <= rank)
        queue->levels[queue->level_count++] = NULL;
    if (queue->levels[rank] == NULL) {
        struct level *level = NEW(struct level);
        level->queue = queue;
        level->rank = rank;
        list_init(&level->waiting);
        queue->levels[rank] = level;
    }
    return queue->levels[rank];
}

void queue_wake(struct queues *queues, struct queue *queue)
{
    if (!base_is_serving(queues->base))
        return;
    if (!list_is_linked(&queue->maintenance) && queue_needs_maintenance(queue)) {
        list_append(&queues->maintenance, &queue->maintenance);
        base_wake(queues->base);
    }
    if (!list_is_linked(&queue->ready) && !list_is_empty(&queue->attachments)) {
        list_insert_before(queue->is_urgent ? queues->ready.next : &queues->ready, &queue->ready);
        base_wake(queues->base);
    }
}

/* The broker's own notices are nobody's messages. */
void queue_count_drop(struct queues *queues, const struct queue *queue, enum drop_reason reason)
{
    if (!queue->is_urgent)
        drops_add(queues->base, reason, 1, queue->subscription != NULL ? "a subscription to" : "the queue",
                  queue->vhost, queue->name);
}

struct queues *queues_new(struct checkpoint *checkpoint)
{
    struct queues *queues = NEW(struct queues);
    *queues = (struct queues){.base = checkpoint->base, .checkpoint = checkpoint};
    struct list *lists[] = {&queues->temporaries,    &queues->ready,           &queues->maintenance,
                            &queues->stalled,        &queues->moved_marks,     &queues->dirty_entries,
                            &queues->dirty_queues,   &queues->sealing_entries, &queues->sealing_queues,
                            &queues->buried,         &queues->eviction.queues, &queues->paging.needs,
                            &queues->paging.resident};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    queues->expiries.cold_from = (struct moment){UINT64_MAX, UINT64_MAX};
    return queues;
}

void queues_free(struct queues *queues)
{
    lost_clients_forget(queues, 0);
    size_t from = 0;
    for (struct id_node *node; (node = id_table_any(&queues->entries, &from)) != NULL;)
        entry_free(queues, CONTAINER_OF(node, struct entry, by_sequence));
    id_table_release(&queues->entries);
    while (queues->by_id != NULL)
        queue_free(queues, queues->by_id);
    buffer_release(&queues->news);
    free(queues->expiries.heap);
    free(queues->paging.sequences.at);
    free(queues);
}
