#include "replication/directory.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/silence.h"
#include "proto/channel.h"
#include "replication/proposer.h"

enum {
    REQUEST_DEADLINE_MS = 2000,
    ANSWER_DEADLINE_MS = 2000,
    RECONNECT_MS = 100,
    QUERY_EVERY_MS = 250,
    OUTBID_PAUSE_STEP_MS = 4,
    REGISTRATIONS_PER_TTL = 3,
    UNANSWERED_MAX = 256,
    CATALOG_FRAMES_IN_FLIGHT = 8,
};

struct link {
    struct directory *directory;
    const struct address *address;
    struct channel *channel; /* NULL while down */
    size_t unanswered;
    size_t unanswered_catalogs;
    bool owes_vote; /* in the current phase */
    bool is_reported_down;
    struct silence silence;
    uint64_t down_ms;
    struct census census;
    struct peer_formats peer_formats;
};

struct directory {
    struct directory_setup setup;
    struct link links[ADDRESS_LIST_MAX];
    struct proposer proposer;
    struct timer *next_round;
    struct task check_hope;
    bool is_pausing; /* between rounds */
    uint64_t rounds;
    uint64_t request_ms;
    uint64_t registered_at_ms;
    struct peer_format self;
    bool awaits_upgrade;
    uint64_t since_query_ms;
};

#define FOR_LINKS(link, directory)               \
    for (struct link *link = (directory)->links; \
         (link) < (directory)->links + (directory)->setup.servers->count; (link)++)

static size_t link_index(const struct link *link)
{
    return (size_t)(link - link->directory->links);
}

bool census_allows_founding(const struct census *census)
{
    return census->is_complete && !census->has_record && !census->peer_has_data;
}

uint64_t census_founding_ms(const struct census *census, struct loop *loop)
{
    return MAXIMUM(loop_wall_ms(loop), census->latest_founded_ms + 1);
}

static void merge_census(struct directory *directory)
{
    struct census *all = directory->setup.census;
    *all = (struct census){.is_complete = true, .latest_founded_ms = all->latest_founded_ms};
    FOR_LINKS (link, directory) {
        const struct census *one = &link->census;
        all->is_complete &= one->is_complete;
        all->has_record |= one->has_record;
        all->peer_has_data |= one->peer_has_data;
        all->epoch = MAXIMUM(all->epoch, one->epoch);
        all->latest_founded_ms = MAXIMUM(all->latest_founded_ms, one->latest_founded_ms);
        for (size_t i = 0; i < one->peer_count; i++)
            arbiter_note_peer(all->peers, &all->peer_count, &one->peers[i]);
    }
}

static void on_registered(struct link *link, const Cluster__Registered *answer)
{
    const struct directory_setup *setup = &link->directory->setup;
    struct census *census = &link->census;
    *census = (struct census){.is_complete = true,
                              .has_record = answer->record_version != 0,
                              .peer_has_data = answer->peer_has_data,
                              .epoch = answer->record_epoch,
                              .latest_founded_ms = answer->latest_founded_ms};
    for (size_t i = 0; i < answer->n_peers; i++) {
        const Cluster__Member *wire = answer->peers[i];
        struct member peer;
        struct error ignored;
        if (member_decode(&peer, wire->store_id, wire->name, wire->replication_address, &ignored) == 0)
            arbiter_note_peer(census->peers, &census->peer_count, &peer);
    }
    merge_census(link->directory);
    if (setup->on_nameserver != NULL)
        setup->on_nameserver(setup->arg, &(struct address_book_entry){answer->store_id, *link->address});
    setup->on_version_hint(setup->arg, answer->record_version);
}

static struct peer_format peer_format_of(const Cluster__Broker *broker)
{
    struct peer_format peer = {.address.port = (uint16_t)broker->port,
                               .newest = format_or_first(broker->newest_format)};
    TEXT_COPY(peer.name, broker->name);
    TEXT_COPY(peer.address.host, broker->host);
    return peer;
}

