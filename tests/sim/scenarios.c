/* Ways in which replicated brokers are known to fail, each staged on purpose. Clients work throughout, and
 * the referee and the ledger watch, so each scenario states only what is special to it. */
#include "proto/channel.h"
#include "proto/replication.pb-c.h"
#include "tests/sim/clients.h"
#include "tests/sim/ledger.h"
#include "tests/sim/referee.h"
#include "tests/sim/runs.h"

#define FOREVER UINT64_MAX
#define LONG_TIME (1000ULL * SECOND)

/* As they were when the scenario began. */
static struct server *master;
static struct server *slave;

static struct {
    const struct server *server;
    const char *text;
    bool is_heard;
} awaited;

static void listen_for_line(struct server *server, const char *text)
{
    awaited.is_heard |=
        (awaited.server == NULL || server == awaited.server) && strstr(text, awaited.text) != NULL;
}

static bool is_heard(void)
{
    return awaited.is_heard;
}

static void watch_for(const struct server *server, const char *text)
{
    awaited.server = server;
    awaited.text = text;
    awaited.is_heard = false;
    cluster.on_log = listen_for_line;
}

static void await_line(const struct server *server, const char *text)
{
    watch_for(server, text);
    REQUIRE(world_run_until(is_heard, 30ULL * SECOND), "nobody logs '%s'", text);
}

static void begin(uint64_t min_copies)
{
    cluster_start(2, 3, min_copies);
    clients_start(2);
    habits.pause = 10 * MS;
    await_sync();
    await_progress();
    world_run_for(random_between(0, 300 * MS));
    master = cluster_master();
    slave = cluster_slave();
}

static void require_master(const struct server *server)
{
    await_progress();
    REQUIRE(strcmp(referee_record()->master.name, server->machine->name) == 0, "%s is not the master",
            server->machine->name);
}

static void isolated_slave_never_serves(void)
{
    begin(1);
    watch_for(slave, "opening epoch");
    cut_between(slave, master, LONG_TIME);
    cut_from_nameservers(slave, LONG_TIME);
    require_master(master);
    world_run_for(4 * SECOND);
    cluster_heal();
    await_sync();
    REQUIRE(!is_heard() && cluster_slave() == slave, "the slave made itself master");
    finish_run();
}

static void cut_link_leaves_one_master(void)
{
    begin(1);
    cut_between(slave, master, LONG_TIME);
    world_run_for(3 * SECOND);
    require_master(master);
    REQUIRE(server_is(master, "degraded") && server_is(slave, "stale"), "they are %s and %s", master->state,
            slave->state);
    finish_run();
}

static void paused_master_wakes_deposed(void)
{
    begin(1);
    master->machine->frozen_until = world.now + LONG_TIME;
    require_master(slave);
    uint64_t last = journal_last(master->store->journal);
    cut_from_nameservers(master, LONG_TIME);
    master->machine->frozen_until = 0;
    world_run_for(2 * SECOND);
    REQUIRE(server_is(master, "blocked") ? journal_commit(master->store->journal) <= last
                                         : !server_is(master, "degraded") && !server_is(master, "serving"),
            "it still serves, or has committed new work");
    finish_run();
}

/* Its state is outdated, so whatever it said of a commit or a message could be false. */
static void deposed_master_welcomes_nobody(void)
{
    begin(1);
    habits = (struct client_habits){.consumes = true, .pause = 10 * MS};
    REQUIRE(world_run_until(clients_are_settled, 10 * SECOND), "the clients do not settle");
    world_run_for(200 * MS);
    master->machine->frozen_until = world.now + LONG_TIME;
    cut_from_nameservers(master, LONG_TIME);
    cut_between(master, slave, LONG_TIME);
    for (int i = 0; i < 10; i++)
        require_master(slave);
    habits.sends = true;
    world_run_for(100 * MS);
    server_crash(slave, false, FOREVER);
    master->machine->frozen_until = 0;
    world_run_for(2 * SECOND);
    finish_run();
}

static bool record_has_slave(void)
{
    return referee_record()->slave.store_id != 0;
}

static void drop_the_slave(void)
{
    server_crash(slave, true, FOREVER);
    await_line(master, "degraded");
    await_progress();
}

