#include "replication/role.h"
#include "tests/unit/unit.h"

enum {
    SLAVE_TIMEOUT_MS = 700,
    MASTER_TIMEOUT_MS = 1200,
    STUCK_TIMEOUT_MS = 5000,
    TICK_MS = 50,
    HISTORY = 9,
};

static const struct member us = {1, "us", {"us", 1}};
static const struct member them = {2, "them", {"them", 1}};
static const struct member nobody;
static struct role role;
static struct error err;

static struct group_record record_of(uint64_t version, uint64_t epoch, struct member master,
                                     struct member slave)
{
    return (struct group_record){version, HISTORY, epoch, master, slave, .voters = {{1}, 1}};
}

static void start(struct group_record record, uint64_t min_copies)
{
    role_init(&role,
              &(struct role_config){us, .min_copies = min_copies, SLAVE_TIMEOUT_MS, MASTER_TIMEOUT_MS,
                                    STUCK_TIMEOUT_MS},
              &record, 5);
    role.view = (struct role_view){HISTORY, record.epoch, .last_position = 10, .synced = 10, .commit = 8};
}

static void answer(enum arbiter_result result, struct group_record record)
{
    role_on_outcome(&role, &(struct arbiter_outcome){.result = result, .record = record});
    role_tick(&role, 100);
}

static void win(void)
{
    struct group_record record = role.request.wanted;
    record.version = role.request.known.version + 1;
    answer(ARBITER_WON, record);
}

static bool asks(enum role_purpose purpose)
{
    return role_step(&role) == ROLE_ASK_ARBITER && role.purpose == purpose;
}

/* Epoch 4 opens at position 11, which is not yet synced. */
static void resume(struct member slave, uint64_t min_copies)
{
    start(record_of(1, 3, us, slave), min_copies);
    if (slave.store_id != 0) {
        CU_ASSERT_EQUAL(role_step(&role), ROLE_CONTACT);
        role_tick(&role, MASTER_TIMEOUT_MS);
        role_on_contact_end(&role, CONTACT_GONE, "");
    }
    CU_ASSERT_TRUE(asks(PURPOSE_BECOME_MASTER));
    win();
    CU_ASSERT_EQUAL_FATAL(role_step(&role), ROLE_OPEN_EPOCH);
    role.view.last_position = 11;
    role.view.last_epoch = 4;
}

static void link_follower(uint64_t confirmed)
{
    role.view.follower = them;
    role.view.follower_confirmed = confirmed;
    role.view.follower_is_close = true;
}

static void nothing_commits_before_the_epochs_first_batch(void)
{
    resume(nobody, 1);
    CU_ASSERT(role_commit_point(&role) == 0 && !role_may_serve(&role));
    role.view.synced = 11;
    CU_ASSERT_EQUAL(role_commit_point(&role), 11);
}

static void a_slave_is_waited_for_first_and_added_after_the_epochs_first_batch(void)
{
    resume(nobody, 1);
    link_follower(10);
    CU_ASSERT_EQUAL(role_step(&role), ROLE_WAIT);
    role.view.synced = 11;
    CU_ASSERT_EQUAL(role_commit_point(&role), 0);
    link_follower(11);
    CU_ASSERT(asks(PURPOSE_ADD) && !role_has_synced_slave(&role));
    win();
    CU_ASSERT_TRUE(role_has_synced_slave(&role));
}

static void only_a_won_swap_ends_the_wait_for_a_slave(void)
{
    resume(nobody, 1);
    role.view.synced = 11;
    link_follower(11);
    CU_ASSERT_TRUE(asks(PURPOSE_ADD));
    answer(ARBITER_UNKNOWN, role.record);
    role.view.follower = nobody;
    role.view.synced = role.view.last_position = 12;
    CU_ASSERT_TRUE(asks(PURPOSE_DROP));
    answer(ARBITER_SEEN, role.record);
    CU_ASSERT(asks(PURPOSE_DROP) && role_commit_point(&role) == 11);
    win();
    CU_ASSERT_EQUAL(role_commit_point(&role), 12);
}

