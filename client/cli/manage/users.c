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

static int read_unseen(char password[SECRET_SIZE_MAX + 1], const char *prompt, struct error *err)
{
    struct termios usual;
    if (tcgetattr(STDIN_FILENO, &usual) != 0)
        return error_set(err, ERR_INVALID,
                         "without a terminal, give --new-password-file FILE or --no-password");
    struct termios quiet = usual;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    cli_catch_signals(); /* so that the echo comes back */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet);
    fputs(prompt, stderr);
    int rc = secret_read_from(password, stdin, "the input", err);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    return rc;
}

static int ask_password(char password[SECRET_SIZE_MAX + 1], struct error *err)
{
    char again[SECRET_SIZE_MAX + 1];
    int rc = read_unseen(password, "New password: ", err);
    if (rc == 0)
        rc = read_unseen(again, "Once more: ", err);
    return rc != 0 || strcmp(password, again) == 0 ? rc
                                                   : error_set(err, ERR_INVALID, "the two passwords differ");
}

static int add_password(json_t *body, const struct users_config *config, bool adds, struct error *err)
{
    char password[SECRET_SIZE_MAX + 1];
    bool has_file = config->password_file[0] != '\0';
    if (has_file + config->has_no_password + config->asks_password > 1)
        return error_set(err, ERR_INVALID,
                         "give one of --new-password, --new-password-file and --no-password");
    if (config->has_no_password)
        json_object_set_new(body, "password", json_null());
    if (config->has_no_password || !(adds || has_file || config->asks_password))
        return 0;
    int rc = has_file ? secret_read(password, config->password_file, err) : ask_password(password, err);
    if (rc == 0)
        json_object_set_new(body, "password", json_string(password));
    return rc;
}

static int add_signing_key(json_t *body, const struct users_config *config, struct error *err)
{
    char key[SECRET_SIZE_MAX + 1] = "";
    bool has_file = config->signing_key_file[0] != '\0';
    if (has_file && config->has_no_signing_key)
        return error_set(err, ERR_INVALID, "give one of --signing-key-file and --no-signing-key");
    int rc = has_file ? secret_read(key, config->signing_key_file, err) : 0;
    if (rc == 0 && (has_file || config->has_no_signing_key) &&
        json_object_set_new(body, "signing_key", json_string(key)) != 0)
        return error_set(err, ERR_INVALID, "a signing key must be UTF-8");
    return rc;
}

static int fill_body(json_t *body, const struct users_config *config, bool adds, struct error *err)
{
    static const char *const rights[] = {"read", "write", "admin"};
    bool is_monitor;
    for (size_t i = 0; i < COUNT_OF(rights); i++)
        if (strcmp(config->rights[i], UNCHANGED) != 0)
            json_object_set_new(body, rights[i], json_string(config->rights[i]));
    if (config->monitor[0] != '\0' && option_switch.parse(NULL, config->monitor, &is_monitor, err) != 0)
        return error_wrap(err, ERR_INVALID, "--monitor");
    if (config->monitor[0] != '\0')
        json_object_set_new(body, "monitor", json_boolean(is_monitor));
    int rc = add_signing_key(body, config, err);
    if (rc == 0)
        rc = add_password(body, config, adds, err);
    return rc != 0 || json_object_size(body) > 0
               ? rc
               : error_set(err, ERR_INVALID, "no option says what to change");
}

static int put_user(struct users_config *config, const char *name, bool adds)
{
    struct error err;
    json_t *body = json_object();
    int rc = fill_body(body, config, adds, &err);
    char *text = json_dumps(body, 0);
    struct api_request request = {
        adds ? "POST" : "PATCH", "users", {{"name", name}}, .body = bytes_of_text(text)};
    int exit_code =
        rc != 0 ? cli_fail(EXIT_USAGE, "%s", err.text) : groups_call_all(&config->cli.api, &request);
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
    return cli_fail(EXIT_USAGE, "users takes nothing, or one of add, change and remove with a name");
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
