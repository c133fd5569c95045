/* The core's data. */
#pragma once

#include "broker/core/catalog.h"
#include "broker/core/drive.h"
#include "broker/core/drops.h"
#include "broker/core/header_index.h"
#include "broker/core/patterns.h"
#include "broker/core/span.h"
#include "broker/core/topology.h"
#include "common/table.h"
#include "proto/data_format.h"
#include "proto/journal.pb-c.h"

/* Checkpoints are numbered from 1 in each run; what was restored or paged in counts as written by the first.
 */
#define RESTORED 1

enum {
    RANKS = 256,         /* a queue's levels; higher ones are delivered first */
    FORMAT_1_RANKS = 16, /* into which that format folds the priorities of a queue that has more */
};

struct ids {
    uint64_t *at;
    size_t count;
    size_t capacity;
};

/* The holders of a payload that several have and no checkpoint has. One checkpoint writes them all. */
struct share {
    size_t holders;
    bool is_written;
};

/* One reference to a message. */
struct message {
    struct envelope envelope;
    struct blob *payload; /* NULL while it is only in the checkpoint */
    struct blob *note;    /* an encoded Note, or NULL */
    struct share *share;
    uint64_t written_by; /* the checkpoint that has the payload, or 0 */
};

enum entry_state {
    ENTRY_WAITING,
    ENTRY_HELD,    /* by a consumer */
    ENTRY_LOCKED,  /* acknowledged in a transaction */
    ENTRY_REMOVED, /* but the checkpoint may still have its row, which paging must not bring back */
};

/* A message's place in a queue. */
struct entry {
    UT_hash_handle by_sequence;
    struct list node; /* by state: in its level, its consumer, or among the buried */
    struct list dirty;
    struct level *level;
    struct consumer *consumer;
    struct message message;
    uint64_t sequence;
    uint64_t written_by; /* the newest checkpoint that has its row, or 0 */
    uint32_t deliveries;
    uint32_t strikes;
    uint32_t expiry_place; /* in the heap, from 1; 0 if it is not there */
    uint8_t state;
    uint8_t pardons; /* strikes that are taken back, which the next record of its counts will show */
    uint8_t hand_backs;
    bool is_seen : 1;
    bool is_counted : 1; /* a rollback has counted this delivery */
    bool dirty_side : 1; /* see struct sealing */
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
    bool dirty_side; /* see struct sealing */
    bool was_used;
    bool is_deleted;       /* it is being emptied */
    bool is_dropped;       /* it only waits for its entries to leave memory */
    struct level **levels; /* by rank; NULL for one that has not been used */
    size_t level_count;
    struct list resident; /* these five: its places in the core's lists */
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
    uint64_t last_turn;     /* core->turns at its latest delivery */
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

/* A checkpoint row that never changes. */
struct definition {
    struct list dirty;
    struct blob *row;
    struct key key;
    bool is_written;
};

struct account {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    uint64_t id;
    struct user *user;
    struct definition definition;
};

struct exchange {
    UT_hash_handle by_id;
    UT_hash_handle by_key;
    uint64_t id;
    struct destination address;
    struct exchange_settings settings;
    struct definition definition;
    struct list bindings;
    struct header_index header_index;
    struct list incoming;
    uint64_t routing; /* the last one that reached it */
    struct exchange *next_pending;
    char key[];
};

struct binding {
    UT_hash_handle by_id;
    UT_hash_handle by_row;
    uint64_t id;
    struct exchange *source;
    struct queue *queue; /* one of these two */
    struct exchange *next;
    struct list in_source;
    struct list in_target;
    struct patterns patterns;
    Record__Binding *conditions; /* these two: only from an EXCHANGE_HEADERS */
    struct header_places places;
    struct definition definition;
};

/* How far an attachment that passes over entries has come in one level. */
struct bookmark {
    struct spans spans; /* yet to be looked at */
    struct span warm;   /* all in memory, although the level is cold there */
    uint64_t hint;      /* an entry that was waiting nearby */
    struct ids held;    /* of a browser: entries that consumers have taken, ascending */
    size_t held_passed;
};

/* A consumer's hold on one queue. */
struct attachment {
    struct consumer *consumer;
    struct queue *queue;
    struct list in_consumer;
    struct list in_queue;
    struct list in_heirs;
    struct list turn; /* among the takers, or parked, or neither while another is exclusive */
    struct list groups;
    size_t group_count;
    uint64_t last_turn; /* as a queue's */
    uint64_t since;     /* core->next_id when it was opened */
    struct need need;
    const struct selector *selector;
    bool is_by_pattern;
    bool is_scanning;
    struct bookmark **bookmarks; /* by rank, as a queue's levels */
    size_t bookmark_count;
};

struct consumer {
    UT_hash_handle by_id;
    uint64_t id;
    struct core *core;
    struct list attachments;
    struct list parked;         /* attachments that found it without room */
    struct patterns patterns;   /* its patterns of queues */
    struct queue *subscription; /* or NULL */
    bool has_new_subscription;
    struct selector *selector;
    char *label;
    const struct user *user;
    const struct consumer_ops *ops;
    void (*on_cancel)(void *arg);
    void *arg;
    int priority;
    bool is_exclusive;
    bool is_sole;
    bool is_passing;
    bool is_paused;
    uint64_t browse_end; /* 0 unless it is a browser */
    uint64_t move_end;   /* 0 unless it moves entries for an operator: those before this */

