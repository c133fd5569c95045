/* Storing a message. All its queues take it, or none does, but for those whose own length limit turns it
 * away. */
#include "broker/core/routing/internal.h"

#include <inttypes.h>

static int check_room(const struct routing *routing, struct error *err)
{
    const struct send *send = routing->send;
    const struct queue *full = routing->full;
    bool holds = full != NULL && full->settings.stored.overflow == OVERFLOW_HOLD;
    if (full != NULL && !send->is_notice && !(holds && send->may_overfill))
        return error_set(err, holds ? ERR_BUSY : ERR_LIMIT,
                         "the %s %s is full: it has %" PRIu64 " messages of %" PRIu64 " bytes",
                         full->subscription != NULL ? "subscription" : "queue",
                         full->subscription != NULL ? full->subscription->name : full->name, full->messages,
                         full->bytes);
    if (routing->is_turned_away && send->outcome == NULL && routing->router->targets.count == 0)
        return error_set(err, ERR_LIMIT, "the queue is at the length that it was declared with");
    return send->transaction == NULL
               ? 0
               : transaction_check_room(send->transaction, MAXIMUM(routing->router->targets.count, 1), err);
}

/* A message that goes straight to a queue needs none. */
static bool needs_note(const struct routing *routing, struct destination part)
{
    const struct route *route = routing->send->route;
    return routing->schedule != NULL || routing->past->occurrence > 0 || routing->past->death != DEATH_NONE ||
           routing->send->trail.sites != NULL || routing->send->came_by != NULL ||
           (route != NULL ? route->exchange.name[0] != '\0' || route->key_count > 1
                          : kind_is_topic(part.kind));
}

static OUT_OF_LINE struct blob *make_note(const struct routing *routing, struct destination part)
{
    Record__Note note = *routing->past;
    Record__Route route;
    if (note.death == DEATH_NONE && routing->send->route == NULL) {
        note.kind = (Record__Kind)part.kind;
        note.name = (char *)part.name;
    }
    bool keeps_old_route = routing->send->came_by != NULL && routing->schedule == NULL;
    note.route = route_encode(keeps_old_route ? routing->send->came_by : routing->send->route, &route);
    note.schedule = routing->schedule;
    note.partition = routing->send->partition;
    if (routing->send->trail.sites != NULL) {
        note.trail = (char *)routing->send->trail.sites;
        note.first_id = routing->send->trail.first_id;
    }
    return pack_to_blob(&note);
}

/* Whether its times to live count from a commit. Format 1 has no place for that, and counts from the send. */
static bool starts_at_commit(const struct routing *routing)
{
    return routing->send->transaction != NULL && routing->schedule == NULL &&
           routing->router->base->data_format >= DATA_FORMAT_2;
}

static struct message make_message(const struct routing *routing, size_t index, size_t copies)
{
    struct message message = {routing->send->envelope, .note = NULL};
    if (needs_note(routing, routing->parts.at[index]))
        message.note = make_note(routing, routing->parts.at[index]);
    struct envelope *envelope = &message.envelope;
    envelope->id = routing->router->base->next_id;
    envelope->size = (uint32_t)routing->send->payload.size;
    envelope->is_shared = copies > 1;
    envelope->rank = 0;
    if (routing->schedule != NULL) {
        envelope->expires_ms = routing->schedule->due_ms;
    } else if (starts_at_commit(routing)) {
        envelope->expires_ms = routing->send->expiry_is_relative ? 0 : envelope->expires_ms;
    } else if (routing->max_ttl_ms[index] != 0) {
        envelope_cap(envelope, base_wall_ms(routing->router->base) + routing->max_ttl_ms[index]);
    }
    return message;
}

/* The caller frees it. */
static OUT_OF_LINE uint64_t *list_latest(struct router *router, const uint64_t *ids, size_t count)
{
    uint64_t *latest_ms = memory_allocate(count * sizeof *latest_ms);
    uint64_t now_ms = base_wall_ms(router->base);
    for (size_t i = 0; i < count; i++) {
        uint64_t ttl_ms = queue_find(router->queues, ids[i])->settings.max_ttl_ms;
        latest_ms[i] = ttl_ms != 0 ? now_ms + ttl_ms : 0;
    }
    return latest_ms;
}

/* As in Stage, or NULL if no copy has one. The caller frees it. */
static uint64_t *list_ttls(const struct routing *routing, size_t index, const Record__Enqueue *record)
{
    const struct envelope *envelope = &routing->send->envelope;
    uint64_t common_ms = routing->max_ttl_ms[index] + (routing->max_ttl_ms[index] != 0);
    if (routing->send->expiry_is_relative && envelope->expires_ms != 0)
        common_ms = least_given(common_ms, 1 + envelope->expires_ms -
                                               MINIMUM(envelope->expires_ms, envelope->timestamp_ms));
    if (record->n_queues == 0 || (common_ms == 0 && !routing->has_ttl_policy))
        return NULL;
    uint64_t *ttls_ms = memory_allocate(record->n_queues * sizeof *ttls_ms);
    for (size_t i = 0; i < record->n_queues; i++) {
        uint64_t own_ms = queue_find(routing->router->queues, record->queues[i])->settings.max_ttl_ms;
        ttls_ms[i] = least_given(common_ms, own_ms + (own_ms != 0));
    }
    return ttls_ms;
}

