/* A delivery of any format as AMQP content. A stored AMQP payload is the properties as they were sent, from
 * their flags on, and then the body. */
#pragma once

#include "broker/protocols/amqp/fields.h"
#include "broker/session/host.h"

struct content {
    struct bytes properties;
    struct blob *owner; /* of the body */
    struct bytes body;
    struct buffer space; /* of properties that are not the stored ones */
};

/* With `counts_deliveries`, a repeat gets the header x-delivery-count. */
void content_make(struct content *content, struct host *host, const struct delivery *delivery,
                  bool counts_deliveries);
void content_release(struct content *content);

/* convert.c: the content of a delivery in another protocol's format. */
void content_convert(struct content *content, struct host *host, const struct delivery *delivery);