    struct prefetch prefetch;
    struct list held; /* in the order of delivery */
    uint32_t window_count;
    uint64_t window_bytes;
    struct list asking; /* linked while it wants on_dry */
    struct taking_back *taking;
};

struct step {
    uint64_t queue; /* 0: a send that no queue wanted */
    struct message message;
    uint64_t acknowledged; /* the entry's sequence; 0 for a send */
    uint32_t deliveries;
    uint32_t strikes;
    uint64_t consumer; /* on the master only */
    uint64_t producer;
    uint64_t producer_sequence;
    uint64_t ttl_ms; /* as in Stage */
};

struct transaction {
    UT_hash_handle by_id;
    UT_hash_handle by_xid;
    struct core *core;
    uint64_t id;
    struct step *steps;
    size_t step_count;
    size_t step_capacity;
    size_t written_steps; /* that a checkpoint has */
    struct blob *xid;     /* once it is prepared */
    uint64_t owner;       /* likewise: its user's mark */
    bool is_xid_written;
    bool dirty_side; /* see struct sealing */
    struct list dirty;
    int doom;
    char *doom_text;
    enum rollback on_failure;
};

struct range {
    uint64_t first;
    uint64_t last;
};

enum pool_kind {
    POOL_PRODUCERS,
    POOL_TOKENS,
    POOL_WATERMARKS,
    POOLS,
};

struct pool {
    struct producer *by_name;
    struct list by_use;
};

struct token {
    uint8_t digest[16];
};

struct producer {
    UT_hash_handle by_id;
    UT_hash_handle by_name;
    struct list by_use;
    struct list dirty;
    uint64_t id;
    uint64_t last_used; /* core->next_id at the time */
    struct range *ranges;
    size_t range_count;
    size_t range_capacity;
    size_t openings;
    bool is_written;
    enum pool_kind pool;
    struct blob *name;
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

/* A checkpoint is sealed in steps, while the state goes on changing. So what is still to be sealed is sealed
 * before it changes. It is known by a `dirty_side` other than the one that changes get now. */
struct sealing {
    struct changeset *set; /* NULL once all is in it */
    bool side;
    struct list entries;
    struct list queues;
    struct list transactions;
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
    size_t cache_bytes;
    size_t loaded_bytes; /* since the last eviction */
    struct list needs;
    struct list takers_back;
    struct list resident; /* queues with waiting entries in memory */

    struct page page;
    int (*take)(struct core *core, struct error *err); /* NULL unless the page is out */
    struct ids sequences;                              /* of a page of payloads */
    uint64_t consumer;                                 /* that reclaims */
    bool written_during_page;
    size_t turn; /* of those who ask for pages */
    /* The last page of a level. It is not evicted, so that each page is of use however small the cache. */
    uint64_t queue;
    uint8_t rank;
    struct span span;
};

/* A queue's message by its id, or a stream's by its offset. */
struct payload_name {
    uint64_t stream;
    uint64_t partition;
    uint64_t number;
};

struct payloads {
    struct known_payload *known;
    size_t bytes;
    size_t bytes_after_sweep;
    const size_t *output_bytes; /* NULL: no limit */
    size_t output_limit;
    size_t reserve_end;         /* in output bytes, once they have reached the limit; else 0 */
    size_t least_wanted;        /* of the reserve, by those that wait */
    struct list stalled_queues; /* whose next message waits for room there */
    struct list stalled_readers;
};

/* The search for the oldest message of a partition that stays. */
struct trimmer {
    struct reader *reader;
    Record__Trim record;
    bool has_record;
};

struct streams {
    struct stream *by_id;
    struct stream *by_name;
    struct stream *by_number;
    struct consumer_group *groups;
    size_t partition_count;
    size_t offset_count;
    size_t filter_bytes;
    struct list dirty;
    struct list dirty_groups;
    struct list resident; /* partitions with rows in memory */

