/* What the core's files ask of each other. */
#pragma once

#include "broker/core/keys.h"
#include "broker/core/model.h"
#include "broker/core/names.h"
#include "proto/frame.h"
#include "proto/pack.h"

#define REROUTING_NAME "TandemQ.Errands"

static inline void core_note_id(struct core *core, uint64_t id)
{
    core->next_id = MAXIMUM(core->next_id, id + 1);
}

static inline bool core_is_serving(const struct core *core)
{
    return core->env.wake != NULL;
}

static inline void core_wake(const struct core *core)
{
    core->env.wake(core->env.arg);
}

static inline uint64_t core_wall_ms(const struct core *core)
{
    return core->env.wall_ms(core->env.arg);
}

static inline void core_begin_share(struct core *core)
{
    core->work_end = core->work + core_work_share(core);
}

static inline bool core_has_share_left(const struct core *core)
{
    return core->work < core->work_end;
}

/* A large payload is not copied, but some protocols read it through. */
static inline uint64_t work_to_deliver(size_t size)
{
    return WORK_PER_ENTRY + work_to_copy(size) / 4;
}

static inline void ids_add(struct ids *ids, uint64_t id)
{
    GROW(ids->at, ids->capacity, ids->count + 1);
    ids->at[ids->count++] = id;
}

static inline int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static inline void ids_sort(struct ids *ids)
{
    if (ids->count > 1)
        qsort(ids->at, ids->count, sizeof *ids->at, compare_ids);
}

static inline struct entry *entry_at(struct list *node)
{
    return CONTAINER_OF(node, struct entry, node);
}

static inline ProtobufCBinaryData binary_of(const struct blob *blob)
{
    return blob == NULL ? (ProtobufCBinaryData){0} : (ProtobufCBinaryData){blob->size, (uint8_t *)blob->data};
}

/* NULL for no bytes. */
static inline struct blob *blob_of(ProtobufCBinaryData binary)
{
    return binary.len == 0 ? NULL : blob_copy((struct bytes){binary.data, binary.len});
}

/* Makes it expire then at the latest, unless that is 0. */
static inline void envelope_cap(struct envelope *envelope, uint64_t latest_ms)
{
    if (latest_ms != 0 && (envelope->expires_ms == 0 || latest_ms < envelope->expires_ms))
        envelope->expires_ms = latest_ms;
}

/* apply.c */
/* Journals a record and applies it. `header` is a protobuf-c message. */
void core_record(struct core *core, Record__Type type, const void *header, struct bytes body);
/* The same, given a frame_head_bound. */
void core_record_within(struct core *core, Record__Type type, const void *header, size_t head_bound,
                        struct bytes body);

/* data_format.c */
/* False for a format that this release does not know. */
bool data_format_apply(struct core *core, uint32_t version);

/* message.c */
/* It borrows the note. */
Record__Envelope message_encode(const struct message *message);
/* Gives a reference to a message whose payload is in the checkpoint. */
bool message_decode(struct message *message, const Record__Envelope *wire);
/* Gives the first of `count` references to a new message; message_copy makes the others. */
bool message_receive(struct core *core, struct message *message, const Record__Envelope *wire,
                     struct bytes payload, size_t count);
struct message message_copy(const struct message *message);
/* Frees the memory of a reference that stays in the checkpoint. */
void message_release(struct message *message);
/* Ends a reference for good. */
void message_discard(struct core *core, struct message *message);
/* Lets go of a payload that can be paged in again. */
void message_unload(struct message *message);
/* Never NULL. It lives in the arena. */
const Record__Note *message_note(const struct message *message, struct arena *arena);
/* It borrows from the entry, its queue and the arena. */
struct delivery entry_describe(const struct entry *entry, struct arena *arena);
/* Both give NULL for NULL, and borrow. */
Record__Route *route_encode(const struct route *route, Record__Route *wire);
const struct route *route_decode(const Record__Route *wire, struct route *route);

