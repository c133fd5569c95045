/* Queues and their entries, for the parts above them. */
#pragma once

#include "broker/core/checkpoint/internal.h"
#include "broker/core/queue/queue.h"
#include "broker/core/queue/span.h"
#include "broker/model/patterns.h"
#include "common/id_table.h"

enum entry_state {
    ENTRY_WAITING,
    ENTRY_HELD,    /* by a consumer */
    ENTRY_LOCKED,  /* acknowledged in a transaction */
    ENTRY_REMOVED, /* but the checkpoint may still have its row, which paging must not bring back */
};

/* A message's place in a queue. */
struct entry {
    struct id_node by_sequence;
    struct list node; /* by state: in its level, its consumer, or among the buried */
    struct list dirty;
    struct level *level;
    struct consumer *consumer;
    struct message message;
    uint64_t sequence;
    uint64_t written_by; /* the newest checkpoint that has its row, or 0 */
    uint64_t print;      /* for the key of the selector that has last looked at it, or 0 */
    uint32_t deliveries;
    uint32_t strikes;
    uint32_t expiry_place; /* in the heap, from 1; 0 if it is not there */
    uint8_t state;
    uint8_t pardons; /* strikes that are taken back, which the next record of its counts will show */
    uint8_t hand_backs;
    bool is_seen : 1;
    bool is_counted : 1; /* a rollback has counted this delivery */
    bool dirty_side : 1; /* see struct checkpoint */
};

/* The entries of one queue and rank.
 *
 *     ---- all in memory ----[cold.from ... some only in the checkpoint ... cold.to)---- all in memory ----
 */
struct level {
    struct queue *queue;
    uint8_t rank;
    struct list waiting;  /* by sequence */
    uint64_t hint;        /* the last one inserted out of turn */
    struct ids signposts; /* ascending; entries that waited when a search passed them */
    struct span cold;
    uint64_t cold_since_ms; /* about when the first of those was sent; 0 if that is not known */
    uint64_t mark;          /* nothing after it has been delivered */
    uint64_t suspect;       /* the mark when this epoch began */
    struct list mark_moved; /* linked while the mark is not yet in a record */
    struct spans revisits;  /* that have come back, of which the bookmarks have yet to hear */
};

/* A wish for a page of a level. */
struct need {
    struct list node;
    struct level *level;
    struct span span;
    bool is_for_payloads;
};

struct subscription {
    enum destination_kind kind; /* that goes with the queue's name */
    char *client_id;
    char *name;
    char *selector_text;
    struct selector *selector;
    bool no_local;
    uint64_t connection; /* that has last subscribed, under this master */
};

/* Anything that has a name or holds entries. A topic is one that holds none. */
struct queue {
    UT_hash_handle by_id;
    UT_hash_handle by_key;
    uint64_t id;
    Record__Kind kind;
    char *vhost;
    char *name;
    struct queue_settings *declared; /* NULL if its first use created it */
    struct queue_settings settings;  /* in force; the policies count only on a master */
    struct list incoming;            /* bindings */
    struct blob *key;                /* NULL if it cannot be found by name */
    struct subscription *subscription;
    struct patterns patterns; /* to the topics that feed it */
    uint64_t messages;
    uint64_t bytes;
    uint64_t body_bytes; /* kept only if its settings limit them */
    uint64_t taken;      /* held or locked */
    uint64_t taken_body_bytes;
    uint64_t arrived;
    uint64_t departed;
    size_t staged;      /* sends in transactions */
    size_t entry_count; /* in memory, in any state */
    bool is_written;
    bool dirty_side; /* see struct checkpoint */
    bool was_used;
    bool is_deleted;       /* it is being emptied */
    bool is_dropped;       /* it only waits for its entries to leave memory */
    struct level **levels; /* by rank; NULL for one that has not been used */
    size_t level_count;
    struct list resident; /* these five: its places in the lists of struct queues */
    struct list stalled;
    struct list dirty;
    struct list ready;
    struct list maintenance;

