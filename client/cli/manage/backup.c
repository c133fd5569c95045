/* tandemq backup */
#include "client/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <unistd.h>

static void describe_progress(struct api *api, const struct api_request *request, uint64_t received,
                              struct error *line)
{
    (void)api;
    (void)request;
    error_format(line, "backing up: %" PRIu64 " MiB", received / MIB);
}

static int download(struct api *api, FILE *sink)
{
    return api_call(
        api, &(struct api_request){"GET", "backup", .sink = sink, .describe_progress = describe_progress},
        NULL);
}

static bool sync_folder_of(const char *path)
{
    char *copy = cli_need(strdup(path));
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = folder >= 0 && fsync(folder) == 0;
    if (folder >= 0)
        close(folder);
    free(copy);
    return is_synced;
}

/* The file gets its name only when it is whole and on the disk. */
static int save(struct api *api, const char *path, char *draft)
{
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return cli_fail(EXIT_FAILURE, "cannot create a file beside %s: %s", path, strerror(errno));
    FILE *file = cli_need(fdopen(descriptor, "w"));
    cli_catch_signals();
    int exit_code = download(api, file);
    if (exit_code == EXIT_SUCCESS &&
        (fflush(file) != 0 || fsync(descriptor) != 0 || rename(draft, path) != 0 || !sync_folder_of(path)))
        exit_code = cli_fail(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
    if (exit_code == EXIT_SUCCESS)
        cli_say("%s has %jd bytes", path, (intmax_t)ftello(file));
    else
        unlink(draft);
    fclose(file);
    return exit_code;
}

static int run_backup(void *arg)
{
    struct invocation *cli = arg;
    const char *path = cli->arguments[0];
    char *draft;
    if (path == NULL || (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO)))
        cli_refuse("backup needs a file, or - and somewhere for standard output to go");
    if (strcmp(path, "-") == 0)
        return download(&cli->api, stdout);
    if (access(path, F_OK) == 0)
        return cli_fail(EXIT_FAILURE, "%s exists already", path);
    int exit_code =
        save(&cli->api, path, cli_need(asprintf(&draft, "%s.partial-XXXXXX", path) >= 0 ? draft : NULL));
    free(draft);
    return exit_code;
}

static const struct option_spec backup_options[] = {API_OPTIONS};

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE ",
    .summary = "save a running group's messages and definitions",
    .description = "Saves all that the group has confirmed by now to a new file, or with - to standard "
                   "output, while the\n"
                   "master goes on serving.\n",
    .options = {backup_options, COUNT_OF(backup_options), .max_arguments = 1},
    .run = run_backup,
};
