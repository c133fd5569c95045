/* What this machine's loopback and disk allow two synced copies, if nothing is parsed, indexed or
 * acknowledged. Three threads pass bytes over TCP:
 *
 *     client --- bytes ---> master --- batch ---> slave
 *                           syncs                 syncs
 *            <-- echoes ---        <-- a byte ---
 *
 * A batch is whatever has arrived, and the master has one under way at a time. An echo stands for both the
 * confirm and a delivery. The result is JSON with the keys of `tandemq bench`. Any failure exits with 1. */
#include "common/check.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#define BLOCK_SIZE (4 * KIB)
#define BATCH_MAX (2 * MIB) /* one huge page, which makes a direct write one piece */
#define JOURNAL_SIZE (64 * MIB)
#define ARGUMENT_MAX 1000000000
#define US_PER_SECOND 1000000

struct shape {
    uint64_t size;
    uint64_t window; /* messages in flight */
    uint64_t echoes; /* of each message */
    uint64_t rate;   /* messages a second, one at a time; 0 is as many as the window allows */
    uint64_t duration_ms;
};

struct server {
    int upstream;
    int downstream; /* only the master has one */
    uint64_t echoes;
    int journal;
    size_t journal_offset;
    uint8_t *batch;
    pthread_t thread;
    double cpu_seconds; /* set when the thread ends */
};

static void require(bool succeeded, const char *action)
{
    if (succeeded)
        return;
    fprintf(stderr, "floor: cannot %s: %s\n", action, strerror(errno));
    _Exit(EXIT_FAILURE);
}

static double thread_cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* Its bytes are random, so that a disk which compresses gains nothing. */
static uint8_t *batch_new(void)
{
    uint8_t *batch = aligned_alloc(BATCH_MAX, BATCH_MAX);
    require(batch != NULL, "allocate a batch");
    madvise(batch, BATCH_MAX, MADV_HUGEPAGE);
    require(getrandom(batch, BATCH_MAX, 0) == (ssize_t)BATCH_MAX, "get random bytes");
    return batch;
}

static void connect_on_loopback(int *caller, int *callee)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *generic = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    *caller = socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && *caller >= 0, "open a socket");
    require(bind(listener, generic, length) == 0 && listen(listener, 1) == 0, "listen");
    require(getsockname(listener, generic, &length) == 0, "learn the port");
    require(connect(*caller, generic, length) == 0, "connect");
    *callee = accept(listener, NULL, NULL);
    require(*callee >= 0, "accept");
    close(listener);
    const int yes = 1;
    require(setsockopt(*caller, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) == 0 &&
                setsockopt(*callee, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) == 0,
            "set TCP_NODELAY");
}

static void send_all(int socket, const void *data, size_t size, int flags)
{
    require(send(socket, data, size, flags) == (ssize_t)size, "send");
}

/* Returns 0 once the other side has finished. */
static size_t receive(int socket, void *data, size_t size, int flags)
{
    ssize_t result = recv(socket, data, size, flags);
    require(result >= 0, "receive");
    return (size_t)result;
}

static void journal_store(struct server *server, size_t size)
{
    size_t padded = (size + BLOCK_SIZE - 1) & ~(BLOCK_SIZE - 1);
    if (server->journal_offset + padded > JOURNAL_SIZE)
        server->journal_offset = 0;
    ssize_t written = pwrite(server->journal, server->batch, padded, (off_t)server->journal_offset);
    require(written == (ssize_t)padded, "write a journal");
    require(fdatasync(server->journal) == 0, "sync a journal");
    server->journal_offset += padded;
}

/* The file is written once in full, so that a sync has no metadata to write. It stays for the next run,
 * because freeing its blocks can stall the disk. */
static void journal_open(struct server *server, const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    server->journal = open(path, O_WRONLY | O_CREAT | O_DIRECT, 0600);
    if (server->journal < 0 && errno == EINVAL)
        server->journal = open(path, O_WRONLY | O_CREAT, 0600);
    require(server->journal >= 0, "open a journal");
    server->batch = batch_new();
    if (lseek(server->journal, 0, SEEK_END) < (off_t)JOURNAL_SIZE)
        while (server->journal_offset < JOURNAL_SIZE)
            journal_store(server, BATCH_MAX);
}

static void *slave_run(void *arg)
{
    struct server *slave = arg;
    size_t size;
    while (receive(slave->upstream, &size, sizeof size, MSG_WAITALL) == sizeof size) {
        require(receive(slave->upstream, slave->batch, size, MSG_WAITALL) == size, "receive a batch");
        journal_store(slave, size);
        send_all(slave->upstream, "", 1, 0);
    }
    slave->cpu_seconds = thread_cpu_seconds();
    return NULL;
}

static void master_commit(struct server *master, size_t size)
{
    struct iovec parts[] = {{&size, sizeof size}, {master->batch, size}};
    struct msghdr frame = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    require(sendmsg(master->downstream, &frame, 0) == (ssize_t)(sizeof size + size), "forward a batch");
    journal_store(master, size);
    char synced;
    require(receive(master->downstream, &synced, 1, 0) == 1, "hear from the slave");
}

static void *master_run(void *arg)
{
    struct server *master = arg;
    size_t size;
    while ((size = receive(master->upstream, master->batch, BATCH_MAX, 0)) > 0) {
        master_commit(master, size);
        for (uint64_t left = master->echoes; left > 0; left--)
            send_all(master->upstream, master->batch, size, left > 1 ? MSG_MORE : 0);
    }
    shutdown(master->downstream, SHUT_WR);
    master->cpu_seconds = thread_cpu_seconds();
    return NULL;
}

