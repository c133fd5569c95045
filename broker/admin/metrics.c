/* Prometheus's text format. */
#include "broker/admin/metrics.h"

#include "broker/core/stats.h"
#include "broker/protocols/amqp/declarations.h"
#include "common/memory.h"
#include "common/os/os.h"

#include <inttypes.h>

struct queue_list {
    struct queue_stats *at;
    size_t count;
    size_t capacity;
};

void metric_describe(FILE *out, const char *name, const char *help)
{
    size_t size = strlen(name);
    bool is_counter = size > strlen("_total") && strcmp(name + size - strlen("_total"), "_total") == 0;
    fprintf(out, "# HELP tandemq_%s %s\n# TYPE tandemq_%s %s\n", name, help, name,
            is_counter ? "counter" : "gauge");
}

void metric_label(FILE *out, const char *before, const char *value)
{
    json_t *text = json_of_text(value);
    fprintf(out, "%s=\"", before);
    for (const char *at = json_string_value(text); *at != '\0'; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
    json_decref(text);
}

void metric_begin(FILE *out, const struct admin *admin, const char *name)
{
    fprintf(out, "tandemq_%s", name);
    metric_label(out, "{group", admin->config->group);
}

static void put_commits(FILE *out, const struct admin *admin, const struct commit_times *times)
{
    uint64_t count = 0;
    fputs("# HELP tandemq_commit_seconds Time from writing a batch until every copy has it, which a confirm "
          "waits for."
          " Sampled.\n# TYPE tandemq_commit_seconds histogram\n",
          out);
    for (size_t i = 0; i < COMMIT_BUCKETS; i++) {
        count += times->buckets[i];
        metric_begin(out, admin, "commit_seconds_bucket");
        fprintf(out, ",le=\"%g\"} %" PRIu64 "\n", (double)commit_bucket_us(i) / 1e6, count);
    }
    metric_begin(out, admin, "commit_seconds_bucket");
    fprintf(out, ",le=\"+Inf\"} %" PRIu64 "\n", times->count);
    metric_begin(out, admin, "commit_seconds_sum");
    fprintf(out, "} %.6f\n", (double)times->sum_us / 1e6);
    metric_begin(out, admin, "commit_seconds_count");
    fprintf(out, "} %" PRIu64 "\n", times->count);
}

static void put_bridges(FILE *out, const struct admin *admin, const struct bridge_reports *reports)
{
    static const struct {
        const char *name;
        const char *help;
    } columns[] = {
        {"bridge_trouble", "1 while the bridge is down, blocked or impaired."},
        {"bridge_moved_total", "Messages that have crossed."},
        {"bridge_refused_total", "Messages that were set aside, or left at the source."},
    };
    for (size_t i = 0; i < COUNT_OF(columns) && reports->count > 0; i++) {
        metric_describe(out, columns[i].name, columns[i].help);
        for (const struct bridge_report *each = reports->at; each < reports->at + reports->count; each++) {
            const uint64_t values[] = {each->state > BRIDGE_RUNNING, each->moved, each->refused};
            metric_begin(out, admin, columns[i].name);
            metric_label(out, ",bridge", each->name);
            fprintf(out, "} %" PRIu64 "\n", values[i]);
        }
    }
}

static void put_drops(FILE *out, const struct admin *admin)
{
    metric_describe(out, "dropped_total", "Messages that this master has dropped on purpose, by the reason.");
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        metric_begin(out, admin, "dropped_total");
        metric_label(out, ",reason", drop_reason_name(reason));
        fprintf(out, "} %" PRIu64 "\n",
                admin->host->core != NULL ? base_dropped(admin->host->core->base, reason) : 0);
    }
}

static void put_broker(FILE *out, const struct admin *admin, size_t omitted)
{
    struct broker_facts facts = broker_inspect(admin->broker);
    size_t reached = 0;
    for (size_t i = 0; i < admin->config->nameservers.count; i++)
        reached += facts.replica.reaches[i];
    const struct {
        const char *name;
        uint64_t value;
        const char *help;
    } rows[] = {
        {"serving", admin->host->core != NULL, "1 on a master that takes clients."},
        {"in_sync", facts.replica.is_in_sync,
         "1 while the slave has all that is confirmed, and can take over."},
        {"epoch", facts.replica.epoch, "Rises with each new master."},
        {"data_format", facts.replica.data_format, "The format of the broker's data."},
        {"upgrade_waiting", facts.replica.upgrade_wait[0] != '\0',
         "1 on a master whose data format waits to rise."},
        {"replication_lag_bytes", facts.replica.lag_bytes, "Sent to the slave, and not yet on its disk."},
        {"nameservers", admin->config->nameservers.count, "Name servers that are configured."},
        {"nameservers_reachable", reached, "Name servers that answer."},
        {"disk_free_bytes", facts.disk_free_bytes, "Free space where the data folder is."},
        {"disk_low", facts.is_low_on_space, "1 while sends are refused for lack of space here."},
        {"checkpoint_bytes", facts.checkpoint_bytes, "The checkpoint's size on disk."},
        {"compaction_failures_total", facts.failed_compactions, "Compactions that have failed."},
        {"damaged", facts.scrub->is_damaged, "1 while the checkpoint has damage that is not repaired."},
        {"scrub_percent", facts.scrub->percent, "Progress of the scrub's pass; 100 between two."},
        {"scrub_passes_total", facts.scrub->passes, "Passes over the checkpoint and the journal."},
        {"scrub_pass_timestamp_seconds", facts.scrub->pass_ended_ms / 1000,
         "When the last pass ended; 0 before the first has."},
        {"scrub_bytes_total", facts.scrub->bytes, "What the scrub has read."},
        {"scrub_findings_total", facts.scrub->findings, "Times that damage was found."},
        {"scrub_repairs_total", facts.scrub->repairs,
         "Times that damaged files were given up for sound ones."},
        {"certificate_expiry_timestamp_seconds", loop_certificate_expiry(admin->host->loop),
         "When the TLS certificate ends; 0 without one."},
        {"connections", admin->host->client_count, "Client connections."},
        {"broker_queue_messages", facts.totals.messages, "Waiting or unacknowledged, in all queues."},
        {"broker_queue_bytes", facts.totals.bytes, "Their size."},
        {"broker_queue_arrived_total", facts.totals.arrived, "Messages that have entered a queue."},
        {"broker_queue_departed_total", facts.totals.departed, "Messages that have left a queue."},
        {"broker_stream_messages", facts.totals.stream_messages, "Kept in all streams."},
        {"broker_stream_bytes", facts.totals.stream_bytes, "Their size."},
        {"queues_omitted", omitted, "Queues that have no series, because deeper ones fill the limit."},
    };
    metric_describe(out, "info", "The broker's name, release, role and state.");
    metric_begin(out, admin, "info");
    metric_label(out, ",broker", admin->config->name);
    fprintf(out, ",version=\"%s\",role=\"%s\",state=\"%s\"} 1\n", TANDEMQ_VERSION, facts.replica.role,
            facts.replica.report->state);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        metric_describe(out, rows[i].name, rows[i].help);
        metric_begin(out, admin, rows[i].name);
        fprintf(out, "} %" PRIu64 "\n", rows[i].value);
    }
    put_commits(out, admin, facts.commits);
    put_drops(out, admin);
    put_bridges(out, admin, facts.bridges);
}

