/* Prometheus's text format. Names here lack their prefix. */
#include "broker/admin/call.h"
#include "broker/core/stats.h"
#include "broker/core/stream/stream.h"
#include "broker/protocols/amqp/declarations.h"
#include "common/os/os.h"

#include <inttypes.h>

enum {
    SERIES_SHOWN_MAX = 2000, /* queues, streams and consumer groups: the largest of each */
    LABELS_MAX = 4,
    COLUMNS_MAX = 6,
};

struct label {
    const char *name;
    const char *value;
};

/* A queue, a stream, a consumer group or a bridge, with a value for each metric of its kind. */
struct series {
    struct label labels[LABELS_MAX];
    uint64_t values[COLUMNS_MAX];
    uint64_t size; /* the largest are shown; of equal ones, those with the lowest id */
    uint64_t id;
};

/* It is bounded by the core's limit on its kind. */
struct series_list {
    struct series *at;
    size_t count;
    size_t capacity;
};

struct metric {
    const char *name;
    uint64_t value;
    const char *help;
};

struct column {
    const char *name;
    const char *help;
};

struct scrape {
    const struct admin *admin;
    FILE *out;
    struct series_list queues;
    struct series_list streams;
    struct series_list consumer_groups;
};

static void describe(const struct scrape *scrape, const char *name, const char *help)
{
    size_t size = strlen(name);
    bool is_counter = size > strlen("_total") && strcmp(name + size - strlen("_total"), "_total") == 0;
    fprintf(scrape->out, "# HELP tandemq_%s %s\n# TYPE tandemq_%s %s\n", name, help, name,
            is_counter ? "counter" : "gauge");
}

static void put_label(FILE *out, char before, struct label label)
{
    json_t *text = json_of_text(label.value);
    fprintf(out, "%c%s=\"", before, label.name);
    for (const char *at = json_string_value(text); *at != '\0'; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
    json_decref(text);
}

/* All of a line but its value. `labels` is optional, and may end early with one that has no name. */
static void begin_sample(const struct scrape *scrape, const char *name, const struct label *labels)
{
    fprintf(scrape->out, "tandemq_%s", name);
    put_label(scrape->out, '{', (struct label){"group", scrape->admin->config->group});
    for (size_t i = 0; labels != NULL && i < LABELS_MAX && labels[i].name != NULL; i++)
        put_label(scrape->out, ',', labels[i]);
    fputs("} ", scrape->out);
}

static void put_sample(const struct scrape *scrape, const char *name, const struct label *labels,
                       uint64_t value)
{
    begin_sample(scrape, name, labels);
    fprintf(scrape->out, "%" PRIu64 "\n", value);
}

static void put_metrics(const struct scrape *scrape, const struct metric *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        describe(scrape, metrics[i].name, metrics[i].help);
        put_sample(scrape, metrics[i].name, NULL, metrics[i].value);
    }
}

static void put_columns(const struct scrape *scrape, const struct series_list *list,
                        const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count && list->count > 0; i++) {
        describe(scrape, columns[i].name, columns[i].help);
        for (const struct series *each = list->at; each < list->at + list->count; each++)
            put_sample(scrape, columns[i].name, each->labels, each->values[i]);
    }
}

static void add_series(struct series_list *list, const struct series *series)
{
    GROW(list->at, list->capacity, list->count + 1);
    list->at[list->count++] = *series;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct series *a = left;
    const struct series *b = right;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : (a->id > b->id) - (a->id < b->id);
}

/* Returns how many it has left out. */
static size_t keep_largest(struct series_list *list)
{
    size_t omitted = list->count - MINIMUM(list->count, (size_t)SERIES_SHOWN_MAX);
    if (list->count > SERIES_SHOWN_MAX)
        qsort(list->at, list->count, sizeof *list->at, compare_sizes);
    list->count -= omitted;
    return omitted;
}

static void put_commits(const struct scrape *scrape, const struct commit_times *times)
{
    uint64_t count = 0;
    fputs("# HELP tandemq_commit_seconds Time from writing a batch until every copy has it, which a confirm "
          "waits for. Sampled.\n# TYPE tandemq_commit_seconds histogram\n",
          scrape->out);
    for (size_t i = 0; i < COMMIT_BUCKETS; i++) {
        char bound[32];
        snprintf(bound, sizeof bound, "%g", (double)commit_bucket_us(i) / 1e6);
        count += times->buckets[i];
        put_sample(scrape, "commit_seconds_bucket", (struct label[LABELS_MAX]){{"le", bound}}, count);
    }
    put_sample(scrape, "commit_seconds_bucket", (struct label[LABELS_MAX]){{"le", "+Inf"}}, times->count);
    begin_sample(scrape, "commit_seconds_sum", NULL);
    fprintf(scrape->out, "%.6f\n", (double)times->sum_us / 1e6);
    put_sample(scrape, "commit_seconds_count", NULL, times->count);
}

