/* Listing, adding, changing and removing users. */
#include "broker/admin/call.h"
#include "broker/admin/fields.h"
#include "broker/core/access/access.h"
#include "broker/session/password.h"
#include "common/memory.h"
#include "common/text.h"

#include <sodium.h>

/* A request to add or change a user. While its password is hashed, the call may end. */
struct user_change {
    struct job job;
    struct call *call; /* NULL if it has ended */
    bool is_hashing;
    bool adds;
    json_t *body;
    char password[SECRET_SIZE_MAX + 1];
    char hash[PASSWORD_HASH_MAX + 1];
};

json_t *json_of_user(const struct user_spec *user, bool with_password_hash)
{
    json_t *object = json_pack("{ss sb}", "name", user->name, "monitor", user->is_monitor);
    for (enum right right = 0; right < RIGHTS; right++)
        json_object_set_new(object, right_names[right], json_of_text(user->rights[right]));
    if (with_password_hash)
        json_object_set_new(object, "password_hash", json_of_text(user->password_hash));
    return object;
}

static void list_user(void *list, const struct user *user)
{
    json_t *object = json_of_user(&user->spec, false);
    json_object_set_new(object, "has_password", json_boolean(user->spec.password_hash[0] != '\0'));
    json_object_set_new(object, "has_signing_key",
                        json_boolean(user->spec.signing_key != NULL && user->spec.signing_key[0] != '\0'));
    json_array_append_new(list, object);
}

void serve_users(struct call *call)
{
    json_t *list = json_array();
    accounts_visit(call->core->accounts, list_user, list);
    call_answer(call, HTTP_OK, json_pack("{so}", "users", list));
}

int admin_check_user_name(const struct admin *admin, const char *name, struct error *err)
{
    if (admin->config->admin_password[0] == '\0')
        return error_set(err, ERR_IN_USE,
                         "users need a broker with --admin-password-file, so that nobody is ever locked out");
    if (strcmp(name, ADMIN_NAME) == 0)
        return error_set(err, ERR_IN_USE, "the user %s is built in; --admin-password-file has its password",
                         ADMIN_NAME);
    return 0;
}

/* What the body leaves out stays as it is. */
static int read_change(const struct user_change *change, struct user_spec *spec, json_t **password,
                       struct error *err)
{
    const struct call *call = change->call;
    const char *name = http_parameter(call->request, "name");
    if (name == NULL)
        return error_set(err, ERR_INVALID, "name is required");
    const struct user *old = account_find(call->core->accounts, name);
    *spec = old != NULL ? old->spec : (struct user_spec){name, "", {"", "", ""}, false, ""};
    *password = NULL;
    spec->signing_key = spec->signing_key != NULL ? spec->signing_key : "";
    const struct json_field fields[] = {
        {"password", .other = password},
        {"signing_key", .text = &spec->signing_key},
        {"read", .text = &spec->rights[RIGHT_READ]},
        {"write", .text = &spec->rights[RIGHT_WRITE]},
        {"admin", .text = &spec->rights[RIGHT_ADMIN]},
        {"monitor", .flag = &spec->is_monitor},
    };
    int rc = admin_check_user_name(call->admin, name, err);
    if (rc == 0 && change->adds != (old == NULL))
        return error_set(err, old != NULL ? ERR_IN_USE : ERR_NOT_FOUND, "the user %.255s %s", name,
                         old != NULL ? "exists already" : "does not exist");
    return rc != 0 ? rc : json_read_fields(change->body, fields, COUNT_OF(fields), true, err);
}

static void conclude(struct call *call, int rc, const struct error *err, const char *deed)
{
    if (rc == 0)
        host_dismiss_outdated(call->admin->host);
    call_conclude(call, rc, err, deed, http_parameter(call->request, "name"));
}

/* It reads the account anew, which another request may have changed meanwhile. */
static void apply(struct user_change *change)
{
    struct user_spec spec;
    json_t *password;
    struct error err;
    int rc = read_change(change, &spec, &password, &err);
    if (rc == 0 && password != NULL)
        spec.password_hash = change->hash;
    if (rc == 0)
        rc = account_put(change->call->core->accounts, &spec, &err);
    conclude(change->call, rc, &err, change->adds ? "added the user" : "changed the user");
}

static void run_hash(void *arg)
{
    struct user_change *change = arg;
    password_hash(change->hash, bytes_of_text(change->password));
    sodium_memzero(change->password, sizeof change->password);
}

static void finish_hash(void *arg)
{
    struct user_change *change = arg;
    change->is_hashing = false;
    if (change->call != NULL)
        apply(change);
    else
        free(change);
}

static void release(struct call *call)
{
    struct user_change *change = call->work;
    json_decref(change->body);
    change->call = NULL;
    if (!change->is_hashing)
        free(change);
}

static int check_password(const struct user_change *change, const json_t *password, struct error *err)
{
    size_t size = json_string_length(password);
    if (password == NULL ? !change->adds : json_is_null(password) || (size > 0 && size <= SECRET_SIZE_MAX))
        return 0;
    return error_set(
        err, ERR_INVALID,
        "'password' must be a string of 1 to %d bytes, or null for a user that logs in by certificate only",
        SECRET_SIZE_MAX);
}

void serve_put_user(struct call *call)
{
    bool adds = strcmp(http_method(call->request), "POST") == 0;
    struct user_change *change = NEW(struct user_change);
    struct user_spec spec;
    json_t *password = NULL;
    struct error err;
    *change = (struct user_change){{.run = run_hash, .done = finish_hash, .arg = change}, call, .adds = adds};
    change->body = json_parse(call->body, &err);
    call->work = change;
    call->release = release;
    int rc = change->body != NULL ? read_change(change, &spec, &password, &err) : ERR_INVALID;
    if (rc == 0)
        rc = check_password(change, password, &err);
    if (rc != 0) {
        call_refuse(call, rc, &err);
    } else if (json_is_string(password)) {
        TEXT_COPY(change->password, json_string_value(password));
        change->is_hashing = true;
        worker_submit(logins_worker(call->admin->host->logins), &change->job);
    } else {
        apply(change);
    }
}

void serve_remove_user(struct call *call)
{
    const char *name = http_parameter(call->request, "name");
    struct error err;
    int rc = name != NULL ? admin_check_user_name(call->admin, name, &err)
                          : error_set(&err, ERR_INVALID, "name is required");
    conclude(call, rc != 0 ? rc : account_remove(call->core->accounts, name, &err), &err, "removed the user");
}
