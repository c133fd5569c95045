/* A bridge to another group.
 *
 *     queues --(upstream.c)------> outbox "NAME queues" --+
 *                                                         +--(outbox.c)--> the far master
 *     topics --(routing copies)--> outbox "NAME topics" --+
 *
 * An outbox is a durable subscription. A message leaves only once it is committed there, so after a failover
 * no other consumer can take one that the far side may have, and the next master sends it under the same
 * identity. It is acknowledged when the far side confirms.
 *
 * The entries of one outbox and priority, a lane, leave in rising order, and the far side takes one below the
 * highest that it has stored for a repeat. So no entry may be overtaken and then still be sent. */
#pragma once

#include "broker/bridge/finder.h"
#include "broker/bridge/report.h"
#include "broker/protocols/native/framing.h"
#include "broker/session/consumer.h"
#include "broker/session/service.h"
#include "common/table.h"
#include "proto/client.pb-c.h"
#include "proto/limits.h"

enum {
    OUTBOX_WINDOW = 2048, /* unconfirmed messages of one outbox, and about all that queues may put there */
};

enum outbox_kind {
    OUTBOX_QUEUES,
    OUTBOX_TOPICS,
    OUTBOXES,
};

struct outbox {
    struct forwarder *forwarder;
    struct session_consumer base; /* not open if there is no such outbox */
    uint64_t highest_sent[PRIORITIES];
    uint64_t unsendable; /* 0, or the entry that it waits to have set aside */
    struct error defect; /* of that */
};

/* A delivery from an outbox that is not yet settled. */
struct unconfirmed {
    uint64_t entry;
    uint8_t outbox;
    bool is_sent;
};

/* An entry that has been delivered from a queue, and is yet to be moved. */
struct taken_entry {
    struct consumer *consumer;
    uint64_t entry;
};

typedef char site_text[TRAIL_SITE_SIZE + 1];

struct forwarder {
    struct service service;
    struct host *host;
    struct session session; /* of the outboxes and upstreams */
    const struct bridge_settings *settings;
    struct bridge_report *report;
    char label[sizeof "bridge " + LABEL_MAX];
    struct finder finder;
    struct timer *timer; /* until the next call, or the next probe */
    struct task advance;
    uint64_t pause_ms;
    struct outbox outboxes[OUTBOXES];

    /* One connection. */
    struct client *client; /* NULL without one */
    struct native_framing framing;
    enum bridge_state failure; /* that its end means */
    bool is_welcome;
    bool is_flowing; /* the first Demand has come */
    site_text own_site;
    site_text far_site;
    uint64_t far_size_max;

    /* A ring, by the sequences that they are sent under. */
    struct unconfirmed unconfirmed[OUTBOXES * OUTBOX_WINDOW];
    uint64_t last_sent;
    uint64_t last_settled;

    struct upstream *upstreams; /* the local queues and topics that it is for */
    struct list paused;         /* upstreams */
    struct upstream *probed[PROBED_MAX];
    size_t probed_count;
    bool is_probing;
    bool has_too_many;
    struct taken_entry *taken;
    size_t taken_count;
    size_t taken_capacity;
};

/* Adds a service to the host. */
void forwarder_open(struct host *host, const struct bridge_settings *settings, struct bridge_report *report);

/* outbox.c */
/* Opens those that are not open yet. */
int outboxes_open(struct forwarder *forwarder, struct error *err);
/* First sets aside what they could not send. */
void outboxes_resume(struct forwarder *forwarder);
/* Pauses them. What is in flight will be sent again. */
void outboxes_recall(struct forwarder *forwarder);
/* Settles the deliveries up to `sequence`, and those right behind that were not sent. With a `refusal` that
 * one is set aside. ERR_INVALID if no such message is in flight. */
int outboxes_settle(struct forwarder *forwarder, uint64_t sequence, const char *refusal, struct error *err);
void outboxes_settle_unsent(struct forwarder *forwarder);

/* upstream.c */
/* Asks the far side about the destinations that there are now. */
void upstreams_probe(struct forwarder *forwarder);
/* Starts and stops taking from queues, as the answer says. ERR_INVALID if it is not to the probe. `trouble`
 * is left empty unless something is held back. */
int upstreams_follow(struct forwarder *forwarder, const Native__Demand *demand, struct error *trouble);
/* Moves what they have taken to the outbox, and lets them take more if that has room. */
void upstreams_advance(struct forwarder *forwarder);
void upstreams_close(struct forwarder *forwarder);
/* False if it is known that the far side has no subscriber. */
bool topic_may_be_wanted(struct forwarder *forwarder, const char *name);
