#include "client/library/message/destination.h"

#include "common/text.h"
#include "proto/limits.h"

static const char *const prefixes[] = {
    [NATIVE__KIND__QUEUE] = "queue:",
    [NATIVE__KIND__TOPIC] = "topic:",
    [NATIVE__KIND__TEMPORARY_QUEUE] = "temp-queue:",
    [NATIVE__KIND__TEMPORARY_TOPIC] = "temp-topic:",
    [NATIVE__KIND__STREAM] = "stream:",
};

/* The number of prefixes if it has none of them. */
static size_t kind_of(const char *text)
{
    size_t kind = 0;
    while (kind < COUNT_OF(prefixes) && !text_begins_with(text, prefixes[kind]))
        kind++;
    return kind;
}

/* The broker would take either slip as a part of a queue's name. */
static bool is_misspelt(const char *name)
{
    for (const char *part = strchr(name, ','); part != NULL; part = strchr(part, ',')) {
        part += strspn(part, ", ");
        if (kind_of(part) < COUNT_OF(prefixes) && !text_begins_with(strchr(part, ':'), "://"))
            return true;
    }
    return text_begins_with(name, "//");
}

tq_status destination_parse(struct destination *destination, const char *text)
{
    size_t kind = kind_of(text);
    if (kind == COUNT_OF(prefixes))
        return status_set(TQ_INVALID,
                          "'%.100s' is not a destination; write queue:NAME, topic:NAME or stream:NAME", text);
    *destination = (struct destination){(Native__Kind)kind, text + strlen(prefixes[kind])};
    if (!text_is_printable(destination->name, DESTINATION_NAME_MAX))
        return status_set(TQ_INVALID, "a destination's name must be 1 to %d bytes of printable UTF-8",
                          DESTINATION_NAME_MAX);
    if (is_misspelt(destination->name))
        return status_set(TQ_INVALID,
                          "'%.100s' is not a destination; write queue:a, or for several queue:a,b,topic://c",
                          text);
    return TQ_OK;
}

/* A later broker may know more kinds. */
static const char *prefix_of(Native__Kind kind)
{
    return (size_t)kind < COUNT_OF(prefixes) ? prefixes[kind] : "other:";
}

size_t destination_text_size(struct destination destination)
{
    return strlen(prefix_of(destination.kind)) + strlen(destination.name) + 1;
}

char *destination_write(char *out, struct destination destination)
{
    return stpcpy(stpcpy(out, prefix_of(destination.kind)), destination.name) + 1;
}

static bool is_virtual_topic_queue(const char *name)
{
    const char *rest = text_begins_with(name, "Consumer.") ? name + strlen("Consumer.") : NULL;
    if (rest == NULL || ((rest[0] == '*' || rest[0] == '>') && rest[1] == '.'))
        return false;
    return text_begins_with(strchrnul(rest, '.'), ".VirtualTopic.");
}

static bool has_wildcard(const char *name)
{
    for (const char *at = strpbrk(name, "*>"); at != NULL; at = strpbrk(at + 1, "*>"))
        if ((at == name || at[-1] == '.') && (at[1] == '\0' || at[1] == '.'))
            return true;
    return false;
}

enum reach destination_reach(struct destination destination)
{
    bool is_queue = destination.kind == NATIVE__KIND__QUEUE;
    if ((!is_queue && destination.kind != NATIVE__KIND__STREAM) || strchr(destination.name, ',') != NULL ||
        (is_queue && is_virtual_topic_queue(destination.name)))
        return REACH_DEFAULT;
    return has_wildcard(destination.name) ? REACH_ALL : REACH_ROUTED;
}
