/* Whether the broker at the other end of the link is still worth waiting for. */
#include "replication/role_internal.h"

enum {
    LEARNER_PATIENCE = 10, /* in slave time-outs, for a follower that no commit waits for */
    PEER_TICKS_MAX = 2,    /* that count in one of ours; the two do not keep step */
};

static uint64_t silence_timeout_ms(const struct role *role)
{
    if (role->state != ROLE_MASTER)
        return role->config.master_timeout_ms;
    return role->config.slave_timeout_ms * (role_waits_for_follower(role) ? 1 : LEARNER_PATIENCE);
}

enum peer_health role_judge_peer(const struct role *role, struct peer_watch *watch, uint64_t link_bytes,
                                 struct heartbeats heartbeats, uint64_t elapsed_ms)
{
    uint64_t timeout_ms = silence_timeout_ms(role);
    uint64_t link_quiet_ms = silence_tick(&watch->link, link_bytes, elapsed_ms);
    uint64_t heartbeats_quiet_ms = silence_tick(&watch->heartbeats, heartbeats.count, elapsed_ms);
    /* What the peer did during a stall of ours may be in the socket, which we have yet to read. */
    uint64_t progress_ms = MINIMUM(heartbeats.progress_ms - watch->progress_ms, PEER_TICKS_MAX * elapsed_ms);
    watch->progress_ms = heartbeats.progress_ms;
    watch->unheard_ms = link_quiet_ms == 0 ? 0 : watch->unheard_ms + progress_ms;
    if (link_quiet_ms < timeout_ms)
        return PEER_ALIVE;
    if (heartbeats_quiet_ms >= timeout_ms)
        return PEER_SILENT;
    /* A loop that runs says something on the link at each of its ticks. */
    if (watch->unheard_ms >= timeout_ms)
        return PEER_CUT_OFF;
    return link_quiet_ms >= role->config.stuck_timeout_ms ? PEER_STUCK : PEER_ALIVE;
}

const char *peer_health_text(enum peer_health health)
{
    static const char *const texts[] = {
        [PEER_ALIVE] = "it is alive",
        [PEER_SILENT] = "it is silent",
        [PEER_CUT_OFF] = "it runs, but the link carries nothing",
        [PEER_STUCK] = "its loop is stuck",
    };
    return texts[health];
}
