/* Writing checkpoints. */
#include "broker/store/store_internal.h"
#include "common/log.h"
#include "common/memory.h"
#include "proto/frame.h"
#include "proto/journal.pb-c.h"
#include "proto/pack.h"

enum {
    FIELDS_PER_EPOCH = 3,
};

static struct blob *encode_state(uint64_t position, const struct epochs *epochs)
{
    Record__CheckpointState state = RECORD__CHECKPOINT_STATE__INIT;
    state.position = position;
    state.epochs = memory_allocate(epochs->count * FIELDS_PER_EPOCH * sizeof *state.epochs);
    for (size_t i = 0; i < epochs->count && epochs->items[i].first_position <= position; i++) {
        state.epochs[state.n_epochs++] = epochs->items[i].number;
        state.epochs[state.n_epochs++] = epochs->items[i].nonce;
        state.epochs[state.n_epochs++] = epochs->items[i].first_position;
    }
    struct blob *row = pack_to_blob(&state);
    free(state.epochs);
    return row;
}

int checkpoint_decode_state(struct bytes row, uint64_t *position, struct epochs *epochs, struct error *err)
{
    struct arena arena = {0};
    const Record__CheckpointState *state = arena_unpack(&arena, &record__checkpoint_state__descriptor, row);
    bool whole = state != NULL && state->n_epochs % FIELDS_PER_EPOCH == 0;
    for (size_t i = 0; whole && epochs != NULL && i < state->n_epochs; i += FIELDS_PER_EPOCH)
        whole =
            epochs_note(epochs, (struct epoch){state->epochs[i], state->epochs[i + 1], state->epochs[i + 2]});
    *position = whole ? state->position : 0;
    arena_reset(&arena);
    return whole ? 0 : error_set(err, ERR_DAMAGED, "the checkpoint's position is malformed");
}

int checkpoint_read_state(struct kv *kv, uint64_t *position, struct epochs *epochs, struct error *err)
{
    struct blob *state = NULL;
    int rc = kv_get(kv, &STORE_STATE_KEY, &state, err);
    if (rc == 0)
        rc = checkpoint_decode_state(blob_bytes(state), position, epochs, err);
    blob_unref(state);
    return rc == ERR_NOT_FOUND ? 0 : rc;
}

static void run_write(void *arg)
{
    struct store *store = arg;
    struct checkpoint_write *write = &store->checkpoint_write;
    changeset_sort(&write->set);
    write->rc = kv_write(store->kv, &write->set, &write->err);
    if (write->rc == ERR_NO_SPACE)
        space_drop_ballast(store->config.folder);
}

static void finish_write(void *arg)
{
    struct store *store = arg;
    struct checkpoint_write *write = &store->checkpoint_write;
    if (write->rc == ERR_NO_SPACE) {
        if (write->full_since_ms == 0) {
            log_error("the checkpoint is waiting for disk space: %s", write->err.text);
            write->full_since_ms = loop_now_ms(store->loop);
        }
        write->waits_for_space = true;
        return;
    }
    if (write->rc != 0)
        store_fail(store, write->rc, &write->err);
    compaction_note_write(store, &write->set);
    changeset_release(&write->set);
    write->full_since_ms = 0;
    store->checkpoint = write->position;
    store->is_writing_checkpoint = false;
    store_announce_change(store);
    store_trim_journal(store);
}

void store_write_checkpoint(struct store *store, uint64_t position, struct changeset *set)
{
    struct checkpoint_write *write = &store->checkpoint_write;
    ASSERT(!store->is_writing_checkpoint && position >= store->checkpoint);
    ASSERT(position <= journal_commit(store->journal) && position <= journal_synced(store->journal));
    write->job = (struct job){.run = run_write, .done = finish_write, .arg = store};
    write->set = *set;
    *set = (struct changeset){0};
    write->position = position;
    changeset_add(&write->set, STORE_STATE_KEY, encode_state(position, journal_epochs(store->journal)));
    store->is_writing_checkpoint = true;
    worker_submit(store->checkpointer, &write->job);
}

void checkpoint_tick(struct store *store)
{
    struct checkpoint_write *write = &store->checkpoint_write;
    if (!write->waits_for_space)
        return;
    write->waits_for_space = false;
    worker_submit(store->checkpointer, &write->job);
}

void store_settle_checkpoint(struct store *store)
{
    struct checkpoint_write *write = &store->checkpoint_write;
    worker_drain(store->checkpointer);
    changeset_release(&write->set);
    write->waits_for_space = false;
    write->full_since_ms = 0;
    store->is_writing_checkpoint = false;
}

uint64_t checkpoint_stalled_ms(const struct store *store)
{
    uint64_t full_since_ms = store->checkpoint_write.full_since_ms;
    return full_since_ms != 0 ? loop_now_ms(store->loop) - full_since_ms
                              : worker_busy_ms(store->checkpointer);
}
