/* Deliveries that a client settles by a tag of its protocol's choice. */
#pragma once

#include "broker/session/consumer.h"

struct session_transaction;

/* The deliveries that a cumulative settlement goes through. `deliveries` needs list_init. */
struct delivery_order {
    struct list deliveries;
    struct list *covered; /* it and all before it are settled in transactions; or NULL */
    size_t count;         /* without those of passing consumers */
};

struct unsettled {
    struct id_node by_tag;
    struct list in_order;
    struct list in_transaction;
    struct delivery_order *order;
    struct session_consumer *consumer;
    struct session_transaction *transaction; /* that has settled it, or NULL */
    uint64_t sequence;
    enum settlement how;
    uint32_t text_size;
    uint8_t text[];
};

/* A number that the broker has counted up, or else a text. */
struct tag {
    uint64_t number;
    struct bytes text;
};

struct tag tag_of_text(const char *text);

/* The session must have no other with that tag. */
void unsettled_add(struct session_consumer *consumer, struct delivery_order *order, struct tag tag,
                   uint64_t sequence);
struct unsettled *unsettled_find(const struct session *session, struct tag tag);

/* Now, or at the commit of a transaction, which must have begun; `transaction` may be NULL. The second goes
 * from the oldest up to `last`, or with NULL through all, and passes over those that a transaction has
 * settled. */
void unsettled_settle(struct unsettled *delivery, enum settlement how,
                      struct session_transaction *transaction);
void unsettled_settle_up_to(struct delivery_order *order, const struct unsettled *last, enum settlement how,
                            struct session_transaction *transaction);

/* Before their consumers close. A transaction that has settled one is doomed, since it could commit only in
 * part. */
void unsettled_forget(struct delivery_order *order);
