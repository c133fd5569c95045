/* tandemq switchover, admit, adopt, force-master and raise-format: one Command frame to the right broker. */
#include "client/cli/votes.h"
#include "client/net/clock.h"
#include "proto/client.pb-c.h"

#include <inttypes.h>
#include <poll.h>

enum {
    VIEW_WAIT_MS = 1000,
    SWITCH_POLL_MS = 10,
};

struct operate_config {
    struct target target;
    char name[LABEL_MAX + 1];
    bool yes;
    bool force;
};

/* Picks the broker to ask and prints what is at stake; or says why there is none, and returns NULL. */
typedef const Cluster__Broker *plan_fn(const struct operate_config *config, const struct view *view,
                                       const struct group_view *group);

static const struct group_view *only_group(const struct view *view, const struct target *target)
{
    if (view->group_count == 1)
        return &view->groups[0];
    struct error err;
    view_explain_groups(view, target, &err);
    return cli_fail(NULL, "%s%s", err.text, cli_hint(err.text));
}

static const Cluster__Broker *need_master(const struct group_view *group)
{
    if (group->master == NULL)
        cli_complain("there is no master; `tandemq status` says why");
    return group->master;
}

static const Cluster__Broker *need_named(const struct operate_config *config, const struct view *view,
                                         const struct group_view *group)
{
    const Cluster__Broker *named = NULL;
    if (view->direct && (view->source_count > 1 || config->name[0] != '\0'))
        return cli_fail(NULL,
                        "with --broker, give the address of the one broker that is meant, and no --name");
    if (view->direct)
        return group->brokers[0];
    if (config->name[0] == '\0')
        return cli_fail(NULL,
                        "group %s has no master, so --name must say which broker; `tandemq status` shows "
                        "how far each has come",
                        group->name);
    for (size_t i = 0; i < group->broker_count; i++) {
        if (strcmp(group->brokers[i]->name, config->name) != 0)
            continue;
        if (named != NULL)
            return cli_fail(NULL, "two brokers are named %s; choose one with --broker HOST", config->name);
        named = group->brokers[i];
    }
    if (named == NULL)
        cli_complain("no broker named %s is registered in group %s", config->name, group->name);
    return named;
}

static const char *label_of(const Cluster__Broker *broker)
{
    return broker->name[0] != '\0' ? broker->name : broker->host;
}

static void print_positions(const struct view *view, const struct group_view *group)
{
    for (size_t i = 0; !view->direct && i < group->broker_count; i++) {
        const Cluster__Broker *broker = group->brokers[i];
        cli_say("  broker %s on %s: %s, epoch %" PRIu64 ", position %" PRIu64 ", %" PRIu64 " messages",
                broker->name, broker->host, broker->state, broker->epoch, broker->position, broker->messages);
        view_print_misses(view, broker);
    }
    if (group->record != NULL && group->record->master != NULL)
        cli_say("  the record of epoch %" PRIu64 " names %s as master and %s as slave", group->record->epoch,
                group->record->master->name,
                group->record->slave != NULL ? group->record->slave->name : "nobody");
}

/* The broker itself, unless a running one has more of the group's history. */
static const Cluster__Broker *need_foremost(const Cluster__Broker *broker, const struct group_view *group)
{
    for (size_t i = 0; broker != NULL && i < group->broker_count; i++) {
        const Cluster__Broker *other = group->brokers[i];
        bool is_ahead =
            other->epoch != broker->epoch ? other->epoch > broker->epoch : other->position > broker->position;
        if (is_ahead && strcmp(other->state, "foreign") != 0)
            return cli_fail(NULL,
                            "broker %s has more than %s (epoch %" PRIu64 ", position %" PRIu64
                            "); choose that one, or stop it first to give up what it holds",
                            other->name, broker->name, other->epoch, other->position);
    }
    return broker;
}

static const Cluster__Broker *plan_switchover(const struct operate_config *config, const struct view *view,
                                              const struct group_view *group)
{
    (void)config;
    if (view_lacks_majority(view, group))
        return cli_fail(NULL,
                        "no majority of the voting name servers answers, so the slave could not take over");
    return need_master(group);
}

