/* The far end of another group's bridge. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/producer/producer.h"
#include "broker/core/queue/queue.h"
#include "broker/model/conventions.h"
#include "broker/model/names.h"
#include "broker/protocols/native/session.h"

enum {
    EXACT_PRIORITY_MOST = 256,
};

static bool is_trail(const char *text)
{
    size_t sites = 0;
    for (; *text != '\0'; text += TRAIL_SITE_SIZE, sites++)
        if (strspn(text, "0123456789abcdef") != TRAIL_SITE_SIZE - 1 || text[TRAIL_SITE_SIZE - 1] != ',')
            return false;
    return sites > 0 && sites <= TRAIL_SITES_MAX;
}

static bool is_route(const Native__Forward *request)
{
    bool fits =
        request->n_routing_keys <= ROUTE_KEYS_MAX && strlen(request->exchange) <= DESTINATION_NAME_MAX;
    for (size_t i = 0; fits && i < request->n_routing_keys; i++)
        fits = strlen(request->routing_keys[i]) <= DESTINATION_NAME_MAX;
    return fits && (request->n_routing_keys == 0 || request->kind == NATIVE__KIND__QUEUE);
}

static int check_request(const struct host *host, const Native__Forward *request, size_t size,
                         struct error *err)
{
    if (request->kind != NATIVE__KIND__QUEUE && request->kind != NATIVE__KIND__TOPIC)
        return error_set(err, ERR_INVALID, "only queues and topics are forwarded");
    if (request->format >= FORMATS || host->config.formats[request->format]->check == NULL)
        return error_set(err, ERR_INVALID, "this broker takes no forwarded message in format %u",
                         request->format);
    if (request->identity.len == 0 || request->identity.len > FORWARD_IDENTITY_MAX ||
        !is_trail(request->trail) || request->properties_size > size || request->priority >= PRIORITIES ||
        request->exact_priority > EXACT_PRIORITY_MOST || request->timestamp_ms > INT64_MAX ||
        request->expires_ms > INT64_MAX || !is_route(request))
        return error_set(err, ERR_INVALID, "the forwarded message's envelope is malformed");
    return name_check((struct destination){(enum destination_kind)request->kind, "", request->name}, false,
                      err);
}

static int store(struct session *session, const Native__Forward *request, struct bytes payload,
                 struct error *err)
{
    const struct host *host = session->client.host;
    int rc = check_request(host, request, payload.size, err);
    if (rc != 0)
        return rc;
    struct route came_by = {{KIND_EXCHANGE, "", request->exchange},
                            (const char *const *)request->routing_keys,
                            request->n_routing_keys};
    struct send send = {
        .destination = {(enum destination_kind)request->kind, "", request->name},
        .envelope = {.timestamp_ms = request->timestamp_ms,
                     .expires_ms = request->expires_ms,
                     .group = request->group,
                     .properties_size = request->properties_size,
                     .exact_priority = (uint16_t)request->exact_priority,
                     .format = (uint8_t)request->format,
                     .priority = (uint8_t)request->priority,
                     .non_persistent = request->non_persistent,
                     .ends_group = request->ends_group},
        .payload = payload,
        .trail = {request->trail, request->first_id},
        .came_by = came_by.key_count > 0 ? &came_by : NULL,
        .token = {request->identity.data, request->identity.len},
        .user = session->client.user,
    };
    rc = host->config.formats[request->format]->check(&send.envelope, payload, send.user, err);
    /* A limit that the message itself is over will not pass, as a full queue does. */
    return rc == ERR_LIMIT ? ERR_INVALID : rc != 0 ? rc : client_send(&session->client, &send, err);
}

static bool is_for_good(Native__Code code)
{
    return code != NATIVE__CODE__LIMIT && code != NATIVE__CODE__DISK_FULL;
}

static struct watermark open_watermark(const struct session *session, const Native__Forward *request)
{
    struct core *core = session->client.host->core;
    uint8_t space[sizeof session->id + 1];
    uint8_t *end = put_bytes(space, session->id, session->by_id.keylen);
    *end++ = (uint8_t)request->lane;
    struct bytes name = {space, (size_t)(end - space)};
    _Static_assert(sizeof space <= WATERMARK_NAME_MAX, "a lane's name fits");
    struct watermark watermark = watermark_open(core->producers, name);
    /* Its data has been put back to an earlier state, so the same entries are now other messages. */
    return !request->may_repeat && watermark_has_passed(&watermark, request->entry)
               ? watermark_reset(core->producers, name)
               : watermark;
}

