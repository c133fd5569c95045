/* From the outboxes to the wire, and back to an acknowledgement. */
#include "broker/bridge/forwarder.h"
#include "broker/core/core.h"
#include "broker/core/dispatch/dispatch.h"
#include "broker/model/conventions.h"
#include "broker/protocols/neutral.h"
#include "proto/frame.h"

#include <inttypes.h>

#define REFUSED_PREFIX "TandemQ.Refused."
#define WINDOW_BYTES (16 * MIB)

enum {
    SETTLED_MAX = 256,     /* acknowledgements in one record */
    ROUTE_SIZE_MAX = 7000, /* with the rest of a Forward, it must fit the 8 KiB of a header */
};

typedef char trail_text[TRAIL_SITES_MAX * TRAIL_SITE_SIZE + 1];

static struct unconfirmed *unconfirmed_at(struct forwarder *forwarder, uint64_t sequence)
{
    return &forwarder->unconfirmed[sequence % COUNT_OF(forwarder->unconfirmed)];
}

/* Queues need no such check: their upstreams leave what must stay. */
static bool skips_topic(struct forwarder *forwarder, const struct delivery *delivery)
{
    const char *sites = delivery->history.trail.sites;
    return bridge_passes_over(forwarder->settings, delivery->destination) ||
           strstr(sites, forwarder->far_site) != NULL ||
           strlen(sites) >= forwarder->settings->max_hops * TRAIL_SITE_SIZE ||
           (forwarder->settings->on_demand && !topic_may_be_wanted(forwarder, delivery->destination.name));
}

static void extend_trail(trail_text out, const char *sites, const site_text own)
{
    size_t size = strnlen(sites, sizeof(trail_text) - 1);
    text_copy(out, sizeof(trail_text), sites);
    if (size < sizeof(trail_text) - 1 && strstr(sites, own) == NULL)
        text_copy(out + size, sizeof(trail_text) - size, own);
}

static Native__Forward describe(const struct delivery *delivery)
{
    const struct envelope *envelope = delivery->envelope;
    Native__Forward header = NATIVE__FORWARD__INIT;
    header.kind = (Native__Kind)delivery->destination.kind;
    header.name = (char *)delivery->destination.name;
    header.first_id =
        delivery->history.trail.sites[0] != '\0' ? delivery->history.trail.first_id : envelope->id;
    header.format = envelope->format;
    header.properties_size = envelope->properties_size;
    header.priority = envelope->priority;
    header.exact_priority = envelope->exact_priority;
    header.non_persistent = envelope->non_persistent;
    header.timestamp_ms = envelope->timestamp_ms;
    header.expires_ms = envelope->expires_ms;
    header.group = envelope->group;
    header.ends_group = envelope->ends_group;
    return header;
}

/* A topic's message is known by where it began, so that its copies count once by whichever ways they come. A
 * queue's has no copies, but may come back, so it is known by this crossing. */
static void write_forward(struct forwarder *forwarder, const struct delivery *delivery,
                          Native__Forward header, struct blob *payload)
{
    bool is_topic = delivery->destination.kind == KIND_TOPIC;
    uint8_t identity[TRAIL_SITE_SIZE + sizeof(uint64_t)];
    trail_text trail;
    extend_trail(trail, delivery->history.trail.sites, forwarder->own_site);
    put_u64(put_bytes(identity, is_topic ? trail : forwarder->own_site, TRAIL_SITE_SIZE),
            is_topic ? header.first_id : delivery->sequence);
    header.sequence = forwarder->last_sent;
    header.identity = (ProtobufCBinaryData){sizeof identity, identity};
    header.trail = trail;
    frame_append(client_output(forwarder->client), NATIVE__TYPE__FORWARD, &header, payload);
}

static int add_route(Native__Forward *header, const struct route *route, struct error *err)
{
    size_t size = 0;
    if (route == NULL)
        return 0;
    header->exchange = (char *)route->exchange.name;
    header->routing_keys = (char **)route->keys;
    header->n_routing_keys = route->key_count;
    for (size_t i = 0; i < route->key_count; i++)
        size += strlen(route->keys[i]) + sizeof(uint32_t);
    return size > ROUTE_SIZE_MAX
               ? error_set(err, ERR_LIMIT, "its routing keys are over %d bytes", ROUTE_SIZE_MAX)
               : 0;
}

