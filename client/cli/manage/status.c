/* tandemq status */
#include "client/cli/messages/json.h"
#include "client/cli/votes.h"
#include "proto/data_format.h"

#include <inttypes.h>

struct status_config {
    struct target target;
    bool json;
};

static const char *state_of(const struct group_view *group)
{
    return group->master != NULL ? group->master->state : "no-master";
}

static const char *role_of(const Cluster__Broker *broker)
{
    return broker->role == CLUSTER__ROLE__MASTER  ? "master"
           : broker->role == CLUSTER__ROLE__SLAVE ? "slave"
                                                  : "waiting";
}

enum vote {
    VOTE_NOT_KNOWN,
    VOTE_YES,
    VOTE_NO, /* in some group */
};

static enum vote vote_of(const struct view *view, size_t source)
{
    enum vote vote = VOTE_NOT_KNOWN;
    for (size_t i = 0; view_routes(view, source) != NULL && i < view->group_count; i++)
        if (view_has_voters(&view->groups[i]) && vote != VOTE_NO)
            vote = view_votes(view, source, &view->groups[i]) ? VOTE_YES : VOTE_NO;
    return vote;
}

struct marks {
    bool is_default;
    bool is_draining;
    bool is_retired;
};

/* The first name server that lists the group has the word, unless its master can speak for itself. */
static struct marks marks_of(const struct view *view, const struct group_view *group)
{
    struct marks marks = {.is_retired = group->record != NULL && group->record->retired};
    for (size_t source = view->source_count; source > 0; source--) {
        const Cluster__Routes *routes = view_routes(view, source - 1);
        for (size_t i = 0; routes != NULL && i < routes->n_groups; i++) {
            if (strcmp(routes->groups[i]->name, group->name) != 0)
                continue;
            marks.is_default = routes->groups[i]->is_default;
            marks.is_draining = routes->groups[i]->draining;
        }
    }
    if (group->master != NULL && group->master->serving)
        marks.is_draining = group->master->draining;
    return marks;
}

static json_t *json_of_place(const Cluster__Broker *broker)
{
    if (broker == NULL)
        return json_null();
    return cli_need(json_pack("{so so so}", "name", json_of_text(broker->name), "host",
                              json_of_text(broker->host), "port", json_of_count(broker->port)));
}

static json_t *json_of_misses(const struct view *view, const Cluster__Broker *broker)
{
    char address[ADDRESS_TEXT_MAX];
    json_t *misses = cli_need(json_array());
    for (size_t i = 0; i < view->source_count; i++)
        if (view_misses(view, i, broker))
            json_array_append_new(misses, json_of_text(address_format(address, &view->sources[i].address)));
    return misses;
}

static json_t *json_of_scrub(const Cluster__Scrub *scrub)
{
    if (scrub == NULL)
        return json_null();
    return cli_need(json_pack("{so so so so sb so}", "percent", json_of_count(scrub->percent), "passes",
                              json_of_count(scrub->passes), "findings", json_of_count(scrub->findings),
                              "repairs", json_of_count(scrub->repairs), "damaged", scrub->damaged, "repair",
                              json_of_text(scrub->repair)));
}

static json_t *json_of_broker(const struct view *view, const Cluster__Broker *broker)
{
    json_t *object = json_of_place(broker);
    bool has_role = !view->direct || broker->serving;
    json_object_set_new(object, "role", has_role ? json_string(role_of(broker)) : json_null());
    json_object_set_new(object, "state", json_of_text(broker->state));
    json_object_set_new(object, "detail", json_of_text(broker->detail));
    json_object_set_new(object, "remedy", json_of_text(broker->remedy));
    json_object_set_new(object, "epoch", has_role ? json_of_count(broker->epoch) : json_null());
    json_object_set_new(object, "position", view->direct ? json_null() : json_of_count(broker->position));
    json_object_set_new(object, "messages", view->direct ? json_null() : json_of_count(broker->messages));
    json_object_set_new(object, "store_id", view->direct ? json_null() : json_of_store_id(broker->store_id));
    json_object_set_new(object, "version", view->direct ? json_null() : json_of_text(broker->release));
    json_object_set_new(object, "newest_data_format",
                        has_role ? json_of_count(format_or_first(broker->newest_format)) : json_null());
    json_object_set_new(object, "missing_at", view->direct ? json_null() : json_of_misses(view, broker));
    json_object_set_new(object, "disk_low", json_boolean(broker->disk_low));
    json_object_set_new(object, "scrub", json_of_scrub(broker->scrub));
    return object;
}

static json_t *json_of_laggards(const Cluster__Broker *master)
{
    json_t *laggards = cli_need(json_array());
    for (size_t i = 0; master != NULL && i < master->n_laggards; i++) {
        const Cluster__Laggard *laggard = master->laggards[i];
        json_array_append_new(
            laggards, cli_need(json_pack(
                          "{so so so so so}", "subscriber", json_of_text(laggard->subscriber), "topic",
                          json_of_text(laggard->topic), "messages", json_of_count(laggard->messages), "bytes",
                          json_of_count(laggard->bytes), "dropped", json_of_count(laggard->dropped))));
    }
    return laggards;
}

