#include "broker/protocols/openwire/replay.h"

#include "common/memory.h"

#include <string.h>

/* The number of runs that begin at or before the id. */
static size_t runs_up_to(const struct replay *replay, uint32_t id)
{
    size_t count = replay->count;
    while (count > 0 && replay->runs[count - 1].first > id)
        count--;
    return count;
}

static void remove_runs(struct replay *replay, size_t index, size_t count)
{
    replay->count -= count;
    memmove(replay->runs + index, replay->runs + index + count,
            (replay->count - index) * sizeof *replay->runs);
}

void replay_note(struct replay *replay, uint32_t id)
{
    size_t index = runs_up_to(replay, id);
    if (index > 0 && id <= replay->runs[index - 1].last)
        return;
    if (index > 0 && id == replay->runs[index - 1].last + 1) {
        replay->runs[--index].last = id;
    } else {
        GROW(replay->runs, replay->capacity, replay->count + 1);
        memmove(replay->runs + index + 1, replay->runs + index,
                (replay->count++ - index) * sizeof *replay->runs);
        replay->runs[index] = (struct id_run){id, id};
    }
    if (index + 1 < replay->count && replay->runs[index + 1].first == id + 1) {
        replay->runs[index].last = replay->runs[index + 1].last;
        remove_runs(replay, index + 1, 1);
    }
    if (replay->count == REPLAY_RUNS_MAX)
        remove_runs(replay, 0, REPLAY_RUNS_MAX / 2);
}

bool replay_has_all(const struct replay *replay, uint32_t first, uint32_t last)
{
    size_t count = runs_up_to(replay, first);
    return first <= last && count > 0 && last <= replay->runs[count - 1].last;
}

void replay_release(struct replay *replay)
{
    free(replay->runs);
    *replay = (struct replay){0};
}
