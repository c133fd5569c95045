#include "broker/backup/producer.h"

#include "broker/backup/format.h"
#include "broker/store/snapshot.h"
#include "common/log.h"
#include "common/memory.h"

#include <inttypes.h>

enum {
    TICK_MS = 100
};

struct backup {
    struct loop *loop;
    struct store *store; /* NULL once it needs nothing more from there */
    struct store_backup in_store;
    struct task wake;
    struct timer *ticker;
    uint64_t patience_ms;
    uint64_t idle_ms;
    bool had_room;
    struct snapshot_source *source; /* NULL while it waits for the checkpoint */
    struct backup_label label;      /* without a format until it is encoded */
    uint32_t crc;
    struct buffer pending;
    size_t taken; /* of `pending` */
    int rc;
    struct error err;
};

static void leave_store(struct backup *backup)
{
    if (backup->store == NULL)
        return;
    snapshot_source_close(backup->source);
    store_set_backup(backup->store, NULL);
    timer_stop(backup->ticker);
    backup->source = NULL;
    backup->store = NULL;
}

static void fail(struct backup *backup, const char *reason)
{
    backup->rc = error_set(&backup->err, ERR_IO, "the backup has failed: %s", reason);
    log_warning("%s", backup->err.text);
    leave_store(backup);
    loop_defer(backup->loop, &backup->wake);
}

static void dismiss(void *arg)
{
    fail(arg, "the broker is stopping, or its role has changed");
}

/* A backup that begins on a full disk may finish: it is then wanted most, and is not the cause. */
static void tick(void *arg)
{
    struct backup *backup = arg;
    bool has_room = !backup->store->is_low_on_space;
    backup->idle_ms += TICK_MS;
    timer_start(backup->ticker, TICK_MS);
    if (backup->had_room && !has_room)
        fail(backup, "the broker's disk has become nearly full");
    else if (backup->idle_ms >= backup->patience_ms)
        fail(backup, store_backup_awaits_checkpoint(backup->store)
                         ? "the broker cannot commit, or cannot write a checkpoint"
                         : "its bytes are not being taken");
    backup->had_room = has_room;
}

int backup_open(struct backup **result, struct store *store, const struct backup_setup *setup,
                struct error *err)
{
    if (store->backup != NULL)
        return error_set(err, ERR_BUSY, "another backup is running");
    struct backup *backup = NEW(struct backup);
    *backup = (struct backup){
        .loop = store->loop,
        .store = store,
        /* Before position 1 a checkpoint has no rows, not even its own. */
        .in_store = {MAXIMUM(setup->position, 1), &backup->wake, dismiss, backup},
        .wake = {.run = setup->wake, .arg = setup->arg},
        .ticker = timer_new(store->loop, tick, backup),
        .patience_ms = setup->patience_ms,
        .had_room = !store->is_low_on_space,
    };
    timer_start(backup->ticker, TICK_MS);
    store_set_backup(store, &backup->in_store);
    *result = backup;
    return 0;
}

static void begin(struct backup *backup)
{
    struct store *store = backup->store;
    backup->label =
        (struct backup_label){.time_ms = loop_wall_ms(backup->loop), .estimated_bytes = kv_size(store->kv)};
    TEXT_COPY(backup->label.group, store->identity.group);
    backup->source = snapshot_source_open(store);
}

static void take_chunk(struct backup *backup)
{
    struct blob *chunk;
    struct error err;
    bool last;
    int rc = snapshot_source_next(backup->source, &chunk, &last, &err);
    if (rc != 0 && rc != ERR_BUSY)
        fail(backup, err.text);
    if (rc != 0)
        return;
    /* Only the first chunk fixes which checkpoint is read, and the format may rise until then. */
    if (backup->label.format == 0) {
        backup->label.format = backup->store->identity.format;
        backup_encode_label(&backup->crc, &backup->label, &backup->pending);
    }
    backup_encode_rows(&backup->crc, blob_bytes(chunk), &backup->pending);
    blob_unref(chunk);
    if (last) {
        uint64_t position = snapshot_source_position(backup->source);
        backup_encode_end(&backup->crc, position, &backup->pending);
        log_info("has read a backup at position %" PRIu64, position);
        leave_store(backup);
    }
}

static void refill(struct backup *backup)
{
    backup->pending.size = 0;
    backup->taken = 0;
    if (backup->source != NULL)
        take_chunk(backup);
    else if (!store_backup_awaits_checkpoint(backup->store))
        begin(backup);
}

int backup_read(struct backup *backup, void *out, size_t capacity, size_t *size, struct error *err)
{
    ASSERT(capacity > 0);
    *size = 0;
    if (backup->taken == backup->pending.size && backup->store != NULL)
        refill(backup);
    if (backup->rc != 0)
        return error_set(err, backup->rc, "%s", backup->err.text);
    if (backup->taken == backup->pending.size)
        return backup->store != NULL ? ERR_BUSY : 0;
    *size = MINIMUM(capacity, backup->pending.size - backup->taken);
    memcpy(out, backup->pending.data + backup->taken, *size);
    backup->taken += *size;
    backup->idle_ms = 0;
    return 0;
}

void backup_close(struct backup *backup)
{
    if (backup == NULL)
        return;
    leave_store(backup);
    task_cancel(&backup->wake);
    timer_free(backup->ticker);
    buffer_release(&backup->pending);
    free(backup);
}
