/* The simulated world: one clock, one source of randomness, and machines that run the real servers.
 * loop.c, thread.c, network.c, disk.c and kv.c implement the servers' view of the outside on top of it.
 * The world is global, and what it is made of stays until world_end. */
#pragma once

#include "common/loop.h"
#include "common/memory.h"

#include <setjmp.h>

enum {
    MACHINES_MAX = 8,
    MS = 1000, /* the clock counts microseconds */
    SECOND = 1000 * MS,
};

struct machine {
    int index;
    char name[16];     /* also its host name */
    struct loop *loop; /* of the running process, or NULL */
    struct node *disk;
    uint64_t disk_capacity;
    uint64_t disk_latency;
    uint64_t disk_hung_until;
    uint64_t frozen_until;
    uint64_t busy_until;      /* its loop stands still, while that of thread.h goes on */
    uint64_t off_until;       /* it has no power, so it does not even refuse connections */
    uint64_t clock_offset_ms; /* jumps */
    unsigned timer_percent;   /* below 100, its timers fire early */
    unsigned crash_countdown; /* disk operations until it crashes; 0: never */
    bool crash_cuts_power;
    uint64_t cut_until[MACHINES_MAX]; /* for what it sends to each other machine */
    uint64_t link_cut_until;          /* for what it sends on a replication link, but not its heartbeats */
    void (*on_exit)(struct machine *machine);
};

struct world {
    uint64_t seed;
    uint64_t now;
    uint64_t random_state;
    uint64_t digest; /* of all that happened, to show that a seed replays exactly */
    bool verbose;
    bool is_rough; /* delays have long tails, and arbiter messages come twice */
    uint64_t network_latency;
    struct machine machines[MACHINES_MAX];
    struct machine *current; /* whose code is running, or NULL */
    jmp_buf *escape;         /* out of that code, when its process ends */
};

extern struct world world;

void world_init(uint64_t seed);
/* For a process that holds one world after another. */
void world_end(void);
/* Zeroed memory that world_end frees, after it has called every `release`, which may be NULL. */
void *world_allocate(size_t size, callback_fn *release);
#define WORLD_NEW(type, release) ((type *)world_allocate(sizeof(type), release))

uint64_t random_next(void);
/* From `least` to `most`, both included. */
uint64_t random_between(uint64_t least, uint64_t most);
/* True once in `times`. */
bool one_in(uint64_t times);
/* Around `usual`, and in a rough world now and then far more. */
uint64_t random_delay(uint64_t usual);

/* With a loop, the call is made inside that process: late if it is frozen, never if it has ended. */
void world_schedule(uint64_t after, struct loop *loop, callback_fn *call, void *arg);
void world_run_for(uint64_t duration);
/* False if the time ran out first. */
bool world_run_until(bool (*condition)(void), uint64_t limit);

void world_trace(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void world_fail(const char *format, ...) PRINTF_LIKE(1, 2);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))

/* loop.c */
struct loop {
    struct machine *machine;
    struct loop *owner; /* of a loop that thread.h made; else NULL */
    bool has_stopped;
    struct list tasks;
};

/* Gives the machine a new process, in which `main` runs. */
void process_start(struct machine *machine, callback_fn *main, void *arg);
/* Does not return if the machine's own code is running. */
void process_kill(struct machine *machine, bool cut_power);
void process_run_tasks(struct loop *loop);

/* network.c */
void network_drop_process(struct machine *machine, bool silently);
void network_reset_between(const struct machine *a, const struct machine *b);
/* When the bytes that were read last were written, as a number that rises through the whole run. */
uint64_t network_read_stamp(void);

/* disk.c */
struct node *disk_new(void);
/* What a power cut leaves: each unsynced sector and each unsynced change of a name stays or goes by chance.
 */
void disk_lose_power(struct node *root);
struct node *disk_copy(const struct node *root);
uint64_t disk_used_bytes(const struct node *root);

enum harm {
    HARM_FLIP_FIRST_BYTES,
    HARM_FLIP_ANY_WRITTEN_BYTE,
    HARM_SHORTEN,
};

/* Harms one file whose name has that ending, outside what is set aside. False if there is none. */
bool disk_harm(struct node *root, const char *ending, enum harm harm);
