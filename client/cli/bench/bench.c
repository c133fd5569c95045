/* tandemq bench: its options, and the course of a run. */
#include "client/cli/bench/bench.h"

#include "common/clock.h"
#include "common/spawn.h"
#include "proto/limits.h"

#include <inttypes.h>

#define WINDOW_BYTES_MAX (256 * MIB) /* of all producers; --in-flight is lowered to stay within this */

enum {
    IN_FLIGHT_MAX = 1 << 20,
    RATE_MAX = 100000000,
    DEFAULT_DURATION_MS = 10000,
};

static const char default_queue[] = "queue:tandemq.bench";
static const char default_topic[] = "topic:tandemq.bench";

static void start_thread(pthread_t *thread, void *(*run)(void *), void *arg)
{
    if (spawn_thread(thread, run, arg) != 0)
        _Exit(cli_fail(EXIT_FAILURE, "cannot start a thread"));
}

static int measure(struct bench *bench)
{
    const struct bench_config *config = &bench->config;
    bench->started_us = clock_us();
    cli_catch_signals();
    for (uint64_t i = 0; i < config->subscribers; i++)
        start_thread(&bench->subscribers[i].thread, bench_subscriber_run, &bench->subscribers[i]);
    for (uint64_t i = 0; i < config->producers; i++)
        start_thread(&bench->producers[i].thread, bench_producer_run, &bench->producers[i]);
    for (uint64_t i = 0; i < config->producers; i++)
        pthread_join(bench->producers[i].thread, NULL);
    for (uint64_t i = 0; i < config->subscribers; i++)
        pthread_join(bench->subscribers[i].thread, NULL);
    if (bench->failed)
        return cli_fail(EXIT_FAILURE, "%s (%" PRIu64 " confirmed, %" PRIu64 " received)", bench->failure.text,
                        bench_confirmed(bench), bench_received(bench));
    bench_print_result(bench);
    return EXIT_SUCCESS;
}

static int connect_and_measure(struct bench *bench)
{
    const struct bench_config *config = &bench->config;
    bench->producers = cli_need(calloc(config->producers, sizeof *bench->producers));
    bench->subscribers = cli_need(calloc(config->subscribers, sizeof *bench->subscribers));
    bool is_open = true;
    for (uint64_t i = 0; is_open && i < config->producers; i++)
        is_open = bench_producer_open(&bench->producers[i], bench, i);
    for (uint64_t i = 0; is_open && i < config->subscribers; i++)
        is_open = bench_subscriber_open(&bench->subscribers[i], bench, i);
    int exit_code = is_open ? measure(bench) : EXIT_FAILURE;
    for (uint64_t i = config->subscribers; i > 0; i--) /* so that a kill leaves no gap in the durable names */
        bench_subscriber_close(&bench->subscribers[i - 1]);
    for (uint64_t i = 0; i < config->producers; i++)
        bench_producer_close(&bench->producers[i]);
    free(bench->subscribers);
    free(bench->producers);
    return exit_code;
}

/* Settles what depends on several options first. */
static int run_bench(void *arg)
{
    struct bench bench = {.config = *(struct bench_config *)arg};
    struct bench_config *config = &bench.config;
    bench.destination = config->cli.arguments[0];
    if (config->subscribers > 1 && bench.destination == default_queue)
        bench.destination = default_topic;
    bench.is_topic = text_begins_with(bench.destination, "topic:");
    bench.is_stream = text_begins_with(bench.destination, "stream:");
    if (config->subscribers > 1 && !bench.is_topic && !bench.is_stream)
        cli_refuse("several subscribers need a topic, such as %s, or a stream", default_topic);
    if (config->count == UINT64_MAX && config->duration_ms == UINT64_MAX)
        config->duration_ms = DEFAULT_DURATION_MS;
    uint64_t most_in_flight = WINDOW_BYTES_MAX / config->size / config->producers;
    config->in_flight = MAXIMUM(MINIMUM(config->in_flight, most_in_flight), (uint64_t)1);
    return connect_and_measure(&bench);
}

static const struct option_spec bench_options[] = {
    {COMMAND_FLAG(bench_config, "size", size, option_size, "of each message"), .preset = "1KiB",
     .least = BENCH_BODY_HEAD_SIZE, .most = MESSAGE_SIZE_CEILING},
    {COMMAND_FLAG(bench_config, "count", count, option_count, "stop after N messages"), .least = 1},
    {COMMAND_FLAG(bench_config, "duration", duration_ms, option_duration,
                  "stop sending after this long (default 10s, without --count)"),
     .least = 1},
    {COMMAND_FLAG(bench_config, "rate", rate, option_count,
                  "send N messages a second in all, and count latency from when each is due"),
     .least = 1, .most = RATE_MAX},
    {COMMAND_FLAG(bench_config, "producers", producers, option_count, "clients that send"), .preset = "1",
     .least = 1, .most = BENCH_CLIENTS_MAX},
    {COMMAND_FLAG(bench_config, "subscribers", subscribers, option_count,
                  "durable subscribers of a topic, which each get every message"),
     .preset = "1", .least = 1, .most = BENCH_CLIENTS_MAX},
    {COMMAND_FLAG(bench_config, "in-flight", in_flight, option_count,
                  "sends that each producer may have unconfirmed in a group"),
     .preset = "4096", .least = 1, .most = IN_FLIGHT_MAX},
    {COMMAND_FLAG(bench_config, "prefetch", prefetch, option_count,
                  "messages that may be unacknowledged at once"),
     .preset = "8192", .least = 1, .most = PREFETCH_MAX},
    {COMMAND_FLAG(bench_config, "non-persistent", non_persistent, option_switch, "do not wait for disks")},
    JSON_FLAG("print the result as a JSON object"),
    CLIENT_OPTIONS,
};

const struct command bench_command = {
    .name = "bench",
    .arguments = "[queue:NAME | topic:NAME | stream:NAME] ",
    .summary = "measure throughput, latency and the failover gap",
    .description = "Sends incompressible messages to queue:tandemq.bench while a consumer receives and\n"
                   "acknowledges them, and fails unless each arrives once and in order. Kill the master\n"
                   "meanwhile to see the gap. Progress goes to standard error. With several subscribers\n"
                   "the default is topic:tandemq.bench.\n",
    .options = {bench_options, COUNT_OF(bench_options), .max_arguments = 1},
    .destination = default_queue,
    .config = &(struct bench_config){.count = UINT64_MAX, .duration_ms = UINT64_MAX},
    .run = run_bench,
};
