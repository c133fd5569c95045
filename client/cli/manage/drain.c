/* tandemq drain and retire: taking a group out of its cluster. */
#include "client/cli/manage/groups.h"
#include "client/cli/manage/listing.h"
#include "client/cli/manage/spanning.h"
#include "client/cli/messages/json.h"
#include "client/cli/view.h"
#include "client/net/clock.h"

#include <inttypes.h>
#include <poll.h>

enum {
    VIEW_WAIT_MS = 1000,
    RETIRE_POLL_MS = 20,
};

struct drain_config {
    struct api api;
    bool undo;
    bool force;
};

static int load(const struct command *command, int word_count, char **words, struct drain_config *config)
{
    int exit_code = cli_load(command, word_count, words, &config->api.target, NULL);
    if (exit_code == CLI_GO_ON &&
        (config->api.target.group[0] == '\0' || config->api.target.brokers.count > 0))
        return cli_fail(EXIT_USAGE, "%s needs name servers, and --group NAME", command->name);
    return exit_code;
}

/* Removes from the object of streams those that the group has. */
static int strike_held(struct api *api, void *streams)
{
    json_t *rows = cli_need(json_array());
    int exit_code = listing_fetch(api, &stream_listing, NULL, rows);
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_del(streams, json_text_at(json_array_get(rows, i), "destination", ""));
    json_decref(rows);
    return exit_code;
}

static int copy_stream(struct api *heir, const json_t *row)
{
    const char *stream = json_text_at(row, "destination", "");
    int exit_code = spanning_copy_stream(heir, row);
    if (exit_code == EXIT_SUCCESS && !heir->json)
        cli_say("created %s on group %s", stream, heir->target.group);
    return exit_code;
}

/* A RocketMQ producer would find nowhere to send: it creates only topics that have no route at all. */
static int hand_on_streams(struct api *api, const json_t *others, const char *heir_name)
{
    struct api heir = api_of_group(api, heir_name);
    json_t *rows = cli_need(json_array());
    json_t *lone = cli_need(json_object());
    int exit_code = listing_fetch(api, &stream_listing, NULL, rows);
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set(lone, json_text_at(json_array_get(rows, i), "destination", ""),
                        json_array_get(rows, i));
    if (exit_code == EXIT_SUCCESS && json_object_size(lone) > 0)
        exit_code = groups_visit(api, others, strike_held, lone);
    for (void *at = json_object_iter(lone); exit_code == EXIT_SUCCESS && at != NULL;
         at = json_object_iter_next(lone, at))
        exit_code = copy_stream(&heir, json_object_iter_value(at));
    for (size_t i = 0; exit_code == EXIT_SUCCESS && i < json_array_size(rows); i++)
        if (json_count_at(json_array_get(rows, i), "consumer_groups") > 0)
            exit_code = spanning_share_consumer_groups(
                api, json_text_at(json_array_get(rows, i), "destination", ""), others);
    json_decref(lone);
    json_decref(rows);
    return exit_code;
}

static int provide_heir(struct api *api, const struct view *view)
{
    const char *name = api->target.group;
    const struct group_view *heir = view_find_home(view, name);
    if (heir == NULL)
        return cli_fail(EXIT_FAILURE, "no other group could take the work of %s; add one first", name);
    json_t *others = cli_need(json_array());
    int exit_code = EXIT_SUCCESS;
    for (const struct group_view *group = view->groups; group < view->groups + view->group_count; group++) {
        if (strcmp(group->name, name) == 0 || group->is_draining || view_is_retired(group))
            continue;
        json_array_append_new(others, json_string(group->name));
        if (group->master == NULL && exit_code == EXIT_SUCCESS)
            exit_code = cli_fail(EXIT_FAILURE, "group %s would get the work of %s, and has no master",
                                 group->name, name);
    }
    if (exit_code == EXIT_SUCCESS)
        exit_code = hand_on_streams(api, others, heir->name);
    json_decref(others);
    return exit_code;
}

static int prepare(struct api *api, bool is_undoing)
{
    struct api whole = api_of_group(api, "");
    struct view view;
    int exit_code = api_take_view(&whole, &view);
    const struct group_view *group =
        exit_code == EXIT_SUCCESS ? view_find_group(&view, api->target.group) : NULL;
    if (exit_code == EXIT_SUCCESS && group == NULL)
        exit_code = cli_fail(EXIT_FAILURE, "the cluster has no group %s", api->target.group);
    if (exit_code == EXIT_SUCCESS && !is_undoing)
        exit_code = provide_heir(api, &view);
    view_free(&view);
    return exit_code;
}

