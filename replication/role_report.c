/* The role's state in words. docs/operations.md explains each state. */
#include "replication/role_internal.h"

#include <inttypes.h>

#define REMEDY_ADOPT                                                                                 \
    "bring the name servers back with their data, check that --nameservers lists them all and that " \
    "--arbiter, --database and --shared-store are as they were, or run: tandemq adopt"
#define REMEDY_ADOPT_ELSEWHERE \
    "check --arbiter; if the record is lost, or the group is moving there, run: tandemq adopt"
#define REMEDY_LIST                                                                             \
    "the name servers that vote may still be running: restart this broker with all of them in " \
    "--nameservers; "                                                                           \
    "if they are lost for good, see \"Most name servers are lost\" in operations.md"
#define REMEDY_FORCE \
    "start a broker that the record names; if none can come back, run: tandemq force-master --name BROKER"

static bool is_built_in(const struct role *role)
{
    return role->config.arbiter == CLUSTER__KEEPER__NAMESERVERS;
}

static const char *arbiter_trouble(const struct role *role)
{
    if (role->has_outcome && role->last_outcome.result == ARBITER_UNKNOWN)
        return role->last_outcome.why.text;
    if (!role_record_is_lost(role))
        return NULL;
    return is_built_in(role) ? "the name servers have no record of this group"
                             : "the arbiter has no record of this group";
}

static const char *remedy_for_lost_record(const struct role *role)
{
    if (role->last_outcome.voters_may_live)
        return REMEDY_LIST;
    if (role->state == ROLE_MASTER)
        return is_built_in(role) ? REMEDY_ADOPT : REMEDY_ADOPT_ELSEWHERE;
    return is_built_in(role) ? REMEDY_ADOPT " --name BROKER" : REMEDY_ADOPT_ELSEWHERE " --name BROKER";
}

static void describe_master(const struct role *role, struct role_report *report)
{
    const char *trouble = arbiter_trouble(role);
    bool lacks_slave = !role_waits_for_follower(role);
    if (role_may_serve(role) || role->is_handing_over) {
        if (role_has_synced_slave(role) && trouble != NULL && !is_built_in(role))
            REPORT_SAY(report, "serving", "slave %s is in sync, but there is no failover: %s",
                       role->required.name, trouble);
        else if (role_has_synced_slave(role))
            REPORT_SAY(report, "serving", "slave %s is in sync", role->required.name);
        else
            REPORT_SAY(report, "degraded", "no slave is in sync, so there is one copy and no failover%s%s",
                       trouble != NULL ? "; the group record cannot be changed: " : "",
                       trouble != NULL ? trouble : "");
    } else if (lacks_slave && role->config.min_copies > 1) {
        REPORT_SAY(report, "blocked", "--min-copies is 2 and no slave is in sync");
        report->remedy = "start a slave, or restart this broker with --min-copies 1";
    } else if (trouble != NULL && role->required.store_id != 0) {
        REPORT_SAY(report, "blocked", "slave %s is not in sync and the group record cannot be changed: %s",
                   role->required.name, trouble);
    } else {
        REPORT_SAY(report, "starting", "the first batch of epoch %" PRIu64 " is not yet committed",
                   role->epoch);
    }
    if (role_record_is_lost(role))
        report->remedy = remedy_for_lost_record(role);
}

static void describe_seeking(const struct role *role, struct role_report *report)
{
    const struct group_record *record = &role->record;
    const char *trouble = arbiter_trouble(role);
    const char *verdict = role->verdict_text.text;
    if (role_record_is_foreign(role) || role->verdict == CONTACT_FOREIGN) {
        REPORT_SAY(report, "foreign", "%s",
                   role_record_is_foreign(role) ? "this data folder has another history than the group"
                                                : verdict);
        report->remedy = "give another --group; after a restore, see \"Restoring\" in backup.md; or, if its "
                         "data does not matter, " REMEDY_EMPTY;
    } else if (role->verdict == CONTACT_DIVERGED) {
        REPORT_SAY(report, "diverged", "cannot follow %s: %s", role->peer.name, verdict);
        report->remedy =
            "this folder holds confirmed work that the master lacks; to give that up, " REMEDY_EMPTY;
    } else if (role->verdict == CONTACT_DECLINED) {
        REPORT_SAY(report, "waiting", "master %s declines: %s", role->peer.name, verdict);
    } else if (role_record_is_lost(role)) {
        REPORT_SAY(report, "no-record", "%s", trouble);
        report->remedy = remedy_for_lost_record(role);
    } else if (trouble != NULL) {
        REPORT_SAY(report, "waiting", "for %s: %s", arbiter_name(role->config.arbiter), trouble);
    } else if (record->version == 0 && role->last_outcome.stray_peer.store_id != 0) {
        REPORT_SAY(report, "waiting", "to found the group: only some of the name servers list broker %s",
                   role->last_outcome.stray_peer.name);
        report->remedy = "if that lasts, give all brokers of the group the same --nameservers";
    } else if (record->version == 0) {
        REPORT_SAY(report, "waiting",
                   role->last_outcome.peer_has_data ? "for the broker that holds data to found the group"
                                                    : "to found the group");
    } else if (role_is_rolled_back(role)) {
        REPORT_SAY(report, "stale",
                   "this data folder ends at position %" PRIu64 ", but once held %" PRIu64
                   ": it was put back from a copy, or has lost its end",
                   role->view.last_position, record->commit);
        report->remedy = "start the other broker, or this one on its newest folder; if both are lost, run: "
                         "tandemq force-master --name BROKER";
    } else if (role->verdict == CONTACT_GONE && role->has_outcome &&
               !group_record_names(record, role->config.self.store_id)) {
        REPORT_SAY(report, "stale", "the group record names %s%s%s, not this data folder, which %s",
                   record->master.name, record->slave.store_id != 0 ? " and " : "", record->slave.name,
                   role->view.last_position == 0 ? "is empty" : "may lack confirmed messages");
        report->remedy = REMEDY_FORCE;
    } else {
        REPORT_SAY(report, "waiting", "to follow the master, or to become it");
    }
}

void role_describe(const struct role *role, struct role_report *report)
{
    report->remedy = "";
    report->progress[0] = '\0';
    if (role->view.disk_stalled) {
        REPORT_SAY(report, "disk-stalled", "the disk does not finish its writes, or is full");
        report->remedy = "check this broker's disk and its free space";
    } else if (role->state == ROLE_MASTER) {
        describe_master(role, report);
    } else if (role->state == ROLE_FOLLOWING) {
        const char *trouble = is_built_in(role) ? NULL : arbiter_trouble(role);
        REPORT_SAY(report, role->said_in_sync ? "in-sync" : "catching-up", "following %s%s%s",
                   role->peer.name, trouble != NULL ? ", but cannot take over: " : "",
                   trouble != NULL ? trouble : "");
    } else {
        describe_seeking(role, report);
    }
}
