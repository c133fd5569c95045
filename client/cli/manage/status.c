/* tandemq status */

#include "client/cli/cli.h"
#include "proto/data_format.h"

#include <inttypes.h>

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

void status_print_misses(const struct view *view, const Cluster__Broker *broker)
{
    char address[ADDRESS_TEXT_MAX];
    for (size_t i = 0; i < view->source_count; i++)
        if (view_misses(view, i, broker))
            cli_say(
                "      not registered at name server %s, so failover is at risk; if that lasts, check this "
                "broker's --nameservers",
                address_format(address, &view->sources[i].address));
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
                broker->name, widths.address, text, report_broker_role(broker), broker->state, broker->epoch,
                broker->position, broker->messages);
    if (broker->detail[0] != '\0')
        cli_say("      %s", broker->detail);
    if (broker->remedy[0] != '\0')
        cli_say("      remedy: %s", broker->remedy);
    if (broker->disk_low)
        cli_say("      DISK NEARLY FULL: sends are refused; consume messages or free some space");
    print_scrub(broker->scrub);
    status_print_misses(view, broker);
}

static void print_bridges(const Cluster__Broker *master)
{
    for (size_t i = 0; i < master->n_bridges; i++) {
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

static void print_master(const Cluster__Broker *master)
{
    if (master->upgrade_wait[0] != '\0')
        cli_say("  data format %u; the rise to %u waits %s", master->data_format, master->newest_format,
                master->upgrade_wait);
    else
        cli_say("  data format %u", format_or_first(master->data_format));
    for (size_t i = 0; i < master->n_laggards; i++) {
        const Cluster__Laggard *laggard = master->laggards[i];
        cli_say("  slow subscriber %s on topic %s: %" PRIu64 " messages (%" PRIu64 " KiB) behind, %" PRIu64
                " dropped",
                laggard->subscriber, laggard->topic, laggard->messages, laggard->bytes / 1024,
                laggard->dropped);
    }
    print_bridges(master);
}

static void print_group(const struct view *view, const struct group_view *group)
{
    struct widths widths = measure(group);
    const char *remedy = view_remedy(view, group);
    const char *fate = group->is_retired ? ", retired" : group->is_draining ? ", draining" : "";
    if (view->direct && group->master == NULL)
        cli_say("no master");
    else if (group->name[0] == '\0')
        cli_say("a lone broker: %s, epoch %" PRIu64, report_group_state(group), group->epoch);
    else
        cli_say("group %s: %s, epoch %" PRIu64 "%s%s", group->name, report_group_state(group), group->epoch,
                group->is_default && view->group_count > 1 ? ", default" : "", fate);
    if (group->broker_count == 0)
        cli_say("  no broker is registered");
    else
        cli_say("  %-*s  %-*s  ROLE     STATE%s", widths.name, "BROKER", widths.address, "ADDRESS",
                view->direct ? "" : "         EPOCH    POSITION    MESSAGES");
    for (size_t i = 0; i < group->broker_count; i++)
        print_broker(view, group->brokers[i], widths);
    if (group->master != NULL)
        print_master(group->master);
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
                source->answered ? votes[view_vote(view, i)] : source->failure.text);
    }
}

static int run_status(void *arg)
{
    const struct invocation *cli = arg;
    struct view view;
    struct error err;
    int rc = view_take(&view, &cli->api.target, cli->api.target.timeout_ms, &err);
    if (rc == 0 && cli->json)
        cli_print_json(report_json(&view));
    else if (rc == 0)
        print_table(&view);
    view_free(&view);
    return rc == 0 ? EXIT_SUCCESS : cli_fail_with_hint(err.text);
}

static const struct option_spec status_options[] = {
    JSON_FLAG("print one JSON object"),
    TARGET_OPTIONS("1s", "how long to wait for a server's answer"),
};

const struct command status_command = {
    .name = "status",
    .summary = "show groups, brokers and name servers",
    .description = "Shows each group's brokers, and the name servers, from the answers of all name servers.\n"
                   "Where an operator is needed, it names the command. Exits 0 if any server answers.\n",
    .options = {status_options, COUNT_OF(status_options)},
    .run = run_status,
};