static void print_remainder(const char *group, const json_t *answer)
{
    static const char *const kinds[][2] = {
        {"messages", "messages in queues"},
        {"unread", "messages that consumer groups have not read"},
        {"unclaimed", "messages in streams without a consumer group, until the streams are deleted there"},
        {"subscriptions", "durable subscriptions"},
        {"transactions", "prepared transactions"},
    };
    uint64_t total = 0;
    cli_say("group %s is draining", group);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        uint64_t count = json_count_at(answer, kinds[i][0]);
        total += count;
        if (count > 0)
            cli_say("  left: %" PRIu64 " %s", count, kinds[i][1]);
    }
    if (total == 0)
        cli_say("  nothing is left to consume; `tandemq retire --group %s` removes it", group);
}

static bool comes_true(bool (*holds)(const struct target *target), const struct target *target)
{
    for (uint64_t started_ms = clock_ms(); !holds(target); poll(NULL, 0, RETIRE_POLL_MS))
        if (clock_ms() - started_ms >= target->timeout_ms)
            return false;
    return true;
}

/* A retirement is in the group record, which the master changes only after the drain has ended. */
static bool is_in_service(const struct target *target)
{
    struct view view;
    struct error ignored;
    view_take(&view, target, VIEW_WAIT_MS, &ignored);
    const Cluster__Broker *master = view.group_count == 1 ? view.groups[0].master : NULL;
    bool is_so = master != NULL && !view_is_retired(&view.groups[0]) &&
                 (master->record == NULL || !master->record->retired);
    view_free(&view);
    return is_so;
}

static int run_drain(const struct command *command, int word_count, char **words)
{
    struct drain_config config = {0};
    json_t *answer = NULL;
    int exit_code = load(command, word_count, words, &config);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    exit_code = prepare(&config.api, config.undo);
    if (exit_code == EXIT_SUCCESS)
        exit_code = api_call(
            &config.api, &(struct api_request){config.undo ? "DELETE" : "PUT", .route = "drain"}, &answer);
    if (exit_code == EXIT_SUCCESS && config.undo && !comes_true(is_in_service, &config.api.target))
        exit_code = cli_fail(EXIT_UNKNOWN,
                             "the drain has ended, but %s may still be retired; keep its brokers running, "
                             "and repeat this when `tandemq status` shows no trouble",
                             config.api.target.group);
    if (exit_code == EXIT_SUCCESS && config.api.json)
        json_print(json_incref(answer));
    else if (exit_code == EXIT_SUCCESS && config.undo)
        cli_say("group %s takes new messages again", config.api.target.group);
    else if (exit_code == EXIT_SUCCESS)
        print_remainder(config.api.target.group, answer);
    json_decref(answer);
    return exit_code;
}

/* One that has not learnt it would list the group for ever. */
static bool is_retired_everywhere(const struct target *target)
{
    struct view view;
    struct error ignored;
    size_t knowing = 0;
    view_take(&view, target, VIEW_WAIT_MS, &ignored);
    for (size_t i = 0; i < view.source_count; i++) {
        const Cluster__Routes *routes = view_routes(&view, i);
        knowing += routes != NULL && routes->n_groups == 1 && routes->groups[0]->record != NULL &&
                   routes->groups[0]->record->retired;
    }
    view_free(&view);
    return knowing == target->nameservers.count;
}

static int run_retire(const struct command *command, int word_count, char **words)
{
    struct drain_config config = {0};
    const struct target *target = &config.api.target;
    int exit_code = load(command, word_count, words, &config);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    struct api_request request = {"POST", "retire", .parameters = {{"force", config.force ? "1" : NULL}}};
    exit_code = api_call(&config.api, &request, NULL);
    if (exit_code != EXIT_SUCCESS)
        return exit_code;
    if (!comes_true(is_retired_everywhere, target))
        return cli_fail(EXIT_UNKNOWN,
                        "not every name server knows that %s is retired; keep its brokers running, and "
                        "repeat this when all answer",
                        target->group);
    cli_say("group %s is retired; stop its brokers, the slave first", target->group);
    return EXIT_SUCCESS;
}

static const struct option_spec drain_options[] = {
    {COMMAND_FLAG(drain_config, "undo", undo, option_switch,
                  "let the group take new messages again, also if it is retired")},
    JSON_OPTION,
    API_OPTIONS,
};

static const struct option_spec retire_options[] = {
    {COMMAND_FLAG(drain_config, "force", force, option_switch,
                  "whatever it still holds, which is LOST once its brokers stop")},
    API_OPTIONS,
};

const struct command drain_command = {
    .name = "drain",
    .arguments = "--group NAME ",
    .summary = "send a group's producers to the other groups",
    .description = "Creates on another group the streams that only this one has, tells producers to send\n"
                   "elsewhere, and says what is left to consume. Repeat it to see the progress.\n",
    .options = {drain_options, COUNT_OF(drain_options)},
    .run = run_drain,
};

const struct command retire_command = {
    .name = "retire",
    .arguments = "--group NAME ",
    .summary = "remove a drained group from the cluster",
    .description =
        "Has the name servers forget a draining group once its brokers stop. It is refused while the\n"
        "group has messages, unread stream data, durable subscriptions or prepared transactions.\n",
    .options = {retire_options, COUNT_OF(retire_options)},
    .run = run_retire,
};
