/* tandemq restore, verify and setup, which are programs of their own beside this one. */
#include "client/cli/cli.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* `verb` is its first word, or NULL. */
static int become(const char *program, const char *verb, int word_count, char **words)
{
    char path[PATH_MAX + NAME_MAX] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? strrchr(path, '/') : NULL;
    text_copy(slash != NULL ? slash + 1 : path, NAME_MAX, program);
    char **arguments = cli_need(calloc((size_t)word_count + 3, sizeof *arguments));
    arguments[0] = path;
    arguments[1] = (char *)verb;
    memcpy(arguments + 1 + (verb != NULL), words, (size_t)word_count * sizeof *words);
    execvp(path, arguments);
    cli_complain("cannot run %s: %s", path, strerror(errno));
    free(arguments);
    return EXIT_FAILURE;
}

static int run_data(const struct command *command, int word_count, char **words)
{
    return become("tandemq-data", command->name, word_count, words);
}

static int run_setup(const struct command *command, int word_count, char **words)
{
    (void)command;
    return become("tandemq-setup", NULL, word_count, words);
}

const struct command restore_command = {
    .name = "restore", .summary = "make a data folder out of a backup", .run_words = run_data};
const struct command verify_command = {.name = "verify",
                                       .summary = "check a backup, or a data folder that is not in use",
                                       .run_words = run_data};
const struct command setup_command = {.name = "setup",
                                      .summary = "write a cluster's configuration, secrets and certificates",
                                      .run_words = run_setup};