static void merge_peer_formats(struct directory *directory)
{
    struct peer_formats all = {0};
    FOR_LINKS (link, directory) {
        all.is_current |= link->peer_formats.is_current;
        for (size_t i = 0; i < link->peer_formats.count; i++)
            peer_formats_add(&all, &link->peer_formats.items[i]);
    }
    peer_formats_update(directory->setup.peer_formats, &all);
}

/* A name server of any release passes on the fields of a registration that it does not know. */
static void on_routes(struct link *link, const Cluster__Routes *routes)
{
    link->peer_formats = (struct peer_formats){.is_current = true};
    for (size_t i = 0; routes->n_groups == 1 && i < routes->groups[0]->n_brokers; i++) {
        struct peer_format peer = peer_format_of(routes->groups[0]->brokers[i]);
        if (!peer_format_is_same_broker(&peer, &link->directory->self))
            peer_formats_add(&link->peer_formats, &peer);
    }
    merge_peer_formats(link->directory);
}

static void link_fail(struct link *link, const char *reason)
{
    char text[ADDRESS_TEXT_MAX];
    if (!link->is_reported_down)
        log_warning("name server %s does not answer: %s", address_format(text, link->address), reason);
    channel_close(link->channel);
    roster_forget_reader(link->directory->setup.roster, link_index(link));
    *link = (struct link){.directory = link->directory, .address = link->address, .is_reported_down = true};
    merge_census(link->directory);
    merge_peer_formats(link->directory);
    loop_defer(link->directory->setup.loop, &link->directory->check_hope);
}

static void link_request(struct link *link, Cluster__Type type, const void *request)
{
    if (link->channel != NULL && link->unanswered == UNANSWERED_MAX)
        link_fail(link, "it is too far behind");
    if (link->channel == NULL)
        return;
    channel_send(link->channel, type, request, NULL);
    link->unanswered++;
}

static void link_register(struct link *link)
{
    const struct directory_setup *setup = &link->directory->setup;
    Cluster__Register request = CLUSTER__REGISTER__INIT;
    request.broker = setup->describe(setup->arg);
    request.ttl_ms = (uint32_t)(REGISTRATIONS_PER_TTL * setup->register_interval_ms);
    request.wants_peers = setup->wants_peers;
    link->directory->self = peer_format_of(request.broker);
    link->directory->awaits_upgrade = request.broker->data_format < DATA_FORMAT_NEWEST;
    link_request(link, CLUSTER__TYPE__REGISTER, &request);
}

static void link_query_peers(struct link *link)
{
    Cluster__Query query = CLUSTER__QUERY__INIT;
    query.group = (char *)link->directory->setup.group;
    if (link->directory->awaits_upgrade)
        link_request(link, CLUSTER__TYPE__QUERY, &query);
}

static void link_send_catalog(struct link *link)
{
    struct roster *roster = link->directory->setup.roster;
    while (link->channel != NULL && link->unanswered_catalogs < CATALOG_FRAMES_IN_FLIGHT) {
        const Cluster__Catalog *part = roster_read(roster, link_index(link));
        if (part == NULL)
            break;
        link->unanswered_catalogs++;
        link_request(link, CLUSTER__TYPE__CATALOG, part);
    }
}

static void link_ask_for_vote(struct link *link)
{
    const struct directory *directory = link->directory;
    const struct proposer *proposer = &directory->proposer;
    Cluster__Ballot ballot = ballot_encode(proposer->ballot);
    if (proposer->phase == PROPOSER_PREPARING) {
        Cluster__Prepare request = CLUSTER__PREPARE__INIT;
        request.group = (char *)directory->setup.group;
        request.ballot = &ballot;
        link_request(link, CLUSTER__TYPE__PREPARE, &request);
    } else {
        struct group_record_wire wire;
        Cluster__Accept request = CLUSTER__ACCEPT__INIT;
        request.group = (char *)directory->setup.group;
        request.ballot = &ballot;
        request.record = group_record_encode(&proposer->proposal, &wire);
        link_request(link, CLUSTER__TYPE__ACCEPT, &request);
    }
    link->owes_vote = link->channel != NULL;
}

static bool is_voting(const struct directory *directory)
{
    return directory->proposer.phase != PROPOSER_IDLE && !directory->is_pausing;
}

