#include "proto/master_search.h"

#include <inttypes.h>

enum {
    MASTER_FIRST_MS = 100,   /* for the name servers to list the master, before others are tried */
    LISTING_FRESH_MS = 1000, /* what a name server said of a broker holds this long */
};

static uint64_t version_of(const Cluster__Broker *broker)
{
    return broker->record != NULL ? broker->record->version : 0;
}

bool listed_is_newer(const Cluster__Broker *a, const Cluster__Broker *b)
{
    if (a->epoch != b->epoch)
        return a->epoch > b->epoch;
    return version_of(a) != version_of(b) ? version_of(a) > version_of(b) : a->position > b->position;
}

const Cluster__Broker *listed_newest(const Cluster__Broker *const *brokers, size_t count, Cluster__Role role)
{
    const Cluster__Broker *newest = NULL;
    for (size_t i = 0; i < count; i++)
        if (brokers[i]->role == role && (newest == NULL || listed_is_newer(brokers[i], newest)))
            newest = brokers[i];
    return newest;
}

const Cluster__Broker *listed_master(const Cluster__Broker *const *brokers, size_t count,
                                     uint64_t record_epoch)
{
    const Cluster__Broker *master = listed_newest(brokers, count, CLUSTER__ROLE__MASTER);
    return master != NULL && master->epoch >= record_epoch ? master : NULL;
}

static const Cluster__Broker *master_of(const Cluster__Group *group)
{
    return listed_master((const Cluster__Broker *const *)group->brokers, group->n_brokers,
                         group->record != NULL ? group->record->epoch : 0);
}

void master_search_init(struct master_search *search, const struct address_list *nameservers,
                        const struct address_list *brokers, const char *group)
{
    _Static_assert((int)SEARCH_BROKERS_MAX >= (int)ADDRESS_LIST_MAX, "a full list of brokers fits");
    *search = (struct master_search){.nameserver_count = nameservers->count};
    for (size_t i = 0; i < nameservers->count; i++)
        search->contacts[search->count++] = (struct contact){nameservers->items[i], .is_nameserver = true};
    for (size_t i = 0; i < brokers->count; i++)
        search->contacts[search->count++].address = brokers->items[i];
    TEXT_COPY(search->group, group);
}

void master_search_stop(struct master_search *search)
{
    for (size_t i = 0; search->is_active && i < search->count; i++) {
        search->contacts[i].is_asked = false;
        if (!search->contacts[i].is_nameserver)
            search->contacts[i].reason.text[0] = '\0';
    }
    search->is_active = false;
}

static bool is_worth_greeting(const struct master_search *search, const struct contact *broker,
                              const struct search_turn *turn)
{
    /* A Hello would close the connection that we have, so only a new epoch there justifies one. */
    if (turn->current != NULL && address_equal(turn->current, &broker->address))
        return broker->master_epoch > search->welcomed_epoch;
    if (broker->master_epoch != 0 && turn->now_ms - broker->listed_ms < LISTING_FRESH_MS)
        return broker->master_epoch >= search->listed_epoch;
    return search->nameserver_count == 0 || search->welcomed_epoch > 0 ||
           turn->now_ms - search->started_ms >= MASTER_FIRST_MS;
}

bool master_search_should_ask(struct master_search *search, struct contact *contact,
                              const struct search_turn *turn)
{
    if (!search->is_active) {
        search->is_active = true;
        search->started_ms = turn->now_ms;
        search->listed_epoch = search->serving.port = 0;
    }
    if (contact->is_asked || turn->now_ms < contact->retry_ms ||
        (!contact->is_nameserver && !is_worth_greeting(search, contact, turn)))
        return false;
    contact->is_asked = true;
    contact->asked_ms = turn->now_ms;
    return true;
}

static void ask_later(struct contact *contact, const struct search_turn *turn)
{
    contact->is_asked = false;
    contact->retry_ms = turn->now_ms + turn->pause_ms;
}

static struct contact *remember_broker(struct master_search *search, const struct address *address)
{
    struct contact *place = &search->contacts[search->nameserver_count];
    for (struct contact *broker = place; broker < search->contacts + search->count; broker++) {
        if (address_equal(&broker->address, address))
            return broker;
        if (broker->listed_ms < place->listed_ms)
            place = broker;
    }
    if (search->count - search->nameserver_count < SEARCH_BROKERS_MAX)
        place = &search->contacts[search->count++];
    *place = (struct contact){.address = *address};
    return place;
}

