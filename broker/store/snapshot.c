#include "broker/store/snapshot.h"

#include "broker/store/store_internal.h"
#include "common/memory.h"

#define CHUNK_BYTES (1 * MIB)
#define WRITE_BYTES (16 * MIB)

enum {
    UNREADABLE_MS = 60000
};

struct snapshot_source {
    struct store *store;
    struct job job;
    bool busy;
    bool closed;
    uint64_t known_position;
    /* The worker has the rest while `busy`. */
    struct kv_scan *scan;
    struct blob *chunk;
    uint64_t position;
    bool last;
    int rc;
    struct error err;
};

struct snapshot_sink {
    struct store *store;
    uint64_t generation;
    uint64_t salt;
    struct changeset gathered;
    struct snapshot_rows rows;
    bool has_last;
    bool installed;
    struct job job;
    struct job cleanup;
    bool busy;
    /* The worker has the rest while `busy`. */
    struct kv *kv;
    struct changeset writing;
    bool is_final;
    int rc;
    struct error err;
};

/* Small segments mean a small machine or a test; either way, smaller steps suit it. */
static size_t step_size(const struct store *store, size_t usual)
{
    return MINIMUM(usual, store->config.segment_size * usual / (32 * MIB));
}

static void read_chunk(void *arg)
{
    struct snapshot_source *source = arg;
    struct buffer rows = {0};
    if (source->scan == NULL)
        source->scan = kv_scan_open(source->store->kv, &STORE_STATE_KEY, &STORE_END_KEY);
    int rc = 0;
    while (rc == 0 && rows.size < step_size(source->store, CHUNK_BYTES)) {
        struct bytes key;
        struct bytes value;
        rc = kv_scan_next(source->scan, &key, &value, &source->err);
        if (rc != 0)
            break;
        if (bytes_compare(key, key_bytes(&STORE_STATE_KEY)) == 0)
            rc = checkpoint_decode_state(value, &source->position, NULL, &source->err);
        uint8_t *out = buffer_extend(&rows, 1 + 4 + key.size + value.size);
        out = put_u32(put_u8(out, (uint8_t)key.size), (uint32_t)value.size);
        put_bytes(put_bytes(out, key.data, key.size), value.data, value.size);
    }
    source->last = rc == ERR_NOT_FOUND;
    source->rc = source->last ? 0 : rc;
    source->chunk = blob_copy(buffer_bytes(&rows));
    buffer_release(&rows);
}

static void source_free(struct snapshot_source *source)
{
    source->store->open_snapshots--;
    kv_scan_close(source->scan);
    blob_unref(source->chunk);
    free(source);
}

static void finish_chunk(void *arg)
{
    struct snapshot_source *source = arg;
    source->busy = false;
    if (source->closed) {
        source_free(source);
        return;
    }
    if (source->rc == ERR_DAMAGED) {
        scrub_note_damage(source->store, &source->err);
        source->store->unreadable_until_ms = loop_now_ms(source->store->loop) + UNREADABLE_MS;
    }
    source->known_position = source->position;
    store_announce_change(source->store);
}

static void start_chunk(struct snapshot_source *source)
{
    source->busy = true;
    worker_submit(source->store->reader, &source->job);
}

struct snapshot_source *snapshot_source_open(struct store *store)
{
    struct snapshot_source *source = NEW(struct snapshot_source);
    source->store = store;
    store->open_snapshots++;
    source->job = (struct job){.run = read_chunk, .done = finish_chunk, .arg = source};
    start_chunk(source);
    return source;
}

int snapshot_source_next(struct snapshot_source *source, struct blob **chunk, bool *last, struct error *err)
{
    if (source->busy)
        return ERR_BUSY;
    if (source->rc != 0)
        return error_set(err, source->rc, "%s", source->err.text);
    *chunk = source->chunk;
    *last = source->last;
    source->chunk = NULL;
    if (!source->last)
        start_chunk(source);
    return 0;
}

bool snapshot_is_unreadable(const struct store *store)
{
    return loop_now_ms(store->loop) < store->unreadable_until_ms;
}

uint64_t snapshot_source_position(const struct snapshot_source *source)
{
    return source->known_position;
}

void snapshot_source_close(struct snapshot_source *source)
{
    if (source != NULL && source->busy)
        source->closed = true;
    else if (source != NULL)
        source_free(source);
}

