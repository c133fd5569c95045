#include "tests/sim/cluster.h"

#include "common/log.h"
#include "nameserver/nameserver.h"
#include "proto/frame.h"
#include "tests/sim/referee.h"

#include <stdio.h>

struct cluster cluster;

struct server *server_current(void)
{
    return &cluster.servers[world.current->index];
}

bool server_is(const struct server *server, const char *state)
{
    return server->machine->loop != NULL && strcmp(server->state, state) == 0;
}

static void on_log(enum log_level level, const char *text)
{
    struct server *server = server_current();
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz-");
    (void)level;
    world_trace("%s", text);
    if (text[size] == ':' && size < sizeof server->state)
        text_copy(server->state, size + 1, text);
    server->has_logged_damage |= strstr(text, "setting the data aside") != NULL;
    if (strstr(text, "MiB of a snapshot") != NULL) {
        uint64_t mib = strtoull(strstr(text, "; ") + 2, NULL, 10);
        cluster.copied_mib = MAXIMUM(cluster.copied_mib, mib);
    }
    referee_on_log(server, text);
    if (cluster.on_log != NULL)
        cluster.on_log(server, text);
}

static void server_main(void *arg)
{
    struct server *server = arg;
    struct loop *loop = server->machine->loop;
    struct address address = {.port = PORT_NAMESERVER};
    struct nameserver *nameserver;
    struct error err;
    int rc = server->machine->index >= FIRST_NAMESERVER
                 ? nameserver_open(&nameserver, loop, &address, "/data",
                                   &cluster.servers[0].config.common.secrets, &err)
                 : broker_open(&server->broker, loop, &server->config, &err);
    if (rc != 0)
        loop_abort(loop, &err, false);
}

static void start_when_due(void *arg)
{
    struct server *server = arg;
    server->is_starting = world.now < server->down_until && server->down_until != UINT64_MAX;
    if (server->is_starting)
        world_schedule(MINIMUM(server->down_until - world.now, 200 * MS), NULL, start_when_due, server);
    else if (server->machine->loop == NULL && server->down_until != UINT64_MAX)
        process_start(server->machine, server_main, server);
}

static void plan_start(struct server *server, uint64_t after)
{
    if (!server->is_starting)
        world_schedule(after, NULL, start_when_due, server);
    server->is_starting = true;
}

static void on_process_exit(struct machine *machine)
{
    struct server *server = &cluster.servers[machine->index];
    referee_on_store_gone(server);
    server->broker = NULL;
    server->engine = NULL;
    server->state[0] = '\0';
    plan_start(server, one_in(2) ? random_between(1, 5 * MS) : random_between(5 * MS, 300 * MS));
}

void server_crash(struct server *server, bool cut_power, uint64_t duration)
{
    server->down_until = duration == UINT64_MAX ? duration : world.now + duration;
    process_kill(server->machine, cut_power);
}

void server_revive(struct server *server)
{
    server->down_until = 0;
    plan_start(server, random_between(1, 50 * MS));
}

static void finish_stop(void *arg)
{
    struct server *server = arg;
    broker_close(server->broker);
    process_kill(server->machine, false);
}

static void on_stopped(void *arg)
{
    struct server *server = arg;
    world_schedule(0, server->machine->loop, finish_stop, server);
}

static void begin_stop(void *arg)
{
    struct server *server = arg;
    broker_stop(server->broker, on_stopped, server);
}

void server_stop_cleanly(struct server *server)
{
    if (server->broker != NULL)
        world_schedule(0, server->machine->loop, begin_stop, server);
}

void cut_one_way(const struct server *from, const struct server *to, uint64_t duration)
{
    uint64_t *until = &from->machine->cut_until[to->machine->index];
    *until = MAXIMUM(*until, world.now + duration);
}

void cut_between(const struct server *a, const struct server *b, uint64_t duration)
{
    cut_one_way(a, b, duration);
    cut_one_way(b, a, duration);
}

void cut_from_nameservers(const struct server *server, uint64_t duration)
{
    FOR_NAMESERVERS (nameserver)
        cut_between(server, nameserver, duration);
}

void cluster_heal_network(void)
{
    for (struct machine *machine = world.machines; machine < world.machines + MACHINES_MAX; machine++) {
        memset(machine->cut_until, 0, sizeof machine->cut_until);
        machine->link_cut_until = 0;
    }
}

void cluster_heal(void)
{
    cluster_heal_network();
    world_trace("all faults end");
    world.is_rough = false;
    for (struct machine *machine = world.machines; machine < world.machines + MACHINES_MAX; machine++) {
        machine->frozen_until = 0;
        machine->busy_until = 0;
        machine->disk_hung_until = 0;
        machine->crash_countdown = 0;
        machine->timer_percent = 100;
        machine->disk_capacity = 1024 * MIB;
        if (machine->on_exit != NULL && machine->loop == NULL)
            server_revive(&cluster.servers[machine->index]);
    }
}

