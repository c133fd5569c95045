#include "replication/pair.h"

#include "common/memory.h"

static struct pair *pair_of(const struct mode *mode)
{
    return CONTAINER_OF(mode, struct pair, mode);
}

static void advance(struct mode *mode)
{
    const struct pair *pair = pair_of(mode);
    if (pair->receiver != NULL)
        receiver_advance(pair->receiver);
    replication_server_update_view(pair->server);
    if (mode->role->record.history_id == mode->store->identity.history_id)
        store_remember_record(mode->store, &mode->role->record);
}

static void ask_arbiter(struct pair *pair)
{
    const struct mode *mode = &pair->mode;
    struct arbiter_request request = mode->role->request;
    /* A retired group returns as the youngest, or it would take the topics from their new subscribers. */
    if (request.operation == ARBITER_FOUND || mode->role->purpose == PURPOSE_REINSTATE)
        request.wanted.founded_ms = nameserver_client_founding_ms(mode->nameservers);
    pair->unasked_ms = 0;
    pair->arbiter->ask(pair, &request);
}

void pair_on_outcome(void *arg, const struct arbiter_outcome *outcome)
{
    struct pair *pair = arg;
    view_store(&pair->mode.role->view, pair->mode.store);
    role_on_outcome(pair->mode.role, outcome);
    pair->mode.is_report_old = true;
    mode_wake(&pair->mode);
}

static void carry_out(struct mode *mode, enum role_action action)
{
    struct pair *pair = pair_of(mode);
    switch (action) {
    case ROLE_ASK_ARBITER:
        ask_arbiter(pair);
        break;
    case ROLE_CONTACT:
        ASSERT(pair->receiver == NULL);
        receiver_open(&pair->receiver, mode, pair->liveness);
        break;
    case ROLE_HANG_UP:
        receiver_close(pair->receiver);
        break;
    case ROLE_OPEN_EPOCH:
        receiver_close(pair->receiver);
        liveness_hang_up(pair->liveness);
        store_join_history(mode->store, mode->role->record.history_id);
        store_remember_record(mode->store, &mode->role->record);
        break;
    case ROLE_STEP_DOWN:
        replication_server_step_down(pair->server);
        break;
    case ROLE_WAIT:
        break;
    }
}

static void replicate(struct mode *mode)
{
    replication_server_pump(pair_of(mode)->server);
}

static void tick(struct mode *mode, uint64_t elapsed_ms)
{
    struct pair *pair = pair_of(mode);
    uint64_t probe_every_ms = pair->arbiter->probe_every_ms;
    pair->unasked_ms += elapsed_ms;
    mode->role->wants_read |= probe_every_ms != 0 && pair->unasked_ms >= probe_every_ms;
    replication_server_update_view(pair->server);
    /* The peer cannot answer what we have yet to send. */
    if (liveness_is_behind(pair->liveness))
        return;
    if (pair->receiver != NULL)
        receiver_tick(pair->receiver, elapsed_ms);
    replication_server_tick(pair->server, elapsed_ms);
    liveness_note_progress(pair->liveness, elapsed_ms);
}

static struct mode_status status(const struct mode *mode)
{
    const struct pair *pair = pair_of(mode);
    const struct role *role = mode->role;
    return (struct mode_status){
        .state = role->state,
        .epoch = role->epoch,
        .is_in_sync = role_has_synced_slave(role) || role->said_in_sync,
        .is_new_group = mode->store->identity.history_id == 0,
        .reaches_arbiter = pair->arbiter->is_reachable(pair),
        .lag_bytes = mode->sender != NULL ? mode->sender->bytes_sent - mode->sender->bytes_taken : 0,
    };
}

static void describe(const struct mode *mode, struct role_report *report)
{
    if (mode->role->state == ROLE_FOLLOWING && !mode->role->said_in_sync)
        receiver_describe_progress(pair_of(mode)->receiver, report->progress, sizeof report->progress);
}

static void close_pair(struct mode *mode)
{
    struct pair *pair = pair_of(mode);
    liveness_close(pair->liveness);
    replication_server_close(pair->server);
    receiver_close(pair->receiver);
    pair->arbiter->close(pair);
}

static void on_link(void *arg, struct conn *conn, bool is_gateway)
{
    struct pair *pair = arg;
    if (is_gateway)
        pair->mode.applier->adopt_gateway(pair->mode.applier->arg, conn);
    else
        replication_server_adopt(pair->server, conn);
}

int pair_init(struct pair *pair, const struct mode *base, const struct arbiter_ops *arbiter,
              struct error *err)
{
    static const struct mode_ops ops = {advance, carry_out, replicate, tick,
                                        NULL,    status,    describe,  close_pair};
    const struct replica_config *config = base->config;
    mode_init(&pair->mode, base, &ops, arbiter->kind, SECOND_COPY_SLAVE);
    pair->arbiter = arbiter;
    struct liveness_setup setup = {base->store->loop, &config->listen, config->secrets, on_link, pair};
    int rc = liveness_open(&pair->liveness, &setup, err);
    if (rc == 0)
        pair->server = replication_server_open(&pair->mode, pair->liveness);
    return rc;
}

static void ask_nameservers(struct pair *pair, struct arbiter_request *request)
{
    request->nameservers = &pair->mode.store->identity.nameservers;
    nameserver_client_ask(pair->mode.nameservers, request);
}

static bool reaches_nameservers(const struct pair *pair)
{
    return nameserver_client_has_majority(pair->mode.nameservers);
}

static void free_pair(struct pair *pair)
{
    free(pair);
}

int pair_open(struct mode **mode, const struct mode *base, struct error *err)
{
    static const struct arbiter_ops arbiter = {CLUSTER__KEEPER__NAMESERVERS, 0, ask_nameservers,
                                               reaches_nameservers, free_pair};
    struct pair *pair = NEW(struct pair);
    int rc = pair_init(pair, base, &arbiter, err);
    if (rc != 0) {
        free(pair);
        return rc;
    }
    nameserver_client_make_arbiter(base->nameservers, base->store, pair_on_outcome, pair);
    *mode = &pair->mode;
    return 0;
}
