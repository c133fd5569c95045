#include "replication/proposer.h"

#include <string.h>

void proposer_init(struct proposer *proposer, size_t server_count, uint64_t id)
{
    *proposer = (struct proposer){.server_count = server_count, .ballot = {.proposer = id}};
}

void proposer_start(struct proposer *proposer, const struct arbiter_request *request)
{
    ASSERT(proposer->phase == PROPOSER_IDLE);
    proposer->request = *request;
    proposer->request.wanted.arbiter = CLUSTER__KEEPER__NAMESERVERS;
    proposer->outcome = (struct arbiter_outcome){0};
    proposer->other_master = (struct member){0};
    uint64_t least = request->known.version + (request->operation == ARBITER_ADOPT ? ADOPTION_LEAP : 0);
    proposer->ballot.counter = MAXIMUM(proposer->ballot.counter, least);
}

enum proposer_action proposer_begin_round(struct proposer *proposer)
{
    proposer->phase = PROPOSER_PREPARING;
    proposer->ballot.counter++;
    proposer->granted.count = 0;
    proposer->carrying.count = 0;
    memset(proposer->listings, 0, sizeof proposer->listings);
    proposer->highest = (struct ballot){0};
    proposer->current = (struct group_record){0};
    return PROPOSER_SEND;
}

void proposer_note_peer(struct proposer *proposer, const struct member *peer, bool has_data,
                        uint64_t master_of_epoch)
{
    struct arbiter_outcome *outcome = &proposer->outcome;
    outcome->peer_has_data |= has_data;
    arbiter_note_peer(outcome->peers, &outcome->peer_count, peer);
    for (size_t i = 0; i < outcome->peer_count; i++)
        proposer->listings[i] += outcome->peers[i].store_id == peer->store_id;
    if (master_of_epoch != 0 && master_of_epoch >= proposer->request.known.epoch)
        proposer->other_master = *peer;
}

void proposer_note_record(struct proposer *proposer, const struct group_record *record)
{
    struct group_record *adopted = &proposer->adopted;
    bool is_other_history = record->history_id != adopted->history_id &&
                            record->arbiter == CLUSTER__KEEPER__NAMESERVERS &&
                            group_record_adoptions(record) > 0;
    if (is_other_history || group_record_is_overruled(adopted, record))
        *adopted = *record;
}

static bool is_majority(const struct voters *present, const struct voters *voters)
{
    size_t count = 0;
    for (size_t i = 0; i < voters->count; i++)
        count += voters_contain(present, voters->ids[i]);
    return voters->count == 0 || 2 * count > voters->count;
}

static bool is_quorum(const struct voters *present, const struct group_record *record)
{
    return is_majority(present, &record->voters) && is_majority(present, &record->old_voters);
}

static bool all_granted(const struct proposer *proposer)
{
    return proposer->granted.count == proposer->server_count;
}

/* Whether the promises so far prove that nothing newer than `current` was ever chosen. */
static bool knows_current(const struct proposer *proposer)
{
    const struct group_record *current = &proposer->current;
    if (current->version == 0)
        return all_granted(proposer);
    if (current->arbiter != CLUSTER__KEEPER__NAMESERVERS ||
        group_record_is_overruled(current, &proposer->adopted))
        return false;
    /* Rival founders may name different voters, if a name server was emptied between them. */
    if (current->version == 1 && !all_granted(proposer) &&
        !is_majority(&proposer->carrying, &current->voters))
        return false;
    return is_quorum(&proposer->granted, current) &&
           !arbiter_went_backwards(&proposer->request, &proposer->current);
}

/* Whether most of these voters neither take part nor have been replaced at their addresses. */
static bool most_are_unheard_of(const struct proposer *proposer, const struct voters *voters)
{
    size_t count = 0;
    for (size_t i = 0; i < voters->count; i++)
        count += !voters_contain(&proposer->granted, voters->ids[i]) &&
                 !address_book_is_replaced(proposer->request.nameservers, voters->ids[i], &proposer->granted);
    return 2 * count > voters->count;
}

