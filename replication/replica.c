#include "replication/replica.h"

#include "common/log.h"
#include "common/memory.h"
#include "replication/sender.h"

#include <inttypes.h>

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

/* What the name servers and the log were last told. A change in any of it is announced at once. */
struct announcement {
    struct mode_status status;
    uint64_t record_version;
    enum data_format format;
    const char *state;
    struct error detail;
};

struct replica {
    struct store *store;
    struct replica_config config;
    struct role role;
    struct mode *mode;
    struct nameserver_client *nameservers;
    bool looked_stalled;

    struct error upgrade_wait;
    uint64_t ordered_rise_position; /* of the batch that an operator waits for; 0 if none does */

    bool is_serving;
    uint64_t served_epoch; /* the last in which it has served */
    bool is_draining;
    struct role_report report;
    struct announcement announced;
    uint64_t progress_ms; /* since the log last told of a catch-up */
    struct group_record_wire record_wire;
};

static struct mode_status status_of(const struct replica *replica)
{
    return replica->mode->ops->status(replica->mode);
}

void replica_describe_format(const struct replica *replica, Cluster__Broker *broker)
{
    broker->data_format = replica->store->identity.format;
    broker->newest_format = DATA_FORMAT_NEWEST;
    broker->upgrade_wait = (char *)replica->upgrade_wait.text;
}

