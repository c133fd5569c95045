/* Runs seeds, each in a process of its own, and says how to replay those that fail. */
#include "common/options.h"
#include "common/text.h"
#include "tests/sim/conformance/suite.h"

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
    char protocol[OPTION_TEXT_MAX];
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
    {"protocol", FIELD(protocol), &option_text, NULL,
     "run the conformance suite over this protocol, or 'all'", 0, 0, true},
    {"verbose", FIELD(verbose), &option_switch, "false", "print every fault and log line", 0, 0, true},
    {"digest", FIELD(digest), &option_switch, "false", "print a digest of each run's events", 0, 0, true},
};

struct child {
    pid_t pid;
    uint64_t seed;
    const struct scenario *scenario;
    const char *protocol; /* NULL outside the conformance suite */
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
        printf("FAILED; replay with: %s --seed %" PRIu64, tally->program, child->seed);
        if (child->protocol != NULL)
            printf(" --protocol %s", child->protocol);
        if (child->scenario->name != NULL)
            printf(" --scenario %s", child->scenario->name);
        printf(" --verbose\n");
    }
    *child = tally->children[--tally->running];
}

static void run_seeds(const struct config *config, const struct scenario *scenario, const char *protocol,
                      struct tally *tally)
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
        tally->children[tally->running++] = (struct child){pid, config->seed + i, scenario, protocol};
        if (tally->running == config->jobs)
            reap(tally);
    }
}

static bool is_chosen(const char *choice, const char *name)
{
    return strcmp(choice, "all") == 0 || strcmp(choice, name) == 0;
}

static void run_conformance(const struct config *config, struct tally *tally)
{
    for (size_t i = 0; i < driver_count; i++) {
        if (!is_chosen(config->protocol, drivers[i]->name))
            continue;
        conformance_use(drivers[i]);
        for (size_t j = 0; j < conformance_scenario_count; j++)
            if (config->scenario[0] == '\0' || is_chosen(config->scenario, conformance_scenarios[j].name))
                run_seeds(config, &conformance_scenarios[j], drivers[i]->name, tally);
    }
}

static void run_chosen(const struct config *config, struct tally *tally)
{
    static const struct scenario random_faults = {NULL, run_random};
    if (config->protocol[0] != '\0') {
        run_conformance(config, tally);
        return;
    }
    if (config->scenario[0] == '\0')
        run_seeds(config, &random_faults, NULL, tally);
    for (size_t i = 0; i < scenario_count; i++)
        if (is_chosen(config->scenario, scenarios[i].name))
            run_seeds(config, &scenarios[i], NULL, tally);
}

static void print_choices(void)
{
    printf("\nScenarios:\n");
    for (size_t i = 0; i < scenario_count; i++)
        printf("  %s\n", scenarios[i].name);
    printf("\nScenarios with --protocol:\n");
    for (size_t i = 0; i < conformance_scenario_count; i++)
        printf("  %s\n", conformance_scenarios[i].name);
    printf("\nProtocols:");
    for (size_t i = 0; i < driver_count; i++)
        printf(" %s", drivers[i]->name);
    printf("\n");
}

int main(int argc, char **argv)
{
    static const struct option_table table = {specs, COUNT_OF(specs), false, 0};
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
        print_choices();
        return EXIT_SUCCESS;
    }
    /* Page faults are most of a short run's cost. */
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    tally.program = argv[0];
    run_chosen(&config, &tally);
    while (tally.running > 0)
        reap(&tally);
    if (tally.passed + tally.failed == 0) {
        fprintf(stderr, "there is no such scenario or protocol; --help lists them\n");
        return 2;
    }
    printf("%" PRIu64 " passed, %" PRIu64 " failed\n", tally.passed, tally.failed);
    return tally.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