static void write_rows(void *arg)
{
    struct snapshot_sink *sink = arg;
    char path[DISK_PATH_MAX];
    int rc = 0;
    if (sink->kv == NULL)
        rc = generation_begin(&sink->kv, sink->store->config.folder, sink->generation,
                              compaction_step_bytes(sink->store), &sink->err);
    if (rc == 0)
        rc = kv_write(sink->kv, &sink->writing, &sink->err);
    if (rc == 0 && sink->is_final) {
        kv_close(sink->kv);
        sink->kv = NULL;
        store_path(path, sink->store, sink->generation, JOURNAL_FOLDER);
        rc = journal_create(path, sink->rows.position + 1, sink->salt, &sink->err);
    }
    sink->rc = rc;
}

static bool has_enough(const struct snapshot_sink *sink)
{
    return sink->gathered.bytes >= step_size(sink->store, WRITE_BYTES);
}

static void start_write(struct snapshot_sink *sink)
{
    if (sink->busy || sink->rc != 0 || sink->is_final || !(sink->has_last || has_enough(sink)))
        return;
    sink->writing = sink->gathered;
    sink->gathered = (struct changeset){0};
    sink->is_final = sink->has_last;
    sink->busy = true;
    worker_submit(sink->store->checkpointer, &sink->job);
}

static void finish_write(void *arg)
{
    struct snapshot_sink *sink = arg;
    sink->busy = false;
    changeset_release(&sink->writing);
    if (sink->cleanup.run != NULL)
        return;
    start_write(sink);
    loop_defer(sink->store->loop, sink->store->changed);
}

struct snapshot_sink *snapshot_sink_open(struct store *store)
{
    struct snapshot_sink *sink = NEW(struct snapshot_sink);
    sink->store = store;
    sink->generation = store->identity.generation + 1;
    sink->salt = loop_random(store->loop);
    sink->job = (struct job){.run = write_rows, .done = finish_write, .arg = sink};
    return sink;
}

int snapshot_take_row(struct snapshot_rows *rows, struct cursor *chunk, struct bytes *value,
                      struct error *err)
{
    struct key key = {.size = cursor_u8(chunk)};
    value->size = cursor_u32(chunk);
    const uint8_t *key_data = cursor_take(chunk, key.size);
    value->data = cursor_take(chunk, value->size);
    if (chunk->overrun || key.size > KEY_SIZE_MAX ||
        bytes_compare((struct bytes){key_data, key.size}, key_bytes(&rows->key)) <= 0)
        return error_set(err, ERR_INVALID, "a snapshot's rows are malformed or out of order");
    put_bytes(key.data, key_data, key.size);
    if (rows->key.size == 0 && (bytes_compare(key_bytes(&key), key_bytes(&STORE_STATE_KEY)) != 0 ||
                                checkpoint_decode_state(*value, &rows->position, NULL, err) != 0))
        return error_set(err, ERR_INVALID, "a snapshot does not begin with its position");
    rows->key = key;
    return 0;
}

bool snapshot_sink_has_room(const struct snapshot_sink *sink)
{
    return !sink->has_last && !has_enough(sink);
}

int snapshot_sink_add(struct snapshot_sink *sink, struct bytes chunk, bool last, struct error *err)
{
    if (!snapshot_sink_has_room(sink))
        return ERR_BUSY;
    for (struct cursor cursor = cursor_over(chunk.data, chunk.size); cursor.left > 0;) {
        struct bytes value;
        int rc = snapshot_take_row(&sink->rows, &cursor, &value, err);
        if (rc != 0)
            return rc;
        changeset_add(&sink->gathered, sink->rows.key, blob_copy(value));
    }
    sink->has_last = last;
    start_write(sink);
    return 0;
}

int snapshot_sink_status(const struct snapshot_sink *sink, struct error *err)
{
    if (!sink->busy && sink->rc != 0)
        return error_set(err, sink->rc, "%s", sink->err.text);
    return !sink->busy && sink->is_final ? 0 : ERR_BUSY;
}

int snapshot_sink_install(struct snapshot_sink *sink, struct error *err)
{
    int rc = store_switch_generation(sink->store, sink->generation, err);
    sink->installed = rc == 0;
    return rc;
}

static void clean_up(void *arg)
{
    struct snapshot_sink *sink = arg;
    char path[DISK_PATH_MAX];
    kv_close(sink->kv);
    if (!sink->installed)
        disk_remove(store_path(path, sink->store, sink->generation, NULL), &sink->err);
}

void snapshot_sink_close(struct snapshot_sink *sink)
{
    if (sink == NULL)
        return;
    changeset_release(&sink->gathered);
    /* It runs behind any write in flight, and before any later sink begins. */
    sink->cleanup = (struct job){.run = clean_up, .done = free, .arg = sink};
    worker_submit(sink->store->checkpointer, &sink->cleanup);
}
