/* Routing a message to its queues. All of them take it, or none does. */
#include "broker/core/internal.h"

#include <inttypes.h>

#define COMPOSITE_BYTES_MAX (64 * MIB) /* each part is journalled with the payload */

/* One send on its way. The queues' ids are in core->targets. */
struct routing {
    struct core *core;
    const struct send *send;
    struct parts parts;
    size_t ends[COMPOSITE_PARTS_MAX]; /* of each part's queues */
    uint64_t max_ttl_ms[COMPOSITE_PARTS_MAX];
    Record__Schedule *schedule; /* NULL: now */
    uint64_t occurrence;
    struct queue *full; /* one that has reached its limit */
};

static bool is_full(const struct core *core, struct queue *queue)
{
    const struct policy *policy = queue_policy(core, queue);
    return policy->when_full != FULL_DROP_OLDEST && queue->kind != RECORD__KIND__SUBSCRIPTION &&
           ((policy->max_messages != 0 && queue->messages >= policy->max_messages) ||
            (policy->max_size != 0 && queue->bytes >= policy->max_size));
}

static void note_if_full(struct routing *routing, struct queue *queue)
{
    if (is_full(routing->core, queue) && (routing->full == NULL || queue->policy.when_full == FULL_REFUSE))
        routing->full = queue;
}

static bool wants(const struct routing *routing, const struct queue *queue)
{
    const struct send *send = routing->send;
    const struct subscription *subscription = queue->subscription;
    if (send->only_for != NULL && send->only_for->subscription != queue)
        return false;
    if (subscription == NULL)
        return true;
    if (subscription->no_local && send->client_id != NULL &&
        strcmp(subscription->client_id, send->client_id) == 0)
        return false;
    return subscription->selector == NULL ||
           message_matches(routing->core, subscription->selector,
                           &(struct delivery){.envelope = &send->envelope}, send->payload);
}

static void consider(void *arg, const struct binding *binding)
{
    struct routing *routing = arg;
    struct queue *queue = binding->owner;
    if (queue->routing == routing->core->routing)
        return;
    queue->routing = routing->core->routing;
    if (wants(routing, queue)) {
        ids_add(&routing->core->targets, queue->id);
        note_if_full(routing, queue);
    }
}

static int route_part(struct routing *routing, size_t index, struct error *err)
{
    struct core *core = routing->core;
    struct destination part = routing->parts.at[index];
    struct queue *queue = NULL;
    int rc = routing->send->is_notice && part.kind == KIND_TOPIC ? name_check(part, false, err)
                                                                 : destination_open(core, part, &queue, err);
    if (rc != 0)
        return rc;
    routing->max_ttl_ms[index] =
        queue != NULL ? queue_policy(core, queue)->max_ttl_ms : destination_policy(core, part).max_ttl_ms;
    if (queue != NULL)
        note_if_full(routing, queue);
    core->routing++;
    if (routing->schedule != NULL)
        ids_add(&core->targets, queue_need(core, RECORD__KIND__SCHEDULE, SCHEDULE_NAME)->id);
    else if (kind_is_topic(part.kind))
        patterns_match(&core->routes, part, consider, routing);
    else if (queue != NULL)
        ids_add(&core->targets, queue->id);
    routing->ends[index] = core->targets.count;
    return 0;
}

static int route(struct routing *routing, struct error *err)
{
    const struct send *send = routing->send;
    int rc = name_split(&routing->parts, send->destination, err);
    if (rc == 0 && (routing->parts.count - 1) * send->payload.size > COMPOSITE_BYTES_MAX)
        return error_set(err, ERR_LIMIT, "the further copies for a composite destination may take %d MiB",
                         (int)(COMPOSITE_BYTES_MAX / MIB));
    routing->core->targets.count = 0;
    routing->full = NULL;
    for (size_t i = 0; rc == 0 && i < routing->parts.count; i++)
        rc = route_part(routing, i, err);
    return rc;
}

static int check_room(const struct routing *routing, struct error *err)
{
    const struct send *send = routing->send;
    const struct queue *full = routing->full;
    bool holds = full != NULL && full->policy.when_full == FULL_HOLD;
    if (full != NULL && !send->is_notice && !(holds && send->may_overfill))
        return error_set(err, holds ? ERR_BUSY : ERR_LIMIT,
                         "the %s %s is full: it has %" PRIu64 " messages of %" PRIu64 " bytes",
                         full->subscription != NULL ? "subscription" : "queue",
                         full->subscription != NULL ? full->subscription->name : full->name, full->messages,
                         full->bytes);
    return send->transaction == NULL
               ? 0
               : transaction_check_room(send->transaction, MAXIMUM(routing->core->targets.count, 1), err);
}

static struct blob *make_note(const struct routing *routing, struct destination part)
{
    Record__Note note = RECORD__NOTE__INIT;
    if (routing->schedule == NULL && routing->occurrence == 0 && !kind_is_topic(part.kind))
        return NULL;
    note.kind = (Record__Kind)part.kind;
    note.name = (char *)part.name;
    note.occurrence = routing->occurrence;
    note.schedule = routing->schedule;
    return pack_to_blob(&note);
}