static void act(struct directory *directory, enum proposer_action action)
{
    struct loop *loop = directory->setup.loop;
    if (action == PROPOSER_SEND) {
        FOR_LINKS (link, directory)
            link_ask_for_vote(link);
    } else if (action == PROPOSER_OUTBID) {
        /* The first round often fails only because the other broker's ballots have moved on, so it has no
         * pause. */
        directory->is_pausing = true;
        timer_start(directory->next_round,
                    loop_random(loop) % (1 + OUTBID_PAUSE_STEP_MS * (directory->rounds - 1)));
    } else if (action == PROPOSER_FINISHED) {
        struct arbiter_outcome outcome = directory->proposer.outcome;
        timer_stop(directory->next_round);
        directory->setup.on_outcome(directory->setup.arg, &outcome);
    }
    loop_defer(loop, &directory->check_hope);
}

static void begin_round(void *arg)
{
    struct directory *directory = arg;
    directory->is_pausing = false;
    directory->rounds++;
    act(directory, proposer_begin_round(&directory->proposer));
}

static void check_hope(void *arg)
{
    struct directory *directory = arg;
    bool awaits_vote = false;
    FOR_LINKS (link, directory)
        awaits_vote |= link->owes_vote;
    /* An operator's request needs every name server, and can wait for one that is just starting. */
    if (is_voting(directory) && !awaits_vote && !arbiter_needs_all(directory->proposer.request.operation))
        act(directory, proposer_give_up(&directory->proposer));
}

static void note_peer(struct directory *directory, const Cluster__Broker *broker)
{
    struct member peer;
    struct group_record record;
    struct error ignored;
    if (broker->store_id == directory->setup.store_id ||
        member_decode(&peer, broker->store_id, broker->name, broker->replication_address, &ignored) != 0)
        return;
    proposer_note_peer(&directory->proposer, &peer, broker->has_data,
                       broker->role == CLUSTER__ROLE__MASTER ? broker->epoch : 0);
    if (group_record_decode(&record, broker->record, &ignored) == 0)
        proposer_note_record(&directory->proposer, &record);
}

static int on_vote(struct link *link, const Cluster__Vote *wire, struct error *err)
{
    struct directory *directory = link->directory;
    struct proposer *proposer = &directory->proposer;
    struct vote vote = {
        wire->store_id, ballot_decode(wire->ballot), wire->for_accept, wire->granted, {.promised = {0}}};
    int rc = acceptor_decode(&vote.acceptor, wire->acceptor, err);
    /* Even a late vote may be the only one that tells of an adoption. */
    if (rc == 0)
        proposer_note_record(proposer, &vote.acceptor.record);
    if (rc != 0 || !is_voting(directory) || ballot_compare(vote.ballot, proposer->ballot) != 0)
        return rc;
    for (size_t i = 0; i < wire->n_brokers; i++)
        note_peer(directory, wire->brokers[i]);
    if (vote.for_accept == (proposer->phase == PROPOSER_ACCEPTING))
        link->owes_vote = false;
    act(directory, proposer_on_vote(proposer, &vote));
    return 0;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct link *link = arg;
    char text[ADDRESS_TEXT_MAX];
    if (frame->type != CLUSTER__TYPE__VOTE && frame->type != CLUSTER__TYPE__REGISTERED &&
        frame->type != CLUSTER__TYPE__CATALOGED && frame->type != CLUSTER__TYPE__ROUTES)
        return error_set(err, ERR_INVALID, "it sent a frame of type %u unasked", frame->type);
    const Cluster__Registered *registered = frame->header;
    if (frame->type == CLUSTER__TYPE__REGISTERED && registered->refusal[0] != '\0')
        return error_set(err, ERR_INVALID, "it refuses this broker: %s", registered->refusal);
    if (link->is_reported_down)
        log_info("name server %s answers", address_format(text, link->address));
    link->is_reported_down = false;
    link->unanswered -= link->unanswered > 0;
    if (frame->type == CLUSTER__TYPE__VOTE)
        return on_vote(link, frame->header, err);
    if (frame->type == CLUSTER__TYPE__CATALOGED) {
        link->unanswered_catalogs -= link->unanswered_catalogs > 0;
        link_send_catalog(link);
        return 0;
    }
    if (frame->type == CLUSTER__TYPE__ROUTES)
        on_routes(link, frame->header);
    else
        on_registered(link, registered);
    return 0;
}

