/* What a damaged broker does, in every situation. */
#include "broker/server/repair.h"
#include "tests/unit/unit.h"

enum {
    FLAGS = 6
};

static struct repair_view view_of(unsigned flags, enum copy_state peer)
{
    return (struct repair_view){.is_damaged = (flags & 1) != 0,
                                .is_in_the_way = (flags & 2) != 0,
                                .peer = peer,
                                .is_following = (flags & 4) != 0,
                                .can_hand_over = (flags & 8) != 0,
                                .needs_two_copies = (flags & 16) != 0,
                                .has_room = (flags & 32) != 0};
}

static void a_copy_is_given_up_only_by_a_slave_whose_master_is_verified(void)
{
    size_t refills = 0;
    for (unsigned flags = 0; flags < 1U << FLAGS; flags++) {
        for (enum copy_state peer = COPY_UNKNOWN; peer <= COPY_VERIFIED; peer++) {
            struct repair_view view = view_of(flags, peer);
            struct repair_step step = repair_decide(&view);
            CU_ASSERT_EQUAL(step.text[0] != '\0', view.is_damaged);
            CU_ASSERT(view.is_damaged || step.action == REPAIR_NOTHING);
            if (step.action == REPAIR_REFILL)
                CU_ASSERT(peer == COPY_VERIFIED && view.is_following && view.has_room &&
                          !view.needs_two_copies);
            refills += step.action == REPAIR_REFILL;
        }
    }
    CU_ASSERT(refills > 0);
}

static void a_master_hands_over_to_an_unverified_slave_only_when_clients_wait(void)
{
    struct repair_view view = {.is_damaged = true, .peer = COPY_SOUND, .can_hand_over = true};
    CU_ASSERT_EQUAL(repair_decide(&view).action, REPAIR_NOTHING);
    view.is_in_the_way = true;
    CU_ASSERT_EQUAL(repair_decide(&view).action, REPAIR_HAND_OVER);
    view = (struct repair_view){.is_damaged = true, .peer = COPY_VERIFIED, .can_hand_over = true};
    CU_ASSERT_EQUAL(repair_decide(&view).action, REPAIR_HAND_OVER);
}

TESTS(TEST(a_copy_is_given_up_only_by_a_slave_whose_master_is_verified),
      TEST(a_master_hands_over_to_an_unverified_slave_only_when_clients_wait));