static const Cluster__Broker *plan_admit(const struct operate_config *config, const struct view *view,
                                         const struct group_view *group)
{
    (void)config;
    if (need_master(group) == NULL)
        return NULL;
    cli_say("The name servers that master %s is configured with will vote for group %s, and no others.",
            group->master->name, group->name);
    cli_say("No message is lost. A majority of the present voters must be running.");
    print_positions(view, group);
    return group->master;
}

static const Cluster__Broker *plan_adopt(const struct operate_config *config, const struct view *view,
                                         const struct group_view *group)
{
    const Cluster__Broker *master = group->master;
    if (master != NULL && config->name[0] != '\0' && strcmp(config->name, master->name) != 0)
        return cli_fail(NULL, "%s is running as master, and adopting there loses nothing; leave out --name",
                        master->name);
    const Cluster__Broker *broker =
        master != NULL ? master : need_foremost(need_named(config, view, group), group);
    if (broker == NULL)
        return NULL;
    cli_say("Broker %s will write a new group record to the name servers, etcd or database that it is "
            "configured with.",
            label_of(broker));
    if (master != NULL)
        cli_say("It is the running master, so no message is lost.");
    else
        cli_say("It becomes the master. Whatever only the other broker holds is LOST.");
    cli_say("Do this only if no broker can use the old record any more, as when a majority of the old name "
            "servers is gone for good: else there may be two masters.");
    if (config->force)
        cli_say("With --force the broker takes your word for that. If those name servers come back, "
                "confirmed messages may be LOST.");
    print_positions(view, group);
    return broker;
}

static const Cluster__Broker *plan_force_master(const struct operate_config *config, const struct view *view,
                                                const struct group_view *group)
{
    for (size_t i = 0; i < group->broker_count; i++)
        if (group->brokers[i]->role == CLUSTER__ROLE__MASTER)
            return cli_fail(NULL, "%s is running as master of group %s, so no other can be forced",
                            group->brokers[i]->name, group->name);
    const Cluster__Broker *broker = need_foremost(need_named(config, view, group), group);
    if (broker == NULL)
        return NULL;
    cli_say("Broker %s will become the master, although the group record does not name it.",
            label_of(broker));
    if (!view->direct && !broker->has_data)
        cli_say("Its data folder is empty: ALL of the group's messages are LOST.");
    else
        cli_say("Whatever was confirmed since it was last in sync is LOST; if its folder is new, that is "
                "everything.");
    cli_say("If that one is in fact still running, there will be two masters: make sure that it is stopped.");
    print_positions(view, group);
    return broker;
}

static const Cluster__Broker *plan_raise_format(const struct operate_config *config, const struct view *view,
                                                const struct group_view *group)
{
    (void)config;
    if (need_master(group) == NULL)
        return NULL;
    if (group->master->newest_format == 0)
        return cli_fail(NULL, "master %s must be upgraded first", group->master->name);
    cli_say("Master %s will raise the data format to %u.", group->master->name, group->master->newest_format);
    cli_say("No message is lost. Brokers of older releases can then no longer join the group or take over, "
            "and there is no way back to those releases.");
    print_positions(view, group);
    return group->master;
}

static int report(const struct probe *probe, bool quiet)
{
    char address[ADDRESS_TEXT_MAX];
    address_format(address, &probe->address);
    if (probe->answered && probe->answer.type == NATIVE__TYPE__DONE) {
        const Native__Done *done = probe->answer.header;
        if (done->code != NATIVE__CODE__OK)
            return cli_fail(EXIT_FAILURE, "%s", done->text);
        if (!quiet)
            cli_say("%s", done->text);
        return EXIT_SUCCESS;
    }
    if (!probe->asked)
        return cli_fail(EXIT_FAILURE, "broker %s: %s", address, probe->failure.text);
    const char *cause = probe->answered ? "an unexpected frame" : probe->failure.text;
    if (probe->answered && probe->answer.type == NATIVE__TYPE__CLOSE)
        cause = ((const Native__Close *)probe->answer.header)->text;
    return cli_fail(EXIT_UNKNOWN, "broker %s: %s; `tandemq status` shows whether the command took effect",
                    address, cause);
}

