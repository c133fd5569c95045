#include "broker/server/broker.h"

#include "broker/protocols/amqp/amqp.h"
#include "broker/protocols/native/native.h"
#include "broker/protocols/neutral.h"
#include "broker/protocols/openwire/openwire.h"
#include "broker/protocols/rocketmq/rocketmq.h"
#include "broker/server/broker_internal.h"
#include "broker/server/repair.h"
#include "broker/session/service.h"
#include "common/recycler.h"
#include "proto/pack.h"

#include <inttypes.h>

enum {
    TICK_MS = 50,
    TICKS_PER_HOST_TICK = 2,
    TICKS_PER_RECYCLER_RESET = 40, /* or a few kept blocks would pin the pages of a backlog that has gone */
    RECYCLER_SHARE = 32,           /* of the memory limit */
    SALVAGE_SHARE = 8,             /* of the memory limit */
    REPAIR_HAND_OVER_EVERY_MS = 60000, /* a failed one costs the clients their connections */
    OUTPUT_SHARE = 4,                  /* of the memory limit */
};

static const struct format *const formats[FORMATS] = {
    [FORMAT_NATIVE] = &native_format,
    [FORMAT_OPENWIRE] = &openwire_format,
    [FORMAT_AMQP] = &amqp_format,
    [FORMAT_ROCKETMQ] = &rocketmq_format,
};

static void explain(void *arg, struct error *why)
{
    struct broker *broker = arg;
    const struct role_report *report = replica_inspect(broker->replica).report;
    const char *name = broker->config->name;
    if (broker->departure != STAYING)
        error_format(why, "broker %s is %s", name, broker->stopped != NULL ? "stopping" : "handing over");
    else
        error_format(why, "broker %s does not serve (%s: %s)", name, report->state, report->detail.text);
}

static void on_catalog_change(void *feed, struct listing listing, bool exists)
{
    Cluster__Kind kind =
        listing.destination.kind == KIND_STREAM ? CLUSTER__KIND__STREAM : CLUSTER__KIND__QUEUE;
    catalog_feed_set(feed, kind, listing.destination.name, exists, listing.partitions);
}

static void on_listing(void *feed, struct listing listing)
{
    on_catalog_change(feed, listing, true);
}

/* Keeps the name servers told of what a serving core holds, and of whether it drains. Call it before each
 * replica_publish, and with NULL before the core is closed. */
static void publish_catalog(struct broker *broker, struct core *core)
{
    struct catalog_feed *feed = replica_catalog_feed(broker->replica);
    if (core != NULL)
        replica_set_draining(broker->replica, core->is_draining);
    if (feed == NULL || core == broker->published)
        return;
    if (broker->published != NULL)
        catalog_watch(broker->published, NULL);
    broker->published = core;
    catalog_feed_reset(feed, core != NULL ? replica_role(broker->replica)->epoch : 0);
    if (core == NULL)
        return;
    broker->catalog_watcher = (struct catalog_watcher){on_catalog_change, feed};
    catalog_visit(core, on_listing, feed);
    catalog_watch(core, &broker->catalog_watcher);
}

static void stop_serving(struct broker *broker, const char *reason)
{
    if (broker->host.core == NULL)
        return;
    host_dismiss(&broker->host, reason, false);
    services_stop(&broker->host);
    if (broker->host.watcher != NULL)
        broker->host.watcher->on_stop(broker->host.watcher->arg);
    broker->commits.position = 0;
    publish_catalog(broker, NULL);
    core_flag_delivered(broker->host.core);
    host_serve(&broker->host, NULL);
}

static void unload(void *arg)
{
    struct broker *broker = arg;
    stop_serving(broker, "the broker is no longer the master");
    salvage_step_down(&broker->host.salvage);
    engine_close(broker->engine);
    broker->engine = NULL;
}

static void load(void *arg)
{
    struct broker *broker = arg;
    const struct broker_config *config = broker->config;
    broker->engine =
        engine_open(broker->store, &(struct engine_config){config->memory_limit, &config->policies, formats});
}

static bool is_behind(void *arg)
{
    return engine_is_congested(((struct broker *)arg)->engine);
}

static bool is_far_behind(void *arg)
{
    return engine_is_full(((struct broker *)arg)->engine);
}