static void learn_broker(struct master_search *search, const Cluster__Broker *listed,
                         const Cluster__Broker *master, uint64_t now_ms)
{
    if (listed->port == 0 || listed->port > UINT16_MAX || !text_is_printable(listed->host, HOST_MAX))
        return;
    struct address address = address_of(listed->host, (uint16_t)listed->port);
    struct contact *broker = remember_broker(search, &address);
    uint64_t master_epoch = listed == master ? listed->epoch : 0;
    if (master_epoch > broker->master_epoch)
        broker->retry_ms = now_ms;
    broker->listed_ms = now_ms;
    broker->master_epoch = master_epoch;
    if (master_epoch > search->listed_epoch)
        search->serving.port = 0;
    search->listed_epoch = MAXIMUM(search->listed_epoch, master_epoch);
    if (listed == master && listed->serving && master_epoch == search->listed_epoch)
        search->serving = address;
}

static void choose_group(struct master_search *search, const Cluster__Routes *routes)
{
    const Cluster__Group *chosen = routes->n_groups == 1 ? routes->groups[0] : NULL;
    for (size_t i = 0; i < routes->n_groups; i++) {
        const Cluster__Broker *master = master_of(routes->groups[i]);
        if (master != NULL && master->serving && (chosen == NULL || routes->groups[i]->is_default))
            chosen = routes->groups[i];
    }
    if (chosen != NULL)
        TEXT_COPY(search->group, chosen->name);
    search->has_seen_several_groups = routes->n_groups > 1;
}

void master_search_on_routes(struct master_search *search, struct contact *nameserver,
                             const Cluster__Routes *routes, const struct search_turn *turn)
{
    ask_later(nameserver, turn);
    search->has_routes = true;
    search->last_nameserver = (size_t)(nameserver - search->contacts);
    if (search->group[0] == '\0')
        choose_group(search, routes);
    if (search->group[0] != '\0')
        error_format(&nameserver->reason, "knows no broker of group %s", search->group);
    else
        error_format(&nameserver->reason, "knows no %s", routes->n_groups > 0 ? "master" : "broker");
    for (size_t i = 0; i < routes->n_groups; i++) {
        const Cluster__Group *group = routes->groups[i];
        if (strcmp(group->name, search->group) != 0)
            continue;
        search->is_group_listed = true;
        for (size_t j = 0; j < group->n_brokers; j++)
            learn_broker(search, group->brokers[j], master_of(group), turn->now_ms);
    }
}

bool master_search_on_welcome(struct master_search *search, struct contact *broker, uint64_t epoch,
                              const char *group, const struct search_turn *turn)
{
    ask_later(broker, turn);
    if (epoch < MAXIMUM(search->listed_epoch, search->welcomed_epoch + (turn->current != NULL)))
        return error_set(&broker->reason, false, "is the master of epoch %" PRIu64 ", which is over", epoch);
    search->welcomed_epoch = epoch;
    TEXT_COPY(search->group, group);
    master_search_stop(search);
    return true;
}

bool master_search_on_failure(struct master_search *search, struct contact *contact, bool is_mismatched,
                              const struct search_turn *turn)
{
    ask_later(contact, turn);
    contact->is_mismatched = is_mismatched;
    for (size_t i = 0; i < (search->nameserver_count > 0 ? search->nameserver_count : search->count); i++)
        if (!search->contacts[i].is_mismatched)
            return true;
    return search->welcomed_epoch != 0;
}

int master_search_conclude(const struct master_search *search, uint64_t now_ms, struct address *master,
                           struct error *err)
{
    /* The first to answer may be the last to have heard of a failover. */
    bool is_sure = search->serving.port != 0 && now_ms - search->started_ms >= MASTER_FIRST_MS;
    for (size_t i = 0; !is_sure && i < search->nameserver_count; i++)
        if (search->contacts[i].is_asked)
            return ERR_BUSY;
    *master = search->serving;
    if (master->port != 0)
        return 0;
    if (!search->has_routes) {
        master_search_explain(search, err);
        return ERR_NOT_FOUND;
    }
    char address[ADDRESS_TEXT_MAX];
    error_format(
        err, search->is_group_listed ? "group %s has no master for native clients" : "it knows no group %s",
        search->group);
    return error_wrap(err, ERR_NOT_FOUND, "name server %s",
                      address_format(address, &search->contacts[search->last_nameserver].address));
}

void master_search_blame(struct master_search *search, const struct address *address,
                         const struct error *reason)
{
    for (size_t i = search->nameserver_count; i < search->count; i++)
        if (address_equal(&search->contacts[i].address, address))
            search->contacts[i].reason = *reason;
}

void master_search_explain(const struct master_search *search, struct error *err)
{
    size_t first = search->count > search->nameserver_count ? search->nameserver_count : 0;
    err->text[0] = '\0';
    for (const struct contact *each = search->contacts + first; each < search->contacts + search->count;
         each++) {
        char address[ADDRESS_TEXT_MAX];
        error_append(err, "%s%s %s: %s", err->text[0] != '\0' ? "; " : "",
                     each->is_nameserver ? "name server" : "broker", address_format(address, &each->address),
                     each->reason.text[0] != '\0' ? each->reason.text : "no answer");
    }
}