    /* Serving. */
    struct list attachments;
    struct list takers; /* attachments that may have room, by priority and then in turn */
    struct list heirs;  /* attachments that would be exclusive, by priority and then by age */
    struct attachment *exclusive;
    size_t scanner_count;
    size_t browser_count;
    uint64_t last_turn;     /* the dispatcher's turns at its latest delivery */
    unsigned urgent_streak; /* deliveries since the last one from its lowest level */
    size_t consumer_count;
    struct owner *owner;
    struct list owned;
    struct list in_temporaries;
    uint64_t purge_before; /* while it is being purged */
    bool trims_first;      /* a consumer has come while it was over its length */
    bool has_sole_consumer;
    struct need need; /* of its maintenance */
    bool is_claimed;
    uint64_t claimant; /* its user's mark */
    bool is_urgent;
    bool is_room_awaited; /* somebody has been told that it is full */
    uint64_t routing;     /* the last one that chose it */
    uint64_t idle_ms;
    uint64_t dropped;
};

struct moment {
    uint64_t ms;
    uint64_t sequence;
};

struct expiry {
    struct moment moment;
    struct entry *entry; /* NULL once it has left */
};

/* Waiting entries that expire. Those in memory are in a heap; the checkpoint has an index of the others.
 * Most leave in time, and only vacate their place. */
struct expiries {
    struct expiry *heap;
    size_t count;
    size_t vacant;
    size_t capacity;
    struct moment cold_from; /* nothing that is paged out expires earlier */
    bool wants_page;
    bool is_busy; /* all of the last page was due */
};

/* A round over the resident queues, in steps. */
struct eviction {
    struct list queues; /* that have yet to be gone through */
    size_t share;       /* of each that has consumers */
    uint64_t queue;     /* the one at hand, and where it goes on */
    size_t levels_left;
    uint64_t sequence;
    size_t share_left;
};

struct paging {
    size_t loaded_bytes; /* since the last eviction */
    struct list needs;
    struct list resident; /* queues with waiting entries in memory */
    struct ids sequences; /* of a page of payloads */
    /* The last page of a level. It is not evicted, so that each page is of use however small the cache. */
    uint64_t queue;
    uint8_t rank;
    struct span span;
};

#define REROUTING_NAME "TandemQ.Errands"

enum {
    REMOVALS_PER_RECORD = 512
};

/* Entries of one level, on their way into a record. Only `count` need be set, to zero. */
struct removals {
    struct level *level;
    size_t count;
    struct entry *entries[REMOVALS_PER_RECORD];
};

enum scan {
    SCAN_NOTHING,
    SCAN_ENTRY,
    SCAN_LATER, /* after a page, or with a new share of work */
};

/* What the dispatcher must hear of. */
struct queue_events {
    void (*on_create)(void *arg, struct queue *queue);
    void (*on_release)(struct entry *entry); /* its consumer no longer holds it */
    void (*on_warm)(struct level *level, struct span loaded);
    void (*on_cool)(struct level *level, struct span spared);
    void *arg;
};

struct queues {
    struct base *base;
    struct checkpoint *checkpoint;
    struct queue_events events;
    struct queue *by_id;
    struct queue *by_key;
    struct queue *last_found; /* by either, or NULL; the next message is likely to be for the same */
    size_t topic_count;
    struct list temporaries;    /* the queues and topics of those kinds */
    struct pattern_tree routes; /* to the queues that topics feed, and from exchanges' keys to bindings */
    struct id_table entries;
    struct expiries expiries;
    struct paging paging;
    struct eviction eviction;

    /* Changes that no checkpoint has yet, and those that the one being sealed still lacks. */
    struct list dirty_entries;
    struct list dirty_queues;
    struct list sealing_entries;
    struct list sealing_queues;
    struct list buried; /* removed entries whose rows the sealed checkpoint deletes */