static struct core *state_of(void *broker)
{
    return engine_core(((struct broker *)broker)->engine);
}

static uint64_t count_messages(const struct broker *broker)
{
    return core_totals(engine_core(broker->engine)).messages;
}

static Cluster__Scrub *describe_scrub(struct broker *broker)
{
    const struct scrub_report *report = &broker->store->scrub_report;
    Cluster__Scrub *wire = &broker->scrub;
    cluster__scrub__init(wire);
    wire->percent = (uint32_t)report->percent;
    wire->passes = report->passes;
    wire->findings = report->findings;
    wire->repairs = report->repairs;
    wire->damaged = report->is_damaged;
    wire->repair = (char *)broker->repair_text;
    return wire;
}

static void describe_contents(void *arg, Cluster__Broker *registration)
{
    struct broker *broker = arg;
    const struct core *core = broker->host.core;
    /* Name servers tell anybody who asks. */
    bool is_public = core != NULL && !host_wants_logins(&broker->host);
    size_t count = is_public ? core->laggard_count : 0;
    registration->release = TANDEMQ_VERSION;
    registration->messages = count_messages(broker);
    registration->scrub = describe_scrub(broker);
    registration->disk_low = broker->store->is_low_on_space;
    if (core != NULL)
        bridges_describe(&broker->bridges, is_public ? DETAILS_IN_REGISTRATION : 0, registration);
    registration->n_laggards = count;
    registration->laggards = broker->laggard_list;
    for (size_t i = 0; i < count; i++) {
        const struct laggard *laggard = &core->laggards[i];
        Cluster__Laggard *wire = broker->laggard_list[i] = &broker->laggards[i];
        cluster__laggard__init(wire);
        wire->subscriber = (char *)laggard->subscriber;
        wire->topic = (char *)laggard->topic;
        wire->messages = laggard->messages;
        wire->bytes = laggard->bytes;
        wire->dropped = laggard->dropped;
    }
}

static struct blob *describe_to_client(void *arg, bool with_details)
{
    struct broker *broker = arg;
    Cluster__Broker status = CLUSTER__BROKER__INIT;
    bridges_describe(&broker->bridges, with_details ? DETAILS_IN_WELCOME : 0, &status);
    replica_describe_format(broker->replica, &status);
    status.scrub = describe_scrub(broker);
    status.disk_low = broker->store->is_low_on_space;
    return pack_to_blob(&status);
}

static bool is_full(void *arg)
{
    const struct broker *broker = arg;
    return engine_is_full(broker->engine) || replica_backpressure(broker->replica).holds_producers;
}

static bool is_congested(void *arg)
{
    const struct broker *broker = arg;
    struct backpressure pressure = replica_backpressure(broker->replica);
    return engine_is_congested(broker->engine) || engine_is_full(broker->engine) ||
           pressure.slave_is_behind || pressure.holds_producers;
}

static bool is_storing(void *broker, uint64_t position)
{
    return engine_is_storing(((struct broker *)broker)->engine, position);
}

static bool has_batch(void *arg, struct batch_id batch)
{
    const struct journal *journal = ((struct broker *)arg)->store->journal;
    struct epoch epoch = epochs_at(journal_epochs(journal), batch.position);
    return batch.position <= journal_last(journal) && epoch.number == batch.epoch &&
           epoch.nonce == batch.nonce;
}

static bool can_pass_on(void *broker, bool may_wait)
{
    return gateway_can_pass_on(((struct broker *)broker)->gateway, may_wait);
}

static void pass_on(void *broker, const char *protocol, struct conn *conn)
{
    gateway_pass_on(((struct broker *)broker)->gateway, protocol, conn);
}

static void adopt_gateway(void *broker, struct conn *conn)
{
    gateway_adopt_caller(((struct broker *)broker)->gateway, conn);
}

