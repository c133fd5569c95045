#include "nameserver/groups.h"

#include "common/log.h"
#include "nameserver/catalog.h"
#include "proto/frame.h"
#include "proto/master_search.h"
#include "proto/pack.h"

#include <stdio.h>

#define RECORD_SUFFIX ".record"

static const struct sealed_format identity_format = {"TQNAMESV", 1};
static const struct sealed_format record_format = {"TQRECORD", 1};

struct group *groups_find(const struct groups *groups, const char *name)
{
    return TABLE_FIND_TEXT(by_name, groups->table, name);
}

int groups_get(struct groups *groups, const char *name, struct group **group, struct error *err)
{
    *group = groups_find(groups, name);
    if (*group != NULL)
        return 0;
    if (!text_is_label(name))
        return error_set(err, ERR_INVALID, "'%s' is not a valid group name", name);
    if (HASH_CNT(by_name, groups->table) >= GROUPS_MAX)
        return error_set(err, ERR_LIMIT, "group %s would pass the limit of %d groups", name, GROUPS_MAX);
    struct group *added = NEW(struct group);
    TEXT_COPY(added->name, name);
    list_init(&added->catalog.holdings);
    TABLE_ADD(by_name, groups->table, added->name, strlen(added->name), added);
    *group = added;
    return 0;
}

static int load_record(void *arg, const char *file_name, struct error *err)
{
    struct groups *groups = arg;
    const char *suffix = strrchr(file_name, '.');
    if (suffix == NULL || strcmp(suffix, RECORD_SUFFIX) != 0)
        return 0;
    char name[DISK_NAME_MAX + 1];
    text_copy(name, (size_t)(suffix - file_name) + 1, file_name);
    struct group *group;
    struct buffer contents = {0};
    struct arena arena = {0};
    int rc = groups_get(groups, name, &group, err);
    if (rc == 0)
        rc = sealed_file_read(groups->folder, file_name, &record_format, &contents, err);
    if (rc == 0)
        sealed_file_mend(groups->folder, file_name);
    if (rc == 0)
        rc = acceptor_decode(&group->acceptor,
                             arena_unpack(&arena, &cluster__acceptor__descriptor, buffer_bytes(&contents)),
                             err);
    if (rc == 0) {
        group->saved = group->acceptor;
        groups_review(groups, group);
    }
    arena_reset(&arena);
    buffer_release(&contents);
    return rc;
}

int groups_open(struct groups *groups, struct loop *loop, const char *folder, struct error *err)
{
    struct buffer identity = {0};
    *groups = (struct groups){.folder = memory_copy_text(folder)};
    int rc = folder_claim(folder, &identity_format, &groups->lock, &identity, err);
    if (rc == ERR_NOT_FOUND) {
        put_u64(buffer_extend(&identity, sizeof groups->store_id), loop_random(loop));
        rc = sealed_file_write(folder, FOLDER_IDENTITY, &identity_format, buffer_bytes(&identity), err);
    }
    struct cursor cursor = cursor_over(identity.data, identity.size);
    groups->store_id = cursor_u64(&cursor);
    buffer_release(&identity);
    if (rc == 0)
        rc = disk_list(folder, load_record, groups, err);
    if (rc != 0)
        groups_close(groups);
    return rc;
}

void groups_close(struct groups *groups)
{
    struct group *group = groups->table;
    groups->observer = (struct groups_observer){0};
    HASH_CLEAR(by_name, groups->table);
    while (group != NULL) {
        struct group *next = group->by_name.next;
        catalog_drop(groups, group);
        free(group);
        group = next;
    }
    file_close(groups->lock);
    free(groups->folder);
}

int groups_save(struct groups *groups, struct group *group, struct error *err)
{
    struct acceptor_wire wire;
    char file_name[LABEL_MAX + sizeof RECORD_SUFFIX];
    snprintf(file_name, sizeof file_name, "%s" RECORD_SUFFIX, group->name);
    struct blob *contents = pack_to_blob(acceptor_encode(&group->acceptor, &wire));
    int rc = sealed_file_write(groups->folder, file_name, &record_format, blob_bytes(contents), err);
    blob_unref(contents);
    /* The file is the old one or the new. As nothing is answered, the new is only a request that came late.
     */
    if (rc == ERR_NO_SPACE)
        group->acceptor = group->saved;
    else
        group->saved = group->acceptor;
    return rc == 0 || rc == ERR_NO_SPACE ? rc : ERR_IO;
}

