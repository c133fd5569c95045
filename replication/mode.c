#include "replication/mode.h"

void mode_init(struct mode *mode, const struct mode *base, const struct mode_ops *ops,
               Cluster__Keeper arbiter, enum second_copy second_copy)
{
    const struct replica_config *config = base->config;
    const struct identity *identity = &base->store->identity;
    struct role_config role_config = {
        .self = {.store_id = identity->store_id, .address = config->advertised},
        .arbiter = arbiter,
        .second_copy = second_copy,
        .min_copies = config->min_copies,
        .slave_timeout_ms = config->slave_timeout_ms,
        .master_timeout_ms = config->master_timeout_ms,
        .stuck_timeout_ms = config->disk_timeout_ms,
    };
    TEXT_COPY(role_config.self.name, config->name);
    *mode = *base;
    mode->ops = ops;
    /* A record from the folder's time in a pair means nothing to a lock. */
    const struct group_record *record =
        second_copy == SECOND_COPY_SLAVE ? &identity->record : &(struct group_record){0};
    role_init(mode->role, &role_config, record, loop_random(mode->store->loop));
    view_store(&mode->role->view, mode->store);
}

void mode_take_lock(struct mode *mode, uint64_t history_id, uint64_t epoch, uint64_t founded_ms)
{
    struct role *role = mode->role;
    role->view.lock = (struct lock_view){.record = {.version = epoch,
                                                    .history_id = history_id,
                                                    .epoch = epoch,
                                                    .master = role->config.self,
                                                    .founded_ms = founded_ms,
                                                    .arbiter = role->config.arbiter}};
}

void view_store(struct role_view *view, const struct store *store)
{
    view->history_id = store->identity.history_id;
    view->saved_record_version = store->saved_record_version;
    view->format = store->identity.format;
    view->last_epoch = epochs_newest(journal_epochs(store->journal)).number;
    view->last_position = journal_last(store->journal);
    view->synced = journal_synced(store->journal);
    view->commit = journal_commit(store->journal);
}

void mode_wake(const struct mode *mode)
{
    loop_defer(mode->store->loop, mode->store->changed);
}
