/* A gateway's connection to the broker that it takes for the master. */
#include "broker/gateway/internal.h"

enum {
    CALL_AGAIN_MS = 50,
    CALL_REFUSED_AGAIN_MS = 10000, /* it has another secret, or its release has no gateway */
};

struct channel *gateway_call(struct gateway *gateway, const struct address *address,
                             const struct channel_handler *handler, void *arg)
{
    struct channel *channel =
        channel_new(gateway->loop, socket_connect(gateway->loop, address), &gateway_protocol, handler, arg);
    channel_prove(channel, gateway->config.secrets);
    return channel;
}

static void send_heartbeat(struct watch *watch)
{
    Gateway__Watch request = GATEWAY__WATCH__INIT;
    request.group = (char *)watch->gateway->config.group;
    request.id = watch->id;
    watch->since_heartbeat_ms = 0;
    if (conn_unsent(channel_conn(watch->channel)) <= PREAMBLE_SIZE || watch->epoch == 0)
        channel_send(watch->channel, GATEWAY__TYPE__WATCH, &request, NULL);
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct watch *watch = arg;
    struct gateway *gateway = watch->gateway;
    const Gateway__Salvaged *salvaged = frame->header;
    gateway_wake(gateway);
    if (frame->type == GATEWAY__TYPE__STATE) {
        watch->epoch = ((const Gateway__State *)frame->header)->epoch;
    } else if (frame->type == GATEWAY__TYPE__CLIENTS) {
        floating_note_clients(gateway, frame->header);
    } else if (frame->type == GATEWAY__TYPE__SALVAGED && watch->offered != 0) {
        struct host *host = gateway->config.host;
        salvage_finish(&host->salvage, watch->offered,
                       (struct salvage_counts){salvaged->stored, .refused = salvaged->refused});
        watch->offered = 0;
        loop_defer(gateway->loop, host->config.changed);
    } else {
        return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
    }
    return 0;
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    struct watch *watch = arg;
    struct gateway *gateway = watch->gateway;
    char text[ADDRESS_TEXT_MAX];
    if (is_malformed)
        log_info("clients cannot be passed on to the broker at %s: %s", address_format(text, &watch->address),
                 reason);
    watch_close(gateway);
    if (is_malformed)
        gateway->watch_again_in_ms = CALL_REFUSED_AGAIN_MS;
}

void watch_open(struct gateway *gateway)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    struct watch *watch = gateway->watch = NEW(struct watch);
    *watch = (struct watch){gateway, .address = gateway->master, .id = loop_random(gateway->loop)};
    watch->channel = gateway_call(gateway, &watch->address, &handler, watch);
    send_heartbeat(watch);
}

void watch_close(struct gateway *gateway)
{
    struct watch *watch = gateway->watch;
    if (watch == NULL)
        return;
    /* The same broker would give the same answer, but another can be asked at once. */
    if (address_equal(&watch->address, &gateway->master) && !gateway->serves)
        gateway->watch_again_in_ms = CALL_AGAIN_MS;
    channel_close(watch->channel);
    free(watch);
    gateway->watch = NULL;
    tunnels_cut(gateway);
    gateway_wake(gateway);
}

bool watch_finds_master(const struct gateway *gateway)
{
    const struct watch *watch = gateway->watch;
    return watch != NULL && watch->epoch >= MAXIMUM(gateway->least_epoch, 1) &&
           watch->silence.quiet_ms < gateway->config.master_timeout_ms;
}

void watch_offer_salvage(struct watch *watch)
{
    struct host *host = watch->gateway->config.host;
    const struct lot *lot = host != NULL && watch->offered == 0 ? salvage_offer(&host->salvage) : NULL;
    if (lot == NULL)
        return;
    Gateway__Salvage request = GATEWAY__SALVAGE__INIT;
    struct blob *body = blob_copy(lot->sends);
    request.sender = lot->sender;
    request.first = watch->offered = lot->first;
    request.position = lot->batch.position;
    request.epoch = lot->batch.epoch;
    request.nonce = lot->batch.nonce;
    channel_send(watch->channel, GATEWAY__TYPE__SALVAGE, &request, body);
    blob_unref(body);
}

/* A silent master may only be busy, so its clients stay for as long as new ones are held. */
void watch_tick(struct watch *watch, uint64_t elapsed_ms)
{
    uint64_t patience_ms = watch->gateway->config.master_timeout_ms + (watch->epoch != 0 ? HOLD_MS : 0);
    watch->since_heartbeat_ms += elapsed_ms;
    if (silence_tick(&watch->silence, conn_bytes_read(channel_conn(watch->channel)), elapsed_ms) >=
        patience_ms)
        watch_close(watch->gateway);
    else if (watch->since_heartbeat_ms >= GATEWAY_HEARTBEAT_MS)
        send_heartbeat(watch);
}
