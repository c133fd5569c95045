#include "proto/acceptor.h"

bool acceptor_prepare(struct acceptor *acceptor, struct ballot ballot)
{
    if (ballot_compare(ballot, acceptor->promised) < 0)
        return false;
    acceptor->promised = ballot;
    return true;
}

bool acceptor_accept(struct acceptor *acceptor, struct ballot ballot, const struct group_record *record)
{
    if (group_record_is_overruled(record, &acceptor->record) || !acceptor_prepare(acceptor, ballot))
        return false;
    acceptor->accepted = ballot;
    acceptor->record = *record;
    return true;
}

bool acceptor_learn(struct acceptor *acceptor, const struct group_record *chosen)
{
    if (!group_record_is_overruled(&acceptor->record, chosen) || chosen->epoch < acceptor->record.epoch)
        return false;
    /* The lowest ballot there is, so that whatever the new voters hold counts for more. */
    acceptor->accepted = (struct ballot){.counter = 1};
    acceptor->record = *chosen;
    return true;
}

Cluster__Acceptor *acceptor_encode(const struct acceptor *acceptor, struct acceptor_wire *wire)
{
    cluster__acceptor__init(&wire->acceptor);
    wire->promised = ballot_encode(acceptor->promised);
    wire->accepted = ballot_encode(acceptor->accepted);
    wire->acceptor.promised = &wire->promised;
    wire->acceptor.accepted = &wire->accepted;
    wire->acceptor.record = group_record_encode(&acceptor->record, &wire->record);
    return &wire->acceptor;
}

int acceptor_decode(struct acceptor *acceptor, const Cluster__Acceptor *wire, struct error *err)
{
    if (wire == NULL)
        return error_set(err, ERR_INVALID, "an acceptor's state is missing or malformed");
    acceptor->promised = ballot_decode(wire->promised);
    acceptor->accepted = ballot_decode(wire->accepted);
    return group_record_decode(&acceptor->record, wire->record, err);
}