static void answer_to_the_add_is_lost(void)
{
    begin(1);
    drop_the_slave();
    server_revive(slave);
    REQUIRE(world_run_until(record_has_slave, 10 * SECOND), "the slave is not added");
    cut_from_nameservers(master, LONG_TIME);
    await_progress();
    server_crash(master, true, FOREVER);
    require_master(slave);
    finish_run();
}

/* Rule 1. */
static void add_lands_after_the_slave_is_lost(void)
{
    begin(1);
    drop_the_slave();
    server_revive(slave);
    REQUIRE(world_run_until(record_has_slave, 10 * SECOND), "the slave is not added");
    cut_from_nameservers(master, LONG_TIME);
    server_crash(slave, false, FOREVER);
    await_line(master, "blocked");
    world_run_for(5 * SECOND);
    server_crash(master, true, FOREVER);
    server_revive(slave);
    require_master(slave);
    finish_run();
}

static void stale_slave_waits(void)
{
    begin(1);
    drop_the_slave();
    server_crash(master, true, FOREVER);
    server_revive(slave);
    await_line(slave, "tandemq force-master");
    watch_for(slave, "opening epoch");
    world_run_for(10 * SECOND);
    REQUIRE(!is_heard() && server_is(slave, "stale"), "the stale slave does not wait");
    finish_run();
}

static void everything_loses_power(void)
{
    begin(one_in(2) ? 1 : 2);
    FOR_BROKERS (server)
        server_crash(server, true, random_between(0, 4 * SECOND));
    FOR_NAMESERVERS (server)
        server_crash(server, true, random_between(0, 4 * SECOND));
    await_progress();
    finish_run();
}

static void slave_restarts_with_an_old_commit_point(void)
{
    begin(1);
    server_crash(master, true, FOREVER);
    server_crash(slave, true, 0);
    require_master(slave);
    finish_run();
}

static void roles_change_with_empty_epochs(void)
{
    begin(1);
    for (int i = 0; i < 8; i++) {
        FOR_BROKERS (server)
            server_crash(server, one_in(2), random_between(0, 100 * MS));
        await_line(NULL, "opening epoch");
        world_run_for(random_between(0, 2 * MS));
    }
    finish_run();
}

static bool master_is_ahead(void)
{
    return journal_synced(master->store->journal) > journal_last(slave->store->journal);
}

static void crash_after_cutting_a_tail(void)
{
    begin(1);
    FOR_BROKERS (server)
        server->config.journal_retain = 64 * MIB;
    server_crash(slave, false, 0);
    server_crash(master, false, 0);
    await_progress();
    await_sync();
    master = cluster_master();
    slave = cluster_slave();
    habits.pause = MS;
    for (int i = 0; i < 20; i++)
        await_progress();
    cut_one_way(master, slave, LONG_TIME);
    world_run_for(5 * MS);
    REQUIRE(world_run_until(master_is_ahead, 200 * MS), "the master writes nothing on its own");
    server_crash(master, false, FOREVER);
    habits.pause = 50 * MS;
    require_master(slave);
    cluster_heal();
    await_line(master, "cutting");
    master->machine->crash_countdown = (unsigned)random_between(1, 12);
    master->machine->crash_cuts_power = true;
    await_line(master, "following master");
    finish_run();
}

static void master_returns_with_less(void)
{
    begin(2);
    struct node *image = disk_copy(master->machine->disk);
    await_progress();
    server_crash(slave, true, FOREVER);
    server_crash(master, true, 0);
    master->machine->disk = image;
    referee_on_data_lost(master, true);
    /* Either they meet at once, or the master has resumed by the time that the slave is back. */
    if (one_in(2))
        await_line(master, "opening epoch");
    server_revive(slave);
    require_master(slave);
    finish_run();
}

static void damaged_broker_refills(void)
{
    begin(1);
    struct server *victim = one_in(2) ? master : slave;
    struct server *healthy = victim == master ? slave : master;
    uint64_t store_id = victim->store->identity.store_id;
    server_crash(healthy, false, FOREVER);
    server_crash(victim, false, 0);
    disk_harm(victim->machine->disk, one_in(2) ? "rows" : ".segment",
              one_in(2) ? HARM_SHORTEN : HARM_FLIP_FIRST_BYTES);
    referee_on_data_lost(victim, false);
    await_line(victim, "setting the data aside");
    watch_for(victim, "opening epoch");
    world_run_for(3 * SECOND);
    server_revive(healthy);
    require_master(healthy);
    await_sync();
    REQUIRE(!is_heard() && victim->store->identity.store_id != store_id, "the emptied broker kept its place");
    finish_run();
}