static void fill_registration(void *arg, Cluster__Broker *broker)
{
    struct replica *replica = arg;
    const struct role *role = &replica->role;
    struct mode_status status = status_of(replica);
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

static void describe_role(struct replica *replica)
{
    role_describe(&replica->role, &replica->report);
    if (replica->role.view.disk_stalled)
        return;
    replica->mode->ops->describe(replica->mode, &replica->report);
    /* The role is ready before the messages are, and people and scripts act on the state. */
    if (replica->role.state != ROLE_MASTER || replica->served_epoch == replica->role.epoch)
        return;
    if (replica->role.is_handing_over)
        REPORT_SAY(&replica->report, "starting", "it hands over before it has served");
    else if (role_may_serve(&replica->role))
        REPORT_SAY(&replica->report, "starting", "replaying the journal");
}

static void refresh_report(struct replica *replica)
{
    struct role_report *report = &replica->report;
    struct announcement *announced = &replica->announced;
    describe_role(replica);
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
    if (replica->role.state == ROLE_MASTER && replica->mode->ops->replicate != NULL)
        replica->mode->ops->replicate(replica->mode);
    if (is_serving)
        replica->served_epoch = replica->role.epoch;
    struct mode_status status = status_of(replica);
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

struct replica_facts replica_inspect(const struct replica *replica)
{
    struct mode_status status = status_of(replica);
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

static struct upgrade_view upgrade_view_of(const struct replica *replica)
{
    const struct sender *sender = replica->mode->sender;
    return (struct upgrade_view){
        .second_copy = replica->role.config.second_copy,
        .has_nameservers = replica->config.nameservers->count > 0,
        .follower = sender != NULL ? sender->follower.name : NULL,
        .follower_newest = sender != NULL ? sender->follower_newest_format : 0,
        .follower_is_in_sync = role_has_synced_slave(&replica->role),
    };
}

static bool try_rise(struct replica *replica, const struct upgrade_view *view, struct error *wait)
{
    if (!upgrade_may_raise(view, nameserver_client_peer_formats(replica->nameservers), wait))
        return false;
    store_raise_format(replica->store, DATA_FORMAT_NEWEST);
    return true;
}

static void advance_upgrade(struct replica *replica)
{
    struct role *role = &replica->role;
    struct error wait;
    wait.text[0] = '\0';
    if (replica->store->identity.format < DATA_FORMAT_NEWEST && role_may_serve(role)) {
        struct upgrade_view view = upgrade_view_of(replica);
        try_rise(replica, &view, &wait);
    }
    if (strcmp(wait.text, replica->upgrade_wait.text) != 0) {
        TEXT_COPY(replica->upgrade_wait.text, wait.text);
        nameserver_client_note_change(replica->nameservers);
        if (wait.text[0] != '\0')
            log_info("the rise to data format %d waits %s", DATA_FORMAT_NEWEST, wait.text);
    }
    if (replica->ordered_rise_position == 0)
        return;
    if (role->state != ROLE_MASTER)
        role_end_order(role, error_set(&role->order_result, ERR_IO,
                                       "the broker is no longer the master; the status shows the format"));
    else if (role->view.commit >= replica->ordered_rise_position)
        role_end_order(
            role, error_set(&role->order_result, 0, "the group's data has format %d", DATA_FORMAT_NEWEST));
    if (role->order_is_done)
        replica->ordered_rise_position = 0;
}

/* A new group gets the newest format before it has any data. */
static void rise_if_founding(struct replica *replica)
{
    struct upgrade_view view = upgrade_view_of(replica);
    view.is_founding = status_of(replica).is_new_group;
    if (view.is_founding)
        try_rise(replica, &view, ERROR_IGNORED);
}

int replica_order_rise(struct replica *replica, struct error *err)
{
    struct role *role = &replica->role;
    struct upgrade_view view = upgrade_view_of(replica);
    bool has_risen = replica->store->identity.format == DATA_FORMAT_NEWEST;
    struct error wait;
    view.is_ordered = true;
    if (!replica->is_serving || !role_may_serve(role))
        return error_set(err, ERR_INVALID, "only a serving master can raise the data format");
    if (!has_risen && !try_rise(replica, &view, &wait))
        return error_set(err, ERR_INVALID, "the data format waits %s or stopped", wait.text);
    role->order_is_done = false;
    replica->ordered_rise_position = journal_last(replica->store->journal) + !has_risen;
    return 0;
}

void replica_recall_peers(struct replica *replica, const struct peer_formats *seen)
{
    struct peer_formats *peers = nameserver_client_peer_formats(replica->nameservers);
    *peers = *seen;
    peers->is_current = false;
}

static void update_view(struct replica *replica)
{
    view_store(&replica->role.view, replica->store);
    replica->role.view.takes_producers = replica->is_serving && !replica->is_draining;
}

static void append_first_batch(struct replica *replica)
{
    const struct role *role = &replica->role;
    struct error err;
    struct batch first = {
        .position = role->epoch_start, .epoch = role->epoch, .nonce = loop_random(replica->store->loop)};
    struct blob *batch = batch_encode(&first);
    ASSERT(journal_append(replica->store->journal, batch, &err) == 0);
    blob_unref(batch);
    log_info("opening epoch %" PRIu64 " at position %" PRIu64, first.epoch, first.position);
}

static void carry_out(struct replica *replica, enum role_action action)
{
    struct mode *mode = replica->mode;
    mode->is_report_old = true;
    if (action == ROLE_OPEN_EPOCH)
        rise_if_founding(replica);
    if (mode->ops->carry_out != NULL)
        mode->ops->carry_out(mode, action);
    if (action == ROLE_OPEN_EPOCH) {
        append_first_batch(replica);
    } else if (action == ROLE_STEP_DOWN) {
        log_warning("no longer the master of epoch %" PRIu64, replica->role.epoch);
        mode->applier->unload(mode->applier->arg);
        mode->applier->load(mode->applier->arg);
    }
}

void replica_advance(struct replica *replica)
{
    if (replica->mode->ops->advance != NULL)
        replica->mode->ops->advance(replica->mode);
    for (;;) {
        update_view(replica);
        enum role_action action = role_step(&replica->role);
        if (action == ROLE_WAIT)
            break;
        carry_out(replica, action);
    }
    journal_advance_commit(replica->store->journal, role_commit_point(&replica->role));
    update_view(replica);
    advance_upgrade(replica);
}

void replica_tick(struct replica *replica, uint64_t elapsed_ms)
{
    role_tick(&replica->role, elapsed_ms);
    /* Seen at two ticks running, since a pause of the whole process also makes a write look slow. */
    bool looks_stalled = store_stalled_ms(replica->store) >= replica->config.disk_timeout_ms;
    replica->role.view.disk_stalled = looks_stalled && replica->looked_stalled;
    replica->looked_stalled = looks_stalled;
    update_view(replica);
    if (replica->mode->ops->tick != NULL)
        replica->mode->ops->tick(replica->mode, elapsed_ms);
    nameserver_client_tick(replica->nameservers, elapsed_ms);
    replica->progress_ms += elapsed_ms;
    replica->mode->is_report_old = true;
    mode_wake(replica->mode);
}

static void on_version_hint(void *arg, uint64_t version)
{
    struct replica *replica = arg;
    role_on_version_hint(&replica->role, version);
    mode_wake(replica->mode);
}

int replica_open(struct replica **result, struct store *store, const struct replica_config *config,
                 const struct applier *applier, struct error *err)
{
    struct replica *replica = NEW(struct replica);
    replica->store = store;
    replica->config = *config;
    replica->nameservers = nameserver_client_new(
        &(struct nameserver_client_setup){store->loop, &replica->config, store->identity.store_id,
                                          fill_registration, on_version_hint, replica});
    struct mode base = {&replica->config, store, applier, &replica->role,
                        .nameservers = replica->nameservers};
    int rc = config->open_mode(&replica->mode, &base, err);
    if (rc != 0) {
        replica_close(replica);
        return rc;
    }
    describe_role(replica);
    nameserver_client_connect(replica->nameservers);
    mode_wake(replica->mode);
    *result = replica;
    return 0;
}

void replica_close(struct replica *replica)
{
    if (replica == NULL)
        return;
    if (replica->mode != NULL)
        replica->mode->ops->close(replica->mode);
    nameserver_client_free(replica->nameservers);
    free(replica);
}

int replica_order(struct replica *replica, enum role_order order, struct error *err)
{
    struct mode *mode = replica->mode;
    return mode->ops->order != NULL ? mode->ops->order(mode, order, err) : role_order(mode->role, order, err);
}

int replica_check_hand_over(const struct replica *replica, struct error *err)
{
    return role_check_hand_over(&replica->role, status_of(replica).reaches_arbiter, err);
}

struct master_hint replica_other_master(const struct replica *replica)
{
    static const struct address nobody;
    const struct role *role = &replica->role;
    /* Until the format has risen the other broker may be of release 0.1.0, which has no gateway. */
    if (role->view.last_position > 0 && replica->store->identity.format < DATA_FORMAT_2)
        return (struct master_hint){&nobody, 0};
    return role->config.second_copy == SECOND_COPY_SLAVE
               ? (struct master_hint){&role->peer.address, role->record.epoch}
               : nameserver_client_master(replica->nameservers);
}

struct role *replica_role(struct replica *replica)
{
    return &replica->role;
}

struct catalog_feed *replica_catalog_feed(struct replica *replica)
{
    return nameserver_client_catalog_feed(replica->nameservers);
}

struct backpressure replica_backpressure(const struct replica *replica)
{
    const struct sender *sender = replica->mode->sender;
    if (sender == NULL)
        return (struct backpressure){0};
    if (!role_waits_for_follower(&replica->role))
        return (struct backpressure){.holds_producers = sender_holds_producers(sender)};
    return (struct backpressure){.slave_is_behind = sender->is_behind,
                                 .slave_is_low_on_space = sender->disk_low};
}