/* Sends as much of `size` as the socket takes. It never blocks, since the master may be blocked echoing. */
static size_t offer(int socket, const uint8_t *buffer, uint64_t size)
{
    ssize_t result = size > 0 ? send(socket, buffer, MINIMUM(size, BATCH_MAX), MSG_DONTWAIT) : 0;
    require(result >= 0 || errno == EAGAIN, "send");
    return result > 0 ? (size_t)result : 0;
}

/* Waits until the socket can be read or written, and tells whether it can be read. */
static bool await_either(int socket)
{
    struct pollfd wanted = {.fd = socket, .events = POLLIN | POLLOUT};
    require(poll(&wanted, 1, -1) == 1, "poll");
    return (wanted.revents & ~POLLOUT) != 0;
}

/* Keeps the window full until the time is up. Returns the number of messages, once all are echoed. */
static uint64_t client_stream(int socket, uint8_t *buffer, const struct shape *shape)
{
    uint64_t deadline_us = clock_us() + shape->duration_ms * 1000;
    uint64_t begun = shape->window, completed = 0, sent_bytes = 0, echoed_bytes = 0;
    while (completed < begun) {
        sent_bytes += offer(socket, buffer, begun * shape->size - sent_bytes);
        if (sent_bytes == begun * shape->size || await_either(socket))
            echoed_bytes += receive(socket, buffer, BATCH_MAX, 0);
        completed = echoed_bytes / shape->echoes / shape->size;
        if (clock_us() < deadline_us)
            begun = completed + shape->window;
    }
    return completed;
}

static int compare_latencies(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static double percentile_ms(const uint64_t *sorted_us, uint64_t count, uint64_t per_mille)
{
    uint64_t rank = (count * per_mille + 999) / 1000;
    return (double)sorted_us[rank - 1] / 1000;
}

static void sleep_until(uint64_t due_us)
{
    struct timespec due = {(time_t)(due_us / US_PER_SECOND), (long)(due_us % US_PER_SECOND) * 1000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

/* Sends at the fixed rate, and prints the latencies from when each was due. Returns their number. */
static uint64_t client_pace(int socket, uint8_t *buffer, const struct shape *shape)
{
    const struct shape one_message = {.size = shape->size, .window = 1, .echoes = shape->echoes};
    uint64_t count = MAXIMUM(shape->rate * shape->duration_ms / 1000, 1);
    uint64_t *latencies_us = calloc(count, sizeof *latencies_us);
    require(latencies_us != NULL, "allocate the latencies");
    uint64_t started_us = clock_us();
    for (uint64_t i = 0; i < count; i++) {
        uint64_t due_us = started_us + i * US_PER_SECOND / shape->rate;
        sleep_until(due_us);
        client_stream(socket, buffer, &one_message);
        latencies_us[i] = clock_us() - due_us;
    }
    qsort(latencies_us, count, sizeof *latencies_us, compare_latencies);
    printf("\"confirm_latency_ms\": {\"p50\": %.3f, \"p99\": %.3f, \"p99.9\": %.3f}, ",
           percentile_ms(latencies_us, count, 500), percentile_ms(latencies_us, count, 990),
           percentile_ms(latencies_us, count, 999));
    free(latencies_us);
    return count;
}

static void server_start(struct server *server, void *(*run)(void *))
{
    errno = pthread_create(&server->thread, NULL, run, server);
    require(errno == 0, "start a thread");
}

/* Returns the CPU seconds that it used. */
static double server_join(struct server *server)
{
    pthread_join(server->thread, NULL);
    close(server->journal);
    free(server->batch);
    return server->cpu_seconds;
}

static void measure(const char *folder, const struct shape *shape)
{
    struct server master = {.echoes = shape->echoes}, slave = {0};
    int client;
    journal_open(&master, folder, "floor-master");
    journal_open(&slave, folder, "floor-slave");
    connect_on_loopback(&client, &master.upstream);
    connect_on_loopback(&master.downstream, &slave.upstream);
    server_start(&slave, slave_run);
    server_start(&master, master_run);
    uint8_t *buffer = batch_new();

    printf("{");
    uint64_t started_us = clock_us();
    uint64_t messages = (shape->rate > 0 ? client_pace : client_stream)(client, buffer, shape);
    double seconds = (double)(clock_us() - started_us) / US_PER_SECOND;
    shutdown(client, SHUT_WR);
    double cpu_seconds = server_join(&master) + server_join(&slave);
    printf("\"messages\": %" PRIu64 ", \"seconds\": %f, \"messages_per_second\": %f, \"cpu_seconds\": %f}\n",
           messages, seconds, (double)messages / seconds, cpu_seconds);
    free(buffer);
}

static bool parse_number(const char *text, uint64_t least, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return end != text && *end == '\0' && *number >= least && *number <= ARGUMENT_MAX;
}

int main(int argc, char **argv)
{
    struct shape shape;
    if (argc != 7 || !parse_number(argv[2], 1, &shape.size) || !parse_number(argv[3], 1, &shape.window) ||
        !parse_number(argv[4], 1, &shape.echoes) || !parse_number(argv[5], 0, &shape.rate) ||
        !parse_number(argv[6], 1, &shape.duration_ms)) {
        fprintf(stderr, "Usage: floor FOLDER SIZE WINDOW ECHOES RATE MILLISECONDS\n");
        return 2;
    }
    measure(argv[1], &shape);
    return 0;
}
