#include "broker/session/unsettled.h"

#include "broker/session/internal.h"
#include "common/recycler.h"

enum {
    RUN_MAX = 512
};

/* Deliveries of one consumer that are settled alike, on their way to the core. Only `count` need be set. */
struct run {
    struct session_consumer *consumer;
    enum settlement how;
    size_t count;
    uint64_t sequences[RUN_MAX];
};

struct tag tag_of_text(const char *text)
{
    struct bytes bytes = bytes_of_text(text);
    return (struct tag){table_hash_bytes(bytes.data, bytes.size), bytes};
}

void unsettled_add(struct session_consumer *consumer, struct delivery_order *order, struct tag tag,
                   uint64_t sequence)
{
    struct unsettled *delivery = recycler_take(sizeof *delivery + tag.text.size);
    *delivery = (struct unsettled){
        .order = order, .consumer = consumer, .sequence = sequence, .text_size = (uint32_t)tag.text.size};
    put_bytes(delivery->text, tag.text.data, tag.text.size);
    id_table_add(&consumer->session->unsettled, &delivery->by_tag, tag.number);
    list_append(&order->deliveries, &delivery->in_order);
    order->count += !consumer->is_passing;
    consumer->unsettled_count++;
}

struct unsettled *unsettled_find(const struct session *session, struct tag tag)
{
    for (struct id_node *node = id_table_find(&session->unsettled, tag.number); node != NULL;
         node = id_node_seek(node->next, tag.number)) {
        struct unsettled *delivery = CONTAINER_OF(node, struct unsettled, by_tag);
        if (bytes_compare((struct bytes){delivery->text, delivery->text_size}, tag.text) == 0)
            return delivery;
    }
    return NULL;
}

static void forget(struct unsettled *delivery)
{
    struct session_consumer *consumer = delivery->consumer;
    id_table_remove(&consumer->session->unsettled, &delivery->by_tag);
    list_remove(&delivery->in_order);
    list_remove(&delivery->in_transaction);
    delivery->order->count -= !consumer->is_passing;
    recycler_give(delivery, sizeof *delivery + delivery->text_size);
    if (--consumer->unsettled_count == 0 && consumer->on_all_settled != NULL)
        consumer->on_all_settled(consumer->arg);
}

void unsettled_forget(struct delivery_order *order)
{
    static const struct error why = {"a subscription whose messages it acknowledged has ended"};
    order->covered = NULL;
    for (struct unsettled *each; (each = LIST_POP(struct unsettled, &order->deliveries, in_order)) != NULL;) {
        if (each->transaction != NULL)
            session_doom(each->transaction, ERR_NOT_FOUND, &why);
        forget(each);
    }
}

void unsettled_forget_all(struct session *session)
{
    size_t from = 0;
    for (struct id_node *node; (node = id_table_any(&session->unsettled, &from)) != NULL;)
        unsettled_forget(CONTAINER_OF(node, struct unsettled, by_tag)->order);
    id_table_release(&session->unsettled);
}

static void flush_run(struct run *run)
{
    if (run->count > 0)
        session_settle(run->consumer, &(struct settle){run->how, run->sequences, .count = run->count},
                       ERROR_IGNORED);
    run->count = 0;
}

static void add_to_run(struct run *run, const struct unsettled *delivery, enum settlement how)
{
    if (run->count == RUN_MAX || (run->count > 0 && (run->consumer != delivery->consumer || run->how != how)))
        flush_run(run);
    run->consumer = delivery->consumer;
    run->how = how;
    run->sequences[run->count++] = delivery->sequence;
}

static void settle(struct run *run, struct unsettled *delivery, enum settlement how,
                   struct session_transaction *transaction)
{
    if (transaction == NULL) {
        add_to_run(run, delivery, how);
        forget(delivery);
        return;
    }
    if (delivery->consumer->frees_window_in_transaction)
        add_to_run(run, delivery, SETTLE_SEEN);
    delivery->how = how;
    delivery->transaction = transaction;
    list_append(&transaction->settled, &delivery->in_transaction);
}

void unsettled_settle(struct unsettled *delivery, enum settlement how,
                      struct session_transaction *transaction)
{
    struct run run;
    run.count = 0;
    settle(&run, delivery, how, transaction);
    flush_run(&run);
}

void unsettled_settle_up_to(struct delivery_order *order, const struct unsettled *last, enum settlement how,
                            struct session_transaction *transaction)
{
    const struct list *end = last != NULL ? last->in_order.next : &order->deliveries;
    struct run run;
    run.count = 0;
    for (struct list *node = (order->covered != NULL ? order->covered : &order->deliveries)->next;
         node != end;) {
        struct unsettled *delivery = CONTAINER_OF(node, struct unsettled, in_order);
        order->covered = transaction != NULL ? node : order->covered;
        node = node->next;
        if (delivery->transaction == NULL)
            settle(&run, delivery, how, transaction);
    }
    flush_run(&run);
}

void settlements_end(struct session_transaction *transaction, bool is_committed)
{
    struct run run;
    run.count = 0;
    for (struct unsettled *delivery;
         (delivery = LIST_POP(struct unsettled, &transaction->settled, in_transaction)) != NULL;) {
        delivery->transaction = NULL;
        delivery->order->covered = NULL;
        if (is_committed)
            settle(&run, delivery, delivery->how, NULL);
    }
    flush_run(&run);
}