static json_t *json_of_bridges(const Cluster__Broker *master)
{
    json_t *bridges = cli_need(json_array());
    for (size_t i = 0; master != NULL && i < master->n_bridges; i++) {
        const Cluster__Bridge *bridge = master->bridges[i];
        json_array_append_new(
            bridges,
            cli_need(json_pack("{so so so so so}", "name", json_of_text(bridge->name), "state",
                               json_of_text(bridge->state), "detail", json_of_text(bridge->detail), "moved",
                               json_of_count(bridge->moved), "refused", json_of_count(bridge->refused))));
    }
    return bridges;
}

static json_t *json_of_group(const struct view *view, const struct group_view *group)
{
    json_t *slave = json_of_place(group->slave);
    if (group->slave != NULL)
        json_object_set_new(slave, "in_sync", json_boolean(group->in_sync));
    json_t *brokers = json_array();
    for (size_t i = 0; i < group->broker_count; i++)
        json_array_append_new(brokers, json_of_broker(view, group->brokers[i]));
    const char *remedy = view_remedy(view, group);
    struct marks marks = marks_of(view, group);
    const Cluster__Broker *master = group->master;
    return json_pack("{so so so so so so so so ss sb sb sb so so}", "name", json_of_text(group->name),
                     "epoch", json_of_count(group->epoch), "state", json_of_text(state_of(group)), "master",
                     json_of_place(group->master), "slave", slave, "brokers", brokers, "slow_subscribers",
                     json_of_laggards(group->master), "bridges", json_of_bridges(group->master), "remedy",
                     remedy != NULL ? remedy : "", "default", marks.is_default, "draining", marks.is_draining,
                     "retired", marks.is_retired, "data_format",
                     master != NULL ? json_of_count(format_or_first(master->data_format)) : json_null(),
                     "upgrade_wait", json_of_text(master != NULL ? master->upgrade_wait : ""));
}

static json_t *json_of_nameserver(const struct view *view, size_t index)
{
    const struct probe *source = &view->sources[index];
    const Cluster__Routes *routes = view_routes(view, index);
    enum vote vote = vote_of(view, index);
    return json_pack("{ss si sb so so so}", "host", source->address.host, "port", source->address.port,
                     "reachable", routes != NULL, "votes",
                     vote == VOTE_NOT_KNOWN ? json_null() : json_boolean(vote == VOTE_YES), "store_id",
                     routes != NULL ? json_of_store_id(routes->store_id) : json_null(), "detail",
                     json_of_text(routes != NULL ? "" : source->failure.text));
}

static void print_json(const struct view *view)
{
    json_t *groups = json_array();
    json_t *nameservers = json_array();
    for (size_t i = 0; i < view->group_count; i++)
        json_array_append_new(groups, cli_need(json_of_group(view, &view->groups[i])));
    for (size_t i = 0; !view->direct && i < view->source_count; i++)
        json_array_append_new(nameservers, cli_need(json_of_nameserver(view, i)));
    json_print(json_pack("{so so}", "groups", groups, "nameservers", nameservers));
}

struct widths {
    int name;
    int address;
};

static struct widths measure(const struct group_view *group)
{
    struct widths widths = {(int)strlen("BROKER"), (int)strlen("ADDRESS")};
    for (size_t i = 0; i < group->broker_count; i++) {
        char text[ADDRESS_TEXT_MAX];
        struct address address = view_address_of(group->brokers[i]);
        widths.name = MAXIMUM(widths.name, (int)strnlen(group->brokers[i]->name, LABEL_MAX));
        widths.address = MAXIMUM(widths.address, (int)strlen(address_format(text, &address)));
    }
    return widths;
}

static void print_scrub(const Cluster__Scrub *scrub)
{
    if (scrub == NULL)
        return;
    cli_say("      scrub: pass %" PRIu64 " at %u%%, %" PRIu64 " findings, %" PRIu64 " repairs",
            scrub->passes + (scrub->percent < 100), scrub->percent, scrub->findings, scrub->repairs);
    if (scrub->damaged)
        cli_say("      DAMAGED: %s", scrub->repair);
}

static void print_broker(const struct view *view, const Cluster__Broker *broker, struct widths widths)
{
    char text[ADDRESS_TEXT_MAX];
    struct address address = view_address_of(broker);
    address_format(text, &address);
    if (view->direct)
        cli_say("  %-*s  %-*s  %-7s  %s", widths.name, broker->serving ? broker->name : "-", widths.address,
                text, broker->serving ? "master" : "-", broker->state);
    else
        cli_say("  %-*s  %-*s  %-7s  %-12s  %5" PRIu64 "  %10" PRIu64 "  %10" PRIu64, widths.name,
                broker->name, widths.address, text, role_of(broker), broker->state, broker->epoch,
                broker->position, broker->messages);
    if (broker->detail[0] != '\0')
        cli_say("      %s", broker->detail);
    if (broker->remedy[0] != '\0')
        cli_say("      remedy: %s", broker->remedy);
    if (broker->disk_low)
        cli_say("      DISK NEARLY FULL: sends are refused; consume messages or free some space");
    print_scrub(broker->scrub);
    view_print_misses(view, broker);
}