static void with_two_copies_a_silent_slave_stays_in_the_record(void)
{
    resume(them, 2);
    role.view.synced = 11;
    role_tick(&role, 100ULL * SLAVE_TIMEOUT_MS);
    CU_ASSERT(role_step(&role) == ROLE_WAIT && role_commit_point(&role) == 0 && !role_may_serve(&role));
}

static void a_master_yields_to_a_named_slave_with_a_longer_journal(void)
{
    resume(them, 1);
    struct candidate longer = {them, HISTORY, 3, .last_position = 14, .commit = 8, .common_position = 10};
    CU_ASSERT_EQUAL(role_admit(&role, &longer, &err), ADMIT_YIELD);
    CU_ASSERT_EQUAL(role_step(&role), ROLE_STEP_DOWN);
}

static void a_named_slave_that_lost_data_is_dropped_even_with_two_copies(void)
{
    resume(them, 2);
    struct candidate shorter = {them, HISTORY, 3, .last_position = 5, .commit = 5, .common_position = 5};
    CU_ASSERT_EQUAL(role_admit(&role, &shorter, &err), ADMIT_RETRY);
    CU_ASSERT_TRUE(asks(PURPOSE_DROP));
}

static void strangers_are_refused(void)
{
    resume(nobody, 1);
    CU_ASSERT_EQUAL(role_admit(&role, &(struct candidate){us, HISTORY}, &err), ADMIT_FOREIGN);
    CU_ASSERT_EQUAL(role_admit(&role, &(struct candidate){them, HISTORY + 1}, &err), ADMIT_FOREIGN);
    CU_ASSERT_EQUAL(role_admit(&role, &(struct candidate){them, 0, .last_position = 1}, &err), ADMIT_FOREIGN);
    CU_ASSERT_EQUAL(role_admit(&role,
                               &(struct candidate){them, HISTORY, 3, 12, .commit = 12, .common_position = 10},
                               &err),
                    ADMIT_DIVERGED);
}

static void no_master_is_followed_into_an_older_epoch_or_below_the_commit_point(void)
{
    start(record_of(1, 3, them, nobody), 1);
    role.view.last_epoch = 4;
    CU_ASSERT_FALSE(role_on_accept(&role, 3, HISTORY, 10));
    CU_ASSERT_FALSE(role_on_accept(&role, 4, HISTORY, 7));
    CU_ASSERT_TRUE(role_on_accept(&role, 4, HISTORY, 8));
}

static void a_late_win_opens_no_epoch_below_the_journals(void)
{
    start(record_of(1, 3, us, nobody), 1);
    CU_ASSERT_TRUE(asks(PURPOSE_BECOME_MASTER));
    role.view.last_epoch = 5;
    win();
    CU_ASSERT_NOT_EQUAL(role_step(&role), ROLE_OPEN_EPOCH);
}

static void an_order_dies_with_the_role_that_it_was_given_to(void)
{
    resume(nobody, 1);
    role_on_version_hint(&role, 99);
    CU_ASSERT_TRUE(asks(PURPOSE_READ));
    CU_ASSERT_EQUAL(role_order(&role, ORDER_ADMIT, &err), 0);
    answer(ARBITER_SEEN, record_of(3, 5, them, nobody));
    while (role_step(&role) != ROLE_WAIT)
        CU_ASSERT_NOT_EQUAL_FATAL(role.purpose, PURPOSE_ORDER);
    CU_ASSERT(role.order_is_done && role.order_rc != 0);
}

static void a_broker_with_a_history_never_founds_the_group_again(void)
{
    start(record_of(1, 3, them, nobody), 1);
    for (int i = 0; i < 50; i++) {
        while (role_step(&role) != ROLE_WAIT)
            CU_ASSERT_NOT_EQUAL_FATAL(role.purpose, PURPOSE_BECOME_MASTER);
        answer(ARBITER_SEEN, (struct group_record){0});
    }
    struct role_report report;
    role_describe(&role, &report);
    CU_ASSERT_STRING_EQUAL(report.state, "no-record");
}

