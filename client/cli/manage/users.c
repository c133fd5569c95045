/* tandemq users */
#include "client/cli/manage/listing.h"

#include <termios.h>
#include <unistd.h>

#define UNCHANGED "\n" /* no option can be that */

struct users_config {
    struct invocation cli;
    char rights[3][OPTION_TEXT_MAX];
    char monitor[OPTION_TEXT_MAX];
    char password_file[OPTION_TEXT_MAX];
    char signing_key_file[OPTION_TEXT_MAX];
    bool has_no_signing_key;
    bool has_no_password;
    bool asks_password;
};

static void read_unseen(char password[SECRET_SIZE_MAX + 1], const char *prompt)
{
    struct termios usual;
    struct error err;
    if (tcgetattr(STDIN_FILENO, &usual) != 0)
        cli_refuse("without a terminal, give --new-password-file FILE or --no-password");
    struct termios quiet = usual;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    cli_catch_signals(); /* so that the echo comes back */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet);
    fputs(prompt, stderr);
    int rc = secret_read_from(password, stdin, "the input", &err);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    if (rc != 0)
        cli_refuse("%s", err.text);
}

static json_t *ask_password(void)
{
    char password[SECRET_SIZE_MAX + 1];
    char again[SECRET_SIZE_MAX + 1];
    read_unseen(password, "New password: ");
    read_unseen(again, "Once more: ");
    if (strcmp(password, again) != 0)
        cli_refuse("the two passwords differ");
    return json_string(password);
}

/* It is UTF-8, or it would not have been read. */
static json_t *read_secret(const char *path)
{
    char secret[SECRET_SIZE_MAX + 1];
    struct error err;
    if (secret_read(secret, path, &err) != 0)
        cli_refuse("%s", err.text);
    return json_string(secret);
}

static void add_secrets(json_t *body, const struct users_config *config, bool adds)
{
    bool has_key_file = config->signing_key_file[0] != '\0';
    bool has_password_file = config->password_file[0] != '\0';
    if (has_key_file && config->has_no_signing_key)
        cli_refuse("give one of --signing-key-file and --no-signing-key");
    if (has_key_file || config->has_no_signing_key)
        json_object_set_new(body, "signing_key",
                            has_key_file ? read_secret(config->signing_key_file) : json_string(""));
    if (has_password_file + config->has_no_password + config->asks_password > 1)
        cli_refuse("give one of --new-password, --new-password-file and --no-password");
    if (config->has_no_password)
        json_object_set_new(body, "password", json_null());
    else if (has_password_file)
        json_object_set_new(body, "password", read_secret(config->password_file));
    else if (adds || config->asks_password)
        json_object_set_new(body, "password", ask_password());
}

static int put_user(struct users_config *config, const char *name, bool adds)
{
    static const char *const rights[] = {"read", "write", "admin"};
    json_t *body = json_object();
    struct error err;
    bool is_monitor;
    for (size_t i = 0; i < COUNT_OF(rights); i++)
        if (strcmp(config->rights[i], UNCHANGED) != 0)
            json_object_set_new(body, rights[i], json_string(config->rights[i]));
    if (config->monitor[0] != '\0' && option_switch.parse(NULL, config->monitor, &is_monitor, &err) != 0)
        cli_refuse("--monitor: %s", err.text);
    if (config->monitor[0] != '\0')
        json_object_set_new(body, "monitor", json_boolean(is_monitor));
    add_secrets(body, config, adds);
    if (json_object_size(body) == 0)
        cli_refuse("no option says what to change");
    char *text = json_dumps(body, 0);
    struct api_request request = {
        adds ? "POST" : "PATCH", "users", {{"name", name}}, .body = bytes_of_text(text)};
    int exit_code = groups_call_all(&config->cli.api, &request);
    free(text);
    json_decref(body);
    return exit_code;
}

static const struct listing user_listing = {{"users", "users", false},
                                            {{"USER", "name"},
                                             {"PASSWORD", "has_password"},
                                             {"SIGNING KEY", "has_signing_key"},
                                             {"MONITOR", "monitor"},
                                             {"READ", "read"},
                                             {"WRITE", "write"},
                                             {"ADMIN", "admin"}}};

static int run_users(void *arg)
{
    struct users_config *config = arg;
    const char *verb = config->cli.arguments[0];
    const char *name = config->cli.arguments[1];
    if (name == NULL && (verb == NULL || strcmp(verb, "list") == 0))
        return listing_run(&(struct listing_config){config->cli, .listing = &user_listing});
    if (name != NULL && strcmp(verb, "remove") == 0)
        return groups_call_all(
            &config->cli.api,
            &(struct api_request){"DELETE", "users", {{"name", name}}, .may_be_absent = true});
    if (name != NULL && (strcmp(verb, "add") == 0 || strcmp(verb, "change") == 0))
        return put_user(config, name, verb[0] == 'a');
    cli_refuse("users takes nothing, or one of add, change and remove with a name");
}

static const struct option_spec users_options[] = {
    {COMMAND_FLAG(users_config, "read", rights[0], option_text, "what it may consume and browse")},
    {COMMAND_FLAG(users_config, "write", rights[1], option_text, "what it may send to")},
    {COMMAND_FLAG(users_config, "admin", rights[2], option_text,
                  "what it may declare, bind, purge and delete; with all, it runs the broker")},
    {COMMAND_FLAG(users_config, "monitor", monitor, option_text,
                  "yes or no: whether it sees metrics, connections and all destinations")},
    {COMMAND_FLAG(users_config, "new-password", asks_password, option_switch,
                  "ask for its password, as add does anyway")},
    {COMMAND_FLAG(users_config, "new-password-file", password_file, option_file,
                  "take its password from this file")},
    {COMMAND_FLAG(users_config, "no-password", has_no_password, option_switch,
                  "it logs in by its certificate only")},
    {COMMAND_FLAG(users_config, "signing-key-file", signing_key_file, option_file,
                  "take its secret for RocketMQ's signatures from this file")},
    {COMMAND_FLAG(users_config, "no-signing-key", has_no_signing_key, option_switch, "remove that secret")},
    JSON_OPTION,
    API_OPTIONS,
};

const struct command users_command = {
    .name = "users",
    .arguments = "[add|change|remove NAME] ",
    .summary = "list, add, change or remove users",
    .description =
        "Lists users, or adds, changes or removes one, on every group. A change closes the user's "
        "connections.\n"
        "A right is a list such as 'queue:orders.>,topic:prices.*,stream:clicks,exchange:events', or all.\n",
    .options = {users_options, COUNT_OF(users_options), .max_arguments = 2},
    .config = &(struct users_config){.rights = {UNCHANGED, UNCHANGED, UNCHANGED}},
    .run = run_users,
};