static int ask(const Cluster__Broker *broker, Native__Command__Action action, const struct target *target,
               bool quiet)
{
    struct probe probe;
    struct address address = view_address_of(broker);
    if (address.port == 0)
        return cli_fail(EXIT_FAILURE, "broker %s has its client port switched off", broker->name);
    Native__Command command = NATIVE__COMMAND__INIT;
    command.request = 1;
    command.action = action;
    command.user = (char *)target->user;
    command.password = (char *)target->password;
    probe_start(&probe, &address, target->trust, &native_protocol, NATIVE__TYPE__COMMAND, &command);
    probe_wait(&probe, 1, target->timeout_ms);
    int exit_code = report(&probe, quiet);
    frame_socket_close(&probe.socket);
    return exit_code;
}

static int judge_successor(const Cluster__Broker *master, const Cluster__Broker *old)
{
    if (master == NULL || !master->serving || master->epoch <= old->epoch)
        return CLI_GO_ON;
    if (strcmp(master->host, old->host) == 0 && master->port == old->port)
        return cli_fail(EXIT_FAILURE, "the slave did not take over; %s is the master again", old->name);
    cli_say("%s on %s is the master, in epoch %" PRIu64, master->name, master->host, master->epoch);
    return EXIT_SUCCESS;
}

static int look_for_successor(const struct target *target, const Cluster__Broker *old)
{
    struct view view;
    struct error err;
    view_take(&view, target, VIEW_WAIT_MS, &err);
    int exit_code = judge_successor(view.group_count == 1 ? view.groups[0].master : NULL, old);
    view_free(&view);
    return exit_code;
}

static int wait_for_successor(struct target *target, const Cluster__Broker *old)
{
    TEXT_COPY(target->group, old->group);
    for (uint64_t started_ms = clock_ms(); clock_ms() - started_ms < target->timeout_ms;
         poll(NULL, 0, SWITCH_POLL_MS)) {
        int exit_code = look_for_successor(target, old);
        if (exit_code != CLI_GO_ON)
            return exit_code;
    }
    return cli_fail(EXIT_UNKNOWN, "the other broker is not serving yet; `tandemq status` says why");
}

static int carry_out(struct operate_config *config, const struct view *view, plan_fn *plan,
                     Native__Command__Action action)
{
    const struct group_view *group = only_group(view, &config->target);
    const Cluster__Broker *broker = group != NULL ? plan(config, view, group) : NULL;
    if (broker == NULL)
        return EXIT_FAILURE;
    bool is_switchover = action == NATIVE__COMMAND__ACTION__SWITCHOVER;
    if (!is_switchover && !config->yes && !cli_is_agreed())
        return cli_fail(EXIT_FAILURE, "nothing was done: answer yes, or pass --yes");
    /* Given only the old master's address, we must take its word. */
    bool sees_successor = is_switchover && config->target.brokers.count != 1;
    if (config->force)
        action = NATIVE__COMMAND__ACTION__FORCE_ADOPT;
    int exit_code = ask(broker, action, &config->target, sees_successor);
    return sees_successor && exit_code == EXIT_SUCCESS ? wait_for_successor(&config->target, broker)
                                                       : exit_code;
}

static int operate(const struct command *command, int word_count, char **words, plan_fn *plan,
                   Native__Command__Action action)
{
    struct operate_config config = {0};
    struct view view;
    struct error err;
    int exit_code = cli_load(command, word_count, words, &config.target, NULL);
    if (exit_code != CLI_GO_ON)
        return exit_code;
    if (view_take(&view, &config.target, VIEW_WAIT_MS, &err) != 0)
        exit_code = cli_fail(EXIT_FAILURE, "%s%s", err.text, cli_hint(err.text));
    else
        exit_code = carry_out(&config, &view, plan, action);
    view_free(&view);
    return exit_code;
}

