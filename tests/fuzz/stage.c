/* Plays a script to real servers in the simulator's world. At its end the servers are restarted, and must
 * recover what the script made them store. */
#include "broker/server/broker.h"
#include "broker/session/host.h"
#include "common/log.h"
#include "common/socket.h"
#include "nameserver/nameserver.h"
#include "tests/fuzz/faults.h"
#include "tests/fuzz/targets.h"
#include "tests/sim/world.h"

#include <stdio.h>

#define DATA "/data"

enum {
    A,
    B,
    NS,
    CLIENT,
    NOWHERE,
    STEP_TIME = 3 * MS,
    WAIT_UNIT = 100 * MS,
    WAITING_MAX = 40 * SECOND, /* in all */
    RESTARTS_MAX = 4,
    PATIENCE = 20 * SECOND,
};

static const uint16_t ports[PORTS] = {7650, 61616, 5672, 61613, 10911, 9876, 7651};

struct line {
    struct socket *socket;
    bool is_deaf;
};

struct server {
    struct broker_config config;
    struct broker *broker;
    struct nameserver *nameserver;
};

static struct server servers[CLIENT];
static struct {
    int server_count;
    struct line lines[PORTS * LINES_PER_PORT];
    uint64_t waited;
    int restarts;
} stage;

static struct machine *machine_of(const struct server *server)
{
    return &world.machines[server - servers];
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
struct socket *__real_socket_connect(struct loop *loop, const struct address *address);
struct socket *__wrap_socket_connect(struct loop *loop, const struct address *address)
{
    struct address known = address_of("nowhere", address->port);
    for (int i = 0; i < CLIENT; i++)
        if (strcmp(world.machines[i].name, address->host) == 0)
            known = *address;
    return __real_socket_connect(loop, &known);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void on_log(enum log_level level, const char *text)
{
    (void)level;
    world_trace("%s", text);
}

static void configure(struct server *server)
{
    char *words[] = {"broker",
                     "--data",
                     DATA,
                     "--insecure",
                     "--host",
                     machine_of(server)->name,
                     "--segment-size=64KiB",
                     "--disk-reserve=1MiB",
                     "--journal-retain=0",
                     "--max-message-size=32KiB",
                     "--amqp-virtual-hosts=*",
                     "--rocketmq-check-interval=1s",
                     "--nameservers=ns"};
    if (server->config.port != 0)
        return;
    program_configure(&broker_program, (int)COUNT_OF(words) - (stage.server_count == 1), words,
                      &server->config);
    server->config.memory_limit = 64 * KIB; /* so that a short script reaches checkpoints and paging */
}

static void open_server(void *arg)
{
    struct server *server = arg;
    struct loop *loop = machine_of(server)->loop;
    struct address address = {.port = ports[NAMESERVER]};
    struct error err;
    int rc = server == &servers[NS] ? nameserver_open(&server->nameserver, loop, &address, DATA,
                                                      &server->config.common.secrets, &err)
                                    : broker_open(&server->broker, loop, &server->config, &err);
    if (rc != 0)
        loop_abort(loop, &err, false);
}

static void close_server(void *arg)
{
    struct server *server = arg;
    if (server->nameserver != NULL)
        nameserver_close(server->nameserver);
    if (server->broker != NULL)
        broker_close(server->broker);
    process_run_tasks(machine_of(server)->loop);
    process_kill(machine_of(server), false);
}

static void on_exit_of(struct machine *machine)
{
    struct server *server = &servers[machine->index];
    server->broker = NULL;
    server->nameserver = NULL;
}

static void start(struct server *server)
{
    process_start(machine_of(server), open_server, server);
    world_run_for(0);
}

static void stop(struct server *server)
{
    if (machine_of(server)->loop != NULL)
        world_schedule(0, machine_of(server)->loop, close_server, server);
    world_run_for(0);
}

static struct server *find_master(void)
{
    for (struct server *server = servers; server < servers + NS; server++)
        if (server->broker != NULL && broker_host(server->broker)->core != NULL)
            return server;
    return NULL;
}

static bool is_serving(void)
{
    return find_master() != NULL;
}

static void await_service(void)
{
    bool is_excused = faults_have_struck();
    if (!world_run_until(is_serving, is_excused ? 2 * SECOND : PATIENCE) && !faults_have_struck()) {
        fputs("no broker serves\n", stderr);
        abort();
    }
}

static void hang_up(struct line *line)
{
    if (line->socket != NULL)
        socket_close(line->socket);
    *line = (struct line){0};
}

static void discard_answers(struct line *line)
{
    static uint8_t answer[64 * KIB];
    struct error err;
    for (size_t size = 1; line->socket != NULL && !line->is_deaf && size > 0;)
        if (socket_read(line->socket, answer, sizeof answer, &size, &err) != 0)
            hang_up(line);
}

static void pass(uint64_t duration)
{
    world_run_for(duration);
    for (struct line *line = stage.lines; line < stage.lines + COUNT_OF(stage.lines); line++)
        discard_answers(line);
}

static void send_on(struct line *line, enum port port, struct bytes data)
{
    const struct server *server = port == NAMESERVER ? &servers[NS] : find_master();
    struct error err;
    size_t done;
    if (server == NULL || data.size == 0)
        return;
    /* Those who reach these two ports are trusted, and can rightly stop the service. */
    if (port >= NAMESERVER && stage.server_count > 1)
        faults_note_strike();
    if (line->socket == NULL) {
        struct address address = address_of(machine_of(server)->name, ports[port]);
        line->socket = socket_connect(world.machines[CLIENT].loop, &address);
    }
    socket_write(line->socket, &(struct iovec){(void *)data.data, data.size}, 1, &done, &err);
}

static void restart(struct server *server, const struct step *harm)
{
    stop(server);
    if (harm != NULL) {
        world.current = machine_of(server);
        faults_harm(harm, DATA);
        world.current = NULL;
    }
    start(server);
    await_service();
}

static void play(const struct step *step)
{
    enum port port = step_port(step);
    struct line *line = &stage.lines[port % PORTS * LINES_PER_PORT + step->line % LINES_PER_PORT];
    if (step->action == ACTION_SEND && port < PORTS) {
        send_on(line, port, step->data);
    } else if (step->action == ACTION_CLOSE) {
        hang_up(line);
    } else if (step->action == ACTION_DEAFEN) {
        line->is_deaf = true;
    } else if (step->action == ACTION_WAIT) {
        for (int i = 0; i < step->line && stage.waited < WAITING_MAX; i++, stage.waited += WAIT_UNIT)
            pass(WAIT_UNIT);
    } else if (step->action == ACTION_RESTART && stage.restarts++ < RESTARTS_MAX) {
        restart(&servers[step->line % stage.server_count], NULL);
    } else if (step->action == ACTION_HARM && target->fault == ACTION_HARM &&
               stage.restarts++ < RESTARTS_MAX) {
        restart(&servers[A], step);
    } else if (step->action == ACTION_TAMPER && target->fault == ACTION_TAMPER) {
        faults_tamper(step);
    }
    pass(STEP_TIME);
}

static void idle(void *arg)
{
    (void)arg;
}

static void set_up(int server_count)
{
    static const char *const names[] = {"a", "b", "ns", "client", "nowhere"};
    memset(&stage, 0, sizeof stage);
    stage.server_count = server_count;
    faults_begin(target->fault == ACTION_HARM);
    log_set_sink(on_log);
    world_init(1);
    world.now = 1700000000ULL * SECOND;
    for (int i = 0; i <= NOWHERE; i++)
        TEXT_COPY(world.machines[i].name, names[i]);
    process_start(&world.machines[CLIENT], idle, NULL);
    for (int i = server_count - 1; i >= 0; i--) {
        world.machines[i].on_exit = on_exit_of;
        if (i != NS)
            configure(&servers[i]);
        start(&servers[i]);
    }
    await_service();
}

static void run(const struct script *script, int server_count)
{
    set_up(server_count);
    for (size_t i = 0; i < script->count; i++)
        play(&script->steps[i]);
    pass(WAIT_UNIT);
    restart(is_serving() ? find_master() : &servers[A], NULL);
    pass(WAIT_UNIT);
    for (int i = 0; i < server_count; i++)
        stop(&servers[i]);
    world_end();
    faults_end();
}

void stage_run_lone(const struct script *script)
{
    run(script, 1);
}

void stage_run_cluster(const struct script *script)
{
    run(script, CLIENT);
}
