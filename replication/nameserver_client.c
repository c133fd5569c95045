#include "replication/nameserver_client.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/silence.h"
#include "proto/channel.h"
#include "proto/master_search.h"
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
    struct nameserver_client *client;
    const struct address *address;
    struct channel *channel; /* NULL while down */
    size_t unanswered;
    size_t unanswered_catalogs;
    bool owes_vote; /* in the current phase */
    bool is_reported_down;
    struct silence silence;
    uint64_t down_ms;
    struct group_hints hints;
    struct peer_formats peer_formats;
};

struct nameserver_client {
    struct nameserver_client_setup setup;
    struct link links[ADDRESS_LIST_MAX];
    struct catalog_feed *feed;
    struct group_hints hints;
    struct peer_formats peer_formats;
    bool must_register;
    uint64_t registered_at_ms;
    struct peer_format self;
    bool awaits_upgrade;
    bool seeks_master;
    struct address master;
    uint64_t master_epoch;
    uint64_t since_query_ms;

    /* If they are the arbiter. */
    struct store *store;
    arbiter_outcome_fn *on_outcome;
    void *outcome_arg;
    struct proposer proposer;
    struct timer *next_round;
    struct task check_votes;
    bool is_pausing; /* between rounds */
    uint64_t rounds;
    uint64_t request_ms;
};

#define FOR_LINKS(link, client)               \
    for (struct link *link = (client)->links; \
         (link) < (client)->links + (client)->setup.config->nameservers->count; (link)++)

static size_t link_index(const struct link *link)
{
    return (size_t)(link - link->client->links);
}

bool group_hints_allow_founding(const struct group_hints *hints)
{
    return hints->is_complete && !hints->has_record && !hints->peer_has_data;
}