static void update_service(struct broker *broker)
{
    const struct role *role = replica_role(broker->replica);
    const struct identity *identity = &broker->store->identity;
    bool should_serve =
        role_may_serve(role) && broker->departure <= DRAINING && engine_take_over(broker->engine);
    /* The folder's format rises first, so it is durable before any record that needs it. */
    if (should_serve)
        base_raise_data_format(engine_core(broker->engine)->base, identity->format);
    if (should_serve && broker->host.core == NULL) {
        host_serve(&broker->host, engine_core(broker->engine));
        broker->host.epoch = role->epoch;
        broker->host.site = identity->history_id != 0 ? identity->history_id : identity->store_id;
        broker->host.salvage.epoch = role->epoch;
        broker->host.salvage.nonce = epochs_newest(journal_epochs(broker->store->journal)).nonce;
        services_start(&broker->host);
        bridges_warn_of_leftovers(broker->host.core);
        if (broker->announced_epoch != role->epoch)
            log_info("serving as master of epoch %" PRIu64 ", with %" PRIu64 " messages", role->epoch,
                     count_messages(broker));
        broker->announced_epoch = role->epoch;
    } else if (!should_serve) {
        stop_serving(broker, broker->departure != STAYING ? "the broker is handing over or stopping"
                                                          : "the master cannot commit");
    }
    broker->host.is_retired = role->record.is_retired;
    struct backpressure pressure = replica_backpressure(broker->replica);
    engine_allow_maintenance(broker->engine, should_serve && broker->departure == STAYING &&
                                                 !pressure.holds_producers && !pressure.slave_is_behind);
    const char *refusal = NULL;
    if (broker->store->is_low_on_space)
        refusal = broker->own_disk_full.text;
    else if (pressure.slave_is_low_on_space)
        refusal = "the slave's disk is nearly full; consume messages or free some space";
    core_refuse_sends(engine_core(broker->engine), refusal);
}

static void time_commits(struct broker *broker)
{
    struct commit_times *times = &broker->commits;
    const struct journal *journal = broker->store->journal;
    if (times->position != 0 && times->position <= journal_commit(journal)) {
        uint64_t took_us = loop_now_us(broker->loop) - times->began_us;
        size_t bucket = 0;
        while (bucket < COMMIT_BUCKETS && took_us > commit_bucket_us(bucket))
            bucket++;
        if (bucket < COMMIT_BUCKETS)
            times->buckets[bucket]++;
        times->count++;
        times->sum_us += took_us;
        times->position = 0;
    }
    if (times->position == 0 && journal_last(journal) > MAXIMUM(times->seen, journal_commit(journal))) {
        times->position = journal_last(journal);
        times->began_us = loop_now_us(broker->loop);
    }
    times->seen = journal_last(journal);
}

static void advance(void *arg)
{
    struct broker *broker = arg;
    const struct role *role = replica_role(broker->replica);
    replica_advance(broker->replica);
    if (!engine_is_author(broker->engine))
        engine_advance(broker->engine);
    update_service(broker);
    keepalived_update(&broker->keepalived, broker->host.core != NULL, role->required.store_id != 0);
    if (engine_is_author(broker->engine))
        engine_advance(broker->engine);
    publish_catalog(broker, broker->host.core);
    replica_publish(broker->replica, broker->host.core != NULL);
    journal_start_write_last(broker->store->journal); /* the slave's copy has the longer way */
    host_advance(&broker->host, journal_commit(broker->store->journal));
    if (broker_can_commit(broker))
        salvage_store_own(&broker->host, engine_core(broker->engine), departure_takes_sends(broker));
    struct master_hint master = replica_other_master(broker->replica);
    gateway_advance(broker->gateway, master.address, master.least_epoch);
    if (broker->host.core != NULL)
        time_commits(broker);
    if (broker->has_order && role->order_is_done) {
        broker->has_order = false;
        log_write(role->order_rc == 0 ? LOG_WARNING : LOG_ERROR, "an operator's command ended: %s",
                  role->order_result.text);
        host_finish_command(&broker->host, role->order_rc, role->order_result.text);
    }
    if (broker->departure != STAYING)
        departure_advance(broker);
}

static int open_replica(struct broker *broker, struct error *err)
{
    struct replica_config replica_config = broker_replica_config(broker->config);
    broker->applier =
        (struct applier){unload, load, is_behind, is_far_behind, describe_contents, adopt_gateway, broker};
    return replica_open(&broker->replica, broker->store, &replica_config, &broker->applier, err);
}

/* The replica stands for a store id, so it goes with the data. */
static void refill(struct broker *broker)
{
    struct error err;
    unload(broker);
    replica_close(broker->replica);
    store_set_aside(broker->store);
    load(broker);
    if (open_replica(broker, &err) != 0)
        loop_abort(broker->loop, &err, true);
}

