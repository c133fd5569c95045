/* The real event loop. */
#include "common/os/os.h"
#include "tests/unit/unit.h"

enum {
    SLICE_MS = 2,
    SLICES = 100,
    REST_MS = 20,
};

static struct loop *loop;
static struct task chore;
static int slices_done;

static void work_a_slice(void *arg)
{
    (void)arg;
    for (uint64_t end_ms = loop_now_ms(loop) + SLICE_MS; loop_now_ms(loop) < end_ms;) {
    }
    if (++slices_done < SLICES)
        loop_defer(loop, &chore);
}

static void stop_loop(void *arg)
{
    (void)arg;
    task_cancel(&chore);
    loop_break(loop);
}

static void a_timer_fires_between_the_slices_of_a_long_chore(void)
{
    loop = loop_new(NULL);
    struct timer *timer = timer_new(loop, stop_loop, NULL);
    chore = (struct task){.run = work_a_slice};
    loop_defer(loop, &chore);
    timer_start(timer, 0);
    loop_run(loop);
    CU_ASSERT(slices_done > 0 && slices_done < SLICES);
    timer_free(timer);
    loop_free(loop);
}

static uint64_t rest_began_ms;

static void work_and_rest(void *timer)
{
    for (uint64_t end_ms = loop_now_ms(loop) + 2 * REST_MS; loop_now_ms(loop) < end_ms;) {
    }
    rest_began_ms = loop_now_ms(loop);
    timer_start(timer, REST_MS);
}

static void a_timer_counts_from_its_start_however_long_the_turn_has_been(void)
{
    loop = loop_new(NULL);
    struct timer *timer = timer_new(loop, stop_loop, NULL);
    chore = (struct task){.run = work_and_rest, .arg = timer};
    loop_defer(loop, &chore);
    loop_run(loop);
    CU_ASSERT(loop_now_ms(loop) - rest_began_ms >= REST_MS);
    timer_free(timer);
    loop_free(loop);
}

TESTS(TEST(a_timer_fires_between_the_slices_of_a_long_chore),
      TEST(a_timer_counts_from_its_start_however_long_the_turn_has_been));