static void merge_hints(struct nameserver_client *client)
{
    struct group_hints *all = &client->hints;
    *all = (struct group_hints){.is_complete = true, .latest_founded_ms = all->latest_founded_ms};
    FOR_LINKS (link, client) {
        const struct group_hints *one = &link->hints;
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
    const struct nameserver_client_setup *setup = &link->client->setup;
    struct group_hints *hints = &link->hints;
    *hints = (struct group_hints){.is_complete = true,
                                  .has_record = answer->record_version != 0,
                                  .peer_has_data = answer->peer_has_data,
                                  .epoch = answer->record_epoch,
                                  .latest_founded_ms = answer->latest_founded_ms};
    for (size_t i = 0; i < answer->n_peers; i++) {
        const Cluster__Member *wire = answer->peers[i];
        struct member peer;
        if (member_decode(&peer, wire->store_id, wire->name, wire->replication_address, ERROR_IGNORED) == 0)
            arbiter_note_peer(hints->peers, &hints->peer_count, &peer);
    }
    merge_hints(link->client);
    /* This comes before any of its votes. */
    if (link->client->store != NULL)
        store_remember_nameserver(link->client->store,
                                  &(struct address_book_entry){answer->store_id, *link->address});
    if (setup->on_version_hint != NULL)
        setup->on_version_hint(setup->arg, answer->record_version);
}

static struct peer_format peer_format_of(const Cluster__Broker *broker)
{
    struct peer_format peer = {.address = address_of(broker->host, (uint16_t)broker->port),
                               .newest = format_or_first(broker->newest_format)};
    TEXT_COPY(peer.name, broker->name);
    return peer;
}

static void merge_peer_formats(struct nameserver_client *client)
{
    struct peer_formats all = {0};
    FOR_LINKS (link, client) {
        all.is_current |= link->peer_formats.is_current;
        for (size_t i = 0; i < link->peer_formats.count; i++)
            peer_formats_add(&all, &link->peer_formats.items[i]);
    }
    peer_formats_update(&client->peer_formats, &all);
}

static void note_master(struct nameserver_client *client, const Cluster__Group *group)
{
    const Cluster__Broker *master =
        listed_master((const Cluster__Broker *const *)group->brokers, group->n_brokers, client->master_epoch);
    struct address address;
    if (master == NULL || address_parse(&address, master->replication_address, 0, ERROR_IGNORED) != 0)
        return;
    client->master = address;
    client->master_epoch = master->epoch;
}

/* A name server of any release passes on the fields of a registration that it does not know. */
static void on_routes(struct link *link, const Cluster__Routes *routes)
{
    link->peer_formats = (struct peer_formats){.is_current = true};
    for (size_t i = 0; routes->n_groups == 1 && i < routes->groups[0]->n_brokers; i++) {
        struct peer_format peer = peer_format_of(routes->groups[0]->brokers[i]);
        if (!peer_format_is_same_broker(&peer, &link->client->self))
            peer_formats_add(&link->peer_formats, &peer);
    }
    merge_peer_formats(link->client);
    if (routes->n_groups == 1)
        note_master(link->client, routes->groups[0]);
}

static void link_fail(struct link *link, const char *reason)
{
    char text[ADDRESS_TEXT_MAX];
    if (!link->is_reported_down)
        log_warning("name server %s does not answer: %s", address_format(text, link->address), reason);
    channel_close(link->channel);
    catalog_feed_forget_reader(link->client->feed, link_index(link));
    *link = (struct link){.client = link->client, .address = link->address, .is_reported_down = true};
    merge_hints(link->client);
    merge_peer_formats(link->client);
    loop_defer(link->client->setup.loop, &link->client->check_votes);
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
    const struct nameserver_client_setup *setup = &link->client->setup;
    const struct replica_config *config = setup->config;
    char address[ADDRESS_TEXT_MAX];
    Cluster__Broker broker = CLUSTER__BROKER__INIT;
    broker.group = (char *)config->group;
    broker.name = (char *)config->name;
    broker.store_id = setup->store_id;
    broker.host = (char *)config->advertised.host;
    broker.port = config->client_port;
    broker.openwire_port = config->openwire_port;
    broker.rocketmq_port = config->rocketmq_port;
    broker.http_port = config->http_port;
    broker.group_host = (char *)config->group_host;
    broker.replication_address = (char *)address_format(address, &config->advertised);
    broker.min_copies = (uint32_t)config->min_copies;
    broker.newest_format = DATA_FORMAT_NEWEST;
    setup->describe(setup->arg, &broker);
    Cluster__Register request = CLUSTER__REGISTER__INIT;
    request.broker = &broker;
    request.ttl_ms = (uint32_t)(REGISTRATIONS_PER_TTL * config->register_interval_ms);
    request.wants_peers = link->client->on_outcome == NULL; /* else the votes name them */
    link->client->self = peer_format_of(request.broker);
    link->client->awaits_upgrade = request.broker->data_format < DATA_FORMAT_NEWEST;
    link->client->seeks_master = request.wants_peers && broker.role != CLUSTER__ROLE__MASTER;
    link_request(link, CLUSTER__TYPE__REGISTER, &request);
}

static void link_query_peers(struct link *link)
{
    Cluster__Query query = CLUSTER__QUERY__INIT;
    query.group = (char *)link->client->setup.config->group;
    if (link->client->awaits_upgrade || link->client->seeks_master)
        link_request(link, CLUSTER__TYPE__QUERY, &query);
}

static void link_send_catalog(struct link *link)
{
    struct catalog_feed *feed = link->client->feed;
    while (link->channel != NULL && link->unanswered_catalogs < CATALOG_FRAMES_IN_FLIGHT) {
        const Cluster__Catalog *part = catalog_feed_read(feed, link_index(link));
        if (part == NULL)
            break;
        link->unanswered_catalogs++;
        link_request(link, CLUSTER__TYPE__CATALOG, part);
    }
}

static void link_ask_for_vote(struct link *link)
{
    const struct nameserver_client *client = link->client;
    const struct proposer *proposer = &client->proposer;
    Cluster__Ballot ballot = ballot_encode(proposer->ballot);
    if (proposer->phase == PROPOSER_PREPARING) {
        Cluster__Prepare request = CLUSTER__PREPARE__INIT;
        request.group = (char *)client->setup.config->group;
        request.ballot = &ballot;
        link_request(link, CLUSTER__TYPE__PREPARE, &request);
    } else {
        struct group_record_wire wire;
        Cluster__Accept request = CLUSTER__ACCEPT__INIT;
        request.group = (char *)client->setup.config->group;
        request.ballot = &ballot;
        request.record = group_record_encode(&proposer->proposal, &wire);
        link_request(link, CLUSTER__TYPE__ACCEPT, &request);
    }
    link->owes_vote = link->channel != NULL;
}

static bool is_voting(const struct nameserver_client *client)
{
    return client->proposer.phase != PROPOSER_IDLE && !client->is_pausing;
}

static void act(struct nameserver_client *client, enum proposer_action action)
{
    struct loop *loop = client->setup.loop;
    if (action == PROPOSER_SEND) {
        FOR_LINKS (link, client)
            link_ask_for_vote(link);
    } else if (action == PROPOSER_OUTBID) {
        /* The first round often fails only because the other broker's ballots have moved on, so it has no
         * pause. */
        client->is_pausing = true;
        timer_start(client->next_round,
                    loop_random(loop) % (1 + OUTBID_PAUSE_STEP_MS * (client->rounds - 1)));
    } else if (action == PROPOSER_FINISHED) {
        struct arbiter_outcome outcome = client->proposer.outcome;
        timer_stop(client->next_round);
        client->on_outcome(client->outcome_arg, &outcome);
    }
    loop_defer(loop, &client->check_votes);
}

static void begin_round(void *arg)
{
    struct nameserver_client *client = arg;
    client->is_pausing = false;
    client->rounds++;
    act(client, proposer_begin_round(&client->proposer));
}

static void check_votes(void *arg)
{
    struct nameserver_client *client = arg;
    bool awaits_vote = false;
    FOR_LINKS (link, client)
        awaits_vote |= link->owes_vote;
    /* An operator's request needs every name server, and can wait for one that is just starting. */
    if (is_voting(client) && !awaits_vote && !arbiter_needs_all(client->proposer.request.operation))
        act(client, proposer_give_up(&client->proposer));
}

static void note_peer(struct nameserver_client *client, const Cluster__Broker *broker)
{
    struct member peer;
    struct group_record record;
    if (broker->store_id == client->setup.store_id ||
        member_decode(&peer, broker->store_id, broker->name, broker->replication_address, ERROR_IGNORED) != 0)
        return;
    proposer_note_peer(&client->proposer, &peer, broker->has_data,
                       broker->role == CLUSTER__ROLE__MASTER ? broker->epoch : 0);
    if (group_record_decode(&record, broker->record, ERROR_IGNORED) == 0)
        proposer_note_record(&client->proposer, &record);
}

static int on_vote(struct link *link, const Cluster__Vote *wire, struct error *err)
{
    struct nameserver_client *client = link->client;
    struct proposer *proposer = &client->proposer;
    struct vote vote = {
        wire->store_id, ballot_decode(wire->ballot), wire->for_accept, wire->granted, {.promised = {0}}};
    int rc = acceptor_decode(&vote.acceptor, wire->acceptor, err);
    /* Even a late vote may be the only one that tells of an adoption. */
    if (rc == 0)
        proposer_note_record(proposer, &vote.acceptor.record);
    if (rc != 0 || !is_voting(client) || ballot_compare(vote.ballot, proposer->ballot) != 0)
        return rc;
    for (size_t i = 0; i < wire->n_brokers; i++)
        note_peer(client, wire->brokers[i]);
    if (vote.for_accept == (proposer->phase == PROPOSER_ACCEPTING))
        link->owes_vote = false;
    act(client, proposer_on_vote(proposer, &vote));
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

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    (void)is_malformed;
    link_fail(arg, reason);
}

static void link_connect(struct link *link)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    struct loop *loop = link->client->setup.loop;
    link->channel = channel_new(loop, socket_connect(loop, link->address), &cluster_protocol, &handler, link);
    channel_prove(link->channel, link->client->setup.config->secrets);
    link_register(link);
    link_query_peers(link);
    if (is_voting(link->client))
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

static void register_now(struct nameserver_client *client)
{
    client->must_register = false;
    client->registered_at_ms = loop_now_ms(client->setup.loop);
    FOR_LINKS (link, client)
        link_register(link);
}

void nameserver_client_tick(struct nameserver_client *client, uint64_t elapsed_ms)
{
    FOR_LINKS (link, client)
        link_tick(link, elapsed_ms);
    /* By the clock, as the name servers count: the ticks of a busy loop are far apart. */
    if (loop_now_ms(client->setup.loop) - client->registered_at_ms >=
        client->setup.config->register_interval_ms)
        register_now(client);
    client->since_query_ms += elapsed_ms;
    if (client->since_query_ms >= QUERY_EVERY_MS) {
        client->since_query_ms = 0;
        FOR_LINKS (link, client)
            link_query_peers(link);
    }
    client->request_ms += elapsed_ms;
    if (client->proposer.phase != PROPOSER_IDLE && client->request_ms >= REQUEST_DEADLINE_MS)
        act(client, proposer_give_up(&client->proposer));
}

void nameserver_client_note_change(struct nameserver_client *client)
{
    client->must_register = true;
}

void nameserver_client_flush(struct nameserver_client *client)
{
    if (client->must_register)
        register_now(client);
    if (catalog_feed_take_news(client->feed))
        FOR_LINKS (link, client)
            link_send_catalog(link);
}

void nameserver_client_ask(struct nameserver_client *client, const struct arbiter_request *request)
{
    proposer_start(&client->proposer, request);
    client->rounds = 0;
    client->request_ms = 0;
    begin_round(client);
}

struct nameserver_client *nameserver_client_new(const struct nameserver_client_setup *setup)
{
    struct nameserver_client *client = NEW(struct nameserver_client);
    client->setup = *setup;
    client->registered_at_ms = loop_now_ms(setup->loop);
    client->next_round = timer_new(setup->loop, begin_round, client);
    client->check_votes = (struct task){.run = check_votes, .arg = client};
    client->feed = catalog_feed_new();
    proposer_init(&client->proposer, setup->config->nameservers->count, loop_random(setup->loop));
    FOR_LINKS (link, client) {
        link->client = client;
        link->address = &setup->config->nameservers->items[link_index(link)];
    }
    merge_hints(client);
    return client;
}

void nameserver_client_make_arbiter(struct nameserver_client *client, struct store *store,
                                    arbiter_outcome_fn *on_outcome, void *arg)
{
    client->store = store;
    client->on_outcome = on_outcome;
    client->outcome_arg = arg;
}

void nameserver_client_connect(struct nameserver_client *client)
{
    FOR_LINKS (link, client)
        link_connect(link);
}

void nameserver_client_free(struct nameserver_client *client)
{
    Cluster__Unregister request = CLUSTER__UNREGISTER__INIT;
    FOR_LINKS (link, client) {
        link_request(link, CLUSTER__TYPE__UNREGISTER, &request);
        channel_close(link->channel);
    }
    task_cancel(&client->check_votes);
    timer_free(client->next_round);
    catalog_feed_free(client->feed);
    free(client);
}

const struct group_hints *nameserver_client_hints(const struct nameserver_client *client)
{
    return &client->hints;
}

uint64_t nameserver_client_founding_ms(const struct nameserver_client *client)
{
    return MAXIMUM(loop_wall_ms(client->setup.loop), client->hints.latest_founded_ms + 1);
}

struct master_hint nameserver_client_master(const struct nameserver_client *client)
{
    return (struct master_hint){&client->master, client->master_epoch};
}

struct peer_formats *nameserver_client_peer_formats(struct nameserver_client *client)
{
    return &client->peer_formats;
}

struct catalog_feed *nameserver_client_catalog_feed(struct nameserver_client *client)
{
    return client->setup.config->nameservers->count > 0 ? client->feed : NULL;
}

bool nameserver_client_reaches(const struct nameserver_client *client, size_t index)
{
    return client->links[index].channel != NULL && !client->links[index].is_reported_down;
}

bool nameserver_client_has_majority(const struct nameserver_client *client)
{
    size_t count = 0;
    for (size_t i = 0; i < client->setup.config->nameservers->count; i++)
        count += nameserver_client_reaches(client, i);
    return 2 * count > client->setup.config->nameservers->count;
}
