/* Steps the role, and has the mode carry out what it asks for. */
#include "common/log.h"
#include "common/memory.h"
#include "replication/replica_internal.h"
#include "replication/sender.h"

#include <inttypes.h>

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
        replica_rise_if_founding(replica);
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
    replica_advance_upgrade(replica);
}

void replica_tick(struct replica *replica, uint64_t elapsed_ms)
{
    role_tick(&replica->role, elapsed_ms);
    /* Seen at two ticks running, since a pause of the whole process also makes a write look slow. */
    bool looks_stalled = store_stalled_ms(replica->store) >= replica->config.disk_timeout_ms;
    replica->role.view.disk_stalled = looks_stalled && replica->looked_stalled;
    replica->looked_stalled = looks_stalled;
    update_view(replica);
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
                                          replica_fill_registration, on_version_hint, replica});
    struct mode base = {&replica->config, store, applier, &replica->role,
                        .nameservers = replica->nameservers};
    int rc = config->open_mode(&replica->mode, &base, err);
    if (rc != 0) {
        replica_close(replica);
        return rc;
    }
    replica_describe_role(replica);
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
    return replica->mode->ops->order(replica->mode, order, err);
}

int replica_check_hand_over(const struct replica *replica, struct error *err)
{
    return role_check_hand_over(&replica->role, replica_status(replica).reaches_arbiter, err);
}

struct role *replica_role(struct replica *replica)
{
    return &replica->role;
}

struct catalog_feed *replica_catalog_feed(struct replica *replica)
{
    return nameserver_client_catalog_feed(replica->nameservers);
}

bool replica_holds_producers(const struct replica *replica)
{
    const struct sender *sender = replica->mode->sender;
    return sender != NULL && !role_waits_for_follower(&replica->role) && sender_holds_producers(sender);
}

bool replica_slave_is_behind(const struct replica *replica)
{
    const struct sender *sender = replica->mode->sender;
    return sender != NULL && role_waits_for_follower(&replica->role) && sender->is_behind;
}

bool replica_slave_is_low_on_space(const struct replica *replica)
{
    const struct sender *sender = replica->mode->sender;
    return sender != NULL && role_waits_for_follower(&replica->role) && sender->disk_low;
}
