/* A random run. */
#include "tests/sim/clients.h"
#include "tests/sim/referee.h"
#include "tests/sim/runs.h"
#include "tests/sim/streamer.h"

static struct server *any_broker(void)
{
    return &cluster.servers[random_between(0, cluster.broker_count - 1)];
}

static struct server *any_nameserver(void)
{
    return &cluster.servers[FIRST_NAMESERVER + random_between(0, cluster.nameserver_count - 1)];
}

static uint64_t any_duration(void)
{
    return one_in(3) ? random_between(MS, 300 * MS)
                     : random_between(300 * MS, one_in(4) ? 3 * SECOND : 1200 * MS);
}

/* Faults that destroy nothing that was synced. Any number of them may overlap. */

static void crash(struct server *victim)
{
    bool cut_power = one_in(2);
    server_crash(victim, cut_power, one_in(2) ? 0 : any_duration());
}

static void crash_amid_writes(struct server *victim)
{
    victim->machine->crash_countdown = (unsigned)random_between(1, one_in(2) ? 6 : 40);
    victim->machine->crash_cuts_power = !one_in(3);
}

static void cut_all_power(struct server *victim)
{
    (void)victim;
    FOR_BROKERS (server)
        server_crash(server, true, any_duration());
    FOR_NAMESERVERS (server)
        if (one_in(2))
            server_crash(server, true, any_duration());
}

static void freeze(struct server *victim)
{
    victim->machine->frozen_until = world.now + any_duration();
}

static void stall_loop(struct server *victim)
{
    victim->machine->busy_until = world.now + any_duration();
}

static void cut_link_but_not_heartbeats(struct server *victim)
{
    victim->machine->link_cut_until = world.now + any_duration();
}

static void isolate(struct server *victim)
{
    uint64_t duration = any_duration();
    FOR_BROKERS (other)
        cut_between(victim, other, duration);
    cut_from_nameservers(victim, duration);
}

static void cut_link(struct server *victim)
{
    uint64_t duration = any_duration();
    FOR_BROKERS (other)
        (one_in(3) ? cut_one_way : cut_between)(victim, other, duration);
}

static void cut_arbiter(struct server *victim)
{
    uint64_t duration = any_duration();
    FOR_NAMESERVERS (nameserver) {
        if (!one_in(3))
            cut_one_way(victim, nameserver, duration);
        if (!one_in(3))
            cut_one_way(nameserver, victim, duration);
    }
}

static void reset_connections(struct server *victim)
{
    network_reset_between(victim->machine, (one_in(2) ? any_broker() : any_nameserver())->machine);
}

static void hang_disk(struct server *victim)
{
    victim->machine->disk_hung_until = world.now + any_duration();
}

static void free_disk(void *machine)
{
    ((struct machine *)machine)->disk_capacity = 1024 * MIB;
}

static void fill_disk(struct server *victim)
{
    victim->machine->disk_capacity =
        disk_used_bytes(victim->machine->disk) + (one_in(2) ? 0 : random_between(0, 400 * KIB));
    world_schedule(any_duration(), NULL, free_disk, victim->machine);
}

static void steady_clock(void *machine)
{
    ((struct machine *)machine)->timer_percent = 100;
}

static void jump_clock(struct server *victim)
{
    victim->machine->clock_offset_ms += random_between(1, 3600000);
    victim->machine->timer_percent = one_in(2) ? 10 : 400;
    world_schedule(any_duration() / 4, NULL, steady_clock, victim->machine);
}

static void switch_over(struct server *victim)
{
    clients_command(victim, NATIVE__COMMAND__ACTION__SWITCHOVER);
}

static void admit_nameservers(struct server *victim)
{
    clients_command(victim, NATIVE__COMMAND__ACTION__ADMIT);
}

static const struct fault {
    const char *name;
    void (*strike)(struct server *victim);
    bool suits_nameservers;
} faults[] = {
    {"crash", crash, true},
    {"crash amid writes", crash_amid_writes, true},
    {"power cut everywhere", cut_all_power, false},
    {"freeze", freeze, true},
    {"busy loop", stall_loop, false},
    {"cut link, with heartbeats", cut_link_but_not_heartbeats, false},
    {"isolation", isolate, true},
    {"cut link", cut_link, false},
    {"cut from name servers", cut_arbiter, false},
    {"reset connections", reset_connections, false},
    {"hung disk", hang_disk, false},
    {"full disk", fill_disk, true},
    {"clock jump", jump_clock, true},
    {"clean stop", server_stop_cleanly, false},
    {"switchover", switch_over, false},
    {"admit", admit_nameservers, false},
};

static void strike(void *chosen)
{
    const struct fault *fault = &faults[random_between(0, COUNT_OF(faults) - 1)];
    struct server *victim = chosen != NULL                          ? chosen
                            : fault->suits_nameservers && one_in(4) ? any_nameserver()
                                                                    : any_broker();
    /* A fault that was planned just before a calm must not disturb it. */
    if (!world.is_rough)
        return;
    world_trace("FAULT: %s, %s", fault->name, victim->machine->name);
    fault->strike(victim);
}

