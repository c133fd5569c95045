/* tandemq-data: the work on a broker's data that needs no running broker. */
#include "broker/backup/backup_file.h"
#include "broker/backup/verify.h"
#include "common/program.h"

#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct config {
    char data[OPTION_TEXT_MAX];
    bool skip_audit;
};

static const struct option_spec specs[] = {
    {"data", offsetof(struct config, data), &option_folder, NULL, "for restore: a new or empty folder", 0, 0,
     true},
    {"skip-audit", offsetof(struct config, skip_audit), &option_switch, "false",
     "for restore: accept rows that disagree with each other, if their checksums hold", 0, 0, true},
};

static const struct program program = {
    .name = "tandemq-data",
    .usage =
        "Usage: tandemq-data restore FILE --data DIR\n"
        "  or:  tandemq-data verify FILE\n"
        "  or:  tandemq-data verify DIR\n\n"
        "restore makes a broker's data folder out of a backup. verify checks a backup, or a data folder\n"
        "that is not in use, and changes nothing. A FILE of - is standard input.\n"
        "The exit status is 0 for success, 1 for damage or any other failure, and 2 for bad usage.",
    .options = {specs, COUNT_OF(specs), .max_arguments = 2},
};

/* Files of root's in a service's folder would be closed to the service. */
static int become_owner(const char *folder, struct error *err)
{
    struct stat status;
    if (geteuid() != 0 || stat(folder, &status) != 0 || status.st_uid == 0)
        return 0;
    if (setgroups(0, NULL) != 0 || setgid(status.st_gid) != 0 || setuid(status.st_uid) != 0)
        return error_from_errno(err, "cannot act as the owner of %s", folder);
    return 0;
}

/* Restores it if there is a --data, and otherwise only checks it. */
static int read_backup(const char *path, const struct config *config, struct error *err)
{
    bool is_input = strcmp(path, "-") == 0;
    struct backup_file file = {
        .name = is_input ? "on standard input" : path,
        .descriptor = is_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC),
        .skips_audit = config->skip_audit,
        .restore_to = config->data[0] != '\0' ? config->data : NULL,
    };
    if (file.descriptor < 0)
        return error_from_errno(err, "cannot open %s", path);
    int rc = file.restore_to != NULL ? become_owner(file.restore_to, err) : 0;
    if (rc == 0)
        rc = backup_file_read(&file, err);
    if (rc == 0)
        backup_file_describe(&file, stdout);
    return rc;
}

static int check_usage(const struct option_result *words, const struct config *config, struct error *err)
{
    const char *command = words->argument_count > 0 ? words->arguments[0] : "";
    bool restores = strcmp(command, "restore") == 0;
    if (!restores && strcmp(command, "verify") != 0)
        return error_set(err, ERR_INVALID, "the command is restore or verify; see --help");
    if (restores && (words->argument_count < 2 || config->data[0] == '\0'))
        return error_set(err, ERR_INVALID, "restore takes a backup file, or -, and --data DIR");
    if (!restores && (words->argument_count < 2 || config->data[0] != '\0' || config->skip_audit))
        return error_set(err, ERR_INVALID, "verify takes a backup file or a data folder, and no options");
    if (strlen(words->arguments[1]) >= OPTION_TEXT_MAX)
        return error_set(err, ERR_LIMIT, "a path can have %d bytes", OPTION_TEXT_MAX - 1);
    return 0;
}

int main(int argc, char **argv)
{
    static struct config config;
    struct option_result words;
    struct error err;
    int rc = options_load(&program.options, argc - 1, argv + 1, &config, &words, &err);
    if (words.help) {
        printf("%s\n\nOptions:\n", program.usage);
        options_print_help(&program.options, stdout);
        return EXIT_SUCCESS;
    }
    if (words.version) {
        printf("%s %s\n", program.name, TANDEMQ_VERSION);
        return EXIT_SUCCESS;
    }
    if (rc != 0 || check_usage(&words, &config, &err) != 0)
        return program_fail(&program, &err, EXIT_USAGE);
    const char *path = words.arguments[1];
    bool restores = strcmp(words.arguments[0], "restore") == 0;
    struct stat status;
    bool is_folder = !restores && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    rc = is_folder ? verify_folder(path, stdout, &err) : read_backup(path, &config, &err);
    if (rc != 0)
        return program_fail(&program, &err, EXIT_FAILURE);
    puts(restores ? "Restored. A broker can run alone on the folder, or found a group with it."
                  : "No damage was found.");
    return EXIT_SUCCESS;
}
