/* What the brokers must make of a peer that is busy, stuck or cut off. */
#include "tests/sim/referee.h"
#include "tests/sim/runs.h"

enum {
    SLACK = 300 * MS /* for a few ticks and a swap */
};

static struct group_record before;

static bool roles_have_changed(void)
{
    return referee_record()->epoch != before.epoch ||
           referee_record()->slave.store_id != before.slave.store_id;
}

static struct server *either_broker(void)
{
    return one_in(2) ? cluster_master() : cluster_slave();
}

void require_patience_with_busy_loops(void)
{
    struct machine *machines[] = {cluster_master()->machine, cluster_slave()->machine};
    const struct broker_config *config = &cluster_master()->config;
    before = *referee_record();
    for (uint64_t left = random_between(1, 3); left > 0; left--) {
        uint64_t duration =
            random_between(config->master_timeout_ms * MS, config->disk_timeout_ms * MS - SLACK);
        uint64_t first = random_between(0, 1);
        world_trace("FAULT: %s is busy for %d ms", machines[first]->name, (int)(duration / MS));
        machines[first]->busy_until = world.now + duration;
        if (one_in(2)) {
            world_run_for(random_between(0, duration));
            machines[1 - first]->busy_until = world.now + duration;
        }
        REQUIRE(!world_run_until(roles_have_changed, duration + SLACK) && cluster_is_in_sync(),
                "a busy broker is taken for dead");
    }
}

void require_stuck_loop_is_replaced(void)
{
    struct server *victim = either_broker();
    world_trace("FAULT: %s is stuck", victim->machine->name);
    before = *referee_record();
    victim->machine->busy_until = UINT64_MAX;
    REQUIRE(world_run_until(roles_have_changed, victim->config.disk_timeout_ms * MS + SLACK) &&
                !referee_record_names(victim),
            "a stuck broker is waited for");
    await_progress();
    victim->machine->busy_until = 0;
}

void require_cut_link_ends(void)
{
    struct server *victim = either_broker();
    before = *referee_record();
    victim->machine->link_cut_until = UINT64_MAX;
    if (one_in(2))
        either_broker()->machine->link_cut_until = UINT64_MAX;
    REQUIRE(world_run_until(roles_have_changed, victim->config.master_timeout_ms * MS + SLACK),
            "a cut link is waited for");
    await_progress();
}
