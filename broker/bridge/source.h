/* One queue, or one pattern, of a broker that is drained, on a connection of its own. */
#pragma once

#include "broker/bridge/report.h"
#include "broker/bridge/settings.h"
#include "broker/session/host.h"
#include "proto/limits.h"

#include <stdatomic.h>

enum {
    SOURCE_PATIENCE_MS = 3000, /* for each step of a call, and for a write */
    SOURCE_HELD_MAX = 1000,    /* unacknowledged messages; as many that must stay there stop the queue */
    SOURCE_ORDER_MIN = 8,      /* fewer messages come sooner one by one */
};

/* A message of the other broker. */
struct source_message {
    char queue[DESTINATION_NAME_MAX + 1];
    struct envelope envelope;
    struct buffer payload;
    struct buffer route;   /* empty, or its exchange and then its routing keys, each with a NUL */
    struct buffer receipt; /* the source's own, to acknowledge it by */
    bool is_redelivered;
    char *defect; /* NULL, or why it must stay there */
};

struct source_call {
    const struct bridge_settings *settings;
    const char *queue;
    const struct address *address;
    uint64_t max_message_size;
    char own_site[SITE_TEXT_SIZE];
    atomic_bool is_abandoned; /* nothing more can be stored, so a long wait should end */
};

/* All run on the drain's thread, and block for a bounded time. Each may be called after another has failed.
 */
struct source_ops {
    const char *name;
    /* Takes no message. Sets `*source`, which borrows the call, whatever the outcome. */
    int (*open)(void **source, const struct source_call *call, struct error *err);
    /* Optional, as a pair. Asks for up to `count` messages at once, or for none if that is not safe. While
     * the source is owing, they are on their way: each must be fetched and stored, or it goes back. */
    int (*order)(void *source, uint16_t count, struct error *err);
    bool (*is_owing)(const void *source);
    /* Fills a zeroed message. A source that is sent messages unasked lets no more than `room` be on their
     * way. ERR_BUSY: none has come within `wait_ms`. ERR_DENIED: the broker has refused, and handed over
     * nothing. ERR_LIMIT: one is too large to be read. After any error `is_redelivered` tells of one that was
     * cut short. */
    int (*fetch)(void *source, struct source_message *message, uint64_t room, uint64_t wait_ms,
                 struct error *err);
    int (*acknowledge)(void *source, struct bytes receipt, struct error *err);
    /* Optional: sends the acknowledgements that it has gathered, unless it is owing. */
    int (*flush)(void *source, struct error *err);
    /* Optional: shows a sign of life while nothing is fetched. */
    int (*keep_alive)(void *source, struct error *err);
    /* Ends a sound connection so that no acknowledgement is lost. */
    void (*disconnect)(void *source);
    void (*close)(void *source);
};

/* `site` is what the source has given as its SITE_PROPERTY. Fails if that is our own. */
static inline int source_check_site(const struct source_call *call, struct bytes site, struct error *err)
{
    return bytes_compare(site, bytes_of_text(call->own_site)) == 0
               ? error_set(err, ERR_INVALID, "it is a broker of this very group")
               : 0;
}

/* Adds a service to the host that empties the source's queues into ours, at least once. */
void drain_open(struct host *host, const struct bridge_settings *settings, struct bridge_report *report);

extern const struct source_ops activemq_source;
extern const struct source_ops rabbitmq_source;

int rabbitmq_load(struct error *err);

/* Loads the libraries that the sections call for, and gives each drain its source. `virtual_hosts` is the
 * option that names the broker's. */
int sources_prepare(struct bridge_sections *sections, const char *virtual_hosts, struct error *err);