/* properties.c */
/* Questions about one message's header fields and properties. */
struct message_properties {
    struct core *core;
    const struct format *format;
    const struct delivery *subject; /* it needs only its envelope */
    struct bytes payload;
    const void *memo;
    size_t searches; /* of the payload; after a few, all that it has is listed by name */
    uint64_t work_per_search;
    struct named_value *listed;
    size_t listed_count;
    size_t listed_capacity;
    bool wants_jms_id;   /* as JMS shows it */
    struct value jms_id; /* once it is made */
    struct arena arena;
};

void properties_begin(struct message_properties *properties, struct core *core,
                      const struct delivery *subject, struct bytes payload);
/* The value lives until properties_end. */
struct value properties_look_up(void *properties, const char *name);
/* Visits each name for which a look-up may find something. The visitor may look up. */
void properties_list_names(struct message_properties *properties, void (*visit)(void *arg, struct bytes name),
                           void *arg);
bool properties_matches(struct message_properties *properties, const struct selector *selector);
void properties_end(struct message_properties *properties);
bool message_matches(struct core *core, const struct selector *selector, const struct delivery *subject,
                     struct bytes payload);

/* entry.c */
struct entry *entry_find(struct core *core, uint64_t sequence);
/* Takes over the message. The queue's time to live counts from `now_ms`, unless that is 0. */
void queue_enqueue(struct core *core, struct queue *queue, uint64_t sequence, struct message message,
                   uint64_t now_ms);
void entry_set_state(struct entry *entry, enum entry_state state);
/* Finds the entry, or brings back a paged-out one, as neither waiting nor held. NULL if it cannot exist. */
struct entry *queue_recall(struct core *core, struct queue *queue, uint64_t sequence,
                           const struct message *message);
/* Both end the entry; the second gives its message. The caller then calls queue_drop_if_empty. */
void entry_remove(struct core *core, struct entry *entry);
struct message entry_take_message(struct core *core, struct entry *entry);
void entry_detach(struct core *core, struct entry *entry);
void entry_make_waiting(struct core *core, struct entry *entry);
void entry_free(struct core *core, struct entry *entry);
/* The memory that it takes beside its payload. */
size_t entry_cost(const struct entry *entry);

/* change.c: what the master does to entries. */
enum {
    REMOVALS_PER_RECORD = 512
};

/* Entries of one level, on their way into a record. Only `level` and `count` need be set, to zero. */
struct removals {
    struct level *level;
    size_t count;
    struct entry *entries[REMOVALS_PER_RECORD];
};

void removals_add(struct core *core, struct removals *removals, struct entry *entry);
void removals_flush(struct core *core, struct removals *removals);
void entry_delete(struct core *core, struct entry *entry);
void entry_move(struct core *core, struct entry *entry, struct queue *queue, uint64_t expires_ms,
                const Record__Note *note);
/* Both make it wait again; the second may dead-letter it instead. */
void entry_count_delivery(struct core *core, struct entry *entry, bool is_blamed);
void entry_requeue(struct core *core, struct entry *entry, bool is_blamed);

/* queue.c */
/* NULL if the record does not fit the state. */
struct queue *queue_add(struct core *core, const Record__Queue *record);
/* The record borrows from the arguments. */
Record__Queue queue_encode(const struct queue *queue, Record__Subscription *subscription,
                           Record__Settings *settings);
struct queue *queue_find(struct core *core, uint64_t id);
/* `scope` is its vhost or, for a subscription, its client id. */
struct queue *queue_find_by_name(struct core *core, Record__Kind kind, const char *scope, const char *name);
/* Both are journalled. The first sets the record's id. */
struct queue *queue_create(struct core *core, Record__Queue *record);
void queue_delete(struct core *core, struct queue *queue);
void queue_mark_deleted(struct core *core, struct queue *queue);
/* May free it. */
void queue_drop_if_empty(struct core *core, struct queue *queue);
void queue_free(struct core *core, struct queue *queue);
void queue_free_dropped(struct queue *queue);
struct level *queue_level(struct queue *queue, uint8_t rank);
void queue_wake(struct core *core, struct queue *queue);

