#include "proto/openwire.h"

#include <stdio.h>

enum {
    TYPE_CONNECTION_CONTROL = 18,
    TYPE_MESSAGE_DISPATCH = 21,
    TYPE_CONSUMER_ID = 122,
    OPTION_FLAG = 1,
    OPTION_LONG = 6,
    GREETING_SIZE_MAX = 512,
    FIRST_CHECK_MS = 1000, /* of a client for a silent broker; the greeting counts as a sign of life */
    URL_SIZE_MAX = ADDRESS_TEXT_MAX + sizeof ",tcp://",
};

static const uint8_t prefix[OPENWIRE_GREETING_PREFIX_SIZE] = "\0\0??\1ActiveMQ";

bool openwire_may_be_greeting(struct bytes data)
{
    for (size_t i = 0; i < MINIMUM(data.size, sizeof prefix); i++)
        if (prefix[i] != '?' && prefix[i] != data.data[i])
            return false;
    return true;
}

static uint8_t *put_text(uint8_t *out, const char *text)
{
    return put_bytes(put_u16(out, (uint16_t)strlen(text)), text, strlen(text));
}

/* `frame` begins with room for its size. */
static void append_frame(struct chain *out, uint8_t *frame, const uint8_t *end)
{
    size_t size = (size_t)(end - frame);
    put_u32(frame, (uint32_t)size - 4);
    put_bytes(chain_extend(out, size), frame, size);
}

void openwire_write_greeting(struct chain *out, uint64_t inactivity_ms, uint64_t max_frame_size)
{
    const struct {
        const char *name;
        uint8_t type;
        uint64_t value;
    } options[] = {
        {"TcpNoDelayEnabled", OPTION_FLAG, true},
        {"TightEncodingEnabled", OPTION_FLAG, false},
        {"CacheEnabled", OPTION_FLAG, false},
        {"StackTraceEnabled", OPTION_FLAG, false},
        {"SizePrefixDisabled", OPTION_FLAG, false},
        {"MaxInactivityDuration", OPTION_LONG, inactivity_ms},
        {"MaxInactivityDurationInitalDelay", OPTION_LONG, FIRST_CHECK_MS}, /* the protocol's spelling */
        {"MaxFrameSize", OPTION_LONG, max_frame_size},
    };
    uint8_t frame[GREETING_SIZE_MAX];
    uint8_t *map = put_u8(put_u32(put_bytes(frame, prefix, sizeof prefix), OPENWIRE_NEWEST_VERSION), true);
    uint8_t *end = put_u32(map + 4, COUNT_OF(options));
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        end = put_u8(put_text(end, options[i].name), options[i].type);
        end = options[i].type == OPTION_FLAG ? put_u8(end, (uint8_t)options[i].value)
                                             : put_u64(end, options[i].value);
    }
    put_u32(map, (uint32_t)(end - map) - 4);
    append_frame(out, frame, end);
}

void openwire_write_brokers(struct chain *out, const struct address_list *brokers, bool is_encrypted)
{
    /* The command id and the response flag; close, exit, faultTolerant, resume and suspend. */
    static const uint8_t before[10] = {0};
    /* reconnectTo, which would erase the client's own addresses; rebalanceConnection; token. */
    static const uint8_t after[3] = {0};
    char urls[ADDRESS_LIST_MAX * URL_SIZE_MAX] = "";
    for (size_t i = 0; i < brokers->count; i++) {
        char address[ADDRESS_TEXT_MAX];
        snprintf(urls + strlen(urls), URL_SIZE_MAX, "%s%s://%s", i > 0 ? "," : "",
                 is_encrypted ? "ssl" : "tcp", address_format(address, &brokers->items[i]));
    }
    uint8_t frame[sizeof urls + 32];
    uint8_t *end = put_bytes(put_u8(frame + 4, TYPE_CONNECTION_CONTROL), before, sizeof before);
    end = put_bytes(put_text(put_u8(end, true), urls), after, sizeof after);
    append_frame(out, frame, end);
}

void openwire_write_nudge(struct chain *out)
{
    /* The command id and the response flag; the consumer's two numbers, no destination, no message, a count.
     */
    static const uint8_t before[5] = {0};
    static const uint8_t after[8 + 8 + 1 + 1 + 4] = {0};
    uint8_t frame[64];
    uint8_t *end = put_bytes(put_u8(frame + 4, TYPE_MESSAGE_DISPATCH), before, sizeof before);
    end = put_text(put_u8(put_u8(put_u8(end, true), TYPE_CONSUMER_ID), true), "nobody");
    append_frame(out, frame, put_bytes(end, after, sizeof after));
}
