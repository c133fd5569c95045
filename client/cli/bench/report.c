/* The bench's result. */
#include "client/cli/bench/bench.h"

#include <inttypes.h>

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS
};

struct summary {
    uint64_t messages;
    double seconds;
    double rate;
    double longest_gap_ms;
    struct histogram confirms_us;
    struct histogram deliveries_us;
};

void histogram_add(struct histogram *histogram, uint64_t value)
{
    unsigned shift = value < STEPS ? 0 : (unsigned)(63 - __builtin_clzll(value) - HISTOGRAM_STEP_BITS);
    histogram->buckets[(uint64_t)shift * STEPS + (value >> shift)]++;
    histogram->count++;
}

static void histogram_merge(struct histogram *histogram, const struct histogram *other)
{
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        histogram->buckets[bucket] += other->buckets[bucket];
    histogram->count += other->count;
}

static uint64_t highest_in(unsigned bucket)
{
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return (((uint64_t)bucket - (uint64_t)shift * STEPS + 1) << shift) - 1;
}

/* The latency that `per_mille` thousandths of them do not exceed; 0 if there are none. */
static double quantile_ms(const struct histogram *latencies_us, unsigned per_mille)
{
    uint64_t wanted = (latencies_us->count * per_mille + 999) / 1000;
    unsigned bucket = 0;
    for (uint64_t seen = latencies_us->buckets[0]; seen < wanted;)
        seen += latencies_us->buckets[++bucket];
    return (double)highest_in(bucket) / 1e3;
}

static json_t *json_of_percentiles(const struct histogram *latencies_us)
{
    return json_pack("{sf sf sf}", "p50", quantile_ms(latencies_us, 500), "p99",
                     quantile_ms(latencies_us, 990), "p99.9", quantile_ms(latencies_us, 999));
}

static void print_json(const struct bench_config *config, const struct summary *summary)
{
    bool is_paced = config->rate > 0;
    json_t *result = json_object();
    json_object_set_new(result, "messages", json_of_count(summary->messages));
    json_object_set_new(result, "size", json_of_count(config->size));
    json_object_set_new(result, "producers", json_of_count(config->producers));
    json_object_set_new(result, "subscribers", json_of_count(config->subscribers));
    json_object_set_new(result, "in_flight", json_of_count(config->in_flight));
    json_object_set_new(result, "rate", is_paced ? json_of_count(config->rate) : json_null());
    json_object_set_new(result, "persistent", json_boolean(!config->non_persistent));
    json_object_set_new(result, "seconds", json_real(summary->seconds));
    json_object_set_new(result, "messages_per_second", json_real(summary->rate));
    json_object_set_new(result, "confirm_latency_ms", json_of_percentiles(&summary->confirms_us));
    json_object_set_new(result, "delivery_latency_ms",
                        is_paced ? json_of_percentiles(&summary->deliveries_us) : json_null());
    json_object_set_new(result, "longest_gap_ms", json_real(summary->longest_gap_ms));
    cli_print_json(result);
}

static void print_percentiles(const char *name, const struct histogram *latencies_us)
{
    printf("%s latency: p50 %.3f ms, p99 %.3f ms, p99.9 %.3f ms\n", name, quantile_ms(latencies_us, 500),
           quantile_ms(latencies_us, 990), quantile_ms(latencies_us, 999));
}

static void print_text(const struct bench_config *config, const struct summary *summary)
{
    printf("%" PRIu64 " messages of %" PRIu64 " bytes, %" PRIu64 " in flight", summary->messages,
           config->size, config->in_flight);
    if (config->producers > 1)
        printf(" from each of %" PRIu64 " producers", config->producers);
    printf(": each received once, in order");
    if (config->subscribers > 1)
        printf(", by each of %" PRIu64 " subscribers", config->subscribers);
    printf("\n%.0f messages/s (%.1f MiB/s) over %.2f s\n", summary->rate,
           summary->rate * (double)config->size / (double)MIB, summary->seconds);
    print_percentiles("confirm", &summary->confirms_us);
    if (config->rate > 0)
        print_percentiles("delivery", &summary->deliveries_us);
    printf("longest gap between confirms: %.1f ms\n", summary->longest_gap_ms);
}

void bench_print_result(const struct bench *bench)
{
    struct summary summary = {.messages = bench_received(bench)};
    uint64_t ended_us = bench->started_us + 1;
    for (uint64_t i = 0; i < bench->config.producers; i++) {
        const struct bench_producer *producer = &bench->producers[i];
        histogram_merge(&summary.confirms_us, &producer->latencies_us);
        ended_us = MAXIMUM(ended_us, producer->confirmed_us);
        summary.longest_gap_ms = MAXIMUM(summary.longest_gap_ms, (double)producer->longest_gap_us / 1e3);
    }
    for (uint64_t i = 0; i < bench->config.subscribers; i++) {
        histogram_merge(&summary.deliveries_us, &bench->subscribers[i].latencies_us);
        ended_us = MAXIMUM(ended_us, bench->subscribers[i].ended_us);
    }
    summary.seconds = (double)(ended_us - bench->started_us) / 1e6;
    summary.rate = (double)summary.messages / summary.seconds;
    (bench->config.cli.json ? print_json : print_text)(&bench->config, &summary);
}