static void add_lane(Native__Forward *header, struct outbox *outbox, const struct delivery *delivery)
{
    uint64_t *highest = &outbox->highest_sent[header->priority];
    header->lane = 1 + (uint32_t)(outbox - outbox->forwarder->outboxes) * PRIORITIES + header->priority;
    header->entry = delivery->sequence;
    header->may_repeat = delivery->redelivered || delivery->sequence <= *highest;
    *highest = MAXIMUM(*highest, delivery->sequence);
}

static struct blob *choose_payload(struct host *host, const struct delivery *delivery,
                                   Native__Forward *header)
{
    if (host->config.formats[header->format]->check != NULL)
        return blob_ref(delivery->payload);
    struct neutral message = neutral_of(host, delivery);
    header->format = FORMAT_NATIVE;
    header->properties_size = message.properties_size;
    return message.payload;
}

static int send_on(struct outbox *outbox, const struct delivery *delivery, struct error *err)
{
    struct forwarder *forwarder = outbox->forwarder;
    Native__Forward header = describe(delivery);
    struct blob *payload = choose_payload(forwarder->host, delivery, &header);
    struct route route;
    struct arena arena;
    arena_init(&arena);
    int rc =
        add_route(&header, consumer_route_of(outbox->base.consumer, delivery->sequence, &route, &arena), err);
    if (payload->size > forwarder->far_size_max)
        rc = error_set(err, ERR_LIMIT, "it is over the far side's limit of %" PRIu64 " bytes",
                       forwarder->far_size_max);
    if (rc == 0) {
        add_lane(&header, outbox, delivery);
        write_forward(forwarder, delivery, header, payload);
    }
    arena_reset(&arena);
    blob_unref(payload);
    return rc;
}

/* It pauses at one that cannot be sent, so that the next leaves only once that is set aside and committed. */
static bool deliver(void *arg, const struct delivery *delivery)
{
    struct outbox *outbox = arg;
    struct forwarder *forwarder = outbox->forwarder;
    bool is_skipped = delivery->destination.kind == KIND_TOPIC && skips_topic(forwarder, delivery);
    ASSERT(forwarder->last_sent - forwarder->last_settled < COUNT_OF(forwarder->unconfirmed));
    *unconfirmed_at(forwarder, ++forwarder->last_sent) =
        (struct unconfirmed){delivery->sequence, (uint8_t)(outbox - forwarder->outboxes), !is_skipped};
    if (!is_skipped && send_on(outbox, delivery, &outbox->defect) != 0) {
        forwarder->last_sent--;
        outbox->unsendable = delivery->sequence;
    }
    if (is_skipped || outbox->unsendable != 0)
        loop_defer(forwarder->host->loop, &forwarder->advance);
    return outbox->unsendable == 0 && client_has_room(forwarder->client) && !forwarder->host->is_draining;
}

static int open_outbox(struct forwarder *forwarder, enum outbox_kind kind, const char *topics,
                       struct error *err)
{
    static const struct consumer_ops ops = {.deliver = deliver};
    struct outbox *outbox = &forwarder->outboxes[kind];
    char name[LABEL_MAX + sizeof ".queues"];
    snprintf(name, sizeof name, "%s.%s", forwarder->settings->name,
             kind == OUTBOX_QUEUES ? "queues" : "topics");
    struct consumer_spec spec = {
        .destination = {KIND_TOPIC, "", topics},
        .selector = kind == OUTBOX_QUEUES ? "FALSE" : NULL,
        .subscriber = {BRIDGE_CLIENT_ID, name, .is_durable = true},
        .prefetch = {OUTBOX_WINDOW, WINDOW_BYTES},
        .label = forwarder->label,
        .ops = &ops,
        .arg = outbox,
    };
    if (outbox->base.session != NULL)
        return 0;
    outbox->forwarder = forwarder;
    /* One that is left from a section that had topics runs empty. */
    if (!subscription_redirect(forwarder->host->core->dispatcher, &spec) && kind == OUTBOX_TOPICS &&
        forwarder->settings->topics.count == 0)
        return 0;
    int rc = session_consume(&outbox->base, &forwarder->session, spec, err);
    return rc != 0 ? error_wrap(err, rc, "its subscription %s of client " BRIDGE_CLIENT_ID, name) : 0;
}

