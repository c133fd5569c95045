/* The checkpoint, for the parts above it. */
#pragma once

#include "broker/core/base/internal.h"
#include "broker/core/checkpoint/checkpoint.h"
#include "broker/core/checkpoint/keys.h"

/* Checkpoints are numbered from 1 in each run; the first stands for what was restored or paged in. */
#define RESTORED 1

enum {
    RANKS = 256,         /* a queue's levels; higher ones are delivered first */
    FORMAT_1_RANKS = 16, /* into which that format folds the priorities of a queue that has more */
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

/* A checkpoint row that never changes. */
struct definition {
    struct list dirty;
    struct blob *row;
    struct key key;
    bool is_written;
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
    size_t reserve_end;  /* in output bytes, once they have reached the limit; else 0 */
    size_t least_wanted; /* of the reserve, by those that wait; 0 if none does */
};

/* What a change takes until it is written, beside its row's text: its place in the set, and a blob. */
#define ROW_COST (sizeof(struct change) + 64)

/* Takes in the rows of the page that it has asked for. */
typedef int page_fn(void *arg, struct error *err);

/* A checkpoint is sealed in steps, while the state goes on changing. So what is still to be sealed is sealed
 * before it changes. It is known by a `dirty_side` other than the one that changes get now. */
struct checkpoint {
    struct base *base;
    struct core_totals totals;
    struct payloads payloads;

    /* Changes that no checkpoint has yet. */
    struct list dirty_definitions;
    struct changeset deletions;
    struct ids releases; /* one message id for each reference to a shared payload that has gone */
    size_t dirty_bytes;
    size_t largest_payload; /* that has come */

    uint64_t sealed;               /* the newest checkpoint's number */
    uint64_t written;              /* the newest that paging may rely on */
    struct changeset *sealing_set; /* NULL once all is in it */
    bool sealing_side;
    struct changeset *sealed_set;
    struct ids sealed_releases; /* ascending; those that are not yet in the set */

    struct page page;
    size_t page_bytes; /* these two: what one may bring */
    size_t page_rows;
    page_fn *take; /* NULL unless the page is out */
    void *take_arg;
    bool written_during_page;
};

#define PAGE_ROW_COST 192 /* the memory that a row takes once it is paged in */

struct checkpoint *checkpoint_new(struct base *base);
void checkpoint_free(struct checkpoint *checkpoint);

static inline bool checkpoint_awaits_seal(const struct checkpoint *checkpoint, const struct list *dirty,
                                          bool side)
{
    return checkpoint->sealing_set != NULL && list_is_linked(dirty) && side != checkpoint->sealing_side;
}

/* It borrows the note. */
Record__Envelope message_encode(const struct message *message);
/* Gives a reference to a message whose payload is in the checkpoint. */
bool message_decode(struct message *message, const Record__Envelope *wire);
/* Gives the first of `count` references to a new message; message_copy makes the others. */
bool message_receive(struct checkpoint *checkpoint, struct message *message, const Record__Envelope *wire,
                     struct bytes payload, size_t count);
void message_copy(struct message *copy, const struct message *message);
/* Adds its payload to the checkpoint being sealed, unless one has that, and lets go of it unless it is to be
 * kept. */
void message_seal(struct checkpoint *checkpoint, struct message *message, bool keep);
/* Frees the memory of a reference that stays in the checkpoint. */
void message_release(struct message *message);
/* Ends a reference for good. */
void message_discard(struct checkpoint *checkpoint, struct message *message);
/* Lets go of a payload that can be paged in again. */
void message_unload(struct message *message);
/* Never NULL. It lives in the arena. */
const Record__Note *message_note(const struct message *message, struct arena *arena);
/* Both give NULL for NULL, and borrow. */
Record__Route *route_encode(const struct route *route, Record__Route *wire);
const struct route *route_decode(const Record__Route *wire, struct route *route);

/* Packs the record as the row, which the next checkpoint gets unless it is restored from one. */
void definition_begin(struct checkpoint *checkpoint, struct definition *definition, struct key key,
                      const void *record, bool is_restored);
void definition_end(struct checkpoint *checkpoint, struct definition *definition);

/* Both give a borrowed blob. The second gives its own, unless the payload is in memory already. */
struct blob *payload_find(const struct checkpoint *checkpoint, struct payload_name name);
struct blob *payload_share(struct checkpoint *checkpoint, struct payload_name name, struct blob *blob);
struct blob *message_share_payload(struct checkpoint *checkpoint, const struct envelope *envelope,
                                   struct blob *payload);
/* Whether it has its payload, or could be given the one that is in memory. */
bool message_find_payload(struct checkpoint *checkpoint, struct message *message);
/* Forgets those that nobody else refers to. */
void payloads_sweep(struct checkpoint *checkpoint);
void payloads_release(struct checkpoint *checkpoint);
/* 0 if the payload may go out, or else the room that it wants. `owner` is NULL if it is not in memory. */
size_t output_lack(struct checkpoint *checkpoint, const struct envelope *envelope, const struct blob *owner,
                   struct bytes payload);
bool output_has_room(struct checkpoint *checkpoint, size_t wanted);
/* Call it before joining the stalled queues or readers. */
void output_await(struct checkpoint *checkpoint, size_t wanted);

struct blob *references_encode(size_t count);
void references_ask_for_page(struct checkpoint *checkpoint);

/* Starts the next checkpoint with the deletions and the definitions. */
void checkpoint_begin_seal(struct checkpoint *checkpoint, struct changeset *set);

/* Sends out `checkpoint->page`, which the caller has given its keys. */
void checkpoint_ask(struct checkpoint *checkpoint, size_t max_rows, page_fn *take, void *arg);
