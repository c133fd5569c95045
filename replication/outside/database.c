/* The keeper's connections, and its choice between standby and holder. */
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

bool line_is_ready(const struct line *line)
{
    return line->errand == NULL && line->resting_ms == 0;
}

void line_start(struct line *line, const struct errand *errand)
{
    line->errand = errand;
    worker_submit(line->worker, &line->job);
}

static void run_errand(void *arg)
{
    struct line *line = arg;
    line->rc = line->errand->run(line->database, &line->pq, &line->err);
}

static void note_trouble(struct database *database, const char *text)
{
    if (database->trouble.text[0] != '\0' && database->trouble_ms < TROUBLE_STANDS_MS)
        return;
    error_format(&database->trouble, "%s", text);
    database->trouble_ms = 0;
}

static void finish_errand(void *arg)
{
    struct line *line = arg;
    struct database *database = line->database;
    const struct errand *errand = line->errand;
    line->errand = NULL;
    line->is_answered = false;
    if (database->is_closing)
        return;
    line->is_failing = line->rc != 0 && line->rc != ERR_IN_USE;
    if (line->is_failing) {
        line->resting_ms = RETRY_MS;
        note_trouble(database, line->err.text);
    } else {
        line->unserved_ms = 0;
    }
    errand->done(database, line->rc);
    loop_defer(database->store->loop, database->store->changed);
}

/* A line that fails gets less time than one that may only be slow. */
static bool is_overdue(const struct line *line)
{
    const struct keeper_setup *setup = &line->database->setup;
    return line->unserved_ms >=
           (line->is_failing ? setup->role->config.master_timeout_ms : setup->disk_timeout_ms);
}

static void review_lines(struct database *database)
{
    const struct line *lines = database->lines;
    database->keeper.view.is_away = is_overdue(&lines[LINE_CONTROL]) || is_overdue(&lines[LINE_APPEND]);
    bool is_failing = false;
    for (size_t i = 0; i < LINES; i++)
        is_failing |= lines[i].is_failing;
    if (!is_failing && database->keeper.view.is_away)
        note_trouble(database, "it does not answer");
    else if (!is_failing)
        database->trouble.text[0] = '\0';
}

static void become_standby(struct database *database)
{
    for (size_t i = 0; i < LINES; i++)
        if (database->lines[i].errand != NULL)
            return;
    for (size_t i = 0; i < LINES; i++) {
        struct line *line = &database->lines[i];
        pq_close(&line->pq);
        line->is_failing = false;
        line->resting_ms = line->unserved_ms = 0;
    }
    holder_reset(&database->holder);
}

static void advance(struct keeper *keeper)
{
    struct database *database = database_of(keeper);
    const struct role *role = database->setup.role;
    /* A broker that cannot write plays dead, so that another one goes on without it. */
    database->beat_orders.may_beat =
        !database->holder.is_over && !role->view.disk_stalled && role->state == ROLE_MASTER;
    if (database->holder.is_over && role->state != ROLE_MASTER)
        become_standby(database);
    if (database->holder.tenure.epoch == 0)
        standby_advance(database);
    else if (!database->holder.is_over)
        holder_advance(database);
    review_lines(database);
}

static void tick(struct keeper *keeper, uint64_t elapsed_ms)
{
    struct database *database = database_of(keeper);
    for (size_t i = 0; i < LINES; i++) {
        struct line *line = &database->lines[i];
        line->resting_ms -= MINIMUM(line->resting_ms, elapsed_ms);
        line->unserved_ms += line->errand != NULL || line->is_failing ? elapsed_ms : 0;
        if (atomic_exchange(&line->is_answered, false)) {
            line->is_failing = false;
            line->unserved_ms = 0;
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
    } else if (is_master && !database->holder.is_whole) {
        REPORT_SAY(report, "starting", "copying this broker's data to the database");
    } else if (!is_master) {
        standby_describe(database, report);
    }
}

static int adopt(struct keeper *keeper, struct error *err)
{
    struct database *database = database_of(keeper);
    if (database->holder.tenure.epoch != 0 || database->standby.standing != STANDING_LOST)
        return error_set(err, ERR_INVALID, "only a broker in the state no-record can be adopted");
    database->standby.may_adopt = true;
    return 0;
}

static void close_database(struct keeper *keeper)
{
    struct database *database = database_of(keeper);
    database->is_closing = true;
    for (size_t i = LINES; i-- > 0;) {
        worker_free(database->lines[i].worker);
        pq_close(&database->lines[i].pq);
    }
    standby_reset(&database->standby);
    holder_reset(&database->holder);
    free(database);
}

struct keeper *database_open(const void *config, const struct keeper_setup *setup)
{
    static const struct keeper_ops ops = {advance, tick, describe, adopt, close_database};
    struct database *database = NEW(struct database);
    database->keeper = (struct keeper){.ops = &ops, .kind = CLUSTER__KEEPER__DATABASE};
    database->setup = *setup;
    database->store = setup->store;
    for (size_t i = 0; i < LINES; i++) {
        struct line *line = &database->lines[i];
        line->database = database;
        line->worker = worker_new(setup->store->loop, "database");
        line->job = (struct job){.run = run_errand, .done = finish_errand, .arg = line};
        line->pq = (struct pq){
            .config = config, .patience_ms = setup->disk_timeout_ms, .is_cancelled = &database->is_closing};
    }
    return &database->keeper;
}