static void put_queue(FILE *out, const struct admin *admin, const char *name, const struct queue_stats *queue)
{
    metric_begin(out, admin, name);
    metric_label(out, ",vhost", vhost_to_text(queue->destination.vhost));
    metric_label(out, queue->subscription != NULL ? ",topic" : ",queue", queue->destination.name);
    if (queue->subscription != NULL) {
        metric_label(out, ",client_id", queue->client_id);
        metric_label(out, ",subscription", queue->subscription);
    }
    fputs("} ", out);
}

static void put_queues(FILE *out, const struct admin *admin, const struct queue_list *list)
{
    static const struct {
        const char *name;
        size_t offset;
        const char *help;
    } columns[] = {
        {"queue_waiting", offsetof(struct queue_stats, waiting), "Messages that no consumer holds."},
        {"queue_unacknowledged", offsetof(struct queue_stats, unacknowledged),
         "Messages that consumers hold."},
        {"queue_bytes", offsetof(struct queue_stats, bytes), "The size of both."},
        {"queue_consumers", offsetof(struct queue_stats, consumers), "Consumers."},
        {"queue_arrived_total", offsetof(struct queue_stats, arrived), "Messages that have entered."},
        {"queue_departed_total", offsetof(struct queue_stats, departed), "Messages that have left."},
    };
    uint64_t now_ms = loop_wall_ms(admin->host->loop);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        metric_describe(out, columns[i].name, columns[i].help);
        for (const struct queue_stats *queue = list->at; queue < list->at + list->count; queue++) {
            put_queue(out, admin, columns[i].name, queue);
            fprintf(out, "%" PRIu64 "\n", *(const uint64_t *)((const char *)queue + columns[i].offset));
        }
    }
    metric_describe(out, "queue_oldest_age_seconds", "Since its oldest message was sent; 0 if it has none.");
    for (const struct queue_stats *queue = list->at; queue < list->at + list->count; queue++) {
        uint64_t oldest_ms = queue_oldest_ms(admin->host->core, queue->id);
        put_queue(out, admin, "queue_oldest_age_seconds", queue);
        fprintf(out, "%.3f\n", oldest_ms == 0 || oldest_ms > now_ms ? 0 : (double)(now_ms - oldest_ms) / 1e3);
    }
}

/* Temporary ones would leave a series behind each. */
static void add_queue(void *arg, const struct queue_stats *queue)
{
    struct queue_list *list = arg;
    if (queue->subscription != NULL ? !queue->is_durable : queue->destination.kind != KIND_QUEUE)
        return;
    GROW(list->at, list->capacity, list->count + 1);
    list->at[list->count++] = *queue;
}

static int compare_depths(const void *left, const void *right)
{
    const struct queue_stats *a = left;
    const struct queue_stats *b = right;
    uint64_t a_depth = a->waiting + a->unacknowledged;
    uint64_t b_depth = b->waiting + b->unacknowledged;
    return a_depth != b_depth ? (a_depth < b_depth) - (a_depth > b_depth) : (a->id > b->id) - (a->id < b->id);
}

void serve_metrics(struct call *call)
{
    const struct admin *admin = call->admin;
    struct queue_list list = {0};
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    ASSERT(out != NULL);
    if (admin->host->core != NULL)
        queues_visit_stats(admin->host->core, add_queue, &list);
    size_t omitted = list.count - MINIMUM(list.count, (size_t)SERIES_SHOWN_MAX);
    if (list.count > SERIES_SHOWN_MAX)
        qsort(list.at, list.count, sizeof *list.at, compare_depths);
    list.count -= omitted;
    put_broker(out, admin, omitted);
    if (list.count > 0)
        put_queues(out, admin, &list);
    if (admin->host->core != NULL)
        metrics_put_streams(out, admin);
    ASSERT(fclose(out) == 0);
    call_answer_with(call, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                     (struct bytes){(uint8_t *)text, size});
    free(text);
    free(list.at);
}
