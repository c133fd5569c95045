#include "replication/replica.h"

#include "common/log.h"
#include "common/memory.h"
#include "replication/receiver.h"
#include "replication/replication_server.h"

#include <inttypes.h>

enum {
    PROGRESS_EVERY_MS = 1000,
    PROBE_EVERY_MS = 2000, /* of an outside arbiter, so that its loss shows before it is needed */
};

/* What the name servers were last told; a change in any of it is announced at once. */
struct announcement {
    const char *state;
    enum role_state role;
    uint64_t epoch;
    uint64_t record_version;
    enum data_format format;
    bool is_serving;
    bool in_sync;
    struct error detail;
};

struct replica {
    struct store *store;
    struct replica_config config;
    const struct applier *applier;
    struct role role;
    struct nameserver_client *nameservers; /* NULL without name servers */
    struct group_hints hints;
    struct arbiter *arbiter; /* NULL unless it is an outside one */
    uint64_t probe_ms;
    struct keeper *keeper;
    struct liveness *liveness; /* NULL when alone or kept, like the next */
    struct replication_server *server;
    struct catalog_feed *feed;
    struct receiver *receiver;

    struct peer_formats peer_formats;
    struct error upgrade_wait;
    uint64_t ordered_rise_position; /* of the batch that an operator waits for; 0 if none does */

    bool is_serving;
    bool is_draining;
    struct role_report report;
    bool report_is_old;
    bool must_announce;
    bool looked_stalled;
    struct announcement announced;
    uint64_t progress_ms;
    Cluster__Broker registration;
    struct group_record_wire record_wire;
    char address[ADDRESS_TEXT_MAX];
};

static bool is_in_sync(const struct replica *replica)
{
    if (replica->keeper != NULL)
        return replica->keeper->is_level || role_may_serve(&replica->role);
    return role_has_synced_slave(&replica->role) || replica->role.said_in_sync;
}

/* A keeper's standby counts as a slave. */
static enum role_state shown_state(const struct replica *replica)
{
    bool is_standby = replica->keeper != NULL && replica->keeper->seen_epoch != 0;
    return replica->role.state == ROLE_SEEKING && is_standby ? ROLE_FOLLOWING : replica->role.state;
}

static uint64_t shown_epoch(const struct replica *replica)
{
    return shown_state(replica) != replica->role.state ? replica->keeper->seen_epoch : replica->role.epoch;
}

void replica_describe_config(const struct replica_config *config, Cluster__Broker *broker,
                             char address[ADDRESS_TEXT_MAX])
{
    cluster__broker__init(broker);
    broker->group = (char *)config->group;
    broker->name = (char *)config->name;
    broker->host = (char *)config->advertised.host;
    broker->port = config->client_port;
    broker->openwire_port = config->openwire_port;
    broker->rocketmq_port = config->rocketmq_port;
    broker->http_port = config->http_port;
    broker->replication_address = (char *)address_format(address, &config->advertised);
    broker->min_copies = (uint32_t)config->min_copies;
    broker->newest_format = DATA_FORMAT_NEWEST;
}

void replica_describe_format(const struct replica *replica, Cluster__Broker *broker)
{
    broker->data_format = replica->store->identity.format;
    broker->newest_format = DATA_FORMAT_NEWEST;
    broker->upgrade_wait = (char *)replica->upgrade_wait.text;
}

static Cluster__Broker *describe(void *arg)
{
    static const Cluster__Role roles[] = {
        [ROLE_SEEKING] = CLUSTER__ROLE__WAITING,
        [ROLE_FOLLOWING] = CLUSTER__ROLE__SLAVE,
        [ROLE_MASTER] = CLUSTER__ROLE__MASTER,
    };
    struct replica *replica = arg;
    const struct role *role = &replica->role;
    Cluster__Broker *broker = &replica->registration;
    replica_describe_config(&replica->config, broker, replica->address);
    broker->store_id = role->config.self.store_id;
    broker->draining = replica->is_serving && replica->is_draining;
    broker->role = roles[shown_state(replica)];
    broker->epoch = shown_state(replica) == ROLE_SEEKING ? role->view.last_epoch : shown_epoch(replica);
    broker->serving = replica->is_serving;
    broker->in_sync = is_in_sync(replica);
    broker->has_data = role->view.last_position > 0;
    broker->state = (char *)replica->report.state;
    broker->detail = replica->report.detail.text;
    broker->remedy = (char *)replica->report.remedy;
    broker->position = role->view.last_position;
    replica_describe_format(replica, broker);
    replica->applier->describe(replica->applier->arg, broker);
    broker->record = group_record_encode(&role->record, &replica->record_wire);
    return broker;
}

