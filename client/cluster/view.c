#include "client/cluster/view.h"

#include "proto/master_search.h"

#include <stdlib.h>
#include <sys/random.h>

static struct group_view *group_named(struct view *view, const char *name)
{
    size_t index = 0;
    while (index < view->group_count && strcmp(view->groups[index].name, name) < 0)
        index++;
    if (index < view->group_count && strcmp(view->groups[index].name, name) == 0)
        return &view->groups[index];
    view->groups = reallocarray(view->groups, view->group_count + 1, sizeof *view->groups);
    ASSERT(view->groups != NULL);
    struct group_view *group = &view->groups[index];
    memmove(group + 1, group, (view->group_count++ - index) * sizeof *group);
    *group = (struct group_view){.name = name};
    return group;
}

static void add_record(struct group_view *group, const Cluster__Record *record)
{
    const Cluster__Record *known = group->record;
    if (record != NULL && (known == NULL || record->epoch > known->epoch ||
                           (record->epoch == known->epoch && record->version > known->version)))
        group->record = record;
}

static int compare_brokers(const Cluster__Broker *a, const Cluster__Broker *b)
{
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strcmp(a->host, b->host);
    return order != 0 ? order : (a->port > b->port) - (a->port < b->port);
}

static void add_broker(struct group_view *group, const Cluster__Broker *broker)
{
    size_t index = 0;
    add_record(group, broker->record);
    while (index < group->broker_count && compare_brokers(group->brokers[index], broker) < 0)
        index++;
    if (index < group->broker_count && compare_brokers(group->brokers[index], broker) == 0) {
        if (listed_is_newer(broker, group->brokers[index]))
            group->brokers[index] = broker;
    } else if (group->broker_count < VIEW_BROKERS_MAX) {
        for (size_t i = group->broker_count++; i > index; i--)
            group->brokers[i] = group->brokers[i - 1];
        group->brokers[index] = broker;
    }
}

static bool is_in_sync(const Cluster__Broker *master, const Cluster__Broker *slave)
{
    if (master == NULL || slave == NULL || !master->in_sync || !slave->in_sync || master->record == NULL)
        return false;
    const Cluster__Record *record = master->record;
    if (record->keeper == CLUSTER__KEEPER__SHARED_STORE)
        return true;
    return master->epoch == slave->epoch &&
           (record->keeper == CLUSTER__KEEPER__DATABASE ||
            (record->slave != NULL && record->slave->store_id == slave->store_id));
}

static void find_roles(struct group_view *group)
{
    group->epoch = group->record != NULL ? group->record->epoch : 0;
    group->master = listed_master(group->brokers, group->broker_count, group->epoch);
    if (group->master != NULL)
        group->epoch = group->master->epoch;
    group->slave = listed_newest(group->brokers, group->broker_count, CLUSTER__ROLE__SLAVE);
    group->in_sync = is_in_sync(group->master, group->slave);
    group->is_retired = group->record != NULL && group->record->retired;
    if (view_is_served(group))
        group->is_draining = group->master->draining;
}

const Cluster__Routes *view_routes(const struct view *view, size_t source)
{
    return !view->direct && view->sources[source].answered ? view->sources[source].answer.header : NULL;
}

static void ask_nameservers(struct view *view, const struct target *target, uint64_t timeout_ms)
{
    Cluster__Query query = CLUSTER__QUERY__INIT;
    query.group = (char *)target->group;
    for (size_t i = 0; i < view->source_count; i++)
        probe_start(&view->sources[i], &target->nameservers.items[i], target->trust, &cluster_protocol,
                    CLUSTER__TYPE__QUERY, &query);
    probe_wait(view->sources, view->source_count, timeout_ms);
    for (size_t i = 0; i < view->source_count; i++) {
        struct probe *source = &view->sources[i];
        if (source->answered && source->answer.type != CLUSTER__TYPE__ROUTES) {
            source->answered = false;
            error_format(&source->failure, "an unexpected frame of type %u", source->answer.type);
        }
        const Cluster__Routes *routes = view_routes(view, i);
        for (size_t j = 0; routes != NULL && j < routes->n_groups; j++) {
            bool is_new = view_find_group(view, routes->groups[j]->name) == NULL;
            struct group_view *group = group_named(view, routes->groups[j]->name);
            add_record(group, routes->groups[j]->record);
            group->is_default |= is_new && routes->groups[j]->is_default;
            group->is_draining |= is_new && routes->groups[j]->draining;
            for (size_t k = 0; k < routes->groups[j]->n_brokers; k++)
                add_broker(group, routes->groups[j]->brokers[k]);
        }
    }
}

