#include "tests/unit/pair.h"

#include <stdio.h>
#include <stdlib.h>

struct pair pair;

static void require(int rc, const struct error *err)
{
    if (rc != 0)
        fprintf(stderr, "%s\n", err->text);
    ASSERT(rc == 0);
}

static void wake(void *arg)
{
    (void)arg;
    pair.is_awake = true;
}

static uint64_t wall_ms(void *arg)
{
    (void)arg;
    return pair.now_ms;
}

static void policy_for(void *arg, struct destination destination, struct policy *policy)
{
    (void)arg;
    (void)destination;
    *policy = pair.policy;
}

static struct value lookup(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo)
{
    (void)envelope;
    (void)arena;
    (void)memo;
    return strcmp(name, "letter") == 0 ? (struct value){VALUE_TEXT, .bytes = {payload.data, 1}}
                                       : (struct value){0};
}

static void visit(const struct envelope *envelope, struct bytes payload, struct arena *arena,
                  property_fn *take, void *arg)
{
    take(arg, bytes_of_text("letter"), lookup(envelope, payload, "letter", arena, NULL));
}

static void serve(void)
{
    static const struct format format = {.lookup = lookup, .visit = visit};
    static const struct format *const formats[FORMATS] = {&format};
    core_start_serving(pair.master.core, pair.batches.count,
                       &(struct core_env){wake, wall_ms, NULL, {policy_for, NULL}, formats});
}

void pair_open(size_t cache_bytes)
{
    pair = (struct pair){.cache_bytes = cache_bytes, .now_ms = 1000000, .policy = policy_defaults()};
    pair.master.core = core_new(cache_bytes);
    pair.slave.core = core_new(cache_bytes);
    serve();
}

static void stop(struct node *node)
{
    core_free(node->core);
    changeset_release(&node->sealed);
    node->is_sealed = false;
    node->page = NULL;
}

void pair_close(void)
{
    stop(&pair.master);
    stop(&pair.slave);
    changeset_release(&pair.master.rows);
    changeset_release(&pair.slave.rows);
    changeset_release(&pair.batches);
}

static void replay(struct core *core, size_t index)
{
    const struct blob *batch = pair.batches.changes[index].value;
    struct error err;
    if (batch == NULL)
        core_begin_epoch(core, index + 1, index);
    else
        require(core_replay(core, blob_bytes(batch), &err), &err);
}

static void add_batch(struct blob *batch)
{
    changeset_add(&pair.batches, (struct key){0}, batch);
    replay(pair.slave.core, pair.batches.count - 1);
}

struct blob *pair_take_records(void)
{
    struct blob *batch = core_take_records(pair.master.core);
    struct blob *records =
        blob_copy((struct bytes){batch->data + RECORDS_HEADROOM, batch->size - RECORDS_HEADROOM});
    blob_unref(batch);
    return records;
}

void pair_dispatch(void)
{
    struct core *core = pair.master.core;
    pair.is_awake = false;
    uint64_t before = core_work(core);
    if (core_dispatch(core, false))
        pair.is_awake = true;
    pair.longest_dispatch = MAXIMUM(pair.longest_dispatch, core_work(core) - before);
    if (!core_has_records(core))
        return;
    add_batch(pair_take_records());
    pair.is_awake = true; /* as a commit would make it */
    struct core_totals copy = core_totals(pair.slave.core);
    ASSERT(core_totals(core).messages == copy.messages && core_totals(core).bytes == copy.bytes);
    ASSERT(core_totals(core).stream_bytes == copy.stream_bytes);
}

static void write_checkpoint(struct node *node)
{
    struct changeset all = node->rows;
    for (size_t i = 0; i < node->sealed.count; i++) {
        const struct change *change = &node->sealed.changes[i];
        changeset_add(&all, change->key, change->value != NULL ? blob_ref(change->value) : NULL);
    }
    changeset_sort(&all);
    node->rows = (struct changeset){0};
    for (size_t i = 0; i < all.count; i++)
        if (all.changes[i].value != NULL && !changeset_is_replaced(&all, i))
            changeset_add(&node->rows, all.changes[i].key, blob_ref(all.changes[i].value));
    changeset_release(&all);
    changeset_release(&node->sealed);
    node->checkpoint = node->sealed_at;
    node->is_sealed = false;
    core_checkpoint_written(node->core);
}

