/* Consumers and their attachments, for the parts above them. */
#pragma once

#include "broker/core/dispatch/dispatch.h"
#include "broker/core/exchange/internal.h"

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
    uint64_t since;     /* the next id when it was opened */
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
    struct dispatcher *dispatcher;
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

struct dispatcher {
    struct base *base;
    struct checkpoint *checkpoint;
    struct queues *queues;
    struct exchanges *exchanges;
    struct consumer *consumers;
    uint64_t last_consumer_id;
    struct pattern_tree watchers; /* consumers with patterns of queues */
    size_t held_count;
    struct message_group *groups;
    struct list groups_by_use;
    struct list asking;      /* consumers that want on_dry */
    struct list takers_back; /* that want a page */
    uint64_t paged_consumer; /* the one that the page is out for */
    uint64_t turns;          /* deliveries so far */
    bool must_sort_ready;
    uint64_t offered_next; /* what the queues' `offered_before` becomes if it stays busy */
    unsigned busy_rounds;
};

struct dispatcher *dispatcher_new(struct exchanges *exchanges);
void dispatcher_free(struct dispatcher *dispatcher);
/* Each works for as long as the share lasts. */
void dispatcher_answer_askers(struct dispatcher *dispatcher);
void dispatcher_serve(struct dispatcher *dispatcher);

static inline struct bookmark *attachment_bookmark(const struct attachment *attachment,
                                                   const struct level *level)
{
    return level->rank < attachment->bookmark_count ? attachment->bookmarks[level->rank] : NULL;
}

void queue_delete(struct dispatcher *dispatcher, struct queue *queue);
/* Deletes the exclusive queues, whose owners were another master's. */
void queues_disown(struct dispatcher *dispatcher);

/* Sets the consumer's. */
int subscription_open(struct consumer *consumer, const struct consumer_spec *spec, struct error *err);

struct consumer *consumer_find(struct dispatcher *dispatcher, uint64_t id);
/* NULL unless it holds that entry. */
struct entry *consumer_find_held(const struct consumer *consumer, uint64_t sequence);
void consumer_hold(struct consumer *consumer, struct entry *entry, bool is_seen);
void consumer_mark_seen(struct consumer *consumer, struct entry *entry);
void consumer_release(struct entry *entry);
bool consumer_has_room(const struct consumer *consumer);

/* Does nothing if the consumer has one on that queue. */
void attachment_open(struct consumer *consumer, struct queue *queue, bool is_by_pattern);
/* For a new queue. */
void attachments_open_by_pattern(void *arg, struct queue *queue);
void attachment_close(struct attachment *attachment);
/* Puts it behind the takers of its priority. */
void attachment_line_up(struct attachment *attachment);
/* The same, but before those that have had a turn since `last_turn`. */
void attachment_line_up_at(struct attachment *attachment, uint64_t last_turn);
/* Whether it counts as a consumer of its queue. */
bool attachment_is_consuming(const struct attachment *attachment);
void attachment_start_scanning(struct attachment *attachment);
struct attachment *attachment_find(const struct consumer *consumer, const struct queue *queue);
/* Whether another attachment is its queue's exclusive one. */
bool attachment_stands_by(const struct attachment *attachment);

/* The entries that consumers hold, which a browser is shown among those that wait. */
void browser_begin(struct attachment *attachment);
void browsers_note_held(struct queues *queues, const struct entry *entry);
/* The first from `from` on that a consumer still holds, or NULL. */
struct entry *bookmark_first_held(struct queues *queues, struct bookmark *bookmark, uint64_t from);

struct bookmark *attachment_need_bookmark(struct attachment *attachment, const struct level *level);
void bookmarks_free(struct attachment *attachment);
/* Entries have left memory, or come into it. */
void bookmarks_cool(struct level *level, struct span spared);
void bookmarks_warm(struct level *level, struct span loaded);
/* The next entry to deliver through the attachment, with its payload. */
enum scan attachment_next(struct attachment *attachment, struct entry **entry);
void attachment_pass(struct attachment *attachment, struct entry *entry);

/* False if another attachment has the entry's group. */
bool message_group_admits(struct attachment *attachment, const struct entry *entry);
/* For an entry whose group has no attachment yet: one with room and fewer groups than this one, or NULL. */
struct attachment *message_group_find_idler(const struct attachment *attachment, const struct entry *entry);
/* Returns whether the group is new to the attachment. `is_in_order`: nothing before the entry waits in its
 * level. */
bool message_group_note_delivery(struct attachment *attachment, const struct entry *entry, bool is_in_order);
void message_groups_release(struct attachment *attachment);

void take_back_ask_for_page(struct dispatcher *dispatcher);
void take_back_cancel(struct consumer *consumer);