static void describe(Cluster__Broker *broker, struct probe *source, struct arena *arena)
{
    cluster__broker__init(broker);
    broker->host = source->address.host;
    broker->port = source->address.port;
    broker->state = source->answered ? "not-serving" : "unreachable";
    broker->detail = source->failure.text;
    if (source->answered && source->answer.type == NATIVE__TYPE__CLOSE)
        broker->detail = ((const Native__Close *)source->answer.header)->text;
    if (!source->answered || source->answer.type != NATIVE__TYPE__WELCOME)
        return;
    const Native__Welcome *welcome = source->answer.header;
    broker->name = welcome->broker;
    broker->group = welcome->group;
    broker->epoch = welcome->epoch;
    broker->role = CLUSTER__ROLE__MASTER;
    broker->serving = true;
    /* Whether it has a slave, a greeting does not tell. */
    broker->state = welcome->group[0] == '\0' ? "alone" : "master";
    broker->detail = welcome->passed_on ? "another broker has this address, and passes clients on" : "";
    const Cluster__Broker *status = arena_unpack(arena, &cluster__broker__descriptor,
                                                 (struct bytes){welcome->status.data, welcome->status.len});
    if (status != NULL) {
        broker->n_bridges = status->n_bridges;
        broker->bridges = status->bridges;
        broker->scrub = status->scrub;
        broker->disk_low = status->disk_low;
        broker->data_format = status->data_format;
        broker->newest_format = status->newest_format;
        broker->upgrade_wait = status->upgrade_wait;
    }
    frame_socket_tell(&source->socket, NATIVE__TYPE__GOODBYE, &(Native__Goodbye)NATIVE__GOODBYE__INIT);
}

/* Only a master says which group it is in; the others are shown with it. */
static void greet_brokers(struct view *view, const struct target *target, uint64_t timeout_ms)
{
    uint8_t id[16] = {0};
    Native__Hello hello = NATIVE__HELLO__INIT;
    hello.client_id = (ProtobufCBinaryData){sizeof id, id};
    hello.group = (char *)target->group;
    hello.user = (char *)target->user;
    hello.wants_status = true;
    hello.may_be_passed_on = view->source_count == 1;
    hello.password = (char *)target->password;
    for (size_t i = 0; i < view->source_count; i++) {
        ASSERT(getrandom(id, sizeof id, 0) == (ssize_t)sizeof id);
        probe_start(&view->sources[i], &target->brokers.items[i], target->trust, &native_protocol,
                    NATIVE__TYPE__HELLO, &hello);
    }
    probe_wait(view->sources, view->source_count, timeout_ms);
    const char *name = target->group;
    for (size_t i = 0; i < view->source_count; i++) {
        describe(&view->described[i], &view->sources[i], &view->arena);
        name = view->described[i].serving ? view->described[i].group : name;
    }
    for (size_t i = 0; i < view->source_count; i++)
        add_broker(group_named(view, view->described[i].serving ? view->described[i].group : name),
                   &view->described[i]);
}

static int explain_silence(const struct view *view, const struct target *target, struct error *err)
{
    error_format(err, "no %s answers", view->direct ? "broker" : "name server");
    for (size_t i = 0; i < view->source_count; i++) {
        char address[ADDRESS_TEXT_MAX];
        error_append(err, "%s %s: %s", i == 0 ? ":" : ";", address_format(address, &view->sources[i].address),
                     view->sources[i].failure.text);
    }
    if (target->is_default)
        error_append(err, "; name yours with --nameservers A,B,C, or a lone broker with --broker HOST");
    return ERR_IO;
}

static int check_logins(const struct view *view, struct error *err)
{
    for (size_t i = 0; view->direct && i < view->source_count; i++) {
        const struct probe *source = &view->sources[i];
        const Native__Close *close = source->answer.header;
        if (source->answered && source->answer.type == NATIVE__TYPE__CLOSE &&
            close->code == NATIVE__CODE__DENIED)
            return error_set(err, ERR_DENIED, "%s", close->text);
    }
    return 0;
}

int view_explain_groups(const struct view *view, const struct target *target, struct error *err)
{
    if (view->group_count == 0)
        return error_set(err, ERR_NOT_FOUND, "no broker%s%s is registered",
                         target->group[0] != '\0' ? " of group " : "", target->group);
    error_format(err, "there are several groups, so one must be named");
    for (size_t i = 0; i < view->group_count; i++)
        error_append(err, "%s %s", i > 0 ? "," : ":", view->groups[i].name);
    return ERR_INVALID;
}

int view_take(struct view *view, const struct target *target, uint64_t timeout_ms, struct error *err)
{
    memset(view, 0, sizeof *view);
    view->direct = target->brokers.count > 0;
    view->source_count = view->direct ? target->brokers.count : target->nameservers.count;
    (view->direct ? greet_brokers : ask_nameservers)(view, target, timeout_ms);
    for (size_t i = 0; i < view->group_count; i++)
        find_roles(&view->groups[i]);
    for (size_t i = 0; i < view->source_count; i++)
        if (view->sources[i].answered)
            return check_logins(view, err);
    return explain_silence(view, target, err);
}

void view_free(struct view *view)
{
    arena_reset(&view->arena);
    for (size_t i = 0; i < view->source_count; i++)
        frame_socket_close(&view->sources[i].socket);
    free(view->groups);
}

const struct group_view *view_find_group(const struct view *view, const char *name)
{
    for (size_t i = 0; i < view->group_count; i++)
        if (strcmp(view->groups[i].name, name) == 0)
            return &view->groups[i];
    return NULL;
}

const struct group_view *view_find_home(const struct view *view, const char *except)
{
    const struct group_view *home = NULL;
    for (const struct group_view *group = view->groups; group < view->groups + view->group_count; group++)
        if (view_takes_work(group) && (except == NULL || strcmp(group->name, except) != 0) &&
            (home == NULL || group->is_default))
            home = group;
    return home;
}