static void put_bridges(const struct scrape *scrape, const struct bridge_reports *reports)
{
    static const struct column columns[] = {
        {"bridge_trouble", "1 while the bridge is down, blocked or impaired."},
        {"bridge_moved_total", "Messages that have crossed."},
        {"bridge_refused_total", "Messages that were set aside, or left at the source."},
    };
    struct series series[BRIDGES_MAX];
    for (size_t i = 0; i < reports->count; i++) {
        const struct bridge_report *bridge = &reports->at[i];
        series[i] =
            (struct series){{{"bridge", bridge->name}},
                            .values = {bridge->state > BRIDGE_RUNNING, bridge->moved, bridge->refused}};
    }
    put_columns(scrape, &(struct series_list){series, .count = reports->count}, columns, COUNT_OF(columns));
}

static void put_broker(const struct scrape *scrape, size_t omitted)
{
    const struct admin *admin = scrape->admin;
    const struct core *core = admin->host->core;
    struct broker_facts facts = broker_inspect(admin->broker);
    const struct scrub_report *scrub = &facts.store->scrub_report;
    const struct salvage *salvage = &admin->host->salvage;
    size_t reached = 0;
    for (size_t i = 0; i < admin->config->nameservers.count; i++)
        reached += facts.replica.reaches[i];
    const struct label info[LABELS_MAX] = {{"broker", admin->config->name},
                                           {"version", TANDEMQ_VERSION},
                                           {"role", facts.replica.role},
                                           {"state", facts.replica.report->state}};
    const struct metric rows[] = {
        {"serving", core != NULL, "1 on a master that takes clients."},
        {"in_sync", facts.replica.is_in_sync,
         "1 while the slave has all that is confirmed, and can take over."},
        {"epoch", facts.replica.epoch, "Rises with each new master."},
        {"data_format", facts.replica.data_format, "The format of the broker's data."},
        {"upgrade_waiting", facts.replica.upgrade_wait[0] != '\0',
         "1 on a master whose data format waits to rise."},
        {"replication_lag_bytes", facts.replica.lag_bytes, "Sent to the slave, and not yet on its disk."},
        {"nameservers", admin->config->nameservers.count, "Name servers that are configured."},
        {"nameservers_reachable", reached, "Name servers that answer."},
        {"disk_free_bytes", facts.store->free_bytes, "Free space where the data folder is."},
        {"disk_low", facts.store->is_low_on_space, "1 while sends are refused for lack of space here."},
        {"checkpoint_bytes", kv_size(facts.store->kv), "The checkpoint's size on disk."},
        {"compaction_failures_total", facts.store->failed_compactions, "Compactions that have failed."},
        {"damaged", scrub->is_damaged, "1 while the checkpoint has damage that is not repaired."},
        {"scrub_percent", scrub->percent, "Progress of the scrub's pass; 100 between two."},
        {"scrub_passes_total", scrub->passes, "Passes over the checkpoint and the journal."},
        {"scrub_pass_timestamp_seconds", scrub->pass_ended_ms / 1000,
         "When the last pass ended; 0 before the first has."},
        {"scrub_bytes_total", scrub->bytes, "What the scrub has read."},
        {"scrub_findings_total", scrub->findings, "Times that damage was found."},
        {"scrub_repairs_total", scrub->repairs, "Times that damaged files were given up for sound ones."},
        {"certificate_expiry_timestamp_seconds", loop_certificate_expiry(admin->host->loop),
         "When the TLS certificate ends; 0 without one."},
        {"connections", admin->host->client_count, "Client connections."},
        {"connections_passed_on", gateway_connections(broker_gateway(admin->broker)),
         "Connections that this broker passes on to the master, or holds for one."},
        {"salvage_waiting", salvage->waiting_count, "Fire-and-forget sends that wait here for a master."},
        {"salvage_stored_total", salvage->totals.stored, "Those that a master has stored since."},
        {"salvage_refused_total", salvage->totals.refused, "Those that it has refused, and that are lost."},
        {"broker_queue_messages", facts.totals.messages, "Waiting or unacknowledged, in all queues."},
        {"broker_queue_bytes", facts.totals.bytes, "Their size."},
        {"broker_queue_arrived_total", facts.totals.arrived, "Messages that have entered a queue."},
        {"broker_queue_departed_total", facts.totals.departed, "Messages that have left a queue."},
        {"broker_stream_messages", facts.totals.stream_messages, "Kept in all streams."},
        {"broker_stream_bytes", facts.totals.stream_bytes, "Their size."},
        {"queues_omitted", omitted, "Queues that have no series, because deeper ones fill the limit."},
    };
    describe(scrape, "info", "The broker's name, release, role and state.");
    put_sample(scrape, "info", info, 1);
    put_metrics(scrape, rows, COUNT_OF(rows));
    put_commits(scrape, facts.commits);
    describe(scrape, "dropped_total", "Messages that this master has dropped on purpose, by the reason.");
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
        put_sample(scrape, "dropped_total", (struct label[LABELS_MAX]){{"reason", drop_labels[reason].name}},
                   core != NULL ? base_dropped(core->base, reason) : 0);
    put_bridges(scrape, facts.bridges);
}

