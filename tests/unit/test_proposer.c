/* Rounds against real acceptors, with the test choosing who hears what. */
#include "replication/proposer.h"
#include "tests/unit/unit.h"

#include <string.h>

static struct acceptor acceptors[3];
static uint64_t ids[3];
static struct proposer proposer;
static uint64_t proposers;
static uint64_t stores;
static struct address_book book;
static size_t listed;
static bool is_forced;

static const struct group_record nothing;

static void empty(size_t index)
{
    acceptors[index] = (struct acceptor){0};
    ids[index] = ++stores;
    address_book_note(&book, &(struct address_book_entry){stores, {.port = (uint16_t)index}}, &nothing);
}

/* `preparing` and `accepting` list the name servers, "abc", that get each phase. */
static struct arbiter_outcome ask(enum arbiter_operation operation, struct group_record known, uint64_t epoch,
                                  const char *preparing, const char *accepting)
{
    struct arbiter_request request = {operation,
                                      known,
                                      {.history_id = 1, .epoch = epoch, .master = {.store_id = 1}},
                                      .is_forced = is_forced,
                                      .nameservers = &book};
    proposer_init(&proposer, listed, ++proposers);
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

static struct group_record found(void)
{
    listed = 3;
    is_forced = false;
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

static bool adoption_is_refused(struct group_record known, const char *servers)
{
    struct arbiter_outcome outcome = ask(ARBITER_ADOPT, known, 1, servers, servers);
    return outcome.result == ARBITER_UNKNOWN && outcome.voters_may_live && !outcome.was_proposed;
}

static void adoption_is_refused_while_most_voters_are_unheard_of(void)
{
    struct group_record record = found();
    struct group_record outdated = record;
    record = ask(ARBITER_SWAP, record, 2, "abc", "abc").record;
    outdated.voters.count = 1;
    listed = 1;
    CU_ASSERT(adoption_is_refused(record, "a") && adoption_is_refused(outdated, "a"));
    empty(0);
    CU_ASSERT_TRUE(adoption_is_refused(record, "a"));
    listed = 2;
    CU_ASSERT_EQUAL(ask(ARBITER_ADOPT, record, 1, "ab", "ab").result, ARBITER_WON);
}

static void only_an_operators_word_replaces_voters_at_other_addresses(void)
{
    struct group_record record = found();
    book = (struct address_book){0};
    for (size_t i = 0; i < 3; i++)
        empty(i);
    CU_ASSERT_TRUE(adoption_is_refused(record, "abc"));
    is_forced = true;
    CU_ASSERT_EQUAL(ask(ARBITER_ADOPT, record, 1, "abc", "abc").result, ARBITER_WON);
}

static void a_full_address_book_keeps_the_voters(void)
{
    struct group_record record = found();
    for (uint64_t id = 1000; id < 1000 + 2 * ADDRESS_BOOK_MAX; id++)
        address_book_note(&book, &(struct address_book_entry){id, {.port = 0}}, &record);
    struct voters answering = {{999 + 2 * ADDRESS_BOOK_MAX}, 1};
    CU_ASSERT_TRUE(address_book_is_replaced(&book, ids[0], &answering));
    CU_ASSERT_FALSE(address_book_is_replaced(&book, ids[1], &answering));
}

/* Adopts without a and b, which then return as they were, having promised a ballot above the adoption's. */
static struct group_record adopt_and_bring_back(struct group_record record)
{
    struct acceptor old[] = {acceptors[0], acceptors[1]};
    uint64_t old_ids[] = {ids[0], ids[1]};
    empty(0);
    empty(1);
    struct group_record adopted = ask(ARBITER_ADOPT, record, 1, "abc", "abc").record;
    for (size_t i = 0; i < 2; i++) {
        acceptors[i] = old[i];
        ids[i] = old_ids[i];
        acceptor_prepare(&acceptors[i], (struct ballot){4 * ADOPTION_LEAP, 0});
    }
    return adopted;
}

static void the_old_record_never_overwrites_the_adopted_one(void)
{
    struct group_record record = found();
    struct group_record adopted = adopt_and_bring_back(record);
    ask(ARBITER_READ, record, 0, "abc", "abc");
    CU_ASSERT_EQUAL(acceptors[2].record.version, adopted.version);
    /* The old record now has the highest ballot, and a majority of its voters. */
    CU_ASSERT_TRUE(ask(ARBITER_SWAP, record, 9, "acb", "abc").voters_lost);
    CU_ASSERT_TRUE(ask(ARBITER_SWAP, record, 9, "abc", "cab").voters_lost);
}

static void a_voter_that_hears_of_the_adoption_gives_up_the_old_record(void)
{
    struct group_record record = found();
    struct group_record adopted = adopt_and_bring_back(record);
    CU_ASSERT(acceptor_learn(&acceptors[0], &adopted) && !acceptor_learn(&acceptors[0], &record));
    CU_ASSERT_EQUAL(ask(ARBITER_SWAP, record, 9, "ba", "ba").result, ARBITER_UNKNOWN);
    struct arbiter_outcome again = ask(ARBITER_ADOPT, adopted, 1, "abc", "abc");
    CU_ASSERT(again.result == ARBITER_WON && group_record_adoptions(&again.record) == 2);
}

TESTS(TEST(adoption_is_refused_while_most_voters_are_unheard_of),
      TEST(only_an_operators_word_replaces_voters_at_other_addresses),
      TEST(a_full_address_book_keeps_the_voters), TEST(the_old_record_never_overwrites_the_adopted_one),
      TEST(a_voter_that_hears_of_the_adoption_gives_up_the_old_record),
      TEST(of_two_swaps_from_one_version_one_wins), TEST(a_repeated_vote_counts_once),
      TEST(a_half_accepted_swap_stays_once_it_is_read),
      TEST(an_emptied_name_server_votes_only_once_it_is_admitted),
      TEST(a_rival_founding_value_is_not_believed_on_one_copy), TEST(a_record_that_went_backwards_is_refused),
      TEST(adoption_is_only_for_lost_voters_and_outranks_their_return));