static void a_call_from_before_the_master_resumed_does_not_show_it_gone(void)
{
    start(record_of(1, 3, them, us), 1);
    CU_ASSERT_EQUAL(role_step(&role), ROLE_CONTACT);
    role_on_version_hint(&role, 2);
    CU_ASSERT_TRUE(asks(PURPOSE_READ));
    answer(ARBITER_SEEN, record_of(2, 4, them, us));
    role_tick(&role, MASTER_TIMEOUT_MS);
    role_on_contact_end(&role, CONTACT_GONE, "");
    role_tick(&role, 100);
    CU_ASSERT_EQUAL(role_step(&role), ROLE_CONTACT);
    CU_ASSERT_FALSE(asks(PURPOSE_BECOME_MASTER));
}

static const uint64_t adopted = ADOPTION_LEAP + 1;

/* Whether the order has failed. */
static bool adopts_in_vain(uint64_t version, struct member master, bool was_proposed)
{
    start(record_of(1, 3, us, them), 1);
    CU_ASSERT_EQUAL(role_order(&role, ORDER_ADOPT, &err), 0);
    CU_ASSERT_EQUAL(role_step(&role), ROLE_CONTACT);
    CU_ASSERT_TRUE(asks(PURPOSE_ORDER));
    role_on_outcome(&role, &(struct arbiter_outcome){ARBITER_SEEN, record_of(version, 4, master, nobody),
                                                     .was_proposed = was_proposed});
    CU_ASSERT(!role.has_won && role.order_is_done != role.awaits_adoption);
    return role.order_is_done && role.order_rc == ERR_INVALID;
}

static void an_order_whose_first_try_has_landed_is_no_failure(void)
{
    CU_ASSERT_FALSE(adopts_in_vain(adopted, us, true));
    CU_ASSERT_TRUE(adopts_in_vain(adopted, us, false));
    CU_ASSERT_TRUE(adopts_in_vain(adopted, them, true));
    CU_ASSERT_TRUE(adopts_in_vain(2, us, true));
}

static bool order_ends(void)
{
    role_step(&role);
    return role.order_is_done;
}

static void an_adoption_is_done_only_when_both_brokers_have_the_record_on_disk(void)
{
    resume(nobody, 1);
    role.view.synced = 11;
    CU_ASSERT(role_order(&role, ORDER_ADOPT, &err) == 0 && asks(PURPOSE_ORDER));
    answer(ARBITER_WON, record_of(adopted + 1, 4, us, nobody));
    CU_ASSERT_FALSE(order_ends());
    role.view.saved_record_version = adopted + 1;
    role.view.follower_record_version = 2;
    CU_ASSERT_FALSE(order_ends());
    role.view.follower_record_version = adopted + 1;
    CU_ASSERT(order_ends() && role.order_rc == 0);
}

static void an_adoption_fails_if_the_broker_does_not_become_the_master(void)
{
    CU_ASSERT_FALSE(adopts_in_vain(adopted, us, true));
    role.view.saved_record_version = adopted;
    CU_ASSERT_FALSE(order_ends());
    role_tick(&role, 60000);
    CU_ASSERT(order_ends() && role.order_rc == ERR_IO);
}

static void a_slave_learns_of_an_adoption_from_its_master_and_ignores_a_late_win(void)
{
    struct group_record record = record_of(adopted, 3, them, nobody);
    start(record_of(1, 3, them, us), 1);
    CU_ASSERT_EQUAL(role_step(&role), ROLE_CONTACT);
    role_tick(&role, MASTER_TIMEOUT_MS);
    role_on_contact_end(&role, CONTACT_GONE, "");
    CU_ASSERT_TRUE(asks(PURPOSE_BECOME_MASTER));
    CU_ASSERT_TRUE(role_on_accept(&role, 3, HISTORY, 10));
    role_on_masters_record(&role, &record);
    win();
    CU_ASSERT(role_step(&role) != ROLE_OPEN_EPOCH && role.record.version == adopted);
}

/* Ends an admission's first swap with that result, which leaves both sets of voters in the record. */
static void begin_admission(enum arbiter_result result)
{
    resume(nobody, 1);
    CU_ASSERT_EQUAL(role_order(&role, ORDER_ADMIT, &err), 0);
    CU_ASSERT(asks(PURPOSE_ORDER) && role.request.operation == ARBITER_ADMIT);
    struct group_record joint = role.record;
    joint.version++;
    joint.old_voters = joint.voters;
    joint.voters = (struct voters){{2}, 1};
    role_on_outcome(&role, &(struct arbiter_outcome){result, joint, .was_proposed = true});
    CU_ASSERT_FALSE(role.order_is_done);
    CU_ASSERT(asks(PURPOSE_ORDER) && role.request.operation == ARBITER_SWAP);
}

