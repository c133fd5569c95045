/* The real event loop. */
#include "common/os/os.h"
#include "tests/unit/unit.h"

enum {
    SLICE_MS = 2,
    SLICES = 100,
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

TESTS(TEST(a_timer_fires_between_the_slices_of_a_long_chore));