static bool is_later(const struct group_record *record, const struct group_record *other)
{
    return record->history_id == other->history_id &&
           (record->epoch != other->epoch ? record->epoch > other->epoch : record->version > other->version);
}

/* Once all configured name servers have promised: whether the others could still keep the record without
 * them. A change of voters that only `current` shows may never have been chosen, so its former voters count
 * too. */
static bool voters_may_live(const struct proposer *proposer)
{
    const struct group_record *known = &proposer->request.known;
    const struct group_record *current = &proposer->current;
    if (!is_later(current, known) && most_are_unheard_of(proposer, &known->voters))
        return true;
    return !is_later(known, current) && !arbiter_is_as_known(&proposer->request, current) &&
           (most_are_unheard_of(proposer, &current->voters) ||
            most_are_unheard_of(proposer, &current->old_voters));
}

static enum proposer_action finish(struct proposer *proposer, enum arbiter_result result,
                                   const struct group_record *record)
{
    proposer->outcome.voters_may_live =
        proposer->phase == PROPOSER_PREPARING && all_granted(proposer) && voters_may_live(proposer);
    proposer->phase = PROPOSER_IDLE;
    proposer->outcome.result = result;
    proposer->outcome.record = *record;
    return PROPOSER_FINISHED;
}

static enum proposer_action propose(struct proposer *proposer, const struct group_record *record, bool is_new)
{
    proposer->phase = PROPOSER_ACCEPTING;
    proposer->proposal = *record;
    proposer->proposal_is_new = is_new;
    proposer->outcome.was_proposed |= is_new;
    proposer->granted.count = 0;
    return PROPOSER_SEND;
}

static int check_adoption(const struct proposer *proposer, struct error *err)
{
    if (proposer->other_master.store_id != 0)
        return error_set(
            err, ERR_INVALID,
            "broker %s is running as master, so adopting here would make two; adopt the group there",
            proposer->other_master.name);
    if (!proposer->request.is_forced && voters_may_live(proposer))
        return error_set(
            err, ERR_INVALID,
            "most voting name servers may still be running, so adopting could make two masters: "
            "this broker neither hears from them nor finds empty ones at their addresses. Restart it "
            "with all of them in --nameservers or, only if they can never come back, add --force");
    return 0;
}

static enum proposer_action propose_adoption(struct proposer *proposer)
{
    const struct arbiter_request *request = &proposer->request;
    struct group_record record;
    if (check_adoption(proposer, &proposer->outcome.why) != 0 ||
        arbiter_adopt(request, &proposer->current, &record, &proposer->outcome.why) != 0)
        return finish(proposer, ARBITER_UNKNOWN, &request->known);
    if (proposer->adopted.history_id == record.history_id)
        record.version = MAXIMUM(record.version, proposer->adopted.version + ADOPTION_LEAP);
    record.voters = proposer->granted;
    record.old_voters.count = 0;
    return propose(proposer, &record, true);
}

static struct member find_stray_peer(const struct proposer *proposer)
{
    for (size_t i = 0; i < proposer->outcome.peer_count; i++)
        if (proposer->listings[i] > 0 && proposer->listings[i] < proposer->server_count)
            return proposer->outcome.peers[i];
    return (struct member){0};
}

static enum proposer_action after_promise(struct proposer *proposer)
{
    const struct arbiter_request *request = &proposer->request;
    const struct group_record *current = &proposer->current;
    bool is_known = knows_current(proposer);
    if (request->operation == ARBITER_ADOPT && all_granted(proposer) && (!is_known || current->version == 0))
        return propose_adoption(proposer);
    if (!is_known || (request->operation == ARBITER_ADMIT && !all_granted(proposer)))
        return all_granted(proposer) ? proposer_give_up(proposer) : PROPOSER_WAIT;

