#include "tests/sim/referee.h"

#include "broker/core/base/internal.h"
#include "nameserver/groups.h"

#include <inttypes.h>
#include <stdio.h>

#define SERVING_LINE "serving as master of epoch "

/* What a broker's disk holds while its store is closed. */
struct holding {
    uint64_t store_id;
    uint64_t synced;
    struct epochs epochs;
};

struct proposal {
    struct ballot ballot;
    struct voters accepted_by;
};

static struct {
    struct holding holdings[BROKERS_MAX];
    uint64_t *nonces; /* of the epoch that wrote each committed position; the first is position 1 */
    size_t commit;
    size_t nonce_capacity;
    uint64_t *served;
    size_t served_count;
    size_t served_capacity;
    struct proposal *proposals;
    size_t proposal_count;
    size_t proposal_capacity;
    struct group_record chosen;
    struct ballot chosen_ballot;
    struct {
        uint64_t store_id;
        struct ballot accepted;
    } nameservers[NAMESERVERS_MAX];
} referee;

static uint64_t nonce_at(const struct epochs *epochs, uint64_t position)
{
    for (size_t i = epochs->count; i > 0; i--)
        if (epochs->items[i - 1].first_position <= position)
            return epochs->items[i - 1].nonce;
    return 0;
}

/* It borrows the epochs. */
static struct holding holding_of(const struct server *server)
{
    const struct store *store = server->store;
    if (store == NULL || store->journal == NULL)
        return referee.holdings[server->machine->index];
    return (struct holding){store->identity.store_id, journal_synced(store->journal),
                            *journal_epochs(store->journal)};
}

bool referee_record_names(const struct server *server)
{
    return group_record_names(&referee.chosen, holding_of(server).store_id);
}

static void check_named_brokers(void)
{
    FOR_BROKERS (server) {
        struct holding holding = holding_of(server);
        bool has_all = referee.commit == 0 ||
                       (holding.synced >= referee.commit &&
                        nonce_at(&holding.epochs, referee.commit) == referee.nonces[referee.commit - 1]);
        if (has_all && server->store != NULL && referee.commit >= server->synced_before_loss)
            server->may_lack_confirmed = false;
        REQUIRE(has_all || server->may_lack_confirmed || !referee_record_names(server),
                "the record names %s, which has synced %" PRIu64 " and lacks committed position %zu",
                server->machine->name, holding.synced, referee.commit);
    }
}

/* After a crash the folder's format is the one on disk, so this also shows a rise that was not durable first.
 */
static void check_format(const struct server *server)
{
    REQUIRE(engine_core(server->engine)->base->data_format <= server->store->identity.format,
            "%s holds data of a newer format than its folder states", server->machine->name);
}

void referee_on_store_gone(struct server *server)
{
    if (server->store == NULL)
        return;
    struct holding holding = holding_of(server);
    holding.epochs.items = memory_copy(holding.epochs.items, holding.epochs.count * sizeof(struct epoch));
    /* In the middle of installing a snapshot it may come back with the old data or the new. */
    referee.holdings[server->machine->index] = server->store->journal != NULL ? holding : (struct holding){0};
    server->store = NULL;
}

void referee_on_data_lost(struct server *server, bool silently)
{
    server->synced_before_loss = holding_of(server).synced;
    referee.holdings[server->machine->index] = (struct holding){0};
    server->may_lack_confirmed = silently;
}

static bool was_served(uint64_t epoch)
{
    for (size_t i = 0; i < referee.served_count; i++)
        if (referee.served[i] == epoch)
            return true;
    return false;
}

void referee_on_log(struct server *server, const char *text)
{
    if (text_begins_with(text, "serving: ") || text_begins_with(text, "degraded: "))
        REQUIRE(was_served(broker_inspect(server->broker).replica.epoch), "it says so too early: %s", text);
    if (!text_begins_with(text, SERVING_LINE))
        return;
    uint64_t epoch = strtoull(text + strlen(SERVING_LINE), NULL, 10);
    REQUIRE(!was_served(epoch), "epoch %" PRIu64 " is served twice", epoch);
    GROW(referee.served, referee.served_capacity, referee.served_count + 1);
    referee.served[referee.served_count++] = epoch;
}

const struct group_record *referee_record(void)
{
    return &referee.chosen;
}

uint64_t referee_commit(void)
{
    return referee.commit;
}

bool referee_nameservers_agree(void)
{
    bool agree = referee.chosen.version > 0 && referee.chosen.old_voters.count == 0;
    for (size_t i = 0; i < cluster.nameserver_count; i++)
        agree &= ballot_compare(referee.nameservers[i].accepted, referee.chosen_ballot) == 0 &&
                 voters_contain(&referee.chosen.voters, referee.nameservers[i].store_id);
    return agree;
}

void referee_on_nameserver_loss(const struct server *server)
{
    referee.nameservers[server->machine->index - FIRST_NAMESERVER].accepted = (struct ballot){0};
}

static bool holds_majority(const struct voters *present, const struct voters *voters)
{
    size_t count = 0;
    for (size_t i = 0; i < present->count; i++)
        count += voters_contain(voters, present->ids[i]);
    return voters->count == 0 || 2 * count > voters->count;
}

