/* The mode of a data folder that several brokers share: who holds its lock is the master. A lock can be
 * lost without notice, so nothing commits until the folder has been seen, after the sync, to be still this
 * broker's. */
#include "common/memory.h"
#include "replication/mode.h"

struct shared {
    struct mode mode;
    struct job job;
    bool is_checking;
    bool is_due;
    uint64_t synced; /* when the check began */
};

static struct shared *shared_of(const struct mode *mode)
{
    return CONTAINER_OF(mode, struct shared, mode);
}

static void run_check(void *arg)
{
    const struct shared *shared = arg;
    struct error err;
    /* At once: the next job on this thread would write to the journal of another broker. */
    if (lock_owner_check(&shared->mode.store->lock_owner, shared->mode.store->config.folder, &err) != 0)
        loop_abort(shared->mode.store->loop, &err, true);
}

static void finish_check(void *arg)
{
    struct shared *shared = arg;
    shared->is_checking = false;
    shared->mode.role->view.lock.stored = shared->synced;
    mode_wake(&shared->mode);
}

static void advance(struct mode *mode)
{
    struct shared *shared = shared_of(mode);
    uint64_t synced = journal_synced(shared->mode.store->journal);
    if (shared->is_checking || (synced == mode->role->view.lock.stored && !shared->is_due))
        return;
    shared->is_checking = true;
    shared->is_due = false;
    shared->synced = synced;
    worker_submit(shared->mode.store->writer, &shared->job);
}

static void tick(struct mode *mode, uint64_t elapsed_ms)
{
    (void)elapsed_ms;
    shared_of(mode)->is_due = true;
}

static struct mode_status status(const struct mode *mode)
{
    return (struct mode_status){mode->role->state, mode->role->epoch,
                                .is_in_sync = role_may_serve(mode->role),
                                .is_new_group = journal_last(mode->store->journal) == 0};
}

static void describe(const struct mode *mode, struct role_report *report)
{
    if (role_may_serve(mode->role))
        REPORT_SAY(report, "serving", "it holds the lock of the shared store");
}

static void close_shared(struct mode *mode)
{
    struct shared *shared = shared_of(mode);
    worker_drain(shared->mode.store->writer);
    free(shared);
}

int shared_open(struct mode **mode, const struct mode *base, struct error *err)
{
    static const struct mode_ops ops = {advance, NULL, advance, tick, NULL, status, describe, close_shared};
    struct shared *shared = NEW(struct shared);
    const struct store *store = base->store;
    (void)err;
    mode_init(&shared->mode, base, &ops, CLUSTER__KEEPER__SHARED_STORE, SECOND_COPY_STORAGE);
    mode_take_lock(&shared->mode, store->identity.store_id, base->role->view.last_epoch + 1,
                   store->lock_owner.founded_ms);
    shared->job = (struct job){.run = run_check, .done = finish_check, .arg = shared};
    *mode = &shared->mode;
    return 0;
}