static void repair(struct broker *broker)
{
    const struct role *role = replica_role(broker->replica);
    uint64_t now_ms = loop_now_ms(broker->loop);
    struct repair_step step = repair_decide(&(struct repair_view){
        .is_damaged = broker->store->scrub_report.is_damaged,
        .is_in_the_way = broker->store->failed_reads != broker->failed_reads_at_hand_over,
        .peer = scrub_peer_copy(broker->store),
        .is_following = role->state == ROLE_FOLLOWING,
        .can_hand_over = replica_check_hand_over(broker->replica, ERROR_IGNORED) == 0 &&
                         now_ms >= broker->repair_hand_over_at_ms,
        .needs_two_copies = broker->config->min_copies > 1,
        .has_room = store_can_set_aside(broker->store),
    });
    if (broker->has_order || broker->departure != STAYING)
        return;
    if (role->state != ROLE_MASTER)
        broker->failed_reads_at_hand_over = broker->store->failed_reads;
    if (step.text[0] != '\0' && strcmp(step.text, broker->repair_text) != 0)
        log_warning("this copy is damaged: %s", step.text);
    broker->repair_text = step.text;
    if (step.action == REPAIR_HAND_OVER) {
        broker->repair_hand_over_at_ms = now_ms + REPAIR_HAND_OVER_EVERY_MS;
        departure_begin(broker);
    } else if (step.action == REPAIR_REFILL) {
        refill(broker);
    }
}

static void tick(void *arg)
{
    struct broker *broker = arg;
    timer_start(broker->ticker, TICK_MS);
    broker->departure_ms += TICK_MS;
    repair(broker);
    gateway_tick(broker->gateway, TICK_MS);
    keepalived_tick(&broker->keepalived, TICK_MS);
    replica_tick(broker->replica, TICK_MS);
    engine_tick(broker->engine, TICK_MS);
    if (broker->ticks % TICKS_PER_RECYCLER_RESET == 0)
        recycler_reset(MINIMUM(broker->config->memory_limit / RECYCLER_SHARE, RECYCLED_BYTES_MAX));
    if (++broker->ticks % TICKS_PER_HOST_TICK == 0)
        host_tick(&broker->host, (uint64_t)TICK_MS * TICKS_PER_HOST_TICK);
}

static int start_command(void *arg, enum command command, struct error *err)
{
    static const enum role_order orders[] = {
        [COMMAND_ADMIT] = ORDER_ADMIT,
        [COMMAND_ADOPT] = ORDER_ADOPT,
        [COMMAND_FORCE_MASTER] = ORDER_FORCE_MASTER,
        [COMMAND_RETIRE] = ORDER_RETIRE,
        [COMMAND_FORCE_ADOPT] = ORDER_FORCE_ADOPT,
    };
    struct broker *broker = arg;
    struct role *role = replica_role(broker->replica);
    if (broker->has_order || broker->departure != STAYING)
        return error_set(err, ERR_BUSY, "another command is in progress, or the broker is stopping");
    if (command != COMMAND_SWITCHOVER) {
        int rc = command == COMMAND_RAISE_FORMAT ? replica_order_rise(broker->replica, err)
                                                 : replica_order(broker->replica, orders[command], err);
        broker->has_order = rc == 0;
        loop_defer(broker->loop, &broker->advance);
        return rc;
    }
    int rc = replica_check_hand_over(broker->replica, err);
    if (rc != 0)
        return rc;
    log_info("handing over to %s, as an operator asks", role->required.name);
    broker->is_switching_over = true;
    departure_begin(broker);
    return 0;
}

void broker_stop(struct broker *broker, callback_fn *stopped, void *arg)
{
    broker->stopped = stopped;
    broker->stopped_arg = arg;
    gateway_stop(broker->gateway);
    if (broker->departure == STAYING)
        departure_begin(broker);
}

void broker_adopt(struct broker *broker, struct socket *socket)
{
    native_adopt(&broker->host, socket);
}

void broker_recall_peers(struct broker *broker, const struct peer_formats *seen)
{
    replica_recall_peers(broker->replica, seen);
}