static OUT_OF_LINE void stage(const struct routing *routing, size_t index, const Record__Enqueue *record,
                              struct bytes payload)
{
    Record__Stage step = RECORD__STAGE__INIT;
    step.transaction = routing->send->transaction->id;
    step.n_queues = record->n_queues;
    step.queues = record->queues;
    step.envelope = record->envelope;
    step.n_latest_ms = record->n_latest_ms;
    step.latest_ms = record->latest_ms;
    step.producer = record->producer;
    step.producer_sequence = record->producer_sequence;
    step.ttls_ms = starts_at_commit(routing) ? list_ttls(routing, index, record) : NULL;
    step.n_ttls_ms = step.ttls_ms != NULL ? step.n_queues : 0;
    base_record_within(routing->router->base, RECORD__TYPE__STAGE, &step, frame_head_size(&step), payload);
    free(step.ttls_ms);
}

/* Queues that dead-letter what they turn away have taken the message for that alone. */
static OUT_OF_LINE void expel(struct router *router, uint64_t first_sequence, size_t count)
{
    for (uint64_t sequence = first_sequence; sequence < first_sequence + count; sequence++) {
        struct entry *entry = entry_find(router->queues, sequence);
        const struct queue *queue = entry->level->queue;
        if (queue_would_overflow(queue, 0, 0) &&
            queue->settings.waiting.overflow == OVERFLOW_TURN_AWAY_AND_DEAD_LETTER)
            entry_die(router->queues, entry, DEATH_OVERFLOW, NULL);
    }
}

static void record_part(const struct routing *routing, size_t index, const struct producer *producer,
                        uint64_t sequence)
{
    const struct send *send = routing->send;
    struct router *router = routing->router;
    size_t first = index == 0 ? 0 : routing->ends[index - 1];
    Record__Enqueue record = RECORD__ENQUEUE__INIT;
    record.n_queues = routing->ends[index] - first;
    record.producer = producer != NULL ? producer->id : 0;
    record.producer_sequence = producer != NULL ? sequence : 0;
    record.now_ms = routing->needs_time ? base_wall_ms(router->base) : 0;
    if (record.n_queues == 0 && record.producer == 0)
        return;
    struct message message = make_message(routing, index, record.n_queues);
    Record__Envelope envelope = message_encode(&message);
    struct bytes payload = {0};
    if (record.n_queues > 0) {
        record.queues = router->targets.at + first;
        record.envelope = &envelope;
        payload = send->payload;
    }
    if (record.n_queues > 0 && routing->has_ttl_policy && !starts_at_commit(routing)) {
        record.n_latest_ms = record.n_queues;
        record.latest_ms = list_latest(router, record.queues, record.n_queues);
    }
    size_t head_bound =
        frame_head_bound((record.n_queues + record.n_latest_ms) * VARINT_SIZE_MAX + envelope.note.len);
    if (send->transaction == NULL)
        base_record_within(router->base, RECORD__TYPE__ENQUEUE, &record, head_bound, payload);
    else
        stage(routing, index, &record, payload);
    if (routing->is_turned_away && send->transaction == NULL)
        expel(router, envelope.id, record.n_queues);
    if (record.latest_ms != NULL)
        free(record.latest_ms);
    message_release(&message);
}

static void record_parts(const struct routing *routing, const struct producer *producer, uint64_t sequence)
{
    /* Only the commit can tell whether a staged token is a repeat, and it must then drop every part. */
    bool is_undecided = routing->send->token.size > 0 && routing->send->transaction != NULL;
    if (routing->stream != NULL)
        partition_append(routing->stream, routing->send, producer, sequence);
    for (size_t i = 0; routing->stream == NULL && i < routing->parts.count; i++) {
        bool follows = i > 0 && is_undecided && routing->ends[i] > routing->ends[i - 1];
        record_part(routing, i, i == 0 || follows ? producer : NULL, i == 0 ? sequence : 0);
    }
}

/* Counts what no queue has taken, or one has turned away, unless the sender hears of it. */
static void count_drops(const struct routing *routing)
{
    const struct send *send = routing->send;
    struct router *router = routing->router;
    if (routing->refuser != NULL && !send->hears_of_refusal)
        queue_count_drop(router->queues, routing->refuser, DROP_OVERFLOW);
    else if (router->targets.count == 0 && routing->stream == NULL && !routing->is_turned_away &&
             !send->is_mandatory && !send->is_notice)
        send_count_drop(router->base, send, DROP_UNROUTABLE);
}