static bool supersedes(const struct group_record *record, const struct group_record *held)
{
    if (record->history_id != held->history_id)
        return true;
    return record->epoch != held->epoch ? record->epoch > held->epoch : record->version > held->version;
}

int groups_mirror(struct groups *groups, const Cluster__Broker *master, struct error *err)
{
    struct group_record record;
    struct group *group;
    if (master->role != CLUSTER__ROLE__MASTER || master->record == NULL ||
        master->record->keeper == CLUSTER__KEEPER__NAMESERVERS)
        return 0;
    int rc = group_record_decode(&record, master->record, err);
    if (rc == 0)
        rc = groups_get(groups, master->group, &group, err);
    if (rc != 0)
        return rc;
    struct acceptor *acceptor = &group->acceptor;
    const struct group_record *held = &acceptor->record;
    if (held->version != 0 && held->arbiter == CLUSTER__KEEPER__NAMESERVERS &&
        held->history_id != record.history_id)
        return error_set(err, ERR_INVALID, "group %s exists, and is not run with %s; give another --group",
                         group->name, arbiter_name(record.arbiter));
    const Cluster__Broker *rival = group_newest(group, CLUSTER__ROLE__MASTER);
    if (rival != NULL && rival->record != NULL && rival->record->history_id != record.history_id &&
        strcmp(rival->name, master->name) != 0)
        return error_set(err, ERR_INVALID,
                         "broker %s is the master of group %s, with other data; give another --group",
                         rival->name, group->name);
    if (!supersedes(&record, held))
        return 0;
    acceptor_accept(acceptor, (struct ballot){acceptor->promised.counter + 1, 0}, &record);
    return groups_save(groups, group, err);
}

int groups_learn_adoption(struct groups *groups, const Cluster__Broker *broker, struct error *err)
{
    struct group *group = groups_find(groups, broker->group);
    struct group_record record;
    if (group == NULL || group_record_decode(&record, broker->record, ERROR_IGNORED) != 0 ||
        !acceptor_learn(&group->acceptor, &record))
        return 0;
    log_warning("group %s was adopted without this name server, which gives up its old record", group->name);
    return groups_save(groups, group, err);
}

int groups_add_broker(struct groups *groups, Cluster__Broker *broker, struct error *err)
{
    struct group *group;
    if (groups->broker_count == REGISTRATIONS_MAX)
        return error_set(err, ERR_LIMIT, "%d brokers are registered, which is the limit", REGISTRATIONS_MAX);
    int rc = groups_get(groups, broker->group, &group, err);
    if (rc != 0)
        return rc;
    if (group->broker_count == BROKERS_PER_GROUP_MAX)
        return error_set(err, ERR_LIMIT, "group %s has %d brokers, which is the limit", group->name,
                         BROKERS_PER_GROUP_MAX);
    group->brokers[group->broker_count++] = broker;
    groups->broker_count++;
    return 0;
}

void groups_remove_broker(struct groups *groups, const Cluster__Broker *broker)
{
    struct group *group = groups_find(groups, broker->group);
    size_t kept = 0;
    for (size_t i = 0; i < group->broker_count; i++)
        if (group->brokers[i] != broker)
            group->brokers[kept++] = group->brokers[i];
    group->broker_count = kept;
    groups->broker_count--;
}

/* An emptied name server learns of the record from registrations before it is sent the record itself. */
static void read_record(const struct group *group, struct group_status *status)
{
    const struct group_record *own = &group->acceptor.record;
    uint64_t version = own->version;
    status->founded_ms = own->founded_ms;
    status->is_retired = own->is_retired;
    for (size_t i = 0; own->version == 0 && i < group->broker_count; i++) {
        const Cluster__Record *record = group->brokers[i]->record;
        if (record != NULL && record->version > version) {
            version = record->version;
            status->founded_ms = record->founded_ms;
            status->is_retired = record->retired;
        }
    }
    status->is_listed = version > 0 && (!status->is_retired || group->broker_count > 0);
}

