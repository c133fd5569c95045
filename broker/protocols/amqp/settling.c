/* Delivery tags, and acknowledging, rejecting and requeueing by them. */
#include "broker/core/transaction/transaction.h"
#include "broker/protocols/amqp/session.h"

#include <inttypes.h>

enum {
    RUN_MAX = 512
};

struct unsettled {
    UT_hash_handle by_tag;
    uint64_t tag;
    uint64_t sequence;
    struct amqp_consumer *consumer;
    struct list uncommitted; /* linked once a transaction has settled it */
    enum settlement how;
};

/* Deliveries of one consumer that are settled alike, on their way to the core. */
struct run {
    struct amqp_consumer *consumer;
    enum settlement how;
    size_t count;
    uint64_t sequences[RUN_MAX];
};

void amqp_add_unsettled(struct amqp_consumer *consumer, uint64_t tag, uint64_t sequence)
{
    struct unsettled *delivery = memory_allocate(sizeof *delivery);
    *delivery = (struct unsettled){.tag = tag, .sequence = sequence, .consumer = consumer};
    TABLE_ADD_ID(by_tag, consumer->channel->unsettled, delivery->tag, delivery);
    consumer->unsettled_count++;
    consumer->channel->limited_count += !consumer->is_get;
}

static void forget(struct amqp_channel *channel, struct unsettled *delivery)
{
    ASSERT(channel->unsettled != NULL);
    delivery->consumer->unsettled_count--;
    channel->limited_count -= !delivery->consumer->is_get;
    HASH_DELETE(by_tag, channel->unsettled, delivery);
    list_remove(&delivery->uncommitted);
    free(delivery);
}

void amqp_forget_unsettled(struct amqp_channel *channel)
{
    channel->covered = NULL;
    while (channel->unsettled != NULL)
        forget(channel, channel->unsettled);
}

static void flush_run(struct run *run)
{
    struct error ignored;
    if (run->count == 0)
        return;
    consumer_settle(run->consumer->consumer, &(struct settle){run->how, run->sequences, .count = run->count},
                    &ignored);
    if (run->consumer->has_ended)
        amqp_consumer_review(run->consumer);
    run->count = 0;
}

static void add_to_run(struct run *run, struct unsettled *delivery, enum settlement how)
{
    if (run->count == RUN_MAX || (run->count > 0 && (run->consumer != delivery->consumer || run->how != how)))
        flush_run(run);
    run->consumer = delivery->consumer;
    run->how = how;
    run->sequences[run->count++] = delivery->sequence;
    forget(run->consumer->channel, delivery);
}

static void end_run(struct amqp_channel *channel, struct run *run)
{
    flush_run(run);
    if (channel->channel_prefetch != 0)
        amqp_resume_consumers(channel);
}

/* Up to the tag `last`: `only`, or all if that is NULL. A transaction only notes it for its commit. */
static void settle_range(struct amqp_channel *channel, struct unsettled *only, uint64_t last,
                         enum settlement how, bool is_transacted)
{
    struct unsettled *oldest = channel->covered != NULL ? channel->covered : channel->unsettled;
    struct run run;
    run.count = 0;
    for (struct unsettled *each = only != NULL ? only : oldest, *next; each != NULL && each->tag <= last;
         each = next) {
        next = each->by_tag.next;
        if (is_transacted && only == NULL)
            channel->covered = each;
        if (list_is_linked(&each->uncommitted))
            continue;
        each->how = how;
        if (is_transacted)
            list_append(&channel->uncommitted, &each->uncommitted);
        else
            add_to_run(&run, each, how);
    }
    end_run(channel, &run);
}

void amqp_end_settlements(struct amqp_channel *channel, bool commit)
{
    struct run run;
    run.count = 0;
    channel->covered = NULL;
    for (struct list *node; (node = list_pop(&channel->uncommitted)) != NULL;) {
        struct unsettled *delivery = CONTAINER_OF(node, struct unsettled, uncommitted);
        if (commit)
            add_to_run(&run, delivery, delivery->how);
    }
    end_run(channel, &run);
}

int amqp_on_settle(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    uint64_t tag = method->numbers[0];
    bool is_multiple = method->id != BASIC_REJECT && method_has(method, 0);
    bool requeues = method_has(method, method->id == BASIC_NACK);
    enum settlement how = method->id == BASIC_ACK ? SETTLE_ACKNOWLEDGE
                          : requeues              ? SETTLE_REQUEUE
                                                  : SETTLE_REJECT;
    struct unsettled *named;
    TABLE_FIND_ID(by_tag, channel->unsettled, tag, named);
    if ((named == NULL || list_is_linked(&named->uncommitted)) && !(is_multiple && tag == 0))
        return error_set(err, REPLY_PRECONDITION_FAILED, "unknown delivery tag %" PRIu64, tag);
    settle_range(channel, is_multiple ? NULL : named, tag != 0 ? tag : UINT64_MAX, how,
                 channel->is_transacted);
    return 0;
}

int amqp_on_recover(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    if (!method_has(method, 0))
        return error_set(err, REPLY_NOT_IMPLEMENTED, "requeue=false");
    settle_range(channel, NULL, UINT64_MAX, SETTLE_REQUEUE, false);
    amqp_reply(channel, &(struct method){.id = BASIC_RECOVER_OK}, method->id == BASIC_RECOVER_ASYNC);
    return 0;
}