/* Rule 3: after a restart the master's commit point lags what it has confirmed, so a follower can have
 * reached that point and still lack confirmed work. */
static void follower_arrives_before_the_epoch_commits(void)
{
    begin(1);
    habits.sends = false;
    habits.consumes = false;
    world_run_for(SECOND);
    cut_between(master, slave, LONG_TIME);
    await_line(master, "degraded");
    await_progress();
    server_crash(master, false, 0);
    await_line(master, "opening epoch");
    master->machine->disk_hung_until = world.now + 600 * MS;
    cluster_heal_network();
    await_line(slave, "following master");
    slave->machine->disk_hung_until = world.now + 600 * MS;
    world_run_for(300 * MS);
    finish_run();
}

/* Rule 4. */
static void new_master_restarts_and_finds_the_old_one(void)
{
    begin(1);
    habits.sends = false;
    habits.consumes = false;
    world_run_for(SECOND);
    master->machine->frozen_until = world.now + LONG_TIME;
    cut_from_nameservers(master, LONG_TIME);
    await_line(slave, "serving as master");
    server_crash(slave, false, 0);
    cut_from_nameservers(slave, LONG_TIME);
    master->machine->frozen_until = 0;
    watch_for(slave, "following master");
    world_run_for(3 * SECOND);
    REQUIRE(!is_heard(), "it follows a master whose epoch is over");
    finish_run();
}

static void hung_disk_counts_as_a_failure(void)
{
    begin(1);
    struct server *victim = one_in(2) ? master : slave;
    victim->machine->disk_hung_until = world.now + LONG_TIME;
    await_line(victim, "disk-stalled");
    require_master(victim == master ? slave : master);
    finish_run();
}

static void begin_with_a_long_disk_timeout(uint64_t min_copies)
{
    cluster.disk_timeout_ms = 3000;
    cluster.has_secret = one_in(2);
    begin(min_copies);
}

static void busy_loop_changes_nothing(void)
{
    begin_with_a_long_disk_timeout(one_in(4) ? 2 : 1);
    habits.pause = 50 * MS;
    require_patience_with_busy_loops();
    finish_run();
}

static void stuck_loop_is_replaced(void)
{
    begin_with_a_long_disk_timeout(1);
    require_stuck_loop_is_replaced();
    finish_run();
}

static void cut_link_ends_despite_heartbeats(void)
{
    begin_with_a_long_disk_timeout(1);
    require_cut_link_ends();
    finish_run();
}

/* Its first word from the master is a heartbeat, on a connection that the master's loop has never seen. */
static void slave_restarts_beside_a_busy_master(void)
{
    begin_with_a_long_disk_timeout(1);
    master->machine->busy_until = world.now + 2500 * MS;
    watch_for(slave, "opening epoch");
    server_crash(slave, false, 0);
    world_run_for(3 * SECOND);
    REQUIRE(!is_heard(), "a busy broker is taken for dead");
    finish_run();
}

static bool is_refusing(void)
{
    return clients_disk_refusals() > 0;
}

static bool is_drained(void)
{
    return core_totals(engine_core(master->engine)).messages == 0;
}

static void full_disk_refuses_and_drains(void)
{
    begin(1);
    struct machine *victim = (one_in(2) ? master : slave)->machine;
    FOR_BROKERS (server)
        server->config.disk_reserve = 2 * MIB;
    server_crash(master, false, 0);
    server_crash(slave, false, 0);
    habits.consumes = false;
    await_progress();
    await_sync();
    master = cluster_master();
    world_run_for(SECOND);
    watch_for(NULL, "opening epoch");
    victim->disk_capacity = disk_used_bytes(victim->disk);
    REQUIRE(world_run_until(is_refusing, 5 * SECOND), "sends are not refused");
    habits.consumes = true;
    REQUIRE(world_run_until(is_drained, 60ULL * SECOND), "consumers cannot drain");
    victim->disk_capacity = 1024 * MIB;
    await_progress();
    REQUIRE(!is_heard(), "a broker had to restart or hand over");
    finish_run();
}