static int store(struct router *router, const struct send *send, struct error *err)
{
    static const Record__Note no_past = RECORD__NOTE__INIT;
    struct routing routing;
    if (base_check_refusal(router->base, err) != 0)
        return ERR_NO_SPACE;
    int rc = routing_run(&routing, router, send, &no_past, err);
    if (rc == 0)
        rc = check_room(&routing, err);
    if (rc != 0)
        return rc;
    if (send->outcome != NULL)
        *send->outcome = routing.is_turned_away                                ? OUTCOME_TURNED_AWAY
                         : router->targets.count > 0 || routing.stream != NULL ? OUTCOME_STORED
                                                                               : OUTCOME_UNROUTED;
    if (send->lag != NULL)
        *send->lag = routing.lag;
    count_drops(&routing);
    /* What a sender is told to try again must not count as sent. */
    bool counts = send->outcome == NULL || *send->outcome == OUTCOME_STORED;
    if (send->token.size > 0 && counts)
        record_parts(&routing, token_need(router->producers, token_of_send(send)), 1);
    else
        record_parts(&routing, send->producer, send->sequence);
    return 0;
}

static bool is_repeat(struct router *router, const struct send *send)
{
    const struct producer *producer =
        send->token.size > 0 ? token_find(router->producers, token_of_send(send)) : send->producer;
    return producer != NULL &&
           producer_recall(producer, send->token.size > 0 ? 1 : send->sequence) == SEQUENCE_STORED;
}

static int check_right(struct router *router, const struct send *send, struct error *err)
{
    if (send->user == NULL || send->user->has_everything[RIGHT_WRITE])
        return 0;
    if (send->route == NULL && send->destination.kind == KIND_STREAM)
        return user_check(send->user, RIGHT_WRITE, send->destination, err);
    if (send->route == NULL)
        return destination_check_right(router->queues, send->user, RIGHT_WRITE, send->destination, err);
    struct destination exchange = send->route->exchange;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < send->route->key_count; i++)
        rc = exchange.name[0] == '\0'
                 ? queue_check_right(router->queues, send->user, RIGHT_WRITE,
                                     destination_beside(exchange, KIND_QUEUE, send->route->keys[i]), err)
                 : user_check_passage(send->user, RIGHT_WRITE, exchange, send->route->keys[i], err);
    return rc;
}

int router_send(struct router *router, const struct send *send, struct error *err)
{
    ASSERT(send->envelope.priority < PRIORITIES && send->envelope.properties_size <= send->payload.size);
    ASSERT(send->route == NULL || (send->route->key_count > 0 && send->route->key_count <= ROUTE_KEYS_MAX));
    if (send->outcome != NULL)
        *send->outcome = OUTCOME_STORED;
    int rc = check_right(router, send, err);
    /* A producer whose right has gone since must still learn that its own send was stored. */
    if ((rc == 0 || send->token.size == 0) && is_repeat(router, send)) {
        send_count_drop(router->base, send, DROP_DUPLICATE);
        return 0;
    }
    if (rc == 0)
        rc = store(router, send, err);
    if (rc != 0 && rc != ERR_BUSY && rc != ERR_UNFINISHED && send->transaction != NULL)
        transaction_doom(send->transaction, rc, err);
    return rc;
}

int router_send_again(struct router *router, const struct entry *entry, const Record__Note *note,
                      uint64_t expires_ms)
{
    const Record__Schedule *schedule = note->schedule;
    struct route route;
    struct routing routing;
    struct send send = {
        .destination = {(enum destination_kind)note->kind, "", note->name},
        .route = route_decode(note->route, &route),
        .partition = note->partition,
        .envelope = entry->message.envelope,
        .payload = blob_bytes(entry->message.payload),
        .client_id = schedule != NULL && schedule->client_id[0] != '\0' ? schedule->client_id : NULL,
        .verdicts = &router->rerouting_verdicts,
    };
    if (router->unfinished_rerouting != entry->sequence)
        verdicts_clear(send.verdicts);
    send.envelope.expires_ms = expires_ms;
    int rc = routing_run(&routing, router, &send, note, ERROR_IGNORED);
    router->unfinished_rerouting = rc == ERR_UNFINISHED ? entry->sequence : 0;
    if (rc == ERR_UNFINISHED)
        return rc;
    if (rc == 0)
        record_parts(&routing, NULL, 0);
    /* A dead letter that no queue takes is kept. */
    if (note->death != DEATH_NONE && (rc != 0 || router->targets.count == 0))
        return rc;
    if (rc == 0)
        count_drops(&routing);
    else if (rc != ERR_LIMIT)
        send_count_drop(router->base, &send, DROP_UNROUTABLE);
    return rc;
}

struct router *router_new(struct transactions *transactions)
{
    struct router *router = NEW(struct router);
    *router = (struct router){.base = transactions->base,
                              .producers = transactions->producers,
                              .queues = transactions->queues,
                              .streams = transactions->streams,
                              .exchanges = transactions->dispatcher->exchanges};
    return router;
}

void router_free(struct router *router)
{
    verdicts_clear(&router->rerouting_verdicts);
    free(router->targets.at);
    free(router);
}