bool node_step_checkpoint(struct node *node, bool may_begin)
{
    if (node->is_sealed && core_checkpoint_is_complete(node->core)) {
        write_checkpoint(node);
    } else if (may_begin && !node->is_sealed && core_may_seal(node->core)) {
        core_seal_checkpoint(node->core, &node->sealed);
        node->sealed_at = pair.batches.count;
        node->is_sealed = true;
    } else {
        return false;
    }
    return true;
}

/* The index of the first row that is not below the key. */
static size_t find_row(const struct changeset *rows, const struct key *key)
{
    size_t low = 0;
    for (size_t high = rows->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bytes_compare(key_bytes(&rows->changes[middle].key), key_bytes(key)) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void read_page(const struct changeset *rows, struct page *page)
{
    for (size_t i = 0; page->max_rows == 0 && i < page->rows.count; i++) {
        struct change *wanted = &page->rows.changes[i];
        size_t at = find_row(rows, &wanted->key);
        if (at < rows->count &&
            bytes_compare(key_bytes(&rows->changes[at].key), key_bytes(&wanted->key)) == 0)
            wanted->value = blob_copy(blob_bytes(rows->changes[at].value));
    }
    size_t end = page->max_rows == 0 ? 0 : find_row(rows, &page->to);
    for (size_t i = find_row(rows, &page->from); i < end && page->rows.count < page->max_rows; i++)
        changeset_add(&page->rows, rows->changes[i].key, blob_copy(blob_bytes(rows->changes[i].value)));
}

bool node_step_page(struct node *node)
{
    struct error err;
    if (node->page != NULL) {
        node->page = NULL;
        require(core_page_loaded(node->core, &err), &err);
        return true;
    }
    bool has_more = core_tend_memory(node->core);
    node->page = core_next_page(node->core);
    if (node->page != NULL)
        read_page(&node->rows, node->page);
    return has_more || node->page != NULL;
}

static bool step(struct node *node)
{
    return node_step_page(node) || node_step_checkpoint(node, false);
}

void pair_settle(void)
{
    size_t rounds = 0;
    for (bool has_moved = true; has_moved || pair.is_awake;) {
        ASSERT(++rounds < 10000000);
        pair_dispatch();
        has_moved = step(&pair.master);
        has_moved |= step(&pair.slave);
    }
}

void pair_checkpoint(void)
{
    pair_settle();
    ASSERT(node_step_checkpoint(&pair.master, true) && node_step_checkpoint(&pair.slave, true));
    pair_settle();
}

void pair_pass_time(uint64_t elapsed_ms)
{
    while (elapsed_ms > 0) {
        uint64_t step_ms = MINIMUM(elapsed_ms, 1000);
        elapsed_ms -= step_ms;
        pair.now_ms += step_ms;
        core_tick(pair.master.core, step_ms);
        pair_settle();
    }
}

static void restart(struct node *node)
{
    struct error err;
    stop(node);
    node->core = core_new(pair.cache_bytes);
    for (size_t i = 0; i < find_row(&node->rows, &CORE_RESTORE_TO); i++) {
        const struct change *row = &node->rows.changes[i];
        require(core_restore_row(node->core, key_bytes(&row->key), blob_bytes(row->value), &err), &err);
    }
    core_finish_restore(node->core);
    for (size_t i = node->checkpoint; i < pair.batches.count; i++)
        replay(node->core, i);
}

void pair_fail_over(void)
{
    /* A core remembers where its sealed set is, so that must be written before the nodes change places. */
    while (step(&pair.slave)) {
    }
    add_batch(NULL);
    restart(&pair.master);
    struct node old = pair.master;
    pair.master = pair.slave;
    pair.slave = old;
    serve();
}

size_t node_count_rows(const struct node *node, const char *kinds)
{
    size_t count = 0;
    for (size_t i = 0; i < node->rows.count; i++)
        count += strchr(kinds, node->rows.changes[i].key.data[0]) != NULL;
    return count;
}