static void update_view(struct replica *replica)
{
    view_store(&replica->role.view, replica->store);
    replica->role.view.takes_producers = replica->is_serving && !replica->is_draining;
    if (replica->server != NULL)
        replication_server_update_view(replica->server);
    if (replica->keeper != NULL)
        replica->role.view.keeper = replica->keeper->view;
}

static void wake(struct replica *replica)
{
    loop_defer(replica->store->loop, replica->store->changed);
}

static void on_outcome(void *arg, const struct arbiter_outcome *outcome)
{
    struct replica *replica = arg;
    update_view(replica);
    role_on_outcome(&replica->role, outcome);
    replica->report_is_old = true;
    wake(replica);
}

static void on_outside_outcome(void *arg, const struct arbiter_outcome *answer)
{
    const struct replica *replica = arg;
    const struct group_hints *hints = &replica->hints;
    struct arbiter_outcome outcome = *answer;
    memcpy(outcome.peers, hints->peers, sizeof outcome.peers);
    outcome.peer_count = hints->peer_count;
    outcome.peer_has_data = !group_hints_allow_founding(hints);
    if (outcome.result == ARBITER_SEEN && outcome.record.version == 0 && !hints->is_complete &&
        replica->role.view.history_id == 0)
        outcome.result = error_set(&outcome.why, ARBITER_UNKNOWN,
                                   "the group is new, and founding it needs all name servers");
    on_outcome(arg, &outcome);
}

static void ask_arbiter(struct replica *replica)
{
    struct arbiter_request request = replica->role.request;
    /* A retired group returns as the youngest, or it would take the topics from their new subscribers. */
    if (request.operation == ARBITER_FOUND || replica->role.purpose == PURPOSE_REINSTATE)
        request.wanted.founded_ms = group_hints_founding_ms(&replica->hints, replica->store->loop);
    if (replica->arbiter == NULL) {
        request.nameservers = &replica->store->identity.nameservers;
        nameserver_client_ask(replica->nameservers, &request);
        return;
    }
    if (request.operation == ARBITER_FOUND && !group_hints_allow_founding(&replica->hints))
        request.operation = ARBITER_READ;
    /* Name servers list no master of an epoch below the one that they remember. */
    if (request.operation == ARBITER_ADOPT && !request.keeps_epoch)
        request.wanted.epoch = MAXIMUM(request.wanted.epoch, replica->hints.epoch + 1);
    /* The answers refresh the hints. */
    replica->must_announce |= replica->role.state == ROLE_SEEKING;
    replica->probe_ms = 0;
    replica->arbiter->ask(replica->arbiter, &request);
}

static void on_version_hint(void *arg, uint64_t version)
{
    struct replica *replica = arg;
    role_on_version_hint(&replica->role, version);
    wake(replica);
}

static void on_nameserver(void *arg, const struct address_book_entry *entry)
{
    const struct replica *replica = arg;
    if (replica->role.config.arbiter == CLUSTER__KEEPER__NAMESERVERS)
        store_remember_nameserver(replica->store, entry);
}

static const struct sender *sender_of(const struct replica *replica)
{
    return replica->server != NULL ? replication_server_sender(replica->server) : NULL;
}

static struct upgrade_view upgrade_view_of(const struct replica *replica)
{
    const struct role *role = &replica->role;
    const struct sender *sender = sender_of(replica);
    return (struct upgrade_view){
        .is_alone = role->config.alone && !role->config.is_kept,
        .is_kept = role->config.is_kept,
        .has_nameservers = replica->nameservers != NULL,
        .follower = sender != NULL ? sender->follower.name : NULL,
        .follower_newest = sender != NULL ? sender->follower_newest_format : 0,
        .follower_is_in_sync = role_has_synced_slave(role),
    };
}

static bool try_rise(struct replica *replica, const struct upgrade_view *view, struct error *wait)
{
    if (!upgrade_may_raise(view, &replica->peer_formats, wait))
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
        replica->must_announce = true;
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
    const struct store *store = replica->store;
    struct upgrade_view view = upgrade_view_of(replica);
    struct error ignored;
    view.is_founding =
        store->config.is_shared ? journal_last(store->journal) == 0 : store->identity.history_id == 0;
    if (view.is_founding)
        try_rise(replica, &view, &ignored);
}

