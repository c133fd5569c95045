/* A delivery of any format, as the message that a JMS consumer gets. */
#pragma once

#include "broker/protocols/neutral.h"
#include "broker/protocols/openwire/commands.h"

struct outgoing {
    struct wire_command command;
    /* The command's content is the prefix and then the body, which lies in the blob and is not copied. */
    uint8_t prefix[4];
    size_t prefix_size;
    struct bytes body;
    struct blob *blob;

    char group_space[SCALAR_TEXT_SIZE];
    struct buffer properties;
    struct buffer attachment;
    struct arena arena;
};

struct outgoing_context {
    unsigned version;
    const char *producer; /* for the ids of messages that have none of their own */
    struct host *host;
    uint64_t tag;    /* of the dispatch */
    bool is_audited; /* the client remembers ids, to reject duplicates and to recognise repeats */
};

/* The result borrows from the delivery and the context. */
void outgoing_open(struct outgoing *outgoing, const struct delivery *delivery,
                   const struct outgoing_context *context);
void outgoing_close(struct outgoing *outgoing);

/* Its name lives in the arena, if it is not the same bytes. */
struct wire_destination outgoing_destination(struct destination destination, struct arena *arena);