/* Changes of role are short and are where mistakes hide, so faults are aimed at them. */
static void strike_at_changes(struct server *server, const char *text)
{
    static const char *const signs[] = {"opening epoch", "serving as", " follows",  "following",   "lost ",
                                        "cutting",       "installed",  "no longer", "handing over"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (server->machine->index < BROKERS_MAX && strstr(text, signs[i]) != NULL && one_in(5))
            world_schedule(random_between(0, one_in(2) ? 300 : 3 * MS), NULL, strike,
                           one_in(3) ? NULL : server);
}

/* Faults that destroy data. Each begins from a calm, since two copies cannot survive two losses. */

static bool is_calm(void)
{
    return cluster_is_in_sync() && referee_nameservers_agree();
}

/* Damage that a restart passed by is a loss until a checkpoint covers it. A master that may commit alone
 * writes one when it needs it; with two copies required it cannot. */
static bool has_outlived_damage(void)
{
    FOR_BROKERS (server)
        if (server->store == NULL || server->store->checkpoint < server->synced_before_loss)
            return false;
    return true;
}

static bool settle_down(void)
{
    cluster_heal();
    /* Long enough for what a cut was holding up to arrive. */
    world_run_for(SECOND);
    await_sync();
    if (cluster.min_copies > 1 && !world_run_until(has_outlived_damage, 10 * SECOND))
        return false;
    if (!referee_nameservers_agree())
        admit_nameservers(cluster_master());
    return world_run_until(is_calm, 3 * SECOND);
}

static void lose_visibly(struct server *victim)
{
    struct machine *machine = victim->machine;
    uint64_t way = random_between(0, 3);
    world_trace("LOSS: %s, visibly (%d)", machine->name, (int)way);
    server_crash(victim, true, 0);
    if (way == 0)
        machine->disk = disk_new();
    else
        disk_harm(machine->disk, way == 1 ? "rows" : ".segment",
                  way == 3 ? HARM_SHORTEN : HARM_FLIP_FIRST_BYTES);
    referee_on_data_lost(victim, false);
}

/* Only the other broker can make up for this, so it stays within reach until the pair is in sync. */
static void lose_silently(struct server *victim)
{
    /* Until an epoch has served a client, its first batch can be undone unseen, which the referee would flag.
     */
    await_progress();
    struct server *other = victim == cluster_master() ? cluster_slave() : cluster_master();
    world_trace("LOSS: %s, silently", victim->machine->name);
    server_crash(victim, true, 0);
    if (one_in(2))
        server_crash(other, true, 0);
    if (victim->backup != NULL && one_in(2))
        victim->machine->disk = disk_copy(victim->backup);
    else
        disk_harm(victim->machine->disk, one_in(8) ? "identity" : ".segment", HARM_FLIP_ANY_WRITTEN_BYTE);
    referee_on_data_lost(victim, true);
    await_progress();
    await_sync();
}

static void lose_nameserver(struct server *victim)
{
    bool rolls_back = victim->backup != NULL && one_in(2);
    world_trace("LOSS: %s is %s", victim->machine->name, rolls_back ? "rolled back" : "emptied");
    server_crash(victim, true, 0);
    victim->machine->disk = rolls_back ? disk_copy(victim->backup) : disk_new();
    referee_on_nameserver_loss(victim);
}

static void lose_data(void)
{
    if (settle_down()) {
        struct server *victim = one_in(2) ? cluster_master() : cluster_slave();
        if (cluster.nameserver_count > 1 && one_in(3))
            lose_nameserver(any_nameserver());
        else
            (one_in(2) ? lose_visibly : lose_silently)(victim);
    }
    world.is_rough = true;
}

static void try_liveness(void)
{
    if (settle_down())
        (cluster.min_copies == 1 && one_in(3) ? require_stuck_loop_is_replaced
                                              : require_patience_with_busy_loops)();
    world.is_rough = true;
}

/* Promise 5: a majority of name servers and one broker that the record names are enough. */
static void serve_with_the_least(void)
{
    if (cluster.min_copies > 1 || !settle_down())
        return;
    world_trace("FAULT: one broker and one name server stay down");
    server_crash(one_in(2) ? cluster_master() : cluster_slave(), true, UINT64_MAX);
    if (cluster.nameserver_count > 1)
        server_crash(any_nameserver(), true, UINT64_MAX);
    await_progress();
}

void run_random(void)
{
    size_t broker_count = one_in(10) ? 3 : 2;
    size_t nameserver_count = one_in(5) ? 1 : 3;
    cluster.has_secret = one_in(2);
    cluster.disk_timeout_ms = one_in(3) ? 1500 : 0;
    cluster_start(broker_count, nameserver_count, one_in(8) ? 2 : 1);
    cluster.on_log = strike_at_changes;
    world.is_rough = true;
    world.network_latency = 50U << random_between(0, 5);
    FOR_BROKERS (server)
        server->machine->disk_latency = 100U << random_between(0, 6);
    clients_start(random_between(2, 4));
    if (one_in(3))
        streamer_start();
    habits.pause = random_between(one_in(4) ? 20 : 80, 240) * MS;
    if (!one_in(4))
        world_run_until(cluster_is_in_sync, 3 * SECOND);
    for (uint64_t left = random_between(4, 14); left > 0; left--) {
        struct server *copied = one_in(3) ? any_nameserver() : any_broker();
        if (copied->backup == NULL || one_in(4))
            copied->backup = disk_copy(copied->machine->disk);
        habits.consumes = !one_in(3);
        if (one_in(10))
            lose_data();
        else if (cluster.disk_timeout_ms != 0 && one_in(10))
            try_liveness();
        else
            strike(NULL);
        world_run_for(one_in(3) ? random_between(0, 10 * MS) : any_duration());
    }
    if (one_in(8))
        serve_with_the_least();
    finish_run();
}
