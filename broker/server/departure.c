/* How a broker gives up its clients on purpose, for a switchover, a repair or a stop. */
#include "broker/server/broker_internal.h"

#include <inttypes.h>

enum {
    DEPARTURE_DEADLINE_MS = 5000, /* for the hand-over, and again for the exit */
    READERS_DEADLINE_MS = 20000,  /* for the exit; Kubernetes gives a pod 30 s in all */
    /* A hand-over waits while the last fire-and-forget sends come in, so that they keep their order. */
    LAST_SENDS_MAX_MS = 150,
    LAST_SENDS_LULL_MS = 10,
    HANGING_UP_MS = 500, /* after which a broker that stops resets its lingering connections */
};

void departure_begin(struct broker *broker)
{
    broker->departure = DRAINING;
    broker->departure_ms = 0;
    broker->host.is_draining = true;
    loop_defer(broker->loop, &broker->advance);
}

static void end_departure(struct broker *broker)
{
    const struct role *role = replica_role(broker->replica);
    /* The name servers may tell us of the new master before we follow it. */
    bool handed_over = role->state != ROLE_MASTER && role->record.master.store_id == role->peer.store_id &&
                       role->record.epoch > broker->announced_epoch;
    handed_over |= role->state == ROLE_FOLLOWING;
    if (broker->is_switching_over) {
        struct error result;
        if (handed_over)
            error_format(&result, "broker %s is the master, in epoch %" PRIu64, role->peer.name,
                         MAXIMUM(role->epoch, role->record.epoch));
        else
            error_format(&result, "the slave has not taken over; the status shows why");
        host_finish_command(&broker->host, handed_over ? 0 : ERR_IO, result.text);
    }
    broker->is_switching_over = false;
    broker->departure = broker->stopped != NULL ? EXITING : STAYING;
    broker->departure_ms = 0;
    broker->host.is_draining = broker->stopped != NULL;
    loop_defer(broker->loop, &broker->advance);
}

static void advance_exit(struct broker *broker)
{
    struct host *host = &broker->host;
    bool has_readers = broker->departure_ms >= HANGING_UP_MS && host_end_lingering(host);
    has_readers |= gateway_has_readers(broker->gateway);
    bool is_stored = !broker_can_commit(broker) || host->salvage.waiting_count == 0;
    if (broker->departure_ms >= (has_readers ? READERS_DEADLINE_MS : DEPARTURE_DEADLINE_MS) ||
        (!has_readers && list_is_empty(&host->lingering) && is_stored && gateway_is_done(broker->gateway)))
        broker->stopped(broker->stopped_arg);
}

bool departure_takes_sends(const struct broker *broker)
{
    return broker->departure == CLOSING ? loop_now_ms(broker->loop) - broker->closed_at_ms < LAST_SENDS_MAX_MS
                                        : broker->departure == STAYING || broker->departure == EXITING;
}

static bool awaits_last_sends(struct broker *broker)
{
    const struct salvage *salvage = &broker->host.salvage;
    uint64_t now_ms = loop_now_ms(broker->loop);
    if (broker->departure != CLOSING || !departure_takes_sends(broker))
        return false;
    if (salvage->late_count != broker->last_sends)
        broker->last_send_at_ms = now_ms;
    broker->last_sends = salvage->late_count;
    timer_start(broker->lull, LAST_SENDS_LULL_MS);
    return salvage->waiting_count > 0 ||
           (host_expects_sends(&broker->host) && now_ms - broker->last_send_at_ms < LAST_SENDS_LULL_MS);
}

void departure_advance(struct broker *broker)
{
    struct role *role = replica_role(broker->replica);
    bool is_settled = (engine_is_settled(broker->engine) && bridges_are_settled(&broker->bridges) &&
                       !awaits_last_sends(broker)) ||
                      !role_may_serve(role);
    if (broker->departure == EXITING) {
        advance_exit(broker);
    } else if (broker->departure_ms >= DEPARTURE_DEADLINE_MS) {
        end_departure(broker);
    } else if (broker->departure == YIELDING) {
        /* Stay within reach until the slave has won: it may need to ask us again. */
        if (role->state == ROLE_MASTER ? !role->is_handing_over
                                       : !role_yields(role) || role->state == ROLE_FOLLOWING)
            end_departure(broker);
    } else if (is_settled) {
        if (++broker->departure == YIELDING)
            role_hand_over(role);
        broker->closed_at_ms = broker->last_send_at_ms = loop_now_ms(broker->loop);
        loop_defer(broker->loop, &broker->advance);
    }
}