static inline bool queue_is_exclusive(const struct queue *queue)
{
    return queue->settings.is_exclusive;
}

/* Whether wildcards, the observer and lists of destinations know of it. */
static inline bool queue_is_listed(const struct queue *queue)
{
    return queue->vhost[0] == '\0' && !queue_is_exclusive(queue);
}

static inline uint64_t queue_body_bytes(const struct queue *queue, const struct envelope *envelope)
{
    return queue->settings.waiting.bytes != UNSET ? envelope->size - envelope->properties_size : 0;
}

/* declared.c */
/* The record borrows from the settings. */
Record__Settings settings_encode(const struct queue_settings *settings);
struct queue_settings *settings_decode(const Record__Settings *wire);
/* Accepts NULL. */
void settings_free(struct queue_settings *settings);
/* Sets the rank and the expiry that a message has in a queue. `settings` may be NULL. */
void settings_apply(const struct queue_settings *settings, struct envelope *envelope, uint64_t now_ms);
/* Whether its two levels take turns, so that urgent messages cannot starve the others. Accepts NULL. */
bool settings_share_turns(const struct queue_settings *settings);
/* Applies a record of a declared queue that exists. False if it does not fit the state. */
bool settings_apply_change(struct queue *queue, const Record__Settings *record);
/* For a queue that was declared in format 1. */
void queue_unfold_ranks_if_empty(struct core *core, struct queue *queue);
/* Whether the queue would be over its declared length with that much more. */
bool queue_would_overflow(const struct queue *queue, uint64_t more_messages, uint64_t more_bytes);
void queue_note_use(struct core *core, struct queue *queue);
/* Deletes the exclusive queues, whose owners were another master's. */
void queues_disown(struct core *core);

/* seal.c */
/* What a change takes until it is written, beside its row's text: its place in the set, and the row's blob.
 */
#define ROW_COST (sizeof(struct change) + 64)
/* Call each before a change to what the checkpoint has of it. They note it for the next one. */
void entry_touch(struct core *core, struct entry *entry);
void queue_touch(struct core *core, struct queue *queue);
void transaction_touch(struct transaction *transaction);
/* For one that leaves memory, or does not need to be written after all. */
void entry_untouch(struct core *core, struct entry *entry);
/* Packs the record as the row, which the next checkpoint gets unless it is restored from one. */
void definition_begin(struct core *core, struct definition *definition, struct key key, const void *record,
                      bool is_restored);
void definition_end(struct core *core, struct definition *definition);
void sealing_run(struct core *core);

/* accounts.c */
/* Each returns false if the record does not fit the state. */
bool account_add(struct core *core, const Record__User *record, bool is_restored);
bool account_apply_delete(struct core *core, uint64_t id);
void account_free(struct core *core, struct account *account);

/* rights.c */
/* For one plain name, or a pattern. */
int destination_check_part(struct core *core, const struct user *user, enum right right,
                           struct destination part, struct error *err);

/* exchange.c */
struct exchange *exchange_at(struct core *core, struct destination address);
/* Each returns false if the record does not fit the state. */
bool exchange_add(struct core *core, const Record__Exchange *record, bool is_restored);
bool binding_apply(struct core *core, uint64_t id, const Record__Binding *record, bool is_restored);
bool topology_apply_delete(struct core *core, uint64_t id);
/* Journals the deletion of a queue, exchange, binding or account, and of the exchanges that go with it. */
void topology_delete(struct core *core, uint64_t id);
void bindings_free_incoming(struct core *core, struct list *incoming);
void exchange_free(struct core *core, struct exchange *exchange);

/* destination.c */
/* Finds or creates a queue or topic by one plain name. A topic that is not listed gives NULL. */
int destination_open(struct core *core, struct destination destination, struct queue **queue,
                     struct error *err);
