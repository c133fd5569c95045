#include "tests/sim/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct event {
    uint64_t time;
    uint64_t order;
    struct loop *loop;
    callback_fn *call;
    void *arg;
};

struct world world;

static struct {
    struct event *items; /* a binary heap */
    size_t count;
    size_t capacity;
    uint64_t order;
} events;

struct possession {
    struct possession *next;
    callback_fn *release;
    max_align_t memory[];
};

static struct possession *possessions;

void *world_allocate(size_t size, callback_fn *release)
{
    struct possession *possession = memory_zeroed(sizeof *possession + size);
    possession->next = possessions;
    possession->release = release;
    possessions = possession;
    return possession->memory;
}

void world_end(void)
{
    for (struct possession *each = possessions; each != NULL; each = each->next)
        if (each->release != NULL)
            each->release(each->memory);
    while (possessions != NULL) {
        struct possession *first = possessions;
        possessions = first->next;
        free(first);
    }
    free(events.items);
    memset(&events, 0, sizeof events);
}

void world_init(uint64_t seed)
{
    world = (struct world){.seed = seed, .random_state = seed, .now = SECOND, .verbose = world.verbose};
    events.count = 0;
    world.network_latency = 200;
    for (int i = 0; i < MACHINES_MAX; i++)
        world.machines[i] = (struct machine){.index = i,
                                             .disk = disk_new(),
                                             .disk_capacity = 1024 * MIB,
                                             .disk_latency = 300,
                                             .timer_percent = 100};
}

/* SplitMix64. */
uint64_t random_next(void)
{
    uint64_t value = world.random_state += 0x9e3779b97f4a7c15ULL;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
    return value ^ (value >> 31);
}

uint64_t random_between(uint64_t least, uint64_t most)
{
    return least + random_next() % (most - least + 1);
}

bool one_in(uint64_t times)
{
    return random_next() % times == 0;
}

uint64_t random_delay(uint64_t usual)
{
    if (world.is_rough && one_in(40))
        return random_between(usual, usual + (one_in(8) ? 400 * MS : 20 * MS));
    return random_between(usual / 2, 2 * usual);
}

static bool is_before(const struct event *a, const struct event *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void world_schedule(uint64_t after, struct loop *loop, callback_fn *call, void *arg)
{
    struct event event = {world.now + after, events.order++, loop, call, arg};
    GROW(events.items, events.capacity, events.count + 1);
    size_t place = events.count++;
    for (; place > 0 && is_before(&event, &events.items[(place - 1) / 2]); place = (place - 1) / 2)
        events.items[place] = events.items[(place - 1) / 2];
    events.items[place] = event;
}

static struct event take_event(void)
{
    struct event first = events.items[0];
    struct event last = events.items[--events.count];
    size_t place = 0;
    for (size_t child = 1; child < events.count; place = child, child = 2 * child + 1) {
        child += child + 1 < events.count && is_before(&events.items[child + 1], &events.items[child]);
        if (is_before(&last, &events.items[child]))
            break;
        events.items[place] = events.items[child];
    }
    events.items[place] = last;
    return first;
}

static void run_inside_process(const struct event *event)
{
    jmp_buf escape;
    world.current = event->loop->machine;
    world.escape = &escape;
    if (_setjmp(escape) == 0) {
        event->call(event->arg);
        process_run_tasks(event->loop);
    }
    world.current = NULL;
    world.escape = NULL;
}

static void run_event(void)
{
    struct event event = take_event();
    world.now = event.time;
    world.digest = world.digest * 31 + event.time + world.random_state;
    if (event.loop == NULL) {
        event.call(event.arg);
        return;
    }
    const struct machine *machine = event.loop->machine;
    const struct loop *owner = event.loop->owner;
    if (machine->loop != (owner != NULL ? owner : event.loop) || event.loop->has_stopped)
        return;
    uint64_t held_until = MAXIMUM(machine->frozen_until, owner != NULL ? 0 : machine->busy_until);
    /* In steps, because a freeze can be ended early. What was due comes in any order afterwards. */
    if (held_until > world.now)
        world_schedule(MINIMUM(held_until - world.now, 200 * MS) + random_between(0, MS), event.loop,
                       event.call, event.arg);
    else
        run_inside_process(&event);
}

bool world_run_until(bool (*condition)(void), uint64_t limit)
{
    uint64_t end = world.now + limit;
    while (condition == NULL || !condition()) {
        if (events.count == 0 || events.items[0].time > end) {
            world.now = end;
            return false;
        }
        run_event();
    }
    return true;
}

void world_run_for(uint64_t duration)
{
    world_run_until(NULL, duration);
}

static void print_line(const char *prefix, const char *format, va_list arguments)
{
    printf("%s%9.3f %-8s ", prefix, (double)world.now / SECOND,
           world.current != NULL ? world.current->name : "-");
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
}

void world_trace(const char *format, ...)
{
    if (!world.verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line("violation at ", format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}