    /* Serving. */
    struct list ready;       /* worth a look by the dispatcher */
    struct list maintenance; /* those that the core itself takes entries from */
    struct list stalled;     /* whose next message waits for room in the output */
    struct list moved_marks;
    size_t attachment_count;
    uint64_t offered_before; /* entries below this have had their turn with the consumers */
    bool has_new_room;
    struct buffer news;               /* for the observer */
    struct lost_client *lost_clients; /* oldest first */
    struct lost_client *losing;       /* whose strikes are being noted */
    size_t pardonable_count;
};

struct queues *queues_new(struct checkpoint *checkpoint);
void queues_free(struct queues *queues);

static inline struct entry *entry_at(struct list *node)
{
    return CONTAINER_OF(node, struct entry, node);
}

/* Whether wildcards, the observer and lists of destinations know of it. */
static inline bool queue_is_listed(const struct queue *queue)
{
    return queue->vhost[0] == '\0' && !queue->settings.is_exclusive;
}

/* Whether the name servers are told of it. */
static inline bool queue_is_in_catalog(const struct queue *queue)
{
    return queue->kind == RECORD__KIND__PLAIN_QUEUE && queue_is_listed(queue);
}

static inline uint64_t queue_body_bytes(const struct queue *queue, const struct envelope *envelope)
{
    return queue->settings.waiting.bytes != UNSET ? envelope->size - envelope->properties_size : 0;
}

static inline bool entry_is_in(const struct entry *entry, const struct queue *queue, uint32_t rank)
{
    return entry->level->queue == queue && entry->level->rank == rank && entry->state != ENTRY_REMOVED;
}

static inline uint32_t entry_strikes(const struct entry *entry)
{
    return entry->strikes - entry->pardons;
}

static inline bool entry_is_expired(const struct queues *queues, const struct entry *entry)
{
    uint64_t expires_ms = entry->message.envelope.expires_ms;
    return expires_ms != 0 && expires_ms <= queues->base->now_ms;
}

/* Whether it has expired on arrival, and the consumers have yet to have their one chance. */
static inline bool entry_awaits_offer(const struct queues *queues, const struct entry *entry)
{
    return entry->message.envelope.expires_ms == EXPIRES_UNLESS_TAKEN &&
           entry->sequence >= queues->offered_before && entry->deliveries == 0;
}

/* NULL if the record does not fit the state. */
struct queue *queue_add(struct queues *queues, const Record__Queue *record);
/* The record borrows from the arguments. */
Record__Queue queue_encode(const struct queue *queue, Record__Subscription *subscription,
                           Record__Settings *settings);
/* It is journalled, and sets the record's id. */
struct queue *queue_create(struct queues *queues, Record__Queue *record);
struct queue *queue_find(struct queues *queues, uint64_t id);
/* `scope` is its vhost or, for a subscription, its client id. */
struct queue *queue_find_by_name(struct queues *queues, Record__Kind kind, const char *scope,
                                 const char *name);
void queue_mark_deleted(struct queues *queues, struct queue *queue);
/* May free it. */
void queue_drop_if_empty(struct queues *queues, struct queue *queue);
void queue_free_dropped(struct queue *queue);
struct level *queue_level(struct queue *queue, uint8_t rank);
void queue_wake(struct queues *queues, struct queue *queue);
void queue_count_drop(struct queues *queues, const struct queue *queue, enum drop_reason reason);

struct queue *destination_find(struct queues *queues, struct destination destination);
/* Finds or creates a queue or topic by one plain name. A topic that is not listed gives NULL. */
int destination_open(struct queues *queues, struct destination destination, struct queue **queue,
                     struct error *err);
/* ERR_NOT_FOUND, or ERR_INVALID for a bad name. */
int destination_report_missing(struct destination destination, struct error *err);
/* For one plain name, or a pattern. */
int destination_check_part(struct queues *queues, const struct user *user, enum right right,
                           struct destination part, struct error *err);
