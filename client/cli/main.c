/* The `tandemq` command: picks the subcommand. */
#include "client/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

/* Some commands are programs of their own, beside this one. tandemq-data takes the command's name first. */
static int run_program(const struct command *command, int word_count, char **words)
{
    bool is_setup = strcmp(command->name, "setup") == 0;
    char path[PATH_MAX + NAME_MAX] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? strrchr(path, '/') : NULL;
    text_copy(slash != NULL ? slash + 1 : path, NAME_MAX, is_setup ? "tandemq-setup" : "tandemq-data");
    char **arguments = cli_need(calloc((size_t)word_count + 3, sizeof *arguments));
    arguments[0] = path;
    arguments[1] = is_setup ? NULL : (char *)command->name;
    memcpy(arguments + (is_setup ? 1 : 2), words, (size_t)word_count * sizeof *words);
    execvp(path, arguments);
    cli_complain("cannot run %s: %s", path, strerror(errno));
    free(arguments);
    return EXIT_FAILURE;
}

static const struct command restore_command = {"restore", .summary = "make a data folder out of a backup",
                                               .run_words = run_program};
static const struct command verify_command = {
    "verify", .summary = "check a backup, or a data folder that is not in use", .run_words = run_program};
static const struct command setup_command = {
    "setup", .summary = "write a cluster's configuration, secrets and certificates",
    .run_words = run_program};

static const struct command *const commands[] = {
    &send_command,         &receive_command,      &browse_command,     &unsubscribe_command, &bench_command,
    &status_command,       &destinations_command, &streams_command,    &show_command,        &create_command,
    &delete_command,       &purge_command,        &move_command,       &replay_command,      &seek_command,
    &connections_command,  &disconnect_command,   &consumers_command,  &users_command,       &export_command,
    &import_command,       &backup_command,       &restore_command,    &verify_command,      &setup_command,
    &drain_command,        &retire_command,       &switchover_command, &admit_command,       &adopt_command,
    &force_master_command, &raise_format_command,
};

static void print_help(FILE *out)
{
    fputs(
        "Usage: tandemq COMMAND [OPTIONS]\n\nSends and receives messages, and operates a TandemQ cluster.\n\n"
        "Commands:\n",
        out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-14s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  echo hello | tandemq send queue:orders --nameservers 10.0.0.1,10.0.0.2,10.0.0.3\n"
          "  tandemq receive queue:orders --broker 127.0.0.1 --count 1\n"
          "  tandemq receive 'topic:prices.*' --durable audit --selector \"currency = 'EUR'\"\n"
          "\n'tandemq COMMAND --help' lists a command's options.\n",
          out);
}

static int run(const char *name, int word_count, char **words)
{
    if (strcmp(name, "help") == 0 && word_count > 0 && strcmp(words[0], "help") != 0)
        return run(words[0], 1, (char *[]){"--help"});
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        printf("tandemq %s\n", tq_version());
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return (commands[i]->run_words != NULL ? commands[i]->run_words : cli_run)(commands[i],
                                                                                       word_count, words);
    if (name[0] == '-')
        cli_refuse("the command comes before '%s'; 'tandemq --help' lists them", name);
    cli_refuse("unknown command '%s'; 'tandemq --help' lists them", name);
}

/* Otherwise a socket would take a closed stream's number, and be read or written in its place. The stand-in
 * is open the wrong way round, so using it still fails. */
static void occupy_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static void *allocate(size_t size)
{
    return cli_need(malloc(size));
}

int main(int argc, char **argv)
{
    occupy_closed_streams();
    signal(SIGPIPE, SIG_IGN);
    json_set_alloc_funcs(allocate, free);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    int exit_code = run(argv[1], argc - 2, argv + 2);
    if (fflush(stdout) != 0 && exit_code == EXIT_SUCCESS)
        return cli_fail(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return exit_code;
}