static void an_admission_is_done_only_when_the_old_voters_are_not_needed(void)
{
    static const enum arbiter_result results[] = {ARBITER_WON, ARBITER_SEEN};
    for (size_t i = 0; i < 2 * COUNT_OF(results); i++) {
        begin_admission(results[i / 2]);
        struct group_record final = role.record;
        final.version++;
        final.old_voters.count = 0;
        answer(results[i % 2], final);
        CU_ASSERT(role.order_is_done && role.order_rc == 0);
        CU_ASSERT_EQUAL(role_order(&role, ORDER_ADMIT, &err), 0);
        CU_ASSERT(asks(PURPOSE_ORDER) && role.request.operation == ARBITER_ADMIT);
    }
}

static void half_an_admission_is_a_failure_that_the_master_makes_good(void)
{
    begin_admission(ARBITER_WON);
    answer(ARBITER_UNKNOWN, role.record);
    CU_ASSERT(role.order_is_done && role.order_rc == ERR_IO);
    CU_ASSERT_PTR_NOT_NULL(strstr(role.order_result.text, "former voters"));
    CU_ASSERT_EQUAL(role_order(&role, ORDER_ADMIT, &err), ERR_BUSY);
    CU_ASSERT_TRUE(asks(PURPOSE_CONFIRM_VOTERS));
}

static void a_record_that_is_lost_amid_an_admission_is_no_success(void)
{
    begin_admission(ARBITER_WON);
    answer(ARBITER_SEEN, (struct group_record){0});
    CU_ASSERT(role.order_is_done && role.order_rc != 0);
}

static void a_broker_with_less_than_the_record_says_does_not_claim(void)
{
    struct group_record record = record_of(1, 3, us, nobody);
    record.commit = 11;
    start(record, 1);
    CU_ASSERT_FALSE(asks(PURPOSE_BECOME_MASTER));
    role.view.last_position = 11;
    CU_ASSERT(asks(PURPOSE_BECOME_MASTER) && role.request.wanted.commit == 11);
}

/* A peer, by what comes from it at each of our ticks. */
struct pace {
    uint64_t link_bytes;
    uint64_t heartbeats;
    uint64_t progress_ms;
};

static const struct pace dead = {0, 0, 0};
static const struct pace busy = {0, 1, 0};
static const struct pace cut_off = {0, 1, TICK_MS};
static const struct pace healthy = {1, 1, TICK_MS};
static struct peer_watch watch;
static struct pace totals;

/* Whether the peer counts as alive until the last tick of that time, and then as `expected`. */
static bool is_judged(struct pace pace, uint64_t duration_ms, enum peer_health expected)
{
    for (uint64_t ms = TICK_MS; ms <= duration_ms; ms += TICK_MS) {
        totals = (struct pace){totals.link_bytes + pace.link_bytes, totals.heartbeats + pace.heartbeats,
                               totals.progress_ms + pace.progress_ms};
        struct heartbeats heartbeats = {totals.heartbeats, totals.progress_ms};
        if (role_judge_peer(&role, &watch, totals.link_bytes, heartbeats, TICK_MS) !=
            (ms == duration_ms ? expected : PEER_ALIVE))
            return false;
    }
    return true;
}

static void expect_time_outs(uint64_t short_ms, uint64_t long_ms)
{
    CU_ASSERT(is_judged(healthy, 2 * long_ms, PEER_ALIVE) && is_judged(dead, short_ms, PEER_SILENT));
    CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) && is_judged(busy, long_ms, PEER_STUCK));
    CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) && is_judged(cut_off, short_ms, PEER_CUT_OFF));
}

static void only_a_stuck_peer_gets_the_long_time_out(void)
{
    start(record_of(1, 3, them, us), 1);
    expect_time_outs(MASTER_TIMEOUT_MS, STUCK_TIMEOUT_MS);
    resume(them, 1);
    link_follower(10);
    expect_time_outs(SLAVE_TIMEOUT_MS, STUCK_TIMEOUT_MS);
}