static bool has_backlog(void)
{
    return core_totals(engine_core(master->engine)).bytes >= 10 * master->config.memory_limit;
}

static void empty_slave_joins_under_load(void)
{
    begin(1);
    FOR_BROKERS (server)
        server->config.memory_limit = 32 * KIB;
    drop_the_slave();
    server_crash(master, false, 0);
    slave->machine->disk = disk_new();
    referee_on_data_lost(slave, false);
    habits.consumes = false;
    await_progress();
    REQUIRE(world_run_until(has_backlog, 60ULL * SECOND), "no backlog builds up");
    server_revive(slave);
    watch_for(slave, "installed a snapshot");
    for (uint64_t deadline = world.now + 60ULL * SECOND; !cluster_is_in_sync();) {
        uint64_t asked_at = world.now;
        await_progress();
        REQUIRE(world.now - asked_at <= SECOND && world.now < deadline,
                "confirms stall, or the copy does not finish");
    }
    REQUIRE(is_heard(), "it did not come by a snapshot");
    server_crash(master, true, FOREVER);
    require_master(slave);
    finish_run();
}

enum intrusion {
    INTRUSION_JUNK,
    INTRUSION_OTHER_GROUP,
    INTRUSION_POSITION_PAST_THE_END,
    INTRUSION_CONFIRM_PAST_THE_END,
    INTRUSIONS,
};

static struct {
    enum intrusion kind;
    struct channel *channel;
} intruder;

static int on_intruder_frame(void *arg, const struct frame *frame, struct error *err)
{
    (void)arg;
    (void)err;
    REQUIRE(frame->type == STREAM__TYPE__DECLINE || intruder.kind == INTRUSION_CONFIRM_PAST_THE_END,
            "the intruder is accepted");
    return 0;
}

static void on_intruder_end(void *arg, bool is_malformed, const char *reason)
{
    (void)arg;
    (void)is_malformed;
    (void)reason;
    channel_close(intruder.channel);
    intruder.channel = NULL;
    intruder.kind++;
}

static void intrude(void *arg)
{
    static const struct channel_handler handler = {.on_frame = on_intruder_frame, .on_end = on_intruder_end};
    struct loop *loop = arg;
    struct epoch newest = epochs_newest(journal_epochs(master->store->journal));
    intruder.channel = channel_new(loop, socket_connect(loop, &referee_record()->master.address),
                                   &replication_protocol, &handler, NULL);
    channel_allow_body(intruder.channel, MIB);
    Stream__Epoch epoch = {PROTOBUF_C_MESSAGE_INIT(&stream__epoch__descriptor), newest.number, newest.nonce,
                           newest.first_position};
    Stream__Epoch *epochs[] = {&epoch};
    Stream__Follow follow = STREAM__FOLLOW__INIT;
    follow.group = intruder.kind == INTRUSION_OTHER_GROUP ? "other" : "g";
    follow.name = follow.replication_address = "clients";
    follow.store_id = 2;
    follow.history_id = referee_record()->history_id;
    follow.n_epochs = 1;
    follow.epochs = epochs;
    follow.last_position = follow.commit =
        referee_commit() + (intruder.kind == INTRUSION_POSITION_PAST_THE_END ? 1000000 : 0);
    Stream__Confirm confirm = STREAM__CONFIRM__INIT;
    confirm.position = referee_commit() + 1000000;
    if (intruder.kind == INTRUSION_JUNK)
        memset(chain_extend(conn_output(channel_conn(intruder.channel)), 100), 0xff, 100);
    channel_send(intruder.channel, STREAM__TYPE__FOLLOW, &follow, NULL);
    channel_send(intruder.channel, STREAM__TYPE__CONFIRM, &confirm, NULL);
}

static void strangers_at_the_replication_port(void)
{
    begin(2);
    habits.pause = MS;
    cut_between(master, slave, LONG_TIME);
    cut_from_nameservers(slave, LONG_TIME);
    await_line(master, "blocked");
    uint64_t commit = referee_commit();
    struct loop *loop = world.machines[CLIENT_MACHINE].loop;
    for (enum intrusion kind = 0; kind < INTRUSIONS; kind++) {
        world_schedule(0, loop, intrude, loop);
        world_run_for(100 * MS);
        REQUIRE(intruder.kind == kind + 1, "intrusion %d leaves its link open", kind);
    }
    REQUIRE(referee_commit() == commit && journal_last(master->store->journal) > commit,
            "the commit point has moved");
    finish_run();
}