static struct server *find_in_state(const char *state)
{
    FOR_BROKERS (server)
        if (server_is(server, state))
            return server;
    return NULL;
}

bool cluster_is_in_sync(void)
{
    return find_in_state("serving") != NULL && find_in_state("in-sync") != NULL;
}

struct server *cluster_master(void)
{
    return cluster_is_in_sync() ? find_in_state("serving") : NULL;
}

struct server *cluster_slave(void)
{
    return cluster_is_in_sync() ? find_in_state("in-sync") : NULL;
}

static void add_server(size_t index, const char *name)
{
    struct server *server = &cluster.servers[index];
    server->machine = &world.machines[index];
    server->machine->on_exit = on_process_exit;
    TEXT_COPY(server->machine->name, name);
    server_revive(server);
}

void cluster_set_option(const struct option_spec *spec, void *fields, const char *value)
{
    struct error err;
    REQUIRE(spec->type->parse(spec, value, (char *)fields + spec->offset, &err) == 0, "%s: %s", spec->name,
            err.text);
}

void cluster_set_policy(struct broker_config *config, const char *section, const char *key, const char *value)
{
    struct option_section options;
    struct error err;
    size_t index = 0;
    ASSERT(broker_program.options.open_section(config, section, &options, &err) == 0);
    while (strcmp(options.table->specs[index].name, key) != 0)
        ASSERT(++index < options.table->count);
    *options.given |= UINT64_C(1) << index;
    cluster_set_option(&options.table->specs[index], options.fields, value);
}

/* The ledger knows no dead letters, and a rough run can end one message's delivery many times. A clock may
 * jump past any age. */
static void set_policies(struct broker_config *config)
{
    cluster.stream_size = one_in(2) ? 0 : 2 * KIB;
    cluster_set_policy(config, "queue >", "delivery-limit", "0");
    cluster_set_policy(config, "stream >", "keep-for", "0");
    cluster_set_policy(config, "stream >", "keep-size", cluster.stream_size != 0 ? "2KiB" : "0");
}

static void configure(struct server *server, const struct broker_config *shared)
{
    server->config = *shared;
    TEXT_COPY(server->config.name, server->machine->name);
    TEXT_COPY(server->config.advertise, server->machine->name);
}

void cluster_start(size_t broker_count, size_t nameserver_count, uint64_t min_copies)
{
    static const char *const names[] = {"a", "b", "c", "ns1", "ns2", "ns3"};
    ASSERT(broker_count <= BROKERS_MAX && nameserver_count <= NAMESERVERS_MAX);
    cluster.broker_count = broker_count;
    cluster.nameserver_count = nameserver_count;
    cluster.min_copies = min_copies;
    cluster.upgraded_at = one_in(2) ? 0 : world.now + random_between(0, 5 * SECOND);
    log_set_sink(on_log);
    struct broker_config config = {
        .common = {.data = "/data"},
        .group = "g",
        .port = PORT_NATIVE,
        .advertise_port = PORT_NATIVE,
        .replication_port = PORT_REPLICATION,
        .advertise_replication_port = PORT_REPLICATION,
        .min_copies = min_copies,
        .max_message_size = 64 * KIB,
        .max_connections = 64,
        .client_timeout_ms = 1000,
        .register_interval_ms = 2000,
        .slave_timeout_ms = 300,
        .master_timeout_ms = 500,
        .disk_timeout_ms = cluster.disk_timeout_ms != 0 ? cluster.disk_timeout_ms : 700,
        .disk_reserve = 256 * KIB,
    };
    set_policies(&config);
    config.common.secrets = (struct cluster_secrets){cluster.has_secret, {"the simulated secret"}};
    config.nameservers.count = nameserver_count;
    config.memory_limit = 16 * KIB << random_between(0, 4);
    config.segment_size = 16 * KIB << random_between(0, 2);
    config.journal_retain = random_between(0, 2) * 128 * KIB;
    for (size_t i = 0; i < nameserver_count; i++) {
        add_server(FIRST_NAMESERVER + i, names[FIRST_NAMESERVER + i]);
        config.nameservers.items[i].port = PORT_NAMESERVER;
        TEXT_COPY(config.nameservers.items[i].host, names[FIRST_NAMESERVER + i]);
    }
    if (cluster.configure != NULL)
        cluster.configure(&config);
    for (size_t i = 0; i < broker_count; i++) {
        add_server(i, names[i]);
        configure(&cluster.servers[i], &config);
    }
}
