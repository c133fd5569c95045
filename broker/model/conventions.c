#include "broker/model/conventions.h"

#include "broker/model/names.h"

bool name_is_made_up(const char *name)
{
    return text_begins_with(name, MADE_UP_QUEUE_PREFIX) || text_begins_with(name, REPLY_QUEUE_PREFIX);
}

/* Every JMS connection subscribes to these two. */
bool destination_is_public(struct destination destination)
{
    return destination.kind == KIND_TOPIC && (strcmp(destination.name, "ActiveMQ.Advisory.TempQueue") == 0 ||
                                              strcmp(destination.name, "ActiveMQ.Advisory.TempTopic") == 0);
}

const char *name_of_feeder(struct destination destination)
{
    if (destination.kind != KIND_QUEUE || destination.vhost[0] != '\0' ||
        !text_begins_with(destination.name, "Consumer."))
        return NULL;
    const char *rest = destination.name + strlen("Consumer.");
    struct bytes consumer = name_next_word(&rest);
    bool is_one = !word_is(consumer, '*') && !word_is(consumer, '>');
    return is_one && rest != NULL && text_begins_with(rest, "VirtualTopic.") ? rest : NULL;
}
