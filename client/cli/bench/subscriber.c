/* The bench's receiving side, which verifies what arrives. */
#include "client/cli/bench/bench.h"
#include "common/clock.h"
#include "common/units.h"

#include <inttypes.h>

#define DURABLE_CLIENT_ID "tandemq.bench"

enum {
    MISSING_AFTER_MS = 5000, /* with a master, and no message */
    PROGRESS_EVERY_US = 1000000,
};

/* Order holds within one group and partition. */
struct bench_source {
    char group[LABEL_MAX + 1];
    uint32_t partition;
    uint64_t next_from[BENCH_CLIENTS_MAX]; /* the least number that each producer's next message may have */
};

static struct bench_source *source_of(struct bench_subscriber *subscriber, const tq_message *message)
{
    const char *group = tq_message_group(message);
    for (size_t i = 0; i < subscriber->source_count; i++)
        if (subscriber->sources[i].partition == tq_message_partition(message) &&
            strcmp(subscriber->sources[i].group, group) == 0)
            return &subscriber->sources[i];
    subscriber->sources = cli_need(
        reallocarray(subscriber->sources, subscriber->source_count + 1, sizeof *subscriber->sources));
    struct bench_source *source = &subscriber->sources[subscriber->source_count++];
    *source = (struct bench_source){.partition = tq_message_partition(message)};
    TEXT_COPY(source->group, group);
    return source;
}

/* Where there may be several sources a gap is no fault yet, and the fingerprint finds it at the end. */
static bool has_one_source(const struct bench *bench)
{
    const struct target *target = &bench->config.cli.api.target;
    return bench->is_topic || (!bench->is_stream && (target->brokers.count > 0 || target->group[0] != '\0'));
}

/* The sums of two sets of these all but never agree by chance. */
static uint64_t scramble(uint64_t serial)
{
    uint64_t product = (serial + 1) * 0x9e3779b97f4a7c15;
    return (product ^ (product >> 32)) * product;
}

static bool has_received_each_once(const struct bench_subscriber *subscriber)
{
    const struct bench *bench = subscriber->bench;
    uint64_t fingerprint = 0;
    for (uint64_t producer = 0; producer < bench->config.producers; producer++)
        for (uint64_t number = 0, count = bench->producers[producer].confirmed; number < count; number++)
            fingerprint += scramble(number * bench->config.producers + producer);
    return fingerprint == subscriber->fingerprint;
}

/* Messages that an earlier run left behind are acknowledged and not counted. */
static int check(struct bench_subscriber *subscriber, const tq_message *message, struct error *err)
{
    const struct bench *bench = subscriber->bench;
    uint64_t serial;
    int rc = bench_body_check(bench, message, &serial, err);
    if (rc != 0)
        return rc == ERR_NOT_FOUND ? 0 : rc;
    uint64_t producer = serial % bench->config.producers;
    uint64_t *next = &source_of(subscriber, message)->next_from[producer];
    uint64_t due = *next * bench->config.producers + producer;
    if (serial < due || (serial > due && has_one_source(bench)))
        return error_set(err, ERR_INVALID, "message %" PRIu64 " arrived where %" PRIu64 " was due", serial,
                         due);
    if (bench->config.rate > 0)
        histogram_add(&subscriber->latencies_us, clock_us() - bench_due_us(bench, serial));
    *next = serial / bench->config.producers + 1;
    subscriber->fingerprint += scramble(serial);
    atomic_fetch_add_explicit(&subscriber->received, 1, memory_order_relaxed);
    return 0;
}

/* Waits for one message, takes those that are there with it, and acknowledges them together. */
static tq_status consume_some(struct bench_subscriber *subscriber)
{
    struct bench *bench = subscriber->bench;
    struct error err;
    tq_message *last = NULL;
    tq_message *message = NULL;
    tq_status status = tq_receive(subscriber->consumer, CLI_POLL_MS, &message);
    for (uint64_t taken = 1; status == TQ_OK; taken++) {
        if (check(subscriber, message, &err) != 0) {
            bench_fail(bench, err.text);
            tq_message_free(message);
            break;
        }
        tq_message_free(last);
        last = message;
        if (taken >= bench->config.prefetch / 4 || tq_receive(subscriber->consumer, 0, &message) != TQ_OK)
            break;
    }
    if (last != NULL)
        status = tq_ack_through(subscriber->consumer, last);
    if (status != TQ_OK && status != TQ_TIMEOUT)
        bench_fail(bench, tq_last_error());
    tq_message_free(last);
    return status;
}