static void open_epoch(struct replica *replica)
{
    struct role *role = &replica->role;
    struct error err;
    receiver_close(replica->receiver);
    if (replica->liveness != NULL)
        liveness_hang_up(replica->liveness);
    rise_if_founding(replica);
    if (replica->keeper != NULL)
        role->record = (struct group_record){.version = role->epoch,
                                             .history_id = replica->keeper->history_id,
                                             .epoch = role->epoch,
                                             .master = role->config.self,
                                             .founded_ms = replica->keeper->founded_ms,
                                             .arbiter = replica->keeper->kind};
    if (replica->store->config.group != NULL)
        store_join_history(replica->store, role->record.history_id);
    struct batch first = {
        .position = role->epoch_start, .epoch = role->epoch, .nonce = loop_random(replica->store->loop)};
    struct blob *batch = batch_encode(&first);
    ASSERT(journal_append(replica->store->journal, batch, &err) == 0);
    blob_unref(batch);
    log_info("opening epoch %" PRIu64 " at position %" PRIu64, first.epoch, first.position);
}

static void step_down(struct replica *replica)
{
    log_warning("no longer the master of epoch %" PRIu64, replica->role.epoch);
    if (replica->server != NULL)
        replication_server_step_down(replica->server);
    replica->applier->unload(replica->applier->arg);
    replica->applier->load(replica->applier->arg);
}

static void carry_out(struct replica *replica, enum role_action action)
{
    switch (action) {
    case ROLE_ASK_ARBITER:
        ask_arbiter(replica);
        break;
    case ROLE_CONTACT:
        ASSERT(replica->receiver == NULL);
        receiver_open(&replica->receiver, replica->store, &replica->role, replica->applier, replica->liveness,
                      replica->config.secrets);
        break;
    case ROLE_HANG_UP:
        receiver_close(replica->receiver);
        break;
    case ROLE_OPEN_EPOCH:
        open_epoch(replica);
        break;
    case ROLE_STEP_DOWN:
        step_down(replica);
        break;
    case ROLE_WAIT:
        break;
    }
    replica->report_is_old = true;
}

void replica_advance(struct replica *replica)
{
    struct role *role = &replica->role;
    if (replica->receiver != NULL)
        receiver_advance(replica->receiver);
    if (replica->keeper != NULL)
        replica->keeper->ops->advance(replica->keeper);
    for (;;) {
        update_view(replica);
        enum role_action action = role_step(role);
        if (action == ROLE_WAIT)
            break;
        carry_out(replica, action);
    }
    journal_advance_commit(replica->store->journal, role_commit_point(role));
    update_view(replica);
    advance_upgrade(replica);
    if (!role->config.alone && role->record.history_id == role->view.history_id)
        store_remember_record(replica->store, &role->record);
}

static void describe_role(struct replica *replica)
{
    role_describe(&replica->role, &replica->report);
    if (replica->keeper != NULL && !replica->role.view.disk_stalled)
        replica->keeper->ops->describe(replica->keeper, &replica->report);
}

static void refresh_report(struct replica *replica)
{
    struct role_report *report = &replica->report;
    struct announcement *announced = &replica->announced;
    describe_role(replica);
    replica->report_is_old = false;
    bool is_news =
        report->state != announced->state || strcmp(report->detail.text, announced->detail.text) != 0;
    announced->state = report->state;
    announced->detail = report->detail;
    if (replica->role.state == ROLE_FOLLOWING && !replica->role.said_in_sync) {
        size_t used = strlen(report->detail.text);
        receiver_describe_progress(replica->receiver, report->detail.text + used,
                                   sizeof report->detail.text - used);
        is_news |= replica->progress_ms >= PROGRESS_EVERY_MS;
    }
    if (!is_news)
        return;
    replica->progress_ms = 0;
    replica->must_announce = true;
    log_write(*report->remedy != '\0' ? LOG_WARNING : LOG_INFO, "%s: %s%s%s", report->state,
              report->detail.text, *report->remedy != '\0' ? "; " : "", report->remedy);
}