struct host *broker_host(struct broker *broker)
{
    return &broker->host;
}

struct gateway *broker_gateway(struct broker *broker)
{
    return broker->gateway;
}

struct store *broker_store(struct broker *broker)
{
    return broker->store;
}

struct broker_facts broker_inspect(const struct broker *broker)
{
    return (struct broker_facts){replica_inspect(broker->replica),
                                 core_totals(engine_core(broker->engine)),
                                 &broker->commits,
                                 &broker->bridges,
                                 broker->store,
                                 broker->repair_text};
}

static int open_store(struct broker *broker, struct error *err)
{
    const struct broker_config *config = broker->config;
    struct store_config store_config = {
        .folder = config->common.data,
        .group = broker_group(config)[0] != '\0' && !config->mode.shared_store ? config->group : NULL,
        .segment_size = config->segment_size,
        .journal_retain = config->journal_retain,
        .disk_reserve = config->disk_reserve,
        .is_shared = config->mode.shared_store,
    };
    int rc = store_open(&broker->store, broker->loop, &store_config, &broker->advance, err);
    if (rc == 0)
        load(broker);
    return rc;
}

static void init_host(struct broker *broker)
{
    const struct broker_config *config = broker->config;
    struct host_config host_config = {
        .broker_name = config->name,
        .group = broker_group(config),
        .max_message_size = config->max_message_size,
        .max_connections = config->max_connections,
        .client_timeout_ms = config->client_timeout_ms,
        .admin_password = config->admin_password,
        .websocket_origins = config->websocket_origins,
        .login_timeout_ms = config->login_timeout_ms,
        .max_failed_logins = config->max_failed_logins,
        .output_bytes = config->memory_limit / OUTPUT_SHARE,
        .salvage_bytes = config->memory_limit / SALVAGE_SHARE,
        .may_be_deposed = broker_group(config)[0] != '\0' && !config->mode.shared_store,
        .formats = formats,
        .changed = &broker->advance,
        .is_congested = is_congested,
        .is_full = is_full,
        .is_storing = is_storing,
        .has_batch = has_batch,
        .can_pass_on = can_pass_on,
        .pass_on = pass_on,
        .start_command = start_command,
        .state = state_of,
        .describe = describe_to_client,
        .explain = explain,
        .arg = broker,
    };
    host_init(&broker->host, broker->loop, &host_config);
    struct gateway_config gateway_config = broker_gateway_config(config, &broker->host);
    broker->gateway = gateway_new(broker->loop, &gateway_config);
}

int broker_open(struct broker **result, struct loop *loop, const struct broker_config *config,
                struct error *err)
{
    struct broker *broker = NEW(struct broker);
    broker->loop = loop;
    broker->config = config;
    broker->repair_text = "";
    broker->keepalived.path = config->keepalived_file;
    broker->advance = (struct task){.run = advance, .arg = broker};
    error_format(&broker->own_disk_full,
                 "the disk of broker %s (%.300s) is nearly full; consume messages or free some space",
                 config->name, config->common.data);
    broker->lull = timer_new(loop, advance, broker);
    init_host(broker);
    int rc = open_store(broker, err);
    if (rc == 0)
        rc = protocols_open(broker, err);
    if (rc == 0)
        rc = keepalived_open(&broker->keepalived, err);
    if (rc == 0)
        rc = bridges_open(&broker->host, &config->bridges, &broker->bridges, err);
    if (rc == 0)
        rc = open_replica(broker, err);
    if (rc != 0) {
        broker_close(broker);
        return rc;
    }
    broker->ticker = timer_new(loop, tick, broker);
    timer_start(broker->ticker, TICK_MS);
    *result = broker;
    return 0;
}

void broker_close(struct broker *broker)
{
    host_dismiss(&broker->host, "the broker is stopping", true);
    services_stop(&broker->host);
    if (broker->replica != NULL)
        publish_catalog(broker, NULL);
    replica_close(broker->replica);
    gateway_free(broker->gateway);
    services_close(&broker->host);
    host_release(&broker->host);
    engine_close(broker->engine);
    store_close(broker->store);
    timer_free(broker->ticker);
    timer_free(broker->lull);
    task_cancel(&broker->advance);
    recycler_reset(0);
    free(broker);
}