    /* Serving. */
    size_t reader_count;
    size_t member_count;
    size_t pending_count;
    struct list ready;    /* readers */
    struct list cold;     /* readers that want a page */
    struct reader *paged; /* the one that the page is out for */
    struct list unbalanced;
    struct list due; /* partitions to trim */
    uint64_t
        committed_before; /* errands below this may be committed messages that lack their offsets; or 0 */
    struct trimmer trimmer;
};

/* The wish for the payload of a prepared branch. */
struct fetch {
    void (*done)(void *arg, const struct blob *payload); /* NULL: there is none */
    void *arg;
    uint64_t transaction;
    bool is_out;
};

struct drop_tally {
    uint64_t total;
    uint64_t next_report_ms; /* on the clock of core->serving_ms */
    struct drop_report unreported;
};

struct core {
    uint64_t next_id; /* one series for messages, entries, queues, producers and transactions */
    uint64_t epoch;
    enum data_format data_format;
    struct queue *queues;
    struct queue *queues_by_key;
    size_t topic_count;
    size_t selector_bytes;
    struct list temporaries;       /* the queues and topics of those kinds */
    struct pattern_tree routes;    /* to the queues that topics feed, and from exchanges' keys to bindings */
    uint64_t unfinished_rerouting; /* the sequence of one whose routing has given way, or 0 */
    struct verdicts rerouting_verdicts;
    struct exchange *exchanges;
    struct exchange *exchanges_by_key;
    struct exchange *topic_exchange;
    struct binding *bindings;
    struct binding *bindings_by_row;
    struct account *accounts;
    struct account *accounts_by_name;
    struct entry *entries;
    struct expiries expiries;
    struct transaction *transactions;
    struct transaction *branches;
    struct producer *producers;
    struct pool pools[POOLS];
    struct core_totals totals;
    size_t staged_steps;
    struct paging paging;
    struct eviction eviction;
    struct payloads payloads;
    struct streams streams;
    bool is_draining;
    uint64_t work;
    uint64_t work_end; /* of the share at hand */

    /* Serving. */
    struct core_env env;
    const char *refusal;
    const char *jms_id_prefix; /* or NULL */
    uint64_t position;         /* of the last batch taken */
    struct buffer records;
    bool records_are_awaited;
    struct list moved_marks;
    struct list ready; /* queues worth a look by dispatch */
    bool must_sort_ready;
    uint64_t turns;          /* deliveries so far */
    struct list maintenance; /* queues that the core itself takes entries from */
    struct list asking;
    uint64_t now_ms; /* of this dispatch */
    struct consumer *consumers;
    uint64_t last_consumer_id;
    struct pattern_tree watchers; /* consumers with patterns of queues */
    size_t attachment_count;
    size_t held_count;
    struct message_group *groups;
    struct list groups_by_use;
    struct client_id *client_ids;
    uint64_t routing;
    struct ids targets;
    const struct core_observer *observer;
    const struct catalog_watcher *catalog_watcher;
    struct fetch fetch;
    struct buffer events;
    struct ids spent_exchanges; /* that have lost their last binding, and go with it */
    uint64_t serving_ms;
    uint64_t since_sweep_ms;
    struct laggard laggards[LAGGARDS_MAX];
    size_t laggard_count;
    uint64_t offered_before; /* entries below this have had their turn with the consumers */
    uint64_t offered_next;   /* what that becomes if the dispatch stays busy */
    unsigned busy_rounds;
    struct drop_tally drops[DROP_REASONS];
    struct lost_client *lost_clients; /* oldest first */
    struct lost_client *losing;       /* whose strikes are being noted */
    size_t pardonable_count;

    /* Changes that no checkpoint has yet. */
    struct list dirty_entries;
    struct list dirty_queues;
    struct list dirty_producers;
    struct list dirty_transactions;
    struct list dirty_definitions;
    struct changeset deletions;
    struct ids releases; /* one message id for each reference to a shared payload that has gone */
    size_t dirty_bytes;
    uint64_t sealed;    /* the newest checkpoint's number */
    uint64_t written;   /* the newest that paging may rely on */
    struct list buried; /* removed entries whose rows the sealed checkpoint deletes */
    struct sealing sealing;
    struct changeset *sealed_set;
    struct ids sealed_releases; /* ascending; those that are not yet in the set */
};