/* The arguments are those of the previous line, and are updated. */
static void print_progress(const struct bench *bench, uint64_t *shown_us, uint64_t *shown_count)
{
    uint64_t now_us = clock_us();
    uint64_t received = bench_received(bench);
    fprintf(stderr, "%5.0f s: %" PRIu64 " confirmed, %" PRIu64 " received, %.0f messages/s\n",
            (double)(now_us - bench->started_us) / 1e6, bench_confirmed(bench), received,
            (double)(received - *shown_count) * 1e6 / (double)(now_us - *shown_us));
    *shown_us = now_us;
    *shown_count = received;
}

static bool is_all_confirmed(const struct bench *bench)
{
    return bench->finished_producers == bench->config.producers;
}

void *bench_subscriber_run(void *arg)
{
    struct bench_subscriber *subscriber = arg;
    struct bench *bench = subscriber->bench;
    uint64_t shown_us = bench->started_us;
    uint64_t shown_count = 0;
    uint64_t busy_ms = 0;
    subscriber->ended_us = bench->started_us;
    while (!bench->failed && !(is_all_confirmed(bench) && subscriber->received >= bench_confirmed(bench))) {
        bool got_some = consume_some(subscriber) == TQ_OK;
        uint64_t now_us = clock_us();
        uint64_t connected_ms = tq_client_connected_ms(subscriber->client);
        subscriber->ended_us = got_some ? now_us : subscriber->ended_us;
        busy_ms = got_some || !is_all_confirmed(bench) ? connected_ms : busy_ms;
        if (connected_ms - busy_ms >= MISSING_AFTER_MS)
            bench_fail(bench, "confirmed messages have not arrived");
        if (subscriber->index == 0 && now_us - shown_us >= PROGRESS_EVERY_US)
            print_progress(bench, &shown_us, &shown_count);
    }
    uint64_t flushing_us = clock_us();
    if (tq_flush(subscriber->client) != TQ_OK)
        bench_fail(bench, tq_last_error());
    subscriber->ended_us += clock_us() - flushing_us;
    if (!bench->failed && !has_received_each_once(subscriber))
        bench_fail(bench, "some messages have arrived twice, and others not at all");
    return NULL;
}

/* Every run uses the same names, so the next one clears away what a killed one has left. */
static const char *durable_name(char out[UNITS_TEXT_MAX], uint64_t index)
{
    return units_format_count(out, index + 1);
}

/* Those of a killed run with more subscribers would keep every message of this one. */
static void delete_later_subscriptions(const struct bench_subscriber *last)
{
    char name[UNITS_TEXT_MAX];
    for (uint64_t index = last->index + 1; index < BENCH_CLIENTS_MAX; index++)
        if (tq_unsubscribe(last->client, durable_name(name, index), DURABLE_CLIENT_ID) != TQ_OK)
            return;
}

bool bench_subscriber_open(struct bench_subscriber *subscriber, struct bench *bench, uint64_t index)
{
    subscriber->bench = bench;
    subscriber->index = index;
    subscriber->client = cli_connect(&bench->config.cli.api.target, 0);
    if (subscriber->client == NULL)
        return false;
    tq_consumer_options *options = cli_consumer_options(bench->config.prefetch);
    char name[UNITS_TEXT_MAX];
    if (bench->is_stream)
        tq_consumer_options_set_start(options, TQ_START_END, 0);
    if (bench->is_topic &&
        tq_consumer_options_set_durable(options, durable_name(name, index), DURABLE_CLIENT_ID) != TQ_OK)
        cli_complain("%s", tq_last_error());
    else
        subscriber->consumer = cli_subscribe(subscriber->client, bench->destination, options);
    tq_consumer_options_free(options);
    if (subscriber->consumer != NULL && bench->is_topic && index + 1 == bench->config.subscribers)
        delete_later_subscriptions(subscriber);
    return subscriber->consumer != NULL;
}

void bench_subscriber_close(struct bench_subscriber *subscriber)
{
    if (subscriber->consumer != NULL && subscriber->bench->is_topic) {
        char name[UNITS_TEXT_MAX];
        tq_consumer_close(subscriber->consumer);
        if (tq_unsubscribe(subscriber->client, durable_name(name, subscriber->index), DURABLE_CLIENT_ID) !=
                TQ_OK &&
            !subscriber->bench->failed)
            cli_complain("cannot delete the durable subscription %s: %s", name, tq_last_error());
    }
    tq_client_close(subscriber->client);
    free(subscriber->sources);
}