const char *broker_host_for_clients(const Cluster__Broker *broker)
{
    return broker->group_host[0] != '\0' ? broker->group_host : broker->host;
}

static void read_master(struct group *group, struct group_status *status)
{
    const Cluster__Broker *master = group_master(group);
    status->is_serving = master != NULL && master->serving;
    if (!status->is_serving)
        return;
    status->is_draining = master->draining;
    group->rocketmq = address_of(broker_host_for_clients(master), (uint16_t)master->rocketmq_port);
}

bool group_is_older(const struct group *a, const struct group *b)
{
    if (a->status.founded_ms != b->status.founded_ms)
        return a->status.founded_ms < b->status.founded_ms;
    return strcmp(a->name, b->name) < 0;
}

static void relist(struct groups *groups, struct group *group)
{
    size_t kept = 0;
    for (size_t i = 0; i < groups->listed_count; i++)
        if (groups->listed[i] != group)
            groups->listed[kept++] = groups->listed[i];
    groups->listed_count = kept;
    if (!group->status.is_listed)
        return;
    size_t at = groups->listed_count++;
    for (; at > 0 && group_is_older(group, groups->listed[at - 1]); at--)
        groups->listed[at] = groups->listed[at - 1];
    groups->listed[at] = group;
}

static void announce(struct groups *groups, struct group *group, const struct group_status *old)
{
    const struct group_status *now = &group->status;
    const struct groups_observer *observer = &groups->observer;
    bool has_moved = now->is_listed != old->is_listed || now->founded_ms != old->founded_ms ||
                     now->is_retired != old->is_retired;
    if (has_moved)
        relist(groups, group);
    if (observer->on_layout == NULL)
        return;
    if (has_moved || now->is_serving != old->is_serving || now->is_draining != old->is_draining)
        observer->on_layout(observer->arg);
    if (has_moved || now->has_catalog != old->has_catalog)
        observer->on_route(observer->arg, NULL);
}

void groups_review(struct groups *groups, struct group *group)
{
    if (group == NULL)
        return;
    struct group_status old = group->status;
    read_record(group, &group->status);
    read_master(group, &group->status);
    if (!group_is_known(group))
        catalog_drop(groups, group);
    group->status.has_catalog = group->catalog.is_whole;
    groups->latest_founded_ms = MAXIMUM(groups->latest_founded_ms, group->status.founded_ms);
    announce(groups, group, &old);
    if (group->broker_count == 0 && group->acceptor.promised.counter == 0 && !group->status.is_listed) {
        HASH_DELETE(by_name, groups->table, group);
        free(group);
    }
}

/* A retired group whose brokers run must not take the topics from their subscribers. */
static const struct group *find_oldest(const struct groups *groups)
{
    for (size_t i = 0; i < groups->listed_count; i++)
        if (!groups->listed[i]->status.is_retired)
            return groups->listed[i];
    return groups->listed_count > 0 ? groups->listed[0] : NULL;
}

const struct group *groups_default(const struct groups *groups)
{
    if (groups->default_name[0] == '\0')
        return find_oldest(groups);
    const struct group *named = groups_find(groups, groups->default_name);
    return named != NULL && named->status.is_listed ? named : NULL;
}

const Cluster__Broker *group_newest(const struct group *group, Cluster__Role role)
{
    return group != NULL
               ? listed_newest((const Cluster__Broker *const *)group->brokers, group->broker_count, role)
               : NULL;
}

const Cluster__Broker *group_master(const struct group *group)
{
    return listed_master((const Cluster__Broker *const *)group->brokers, group->broker_count,
                         group->acceptor.record.epoch);
}

bool group_is_known(const struct group *group)
{
    return group->broker_count > 0 || group->status.is_listed;
}
