/* What the parts of `tandemq bench` share. Every producer and subscriber has a client and a thread of its
 * own. Messages have serials from 0, and of N producers each sends every Nth. */
#pragma once

#include "client/cli/cli.h"

#include <pthread.h>

enum {
    BENCH_CLIENTS_MAX = 256, /* of each kind */
    BENCH_BODY_HEAD_SIZE = 16,
    BENCH_BODY_SLACK = sizeof(uint64_t), /* bytes past the size that filling may write */
    HISTOGRAM_STEP_BITS = 7,             /* each power of two is cut into this many bits' worth of buckets */
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

/* Percentiles of any number of values in fixed memory, to within 1%. A zeroed one is empty. */
struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t count;
};

struct bench_config {
    struct invocation cli;
    uint64_t size;
    uint64_t count;
    uint64_t duration_ms;
    uint64_t rate; /* 0: as fast as the window allows */
    uint64_t producers;
    uint64_t subscribers;
    uint64_t in_flight;
    uint64_t prefetch;
    bool non_persistent;
};

struct bench_producer {
    struct bench *bench;
    uint64_t index;
    pthread_t thread;
    tq_client *client;
    struct bench_timing *timings; /* a ring, by the number of the send */
    size_t timing_count;
    atomic_uint_fast64_t confirmed;
    uint64_t confirmed_us; /* the latest */
    uint64_t longest_gap_us;
    struct histogram latencies_us;
};

struct bench_subscriber {
    struct bench *bench;
    uint64_t index;
    pthread_t thread;
    tq_client *client;
    tq_consumer *consumer;
    struct bench_source *sources; /* each group and partition that has delivered */
    size_t source_count;
    uint64_t fingerprint; /* of all serials received, in any order */
    atomic_uint_fast64_t received;
    uint64_t ended_us;
    struct histogram latencies_us; /* only at a fixed rate */
};

struct bench {
    struct bench_config config;
    const char *destination;
    bool is_topic;
    bool is_stream;
    uint64_t started_us; /* its lower half tells this run's messages from others */
    struct bench_producer *producers;
    struct bench_subscriber *subscribers;
    atomic_uint_fast64_t finished_producers;
    atomic_bool failed;
    struct error failure; /* the first; read it once the threads have ended */
};

static inline void bench_fail(struct bench *bench, const char *cause)
{
    if (!atomic_exchange(&bench->failed, true))
        TEXT_COPY(bench->failure.text, cause);
}

/* When a message is meant to be sent, at a fixed rate. */
static inline uint64_t bench_due_us(const struct bench *bench, uint64_t serial)
{
    uint64_t rate = bench->config.rate;
    return bench->started_us + serial / rate * 1000000 + serial % rate * 1000000 / rate;
}

static inline uint64_t bench_confirmed(const struct bench *bench)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < bench->config.producers; i++)
        sum += bench->producers[i].confirmed;
    return sum;
}

/* By the subscriber that is furthest behind. */
static inline uint64_t bench_received(const struct bench *bench)
{
    uint64_t least = UINT64_MAX;
    for (uint64_t i = 0; i < bench->config.subscribers; i++) {
        uint64_t received = bench->subscribers[i].received;
        least = MINIMUM(least, received);
    }
    return least;
}

/* An open that fails has said why. A close accepts one that is zeroed, or whose open failed. The run
 * functions are the threads' bodies, and end early once the bench has failed. */
bool bench_producer_open(struct bench_producer *producer, struct bench *bench, uint64_t index);
void *bench_producer_run(void *arg);
void bench_producer_close(struct bench_producer *producer);

bool bench_subscriber_open(struct bench_subscriber *subscriber, struct bench *bench, uint64_t index);
void *bench_subscriber_run(void *arg);
void bench_subscriber_close(struct bench_subscriber *subscriber);

void bench_body_fill(const struct bench *bench, uint8_t *body, uint64_t serial);
/* Gives its serial. ERR_NOT_FOUND: it is of another run. Of the noise it reads only the end, to stay cheap.
 */
int bench_body_check(const struct bench *bench, const tq_message *message, uint64_t *serial,
                     struct error *err);

void histogram_add(struct histogram *histogram, uint64_t value);

/* Once the threads have ended. */
void bench_print_result(const struct bench *bench);
