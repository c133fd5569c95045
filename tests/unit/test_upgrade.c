/* When the data format may rise, as brokers come and go. */
#include "replication/upgrade.h"
#include "tests/unit/unit.h"

#include <ctype.h>
#include <string.h>

static struct peer_formats seen;
static struct error wait;

static const struct upgrade_view degraded = {.has_nameservers = true};
static const struct upgrade_view with_storage = {.second_copy = SECOND_COPY_STORAGE, .has_nameservers = true};
static const struct upgrade_view founding = {.is_founding = true, .has_nameservers = true};
static const struct upgrade_view ordered = {.is_ordered = true, .has_nameservers = true};
static const struct upgrade_view paired = {.has_nameservers = true,
                                           .follower = "b",
                                           .follower_newest = DATA_FORMAT_NEWEST,
                                           .follower_is_in_sync = true};

/* A letter is a registered broker: a capital for the newest release, and a small one for an older. */
static void list(const char *names)
{
    struct peer_formats registered = {.is_current = true};
    for (const char *name = names; *name != '\0'; name++)
        peer_formats_add(&registered, &(struct peer_format){.name = {(char)tolower(*name)},
                                                            .newest = isupper(*name) ? DATA_FORMAT_NEWEST
                                                                                     : DATA_FORMAT_1});
    peer_formats_update(&seen, &registered);
}

static void start(const char *names)
{
    seen = (struct peer_formats){0};
    list(names);
}

static bool rises(struct upgrade_view view)
{
    return upgrade_may_raise(&view, &seen, &wait);
}

static bool waits(struct upgrade_view view, const char *words)
{
    return !rises(view) && strstr(wait.text, words) != NULL;
}

static void a_pair_rises_only_with_an_upgraded_slave_in_sync(void)
{
    struct upgrade_view view = paired;
    start("");
    CU_ASSERT_TRUE(waits(degraded, "upgraded slave"));
    view.follower_newest = DATA_FORMAT_1;
    CU_ASSERT_TRUE(waits(view, "broker b to be upgraded"));
    view = paired;
    view.follower_is_in_sync = false;
    CU_ASSERT_TRUE(waits(view, "upgraded slave"));
    CU_ASSERT_TRUE(rises(paired));
    peer_formats_update(&seen, &(struct peer_formats){0});
    CU_ASSERT_TRUE(waits(paired, "name server"));
}

static void an_older_broker_counts_while_it_is_away(void)
{
    start("Bc");
    CU_ASSERT_TRUE(waits(paired, "broker c to be upgraded"));
    list("B");
    CU_ASSERT_TRUE(waits(paired, "broker c to return"));
    list("");
    list("B");
    CU_ASSERT_TRUE(waits(paired, "broker c to return"));
    list("BcC");
    CU_ASSERT_TRUE(waits(paired, "broker c to be upgraded"));
    list("BC");
    CU_ASSERT_TRUE(rises(paired));
}

static void only_a_later_newcomer_replaces_a_lost_broker(void)
{
    start("cd");
    list("B");
    list("BE");
    CU_ASSERT_TRUE(waits(paired, "broker d to return"));
    list("BEF");
    CU_ASSERT_TRUE(rises(paired));
}

static void no_order_and_no_founding_shuts_out_a_running_broker(void)
{
    start("b");
    CU_ASSERT(!rises(founding) && !rises(ordered));
    list("");
    CU_ASSERT(!rises(founding) && rises(ordered));
    start("");
    CU_ASSERT_TRUE(rises(founding));
}

static void a_master_with_standbys_must_see_an_upgraded_one(void)
{
    start("");
    CU_ASSERT_TRUE(waits(with_storage, "upgraded standby"));
    list("B");
    CU_ASSERT_TRUE(rises(with_storage));
    CU_ASSERT_TRUE(waits((struct upgrade_view){.second_copy = SECOND_COPY_STORAGE}, "raise-format"));
}

static void a_full_memory_keeps_the_older_broker(void)
{
    start("a");
    for (int port = 1; port <= 3 * PEER_FORMATS_MAX; port++) {
        struct peer_formats registered = {{{"a", .newest = DATA_FORMAT_1}}, 1, true};
        peer_formats_add(&registered,
                         &(struct peer_format){"b", {"", (uint16_t)port}, .newest = DATA_FORMAT_NEWEST});
        peer_formats_update(&seen, &registered);
    }
    CU_ASSERT(seen.count == PEER_FORMATS_MAX && waits(paired, "broker a to be upgraded"));
}

TESTS(TEST(a_pair_rises_only_with_an_upgraded_slave_in_sync), TEST(an_older_broker_counts_while_it_is_away),
      TEST(only_a_later_newcomer_replaces_a_lost_broker),
      TEST(no_order_and_no_founding_shuts_out_a_running_broker),
      TEST(a_master_with_standbys_must_see_an_upgraded_one), TEST(a_full_memory_keeps_the_older_broker));
