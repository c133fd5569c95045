/* The far end of another group's bridge. */
#include "broker/model/names.h"
#include "broker/protocols/native/connection.h"
#include "broker/session/destinations.h"
#include "broker/session/sending.h"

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

struct forwarded {
    struct native_connection *connection;
    const Native__Forward *request;
    struct bytes payload;
};

static int store(void *arg, struct error *err)
{
    const struct forwarded *message = arg;
    const Native__Forward *request = message->request;
    struct client *client = &message->connection->client;
    int rc = check_request(client->host, request, message->payload.size, err);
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
        .payload = message->payload,
        .trail = {request->trail, request->first_id},
        .came_by = came_by.key_count > 0 ? &came_by : NULL,
        .token = {request->identity.data, request->identity.len},
    };
    rc = client->host->config.formats[request->format]->check(&send.envelope, send.payload,
                                                              client->session.user, err);
    /* A limit that the message itself is over will not pass, as a full queue does. */
    if (rc != 0)
        return rc == ERR_LIMIT ? ERR_INVALID : rc;
    return client_send(client, &send, err);
}

/* The identity still counts: a topic's message may come by another way, and a broker of an earlier release
 * knows only that. */
static int store_in_lane(struct forwarded *message, struct error *err)
{
    struct native_connection *connection = message->connection;
    const Native__Forward *request = message->request;
    uint8_t name[sizeof connection->id + 1];
    if (request->lane > UINT8_MAX || request->entry == 0)
        return error_set(err, ERR_INVALID, "the forwarded message's lane or entry is out of range");
    put_u8(put_bytes(name, connection->id, connection->id_size), (uint8_t)request->lane);
    struct destination destination = {(enum destination_kind)request->kind, "", request->name};
    struct bytes sender = {name, connection->id_size + 1};
    struct numbered_send send = {
        sender, request->entry, request->may_repeat, destination, &connection->refused_forwards,
        store,  message};
    return session_store_once(&connection->client.session, &send, err);
}

static int check_standing(const struct host *host, struct error *err)
{
    return host->is_retired ? error_set(err, ERR_INVALID, "group %s is retired", host->config.group) : 0;
}

int native_on_forward(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Forward *request = frame->header;
    int rc = check_standing(connection->client.host, err);
    if (rc == 0)
        rc = client_check_send(&connection->client, false);
    if (rc == 0)
        rc = native_take_sequence(connection, request->sequence, err);
    if (rc != 0 || connection->drops_forwards)
        return rc;
    struct forwarded message = {connection, request, frame->body};
    rc = request->lane != 0 ? store_in_lane(&message, err) : store(&message, err);
    if (rc == ERR_BUSY)
        return native_put_back_sequence(connection);
    Native__Code code = code_of(rc);
    connection->drops_forwards = code == NATIVE__CODE__LIMIT || code == NATIVE__CODE__DISK_FULL;
    return native_conclude(connection, request->sequence, code, err);
}

static Native__Demand__Level level_of(const struct client *client, struct destination destination)
{
    if (name_check(destination, false, ERROR_IGNORED) != 0 ||
        session_check_right(&client->session, RIGHT_WRITE, destination, ERROR_IGNORED) != 0)
        return NATIVE__DEMAND__LEVEL__FORBIDDEN;
    return session_finds_demand(&client->session, destination) ? NATIVE__DEMAND__LEVEL__WANTED
                                                               : NATIVE__DEMAND__LEVEL__UNWANTED;
}

int native_on_probe(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Probe *request = frame->header;
    Native__Demand__Level levels[PROBED_MAX];
    Native__Demand answer = NATIVE__DEMAND__INIT;
    if (request->n_queues + request->n_topics > PROBED_MAX)
        return error_set(err, ERR_INVALID, "a Probe can have %d names", PROBED_MAX);
    if (check_standing(connection->client.host, err) != 0)
        return ERR_INVALID;
    answer.levels = levels;
    for (size_t i = 0; i < request->n_queues; i++)
        levels[answer.n_levels++] =
            level_of(&connection->client, (struct destination){KIND_QUEUE, "", request->queues[i]});
    for (size_t i = 0; i < request->n_topics; i++)
        levels[answer.n_levels++] =
            level_of(&connection->client, (struct destination){KIND_TOPIC, "", request->topics[i]});
    native_answer(connection, NATIVE__TYPE__DEMAND, &answer);
    return 0;
}
