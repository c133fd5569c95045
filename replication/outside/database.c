/* The keeper's connections, and its choice between standby and master. */
#include "replication/outside/database_internal.h"

#include "common/memory.h"

enum {
    RETRY_MS = 100,
    TROUBLE_STANDS_MS = 10000, /* before another wording of it is reported */
};

static struct database *database_of(const struct keeper *keeper)
{
    return CONTAINER_OF(keeper, struct database, keeper);
}

bool session_is_ready(const struct session *session)
{
    return session->operation == NULL && session->resting_ms == 0;
}

void session_start(struct session *session, const struct operation *operation)
{
    session->operation = operation;
    worker_submit(session->worker, &session->job);
}

static void run_operation(void *arg)
{
    struct session *session = arg;
    session->rc = session->operation->run(session->database, &session->pq, &session->err);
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
    struct session *session = arg;
    struct database *database = session->database;
    const struct operation *operation = session->operation;
    session->operation = NULL;
    session->is_answered = false;
    if (database->is_closing)
        return;
    session->is_failing = session->rc != 0 && session->rc != ERR_IN_USE;
    if (session->is_failing) {
        session->resting_ms = RETRY_MS;
        note_trouble(database, session->err.text);
    } else {
        session->unserved_ms = 0;
    }
    operation->done(database, session->rc);
    loop_defer(database->store->loop, database->store->changed);
}

/* A session that fails gets less time than one that may only be slow. */
static bool is_overdue(const struct session *session)
{
    const struct keeper_setup *setup = &session->database->setup;
    return session->unserved_ms >=
           (session->is_failing ? setup->role->config.master_timeout_ms : setup->disk_timeout_ms);
}

static void review_sessions(struct database *database)
{
    const struct session *sessions = database->sessions;
    database->keeper.view.is_away =
        is_overdue(&sessions[SESSION_CONTROL]) || is_overdue(&sessions[SESSION_APPEND]);
    bool is_failing = false;
    for (size_t i = 0; i < SESSIONS; i++)
        is_failing |= sessions[i].is_failing;
    if (!is_failing && database->keeper.view.is_away)
        note_trouble(database, "it does not answer");
    else if (!is_failing)
        database->trouble.text[0] = '\0';
}

static void become_standby(struct database *database)
{
    for (size_t i = 0; i < SESSIONS; i++)
        if (database->sessions[i].operation != NULL)
            return;
    for (size_t i = 0; i < SESSIONS; i++) {
        struct session *session = &database->sessions[i];
        pq_close(&session->pq);
        session->is_failing = false;
        session->resting_ms = session->unserved_ms = 0;
    }
    master_reset(&database->master);
}

static void advance(struct keeper *keeper)
{
    struct database *database = database_of(keeper);
    const struct role *role = database->setup.role;
    /* A broker that cannot write plays dead, so that another one goes on without it. */
    database->beat_orders.may_beat =
        !database->master.is_over && !role->view.disk_stalled && role->state == ROLE_MASTER;
    if (database->master.is_over && role->state != ROLE_MASTER)
        become_standby(database);
    if (database->master.term.epoch == 0)
        standby_advance(database);
    else if (!database->master.is_over)
        master_advance(database);
    review_sessions(database);
}

static void tick(struct keeper *keeper, uint64_t elapsed_ms)
{
    struct database *database = database_of(keeper);
    for (size_t i = 0; i < SESSIONS; i++) {
        struct session *session = &database->sessions[i];
        session->resting_ms -= MINIMUM(session->resting_ms, elapsed_ms);
        session->unserved_ms += session->operation != NULL || session->is_failing ? elapsed_ms : 0;
        if (atomic_exchange(&session->is_answered, false)) {
            session->is_failing = false;
            session->unserved_ms = 0;
        }
    }
    database->beat_orders.ticks++;
    database->trouble_ms += elapsed_ms;
    database->standby.watched_ms += elapsed_ms;
    database->standby.unchanged_ms += elapsed_ms;
}

static void describe(const struct keeper *keeper, struct role_report *report)
{
    const struct database *database = database_of(keeper);
    const struct role *role = database->setup.role;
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

static int adopt(struct keeper *keeper, struct error *err)
{
    struct database *database = database_of(keeper);
    if (database->master.term.epoch != 0 || database->standby.state != STANDBY_LOST)
        return error_set(err, ERR_INVALID, "only a broker in the state no-record can be adopted");
    database->standby.may_adopt = true;
    return 0;
}

static void close_database(struct keeper *keeper)
{
    struct database *database = database_of(keeper);
    database->is_closing = true;
    for (size_t i = SESSIONS; i-- > 0;) {
        worker_free(database->sessions[i].worker);
        pq_close(&database->sessions[i].pq);
    }
    standby_reset(&database->standby);
    master_reset(&database->master);
    free(database);
}

struct keeper *database_open(const void *config, const struct keeper_setup *setup)
{
    static const struct keeper_ops ops = {advance, tick, describe, adopt, close_database};
    struct database *database = NEW(struct database);
    database->keeper = (struct keeper){.ops = &ops, .kind = CLUSTER__KEEPER__DATABASE};
    database->setup = *setup;
    database->store = setup->store;
    for (size_t i = 0; i < SESSIONS; i++) {
        struct session *session = &database->sessions[i];
        session->database = database;
        session->worker = worker_new(setup->store->loop, "database");
        session->job = (struct job){.run = run_operation, .done = finish_operation, .arg = session};
        session->pq = (struct pq){
            .config = config, .patience_ms = setup->disk_timeout_ms, .is_cancelled = &database->is_closing};
    }
    return &database->keeper;
}