static void note_chosen(const struct group_record *record, struct ballot ballot)
{
    const struct group_record *chosen = &referee.chosen;
    if (ballot_compare(ballot, referee.chosen_ballot) < 0) {
        REQUIRE(record->version <= chosen->version, "an old ballot chose version %" PRIu64, record->version);
        return;
    }
    bool is_same = record->history_id == chosen->history_id && record->epoch == chosen->epoch &&
                   record->master.store_id == chosen->master.store_id &&
                   record->slave.store_id == chosen->slave.store_id;
    REQUIRE(record->version > chosen->version || (record->version == chosen->version && is_same),
            "version %" PRIu64 " of the record is chosen after, or beside, version %" PRIu64, record->version,
            chosen->version);
    if (record->version > chosen->version)
        world_trace("record %" PRIu64 " is chosen: epoch %" PRIu64 ", master %s, slave %s", record->version,
                    record->epoch, record->master.name, record->slave.name);
    referee.chosen = *record;
    referee.chosen_ballot = ballot;
    check_named_brokers();
}

static void note_accepted(uint64_t store_id, const struct acceptor *acceptor)
{
    size_t index = referee.proposal_count;
    while (index > 0 && ballot_compare(referee.proposals[index - 1].ballot, acceptor->accepted) != 0)
        index--;
    if (index == 0) {
        GROW(referee.proposals, referee.proposal_capacity, referee.proposal_count + 1);
        referee.proposals[referee.proposal_count] = (struct proposal){.ballot = acceptor->accepted};
        index = ++referee.proposal_count;
    }
    struct voters *accepted_by = &referee.proposals[index - 1].accepted_by;
    if (voters_contain(accepted_by, store_id))
        return;
    accepted_by->ids[accepted_by->count++] = store_id;
    if (holds_majority(accepted_by, &acceptor->record.voters) &&
        holds_majority(accepted_by, &acceptor->record.old_voters))
        note_chosen(&acceptor->record, acceptor->accepted);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names. */

int __real_groups_save(struct groups *groups, struct group *group, struct error *err);
int __wrap_groups_save(struct groups *groups, struct group *group, struct error *err)
{
    size_t index = (size_t)(world.current->index - FIRST_NAMESERVER);
    /* Set first: after a crash in the middle it may hold the proposal, and must not pass for agreeing. */
    referee.nameservers[index].store_id = groups->store_id;
    referee.nameservers[index].accepted = group->acceptor.accepted;
    int rc = __real_groups_save(groups, group, err);
    if (rc == 0 && group->acceptor.record.version != 0)
        note_accepted(groups->store_id, &group->acceptor);
    return rc;
}

int __real_store_open(struct store **store, struct loop *loop, const struct store_config *config,
                      struct task *changed, struct error *err);
int __wrap_store_open(struct store **store, struct loop *loop, const struct store_config *config,
                      struct task *changed, struct error *err)
{
    struct server *server = server_current();
    struct holding before = holding_of(server);
    int rc = __real_store_open(store, loop, config, changed, err);
    if (rc != 0)
        return rc;
    server->store = *store;
    struct holding after = holding_of(server);
    REQUIRE(before.store_id == 0 ||
                (after.store_id == before.store_id && after.synced >= before.synced &&
                 nonce_at(&after.epochs, before.synced) == nonce_at(&before.epochs, before.synced)),
            "it had synced position %" PRIu64 ", and has lost it", before.synced);
    check_named_brokers();
    return 0;
}

void __real_store_close(struct store *store);
void __wrap_store_close(struct store *store)
{
    referee_on_store_gone(server_current());
    __real_store_close(store);
}

struct engine *__real_engine_open(struct store *store, const struct engine_config *config);
struct engine *__wrap_engine_open(struct store *store, const struct engine_config *config)
{
    struct server *server = server_current();
    server->engine = NULL;
    server->engine = __real_engine_open(store, config);
    check_format(server);
    return server->engine;
}

void __real_journal_truncate(struct journal *journal, uint64_t position);
void __wrap_journal_truncate(struct journal *journal, uint64_t position)
{
    __real_journal_truncate(journal, position);
    check_named_brokers();
}

void __real_journal_advance_commit(struct journal *journal, uint64_t position);
void __wrap_journal_advance_commit(struct journal *journal, uint64_t position)
{
    const struct server *server = server_current();
    uint64_t before = journal_commit(journal);
    __real_journal_advance_commit(journal, position);
    if (journal_commit(journal) == before)
        return;
    for (position = before + 1; position <= journal_commit(journal); position++) {
        uint64_t nonce = nonce_at(journal_epochs(journal), position);
        if (position > referee.commit) {
            ASSERT(position == referee.commit + 1);
            GROW(referee.nonces, referee.nonce_capacity, position);
            referee.nonces[referee.commit++] = nonce;
        }
        REQUIRE(referee.nonces[position - 1] == nonce, "position %" PRIu64 " is committed with two contents",
                position);
    }
    check_named_brokers();
    check_format(server);
    size_t unwritten = checkpoint_dirty_bytes(engine_core(server->engine)->checkpoint);
    REQUIRE(unwritten <= server->config.memory_limit + 4 * server->config.max_message_size,
            "%zu bytes wait for a checkpoint", unwritten);
}

/* All brokers here are of one release. Holding the rise back moves it from the founding into the faults. */
bool __real_upgrade_may_raise(const struct upgrade_view *view, const struct peer_formats *seen,
                              struct error *wait);
bool __wrap_upgrade_may_raise(const struct upgrade_view *view, const struct peer_formats *seen,
                              struct error *wait)
{
    if (world.now < cluster.upgraded_at)
        return error_set(wait, false, "for the simulator");
    return __real_upgrade_may_raise(view, seen, wait);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