void replica_publish(struct replica *replica, bool is_serving)
{
    const struct role *role = &replica->role;
    struct announcement *announced = &replica->announced;
    if (replica->server != NULL)
        replication_server_pump(replica->server);
    if (replica->keeper != NULL && role->state == ROLE_MASTER)
        replica->keeper->ops->advance(replica->keeper);
    replica->is_serving = is_serving;
    if (announced->role != shown_state(replica) || announced->epoch != shown_epoch(replica) ||
        announced->record_version != role->record.version || announced->is_serving != is_serving ||
        announced->in_sync != is_in_sync(replica) || announced->format != replica->store->identity.format) {
        announced->format = replica->store->identity.format;
        announced->role = shown_state(replica);
        announced->epoch = shown_epoch(replica);
        announced->record_version = role->record.version;
        announced->is_serving = is_serving;
        announced->in_sync = is_in_sync(replica);
        replica->report_is_old = true;
        replica->must_announce = true;
    }
    if (replica->report_is_old)
        refresh_report(replica);
    if (replica->must_announce && replica->nameservers != NULL)
        nameserver_client_announce(replica->nameservers);
    replica->must_announce = false;
    if (replica->nameservers != NULL && catalog_feed_take_news(replica->feed))
        nameserver_client_send_catalog(replica->nameservers);
}

struct catalog_feed *replica_catalog_feed(struct replica *replica)
{
    return replica->feed;
}

void replica_set_draining(struct replica *replica, bool is_draining)
{
    replica->must_announce |= replica->is_draining != is_draining;
    replica->is_draining = is_draining;
}

static void tick_link(struct replica *replica, uint64_t elapsed_ms)
{
    /* The peer cannot answer what we have yet to send. */
    if (liveness_is_behind(replica->liveness))
        return;
    if (replica->receiver != NULL)
        receiver_tick(replica->receiver, elapsed_ms);
    replication_server_tick(replica->server, elapsed_ms);
    liveness_note_progress(replica->liveness, elapsed_ms);
}

void replica_tick(struct replica *replica, uint64_t elapsed_ms)
{
    role_tick(&replica->role, elapsed_ms);
    /* Seen at two ticks running, since a pause of the whole process also makes a write look slow. */
    bool looks_stalled = store_stalled_ms(replica->store) >= replica->config.disk_timeout_ms;
    replica->role.view.disk_stalled = looks_stalled && replica->looked_stalled;
    replica->looked_stalled = looks_stalled;
    update_view(replica);
    if (replica->liveness != NULL)
        tick_link(replica, elapsed_ms);
    if (replica->nameservers != NULL)
        nameserver_client_tick(replica->nameservers, elapsed_ms);
    if (replica->keeper != NULL)
        replica->keeper->ops->tick(replica->keeper, elapsed_ms);
    replica->probe_ms += elapsed_ms;
    replica->role.wants_read |= replica->arbiter != NULL && replica->probe_ms >= PROBE_EVERY_MS;
    replica->progress_ms += elapsed_ms;
    replica->report_is_old = true;
    wake(replica);
}

static void open_nameservers(struct replica *replica)
{
    const struct replica_config *config = &replica->config;
    replica->feed = catalog_feed_new();
    struct nameserver_client_setup setup = {
        .feed = replica->feed,
        .hints = &replica->hints,
        .peer_formats = &replica->peer_formats,
        .wants_peers = replica->arbiter != NULL || replica->keeper != NULL,
        .loop = replica->store->loop,
        .secrets = config->secrets,
        .servers = config->nameservers,
        .group = config->group,
        .store_id = replica->store->identity.store_id,
        .register_interval_ms = config->register_interval_ms,
        .describe = describe,
        .on_outcome = on_outcome,
        .on_version_hint = on_version_hint,
        .on_nameserver = on_nameserver,
        .arg = replica,
    };
    replica->nameservers = nameserver_client_open(&setup);
}

static void open_outside(struct replica *replica)
{
    const struct replica_config *config = &replica->config;
    const struct replica_outside *outside = &config->outside;
    if (outside->open_arbiter != NULL) {
        struct arbiter_setup setup = {replica->store->loop, config->group, on_outside_outcome, replica};
        replica->arbiter = outside->open_arbiter(outside->config, &setup);
        replica->role.config.arbiter = replica->arbiter->kind;
    } else if (outside->open_keeper != NULL) {
        struct keeper_setup setup = {replica->store, replica->applier, &replica->role, &replica->hints,
                                     config->disk_timeout_ms};
        replica->keeper = outside->open_keeper(outside->config, &setup);
        replica->role.config.arbiter = replica->keeper->kind;
    }
}

static void on_link(void *arg, struct conn *conn)
{
    const struct replica *replica = arg;
    replication_server_adopt(replica->server, conn);
}

static int open_port(struct replica *replica, struct error *err)
{
    const struct replica_config *config = &replica->config;
    struct liveness_setup setup = {replica->store->loop, &config->listen, config->secrets, on_link, replica};
    int rc = liveness_open(&replica->liveness, &setup, err);
    if (rc == 0)
        replica->server =
            replication_server_open(replica->store, &replica->role, replica->liveness, config->secrets);
    return rc;
}

