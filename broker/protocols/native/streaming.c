/* Subscriptions to streams. */
#include "broker/core/stream/stream.h"
#include "broker/protocols/native/session.h"

static bool deliver(void *arg, uint64_t id, const struct item *item, bool is_redelivered)
{
    const struct subscription *subscription = arg;
    struct client *client = &subscription->session->client;
    const struct host_config *config = &client->host->config;
    struct neutral message = neutral_of_item(config->conversions, item, config->max_message_size);
    struct bytes payload = {message.body.data - message.properties_size,
                            message.body.size + message.properties_size};
    Native__Deliver header = NATIVE__DELIVER__INIT;
    header.subscription = (uint32_t)subscription->id;
    header.id = id;
    header.properties_size = message.properties_size;
    header.non_persistent = item->envelope.non_persistent;
    header.redelivered = is_redelivered;
    header.timestamp_ms = item->stored_ms;
    header.priority = item->envelope.priority - PRIORITY_NORMAL;
    header.kind = NATIVE__KIND__STREAM;
    header.partition = item->partition;
    header.offset = item->offset;
    struct chain *out = client_output(client, core_barrier(client->host->core));
    frame_write_head(chain_extend(out, frame_head_size(&header)), NATIVE__TYPE__DELIVER, &header,
                     payload.size);
    if (payload.size > 0)
        chain_add_part(out, message.payload, payload);
    blob_unref(message.payload);
    return client_has_room(client);
}

int subscription_join_stream(struct subscription *subscription, const Native__Subscribe *request,
                             const char *own_name, struct error *err)
{
    const struct client *client = &subscription->session->client;
    bool has_group = request->durable[0] != '\0';
    if (request->browse || request->exclusive || request->client_id[0] != '\0')
        return error_set(err, ERR_INVALID, "a stream has no browsers, exclusive consumers or client ids");
    if ((unsigned)request->start > START_TIME)
        return error_set(err, ERR_INVALID, "this broker does not know that way to start");
    struct member_spec spec = {
        .stream = request->name,
        .group = has_group ? request->durable : own_name,
        .is_temporary = !has_group,
        .partition = request->partition - 1,
        .start = (enum stream_start)request->start,
        .start_at = request->start_at,
        .selector = request->selector,
        .prefetch = subscription->prefetch,
        .user = client->user,
        .label = conn_peer(client->conn),
        .deliver = deliver,
        .arg = subscription,
    };
    return member_open(&subscription->member, client->host->core->streams, &spec, err);
}

enum take_back *subscription_take_back_from_stream(struct subscription *subscription,
                                                   const Native__Subscribe *request)
{
    enum take_back *results = memory_allocate(request->n_held * sizeof *results);
    for (size_t i = 0; i < request->n_held; i++)
        results[i] = member_take_back(subscription->member, request->held[i]);
    return results;
}
