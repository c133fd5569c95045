/* Exchanges and bindings, for the parts above them. */
#pragma once

#include "broker/core/exchange/exchange.h"
#include "broker/core/queue/internal.h"

/* The bindings of a headers exchange, filed under the headers that they ask for. A message is then compared
 * with the few that it may match, however many there are. A zeroed one is empty and ready, and it holds no
 * memory once all is removed. */
struct header_index {
    struct header_name *names;
    struct header_bucket *unconditional;
};

/* Where one binding is filed. */
struct header_places {
    struct header_place *at;
    size_t count;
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

struct exchanges {
    struct base *base;
    struct checkpoint *checkpoint;
    struct queues *queues;
    struct exchange *by_id;
    struct exchange *by_key;
    struct exchange *topic_exchange; /* the one that stands for the topics, or NULL */
    struct binding *bindings;
    struct binding *bindings_by_row;
    struct ids spent; /* exchanges that have lost their last binding, and go with it */
};

struct exchanges *exchanges_new(struct queues *queues);
void exchanges_free(struct exchanges *exchanges);

struct exchange *exchange_at(struct exchanges *exchanges, struct destination address);
/* Each returns false if the record does not fit the state. */
bool exchange_add(struct exchanges *exchanges, const Record__Exchange *record, bool is_restored);
bool binding_apply(struct exchanges *exchanges, uint64_t id, const Record__Binding *record, bool is_restored);
bool topology_apply_delete(struct exchanges *exchanges, uint64_t id);
/* Journals the deletion of a queue, exchange or binding, and of the exchanges that go with it. */
void topology_delete(struct exchanges *exchanges, uint64_t id);
void bindings_free_incoming(struct exchanges *exchanges, struct list *incoming);

/* What a header must be. It borrows from the condition. */
struct value condition_value(const Record__Condition *condition);
/* The binding must have its conditions. */
void header_index_add(struct header_index *index, struct binding *binding);
void header_index_remove(struct header_index *index, struct binding *binding);

typedef void binding_fn(void *arg, const struct binding *binding);

/* Visits the bindings that the message matches; one that needs any of several headers, perhaps repeatedly.
 * It stops short once the count of work reaches `work_end`. */
void header_index_match(const struct header_index *index, struct message_properties *properties,
                        uint64_t work_end, binding_fn *visit, void *arg);