static void a_follower_that_no_commit_waits_for_gets_ten_slave_time_outs(void)
{
    resume(nobody, 1);
    CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) &&
              is_judged(dead, 10ULL * SLAVE_TIMEOUT_MS, PEER_SILENT));
    CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) &&
              is_judged(busy, 10ULL * SLAVE_TIMEOUT_MS, PEER_STUCK));
}

static void a_slow_loop_is_alive_for_as_long_as_it_turns(void)
{
    start(record_of(1, 3, them, us), 1);
    for (int turn = 0; turn < 100; turn++)
        CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) &&
                  is_judged(busy, STUCK_TIMEOUT_MS - TICK_MS, PEER_ALIVE));
}

static void a_busy_peer_that_dies_is_silent_after_the_short_time_out(void)
{
    start(record_of(1, 3, them, us), 1);
    CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) && is_judged(busy, 2000, PEER_ALIVE));
    CU_ASSERT_TRUE(is_judged(dead, MASTER_TIMEOUT_MS, PEER_SILENT));
}

static void a_peer_without_heartbeats_is_judged_by_the_link_alone(void)
{
    start(record_of(1, 3, them, us), 1);
    CU_ASSERT_TRUE(is_judged((struct pace){.link_bytes = 1}, 2ULL * STUCK_TIMEOUT_MS, PEER_ALIVE));
    CU_ASSERT_TRUE(is_judged(dead, MASTER_TIMEOUT_MS, PEER_SILENT));
}

/* After a stall of ours, a tick may come before the link is read. */
static void a_stall_of_our_own_is_not_taken_for_a_cut(void)
{
    start(record_of(1, 3, them, us), 1);
    CU_ASSERT(is_judged(healthy, TICK_MS, PEER_ALIVE) && is_judged(busy, 2000, PEER_ALIVE));
    CU_ASSERT_TRUE(is_judged((struct pace){0, 200, 200ULL * TICK_MS}, TICK_MS, PEER_ALIVE));
}

TESTS(TEST(only_a_stuck_peer_gets_the_long_time_out),
      TEST(a_follower_that_no_commit_waits_for_gets_ten_slave_time_outs),
      TEST(a_slow_loop_is_alive_for_as_long_as_it_turns),
      TEST(a_busy_peer_that_dies_is_silent_after_the_short_time_out),
      TEST(a_peer_without_heartbeats_is_judged_by_the_link_alone),
      TEST(a_stall_of_our_own_is_not_taken_for_a_cut),
      TEST(a_broker_with_less_than_the_record_says_does_not_claim),
      TEST(an_adoption_is_done_only_when_both_brokers_have_the_record_on_disk),
      TEST(an_adoption_fails_if_the_broker_does_not_become_the_master),
      TEST(a_slave_learns_of_an_adoption_from_its_master_and_ignores_a_late_win),
      TEST(an_order_whose_first_try_has_landed_is_no_failure),
      TEST(an_admission_is_done_only_when_the_old_voters_are_not_needed),
      TEST(half_an_admission_is_a_failure_that_the_master_makes_good),
      TEST(a_record_that_is_lost_amid_an_admission_is_no_success),
      TEST(a_call_from_before_the_master_resumed_does_not_show_it_gone),
      TEST(nothing_commits_before_the_epochs_first_batch),
      TEST(a_slave_is_waited_for_first_and_added_after_the_epochs_first_batch),
      TEST(only_a_won_swap_ends_the_wait_for_a_slave),
      TEST(with_two_copies_a_silent_slave_stays_in_the_record),
      TEST(a_master_yields_to_a_named_slave_with_a_longer_journal),
      TEST(a_named_slave_that_lost_data_is_dropped_even_with_two_copies), TEST(strangers_are_refused),
      TEST(no_master_is_followed_into_an_older_epoch_or_below_the_commit_point),
      TEST(a_late_win_opens_no_epoch_below_the_journals),
      TEST(an_order_dies_with_the_role_that_it_was_given_to),
      TEST(a_broker_with_a_history_never_founds_the_group_again));
