/* tandemq bench: a producer and a consumer, each with a client of its own. */
#include "client/cli/cli.h"
#include "client/cli/histogram.h"
#include "client/cli/json.h"
#include "client/library/clock.h"
#include "client/library/thread.h"
#include "proto/limits.h"

#include <inttypes.h>
#include <stdatomic.h>

#define WINDOW_BYTES_MAX (256 * MIB) /* --in-flight is lowered to stay within this */

enum {
    BODY_MAGIC = 0x54514221,
    BODY_HEAD_SIZE = 16, /* magic u32 | run u32 | number u64 */
    IN_FLIGHT_MAX = 1 << 20,
    DEFAULT_DURATION_MS = 10000,
    MISSING_AFTER_MS = 5000, /* with a master, and no message */
    PROGRESS_EVERY_US = 1000000,
};

struct bench_config {
    struct target target;
    uint64_t size;
    uint64_t count;
    uint64_t duration_ms;
    uint64_t in_flight;
    uint64_t prefetch;
    bool non_persistent;
    bool json;
};

struct timing {
    uint64_t offered_us;
    uint64_t confirmed_us;
};

struct bench {
    struct bench_config config;
    const char *destination;
    uint32_t run;
    uint64_t started_us;
    atomic_bool failed;
    struct error failure;

    /* The producer's, and its callback's. */
    struct timing *timings; /* a ring, by message number */
    size_t timing_count;
    struct histogram latencies_us;
    uint64_t longest_gap_us;
    atomic_uint_fast64_t confirmed;
    atomic_bool all_confirmed;

    /* The consumer's. */
    tq_client *consuming_client;
    tq_consumer *consumer;
    uint64_t received;
    uint64_t ended_us;
    uint64_t progress_us;
    uint64_t progress_received;
};

static void fail(struct bench *bench, const char *cause)
{
    if (!atomic_exchange(&bench->failed, true))
        TEXT_COPY(bench->failure.text, cause);
}

static struct timing *timing_of(struct bench *bench, uint64_t number)
{
    return &bench->timings[number % bench->timing_count];
}

/* A send's clock starts once it has been offered and the window has room for it. */
static void on_outcome(void *arg, tq_status status)
{
    struct bench *bench = arg;
    if (status != TQ_OK) {
        fail(bench, tq_last_error());
        return;
    }
    uint64_t now_us = clock_us();
    uint64_t number = atomic_load_explicit(&bench->confirmed, memory_order_relaxed);
    struct timing *timing = timing_of(bench, number);
    uint64_t started_us = timing->offered_us;
    if (number >= bench->config.in_flight)
        started_us = MAXIMUM(started_us, timing_of(bench, number - bench->config.in_flight)->confirmed_us);
    histogram_add(&bench->latencies_us, now_us - started_us);
    if (number > 0)
        bench->longest_gap_us =
            MAXIMUM(bench->longest_gap_us, now_us - timing_of(bench, number - 1)->confirmed_us);
    timing->confirmed_us = now_us;
    atomic_store_explicit(&bench->confirmed, number + 1, memory_order_release);
}