/* The identity still counts: a topic's message may come by another way, and a broker of an earlier release
 * knows only that. A sender settles the refusals that it has heard before it calls again, so those in doubt
 * are all among the ones that are remembered. */
static int store_in_lane(struct session *session, const Native__Forward *request, struct bytes payload,
                         struct error *err)
{
    if (request->lane > UINT8_MAX || request->entry == 0)
        return error_set(err, ERR_INVALID, "the forwarded message's lane or entry is out of range");
    if (session->refused_forwards == WATERMARK_REFUSALS_MAX)
        return error_set(err, ERR_LIMIT, "it has refused %d messages, and takes more on a new connection",
                         WATERMARK_REFUSALS_MAX);
    struct watermark watermark = open_watermark(session, request);
    enum verdict earlier = watermark_recall(&watermark, request->entry);
    if (earlier == VERDICT_STORED) {
        struct send repeat = {.destination = {(enum destination_kind)request->kind, "", request->name}};
        send_count_drop(session->client.host->core->base, &repeat, DROP_DUPLICATE);
        return 0;
    }
    int rc = earlier == VERDICT_REFUSED
                 ? error_set(err, ERR_INVALID, "it was refused on a connection that ended before the answer")
                 : store(session, request, payload, err);
    if (rc == ERR_UNFINISHED || !is_for_good(code_of(rc)))
        return rc;
    watermark_note(&watermark, request->entry, rc == 0 ? VERDICT_STORED : VERDICT_REFUSED);
    session->refused_forwards += rc != 0;
    return rc;
}

static int check_standing(const struct host *host, struct error *err)
{
    return host->is_retired ? error_set(err, ERR_INVALID, "group %s is retired", host->config.group) : 0;
}

int session_on_forward(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Forward *request = frame->header;
    int rc = check_standing(session->client.host, err);
    if (rc == 0)
        rc = client_check_send(&session->client);
    if (rc == 0)
        rc = session_take_sequence(session, request->sequence, err);
    if (rc != 0 || session->drops_forwards)
        return rc;
    rc = (request->lane != 0 ? store_in_lane : store)(session, request, frame->body, err);
    if (rc == ERR_UNFINISHED)
        return session_put_back_sequence(session);
    Native__Code code = code_of(rc);
    if (code != NATIVE__CODE__OK) {
        session_refuse(session, request->sequence, code, err);
        session->drops_forwards = !is_for_good(code);
        return 0;
    }
    session->confirm = request->sequence;
    session->confirm_barrier = core_barrier(session->client.host->core);
    return 0;
}

static Native__Demand__Level level_of(const struct client *client, struct destination destination)
{
    struct core *core = client->host->core;
    struct error ignored;
    if (name_check(destination, false, &ignored) != 0 ||
        destination_check_right(core->queues, client->user, RIGHT_WRITE, destination, &ignored) != 0)
        return NATIVE__DEMAND__LEVEL__FORBIDDEN;
    return destination_is_wanted(core->dispatcher, destination, BRIDGE_CLIENT_ID)
               ? NATIVE__DEMAND__LEVEL__WANTED
               : NATIVE__DEMAND__LEVEL__UNWANTED;
}

int session_on_probe(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Probe *request = frame->header;
    Native__Demand__Level levels[PROBED_MAX];
    Native__Demand answer = NATIVE__DEMAND__INIT;
    if (request->n_queues + request->n_topics > PROBED_MAX)
        return error_set(err, ERR_INVALID, "a Probe can have %d names", PROBED_MAX);
    if (check_standing(session->client.host, err) != 0)
        return ERR_INVALID;
    answer.levels = levels;
    for (size_t i = 0; i < request->n_queues; i++)
        levels[answer.n_levels++] =
            level_of(&session->client, (struct destination){KIND_QUEUE, "", request->queues[i]});
    for (size_t i = 0; i < request->n_topics; i++)
        levels[answer.n_levels++] =
            level_of(&session->client, (struct destination){KIND_TOPIC, "", request->topics[i]});
    session_answer(session, NATIVE__TYPE__DEMAND, &answer);
    return 0;
}
