/* Runs seeds, each in a process of its own, and says how to replay those that fail. */
#include "common/options.h"
#include "common/text.h"
#include "tests/sim/runs.h"

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    JOBS_MAX = 256,
    RUN_LIMIT_CPU_S = 300, /* not by the clock, so that a busy machine fails no seed */
    PROGRESS_EVERY = 10000,
};

struct config {
    uint64_t seed;
    uint64_t seeds;
    uint64_t jobs;
    uint64_t max_failures;
    char scenario[OPTION_TEXT_MAX];
    bool verbose;
    bool digest;
};

#define FIELD(name) offsetof(struct config, name)

static const struct option_spec specs[] = {
    {"seed", FIELD(seed), &option_count, "1", "the first seed", 0, 0, true},
    {"seeds", FIELD(seeds), &option_count, "1", "how many seeds to run", 1, 0, true},
    {"jobs", FIELD(jobs), &option_count, "1", "seeds at a time", 1, JOBS_MAX, true},
    {"max-failures", FIELD(max_failures), &option_count, "10", "stop after this many", 1, 0, true},
    {"scenario", FIELD(scenario), &option_text, NULL, "a named scenario, or 'all', in place of random faults",
     0, 0, true},
    {"verbose", FIELD(verbose), &option_switch, "false", "print every fault and log line", 0, 0, true},
    {"digest", FIELD(digest), &option_switch, "false", "print a digest of each run's events", 0, 0, true},
};

struct child {
    pid_t pid;
    uint64_t seed;
    const struct scenario *scenario;
};

struct tally {
    const char *program;
    struct child children[JOBS_MAX];
    size_t running;
    uint64_t passed;
    uint64_t failed;
};

static void reap(struct tally *tally)
{
    int status;
    pid_t pid = wait(&status);
    struct child *child = tally->children;
    while (child->pid != pid)
        child++;
    if (status == 0) {
        if (++tally->passed % PROGRESS_EVERY == 0)
            printf("%" PRIu64 " runs so far\n", tally->passed);
    } else {
        tally->failed++;
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF)
            printf("seed %" PRIu64 " did not end within %d s of CPU\n", child->seed, RUN_LIMIT_CPU_S);
        printf("FAILED; replay with: %s --seed %" PRIu64 "%s%s --verbose\n", tally->program, child->seed,
               child->scenario->name != NULL ? " --scenario " : "",
               child->scenario->name != NULL ? child->scenario->name : "");
    }
    *child = tally->children[--tally->running];
}

static void run_seeds(const struct config *config, const struct scenario *scenario, struct tally *tally)
{
    for (uint64_t i = 0; i < config->seeds && tally->failed < config->max_failures; i++) {
        fflush(stdout);
        pid_t pid = fork();
        ASSERT(pid >= 0);
        if (pid == 0) {
            setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = RUN_LIMIT_CPU_S}, NULL);
            world.verbose = config->verbose;
            world_init(config->seed + i);
            scenario->run();
            if (config->digest)
                printf("seed %" PRIu64 ": %016" PRIx64 "\n", world.seed, world.digest);
            fflush(stdout);
            _exit(EXIT_SUCCESS);
        }
        tally->children[tally->running++] = (struct child){pid, config->seed + i, scenario};
        if (tally->running == config->jobs)
            reap(tally);
    }
}

int main(int argc, char **argv)
{
    static const struct option_table table = {specs, COUNT_OF(specs), false, 0};
    static const struct scenario random_faults = {NULL, run_random};
    static struct config config;
    static struct tally tally;
    struct option_result result;
    struct error err;
    if (options_load(&table, argc - 1, argv + 1, &config, &result, &err) != 0) {
        fprintf(stderr, "%s\n", err.text);
        return 2;
    }
    if (result.help || result.version) {
        options_print_help(&table, stdout);
        for (size_t i = 0; i < scenario_count; i++)
            printf("%s%s\n", i == 0 ? "\nScenarios:\n  " : "  ", scenarios[i].name);
        return EXIT_SUCCESS;
    }
    /* Page faults are most of a short run's cost. */
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    tally.program = argv[0];
    if (config.scenario[0] == '\0')
        run_seeds(&config, &random_faults, &tally);
    for (size_t i = 0; i < scenario_count; i++)
        if (strcmp(config.scenario, "all") == 0 || strcmp(config.scenario, scenarios[i].name) == 0)
            run_seeds(&config, &scenarios[i], &tally);
    while (tally.running > 0)
        reap(&tally);
    if (tally.passed + tally.failed == 0) {
        fprintf(stderr, "there is no scenario '%s'; --help lists them\n", config.scenario);
        return 2;
    }
    printf("%" PRIu64 " passed, %" PRIu64 " failed\n", tally.passed, tally.failed);
    return tally.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
