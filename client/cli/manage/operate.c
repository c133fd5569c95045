/* tandemq switchover, admit, adopt, force-master and raise-format. Each is one Command frame, which also
 * reaches a broker whose HTTP port is off, or that is yet to be upgraded. */
#include "client/cli/cli.h"

#include <inttypes.h>

struct operate_config {
    struct invocation cli;
    Native__Command__Action action;
    char name[LABEL_MAX + 1];
    bool yes;
    bool force;
};

static void print_positions(const struct view *view, const struct group_view *group)
{
    for (size_t i = 0; !view->direct && i < group->broker_count; i++) {
        const Cluster__Broker *broker = group->brokers[i];
        cli_say("  broker %s on %s: %s, epoch %" PRIu64 ", position %" PRIu64 ", %" PRIu64 " messages",
                broker->name, broker->host, broker->state, broker->epoch, broker->position, broker->messages);
        status_print_misses(view, broker);
    }
    if (group->record != NULL && group->record->master != NULL)
        cli_say("  the record of epoch %" PRIu64 " names %s as master and %s as slave", group->record->epoch,
                group->record->master->name,
                group->record->slave != NULL ? group->record->slave->name : "nobody");
}

static const char *label_of(const Cluster__Broker *broker)
{
    return broker->name[0] != '\0' ? broker->name : broker->host;
}

static void warn_of_adopt(const Cluster__Broker *broker, bool is_master, bool is_forced)
{
    cli_say("Broker %s will write a new group record to the name servers, etcd or database that it is "
            "configured with.",
            label_of(broker));
    if (is_master)
        cli_say("It is the running master, so no message is lost.");
    else
        cli_say("It becomes the master. Whatever only the other broker holds is LOST.");
    cli_say("Do this only if no broker can use the old record any more, as when a majority of the old name "
            "servers is gone for good: else there may be two masters.");
    if (is_forced)
        cli_say("With --force the broker takes your word for that. If those name servers come back, "
                "confirmed messages may be LOST.");
}

static void warn_of_force_master(const Cluster__Broker *broker, bool is_empty)
{
    cli_say("Broker %s will become the master, although the group record does not name it.",
            label_of(broker));
    if (is_empty)
        cli_say("Its data folder is empty: ALL of the group's messages are LOST.");
    else
        cli_say("Whatever was confirmed since it was last in sync is LOST; if its folder is new, that is "
                "everything.");
    cli_say("If that one is in fact still running, there will be two masters: make sure that it is stopped.");
}

static void print_stakes(const struct operate_config *config, const struct view *view,
                         const Cluster__Broker *broker)
{
    const struct group_view *group = &view->groups[0];
    if (config->action == NATIVE__COMMAND__ACTION__ADOPT) {
        warn_of_adopt(broker, broker == group->master, config->force);
    } else if (config->action == NATIVE__COMMAND__ACTION__FORCE_MASTER) {
        warn_of_force_master(broker, !view->direct && !broker->has_data);
    } else if (config->action == NATIVE__COMMAND__ACTION__ADMIT) {
        cli_say("The name servers that master %s is configured with will vote for group %s, and no others.",
                broker->name, group->name);
        cli_say("No message is lost. A majority of the present voters must be running.");
    } else {
        cli_say("Master %s will raise the data format to %u.", broker->name, broker->newest_format);
        cli_say(
            "No message is lost. Brokers of older releases can then no longer join the group or take over, "
            "and there is no way back to those releases.");
    }
    print_positions(view, group);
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
    if (probe->socket.bytes_written == 0) /* so it can have had no effect */
        return cli_fail(EXIT_FAILURE, "broker %s: %s", address, probe->failure.text);
    const char *cause = probe->answered ? "an unexpected frame" : probe->failure.text;
    if (probe->answered && probe->answer.type == NATIVE__TYPE__CLOSE)
        cause = ((const Native__Close *)probe->answer.header)->text;
    return cli_fail(EXIT_UNKNOWN, "broker %s: %s; `tandemq status` shows whether the command took effect",
                    address, cause);
}

static bool is_for_master(Native__Command__Action action)
{
    return action == NATIVE__COMMAND__ACTION__SWITCHOVER || action == NATIVE__COMMAND__ACTION__ADMIT ||
           action == NATIVE__COMMAND__ACTION__RAISE_FORMAT;
}

enum {
    UNANSWERED = -1
};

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
    command.may_be_passed_on = target->brokers.count == 1 && is_for_master(action);
    probe_start(&probe, &address, target->trust, &native_protocol, NATIVE__TYPE__COMMAND, &command);
    probe_wait(&probe, 1, target->timeout_ms);
    /* A slave that takes over ends the connections that it has passed on, and the answer may come too late.
     */
    bool is_cut =
        command.may_be_passed_on && action == NATIVE__COMMAND__ACTION__SWITCHOVER && !probe.answered;
    int exit_code = is_cut ? UNANSWERED : report(&probe, quiet);
    frame_socket_close(&probe.socket);
    return exit_code;
}

static bool has_successor(const struct view *view, const void *old)
{
    return view->group_count == 1 && view_is_served(view->groups) &&
           view->groups->master->epoch > ((const Cluster__Broker *)old)->epoch;
}