    struct group_record record = request->wanted;
    record.version = current->version + 1;
    record.voters = current->voters;
    /* The caller saw `current` chosen, so a change of voters that it holds is complete. */
    record.old_voters.count = 0;
    if (current->version == 0) {
        record.voters = proposer->granted;
        proposer->outcome.stray_peer = find_stray_peer(proposer);
        bool may_found = request->operation == ARBITER_FOUND && !proposer->outcome.peer_has_data &&
                         proposer->outcome.stray_peer.store_id == 0;
        return may_found ? propose(proposer, &record, true) : finish(proposer, ARBITER_SEEN, current);
    }
    bool matches = arbiter_is_as_known(request, current);
    if (matches && request->operation == ARBITER_ADMIT && current->old_voters.count == 0) {
        record.voters = proposer->granted;
        record.old_voters = current->voters;
        return propose(proposer, &record, true);
    }
    /* What is read is written back first: until a quorum holds it, it could still be lost. */
    bool swaps = matches && request->operation == ARBITER_SWAP;
    return propose(proposer, swaps ? &record : current, swaps);
}

static bool outranks_current(const struct proposer *proposer, const struct acceptor *acceptor)
{
    if (group_record_is_overruled(&acceptor->record, &proposer->current))
        return false;
    return group_record_is_overruled(&proposer->current, &acceptor->record) ||
           ballot_compare(acceptor->accepted, proposer->highest) > 0;
}

enum proposer_action proposer_on_vote(struct proposer *proposer, const struct vote *vote)
{
    proposer_note_record(proposer, &vote->acceptor.record);
    if (proposer->phase != (vote->for_accept ? PROPOSER_ACCEPTING : PROPOSER_PREPARING) ||
        ballot_compare(vote->ballot, proposer->ballot) != 0)
        return PROPOSER_WAIT;
    if (!vote->granted) {
        /* Moving the ballot also makes the rest of this round's votes late. */
        proposer->ballot.counter = MAXIMUM(proposer->ballot.counter + 1, vote->acceptor.promised.counter);
        return PROPOSER_OUTBID;
    }
    if (voters_contain(&proposer->granted, vote->store_id) || all_granted(proposer))
        return PROPOSER_WAIT;
    proposer->granted.ids[proposer->granted.count++] = vote->store_id;
    if (vote->for_accept) {
        bool needs_all = proposer->proposal_is_new && proposer->request.operation == ARBITER_ADOPT;
        if (!is_quorum(&proposer->granted, &proposer->proposal) || (needs_all && !all_granted(proposer)))
            return PROPOSER_WAIT;
        return finish(proposer, proposer->proposal_is_new ? ARBITER_WON : ARBITER_SEEN, &proposer->proposal);
    }
    if (vote->acceptor.record.version != 0) {
        proposer->carrying.ids[proposer->carrying.count++] = vote->store_id;
        if (outranks_current(proposer, &vote->acceptor)) {
            proposer->highest = vote->acceptor.accepted;
            proposer->current = vote->acceptor.record;
        }
    }
    return after_promise(proposer);
}

enum proposer_action proposer_give_up(struct proposer *proposer)
{
    struct arbiter_outcome *outcome = &proposer->outcome;
    bool needs_all = arbiter_needs_all(proposer->request.operation) ||
                     (proposer->request.known.version == 0 && proposer->current.version == 0);
    outcome->voters_lost = proposer->phase == PROPOSER_PREPARING && all_granted(proposer);
    if (outcome->voters_lost && proposer->current.arbiter != CLUSTER__KEEPER__NAMESERVERS)
        error_format(&outcome->why, "the group is run with %s, and this broker is not configured so",
                     arbiter_name(proposer->current.arbiter));
    else if (outcome->voters_lost && arbiter_went_backwards(&proposer->request, &proposer->current))
        error_format(&outcome->why, "the name servers hold an older group record than this broker has seen");
    else if (outcome->voters_lost)
        error_format(&outcome->why,
                     "most of the name servers that vote have lost their data, or are not configured");
    else
        error_format(&outcome->why, "%zu of %zu name servers answer%s", proposer->granted.count,
                     proposer->server_count,
                     needs_all ? ", and all are needed" : ", which is not a majority of those that vote");
    return finish(proposer, ARBITER_UNKNOWN, &proposer->request.known);
}