/* Finds or creates one that no limit may refuse. */
struct queue *queue_need(struct queues *queues, Record__Kind kind, const char *vhost, const char *name);
int queues_check_count(const struct queues *queues, struct error *err);
struct destination queue_destination(const struct queue *queue);
/* Call it when the declaration, the topics or the policies change. */
void queue_resolve_settings(const struct queues *queues, struct queue *queue);
/* Tells the observer, and the consumers whose patterns match. */
void destination_announce(struct queues *queues, struct queue *queue);
void destinations_report(struct queues *queues);

/* The record borrows from the settings. */
Record__Settings settings_encode(const struct queue_settings *settings);
struct queue_settings *settings_decode(const Record__Settings *wire);
/* Sets the rank and the expiry that a message has in a queue. `settings` may be NULL. */
void settings_apply(const struct queue_settings *settings, struct envelope *envelope, uint64_t now_ms);
/* Whether its two levels take turns, so that urgent messages cannot starve the others. Accepts NULL. */
bool settings_share_turns(const struct queue_settings *settings);
/* For a queue that was declared in format 1. */
void queue_unfold_ranks_if_empty(struct queues *queues, struct queue *queue);

/* False if the record is malformed. */
bool subscription_add(struct queues *queues, struct queue *queue, const Record__Subscription *record);
/* Applies a record of a queue that exists: only a durable subscription's topics can change. */
bool subscription_apply_topics(struct queues *queues, struct queue *queue, const Record__Queue *record);

struct entry *entry_find(struct queues *queues, uint64_t sequence);
/* It borrows from the entry, its queue and the arena. */
void entry_describe(struct delivery *delivery, const struct entry *entry, struct arena *arena);
/* Takes a reference to the message, which expires at `latest_ms` at the latest. The queue's time to live
 * counts from `now_ms`. Either may be 0. */
void queue_enqueue(struct queues *queues, struct queue *queue, uint64_t sequence,
                   const struct message *message, uint64_t latest_ms, uint64_t now_ms);
/* Finds the entry, or brings back a paged-out one, as neither waiting nor held. NULL if it cannot exist. */
struct entry *queue_recall(struct queues *queues, struct queue *queue, uint64_t sequence,
                           const struct message *message);
/* The same for the entry that a record or a row names, with what that knows of it. */
struct entry *entry_recall(struct queues *queues, uint64_t queue, uint64_t sequence,
                           const Record__Envelope *wire);
/* Both end the entry; the second gives its message. The caller then calls queue_drop_if_empty. */
void entry_remove(struct queues *queues, struct entry *entry);
struct message entry_take_message(struct queues *queues, struct entry *entry);
void entry_set_state(struct entry *entry, enum entry_state state);
void entry_detach(struct queues *queues, struct entry *entry);
void entry_make_waiting(struct queues *queues, struct entry *entry);
void entry_free(struct queues *queues, struct entry *entry);
/* The memory that it takes beside its payload. */
size_t entry_cost(const struct entry *entry);

/* These make records, and so are for the master. */
void removals_add(struct queues *queues, struct removals *removals, struct entry *entry);
void removals_flush(struct queues *queues, struct removals *removals);
void entry_delete(struct queues *queues, struct entry *entry);
void entry_move(struct queues *queues, struct entry *entry, struct queue *queue, uint64_t expires_ms,
                const Record__Note *note);
/* Both make it wait again; the second may dead-letter it instead. */
void entry_count_delivery(struct queues *queues, struct entry *entry, bool is_blamed);
void entry_requeue(struct queues *queues, struct entry *entry, bool is_blamed);

/* It leaves its queue, unless that is past the delivery limit and it is a dead letter already. */
bool entry_die(struct queues *queues, struct entry *entry, enum death death, const char *cause);
/* Moves a dead letter to that queue. An empty name drops it. */
void death_settle(struct queues *queues, struct entry *entry, const Record__Note *note,
                  struct destination address);
/* For a dead letter that its exchange has found no queue for: it goes to its policy's dead-letter queue. */
void death_keep_unrouted(struct queues *queues, struct entry *entry, const Record__Note *note);

/* Call it for each strike. */
void strike_note(struct queues *queues, const struct entry *entry);
/* Those that were lost at least that long ago. */
void lost_clients_forget(struct queues *queues, uint64_t age_ms);

