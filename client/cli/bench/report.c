/* What the bench prints. */
#include "client/cli/bench/bench.h"

#include <inttypes.h>

enum {
    PROGRESS_EVERY_US = 1000000
};

struct percentiles {
    double p50_ms;
    double p99_ms;
    double p999_ms;
};

struct summary {
    uint64_t messages;
    double seconds;
    double rate;
    double longest_gap_ms;
    struct percentiles confirm;
    struct percentiles delivery;
};

void bench_print_progress(const struct bench *bench, struct bench_progress *progress, uint64_t now_us)
{
    if (now_us - progress->at_us < PROGRESS_EVERY_US)
        return;
    uint64_t received = bench_received(bench);
    fprintf(stderr, "%5.0f s: %" PRIu64 " confirmed, %" PRIu64 " received, %.0f messages/s\n",
            (double)(now_us - bench->started_us) / 1e6, bench_confirmed(bench), received,
            (double)(received - progress->received) * 1e6 / (double)(now_us - progress->at_us));
    *progress = (struct bench_progress){now_us, received};
}

static struct percentiles percentiles_of(const struct histogram *latencies_us)
{
    return (struct percentiles){(double)histogram_quantile(latencies_us, 500) / 1e3,
                                (double)histogram_quantile(latencies_us, 990) / 1e3,
                                (double)histogram_quantile(latencies_us, 999) / 1e3};
}

static struct summary summarize(const struct bench *bench)
{
    struct histogram confirms_us = {0};
    struct histogram deliveries_us = {0};
    uint64_t ended_us = bench->started_us + 1;
    uint64_t gap_us = 0;
    for (uint64_t i = 0; i < bench->config.producers; i++) {
        histogram_merge(&confirms_us, &bench->producers[i].latencies_us);
        ended_us = MAXIMUM(ended_us, bench->producers[i].confirmed_us);
        gap_us = MAXIMUM(gap_us, bench->producers[i].longest_gap_us);
    }
    for (uint64_t i = 0; i < bench->config.subscribers; i++) {
        histogram_merge(&deliveries_us, &bench->subscribers[i].latencies_us);
        ended_us = MAXIMUM(ended_us, bench->subscribers[i].ended_us);
    }
    struct summary summary = {
        .messages = bench_received(bench),
        .seconds = (double)(ended_us - bench->started_us) / 1e6,
        .longest_gap_ms = (double)gap_us / 1e3,
        .confirm = percentiles_of(&confirms_us),
        .delivery = percentiles_of(&deliveries_us),
    };
    summary.rate = (double)summary.messages / summary.seconds;
    return summary;
}

static json_t *json_of_percentiles(struct percentiles latency)
{
    return json_pack("{sf sf sf}", "p50", latency.p50_ms, "p99", latency.p99_ms, "p99.9", latency.p999_ms);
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
    json_object_set_new(result, "confirm_latency_ms", json_of_percentiles(summary->confirm));
    json_object_set_new(result, "delivery_latency_ms",
                        is_paced ? json_of_percentiles(summary->delivery) : json_null());
    json_object_set_new(result, "longest_gap_ms", json_real(summary->longest_gap_ms));
    cli_print_json(result);
}

static void print_percentiles(const char *name, struct percentiles latency)
{
    printf("%s latency: p50 %.3f ms, p99 %.3f ms, p99.9 %.3f ms\n", name, latency.p50_ms, latency.p99_ms,
           latency.p999_ms);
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
    print_percentiles("confirm", summary->confirm);
    if (config->rate > 0)
        print_percentiles("delivery", summary->delivery);
    printf("longest gap between confirms: %.1f ms\n", summary->longest_gap_ms);
}

void bench_print_result(const struct bench *bench)
{
    struct summary summary = summarize(bench);
    (bench->config.cli.json ? print_json : print_text)(&bench->config, &summary);
}
