/* The bench's sending side. */
#include "client/cli/bench/bench.h"
#include "common/clock.h"

struct bench_timing {
    struct bench_producer *producer;
    uint64_t number;
    atomic_bool is_pending; /* it is sent, and its callback has not run */
    atomic_uint_fast64_t offered_us;
    uint64_t confirmed_us;
};

static struct bench_timing *timing_of(struct bench_producer *producer, uint64_t number)
{
    return &producer->timings[number % producer->timing_count];
}

/* At a fixed rate a send's clock starts when it is due, so that a stall counts against every send that it
 * holds up. Otherwise it starts once the send has been offered and the window has room for it. */
static uint64_t start_of_send_us(struct bench_producer *producer, uint64_t number)
{
    const struct bench_config *config = &producer->bench->config;
    if (config->rate > 0)
        return bench_due_us(producer->bench, number * config->producers + producer->index);
    uint64_t offered_us = timing_of(producer, number)->offered_us;
    if (number < config->in_flight)
        return offered_us;
    uint64_t room_us = MAXIMUM(offered_us, timing_of(producer, number - config->in_flight)->confirmed_us);
    /* Several groups have a window each, so there was room sooner: by the time the next was offered. */
    uint64_t next_us = timing_of(producer, number + 1)->offered_us;
    return next_us >= offered_us ? MINIMUM(room_us, next_us) : room_us;
}

static void record(struct bench_timing *timing)
{
    struct bench_producer *producer = timing->producer;
    uint64_t now_us = clock_us();
    uint64_t confirmed = atomic_load_explicit(&producer->confirmed, memory_order_relaxed);
    histogram_add(&producer->latencies_us, now_us - start_of_send_us(producer, timing->number));
    if (confirmed > 0)
        producer->longest_gap_us = MAXIMUM(producer->longest_gap_us, now_us - producer->confirmed_us);
    timing->confirmed_us = producer->confirmed_us = now_us;
    atomic_store_explicit(&producer->confirmed, confirmed + 1, memory_order_release);
}

static void on_outcome(void *arg, tq_status status)
{
    struct bench_timing *timing = arg;
    if (status == TQ_OK)
        record(timing);
    else
        bench_fail(timing->producer->bench, tq_last_error());
    atomic_store_explicit(&timing->is_pending, false, memory_order_release);
}

/* The ring comes round to a send that is still pending only if one of several groups has fallen behind. */
static struct bench_timing *take_timing(struct bench_producer *producer, uint64_t number)
{
    struct bench_timing *timing = timing_of(producer, number);
    while (atomic_load_explicit(&timing->is_pending, memory_order_acquire))
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    timing->producer = producer;
    timing->number = number;
    return timing;
}

/* Waits until the message is due, and gives the time. False: the run is over. */
static bool await_turn(const struct bench *bench, uint64_t serial, uint64_t *now_us)
{
    uint64_t due_us = bench->config.rate > 0 ? bench_due_us(bench, serial) : 0;
    while (serial < bench->config.count && !bench->failed && !cli_is_stopping()) {
        *now_us = clock_us();
        if ((MAXIMUM(*now_us, due_us) - bench->started_us) / 1000 >= bench->config.duration_ms)
            return false;
        if (*now_us >= due_us)
            return true;
        uint64_t pause_us = MINIMUM(due_us - *now_us, (uint64_t)CLI_POLL_MS * 1000);
        nanosleep(&(struct timespec){.tv_nsec = (long)pause_us * 1000}, NULL);
    }
    return false;
}

void *bench_producer_run(void *arg)
{
    struct bench_producer *producer = arg;
    struct bench *bench = producer->bench;
    const struct bench_config *config = &bench->config;
    uint8_t *body = cli_need(malloc(config->size + BENCH_BODY_SLACK));
    tq_message *message = NULL;
    tq_message_new(&message);
    tq_message_set_persistent(cli_need(message), !config->non_persistent);
    for (uint64_t number = 0;; number++) {
        uint64_t serial = number * config->producers + producer->index;
        bench_body_fill(bench, body, serial);
        struct bench_timing *timing = take_timing(producer, number);
        uint64_t offered_us = 0;
        if (!await_turn(bench, serial, &offered_us))
            break;
        atomic_store_explicit(&timing->offered_us, offered_us, memory_order_relaxed);
        atomic_store_explicit(&timing->is_pending, true, memory_order_relaxed);
        if (tq_message_set_body(message, body, config->size) != TQ_OK ||
            tq_send_async(producer->client, bench->destination, message, on_outcome, timing) != TQ_OK) {
            bench_fail(bench, tq_last_error());
            break;
        }
    }
    if (tq_flush(producer->client) != TQ_OK)
        bench_fail(bench, tq_last_error());
    bench->finished_producers++;
    tq_message_free(message);
    free(body);
    return NULL;
}

bool bench_producer_open(struct bench_producer *producer, struct bench *bench, uint64_t index)
{
    producer->bench = bench;
    producer->index = index;
    /* Up to a window each is unconfirmed, awaits its callback, and is looked back at. */
    producer->timing_count = 3 * bench->config.in_flight + 2;
    producer->timings = cli_need(calloc(producer->timing_count, sizeof *producer->timings));
    producer->client = cli_connect(&bench->config.cli.api.target, bench->config.in_flight);
    return producer->client != NULL;
}

void bench_producer_close(struct bench_producer *producer)
{
    tq_client_close(producer->client);
    free(producer->timings);
}
