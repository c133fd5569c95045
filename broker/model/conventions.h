/* Names that one protocol has given a meaning, and that hold for all because their clients share
 * destinations. The core knows them only by what they are for. */
#pragma once

#include "broker/model/message.h"

/* In the default virtual host, what passes it also reaches the topic named by the key, and the other way
 * round. */
#define TOPIC_EXCHANGE_NAME "amq.topic"
#define DEAD_LETTER_QUEUE_DEFAULT "ActiveMQ.DLQ"
/* Tells a delayed exchange for how many milliseconds a message waits. */
#define DELAY_PROPERTY "x-delay"
/* Of queues whose names end in a random part. */
#define MADE_UP_QUEUE_PREFIX "amq.gen-"
#define REPLY_QUEUE_PREFIX "amq.rabbitmq.reply-to."

bool name_is_made_up(const char *name);
/* Whether every user may read it. */
bool destination_is_public(struct destination destination);
/* For the queue Consumer.WORD.VirtualTopic.REST the topics that feed it, VirtualTopic.REST; else NULL. */
const char *name_of_feeder(struct destination destination);

/* Of the subscriptions in which messages wait to be taken elsewhere. No consumer replaces one of those. */
#define BRIDGE_CLIENT_ID "TandemQ.Bridge"
/* Of the empty queues by which a drain remembers that it must not go on. */
#define DRAIN_MARKER_PREFIX "TandemQ.Drain."