static void on_end(void *arg, enum channel_end end, const char *reason)
{
    (void)end;
    link_fail(arg, reason);
}

static void link_connect(struct link *link)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    struct loop *loop = link->directory->setup.loop;
    link->channel = channel_new(loop, socket_connect(loop, link->address), &cluster_protocol, &handler, link);
    channel_prove(link->channel, link->directory->setup.secrets);
    link_register(link);
    link_query_peers(link);
    if (is_voting(link->directory))
        link_ask_for_vote(link);
    link_send_catalog(link);
}

static void link_tick(struct link *link, uint64_t elapsed_ms)
{
    if (link->channel == NULL) {
        link->down_ms += elapsed_ms;
        if (link->down_ms >= RECONNECT_MS)
            link_connect(link);
    } else if (link->unanswered == 0) {
        link->silence.quiet_ms = 0;
    } else if (silence_tick(&link->silence, conn_bytes_read(channel_conn(link->channel)), elapsed_ms) >=
               ANSWER_DEADLINE_MS) {
        link_fail(link, "it is silent");
    }
}

void directory_tick(struct directory *directory, uint64_t elapsed_ms)
{
    FOR_LINKS (link, directory)
        link_tick(link, elapsed_ms);
    /* By the clock, as the name servers count: the ticks of a busy loop are far apart. */
    if (loop_now_ms(directory->setup.loop) - directory->registered_at_ms >=
        directory->setup.register_interval_ms)
        directory_announce(directory);
    directory->since_query_ms += elapsed_ms;
    if (directory->since_query_ms >= QUERY_EVERY_MS) {
        directory->since_query_ms = 0;
        FOR_LINKS (link, directory)
            link_query_peers(link);
    }
    directory->request_ms += elapsed_ms;
    if (directory->proposer.phase != PROPOSER_IDLE && directory->request_ms >= REQUEST_DEADLINE_MS)
        act(directory, proposer_give_up(&directory->proposer));
}

void directory_announce(struct directory *directory)
{
    directory->registered_at_ms = loop_now_ms(directory->setup.loop);
    FOR_LINKS (link, directory)
        link_register(link);
}

void directory_send_catalog(struct directory *directory)
{
    FOR_LINKS (link, directory)
        link_send_catalog(link);
}

void directory_ask(struct directory *directory, const struct arbiter_request *request)
{
    proposer_start(&directory->proposer, request);
    directory->rounds = 0;
    directory->request_ms = 0;
    begin_round(directory);
}

struct directory *directory_open(const struct directory_setup *setup)
{
    struct directory *directory = NEW(struct directory);
    directory->setup = *setup;
    directory->registered_at_ms = loop_now_ms(setup->loop);
    directory->next_round = timer_new(setup->loop, begin_round, directory);
    directory->check_hope = (struct task){.run = check_hope, .arg = directory};
    proposer_init(&directory->proposer, setup->servers->count, loop_random(setup->loop));
    FOR_LINKS (link, directory) {
        link->directory = directory;
        link->address = &setup->servers->items[link - directory->links];
        link_connect(link);
    }
    return directory;
}

void directory_close(struct directory *directory)
{
    if (directory == NULL)
        return;
    Cluster__Unregister request = CLUSTER__UNREGISTER__INIT;
    FOR_LINKS (link, directory) {
        link_request(link, CLUSTER__TYPE__UNREGISTER, &request);
        channel_close(link->channel);
    }
    task_cancel(&directory->check_hope);
    timer_free(directory->next_round);
    free(directory);
}

bool directory_reaches(const struct directory *directory, size_t index)
{
    return directory->links[index].channel != NULL && !directory->links[index].is_reported_down;
}

bool directory_has_majority(const struct directory *directory)
{
    size_t count = 0;
    for (size_t i = 0; i < directory->setup.servers->count; i++)
        count += directory_reaches(directory, i);
    return 2 * count > directory->setup.servers->count;
}