struct queue *destination_find(struct core *core, struct destination destination);
/* Finds or creates one that no limit may refuse. */
struct queue *queue_need(struct core *core, Record__Kind kind, const char *vhost, const char *name);
int core_check_queue_count(const struct core *core, struct error *err);
struct destination queue_destination(const struct queue *queue);
/* Call it when the declaration, the topics or the policies change. */
void queue_resolve_settings(const struct core *core, struct queue *queue);
/* Tells the observer, and the consumers whose patterns match. */
void destination_announce(struct core *core, struct queue *queue);
void destinations_report(struct core *core);

/* subscription.c */
/* False if the record is malformed. */
bool subscription_add(struct core *core, struct queue *queue, const Record__Subscription *record);
/* Applies a record of a queue that exists: only a durable subscription's topics can change. */
bool subscription_apply_topics(struct core *core, struct queue *queue, const Record__Queue *record);
void subscription_free(struct subscription *subscription);
/* Sets the consumer's. */
int subscription_open(struct consumer *consumer, const struct consumer_spec *spec, struct error *err);

/* send.c */
/* Sends an entry's message anew, to where the note says, whatever the policies' limits.
 * ERR_LIMIT: its queue cannot be created, or its keys take too many steps. ERR_UNFINISHED: the share is used
 * up, and the entry must stay as it is for another try. After 0, core->targets has the queues that took it.
 */
int send_again(struct core *core, const struct entry *entry, const Record__Note *note, uint64_t expires_ms);

/* schedule.c */
bool schedule_is_later(const struct schedule *schedule);
/* The record borrows from the send. */
int schedule_encode(const struct core *core, const struct send *send, const struct schedule *schedule,
                    Record__Schedule *record, struct error *err);
void schedule_run(struct core *core, struct entry *entry, const Record__Note *note);

/* death.c */
/* It leaves its queue, unless that is past the delivery limit and it is a dead letter already. */
bool entry_die(struct core *core, struct entry *entry, enum death death, const char *cause);
void death_finish(struct core *core, struct entry *entry, const Record__Note *note);
/* For a dead letter that its exchange has found no queue for: it goes to its policy's dead-letter queue. */
void death_keep_unrouted(struct core *core, struct entry *entry, const Record__Note *note);

/* drops.c. Only a serving core counts. `what` is the kind of thing that has the name. */
void drops_add(struct core *core, enum drop_reason reason, uint64_t count, const char *what,
               struct destination address);
void queue_count_drop(struct core *core, const struct queue *queue, enum drop_reason reason);

/* pardons.c */
/* Call it for each strike. */
void strike_note(struct core *core, const struct entry *entry);
void lost_clients_sweep(struct core *core);
void lost_clients_free(struct core *core);

static inline uint32_t entry_strikes(const struct entry *entry)
{
    return entry->strikes - entry->pardons;
}

/* expiry.c */
void expiries_add(struct expiries *expiries, struct entry *entry);
void expiries_remove(struct expiries *expiries, struct entry *entry);
void expiries_note_eviction(struct expiries *expiries, const struct entry *entry);
bool expiries_are_due(const struct expiries *expiries, uint64_t now_ms);
void expiries_run(struct core *core);
void expiries_ask_for_page(struct core *core);

static inline bool entry_is_expired(const struct core *core, const struct entry *entry)
{
    uint64_t expires_ms = entry->message.envelope.expires_ms;
    return expires_ms != 0 && expires_ms <= core->now_ms;
}

/* Whether it has expired on arrival, and the consumers have yet to have their one chance. */
static inline bool entry_awaits_offer(const struct core *core, const struct entry *entry)
{
    return entry->message.envelope.expires_ms == EXPIRES_UNLESS_TAKEN &&
           entry->sequence >= core->offered_before && entry->deliveries == 0;
}

