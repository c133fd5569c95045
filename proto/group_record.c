#include "proto/group_record.h"

#include "proto/frame.h"
#include "proto/pack.h"

/* NULL for nobody. The result borrows from all arguments. */
static Cluster__Member *member_encode(const struct member *member, Cluster__Member *wire,
                                      char address[ADDRESS_TEXT_MAX])
{
    if (member->store_id == 0)
        return NULL;
    cluster__member__init(wire);
    wire->store_id = member->store_id;
    wire->name = (char *)member->name;
    wire->replication_address = (char *)address_format(address, &member->address);
    return wire;
}

Cluster__Record *group_record_encode(const struct group_record *record, struct group_record_wire *wire)
{
    if (record->version == 0)
        return NULL;
    Cluster__Record *out = &wire->record;
    cluster__record__init(out);
    out->version = record->version;
    out->history_id = record->history_id;
    out->epoch = record->epoch;
    out->founded_ms = record->founded_ms;
    out->keeper = record->arbiter;
    out->commit = record->commit;
    out->retired = record->is_retired;
    out->master = member_encode(&record->master, &wire->members[0], wire->addresses[0]);
    out->slave = member_encode(&record->slave, &wire->members[1], wire->addresses[1]);
    out->n_voters = record->voters.count;
    out->voters = (uint64_t *)record->voters.ids;
    out->n_old_voters = record->old_voters.count;
    out->old_voters = (uint64_t *)record->old_voters.ids;
    return out;
}

int member_decode(struct member *member, uint64_t store_id, const char *name, const char *address,
                  struct error *err)
{
    *member = (struct member){.store_id = store_id};
    if (store_id == 0 || !text_is_label(name))
        return error_set(err, ERR_INVALID, "a broker lacks a store id or a valid name");
    TEXT_COPY(member->name, name);
    return address_parse(&member->address, address, PORT_REPLICATION, err);
}

static int decode_member(struct member *member, const Cluster__Member *wire, struct error *err)
{
    return wire == NULL ? 0
                        : member_decode(member, wire->store_id, wire->name, wire->replication_address, err);
}

static bool decode_voters(struct voters *voters, const uint64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i == VOTERS_MAX || voters_contain(voters, ids[i]))
            return false;
        voters->ids[voters->count++] = ids[i];
    }
    return true;
}

int group_record_decode(struct group_record *record, const Cluster__Record *wire, struct error *err)
{
    *record = (struct group_record){0};
    if (wire == NULL)
        return 0;
    record->version = wire->version;
    record->history_id = wire->history_id;
    record->epoch = wire->epoch;
    record->founded_ms = wire->founded_ms;
    record->is_retired = wire->retired;
    record->arbiter = wire->keeper;
    record->commit = wire->commit;
    if (wire->version == 0 || wire->history_id == 0 || wire->epoch == 0 || wire->master == NULL ||
        (wire->n_voters == 0) == (wire->keeper == CLUSTER__KEEPER__NAMESERVERS) ||
        !decode_voters(&record->voters, wire->voters, wire->n_voters) ||
        !decode_voters(&record->old_voters, wire->old_voters, wire->n_old_voters))
        return error_set(err, ERR_INVALID, "a group record is incomplete");
    int rc = decode_member(&record->master, wire->master, err);
    return rc != 0 ? rc : decode_member(&record->slave, wire->slave, err);
}

struct blob *group_record_pack(const struct group_record *record)
{
    struct group_record_wire wire;
    return record->version != 0 ? pack_to_blob(group_record_encode(record, &wire)) : blob_new(0);
}

int group_record_unpack(struct group_record *record, struct bytes packed, struct error *err)
{
    struct arena arena = {0};
    const Cluster__Record *wire =
        packed.size > 0 ? arena_unpack(&arena, &cluster__record__descriptor, packed) : NULL;
    int rc = packed.size > 0 && wire == NULL ? error_set(err, ERR_INVALID, "a group record is malformed")
                                             : group_record_decode(record, wire, err);
    arena_reset(&arena);
    return rc;
}

uint64_t group_record_adoptions(const struct group_record *record)
{
    return record->version / ADOPTION_LEAP;
}

bool group_record_is_overruled(const struct group_record *record, const struct group_record *other)
{
    return record->arbiter == CLUSTER__KEEPER__NAMESERVERS &&
           other->arbiter == CLUSTER__KEEPER__NAMESERVERS && record->history_id == other->history_id &&
           group_record_adoptions(record) < group_record_adoptions(other);
}

bool group_record_names(const struct group_record *record, uint64_t store_id)
{
    return store_id != 0 && (record->master.store_id == store_id || record->slave.store_id == store_id);
}

const char *arbiter_name(Cluster__Keeper arbiter)
{
    static const char *const names[] = {
        [CLUSTER__KEEPER__NAMESERVERS] = "the name servers",
        [CLUSTER__KEEPER__ETCD] = "etcd",
        [CLUSTER__KEEPER__DATABASE] = "the database",
        [CLUSTER__KEEPER__SHARED_STORE] = "the shared store",
    };
    return (size_t)arbiter < COUNT_OF(names) ? names[arbiter] : "an arbiter of a later release";
}

bool voters_contain(const struct voters *voters, uint64_t id)
{
    for (size_t i = 0; i < voters->count; i++)
        if (voters->ids[i] == id)
            return true;
    return false;
}

Cluster__Ballot ballot_encode(struct ballot ballot)
{
    Cluster__Ballot wire = CLUSTER__BALLOT__INIT;
    wire.counter = ballot.counter;
    wire.proposer = ballot.proposer;
    return wire;
}

struct ballot ballot_decode(const Cluster__Ballot *wire)
{
    return wire == NULL ? (struct ballot){0} : (struct ballot){wire->counter, wire->proposer};
}

int ballot_compare(struct ballot a, struct ballot b)
{
    if (a.counter != b.counter)
        return a.counter < b.counter ? -1 : 1;
    return (a.proposer > b.proposer) - (a.proposer < b.proposer);
}