int replica_open(struct replica **result, struct store *store, const struct replica_config *config,
                 const struct applier *applier, struct error *err)
{
    struct replica *replica = NEW(struct replica);
    bool is_kept = config->outside.open_keeper != NULL;
    replica->store = store;
    replica->config = *config;
    replica->applier = applier;
    replica->hints.is_complete = config->nameservers->count == 0;
    struct role_config role_config = {
        .self = {.store_id = store->identity.store_id, .address = config->advertised},
        .alone = config->nameservers->count == 0 || is_kept,
        .is_kept = is_kept,
        .min_copies = config->min_copies,
        .slave_timeout_ms = config->slave_timeout_ms,
        .master_timeout_ms = config->master_timeout_ms,
        .stuck_timeout_ms = config->disk_timeout_ms,
    };
    TEXT_COPY(role_config.self.name, config->name);
    role_init(&replica->role, &role_config, is_kept ? &(struct group_record){0} : &store->identity.record,
              loop_random(store->loop));
    int rc = role_config.alone ? 0 : open_port(replica, err);
    if (rc != 0) {
        free(replica);
        return rc;
    }
    open_outside(replica);
    update_view(replica);
    describe_role(replica);
    if (config->nameservers->count > 0)
        open_nameservers(replica);
    wake(replica);
    *result = replica;
    return 0;
}

void replica_close(struct replica *replica)
{
    if (replica == NULL)
        return;
    if (replica->arbiter != NULL)
        replica->arbiter->close(replica->arbiter);
    if (replica->keeper != NULL)
        replica->keeper->ops->close(replica->keeper);
    nameserver_client_close(replica->nameservers);
    catalog_feed_free(replica->feed);
    liveness_close(replica->liveness);
    replication_server_close(replica->server);
    receiver_close(replica->receiver);
    free(replica);
}

int replica_order(struct replica *replica, enum role_order order, struct error *err)
{
    struct keeper *keeper = replica->keeper;
    if (keeper == NULL || (order != ORDER_ADOPT && order != ORDER_FORCE_ADOPT) || keeper->ops->adopt == NULL)
        return role_order(&replica->role, order, err);
    int rc = keeper->ops->adopt(keeper, err);
    if (rc == 0)
        role_await_adoption(&replica->role);
    return rc;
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
    replica->peer_formats = *seen;
    replica->peer_formats.is_current = false;
}

struct role *replica_role(struct replica *replica)
{
    return &replica->role;
}

const struct role_report *replica_report(const struct replica *replica)
{
    return &replica->report;
}

struct replica_facts replica_inspect(const struct replica *replica)
{
    const struct sender *sender = sender_of(replica);
    enum role_state state = shown_state(replica);
    struct replica_facts facts = {
        .role = state == ROLE_MASTER      ? "master"
                : state == ROLE_FOLLOWING ? "slave"
                                          : "waiting",
        .report = &replica->report,
        .record = &replica->role.record,
        .epoch = replica->announced.epoch,
        .is_in_sync = replica->announced.in_sync,
        .data_format = replica->store->identity.format,
        .upgrade_wait = replica->upgrade_wait.text,
        .lag_bytes = sender != NULL ? sender->bytes_sent - sender->bytes_taken : 0,
    };
    if (replica->keeper != NULL)
        facts.lag_bytes = replica->keeper->lag_bytes;
    for (size_t i = 0; replica->nameservers != NULL && i < replica->config.nameservers->count; i++)
        facts.reaches[i] = nameserver_client_reaches(replica->nameservers, i);
    return facts;
}

bool replica_reaches_arbiter(const struct replica *replica)
{
    if (replica->arbiter != NULL)
        return replica->role.last_outcome.result != ARBITER_UNKNOWN &&
               replica->role.last_outcome.record.version != 0;
    return replica->nameservers != NULL && nameserver_client_has_majority(replica->nameservers);
}

bool replica_holds_producers(const struct replica *replica)
{
    const struct sender *sender = sender_of(replica);
    return sender != NULL && !role_waits_for_follower(&replica->role) && sender_holds_producers(sender);
}

bool replica_slave_is_behind(const struct replica *replica)
{
    const struct sender *sender = sender_of(replica);
    return sender != NULL && role_waits_for_follower(&replica->role) && sender->is_behind;
}

bool replica_slave_is_low_on_space(const struct replica *replica)
{
    const struct sender *sender = sender_of(replica);
    return sender != NULL && role_waits_for_follower(&replica->role) && sender->disk_low;
}