void expiries_add(struct expiries *expiries, struct entry *entry);
void expiries_remove(struct expiries *expiries, struct entry *entry);
void expiries_note_eviction(struct expiries *expiries, const struct entry *entry);
bool expiries_are_due(const struct expiries *expiries, uint64_t now_ms);
void expiries_run(struct queues *queues);
void expiries_ask_for_page(struct queues *queues);

/* Whether the queue would be over its declared length with that much more. */
bool queue_would_overflow(const struct queue *queue, uint64_t more_messages, uint64_t more_bytes);
/* Whether it must drop messages to get back to its declared length. */
bool queue_is_overlong(const struct queue *queue);
/* Whether it has reached a limit that holds or refuses senders. */
bool queue_is_full(const struct queue *queue);
/* For one whose room is awaited, when it has lost a message or is deleted. */
void queue_note_room(struct queues *queues, struct queue *queue);
/* How far its consumers are behind, up to LAG_MAX. It is 0 again once the backlog is bound for the
 * checkpoint. */
unsigned queue_lag(const struct queues *queues, const struct queue *queue);
bool queue_needs_maintenance(const struct queue *queue);
/* The oldest entry before `end`, of the lowest rank that has one. */
enum scan queue_find_oldest(struct queues *queues, struct queue *queue, uint64_t end, struct entry **entry);
/* Drops what is over its limits, for as long as the share of work lasts. May free it. */
void queue_trim(struct queues *queues, struct queue *queue);

/* The level's first waiting entry. It asks for a page if it must. */
enum scan level_first(struct queues *queues, struct level *level, struct need *need, struct entry **entry);
/* The first node from `sequence` on among those that wait in memory, or the list's head. `hint` names an
 * entry that may be near it. */
struct list *level_seek(struct queues *queues, struct level *level, uint64_t hint, uint64_t sequence);
/* Makes the attachments that have passed these entries look again. */
void level_revisit(struct level *level, struct span span);

/* Whether the entry has its payload; if not, asks for those of the waiting entries from it up to `to`. */
bool entry_is_at_hand(struct queues *queues, struct entry *entry, uint64_t to, struct need *need);
/* If not, its queue is woken when the output has room. */
bool entry_may_leave(struct queues *queues, struct entry *entry);
void need_page(struct queues *queues, struct need *need, struct level *level, struct span span,
               bool is_for_payloads);
/* Makes the entry of a row wait in memory, unless memory has it. `queue` is 0 for the expiry index. */
int paging_take_entry(struct queues *queues, uint64_t queue, const struct change *row, struct error *err);
void queues_ask_for_page(struct queues *queues);

void eviction_begin(struct queues *queues);
bool eviction_is_under_way(const struct queues *queues);
void eviction_run(struct queues *queues);

/* Call each before a change to what the checkpoint has of it. They note it for the next one. */
void entry_touch(struct queues *queues, struct entry *entry);
void queue_touch(struct queues *queues, struct queue *queue);
/* For one that leaves memory, or does not need to be written after all. */
void entry_untouch(struct queues *queues, struct entry *entry);
void queues_begin_seal(struct queues *queues);
/* Seals one entry or queue. False if none is left. */
bool queues_seal_next(struct queues *queues);
/* False if the row does not fit those before it. */
bool queue_restore(struct queues *queues, uint64_t id, const Record__QueueState *state);

/* Each returns false if the record does not fit the state. */
bool queues_apply_queue(struct queues *queues, const Record__Queue *record);
bool queues_apply_use(struct queues *queues, const Record__Use *record);
bool queues_apply_enqueue(struct queues *queues, const Record__Enqueue *record, struct bytes body);
bool queues_apply_remove(struct queues *queues, const Record__Remove *record);
bool queues_apply_move(struct queues *queues, const Record__Move *record);
bool queues_apply_return(struct queues *queues, const Record__Return *record);
bool queues_apply_mark(struct queues *queues, const Record__Mark *record);