static int run_switchover(const struct command *command, int word_count, char **words)
{
    return operate(command, word_count, words, plan_switchover, NATIVE__COMMAND__ACTION__SWITCHOVER);
}

static int run_admit(const struct command *command, int word_count, char **words)
{
    return operate(command, word_count, words, plan_admit, NATIVE__COMMAND__ACTION__ADMIT);
}

static int run_adopt(const struct command *command, int word_count, char **words)
{
    return operate(command, word_count, words, plan_adopt, NATIVE__COMMAND__ACTION__ADOPT);
}

static int run_force_master(const struct command *command, int word_count, char **words)
{
    return operate(command, word_count, words, plan_force_master, NATIVE__COMMAND__ACTION__FORCE_MASTER);
}

static int run_raise_format(const struct command *command, int word_count, char **words)
{
    return operate(command, word_count, words, plan_raise_format, NATIVE__COMMAND__ACTION__RAISE_FORMAT);
}

/* Each command takes this table from one of its rows on. */
enum {
    FROM_FORCE,
    FROM_NAME,
    FROM_YES,
    FROM_TARGET,
};

static const struct option_spec operate_options[] = {
    [FROM_FORCE] = {"force", offsetof(struct operate_config, force), &option_switch,
                    .help = "the old name servers can never come back, and the new ones have other addresses",
                    .flag_only = true},
    [FROM_NAME] = {"name", offsetof(struct operate_config, name), &option_label,
                   .help = "the broker that is to be the master", .flag_only = true},
    [FROM_YES] = {"yes", offsetof(struct operate_config, yes), &option_switch, .help = "do not ask first",
                  .flag_only = true},
    [FROM_TARGET] = TARGET_OPTIONS("30s", "how long to wait for the result"),
};

const struct command switchover_command = {
    .name = "switchover",
    .arguments = "",
    .summary = "hand the master's role to its in-sync slave",
    .description = "Asks the master to hand over to its in-sync slave, and waits until that one serves.\n"
                   "Nothing is lost, and clients follow by themselves.\n",
    .options = {operate_options + FROM_TARGET, COUNT_OF(operate_options) - FROM_TARGET},
    .run = run_switchover,
};

const struct command admit_command = {
    .name = "admit",
    .arguments = "",
    .summary = "give a new or emptied name server its vote",
    .description = "Makes the name servers that the master is configured with the group's voters.\n"
                   "It needs a majority of the present voters, and loses nothing.\n",
    .options = {operate_options + FROM_YES, COUNT_OF(operate_options) - FROM_YES},
    .run = run_admit,
};

const struct command adopt_command = {
    .name = "adopt",
    .arguments = "",
    .summary = "recover after a majority of the name servers is lost",
    .description = "Writes a new group record after a majority of the voting name servers is lost for good.\n"
                   "A running master does it, and loses nothing. Without one, --name says which broker\n"
                   "becomes the master, and whatever only the other one holds is lost. The broker refuses\n"
                   "unless the lost name servers have been replaced at their own addresses.\n",
    .options = {operate_options, COUNT_OF(operate_options)},
    .run = run_adopt,
};

const struct command force_master_command = {
    .name = "force-master",
    .arguments = "--name NAME ",
    .summary = "promote a stale broker, losing what it lacks",
    .description =
        "Makes a stale broker the master after the recorded master is lost for good. Whatever that\n"
        "one confirmed alone is lost, and if it is in fact still running there are two masters.\n",
    .options = {operate_options + FROM_NAME, COUNT_OF(operate_options) - FROM_NAME},
    .run = run_force_master,
};

const struct command raise_format_command = {
    .name = "raise-format",
    .arguments = "",
    .summary = "end an upgrade that waits for a broker which will not come",
    .description =
        "Raises the group's data format without waiting for brokers that are away, or that the master\n"
        "cannot see. It is refused while a broker of an older release is known to be running.\n",
    .options = {operate_options + FROM_YES, COUNT_OF(operate_options) - FROM_YES},
    .run = run_raise_format,
};