/* Two of the three name servers restart on those disks, and leave their own in the array. */
static void swap_most_disks(struct node *disks[2])
{
    FOR_SERVERS(server, FIRST_NAMESERVER, 2)
    {
        struct node **other = &disks[server->machine->index - FIRST_NAMESERVER];
        server_crash(server, false, 0);
        struct node *own = server->machine->disk;
        server->machine->disk = *other;
        *other = own;
    }
}

static void adopt_at_master(void)
{
    watch_for(master, "command ended: there is a new group record");
    for (int tries = 0; !world_run_until(is_heard, 3 * SECOND); tries++) {
        REQUIRE(tries < 10, "the master does not adopt the group");
        clients_command(master, NATIVE__COMMAND__ACTION__ADOPT);
    }
}

/* The old record names the slave as in sync, and its voters come back when the slave no longer is. */
static void lose_and_regain_most_voters(bool slave_hears)
{
    struct node *disks[] = {disk_new(), disk_new()};
    begin(1);
    swap_most_disks(disks);
    cut_from_nameservers(slave, LONG_TIME);
    if (!slave_hears)
        server_crash(slave, false, FOREVER);
    adopt_at_master();
    server_crash(slave, true, FOREVER);
    require_master(master);
    cluster_heal_network();
    cut_between(slave, master, LONG_TIME);
    cut_between(slave, &cluster.servers[FIRST_NAMESERVER + 2], LONG_TIME);
    if (slave_hears)
        cut_from_nameservers(master, LONG_TIME);
    swap_most_disks(disks);
    world_run_for(2 * SECOND);
    watch_for(slave, "opening epoch");
    server_revive(slave);
    world_run_for(4 * SECOND);
    REQUIRE(!is_heard(), "the slave made itself master by the old record");
    cluster_heal();
    adopt_at_master();
    finish_run();
}

static void old_voters_hear_of_the_adoption(void)
{
    lose_and_regain_most_voters(false);
}

static void slave_hears_of_the_adoption(void)
{
    lose_and_regain_most_voters(true);
}

const struct scenario scenarios[] = {
    {"isolated-slave-never-serves", isolated_slave_never_serves},
    {"cut-link-leaves-one-master", cut_link_leaves_one_master},
    {"paused-master-wakes-deposed", paused_master_wakes_deposed},
    {"deposed-master-welcomes-nobody", deposed_master_welcomes_nobody},
    {"answer-to-the-add-is-lost", answer_to_the_add_is_lost},
    {"add-lands-after-the-slave-is-lost", add_lands_after_the_slave_is_lost},
    {"stale-slave-waits", stale_slave_waits},
    {"everything-loses-power", everything_loses_power},
    {"slave-restarts-with-an-old-commit-point", slave_restarts_with_an_old_commit_point},
    {"roles-change-with-empty-epochs", roles_change_with_empty_epochs},
    {"crash-after-cutting-a-tail", crash_after_cutting_a_tail},
    {"master-returns-with-less", master_returns_with_less},
    {"damaged-broker-refills", damaged_broker_refills},
    {"follower-arrives-before-the-epoch-commits", follower_arrives_before_the_epoch_commits},
    {"new-master-restarts-and-finds-the-old-one", new_master_restarts_and_finds_the_old_one},
    {"hung-disk-counts-as-a-failure", hung_disk_counts_as_a_failure},
    {"busy-loop-changes-nothing", busy_loop_changes_nothing},
    {"stuck-loop-is-replaced", stuck_loop_is_replaced},
    {"cut-link-ends-despite-heartbeats", cut_link_ends_despite_heartbeats},
    {"slave-restarts-beside-a-busy-master", slave_restarts_beside_a_busy_master},
    {"full-disk-refuses-and-drains", full_disk_refuses_and_drains},
    {"empty-slave-joins-under-load", empty_slave_joins_under_load},
    {"strangers-at-the-replication-port", strangers_at_the_replication_port},
    {"old-voters-hear-of-the-adoption", old_voters_hear_of_the_adoption},
    {"slave-hears-of-the-adoption", slave_hears_of_the_adoption},
};

const size_t scenario_count = COUNT_OF(scenarios);
