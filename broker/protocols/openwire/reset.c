/* Hanging up on a failover client that only a reconnect can help. One that has stale copies of messages would
 * hand them over again and again if it were only refused. One that has lost count of its interruptions holds
 * its consumers at a prefetch of 0 for good. */
#include "broker/protocols/openwire/connection.h"

enum {
    /* A session that waits out its redelivery delay, by default a second, keeps its copies through a
     * reconnect. Sessions of one connection could so make each other stale in turn, unless the reset waits
     * for them. */
    REDELIVERY_WAIT_MS = 1200,
    POSTPONEMENT_MAX_MS = 3 * REDELIVERY_WAIT_MS,
    HOLD_PATIENCE_MS = 1000, /* before the nudge, and again before the reset */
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
    if (!connection->client.output.is_ending)
        client_complain(&connection->client, connection->reset.reason);
    client_end_output(&connection->client);
    TABLE_FOR_EACH (struct jms_member, each, connection->members[MEMBER_CONSUMER], by_key)
        jms_consumer_update(CONTAINER_OF(each, struct jms_consumer, member));
}

static void hang_up_if_calm(void *arg)
{
    struct connection *connection = arg;
    struct reset *reset = &connection->reset;
    uint64_t due_ms = MINIMUM(reset->calm_ms, reset->latest_ms);
    if (due_ms > now_ms(connection) && session_of(connection)->consumer_count > 1 &&
        !connection->client.output.is_ending)
        timer_start(reset->timer, due_ms - now_ms(connection));
    else
        end_output(connection);
}

void reset_begin(struct connection *connection, const char *reason)
{
    struct reset *reset = &connection->reset;
    if (reset->timer != NULL)
        return;
    reset->timer = timer_new(connection->client.host->loop, hang_up_if_calm, connection);
    reset->reason = reason;
    reset->latest_ms = now_ms(connection) + POSTPONEMENT_MAX_MS;
    hang_up_if_calm(connection);
}

/* The client can end a hold for its own consumer and forget the application's. */
static bool is_held(const struct connection *connection)
{
    TABLE_FOR_EACH (struct jms_member, each, connection->members[MEMBER_CONSUMER], by_key)
        if (CONTAINER_OF(each, struct jms_consumer, member)->may_be_held)
            return true;
    return false;
}

static void check_hold(void *arg)
{
    struct connection *connection = arg;
    struct reset *reset = &connection->reset;
    if (!is_held(connection) || connection->client.output.is_ending)
        return;
    /* The end of the hold may be among the input that waits. */
    if (reset->has_nudged && !client_is_paused(&connection->client)) {
        reset_begin(connection, "it has held its consumers back since it reconnected");
        return;
    }
    if (!reset->has_nudged)
        openwire_write_nudge(client_output(&connection->client));
    reset->has_nudged = true;
    timer_start(reset->hold_timer, HOLD_PATIENCE_MS);
}

void reset_note_hold(struct connection *connection)
{
    struct reset *reset = &connection->reset;
    if (reset->hold_timer == NULL)
        reset->hold_timer = timer_new(connection->client.host->loop, check_hold, connection);
    timer_start(reset->hold_timer, HOLD_PATIENCE_MS);
}
