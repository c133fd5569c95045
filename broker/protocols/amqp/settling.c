/* Delivery tags, and acknowledging, rejecting and requeueing by them. */
#include "broker/protocols/amqp/connection.h"

#include <inttypes.h>

enum {
    TAG_BITS = 48, /* nine years of a million deliveries a second on one channel */
};

/* One that the channel cannot have given comes out as 0, which it never gives either. */
static struct tag make_tag(const struct amqp_channel *channel, uint64_t tag)
{
    return (struct tag){tag >> TAG_BITS == 0 ? channel->number << TAG_BITS | tag : 0, {0}};
}

void amqp_add_unsettled(struct amqp_consumer *consumer, uint64_t tag, uint64_t sequence)
{
    ASSERT(tag >> TAG_BITS == 0);
    unsettled_add(&consumer->base, &consumer->channel->unsettled, make_tag(consumer->channel, tag), sequence);
}

int amqp_on_settle(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    uint64_t tag = method->numbers[0];
    bool is_multiple = method->id != BASIC_REJECT && method_has(method, 0);
    bool requeues = method_has(method, method->id == BASIC_NACK);
    enum settlement how = method->id == BASIC_ACK ? SETTLE_ACKNOWLEDGE
                          : requeues              ? SETTLE_REQUEUE
                                                  : SETTLE_REJECT;
    struct unsettled *named = unsettled_find(amqp_session(channel), make_tag(channel, tag));
    if ((named == NULL || named->transaction != NULL) && !(is_multiple && tag == 0))
        return error_set(err, REPLY_PRECONDITION_FAILED, "unknown delivery tag %" PRIu64, tag);
    if (is_multiple)
        unsettled_settle_up_to(&channel->unsettled, named, how, amqp_transaction(channel));
    else
        unsettled_settle(named, how, amqp_transaction(channel));
    amqp_note_settlements(channel);
    return 0;
}

int amqp_on_recover(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    if (!method_has(method, 0))
        return error_set(err, REPLY_NOT_IMPLEMENTED, "requeue=false");
    unsettled_settle_up_to(&channel->unsettled, NULL, SETTLE_REQUEUE, NULL);
    amqp_note_settlements(channel);
    return amqp_reply(channel, &(struct method){.id = BASIC_RECOVER_OK}, method->id == BASIC_RECOVER_ASYNC);
}
