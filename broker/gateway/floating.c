/* An address that follows the master. A client that only waits sends nothing, so it would not notice that its
 * connection has stayed behind. So the master tells its watchers of those connections, and the next master
 * tickles each of them. */
#include "broker/gateway/internal.h"

#include "broker/session/client.h"

enum {
    ENDS_SIZE = sizeof(struct ip) + 2 * sizeof(uint16_t),
    ENDS_MAX =
        100000, /* with those that have closed since the last full list; further ones are not tickled */
    TICKLES_PER_TURN = 128,
    ADDRESS_POLL_MS = 10,
    ADDRESS_PATIENCE_MS = 60000,
};

/* Between the rounds. The first may come before the network has learnt where the address is, and Linux
 * answers only one SYN in 500 ms. */
static const uint64_t pauses_ms[] = {50, 550, 1000, 3000};

bool floating_has(const struct gateway *gateway, const struct socket *socket, struct buffer *ends)
{
    struct tcp_ends found;
    if (!gateway->floating.exists || !socket_ends(socket, &found) ||
        !ip_equal(found.local, gateway->floating.ip))
        return false;
    if (ends == NULL)
        return true;
    uint8_t *out = put_bytes(buffer_extend(ends, ENDS_SIZE), found.remote.bytes, sizeof found.remote.bytes);
    put_u16(put_u16(out, found.remote_port), found.local_port);
    return true;
}

void floating_announce(struct gateway *gateway)
{
    struct buffer ends = {0};
    gateway->since_clients_ms = 0;
    if (!gateway->floating.exists)
        return;
    LIST_FOR_ITEMS (struct client, each, &gateway->config.host->clients, node)
        floating_has(gateway, client_socket(each), &ends);
    watchers_send_clients(gateway, buffer_bytes(&ends), true);
    buffer_release(&ends);
}

static void forget_clients(struct floating *floating)
{
    buffer_release(&floating->ends);
    timer_stop(floating->timer);
    floating->offset = 0;
}

void floating_note_clients(struct gateway *gateway, const Gateway__Clients *clients)
{
    struct floating *floating = &gateway->floating;
    if (clients->replaces)
        forget_clients(floating);
    size_t count = MINIMUM(clients->ends.len / ENDS_SIZE, ENDS_MAX - floating->ends.size / ENDS_SIZE);
    if (floating->exists && count > 0)
        buffer_append(&floating->ends, clients->ends.data, count * ENDS_SIZE);
}

static bool tickle_next(struct floating *floating)
{
    struct cursor cursor = cursor_over(floating->ends.data + floating->offset, ENDS_SIZE);
    struct tcp_ends ends = {.local = floating->ip};
    memcpy(ends.remote.bytes, cursor_take(&cursor, sizeof ends.remote.bytes), sizeof ends.remote.bytes);
    ends.remote_port = cursor_u16(&cursor);
    ends.local_port = cursor_u16(&cursor);
    return socket_tickle(&ends);
}

static void tickle_some(void *arg)
{
    struct floating *floating = arg;
    bool has_address = true;
    for (int i = 0; i < TICKLES_PER_TURN && has_address && floating->offset < floating->ends.size; i++) {
        has_address = tickle_next(floating);
        floating->offset += has_address ? ENDS_SIZE : 0;
    }
    floating->waited_ms += has_address ? 0 : ADDRESS_POLL_MS;
    bool is_through = floating->offset == floating->ends.size;
    if (floating->waited_ms >= ADDRESS_PATIENCE_MS ||
        (is_through && floating->round == COUNT_OF(pauses_ms))) {
        forget_clients(floating);
    } else if (is_through) {
        floating->offset = 0;
        timer_start(floating->timer, pauses_ms[floating->round++]);
    } else {
        timer_start(floating->timer, has_address ? 0 : ADDRESS_POLL_MS);
    }
}

void floating_take_over(struct gateway *gateway)
{
    struct floating *floating = &gateway->floating;
    floating->offset = floating->round = floating->waited_ms = 0;
    if (floating->ends.size > 0)
        timer_start(floating->timer, 0);
}

bool floating_let_go(struct gateway *gateway)
{
    struct host *host = gateway->config.host;
    bool is_done = true;
    if (host == NULL)
        return true;
    LIST_FOR_ITEMS (struct client, each, &host->lingering, linger.node)
        if (floating_has(gateway, client_socket(each), NULL))
            is_done &= client_reset_unless_reading(each);
    return is_done;
}

void floating_init(struct gateway *gateway)
{
    struct floating *floating = &gateway->floating;
    floating->exists = ip_parse(&floating->ip, gateway->config.floating);
    floating->timer = timer_new(gateway->loop, tickle_some, floating);
}

void floating_release(struct gateway *gateway)
{
    forget_clients(&gateway->floating);
    timer_free(gateway->floating.timer);
}