/* SplitMix64: every word of every body differs, so nothing along the way can compress or share them. */
static uint64_t noise(const struct bench *bench, uint64_t number, size_t offset)
{
    uint64_t x = (((uint64_t)bench->run << 32) + number * bench->config.size + offset) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* `body` has room for a word more than the size. */
static void fill_body(const struct bench *bench, uint8_t *body, uint64_t number)
{
    put_u64(put_u32(put_u32(body, BODY_MAGIC), bench->run), number);
    for (size_t offset = BODY_HEAD_SIZE, size = bench->config.size; offset < size;
         offset += sizeof(uint64_t)) {
        uint64_t word = noise(bench, number, offset);
        memcpy(body + offset, &word, sizeof word);
    }
}

static void produce(struct bench *bench, tq_client *client)
{
    const struct bench_config *config = &bench->config;
    uint8_t *body = cli_need(malloc(config->size + sizeof(uint64_t)));
    tq_message *message = NULL;
    tq_message_new(&message);
    tq_message_set_persistent(cli_need(message), !config->non_persistent);
    for (uint64_t number = 0; number < config->count && !bench->failed && !cli_is_stopping(); number++) {
        fill_body(bench, body, number);
        uint64_t now_us = clock_us();
        if ((now_us - bench->started_us) / 1000 >= config->duration_ms)
            break;
        timing_of(bench, number)->offered_us = now_us;
        if (tq_message_set_body(message, body, config->size) != TQ_OK ||
            tq_send_async(client, bench->destination, message, on_outcome, bench) != TQ_OK)
            fail(bench, tq_last_error());
    }
    if (tq_flush(client) != TQ_OK)
        fail(bench, tq_last_error());
    bench->all_confirmed = true;
    tq_message_free(message);
    free(body);
}

/* Messages that an earlier run left behind are acknowledged and not counted. */
static int check(struct bench *bench, const tq_message *message, struct error *err)
{
    const uint8_t *body = tq_message_body(message);
    size_t size = tq_message_body_size(message);
    struct cursor cursor = cursor_over(body, size);
    bool is_ours = cursor_u32(&cursor) == BODY_MAGIC;
    uint32_t run = cursor_u32(&cursor);
    uint64_t number = cursor_u64(&cursor);
    if (!is_ours || cursor.overrun)
        return error_set(err, ERR_INVALID, "%s holds other messages; use a queue of its own",
                         bench->destination);
    if (run != bench->run)
        return 0;
    if (number != bench->received)
        return error_set(err, ERR_INVALID, "message %" PRIu64 " arrived where %" PRIu64 " was due", number,
                         bench->received);
    size_t last = (size - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    uint64_t word = noise(bench, number, last);
    if (size != bench->config.size ||
        (last >= BODY_HEAD_SIZE && memcmp(body + last, &word, size - last) != 0))
        return error_set(err, ERR_INVALID, "message %" PRIu64 " arrived damaged", number);
    bench->received++;
    return 0;
}

static void print_progress(struct bench *bench, uint64_t now_us)
{
    if (now_us - bench->progress_us < PROGRESS_EVERY_US)
        return;
    fprintf(stderr, "%5.0f s: %" PRIu64 " confirmed, %" PRIu64 " received, %.0f messages/s\n",
            (double)(now_us - bench->started_us) / 1e6, (uint64_t)bench->confirmed, bench->received,
            (double)(bench->received - bench->progress_received) * 1e6 /
                (double)(now_us - bench->progress_us));
    bench->progress_us = now_us;
    bench->progress_received = bench->received;
}

/* Waits for one message, takes those that are there with it, and acknowledges them together. */
static tq_status consume_some(struct bench *bench)
{
    struct error err;
    tq_message *last = NULL;
    tq_message *message = NULL;
    tq_status status = tq_receive(bench->consumer, CLI_POLL_MS, &message);
    for (uint64_t taken = 1; status == TQ_OK; taken++) {
        if (check(bench, message, &err) != 0) {
            fail(bench, err.text);
            tq_message_free(message);
            break;
        }
        tq_message_free(last);
        last = message;
        if (taken >= bench->config.prefetch / 4 || tq_receive(bench->consumer, 0, &message) != TQ_OK)
            break;
    }
    if (last != NULL)
        status = tq_ack_through(bench->consumer, last);
    if (status != TQ_OK && status != TQ_TIMEOUT)
        fail(bench, tq_last_error());
    tq_message_free(last);
    return status;
}

static void *consume(void *arg)
{
    struct bench *bench = arg;
    uint64_t busy_ms = 0;
    bench->ended_us = bench->progress_us = bench->started_us;
    while (!bench->failed && !(bench->all_confirmed && bench->received >= bench->confirmed)) {
        bool got_some = consume_some(bench) == TQ_OK;
        uint64_t now_us = clock_us();
        uint64_t connected_ms = tq_client_connected_ms(bench->consuming_client);
        bench->ended_us = got_some ? now_us : bench->ended_us;
        busy_ms = got_some || !bench->all_confirmed ? connected_ms : busy_ms;
        if (connected_ms - busy_ms >= MISSING_AFTER_MS)
            fail(bench, "confirmed messages have not arrived");
        print_progress(bench, now_us);
    }
    uint64_t flushing_us = clock_us();
    if (tq_flush(bench->consuming_client) != TQ_OK)
        fail(bench, tq_last_error());
    bench->ended_us += clock_us() - flushing_us;
    return NULL;
}

static void print_result(const struct bench *bench)
{
    const struct bench_config *config = &bench->config;
    double seconds = (double)MAXIMUM(bench->ended_us - bench->started_us, (uint64_t)1) / 1e6;
    double rate = (double)bench->received / seconds;
    double p50 = (double)histogram_quantile(&bench->latencies_us, 500) / 1e3;
    double p99 = (double)histogram_quantile(&bench->latencies_us, 990) / 1e3;
    double p999 = (double)histogram_quantile(&bench->latencies_us, 999) / 1e3;
    double gap = (double)bench->longest_gap_us / 1e3;
    if (config->json) {
        json_print(json_pack("{so so so sb sf sf s{sf sf sf} sf}", "messages", json_of_count(bench->received),
                             "size", json_of_count(config->size), "in_flight",
                             json_of_count(config->in_flight), "persistent", !config->non_persistent,
                             "seconds", seconds, "messages_per_second", rate, "confirm_latency_ms", "p50",
                             p50, "p99", p99, "p99.9", p999, "longest_gap_ms", gap));
        return;
    }
    printf("%" PRIu64 " messages of %" PRIu64 " bytes, %" PRIu64 " in flight: each received once, in order\n",
           bench->received, config->size, config->in_flight);
    printf("%.0f messages/s (%.1f MiB/s) over %.2f s\n", rate, rate * (double)config->size / (double)MIB,
           seconds);
    printf("confirm latency: p50 %.3f ms, p99 %.3f ms, p99.9 %.3f ms\n", p50, p99, p999);
    printf("longest gap between confirms: %.1f ms\n", gap);
}

static int measure(struct bench *bench, tq_client *producing_client)
{
    pthread_t thread;
    /* Up to a window each is unconfirmed, awaits its callback, and is looked back at. */
    bench->timing_count = 3 * bench->config.in_flight + 2;
    bench->timings = cli_need(calloc(bench->timing_count, sizeof *bench->timings));
    bench->started_us = clock_us();
    bench->run = (uint32_t)bench->started_us;
    cli_catch_signals();
    if (thread_start(&thread, consume, bench) != 0)
        return cli_fail(EXIT_FAILURE, "cannot start a thread");
    produce(bench, producing_client);
    pthread_join(thread, NULL);
    if (bench->failed)
        return cli_fail(EXIT_FAILURE, "%s (%" PRIu64 " confirmed, %" PRIu64 " received)", bench->failure.text,
                        (uint64_t)bench->confirmed, bench->received);
    print_result(bench);
    return EXIT_SUCCESS;
}

static int connect_and_measure(struct bench *bench)
{
    struct bench_config *config = &bench->config;
    if (config->count == UINT64_MAX && config->duration_ms == UINT64_MAX)
        config->duration_ms = DEFAULT_DURATION_MS;
    config->in_flight = MAXIMUM(MINIMUM(config->in_flight, WINDOW_BYTES_MAX / config->size), (uint64_t)1);
    tq_client *producing_client = cli_connect(&config->target, config->in_flight, SIZE_MAX);
    if (producing_client != NULL)
        bench->consuming_client = cli_connect(&config->target, 0, 0);
    tq_consumer_options *options = cli_consumer_options(config->prefetch);
    if (bench->consuming_client != NULL)
        bench->consumer = cli_subscribe(bench->consuming_client, bench->destination, options);
    tq_consumer_options_free(options);
    int exit_code = bench->consumer != NULL ? measure(bench, producing_client) : EXIT_FAILURE;
    tq_client_close(bench->consuming_client);
    tq_client_close(producing_client);
    return exit_code;
}

static int run_bench(const struct command *command, int word_count, char **words)
{
    struct bench *bench = cli_need(calloc(1, sizeof *bench));
    bench->config.count = UINT64_MAX;
    bench->config.duration_ms = UINT64_MAX;
    bench->destination = "queue:tandemq.bench";
    int exit_code = cli_load(command, word_count, words, &bench->config.target, &bench->destination);
    if (exit_code == CLI_GO_ON)
        exit_code = connect_and_measure(bench);
    free(bench->timings);
    free(bench);
    return exit_code;
}

static const struct option_spec bench_options[] = {
    {"size", offsetof(struct bench_config, size), &option_size, "1KiB", "of each message", BODY_HEAD_SIZE,
     MESSAGE_SIZE_CEILING, .flag_only = true},
    {"count", offsetof(struct bench_config, count), &option_count, .help = "stop after N messages",
     .least = 1, .flag_only = true},
    {"duration", offsetof(struct bench_config, duration_ms), &option_duration,
     .help = "stop sending after this long (default 10s, without --count)", .least = 1, .flag_only = true},
    {"in-flight", offsetof(struct bench_config, in_flight), &option_count, "4096",
     "sends that may be unconfirmed at once", 1, IN_FLIGHT_MAX, .flag_only = true},
    {"prefetch", offsetof(struct bench_config, prefetch), &option_count, "8192",
     "messages that may be unacknowledged at once", 1, PREFETCH_MAX, .flag_only = true},
    {"non-persistent", offsetof(struct bench_config, non_persistent), &option_switch,
     .help = "do not wait for disks", .flag_only = true},
    {"json", offsetof(struct bench_config, json), &option_switch, .help = "print the result as a JSON object",
     .flag_only = true},
    CLIENT_OPTIONS,
};

const struct command bench_command = {
    .name = "bench",
    .arguments = "[queue:NAME] ",
    .summary = "measure throughput, latency and the failover gap",
    .description = "Sends incompressible messages to queue:tandemq.bench while a consumer receives and\n"
                   "acknowledges them, and fails unless each arrives once and in order. Kill the master\n"
                   "meanwhile to see the gap. Progress goes to standard error.\n",
    .options = {bench_options, COUNT_OF(bench_options), .max_arguments = 1},
    .run = run_bench,
};
