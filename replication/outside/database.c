/* The mode's connections, and its choice between standby and master. */
#include "replication/outside/database_internal.h"

#include "common/memory.h"

enum {
    RETRY_MS = 100,
    TROUBLE_STANDS_MS = 10000, /* before another wording of it is reported */
};

static struct database *database_of(const struct mode *mode)
{
    return CONTAINER_OF(mode, struct database, mode);
}

bool connection_is_ready(const struct db_connection *connection)
{
    return connection->operation == NULL && connection->resting_ms == 0;
}

void connection_start(struct db_connection *connection, const struct operation *operation)
{
    connection->operation = operation;
    worker_submit(connection->worker, &connection->job);
}

static void run_operation(void *arg)
{
    struct db_connection *connection = arg;
    connection->rc = connection->operation->run(connection->database, &connection->pq, &connection->err);
}

static void note_trouble(struct database *database, const char *text)
{
    if (database->trouble.text[0] != '\0' && database->trouble_ms < TROUBLE_STANDS_MS)
        return;
    error_format(&database->trouble, "%s", text);
    database->trouble_ms = 0;
}

static void finish_operation(void *arg)
{
    struct db_connection *connection = arg;
    struct database *database = connection->database;
    const struct operation *operation = connection->operation;
    connection->operation = NULL;
    connection->is_answered = false;
    if (database->is_closing)
        return;
    connection->is_failing = connection->rc != 0 && connection->rc != ERR_IN_USE;
    if (connection->is_failing) {
        connection->resting_ms = RETRY_MS;
        note_trouble(database, connection->err.text);
    } else {
        connection->unserved_ms = 0;
    }
    operation->done(database, connection->rc);
    mode_wake(&database->mode);
}

/* A connection that fails gets less time than one that may only be slow. */
static bool is_overdue(const struct db_connection *connection)
{
    const struct replica_config *config = connection->database->mode.config;
    return connection->unserved_ms >=
           (connection->is_failing ? config->master_timeout_ms : config->disk_timeout_ms);
}

static void review_connections(struct database *database)
{
    const struct db_connection *connections = database->connections;
    database->mode.role->view.lock.is_away =
        is_overdue(&connections[CONNECTION_CONTROL]) || is_overdue(&connections[CONNECTION_APPEND]);
    bool is_failing = false;
    for (size_t i = 0; i < CONNECTIONS; i++)
        is_failing |= connections[i].is_failing;
    if (!is_failing && database->mode.role->view.lock.is_away)
        note_trouble(database, "it does not answer");
    else if (!is_failing)
        database->trouble.text[0] = '\0';
}

static void become_standby(struct database *database)
{
    for (size_t i = 0; i < CONNECTIONS; i++)
        if (database->connections[i].operation != NULL)
            return;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct db_connection *connection = &database->connections[i];
        pq_close(&connection->pq);
        connection->is_failing = false;
        connection->resting_ms = connection->unserved_ms = 0;
    }
    master_reset(&database->master);
}

static void advance(struct mode *mode)
{
    struct database *database = database_of(mode);
    const struct role *role = mode->role;
    /* A broker that cannot write plays dead, so that another one goes on without it. */
    database->beat_orders.may_beat =
        !database->master.is_over && !role->view.disk_stalled && role->state == ROLE_MASTER;
    if (database->master.is_over && role->state != ROLE_MASTER)
        become_standby(database);
    if (database->master.term.epoch == 0)
        standby_advance(database);
    else if (!database->master.is_over)
        master_advance(database);
    review_connections(database);
}

static void carry_out(struct mode *mode, enum role_action action)
{
    if (action == ROLE_OPEN_EPOCH)
        store_join_history(mode->store, mode->role->record.history_id);
}

static void tick(struct mode *mode, uint64_t elapsed_ms)
{
    struct database *database = database_of(mode);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct db_connection *connection = &database->connections[i];
        connection->resting_ms -= MINIMUM(connection->resting_ms, elapsed_ms);
        connection->unserved_ms += connection->operation != NULL || connection->is_failing ? elapsed_ms : 0;
        if (atomic_exchange(&connection->is_answered, false)) {
            connection->is_failing = false;
            connection->unserved_ms = 0;
        }
    }
    database->beat_orders.ticks++;
    database->trouble_ms += elapsed_ms;
    database->standby.watched_ms += elapsed_ms;
    database->standby.unchanged_ms += elapsed_ms;
}

static struct mode_status status(const struct mode *mode)
{
    const struct database *database = database_of(mode);
    const struct role *role = mode->role;
    bool follows = standby_follows(database);
    return (struct mode_status){
        .state = follows ? ROLE_FOLLOWING : role->state,
        .epoch = follows ? database->standby.row.term.epoch : role->epoch,
        .is_in_sync = database->standby.is_level || role_may_serve(role),
        .is_new_group = mode->store->identity.history_id == 0,
        .lag_bytes = database->master.is_over ? 0 : database->master.range.batches.size,
    };
}

static void describe(const struct mode *mode, struct role_report *report)
{
    const struct database *database = database_of(mode);
    const struct role *role = mode->role;
    bool is_master = role->state == ROLE_MASTER;
    if (database->trouble.text[0] != '\0') {
        const char *state = role_may_serve(role) ? "degraded" : is_master ? "blocked" : "waiting";
        REPORT_SAY(report, state, "the database cannot be used: %s", database->trouble.text);
        report->remedy = "check the database, and --database; the broker goes on by itself";
    } else if (role_may_serve(role)) {
        REPORT_SAY(report, "serving", "the database has the second copy");
    } else if (is_master && !database->master.is_whole) {
        REPORT_SAY(report, "starting", "copying this broker's data to the database");
    } else if (!is_master) {
        standby_describe(database, report);
    }
}

/* An adoption gives the database this broker's data. */
static int take_order(struct mode *mode, enum role_order order, struct error *err)
{
    struct database *database = database_of(mode);
    if (order != ORDER_ADOPT && order != ORDER_FORCE_ADOPT)
        return role_order(mode->role, order, err);
    if (database->master.term.epoch != 0 || database->standby.state != STANDBY_LOST)
        return error_set(err, ERR_INVALID, "only a broker in the state no-record can be adopted");
    database->standby.may_adopt = true;
    role_await_adoption(mode->role);
    return 0;
}

static void close_database(struct mode *mode)
{
    struct database *database = database_of(mode);
    database->is_closing = true;
    for (size_t i = CONNECTIONS; i-- > 0;) {
        worker_free(database->connections[i].worker);
        pq_close(&database->connections[i].pq);
    }
    standby_reset(&database->standby);
    master_reset(&database->master);
    free(database);
}

int database_open(struct mode **mode, const struct mode *base, struct error *err)
{
    static const struct mode_ops ops = {advance,    carry_out, advance,  tick,
                                        take_order, status,    describe, close_database};
    struct database *database = NEW(struct database);
    (void)err;
    mode_init(&database->mode, base, &ops, CLUSTER__KEEPER__DATABASE, SECOND_COPY_STORAGE);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct db_connection *connection = &database->connections[i];
        connection->database = database;
        connection->worker = worker_new(base->store->loop, "database");
        connection->job = (struct job){.run = run_operation, .done = finish_operation, .arg = connection};
        connection->pq = (struct pq){.config = base->config->mode_config,
                                     .patience_ms = base->config->disk_timeout_ms,
                                     .is_cancelled = &database->is_closing};
    }
    *mode = &database->mode;
    return 0;
}