static int wait_for_successor(struct target *target, const Cluster__Broker *old)
{
    struct view view = {0};
    int exit_code = EXIT_SUCCESS;
    TEXT_COPY(target->group, old->group);
    const Cluster__Broker *master =
        api_await_view(target, &view, has_successor, old) ? view.groups->master : NULL;
    if (master == NULL)
        exit_code = cli_fail(EXIT_UNKNOWN, "the other broker is not serving yet; `tandemq status` says why");
    else if (strcmp(master->host, old->host) == 0 && master->port == old->port &&
             strcmp(master->name, old->name) == 0)
        exit_code = cli_fail(EXIT_FAILURE, "the slave did not take over; %s is the master again", old->name);
    else
        cli_say("%s on %s is the master, in epoch %" PRIu64, master->name, master->host, master->epoch);
    view_free(&view);
    return exit_code;
}

static int carry_out(struct operate_config *config, const struct view *view, const Cluster__Broker *broker)
{
    struct target *target = &config->cli.api.target;
    if (config->action == NATIVE__COMMAND__ACTION__SWITCHOVER) {
        /* Given only the old master's address, we must take its word. */
        bool sees_successor = target->brokers.count != 1;
        int exit_code = ask(broker, config->action, target, sees_successor);
        return exit_code == UNANSWERED || (sees_successor && exit_code == EXIT_SUCCESS)
                   ? wait_for_successor(target, broker)
                   : exit_code;
    }
    print_stakes(config, view, broker);
    if (!config->yes && !cli_is_agreed())
        return EXIT_FAILURE;
    return ask(broker, config->force ? NATIVE__COMMAND__ACTION__FORCE_ADOPT : config->action, target, false);
}

static int operate(void *arg)
{
    struct operate_config *config = arg;
    const struct target *target = &config->cli.api.target;
    struct view view;
    struct error err;
    int rc = view_take(&view, target, VIEW_WAIT_MS, &err);
    if (rc == 0 && view.group_count != 1)
        rc = view_explain_groups(&view, target, &err);
    const Cluster__Broker *broker =
        rc == 0 ? order_choose_broker(&view, view.groups, config->action, config->name, &err) : NULL;
    int exit_code = broker != NULL ? carry_out(config, &view, broker) : cli_fail_with_hint(err.text);
    view_free(&view);
    return exit_code;
}

/* Each command takes this table from one of its rows on. */
enum {
    FROM_FORCE,
    FROM_NAME,
    FROM_YES,
    FROM_TARGET,
};

static const struct option_spec operate_options[] = {
    [FROM_FORCE] = {COMMAND_FLAG(
        operate_config, "force", force, option_switch,
        "the old name servers can never come back, and the new ones have other addresses")},
    [FROM_NAME] = {COMMAND_FLAG(operate_config, "name", name, option_label,
                                "the broker that is to be the master")},
    [FROM_YES] = {COMMAND_FLAG(operate_config, "yes", yes, option_switch, "do not ask first")},
    [FROM_TARGET] = TARGET_OPTIONS("30s", "how long to wait for the result"),
};

const struct command switchover_command = {
    .name = "switchover",
    .summary = "hand the master's role to its in-sync slave",
    .description = "Asks the master to hand over to its in-sync slave, and waits until that one serves.\n"
                   "Nothing is lost, and clients follow by themselves.\n",
    .options = {operate_options + FROM_TARGET, COUNT_OF(operate_options) - FROM_TARGET},
    .config = &(struct operate_config){.action = NATIVE__COMMAND__ACTION__SWITCHOVER},
    .run = operate,
};

const struct command admit_command = {
    .name = "admit",
    .summary = "give a new or emptied name server its vote",
    .description = "Makes the name servers that the master is configured with the group's voters.\n"
                   "It needs a majority of the present voters, and loses nothing.\n",
    .options = {operate_options + FROM_YES, COUNT_OF(operate_options) - FROM_YES},
    .config = &(struct operate_config){.action = NATIVE__COMMAND__ACTION__ADMIT},
    .run = operate,
};

const struct command adopt_command = {
    .name = "adopt",
    .summary = "recover after a majority of the name servers is lost",
    .description = "Writes a new group record after a majority of the voting name servers is lost for good.\n"
                   "A running master does it, and loses nothing. Without one, --name says which broker\n"
                   "becomes the master, and whatever only the other one holds is lost. The broker refuses\n"
                   "unless the lost name servers have been replaced at their own addresses.\n",
    .options = {operate_options, COUNT_OF(operate_options)},
    .config = &(struct operate_config){.action = NATIVE__COMMAND__ACTION__ADOPT},
    .run = operate,
};

const struct command force_master_command = {
    .name = "force-master",
    .arguments = "--name NAME ",
    .summary = "promote a stale broker, losing what it lacks",
    .description =
        "Makes a stale broker the master after the recorded master is lost for good. Whatever that\n"
        "one confirmed alone is lost, and if it is in fact still running there are two masters.\n",
    .options = {operate_options + FROM_NAME, COUNT_OF(operate_options) - FROM_NAME},
    .config = &(struct operate_config){.action = NATIVE__COMMAND__ACTION__FORCE_MASTER},
    .run = operate,
};

const struct command raise_format_command = {
    .name = "raise-format",
    .summary = "end an upgrade that waits for a broker which will not come",
    .description =
        "Raises the group's data format without waiting for brokers that are away, or that the master\n"
        "cannot see. It is refused while a broker of an older release is known to be running.\n",
    .options = {operate_options + FROM_YES, COUNT_OF(operate_options) - FROM_YES},
    .config = &(struct operate_config){.action = NATIVE__COMMAND__ACTION__RAISE_FORMAT},
    .run = operate,
};
