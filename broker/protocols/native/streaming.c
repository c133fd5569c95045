/* Subscriptions to streams. */
#include "broker/protocols/native/connection.h"

static bool deliver(void *arg, uint64_t id, const struct item *item, bool is_redelivered)
{
    const struct subscription *subscription = arg;
    struct client *client = &subscription->connection->client;
    struct neutral message = neutral_of_item(client->host, item, client->host->config.max_message_size);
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
    struct chain *out = client_output(client);
    frame_write_head(chain_extend(out, frame_head_size(&header)), NATIVE__TYPE__DELIVER, &header,
                     payload.size);
    if (payload.size > 0)
        chain_add_part(out, message.payload, payload);
    blob_unref(message.payload);
    return true;
}

int subscription_join_stream(struct subscription *subscription, const Native__Subscribe *request,
                             const char *own_name, struct error *err)
{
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
        .deliver = deliver,
        .arg = subscription,
    };
    return session_join_stream(&subscription->consumer, &subscription->connection->client.session, spec, err);
}