int outboxes_open(struct forwarder *forwarder, struct error *err)
{
    char topics[OPTION_TEXT_MAX];
    name_list_format(&forwarder->settings->topics, topics);
    int rc = open_outbox(forwarder, OUTBOX_QUEUES, BRIDGE_CLIENT_ID, err);
    return rc != 0
               ? rc
               : open_outbox(forwarder, OUTBOX_TOPICS, topics[0] != '\0' ? topics : BRIDGE_CLIENT_ID, err);
}

static void set_aside(const struct outbox *outbox, uint64_t entry, const char *cause)
{
    const struct forwarder *forwarder = outbox->forwarder;
    char queue[sizeof REFUSED_PREFIX + LABEL_MAX];
    char fate[sizeof "goes to " + sizeof queue];
    snprintf(queue, sizeof queue, REFUSED_PREFIX "%s", forwarder->settings->name);
    snprintf(fate, sizeof fate, "goes to %s", queue);
    if (consumer_find_custody(outbox->base.consumer, entry) == CUSTODY_CONSUMER)
        consumer_set_aside(outbox->base.consumer, entry, queue, cause);
    report_refusal(forwarder->report, fate, cause);
}

void outboxes_resume(struct forwarder *forwarder)
{
    for (struct outbox *outbox = forwarder->outboxes; outbox < forwarder->outboxes + OUTBOXES; outbox++) {
        if (outbox->unsendable != 0)
            set_aside(outbox, outbox->unsendable, outbox->defect.text);
        outbox->unsendable = 0;
        if (outbox->base.session != NULL && forwarder->is_flowing && !forwarder->host->is_draining &&
            client_has_room(forwarder->client))
            session_consumer_want(&outbox->base, true);
    }
}

void outboxes_recall(struct forwarder *forwarder)
{
    for (struct outbox *outbox = forwarder->outboxes; outbox < forwarder->outboxes + OUTBOXES; outbox++) {
        if (outbox->base.session != NULL)
            consumer_return_unseen(outbox->base.consumer, 0);
        outbox->unsendable = 0;
    }
    forwarder->last_sent = forwarder->last_settled = 0;
}

/* Acknowledges the next deliveries, up to `last`, for as long as they are of one outbox. */
static void settle_run(struct forwarder *forwarder, uint64_t last)
{
    uint64_t entries[SETTLED_MAX];
    struct settle settle = {SETTLE_ACKNOWLEDGE, .sequences = entries};
    uint8_t outbox = unconfirmed_at(forwarder, forwarder->last_settled + 1)->outbox;
    for (; forwarder->last_settled < last && settle.count < SETTLED_MAX; forwarder->last_settled++) {
        const struct unconfirmed *delivery = unconfirmed_at(forwarder, forwarder->last_settled + 1);
        if (delivery->outbox != outbox)
            break;
        entries[settle.count++] = delivery->entry;
        forwarder->report->moved += delivery->is_sent;
    }
    session_settle(&forwarder->outboxes[outbox].base, &settle, ERROR_IGNORED);
}

static void settle_up_to(struct forwarder *forwarder, uint64_t last)
{
    while (forwarder->last_settled < last)
        settle_run(forwarder, last);
}

void outboxes_settle_unsent(struct forwarder *forwarder)
{
    uint64_t last = forwarder->last_settled;
    while (last < forwarder->last_sent && !unconfirmed_at(forwarder, last + 1)->is_sent)
        last++;
    settle_up_to(forwarder, last);
}

int outboxes_settle(struct forwarder *forwarder, uint64_t sequence, const char *refusal, struct error *err)
{
    if (sequence <= forwarder->last_settled || sequence > forwarder->last_sent)
        return error_set(err, ERR_INVALID, "it answers message %" PRIu64 ", which is not in flight",
                         sequence);
    settle_up_to(forwarder, sequence - (refusal != NULL));
    if (refusal != NULL) {
        const struct unconfirmed *delivery = unconfirmed_at(forwarder, ++forwarder->last_settled);
        set_aside(&forwarder->outboxes[delivery->outbox], delivery->entry, refusal);
    }
    outboxes_settle_unsent(forwarder);
    return 0;
}
