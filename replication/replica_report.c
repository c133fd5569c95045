/* What the replica tells the name servers, the log and the monitoring of itself. */
#include "common/log.h"
#include "replication/replica_internal.h"

enum {
    PROGRESS_EVERY_MS = 1000
};

static const struct {
    Cluster__Role wire;
    const char *name;
} roles[] = {
    [ROLE_SEEKING] = {CLUSTER__ROLE__WAITING, "waiting"},
    [ROLE_FOLLOWING] = {CLUSTER__ROLE__SLAVE, "slave"},
    [ROLE_MASTER] = {CLUSTER__ROLE__MASTER, "master"},
};

void replica_describe_format(const struct replica *replica, Cluster__Broker *broker)
{
    broker->data_format = replica->store->identity.format;
    broker->newest_format = DATA_FORMAT_NEWEST;
    broker->upgrade_wait = (char *)replica->upgrade_wait.text;
}

void replica_fill_registration(void *arg, Cluster__Broker *broker)
{
    struct replica *replica = arg;
    const struct role *role = &replica->role;
    struct mode_status status = replica_status(replica);
    broker->draining = replica->is_serving && replica->is_draining;
    broker->role = roles[status.state].wire;
    broker->epoch = status.state == ROLE_SEEKING ? role->view.last_epoch : status.epoch;
    broker->serving = replica->is_serving;
    broker->in_sync = status.is_in_sync;
    broker->has_data = role->view.last_position > 0;
    broker->state = (char *)replica->report.state;
    broker->detail = replica->report.detail.text;
    broker->remedy = (char *)replica->report.remedy;
    broker->position = role->view.last_position;
    broker->record = group_record_encode(&role->record, &replica->record_wire);
    replica_describe_format(replica, broker);
    replica->mode->applier->describe(replica->mode->applier->arg, broker);
}

void replica_describe_role(struct replica *replica)
{
    role_describe(&replica->role, &replica->report);
    if (!replica->role.view.disk_stalled)
        replica->mode->ops->describe(replica->mode, &replica->report);
}

static void refresh_report(struct replica *replica)
{
    struct role_report *report = &replica->report;
    struct announcement *announced = &replica->announced;
    replica_describe_role(replica);
    replica->mode->is_report_old = false;
    bool is_catching_up = replica->role.state == ROLE_FOLLOWING && !replica->role.said_in_sync;
    bool is_news = report->state != announced->state ||
                   strcmp(report->detail.text, announced->detail.text) != 0 ||
                   (is_catching_up && replica->progress_ms >= PROGRESS_EVERY_MS);
    announced->state = report->state;
    announced->detail = report->detail;
    error_format(&report->detail, "%s%s", announced->detail.text, report->progress);
    if (!is_news)
        return;
    replica->progress_ms = 0;
    nameserver_client_note_change(replica->nameservers);
    log_write(*report->remedy != '\0' ? LOG_WARNING : LOG_INFO, "%s: %s%s%s", report->state,
              report->detail.text, *report->remedy != '\0' ? "; " : "", report->remedy);
}

void replica_publish(struct replica *replica, bool is_serving)
{
    struct announcement *announced = &replica->announced;
    if (replica->role.state == ROLE_MASTER)
        replica->mode->ops->replicate(replica->mode);
    struct mode_status status = replica_status(replica);
    if (announced->status.state != status.state || announced->status.epoch != status.epoch ||
        announced->status.is_in_sync != status.is_in_sync || replica->is_serving != is_serving ||
        announced->record_version != replica->role.record.version ||
        announced->format != replica->store->identity.format) {
        replica->is_serving = is_serving;
        announced->status = status;
        announced->record_version = replica->role.record.version;
        announced->format = replica->store->identity.format;
        replica->mode->is_report_old = true;
        nameserver_client_note_change(replica->nameservers);
    }
    if (replica->mode->is_report_old)
        refresh_report(replica);
    nameserver_client_flush(replica->nameservers);
}

void replica_set_draining(struct replica *replica, bool is_draining)
{
    if (replica->is_draining != is_draining)
        nameserver_client_note_change(replica->nameservers);
    replica->is_draining = is_draining;
}

const struct role_report *replica_report(const struct replica *replica)
{
    return &replica->report;
}

struct replica_facts replica_inspect(const struct replica *replica)
{
    struct mode_status status = replica_status(replica);
    struct replica_facts facts = {
        .role = roles[status.state].name,
        .report = &replica->report,
        .record = &replica->role.record,
        .epoch = replica->announced.status.epoch,
        .is_in_sync = replica->announced.status.is_in_sync,
        .data_format = replica->store->identity.format,
        .upgrade_wait = replica->upgrade_wait.text,
        .lag_bytes = status.lag_bytes,
    };
    for (size_t i = 0; i < replica->config.nameservers->count; i++)
        facts.reaches[i] = nameserver_client_reaches(replica->nameservers, i);
    return facts;
}