/* Temporary ones would leave a series behind each. */
static void add_queue(void *list, const struct queue_stats *queue)
{
    bool is_subscription = queue->subscription != NULL;
    struct series series = {{{"vhost", vhost_to_text(queue->destination.vhost)},
                             {is_subscription ? "topic" : "queue", queue->destination.name},
                             {is_subscription ? "client_id" : NULL, queue->client_id},
                             {"subscription", queue->subscription}},
                            {queue->waiting, queue->unacknowledged, queue->bytes, queue->consumers,
                             queue->arrived, queue->departed},
                            queue->waiting + queue->unacknowledged,
                            queue->id};
    if (is_subscription ? queue->is_durable : queue->destination.kind == KIND_QUEUE)
        add_series(list, &series);
}

static void put_queues(const struct scrape *scrape)
{
    static const struct column columns[] = {
        {"queue_waiting", "Messages that no consumer holds."},
        {"queue_unacknowledged", "Messages that consumers hold."},
        {"queue_bytes", "The size of both."},
        {"queue_consumers", "Consumers."},
        {"queue_arrived_total", "Messages that have entered."},
        {"queue_departed_total", "Messages that have left."},
    };
    const struct series_list *list = &scrape->queues;
    uint64_t now_ms = loop_wall_ms(scrape->admin->host->loop);
    put_columns(scrape, list, columns, COUNT_OF(columns));
    describe(scrape, "queue_oldest_age_seconds", "Since its oldest message was sent; 0 if it has none.");
    for (const struct series *queue = list->at; queue < list->at + list->count; queue++) {
        uint64_t oldest_ms = queue_oldest_ms(scrape->admin->host->core, queue->id);
        begin_sample(scrape, "queue_oldest_age_seconds", queue->labels);
        fprintf(scrape->out, "%.3f\n",
                oldest_ms == 0 || oldest_ms > now_ms ? 0 : (double)(now_ms - oldest_ms) / 1e3);
    }
}

static void add_consumer_group(void *arg, const struct consumer_group *group)
{
    struct scrape *scrape = arg;
    struct consumer_group_facts facts = consumer_group_inspect(group);
    struct label stream = scrape->streams.at[scrape->streams.count - 1].labels[0];
    add_series(&scrape->consumer_groups, &(struct series){{stream, {"consumer_group", facts.name}},
                                                          {facts.lag},
                                                          facts.lag,
                                                          scrape->consumer_groups.count});
}

static void add_stream(void *arg, struct stream *stream)
{
    struct scrape *scrape = arg;
    struct stream_facts facts = stream_inspect(stream);
    add_series(&scrape->streams, &(struct series){{{"stream", facts.name}},
                                                  {facts.messages, facts.bytes},
                                                  facts.bytes,
                                                  scrape->streams.count});
    consumer_groups_visit(stream, add_consumer_group, scrape);
}

static void put_streams(struct scrape *scrape, struct core *core)
{
    static const struct column columns[] = {{"stream_messages", "Messages that are kept."},
                                            {"stream_bytes", "Their size."}};
    static const struct column lag = {"consumer_group_lag",
                                      "Messages that are kept from its stored offsets on."};
    streams_visit(core->streams, add_stream, scrape);
    const struct metric rows[] = {
        {"draining", core->is_draining, "1 while producers are told to send to other groups."},
        {"streams_omitted", keep_largest(&scrape->streams),
         "Streams that have no series, because larger ones fill the limit."},
        {"consumer_groups_omitted", keep_largest(&scrape->consumer_groups),
         "Consumer groups that have no series, because those further behind fill the limit."},
    };
    put_metrics(scrape, rows, COUNT_OF(rows));
    put_columns(scrape, &scrape->streams, columns, COUNT_OF(columns));
    put_columns(scrape, &scrape->consumer_groups, &lag, 1);
}

void serve_metrics(struct call *call)
{
    struct core *core = call->admin->host->core;
    char *text = NULL;
    size_t size = 0;
    struct scrape scrape = {call->admin, .out = open_memstream(&text, &size)};
    ASSERT(scrape.out != NULL);
    if (core != NULL)
        queues_visit_stats(core, add_queue, &scrape.queues);
    put_broker(&scrape, keep_largest(&scrape.queues));
    if (scrape.queues.count > 0)
        put_queues(&scrape);
    if (core != NULL)
        put_streams(&scrape, core);
    ASSERT(fclose(scrape.out) == 0);
    call_answer_with(call, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                     (struct bytes){(uint8_t *)text, size});
    free(text);
    free(scrape.queues.at);
    free(scrape.streams.at);
    free(scrape.consumer_groups.at);
}