static struct message make_message(const struct routing *routing, size_t index, size_t copies)
{
    struct message message = {routing->send->envelope, .note = make_note(routing, routing->parts.at[index])};
    struct envelope *envelope = &message.envelope;
    envelope->id = routing->core->next_id;
    envelope->size = (uint32_t)routing->send->payload.size;
    envelope->is_shared = copies > 1;
    if (routing->schedule != NULL) {
        envelope->expires_ms = routing->schedule->due_ms;
    } else if (routing->max_ttl_ms[index] != 0) {
        uint64_t latest_ms = core_wall_ms(routing->core) + routing->max_ttl_ms[index];
        envelope->expires_ms =
            envelope->expires_ms == 0 ? latest_ms : MINIMUM(envelope->expires_ms, latest_ms);
    }
    return message;
}

static void record_part(const struct routing *routing, size_t index)
{
    const struct send *send = routing->send;
    size_t first = index == 0 ? 0 : routing->ends[index - 1];
    Record__Enqueue record = RECORD__ENQUEUE__INIT;
    record.n_queues = routing->ends[index] - first;
    record.producer = index == 0 && send->producer != NULL ? send->producer->id : 0;
    record.producer_sequence = record.producer != 0 ? send->sequence : 0;
    if (record.n_queues == 0 && record.producer == 0)
        return;
    struct message message = make_message(routing, index, record.n_queues);
    Record__Envelope envelope = message_encode(&message);
    struct bytes payload = {0};
    if (record.n_queues > 0) {
        record.queues = routing->core->targets.at + first;
        record.envelope = &envelope;
        payload = send->payload;
    }
    if (send->transaction == NULL) {
        core_record(routing->core, RECORD__TYPE__ENQUEUE, &record, payload);
    } else {
        Record__Stage stage = RECORD__STAGE__INIT;
        stage.transaction = send->transaction->id;
        stage.n_queues = record.n_queues;
        stage.queues = record.queues;
        stage.envelope = record.envelope;
        stage.producer = record.producer;
        stage.producer_sequence = record.producer_sequence;
        core_record(routing->core, RECORD__TYPE__STAGE, &stage, payload);
    }
    message_release(&message);
}

static void begin_routing(struct routing *routing, struct core *core, const struct send *send)
{
    routing->core = core;
    routing->send = send;
    routing->schedule = NULL;
    routing->occurrence = 0;
}

static int store(struct core *core, const struct send *send, struct error *err)
{
    struct routing routing;
    Record__Schedule schedule;
    if (core->refusal != NULL)
        return error_set(err, ERR_NO_SPACE, "%s", core->refusal);
    begin_routing(&routing, core, send);
    routing.schedule = schedule_is_later(&send->schedule) ? &schedule : NULL;
    int rc = routing.schedule != NULL ? schedule_encode(core, send, &schedule, err) : 0;
    if (rc == 0)
        rc = route(&routing, err);
    if (rc == 0)
        rc = check_room(&routing, err);
    for (size_t i = 0; rc == 0 && i < routing.parts.count; i++)
        record_part(&routing, i);
    return rc;
}

int core_send(struct core *core, const struct send *send, struct error *err)
{
    ASSERT(send->envelope.priority < PRIORITIES && send->envelope.properties_size <= send->payload.size);
    if (send->producer != NULL && producer_recall(send->producer, send->sequence) == SEQUENCE_STORED)
        return 0;
    int rc = store(core, send, err);
    if (rc != 0 && rc != ERR_BUSY && send->transaction != NULL)
        transaction_doom(send->transaction, rc, err);
    return rc;
}

int send_occurrence(struct core *core, const struct send *send, uint64_t occurrence, struct error *err)
{
    struct routing routing;
    begin_routing(&routing, core, send);
    routing.occurrence = occurrence;
    int rc = route(&routing, err);
    for (size_t i = 0; rc == 0 && i < routing.parts.count; i++)
        record_part(&routing, i);
    return rc;
}

struct fullness {
    const struct core *core;
    bool is_full;
};

static void note_holding(struct fullness *fullness, struct queue *queue)
{
    fullness->is_full |=
        queue != NULL && is_full(fullness->core, queue) && queue->policy.when_full == FULL_HOLD;
}

static void note_holding_subscriber(void *fullness, const struct binding *binding)
{
    note_holding(fullness, binding->owner);
}

bool destination_is_full(struct core *core, struct destination destination)
{
    struct fullness fullness = {core, false};
    struct parts parts;
    struct error ignored;
    if (name_split(&parts, destination, &ignored) != 0)
        return false;
    for (size_t i = 0; i < parts.count; i++) {
        if (!kind_is_topic(parts.at[i].kind))
            note_holding(&fullness, destination_find(core, parts.at[i]));
        else if (name_check(parts.at[i], false, &ignored) == 0)
            patterns_match(&core->routes, parts.at[i], note_holding_subscriber, &fullness);
    }
    return fullness.is_full;
}
