#include "common/http/relay.h"

#include "common/memory.h"

#define UNSENT_MAX (256 * KIB)

struct side {
    struct relay *relay;
    struct conn *conn; /* NULL once the local one has ended */
    struct side *other;
};

struct relay {
    struct list node;
    struct relays *relays;
    uint32_t id;
    bool is_busy;
    struct side client;
    struct side local;
    struct timer *patience;
    relay_take_fn *take; /* these three: once it is diverted */
    void *take_arg;
    struct buffer input;
};

static void relay_end(void *arg)
{
    struct relay *relay = arg;
    if (relay->client.conn != NULL)
        conn_close(relay->client.conn);
    buffer_release(&relay->input);
    if (relay->local.conn != NULL)
        conn_close(relay->local.conn);
    relay->relays->count--;
    list_remove(&relay->node);
    timer_free(relay->patience);
    free(relay);
}

static size_t on_data(void *arg, struct bytes data)
{
    struct side *side = arg;
    struct relay *relay = side->relay;
    struct conn *to = side->other->conn;
    if (to == NULL)
        return data.size;
    if (side == &relay->local && conn_unsent(to) == 0)
        timer_start(relay->patience, relay->relays->patience_ms);
    put_bytes(chain_extend(conn_output(to), data.size), data.data, data.size);
    if (conn_unsent(to) >= UNSENT_MAX)
        conn_pause(side->conn);
    return data.size;
}

static void on_sent(void *arg)
{
    struct side *side = arg;
    struct relay *relay = side->relay;
    size_t unsent = conn_unsent(side->conn);
    if (side == &relay->client && unsent > 0)
        timer_start(relay->patience, relay->relays->patience_ms);
    else if (side == &relay->client)
        timer_stop(relay->patience);
    if (side->other->conn == NULL && unsent == 0)
        relay_end(relay);
    else if (side->other->conn != NULL && unsent < UNSENT_MAX)
        conn_resume(side->other->conn);
}

static void on_end(void *arg, const char *reason)
{
    struct side *side = arg;
    struct relay *relay = side->relay;
    (void)reason;
    if (side == &relay->local && relay->take != NULL) {
        conn_add_input(relay->client.conn, buffer_bytes(&relay->input));
        relay->take(relay->take_arg, relay->client.conn);
        relay->client.conn = NULL;
        relay_end(relay);
        return;
    }
    if (side == &relay->client || conn_unsent(relay->client.conn) == 0) {
        relay_end(relay);
        return;
    }
    conn_close(side->conn);
    side->conn = NULL;
}

uint32_t relay_start(struct relays *relays, struct conn *client, struct socket *local)
{
    static const struct conn_handler handler = {on_data, on_sent, on_end};
    struct relay *relay = NEW(struct relay);
    relay->relays = relays;
    relay->client = (struct side){relay, client, &relay->local};
    conn_hand_over(client, &handler, &relay->client);
    relay->local =
        (struct side){relay, conn_new(relays->loop, local, &handler, &relay->local), &relay->client};
    relay->patience = timer_new(relays->loop, relay_end, relay);
    list_append(&relays->all, &relay->node);
    relays->count++;
    relay->id = ++relays->last_id;
    return relay->id;
}

bool relays_make_room(struct relays *relays)
{
    LIST_FOR_ITEMS (struct relay, relay, &relays->all, node) {
        if (!relay->is_busy) {
            relay_end(relay);
            return true;
        }
    }
    return false;
}

static struct relay *find(struct relays *relays, uint32_t id)
{
    LIST_FOR_ITEMS (struct relay, each, &relays->all, node)
        if (each->id == id)
            return each;
    return NULL;
}

void relay_set_busy(struct relays *relays, uint32_t id, bool is_busy)
{
    struct relay *relay = find(relays, id);
    if (relay == NULL)
        return;
    relay->is_busy = is_busy;
    list_move_to_end(&relays->all, &relay->node);
}

void relay_divert(struct relays *relays, uint32_t id, struct buffer *input, relay_take_fn *take, void *arg)
{
    struct relay *relay = find(relays, id);
    if (relay == NULL) {
        buffer_release(input);
        return;
    }
    relay->take = take;
    relay->take_arg = arg;
    relay->input = *input;
}

const struct socket *relay_client(struct relays *relays, uint32_t id)
{
    const struct relay *relay = find(relays, id);
    return relay != NULL ? conn_socket(relay->client.conn) : NULL;
}

void relays_init(struct relays *relays, struct loop *loop, uint64_t patience_ms)
{
    *relays = (struct relays){.loop = loop, .patience_ms = patience_ms};
    list_init(&relays->all);
}

void relays_close(struct relays *relays)
{
    LIST_FOR_ITEMS (struct relay, each, &relays->all, node)
        relay_end(each);
}
