/* What must be true once the faults have stopped. */
#include "broker/core/base/internal.h"
#include "tests/sim/clients.h"
#include "tests/sim/ledger.h"
#include "tests/sim/referee.h"
#include "tests/sim/runs.h"
#include "tests/sim/streamer.h"

enum {
    RECOVERY_LIMIT = 60 * SECOND
};

/* With the smallest segments a snapshot goes in chunks of 512 bytes, each of which waits for a disk that may
 * be slow. A period in which a copy got further than ever before earns another. */
static bool recovers(bool (*condition)(void))
{
    cluster.copied_mib = 0;
    for (uint64_t before = 0; !world_run_until(condition, RECOVERY_LIMIT); before = cluster.copied_mib) {
        if (cluster.copied_mib == before)
            return false;
    }
    return true;
}

static uint32_t progress_after;

static bool has_progressed(void)
{
    return ledger_newest_stored() > progress_after;
}

void await_progress(void)
{
    struct client_habits before = habits;
    habits.sends = true;
    progress_after = ledger_count();
    REQUIRE(recovers(has_progressed), "service does not return");
    habits = before;
}

static bool is_steady(void)
{
    return cluster_is_in_sync() && referee_record_names(cluster_master()) &&
           referee_record_names(cluster_slave());
}

void await_sync(void)
{
    REQUIRE(recovers(is_steady), "the pair does not get back in sync");
}

static bool is_empty(const struct server *server)
{
    struct core_totals totals = core_totals(engine_core(server->engine));
    return totals.messages == 0 && totals.bytes == 0 &&
           journal_commit(server->store->journal) == referee_commit();
}

static bool has_drained(void)
{
    return clients_are_settled() && streamer_is_settled() && is_steady() && is_empty(cluster_master()) &&
           is_empty(cluster_slave());
}

/* Even an idle master may be ahead of its commits, by a trim of the stream. */
static bool is_all_in_checkpoint(const struct server *server)
{
    const struct store *store = server->store;
    return store->checkpoint == referee_commit() && journal_last(store->journal) == store->checkpoint;
}

static bool has_checkpointed(void)
{
    return has_drained() && is_all_in_checkpoint(cluster_master()) && is_all_in_checkpoint(cluster_slave());
}

static void check_no_rows_left(const struct server *server)
{
    struct kv_scan *scan = kv_scan_open(server->store->kv, &(struct key){1, {'T'}}, &STORE_END_KEY);
    struct bytes key;
    struct bytes value;
    struct error err;
    uint64_t items = 0;
    while (kv_scan_next(scan, &key, &value, &err) == 0) {
        REQUIRE(strchr("VWi", key.data[0]) != NULL, "%s keeps a row of kind %c for nothing",
                server->machine->name, key.data[0]);
        items += key.data[0] == 'i';
    }
    REQUIRE(items == core_totals(engine_core(server->engine)).stream_messages,
            "%s miscounts the rows of its stream", server->machine->name);
}

/* With the smallest cache a page is one message, so a large backlog takes its time. */
static void await_drain(void)
{
    for (uint64_t before = UINT64_MAX; !recovers(has_drained);) {
        REQUIRE(is_steady(), "the pair does not get back in sync");
        uint64_t left = core_totals(engine_core(cluster_master()->engine)).messages;
        REQUIRE(left < before, "the queues do not drain");
        before = left;
    }
}

static bool has_risen(void)
{
    return is_steady() && engine_core(cluster_master()->engine)->base->data_format == DATA_FORMAT_NEWEST &&
           engine_core(cluster_slave()->engine)->base->data_format == DATA_FORMAT_NEWEST;
}

void finish_run(void)
{
    cluster.on_log = NULL;
    cluster.upgraded_at = 0;
    cluster_heal();
    habits.consumes = true;
    await_progress();
    habits = (struct client_habits){.consumes = true, .pause = 2 * MS};
    await_drain();
    REQUIRE(recovers(has_risen), "the data format does not rise");
    ledger_close();
    if (one_in(8)) {
        habits.pause = 100 * MS;
        REQUIRE(world_run_until(has_checkpointed, RECOVERY_LIMIT), "an idle broker writes no checkpoint");
        check_no_rows_left(cluster_master());
        check_no_rows_left(cluster_slave());
    }
}