static void print_laggards(const Cluster__Broker *master)
{
    for (size_t i = 0; master != NULL && i < master->n_laggards; i++) {
        const Cluster__Laggard *laggard = master->laggards[i];
        cli_say("  slow subscriber %s on topic %s: %" PRIu64 " messages (%" PRIu64 " KiB) behind, %" PRIu64
                " dropped",
                laggard->subscriber, laggard->topic, laggard->messages, laggard->bytes / 1024,
                laggard->dropped);
    }
}

static void print_bridges(const Cluster__Broker *master)
{
    for (size_t i = 0; master != NULL && i < master->n_bridges; i++) {
        const Cluster__Bridge *bridge = master->bridges[i];
        cli_say("  bridge %s: %s, %" PRIu64 " moved, %" PRIu64 " refused", bridge->name, bridge->state,
                bridge->moved, bridge->refused);
        /* A drain lists its queues with semicolons between them. */
        for (const char *rest = bridge->detail; *rest != '\0';) {
            const char *end = strstr(rest, "; ");
            size_t size = end != NULL ? (size_t)(end - rest) : strlen(rest);
            cli_say("      %.*s", (int)size, rest);
            rest += size + (end != NULL ? strlen("; ") : 0);
        }
    }
}

static void print_format(const Cluster__Broker *master)
{
    if (master != NULL && master->upgrade_wait[0] != '\0')
        cli_say("  data format %u; the rise to %u waits %s", master->data_format, master->newest_format,
                master->upgrade_wait);
    else if (master != NULL)
        cli_say("  data format %u", format_or_first(master->data_format));
}

static void print_group(const struct view *view, const struct group_view *group)
{
    struct widths widths = measure(group);
    const char *remedy = view_remedy(view, group);
    struct marks marks = marks_of(view, group);
    const char *fate = marks.is_retired ? ", retired" : marks.is_draining ? ", draining" : "";
    if (view->direct && group->master == NULL)
        cli_say("no master");
    else if (group->name[0] == '\0')
        cli_say("a lone broker: %s, epoch %" PRIu64, state_of(group), group->epoch);
    else
        cli_say("group %s: %s, epoch %" PRIu64 "%s%s", group->name, state_of(group), group->epoch,
                marks.is_default && view->group_count > 1 ? ", default" : "", fate);
    if (group->broker_count == 0)
        cli_say("  no broker is registered");
    else
        cli_say("  %-*s  %-*s  ROLE     STATE%s", widths.name, "BROKER", widths.address, "ADDRESS",
                view->direct ? "" : "         EPOCH    POSITION    MESSAGES");
    for (size_t i = 0; i < group->broker_count; i++)
        print_broker(view, group->brokers[i], widths);
    print_format(group->master);
    print_laggards(group->master);
    print_bridges(group->master);
    if (remedy != NULL)
        cli_say("  remedy: %s", remedy);
}

static void print_table(const struct view *view)
{
    static const char *const votes[] = {
        [VOTE_NOT_KNOWN] = "", [VOTE_YES] = ", votes", [VOTE_NO] = ", no vote"};
    if (view->group_count == 0)
        cli_say("no broker is registered");
    for (size_t i = 0; i < view->group_count; i++)
        print_group(view, &view->groups[i]);
    for (size_t i = 0; !view->direct && i < view->source_count; i++) {
        char address[ADDRESS_TEXT_MAX];
        const struct probe *source = &view->sources[i];
        cli_say("name server %s: %s%s", address_format(address, &source->address),
                source->answered ? "reachable" : "unreachable: ",
                source->answered ? votes[vote_of(view, i)] : source->failure.text);
    }
}

static int run_status(const struct command *command, int word_count, char **words)
{
    struct status_config config = {0};
    struct view view;
    struct error err;
    int exit_code = cli_load(command, word_count, words, &config.target, NULL);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    int rc = view_take(&view, &config.target, config.target.timeout_ms, &err);
    if (rc == 0)
        (config.json ? print_json : print_table)(&view);
    view_free(&view);
    return rc == 0 ? EXIT_SUCCESS : cli_fail(EXIT_FAILURE, "%s%s", err.text, cli_hint(err.text));
}

static const struct option_spec status_options[] = {
    {"json", offsetof(struct status_config, json), &option_switch, .help = "print one JSON object",
     .flag_only = true},
    TARGET_OPTIONS("1s", "how long to wait for a server's answer"),
};

const struct command status_command = {
    .name = "status",
    .arguments = "",
    .summary = "show groups, brokers and name servers",
    .description = "Shows each group's brokers, and the name servers, from the answers of all name servers.\n"
                   "Where an operator is needed, it names the command. Exits 0 if any server answers.\n",
    .options = {status_options, COUNT_OF(status_options)},
    .run = run_status,
};
