/* Rounds against real acceptors, with the test choosing who hears what. */
#include "replication/proposer.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct acceptor acceptors[3];
static uint64_t ids[3];
static struct proposer proposer;
static uint64_t proposers;
static uint64_t stores;

static void empty(size_t index)
{
    acceptors[index] = (struct acceptor){0};
    ids[index] = ++stores;
}

/* `preparing` and `accepting` list the name servers, "abc", that get each phase. */
static struct arbiter_outcome ask(enum arbiter_operation operation, struct group_record known, uint64_t epoch,
                                  const char *preparing, const char *accepting)
{
    struct arbiter_request request = {
        operation, known, {.history_id = 1, .epoch = epoch, .master = {.store_id = 1}}, false};
    proposer_init(&proposer, 3, ++proposers);
    proposer_start(&proposer, &request);
    enum proposer_action action = PROPOSER_OUTBID;
    while (action == PROPOSER_OUTBID || action == PROPOSER_SEND) {
        if (action == PROPOSER_OUTBID)
            proposer_begin_round(&proposer);
        bool for_accept = proposer.phase == PROPOSER_ACCEPTING;
        action = PROPOSER_WAIT;
        for (const char *name = for_accept ? accepting : preparing;
             *name != '\0' && (for_accept || action == PROPOSER_WAIT); name++) {
            struct acceptor *acceptor = &acceptors[*name - 'a'];
            bool granted = for_accept ? acceptor_accept(acceptor, proposer.ballot, &proposer.proposal)
                                      : acceptor_prepare(acceptor, proposer.ballot);
            struct vote vote = {ids[*name - 'a'], proposer.ballot, for_accept, granted, *acceptor};
            if (action == PROPOSER_WAIT)
                action = proposer_on_vote(&proposer, &vote);
        }
    }
    if (action == PROPOSER_WAIT)
        proposer_give_up(&proposer);
    return proposer.outcome;
}

static const struct group_record nothing;

static struct group_record found(void)
{
    for (size_t i = 0; i < 3; i++)
        empty(i);
    CU_ASSERT_EQUAL(ask(ARBITER_FOUND, nothing, 1, "ab", "ab").result, ARBITER_UNKNOWN);
    struct arbiter_outcome outcome = ask(ARBITER_FOUND, nothing, 1, "abc", "abc");
    CU_ASSERT(outcome.result == ARBITER_WON && outcome.record.version == 1 &&
              outcome.record.voters.count == 3);
    return outcome.record;
}

static void of_two_swaps_from_one_version_one_wins(void)
{
    struct group_record first = found();
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, first, 2, "ab", "ab").result, ARBITER_WON);
    struct arbiter_outcome late = ask(ARBITER_SWAP, first, 3, "cb", "cb");
    CU_ASSERT(late.result == ARBITER_SEEN && late.record.epoch == 2);
}

static void a_repeated_vote_counts_once(void)
{
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, found(), 2, "aa", "abc").result, ARBITER_UNKNOWN);
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, found(), 2, "ab", "aa").result, ARBITER_UNKNOWN);
}

static void a_half_accepted_swap_stays_once_it_is_read(void)
{
    struct group_record first = found();
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, first, 2, "ab", "a").result, ARBITER_UNKNOWN);
    CU_ASSERT_EQUAL(ask(ARBITER_READ, first, 0, "ab", "ab").record.epoch, 2);
    CU_ASSERT_EQUAL(ask(ARBITER_READ, first, 0, "cb", "cb").record.epoch, 2);
}

static void an_emptied_name_server_votes_only_once_it_is_admitted(void)
{
    struct group_record record = ask(ARBITER_SWAP, found(), 2, "ab", "ab").record;
    empty(0);
    CU_ASSERT_EQUAL(ask(ARBITER_READ, nothing, 0, "ac", "ac").result, ARBITER_UNKNOWN);
    CU_ASSERT_EQUAL(ask(ARBITER_ADMIT, record, 2, "bc", "bc").result, ARBITER_UNKNOWN);
    record = ask(ARBITER_ADMIT, record, 2, "abc", "abc").record;
    CU_ASSERT_EQUAL(record.old_voters.count, 3);
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, record, 2, "ac", "ac").result, ARBITER_UNKNOWN);
    record = ask(ARBITER_SWAP, record, 2, "bc", "abc").record;
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, record, 3, "ac", "ac").result, ARBITER_WON);
}

static void a_rival_founding_value_is_not_believed_on_one_copy(void)
{
    found();
    empty(0);
    acceptors[1] = (struct acceptor){0};
    struct group_record rival = {1, 2, 1, .master = {.store_id = 2}, .voters = {{ids[0], ids[1], ids[2]}, 3}};
    acceptor_accept(&acceptors[0], (struct ballot){1, 0}, &rival);
    CU_ASSERT_EQUAL(ask(ARBITER_READ, nothing, 0, "ab", "ab").result, ARBITER_UNKNOWN);
    CU_ASSERT_EQUAL(ask(ARBITER_READ, nothing, 0, "abc", "abc").record.history_id, 1);
}

static void a_record_that_went_backwards_is_refused(void)
{
    struct group_record first = found();
    struct acceptor backup[3];
    memcpy(backup, acceptors, sizeof backup);
    struct group_record second = ask(ARBITER_SWAP, first, 2, "abc", "abc").record;
    memcpy(acceptors, backup, sizeof backup);
    struct arbiter_outcome outcome = ask(ARBITER_READ, second, 0, "abc", "abc");
    CU_ASSERT(outcome.result == ARBITER_UNKNOWN && outcome.voters_lost);
}

static void adoption_is_only_for_lost_voters_and_outranks_their_return(void)
{
    struct group_record record = ask(ARBITER_SWAP, found(), 7, "abc", "abc").record;
    CU_ASSERT_EQUAL(ask(ARBITER_ADOPT, record, 1, "abc", "abc").result, ARBITER_SEEN);
    empty(0);
    empty(1);
    CU_ASSERT_TRUE(ask(ARBITER_READ, record, 0, "abc", "abc").voters_lost);
    struct arbiter_outcome adopted = ask(ARBITER_ADOPT, record, 1, "abc", "abc");
    CU_ASSERT(adopted.result == ARBITER_WON && adopted.record.epoch == 8 &&
              adopted.record.version > record.version);
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, record, 9, "ab", "ab").record.epoch, 8);
}

TESTS(TEST(of_two_swaps_from_one_version_one_wins), TEST(a_repeated_vote_counts_once),
      TEST(a_half_accepted_swap_stays_once_it_is_read),
      TEST(an_emptied_name_server_votes_only_once_it_is_admitted),
      TEST(a_rival_founding_value_is_not_believed_on_one_copy), TEST(a_record_that_went_backwards_is_refused),
      TEST(adoption_is_only_for_lost_voters_and_outranks_their_return));