/* maintenance.c */
/* Whether it must drop messages to get back to its declared length. */
bool queue_is_overlong(const struct queue *queue);
bool queue_needs_maintenance(const struct queue *queue);
void maintenance_run(struct core *core);
/* Has the errands that exist now done before any further send to a stream. */
void rerouting_put_first(struct core *core);

/* Whether the core may go on with work of its own in this dispatch. */
static inline bool core_may_work(const struct core *core)
{
    return core_has_share_left(core) && core->records.size < core->paging.cache_bytes / 64;
}

/* consumer.c */
struct consumer *consumer_find(struct core *core, uint64_t id);
void consumer_hold(struct consumer *consumer, struct entry *entry, bool is_seen);
void consumer_mark_seen(struct consumer *consumer, struct entry *entry);
void consumer_release(struct consumer *consumer, struct entry *entry);
bool consumer_has_room(const struct consumer *consumer);

/* attachment.c */
/* Does nothing if the consumer has one on that queue. */
void attachment_open(struct consumer *consumer, struct queue *queue, bool is_by_pattern);
void attachment_close(struct attachment *attachment);
/* Puts it behind the takers of its priority. */
void attachment_line_up(struct attachment *attachment);
/* The same, but before those that have had a turn since its last. */
void attachment_line_up_by_wait(struct attachment *attachment);
/* Whether it counts as a consumer of its queue. */
bool attachment_is_consuming(const struct attachment *attachment);
void attachment_start_scanning(struct attachment *attachment);
struct attachment *attachment_find(const struct consumer *consumer, const struct queue *queue);

/* Whether another attachment is its queue's exclusive one. */
bool attachment_stands_by(const struct attachment *attachment);

/* browse.c: the entries that consumers hold, which a browser is shown among those that wait. */
void browser_begin(struct attachment *attachment);
void browsers_note_held(const struct entry *entry);
/* The first from `from` on that a consumer still holds, or NULL. */
struct entry *bookmark_first_held(struct core *core, struct bookmark *bookmark, uint64_t from);

/* look.c */
static inline struct bookmark *attachment_bookmark(const struct attachment *attachment,
                                                   const struct level *level)
{
    return level->rank < attachment->bookmark_count ? attachment->bookmarks[level->rank] : NULL;
}

struct bookmark *attachment_need_bookmark(struct attachment *attachment, const struct level *level);
void bookmarks_free(struct attachment *attachment);

enum scan {
    SCAN_NOTHING,
    SCAN_ENTRY,
    SCAN_LATER, /* after a page, or with a new share of work */
};

/* The level's first waiting entry. It asks for a page if it must. */
enum scan level_first(struct core *core, struct level *level, struct need *need, struct entry **entry);
/* Whether the entry has its payload; if not, asks for those of the waiting entries from it up to `to`. */
bool entry_is_at_hand(struct core *core, struct entry *entry, uint64_t to, struct need *need);
/* The next entry to deliver through the attachment, with its payload. */
enum scan attachment_next(struct attachment *attachment, struct entry **entry);
void attachment_pass(struct attachment *attachment, struct entry *entry);
/* Makes the attachments that have passed these entries look again. */
void level_revisit(struct level *level, struct span span);

/* group.c */
/* False if another attachment has the entry's group. */
bool message_group_admits(struct attachment *attachment, const struct entry *entry);
/* For an entry whose group has no attachment yet: one with room and fewer groups than this one, or NULL. */
struct attachment *message_group_find_idler(const struct attachment *attachment, const struct entry *entry);
/* Returns whether the group is new to the attachment. `is_in_order`: nothing before the entry waits in its
 * level. */
bool message_group_note_delivery(struct attachment *attachment, const struct entry *entry, bool is_in_order);
void message_groups_release(struct attachment *attachment);

/* reclaim.c */
void take_back_ask_for_page(struct core *core);
void take_back_cancel(struct consumer *consumer);

