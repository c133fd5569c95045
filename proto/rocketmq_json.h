/* The header of a RocketMQ frame in JSON, which is the stock client's default. Each message has one, so it
 * goes through yajl, which builds no tree. For rocketmq.c. */
#pragma once

#include "proto/rocketmq.h"

/* False if it is malformed, or has too many fields. */
bool rocketmq_read_json(struct rocketmq_frame *frame, struct bytes header);
void rocketmq_write_json(struct buffer *buffer, const struct rocketmq_output *output);

static inline bool rocketmq_add_field(struct rocketmq_frame *frame, struct bytes name, struct bytes value)
{
    if (frame->field_count == ROCKETMQ_FIELDS_MAX)
        return false;
    frame->fields[frame->field_count++] = (struct rocketmq_field){name, value};
    return true;
}

static inline const char *rocketmq_item_text(const struct rocketmq_item *item, char space[DECIMAL_SIZE])
{
    return item->text != NULL ? item->text : (const char *)decimal_of(item->number, space).data;
}
