/* Delivery tags, and acknowledging, rejecting and requeueing by them. */
#include "broker/protocols/amqp/connection.h"

#include <inttypes.h>

enum {
    TAG_SIZE = sizeof(uint16_t) + sizeof(uint64_t)
};

static struct bytes make_tag(uint8_t space[TAG_SIZE], const struct amqp_channel *channel, uint64_t tag)
{
    put_u64(put_u16(space, (uint16_t)channel->number), tag);
    return (struct bytes){space, TAG_SIZE};
}

void amqp_add_unsettled(struct amqp_consumer *consumer, uint64_t tag, uint64_t sequence)
{
    uint8_t space[TAG_SIZE];
    unsettled_add(&consumer->base, &consumer->channel->unsettled, make_tag(space, consumer->channel, tag),
                  sequence);
}

int amqp_on_settle(struct amqp_channel *channel, const struct method *method, struct error *err)
{
    uint64_t tag = method->numbers[0];
    bool is_multiple = method->id != BASIC_REJECT && method_has(method, 0);
    bool requeues = method_has(method, method->id == BASIC_NACK);
    enum settlement how = method->id == BASIC_ACK ? SETTLE_ACKNOWLEDGE
                          : requeues              ? SETTLE_REQUEUE
                                                  : SETTLE_REJECT;
    uint8_t space[TAG_SIZE];
    struct unsettled *named = unsettled_find(amqp_session(channel), make_tag(space, channel, tag));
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
