/* Hanging up on a failover client that has stale copies of messages. If it were only refused, it would hand
 * the same copies over again and again; a reconnect makes it drop them. */
#include "broker/protocols/openwire/connection.h"

enum {
    /* A session that waits out its redelivery delay, by default a second, keeps its copies through a
     * reconnect. Sessions of one connection could so make each other stale in turn, unless the reset waits
     * for them. */
    REDELIVERY_WAIT_MS = 1200,
    POSTPONEMENT_MAX_MS = 3 * REDELIVERY_WAIT_MS,
    ENDING_POLL_MS = 5,
};

static uint64_t now_ms(const struct connection *connection)
{
    return loop_now_ms(connection->client.host->loop);
}

void reset_note_rollback(struct connection *connection)
{
    connection->reset.calm_ms = now_ms(connection) + REDELIVERY_WAIT_MS;
}

/* Answers to commits that have happened must still reach the client, so the output ends in order. */
static void end_output(struct connection *connection)
{
    if (!connection->client.is_ending)
        client_complain(&connection->client,
                        "it has acknowledged stale copies of messages, which it drops when it reconnects");
    client_end_output(&connection->client);
    for (struct jms_consumer *each = connection->consumers; each != NULL; each = each->by_key.next)
        jms_consumer_update(each);
    if (!connection->client.has_ended)
        timer_start(connection->reset.timer, ENDING_POLL_MS);
}

static void hang_up_if_calm(void *arg)
{
    struct connection *connection = arg;
    struct reset *reset = &connection->reset;
    uint64_t due_ms = MINIMUM(reset->calm_ms, reset->latest_ms);
    if (due_ms > now_ms(connection) && connection->application_consumer_count > 1 &&
        !connection->client.is_ending)
        timer_start(reset->timer, due_ms - now_ms(connection));
    else
        end_output(connection);
}

void reset_begin(struct connection *connection)
{
    struct reset *reset = &connection->reset;
    if (reset->timer != NULL)
        return;
    reset->timer = timer_new(connection->client.host->loop, hang_up_if_calm, connection);
    reset->latest_ms = now_ms(connection) + POSTPONEMENT_MAX_MS;
    hang_up_if_calm(connection);
}