/* producer.c */
struct producer *producer_new(struct core *core, uint64_t id, enum pool_kind pool, struct bytes name);
struct producer *pool_find(const struct pool *pool, struct bytes name);
/* Both are journalled. */
struct producer *pool_add(struct core *core, enum pool_kind pool, struct bytes name);
void producer_forget(struct core *core, const struct producer *producer);
struct producer *producer_by_id(struct core *core, uint64_t id);
void producer_note(struct core *core, struct producer *producer, uint64_t sequence);
void producer_touch(struct core *core, struct producer *producer);
void producer_free(struct core *core, struct producer *producer);

/* token.c */
struct token token_of_xid(struct bytes xid);
struct token token_of_send(const struct send *send);
struct producer *token_find(struct core *core, struct token token);
struct producer *token_need(struct core *core, struct token token);

/* transaction.c */
/* Finds the transaction, or begins it. */
struct transaction *transaction_by_id(struct core *core, uint64_t id);
void transaction_add_step(struct transaction *transaction, struct step step);
int transaction_check_room(const struct transaction *transaction, size_t steps, struct error *err);
int transaction_acknowledge(struct transaction *transaction, struct entry *entry, struct error *err);
/* The record borrows from the step and `envelope`. */
Record__Stage step_encode(uint64_t transaction, const struct step *step, Record__Envelope *envelope);
/* The step for one of the record's queues, without its message. */
struct step step_decode(const Record__Stage *record, size_t index);
/* Carries out the steps and frees the transaction. False if one of them is impossible. */
bool transaction_carry_out(struct transaction *transaction, uint64_t first_sequence, uint64_t now_ms);
void transaction_discard(struct transaction *transaction);
/* Rolls it back as a failure does, and returns `rc`. */
int transaction_fail(struct transaction *transaction, int rc);

/* branch.c */
/* False if the record does not fit the state. */
bool branch_add(struct transaction *transaction, const Record__Prepare *record);
void branch_ask_for_page(struct core *core);

/* paging.c */
void need_page(struct core *core, struct need *need, struct level *level, struct span span,
               bool is_for_payloads);
size_t paging_rows(const struct core *core);
/* Makes the entry of a row wait in memory, unless memory has it. `queue` is 0 for a row of the expiry index.
 */
int paging_take_entry(struct core *core, uint64_t queue, const struct change *row, struct error *err);

/* payloads.c */
/* Both give a borrowed blob. The second gives its own, unless the payload is in memory already. */
struct blob *payload_find(const struct core *core, struct payload_name name);
struct blob *payload_share(struct core *core, struct payload_name name, struct blob *blob);
struct blob *message_share_payload(struct core *core, const struct envelope *envelope, struct blob *payload);
/* Whether it has its payload, or could be given the one that is in memory. */
bool message_find_payload(struct core *core, struct message *message);
/* Forgets those that nobody else refers to. */
void payloads_sweep(struct core *core);
void payloads_release(struct core *core);
/* 0 if the payload may go out, or else the room that it wants. `owner` is NULL if it is not in memory. */
size_t output_lack(struct core *core, const struct envelope *envelope, const struct blob *owner,
                   struct bytes payload);
bool output_has_room(struct core *core, size_t wanted);
/* Call it before joining the stalled queues or readers. */
void output_await(struct core *core, size_t wanted);
/* If not, its queue is woken when the output has room. */
bool entry_may_leave(struct core *core, struct entry *entry);

/* evict.c */
void eviction_begin(struct core *core);
bool eviction_is_under_way(const struct core *core);
void eviction_run(struct core *core);

/* references.c */
void references_seal(struct core *core, struct changeset *set);
struct blob *references_encode(size_t count);
void references_ask_for_page(struct core *core);

/* seek.c */

/* The first node from `sequence` on among those that wait in memory, or the list's head. `hint` names an
 * entry that may be near it. */
struct list *level_seek(struct core *core, struct level *level, uint64_t hint, uint64_t sequence);
void level_drop_signposts(struct level *level);
